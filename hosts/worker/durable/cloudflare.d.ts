declare module "cloudflare:workers" {
  /** Only a class that extends this one can be called by RPC. */
  export class DurableObject {
    constructor(state: unknown, env: unknown)
  }
}
