import { readFileSync } from "node:fs"

/** Outputs of the scoring API that we are compatible with, one case a line. Its hosts are only text. */
export const VECTORS = readFileSync("test/fixtures/score-vectors.jsonl", "utf8")
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line))
