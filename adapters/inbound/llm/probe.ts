import * as Effect from "effect/Effect"
import * as Redacted from "effect/Redacted"
import { type Finding, failing, fine, warning } from "../../../core/doctor/finding.ts"
import type { Transport } from "../../../ports/models.ts"
import type { ModelHost } from "./model-host.ts"
import { DIALECTS } from "./target.ts"
import { authOf, keyHeader } from "./upstream.ts"

const MODEL_LISTS = { openai: "/models", anthropic: "/v1/models", gemini: "/v1beta/models" }

const statusAt = (host: ModelHost, transport: Transport) => {
  const key = host.key === null ? "" : Redacted.value(host.key)
  const headers = { ...DIALECTS[host.dialect].headers, ...keyHeader(host, key) }
  const url = (host.dialect === "openai" ? host.url : host.url.replace(/\/v\d\w*$/, "")) + MODEL_LISTS[host.dialect]
  return Effect.acquireUseRelease(
    Effect.sync(() => transport.send({ method: "GET", url, headers, body: null, onSent: () => {} })),
    ({ answer }) =>
      Effect.timeout(
        Effect.tryPromise(async () => (await answer).status),
        "10 seconds",
      ),
    ({ abort }) => Effect.sync(abort),
  )
}

const findingOn = ({ name, keySetting }: ModelHost, status: number | null): Finding => {
  if (status === null) return failing("upstreams", `${name} does not answer.`, "Check its address, and the network.")
  if (status === 401 || status === 403)
    return failing("upstreams", `${name} refuses its key (${status}).`, `Replace the ${keySetting}.`)
  return status < 300
    ? fine("upstreams", `${name} answers.`)
    : warning(
        "upstreams",
        `${name} answers ${status} when asked for its models.`,
        "Check its address. Some hosts, such as Azure, keep no such list there and work all the same.",
      )
}

/** Asks each host that the server could call for its list of models, which is free. */
export const probeHosts = (hosts: Iterable<ModelHost>, transport: Transport): Effect.Effect<ReadonlyArray<Finding>> =>
  Effect.forEach(
    [...hosts].filter((host) => host.key !== null || authOf(host) === "none"),
    (host) =>
      Effect.map(
        Effect.orElseSucceed(statusAt(host, transport), () => null),
        (status) => findingOn(host, status),
      ),
    { concurrency: 6 },
  )
