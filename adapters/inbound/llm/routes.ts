import * as Effect from "effect/Effect"
import { can } from "../../../core/access/authority.ts"
import { Access } from "../../../core/access/service.ts"
import { notFound } from "../../../ports/model/errors.ts"
import { Prices } from "../../../ports/prices.ts"
import { AnyObject, ErrorReply } from "../../wire/common.ts"
import type { Endpoint } from "../../wire/endpoint.ts"
import { type HttpFailure, type Incoming, logOutage, type Reply } from "../http/message.ts"
import type { Route, Services } from "../http/route.ts"
import { MAX_BODY_BYTES, proxyCall } from "./call.ts"
import { credentialsOf } from "./credentials.ts"
import { passFree } from "./exchange.ts"
import { Refusal, refusalOf, refusalReply } from "./refusal.ts"
import { type Api, CallBody } from "./request.ts"
import { outgoingFor, type Provider, type Upstream } from "./upstream.ts"

type Named = Pick<Endpoint, "id" | "path" | "summary">

const agentOf = Effect.fnUntraced(function* (incoming: Incoming, lookUp: typeof Access.authenticate) {
  const { secret } = credentialsOf(incoming)
  return yield* can(secret === undefined ? null : yield* lookUp(secret), "spend")
})

const orRefusal = (
  answer: Effect.Effect<Reply, HttpFailure | Refusal, Services>,
  provider: Provider,
  deniedStatus?: number,
) =>
  Effect.catchAll(answer, (failure) =>
    Effect.as(logOutage(failure), refusalReply(refusalOf(failure), provider, deniedStatus)),
  )

const NO_SOCKETS = new Refusal({
  status: 426,
  code: "websocket_unsupported",
  message: "SpendGate does not carry WebSockets. Send the call as an HTTP POST.",
  retry: false,
})

/** On 426, Codex goes over to HTTP at once. */
const noSocket = (id: string, path: Endpoint["path"]): Route => ({
  endpoint: {
    id,
    path,
    method: "GET",
    summary: "Declines a WebSocket, which the LLM proxy cannot meter.",
    access: "public",
    status: 426,
    reply: ErrorReply,
  },
  handle: () => Effect.succeed(refusalReply(NO_SOCKETS, "openai")),
})

/** Both providers list their models at one path. Only Anthropic's clients send these headers. */
const providerAsked = (incoming: Incoming): Provider =>
  (incoming.header("anthropic-version") ?? incoming.header("x-api-key")) === undefined ? "openai" : "anthropic"

export const proxyRoutes = (
  upstreams: Readonly<Record<Provider, Upstream>>,
  prices: Prices["Type"],
): ReadonlyArray<Route> => {
  const paid = (api: Api, named: Named): Route => {
    const upstream = upstreams[api === "messages" ? "anthropic" : "openai"]
    // Codex hides the body of a 429, and with it the reason.
    const deniedStatus = api === "responses" ? 400 : undefined
    const answer = Effect.fnUntraced(
      function* (incoming: Incoming, added: Record<string, string>) {
        const agent = yield* agentOf(incoming, Access.recognise)
        return yield* proxyCall(api, incoming, agent, upstream, named.path, added)
      },
      Effect.provideService(Prices, prices),
    )
    return {
      endpoint: { ...named, method: "POST", access: "agent", body: CallBody, reply: AnyObject },
      handle: (incoming) => {
        const added: Record<string, string> = {}
        return Effect.map(orRefusal(answer(incoming, added), upstream.provider, deniedStatus), (reply) => ({
          ...reply,
          headers: { ...added, ...reply.headers },
        }))
      },
    }
  }

  const free = (method: "GET" | "POST", named: Named, providerOf: (incoming: Incoming) => Provider): Route => {
    const answer = Effect.fnUntraced(function* (incoming: Incoming, id: string) {
      yield* agentOf(incoming, Access.authenticate)
      // A URL would take these for steps to another of the provider's routes.
      if (id === "." || id === "..") return yield* notFound("model", id)
      const path = named.path.replace(":id", () => encodeURIComponent(id.toWellFormed()).replaceAll("%3A", ":"))
      const outgoing = yield* outgoingFor(incoming, upstreams[providerOf(incoming)], path)
      return yield* passFree(outgoing, method === "GET" ? null : yield* incoming.bytes(MAX_BODY_BYTES))
    })
    return {
      endpoint: { ...named, method, access: "agent", reply: AnyObject, ...(method === "POST" && { body: AnyObject }) },
      handle: (incoming, id) => orRefusal(answer(incoming, id), providerOf(incoming)),
    }
  }

  const proxied = (id: string, path: Endpoint["path"], what: string): Named => ({
    id,
    path,
    summary: `LLM proxy: ${what}.`,
  })

  return [
    paid("chat", proxied("proxyChatCompletions", "/v1/chat/completions", "an OpenAI chat completion")),
    paid("responses", proxied("proxyResponses", "/v1/responses", "an OpenAI response")),
    paid("responses", proxied("proxyCompaction", "/v1/responses/compact", "compacts an OpenAI conversation")),
    paid("embeddings", proxied("proxyEmbeddings", "/v1/embeddings", "OpenAI embeddings")),
    paid("messages", proxied("proxyMessages", "/v1/messages", "an Anthropic message")),
    free("POST", proxied("proxyCountTokens", "/v1/messages/count_tokens", "counts tokens, free"), () => "anthropic"),
    free("GET", proxied("proxyModels", "/v1/models", "the provider's models, free"), providerAsked),
    free("GET", proxied("proxyModel", "/v1/models/:id", "one of the provider's models, free"), providerAsked),
    noSocket("declineResponsesSocket", "/v1/responses"),
    noSocket("declineRealtimeSocket", "/v1/realtime"),
  ]
}
