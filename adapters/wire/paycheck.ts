/** How PayCheck is asked. `/v1/policy` publishes both. */
export const PAYCHECK_TIMEOUT_MS = 4000

export const BUNDLE_CLIENT = "7370656e6467617465"
