/** Slack's limits, in characters. */
const HEADER_LIMIT = 150
const SECTION_LIMIT = 3000

export type Block = Readonly<Record<string, unknown>>

/** Cuts between characters: half a surrogate pair is not text. */
const cut = (text: string, limit: number, mark = "…"): string =>
  text.length <= limit ? text : text.slice(0, limit - mark.length).replace(/[\ud800-\udbff]$/, "") + mark

/** With no line break or change of direction, what an agent wrote cannot pass for a line of ours. */
const oneLine = (text: string): string =>
  text
    .toWellFormed()
    .replace(/[\s\x85]+/g, " ")
    .replace(/[\p{Cc}\p{Bidi_Control}]/gu, "\ufffd")

const plain = (text: string) => ({ type: "plain_text", text, emoji: false })

export const header = (text: string): Block => ({ type: "header", text: plain(cut(oneLine(text), HEADER_LIMIT)) })

/** Lines of plain text. Whoever approves must be able to tell when there is more than is shown. */
export const section = (lines: ReadonlyArray<string>, limit = SECTION_LIMIT): Block => ({
  type: "section",
  text: plain(cut(lines.map(oneLine).join("\n"), limit, "… [cut short: the dashboard has the rest]")),
})

export const note = (text: string): Block => ({ type: "context", elements: [plain(text)] })

/** The only markup that is ever sent, so that each reader sees their own time zone. */
export const timeNote = (label: "Expires" | "Expired" | "The same request was rejected", atMs: number): Block => {
  const date = `<!date^${Math.floor(atMs / 1000)}^{date_short_pretty} at {time}|${new Date(atMs).toUTCString()}>`
  return { type: "context", elements: [{ type: "mrkdwn", text: `${label} ${date}` }] }
}

export const button = (
  actionId: string,
  label: string,
  rest: { readonly value: string; readonly style: "primary" | "danger" } | { readonly url: string },
): Block => ({ type: "button", action_id: actionId, text: plain(label), ...rest })

/** What is typed here comes with a click on any button of the message, under this id twice. */
export const textInput = (id: string, label: string, hint: string): Block => ({
  type: "input",
  block_id: id,
  label: plain(label),
  hint: plain(hint),
  element: { type: "plain_text_input", action_id: id, max_length: 30 },
})

export const buttonRow = (elements: ReadonlyArray<Block>): ReadonlyArray<Block> =>
  elements.length === 0 ? [] : [{ type: "actions", elements }]

/** `text` is what a phone's notification shows. Slack reads mentions and links in it, so it is escaped. */
export const message = (text: string, blocks: ReadonlyArray<Block>) => ({
  text: cut(oneLine(text), 500).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;"),
  mrkdwn: false,
  unfurl_links: false,
  unfurl_media: false,
  blocks,
})

export type SlackMessage = ReturnType<typeof message>
