export type { BacktestTotals } from "../../adapters/inbound/embedded/backtest.ts"
export { backtest } from "../memory/backtest.ts"
export { type GateOptions, layerMemory } from "../memory/layer.ts"
