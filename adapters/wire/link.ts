import type { Notice } from "../../ports/model/journal.ts"

/** The dashboard's screen for a notice; null when the deployment does not know its own address. */
export const dashboardLink = (publicUrl: string | null, type: Notice["type"]): string | null =>
  publicUrl === null ? null : `${publicUrl}/app/#/${type.startsWith("budget.") ? "budgets" : "inbox"}`
