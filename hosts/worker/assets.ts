import { staticSite } from "../../adapters/inbound/dashboard/static.ts"
import type { Assets } from "../../adapters/inbound/http/router.ts"
import type { Fetcher } from "../../adapters/outbound/paycheck/paycheck.ts"

export const workerAssets = (binding: Fetcher | undefined): Assets =>
  staticSite(async (address) => {
    // The binding reads only the path, and calls no host.
    const response = await binding?.fetch(`https://assets.invalid${address}`, { redirect: "manual" })
    if (response?.status !== 200) return undefined
    return {
      contentType: response.headers.get("content-type") ?? "application/octet-stream",
      etag: response.headers.get("etag") ?? "",
      body: new Uint8Array(await response.arrayBuffer()),
    }
  })
