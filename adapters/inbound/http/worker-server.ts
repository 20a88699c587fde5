import * as Exit from "effect/Exit"
import * as Runtime from "effect/Runtime"
import { KeepAlive } from "../../../ports/background.ts"
import { errorBody } from "../../wire/common.ts"
import { isLoopback } from "./loopback.ts"
import { type Incoming, json } from "./message.ts"
import type { Services } from "./route.ts"
import type { Handler } from "./router.ts"
import { incomingFrom, responseFrom } from "./web-standard.ts"

export interface Execution {
  waitUntil(work: Promise<unknown>): void
}

export interface WorkerService {
  readonly runtime: Runtime.Runtime<Services>
  readonly handler: Handler
  readonly publicUrl: string | null
}

const REBOUND = json(
  403,
  errorBody({ code: "forbidden", message: "A local Worker answers only to its loopback name." }),
)

/** A page that has rebound its own name to a developer's machine calls the local Worker under that name. */
const isRebound = ({ origin, address, header }: Incoming, publicUrl: string | null) =>
  header("origin") === origin &&
  origin !== publicUrl &&
  isLoopback(address ?? "") &&
  !isLoopback(new URL(origin).hostname)

export const answer = async (
  { runtime, handler, publicUrl }: WorkerService,
  request: Request,
  execution: Execution,
): Promise<Response> => {
  // Cloudflare sets this header itself, whatever the client sent.
  const address = request.headers.get("cf-connecting-ip")
  const incoming = Object.assign(incomingFrom(request, address), { neverCut: true } as const)
  if (/^\/+mcp(\/|$)/.test(incoming.path) && isRebound(incoming, publicUrl)) return responseFrom(REBOUND)
  const scoped = Runtime.provideService(runtime, KeepAlive, (work) => execution.waitUntil(work))
  // If the client leaves, the handler is interrupted, and must be let run its finalizers. A score never waits, so it is spared both.
  const watched = incoming.path !== "/v1/score"
  const running = Runtime.runPromiseExit(scoped, handler(incoming), watched ? { signal: request.signal } : undefined)
  if (watched) execution.waitUntil(running)
  const exit = await running
  return Exit.isSuccess(exit) ? responseFrom(exit.value) : new Response(null, { status: 499 })
}

/** workerd drops a connection whose request was answered unread, and the client's next request on it is lost. */
export const discardBody = async ({ body, bodyUsed }: Request) => {
  if (body === null || bodyUsed || body.locked) return
  await Promise.race([
    body.pipeTo(new WritableStream()).catch(() => {}),
    new Promise((resolve) => setTimeout(resolve, 200)),
  ])
}
