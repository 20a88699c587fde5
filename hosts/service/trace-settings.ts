import * as Config from "effect/Config"
import * as Effect from "effect/Effect"
import * as Either from "effect/Either"
import type { Tracing } from "../../adapters/inbound/http/watch.ts"
import type { Collector } from "../../adapters/outbound/otlp/tracer.ts"
import { VERSION } from "../../adapters/wire/common.ts"
import { decimalValue } from "../../ports/model/money.ts"
import { checked, endpoint, requiring, text, url } from "./setting.ts"

/** OpenTelemetry's lists: `name=value,name=value`, with each value percent-encoded. */
const pairs = (name: string, isValid: (value: string) => boolean = () => true) =>
  checked(text(name), (list) =>
    Either.try({
      try: () =>
        Object.fromEntries(
          list
            .split(",")
            .filter((pair) => pair.trim() !== "")
            .map((pair) => {
              const [, key, encoded = ""] = /^\s*([\w.-]+)\s*=(.*)$/.exec(pair) ?? []
              const value = decodeURIComponent(encoded.trim())
              if (key === undefined || !isValid(value)) throw new SyntaxError()
              return [key, value]
            }),
        ),
      catch: () => `${name} must be a list such as name=value,other=value, with each value percent-encoded.`,
    }),
  )

const isHeader = (value: string) => /^[ -~]*$/.test(value)

const oneOf = <const A extends string>(name: string, choices: ReadonlyArray<A>) =>
  checked(text(name), (typed) =>
    Either.fromNullable(
      choices.find((choice) => choice === typed.toLowerCase()),
      () => `${name} must be one of ${choices.join(", ")}.`,
    ),
  )

const PROTOCOLS = ["http/protobuf", "http/json"] as const
const SAMPLERS = ["always_on", "always_off", "traceidratio"].flatMap((name) => [name, `parentbased_${name}`])

const ratio = requiring(
  Config.map(text("OTEL_TRACES_SAMPLER_ARG"), (typed) => (typed === null ? null : decimalValue(typed))),
  (share) => share >= 0 && share <= 1,
  "OTEL_TRACES_SAMPLER_ARG must be a number from 0 to 1.",
)

const sampler = Effect.gen(function* () {
  const name = (yield* oneOf("OTEL_TRACES_SAMPLER", SAMPLERS)) ?? "parentbased_always_on"
  const share = name.endsWith("ratio") ? ((yield* ratio) ?? 1) : Number(name.endsWith("on"))
  const followsParent = name.startsWith("parentbased")
  const samples: Tracing["samples"] = (parent) => {
    if (parent === undefined) return Math.random() < share
    return followsParent ? parent.sampled : Number(`0x${parent.traceId.slice(-8)}`) / 2 ** 32 < share
  }
  return samples
})

/** Null when traces are off. A setting for traces alone outranks the general one. */
export const traceSettings = Effect.gen(function* () {
  if ((yield* text("OTEL_SDK_DISABLED"))?.toLowerCase() === "true") return null
  if ((yield* text("OTEL_TRACES_EXPORTER"))?.toLowerCase() === "none") return null
  const base = yield* url("OTEL_EXPORTER_OTLP_ENDPOINT")
  const address = (yield* endpoint("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")) ?? (base && `${base}/v1/traces`)
  if (address === null) return null
  const { "service.name": named, ...attributes } = (yield* pairs("OTEL_RESOURCE_ATTRIBUTES")) ?? {}
  const { "service.version": serviceVersion = VERSION, ...others } = attributes
  const collector: Collector = {
    url: address,
    protocol:
      (yield* oneOf("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", PROTOCOLS)) ??
      (yield* oneOf("OTEL_EXPORTER_OTLP_PROTOCOL", PROTOCOLS)) ??
      "http/protobuf",
    headers:
      (yield* pairs("OTEL_EXPORTER_OTLP_TRACES_HEADERS", isHeader)) ??
      (yield* pairs("OTEL_EXPORTER_OTLP_HEADERS", isHeader)) ??
      {},
    resource: {
      serviceName: (yield* text("OTEL_SERVICE_NAME")) ?? named ?? "spendgate",
      serviceVersion,
      attributes: others,
    },
  }
  return { collector, samples: yield* sampler }
})
