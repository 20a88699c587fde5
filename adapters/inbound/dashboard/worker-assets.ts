import type { Assets } from "../http/router.ts"
import { staticSite } from "./static.ts"

export interface AssetsBinding {
  fetch(url: string, init: RequestInit): Promise<Response>
}

export const workerAssets = (binding: AssetsBinding | undefined): Assets =>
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
