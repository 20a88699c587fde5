/** A name that is safe to paste into any shell. An agent chooses the name, so any other is left for the owner to type. */
const PLAIN = /^\w[\w.:@/+-]{0,199}$/

/** The command that gives a model a price. `more` are the rates that it needs beside those for text. */
export const priceCommand = (model: string, more: ReadonlyArray<string> = []): string =>
  `spendgate prices set ${PLAIN.test(model) ? model : "MODEL"} ${["input", "output", ...more].map((rate) => `--${rate} USD`).join(" ")}`
