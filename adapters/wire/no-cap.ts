/** What an approver must be told of the amount that they give for a tool call whose own is unknown. */
export const NO_CAP = "The amount is only counted against budgets. It does not cap the call, which may move more."
