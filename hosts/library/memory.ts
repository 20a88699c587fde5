export { type BacktestTotals, backtest } from "../memory/backtest.ts"
export { type GateOptions, layerMemory } from "../memory/layer.ts"
