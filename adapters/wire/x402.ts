/** The `_meta` keys under which x402 travels inside MCP: the payment in a call, and the receipt in its result. */
export const PAYMENT_META = "x402/payment"
export const RECEIPT_META = "x402/payment-response"
