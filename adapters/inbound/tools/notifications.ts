import type { Listeners } from "../../../ports/tools.ts"
import type { McpRequest } from "../mcp/protocol.ts"

/** Passes on what a server says during a request. Progress must only rise, so it goes on from the gate's own `reports`. */
export const listenersFor = ({ progressToken, notify }: McpRequest, reports = 0): Listeners => {
  const offset = reports === 0 ? 0 : reports + 1
  return {
    onChange: (method) => notify({ method, params: {} }),
    onProgress: ({ progress, total, message }) => {
      if (progressToken === null) return
      const params = { progressToken, progress: progress + offset, total: total && total + offset, message }
      notify({ method: "notifications/progress", params })
    },
  }
}
