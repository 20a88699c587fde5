import type { IncomingMessage } from "node:http"
import type { Readable } from "node:stream"
import type { Answer, Transport } from "../../../ports/models.ts"

/** Longer than the ten minutes that the providers' SDKs wait for a reply. */
const SILENCE_MS = 15 * 60_000

/**
 * Node's own HTTP client, since its `fetch` is slower and gives up on a reply after five minutes. The modules are asked
 * for at run time, because the Worker's bundle includes this file.
 */
export const nodeTransport = (): Transport => {
  const http = process.getBuiltinModule("node:http")
  const https = process.getBuiltinModule("node:https")
  const zlib = process.getBuiltinModule("node:zlib")
  const { pipeline } = process.getBuiltinModule("node:stream")

  const decompressed = (response: IncomingMessage): Readable => {
    const encoding = response.headers["content-encoding"]?.toLowerCase() ?? "identity"
    if (encoding === "identity") return response
    // A failure reaches the reader through the last stream.
    return pipeline(response, encoding === "br" ? zlib.createBrotliDecompress() : zlib.createUnzip(), () => {})
  }

  const answerFrom = (response: IncomingMessage): Answer => {
    const body = decompressed(response)
    return {
      status: response.statusCode ?? 502,
      headers: Object.fromEntries(Object.entries(response.headers).map(([name, value]) => [name, String(value)])),
      text: async () => {
        let text = ""
        for await (const piece of body.setEncoding("utf8")) text += piece
        return text
      },
      pieces: () => body[Symbol.asyncIterator](),
    }
  }

  return {
    heartbeatMs: null,
    send: ({ method, url, headers, body, onSent }) => {
      let abort = () => {}
      const answer = new Promise<Answer>((resolve, reject) => {
        const secure = /^https:/i.test(url)
        const request = (secure ? https : http).request(url, { method, headers, timeout: SILENCE_MS })
        abort = () => void request.destroy()
        request
          .on("socket", (socket) =>
            request.reusedSocket || !socket.connecting
              ? onSent()
              : socket.once(secure ? "secureConnect" : "connect", onSent),
          )
          .on("response", (response) => resolve(answerFrom(response)))
          .on("timeout", abort)
          .on("error", reject)
          .on("close", reject)
          .end(body)
      })
      return { answer, abort }
    },
  }
}
