/** All budgets travel in one row, which D1 caps at 2 MB. Every store keeps to it, so that data can move between them. */
export const MAX_BUDGETS = 2000
