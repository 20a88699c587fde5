import * as Context from "effect/Context"
import * as Effect from "effect/Effect"
import * as FiberRef from "effect/FiberRef"
import * as Layer from "effect/Layer"
import type * as Tracer from "effect/Tracer"

type UseCase = (...args: never) => Effect.Effect<unknown, unknown, unknown>
type UseCases = Readonly<Record<string, UseCase>>

/** The use cases with their ports supplied. */
export type Methods<U extends UseCases> = {
  readonly [Name in keyof U]: (
    ...args: Parameters<U[Name]>
  ) => Effect.Effect<Effect.Effect.Success<ReturnType<U[Name]>>, Effect.Effect.Error<ReturnType<U[Name]>>>
}

type Needs<U extends UseCases> = Effect.Effect.Context<ReturnType<U[keyof U]>>

const wrapEach = <W>(useCases: UseCases, wrap: (useCase: UseCase, name: string) => UseCase) =>
  Object.fromEntries(Object.entries(useCases).map(([name, useCase]) => [name, wrap(useCase, name)])) as W

/** Effect's own span costs nearly as much with tracing off as on, and capturing a stack for it ten times that. */
export const spanned = <A, E, R>(name: string, work: () => Effect.Effect<A, E, R>, options?: Tracer.SpanOptions) =>
  Effect.withFiberRuntime<A, E, R>((fiber) =>
    fiber.getFiberRef(FiberRef.currentTracerEnabled)
      ? Effect.withSpan(Effect.suspend(work), name, { captureStackTrace: false, ...options })
      : work(),
  )

/** One span for each use case. */
export const traced = <U extends UseCases>(service: string, useCases: U): U =>
  wrapEach(useCases, (useCase, name) => {
    const spanName = `${service}.${name}`
    return (...args) => spanned(spanName, () => useCase(...args))
  })

/** Only the named ports are kept, so what belongs to one request, such as its span, stays the caller's. */
export const layerOf = <Id, S, U extends UseCases, const Ports extends ReadonlyArray<{ readonly key: string }>>(
  tag: Context.Tag<Id, S>,
  useCases: U,
  ports: Ports,
): Layer.Layer<
  Id,
  never,
  Needs<U> | Context.Tag.Identifier<Extract<Ports[number], Context.TagClassShape<string, unknown>>>
> =>
  Layer.effect(
    tag,
    Effect.contextWith((all: Context.Context<Needs<U>>) => {
      const own = [...all.unsafeMap].filter(([key]) => ports.some((port) => port.key === key))
      const kept = Context.unsafeMake(new Map(own))
      // In a server the caller has these very ports, and providing them again would copy its whole context.
      const areIn = ({ unsafeMap }: Context.Context<never>) => own.every(([key, port]) => unsafeMap.get(key) === port)
      return wrapEach<S>(
        useCases,
        (useCase) =>
          (...args) =>
            Effect.withFiberRuntime(({ currentContext }) =>
              areIn(currentContext) ? useCase(...args) : Effect.provide(useCase(...args), kept),
            ),
      )
    }),
  )

/** For callers that ask only for ports: the service if someone has provided one, and otherwise its own use cases. */
export const serviceOr = <Id, S, U extends UseCases>(tag: Context.Tag<Id, S>, useCases: U): U =>
  wrapEach(
    useCases,
    (useCase, name) =>
      (...args) =>
        Effect.flatMap(Effect.serviceOption(tag), (service) =>
          ((service._tag === "Some" && (service.value as UseCases)[name]) || useCase)(...args),
        ),
  )
