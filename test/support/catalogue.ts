import { waitForUpdate } from "@pydantic/genai-prices"

/** The bundled catalogue as genai-prices publishes it, where a constraint has no `type`. */
export const publishedCatalogue = async () =>
  JSON.parse(JSON.stringify(await waitForUpdate()), (name, value) => {
    if (name === "constraint") delete value.type
    return value
  })

export const modelsOf = (catalogue, provider) => catalogue.find(({ id }) => id === provider).models

/** A later edition: one more model for each entry of `added`, and gpt-4o at $3 in and $12 out. */
export const laterCatalogue = async (added = { "gpt-next": { input_mtok: 7, output_mtok: 70 } }) => {
  const catalogue = await publishedCatalogue()
  const models = modelsOf(catalogue, "openai")
  models.find(({ id }) => id === "gpt-4o").prices = { input_mtok: 3, output_mtok: 12 }
  models.push(...Object.entries(added).map(([id, prices]) => ({ id, match: { equals: id }, prices })))
  return catalogue
}
