import { isDomain, merchantId } from "./merchant.ts"

/** Why a name, as an owner wrote it, may miss what they meant. Null if there is no reason to think so. */
export const doubtAboutName = (text: string): string | null => {
  if (/[,;]/.test(text))
    return `${JSON.stringify(text)} is compared whole, as one name. If you meant several, give each its own entry`
  return text.includes("*") ? `${JSON.stringify(text)} is compared whole, so its * is no wildcard` : null
}

export const doubtAboutMerchant = (text: string): string | null => {
  const id = merchantId(text)
  const quoted = JSON.stringify(text)
  const words = text
    .toLowerCase()
    .split(/[\s,;|]+/)
    .filter(Boolean)
  if (words.length > 1 && words.some((word) => isDomain(merchantId(word)))) {
    return `${quoted} is compared whole, as one merchant, so it matches none of the hosts in it. Give each its own entry`
  }
  if (id.startsWith("www.") && isDomain(id.slice(4)))
    return `${quoted} covers ${id} alone. Write ${id.slice(4)} to cover the whole site`
  if (isDomain(id) || /^0x[0-9a-f]{40}$|^\d+(\.\d+){3}$|^\[|^localhost$/.test(id)) return null
  return `${quoted} is not a host or a wallet, so it misses a request that gives the merchant's address. Write its domain too`
}
