export interface Sending {
  readonly method: string
  readonly url: string
  readonly headers: Readonly<Record<string, string>>
  readonly body: Uint8Array<ArrayBuffer> | null
  /** Called once the provider may have the whole request. Until then it has nothing to bill. */
  readonly onSent: () => void
}

/** A provider's reply, decompressed. Its body is read once. */
export interface Answer {
  readonly status: number
  /** By lower-case name. */
  readonly headers: Readonly<Record<string, string>>
  readonly pieces: () => AsyncIterator<Uint8Array, undefined>
}

/** How a host calls a provider. It follows no redirect, which would take the key to a host that nobody chose. */
export interface Transport {
  readonly send: (sending: Sending) => { readonly answer: Promise<Answer>; readonly abort: () => void }
  /** How often a quiet stream must be written to for the host to notice that its client has left; null if never. */
  readonly heartbeatMs: number | null
}
