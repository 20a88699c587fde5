import { once } from "node:events"
import { connect, createServer } from "node:net"

/**
 * The address at which servers find Postgres, as a DNS name or a proxy is in production. Setting `port` sends new
 * connections elsewhere. `meddle(chunk, {client, server})` sees what a client sends, and returns true to keep it.
 */
export const startRelay = async (port) => {
  const sockets = new Set()
  const relay = { port, meddle: () => false }
  const listener = createServer({ noDelay: true }, (client) => {
    const server = connect({ port: relay.port, host: "127.0.0.1", noDelay: true })
    for (const socket of [client, server]) sockets.add(socket.on("error", () => {}))
    server.pipe(client)
    server.on("close", () => client.destroy())
    let kept = false
    client.on("data", (chunk) => {
      kept ||= relay.meddle(chunk, { client, server })
      if (!kept) server.write(chunk)
    })
    client.on("close", () => kept || server.destroy())
  })
  await once(listener.listen(0, "127.0.0.1"), "listening")
  return Object.assign(relay, {
    before: (url) => Object.assign(new URL(url), { port: listener.address().port }).href,
    stop: () => {
      for (const socket of sockets) socket.destroy()
      listener.close()
    },
  })
}
