const HOUR = 3_600_000
const LENGTH = { hourly: HOUR, daily: 24 * HOUR }

const sum = (list, of) => list.reduce((total, each) => total + of(each), 0)

/** The ledger as lists, recounted for every question. Whole dollars, and two keys, 0 and 1. */
export class ReferenceLedger {
  spends = []
  budgets = []
  actions = []
  allowance = 20
  /** The organisation is "all". */
  frozen = new Set()
  /** The time that a command is judged at, and the time that it writes on its records. A race can part them. */
  now = 0
  stamp = 0

  inPeriod(at, interval) {
    return Math.floor(at / LENGTH[interval]) === Math.floor(this.now / LENGTH[interval])
  }

  /** What one key's counter of a budget holds. An `org` budget has one counter for both keys. */
  counter(budget, key) {
    const isOwn = (record) => budget.type === "org" || record.key === key
    const isCurrent = ({ at }, index) =>
      budget.interval ? this.inPeriod(at, budget.interval) : index >= budget.firstSpend || at > budget.at
    const spends = this.spends.filter(isCurrent).filter(isOwn)
    const raises = budget.raises
      .filter(isOwn)
      .filter(({ at }) => !budget.interval || this.inPeriod(at, budget.interval))
    const total = (status) => sum(spends, (spend) => (spend.status === status ? spend.amount : 0))
    return { held: total("held"), spent: total("settled"), raised: sum(raises, ({ amount }) => amount) }
  }

  isOver(policy, key, amount) {
    return this.budgets.some((budget) => {
      const { held, spent, raised } = this.counter(budget, key)
      return budget.policy === policy && amount > Math.max(0, budget.limit + raised - held - spent)
    })
  }

  latest(subject) {
    return this.actions.findLast((action) => action.subject === subject)
  }

  isPending(action) {
    return action?.status === "pending" && this.now < action.until
  }

  /** Opens an action, or joins the same one if it is pending. */
  ask(subject, details) {
    if (!this.isPending(this.latest(subject)))
      this.actions.push({ subject, ...details, status: "pending", until: this.stamp + HOUR })
    return this.latest(subject)
  }

  hold({ key, amount, customer, name }) {
    const subject = `${key} spends ${amount} for ${customer}`
    const earlier = this.spends.find((spend) => name !== undefined && spend.key === key && spend.name === name)
    if (earlier && earlier.subject !== subject) return { answer: "idempotency_conflict" }
    if (earlier && earlier.status !== "held") return { answer: "spend_closed" }
    if (this.frozen.has("all") || this.frozen.has(key)) return { answer: "block" }
    if (earlier) return { answer: "approve", record: earlier }

    const action = this.latest(subject)
    // A rejection that stood when the request was read may still block it.
    const word = action && (action.status === "rejected" ? this.stamp : this.now) < action.until ? action.status : null
    if (word === "rejected" || this.isOver("strict_block", key, amount)) return { answer: "block" }
    const today = this.spends.filter((spend) => spend.key === key && this.inPeriod(spend.at, "daily"))
    const allowed = Math.max(0, this.allowance - sum(today, ({ drawn }) => drawn ?? 0))
    if (word === "approved") action.status = "used"
    else if (word === "pending" || amount > allowed || this.isOver("soft_block", key, amount))
      return { answer: "ask_human", record: this.ask(subject, { kind: "spend", key }) }
    const drawn = word === "approved" ? null : amount
    this.spends.push({ key, amount, name, subject, at: this.stamp, status: "held", hold: amount, drawn })
    return { answer: "approve", record: this.spends.at(-1) }
  }

  report({ key, amount, name }) {
    const earlier = this.spends.find((spend) => name !== undefined && spend.key === key && spend.cost === name)
    if (earlier && earlier.reported !== amount) return { answer: "idempotency_conflict" }
    if (earlier) return { answer: "ok", record: earlier }
    this.spends.push({ key, amount, cost: name, reported: amount, at: this.stamp, status: "settled", drawn: null })
    return { answer: "ok", record: this.spends.at(-1) }
  }

  rebook(spend, status, amount) {
    const drawn = spend.drawn === null ? null : Math.max(spend.drawn, amount)
    Object.assign(spend, { status, amount, drawn, swept: false })
    return { answer: "ok" }
  }

  close(spend, status, amount) {
    if (spend.status === "held" || spend.swept) return this.rebook(spend, status, amount)
    return { answer: spend.status === status && spend.amount === amount ? "ok" : "spend_closed" }
  }

  sweep(spends) {
    for (const spend of spends) if (spend.status === "held") Object.assign(spend, { status: "settled", swept: true })
    return { answer: "ok" }
  }

  decide(action, status, permanent) {
    const lapses = action.status === "pending" || (action.status === "approved" && action.kind === "spend")
    if (lapses && this.now >= action.until) return { answer: "action_expired" }
    if (action.status !== "pending") return { answer: "invalid_action_transition" }
    const { budget, key, amount } = action
    if (status === "approved" && action.kind === "increase") {
      if (!this.budgets.includes(budget)) return { answer: "budget_entity_not_found" }
      if (permanent) budget.limit += amount
      else budget.raises.push({ key, amount, at: this.stamp })
    }
    Object.assign(action, { status, until: this.stamp + HOUR })
    return { answer: "ok" }
  }

  start(action) {
    if (action.status !== "approved" || action.kind === "spend") return { answer: "invalid_action_transition" }
    action.status = "executing"
    return { answer: "ok" }
  }

  addBudget(fields) {
    this.budgets.push({ ...fields, at: this.stamp, firstSpend: this.spends.length, raises: [] })
    return { answer: "ok", record: this.budgets.at(-1) }
  }

  /** Null deletes it. */
  editBudget(budget, fields) {
    if (!this.budgets.includes(budget)) return { answer: "not_found" }
    if (fields === null) this.budgets.splice(this.budgets.indexOf(budget), 1)
    else Object.assign(budget, fields)
    return { answer: "ok" }
  }

  freeze(who, frozen) {
    this.frozen[frozen ? "add" : "delete"](who)
    return { answer: "ok" }
  }
}
