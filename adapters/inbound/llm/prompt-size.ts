import { type CallSize, textTokens } from "../../../core/metering/hold.ts"
import { isRecord, type JsonObject } from "../../../ports/model/fields.ts"

/** Providers scale an image down, so it has a ceiling whatever its bytes. gpt-4o-mini counts each tile 33 times. */
const imageTokens = (model: string) => (model.includes("gpt-4o-mini") ? 50_000 : 5000)

/** A PDF is billed by the page, which its length only hints at. */
const fileTokens = (base64Length: number) => Math.min(5000 + base64Length / 10, 200_000)

/** About ten tokens a second, at 32 kbit/s. */
const BASE64_PER_AUDIO_TOKEN = 500

/** The provider's own instructions on how to call tools. */
const TOOL_PREAMBLE_TOKENS = 750

const IMAGES = new Set<unknown>(["image", "image_url", "input_image", "computer_screenshot", "image_generation_call"])

/** Earlier reasoning, sent back in base64. */
const SEALED = new Set(["encrypted_content", "encrypted_index", "signature"])

const lengthOf = (value: unknown) => (typeof value === "string" ? value.length : 0)

const inlineFile = (node: JsonObject): unknown =>
  node.type === "base64" ? node.data : node.type === "input_file" || !("type" in node) ? node.file_data : undefined

/** Where media keep their bytes or their address. Every other field of such a part is still read as text. */
const PAYLOADS = new Set(["image_url", "source", "input_audio", "data", "file_data", "result"])

/** Fields that bring in input which the provider has stored. */
const REFERENCES = new Set(["previous_response_id", "conversation", "prompt", "file_id", "file_url"])

type PromptSize = Pick<CallSize, "inputTokens" | "audioInputTokens" | "caching" | "hiddenInput">

/** Estimates the input of a request in any of the APIs. It keeps its own stack, since a body may nest to any depth. */
export const promptSize = (body: JsonObject, model: string): PromptSize => {
  let tokens = Array.isArray(body.tools) && body.tools.length > 0 ? TOOL_PREAMBLE_TOKENS : 0
  let audioTokens = 0
  let hiddenInput = false
  let caching: CallSize["caching"] = null
  // Schemas and a tool call's arguments reach the model as text, even where they look like an image.
  const content: Array<object> = [body]
  const literal: Array<object> = []

  const visit = (value: unknown, stack: Array<object>) => {
    if (typeof value === "object" && value !== null) stack.push(value)
    else tokens += 1 + (typeof value === "string" ? textTokens(value) : 0)
  }

  const visitFields = (node: object, stack: Array<object>, isMedia = false) => {
    if (!isRecord(node)) {
      for (const item of node as Array<unknown>) visit(item, stack)
      return
    }
    if (isRecord(node.cache_control) && caching !== "cacheWrite1h")
      caching = node.cache_control.ttl === "1h" ? "cacheWrite1h" : "cacheWrite"
    for (const name in node) {
      const value = node[name]
      if (isMedia && PAYLOADS.has(name)) continue
      if (stack === content && value && (REFERENCES.has(name) || value === "item_reference")) hiddenInput = true
      const sealed = SEALED.has(name) || (name === "data" && node.type === "redacted_thinking")
      const isText = node === body ? name !== "messages" && name !== "input" : name === "input" || name === "tools"
      tokens += textTokens(name)
      if (sealed && stack === content && typeof value === "string") tokens += value.length / 4
      else visit(value, isText ? literal : stack)
    }
  }

  /** Counts the part's payload, if it has one. A message is never media itself, whatever fields it is given. */
  const countMedia = (node: object): boolean => {
    if (!isRecord(node) || node === body || "role" in node) return false
    if (IMAGES.has(node.type)) tokens += imageTokens(model)
    else if (isRecord(node.input_audio)) audioTokens += lengthOf(node.input_audio.data) / BASE64_PER_AUDIO_TOKEN
    else if (lengthOf(inlineFile(node)) > 0) tokens += fileTokens(lengthOf(inlineFile(node)))
    else return false
    return true
  }

  for (let node = content.pop(); node !== undefined; node = content.pop()) visitFields(node, content, countMedia(node))
  for (let node = literal.pop(); node !== undefined; node = literal.pop()) visitFields(node, literal)
  return { inputTokens: Math.ceil(tokens), audioInputTokens: Math.ceil(audioTokens), caching, hiddenInput }
}
