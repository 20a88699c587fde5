import { createHmac } from "node:crypto"
import { expect, vi } from "vitest"
import { WebSocketServer } from "ws"
import { standIn } from "./hosts.ts"

export const SIGNING_SECRET = "8f742231b10e8888abcd99aaabbb85a5"
export const APP_TOKEN = "xapp-1-A0TEST-000-notarealtoken"
export const ADA = { id: "U0ADA0001", username: "ada" }

export const eventually = (check) => vi.waitFor(check, { timeout: 30_000, interval: 50 })

/** Every text object in a message. */
export const textsIn = (value) =>
  typeof value !== "object" || value === null
    ? []
    : value.type === "plain_text" || value.type === "mrkdwn"
      ? [value]
      : Object.values(value).flatMap(textsIn)

export const shown = (message) =>
  textsIn(message.blocks)
    .map(({ text }) => text)
    .join("\n")

export const buttonsIn = ({ blocks }) => blocks.find(({ type }) => type === "actions")?.elements ?? []

const LIMITS = { header: 150, section: 3000 }

/** Slack's published limits on what we send. */
const isAcceptable = ({ blocks }) =>
  blocks.length <= 50 &&
  textsIn(blocks).every(({ text }) => text !== "" && text.isWellFormed()) &&
  blocks.every(({ type, text, elements }) => (text ? text.text.length <= LIMITS[type] : elements?.length !== 0))

/**
 * Slack on loopback: an incoming webhook, response URLs and Socket Mode. Set `refuse` to a function from a request to
 * `[status, body, headers]` to have it fail.
 */
export const startSlack = async () => {
  const slack = { messages: [], responses: [], acks: [], sockets: [], refuse: null }
  const http = await standIn((request, response) => {
    const refusal = slack.refuse?.(request)
    if (refusal === "hang up") return void request.socket.destroy()
    if (refusal === "stay silent") return
    if (refusal) return response.writeHead(refusal[0], refusal[2]).end(refusal[1])
    if (request.url === "/api/apps.connections.open") {
      return request.headers.authorization === `Bearer ${APP_TOKEN}`
        ? { ok: true, url: `${http.url.replace("http", "ws")}/link?ticket=secret-ticket` }
        : { ok: false, error: "invalid_auth" }
    }
    const message = JSON.parse(request.body)
    if (!isAcceptable(message)) return response.writeHead(400).end("invalid_blocks")
    slack[request.url === "/respond" ? "responses" : "messages"].push(message)
    return response.end("ok")
  })
  new WebSocketServer({ server: http.server }).on("connection", (socket) => {
    socket.on("message", (data) => slack.acks.push(JSON.parse(data).envelope_id))
    socket.send(JSON.stringify({ type: "hello" }))
    slack.sockets.push(socket)
  })
  return Object.assign(slack, {
    requests: http.requests,
    env: { SLACK_WEBHOOK_URL: `${http.url}/services/T0/B0/secret-path`, SLACK_API_URL: `${http.url}/api` },
    stop: () => {
      for (const socket of slack.sockets) socket.terminate()
      return http.stop()
    },
    /** What Slack sends when `user` presses the button with this label. */
    click: (message, label, user = ADA) => {
      const { action_id, value } = buttonsIn(message).find(({ text }) => text.text === label)
      const actions = [{ type: "button", block_id: "b1", action_id, value }]
      return { type: "block_actions", user, message, actions, response_url: `${http.url}/respond` }
    },
    /** The first of `list` that shows `text`, once it has come. */
    showing: (text, list = slack.messages) =>
      eventually(async () => {
        await slack.nudge?.()
        expect(list.map(shown).join("\n")).toContain(text)
        return list.find((message) => shown(message).includes(text))
      }),
  })
}

export const formOf = (payload) => new URLSearchParams({ payload: JSON.stringify(payload) }).toString()

export const signed = (body, { secret = SIGNING_SECRET, timestamp = Math.floor(Date.now() / 1000) } = {}) => ({
  body,
  headers: {
    "content-type": "application/x-www-form-urlencoded",
    "x-slack-request-timestamp": String(timestamp),
    "x-slack-signature": `v0=${createHmac("sha256", secret).update(`v0:${timestamp}:${body}`).digest("hex")}`,
  },
})
