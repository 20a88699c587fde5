const HOUR = 3_600_000
const LENGTH = { hourly: HOUR, daily: 24 * HOUR }

const sum = (list, of) => list.reduce((total, each) => total + of(each), 0)

/** Whose counter a spend is on; undefined if it names no such entity. Key 1 is fixed to a team, and key 0 names one. */
const entityOf = ({ type }, { key, customer }) =>
  ({ org: "org", api_key: key, customer, tag: key === 1 ? "ml" : customer })[type]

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

  raisesInForce({ raises, interval }) {
    return raises.filter(({ at }) => !interval || this.inPeriod(at, interval))
  }

  counter(budget, entity) {
    const isCurrent = ({ at }, index) =>
      budget.interval ? this.inPeriod(at, budget.interval) : index >= budget.firstSpend || at >= budget.from
    const counts = entity !== undefined || budget.unnamed !== "exempt"
    const spends = this.spends.filter(isCurrent).filter((spend) => counts && entityOf(budget, spend) === entity)
    const raises = this.raisesInForce(budget).filter((raise) => raise.entity === entity)
    const total = (status) => sum(spends, (spend) => (spend.status === status ? spend.amount : 0))
    return { held: total("held"), spent: total("settled"), raised: sum(raises, ({ amount }) => amount) }
  }

  limitOf(budget, entity) {
    return budget.limits[entity] ?? budget.limit
  }

  isOver(policy, request) {
    return this.budgets.some((budget) => {
      const entity = entityOf(budget, request)
      if (budget.policy !== policy || (entity === undefined && budget.unnamed === "exempt")) return false
      const { held, spent, raised } = this.counter(budget, entity)
      return request.amount > Math.max(0, this.limitOf(budget, entity) + raised - held - spent)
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

  hold(request) {
    const { key, amount, customer, name } = request
    const subject = `${key} spends ${amount} for ${customer}`
    const earlier = this.spends.find((spend) => name !== undefined && spend.key === key && spend.name === name)
    if (earlier && earlier.subject !== subject) return { answer: "idempotency_conflict" }
    if (earlier && earlier.status !== "held") return { answer: "spend_closed" }
    if (this.frozen.has("all") || this.frozen.has(key)) return { answer: "block" }
    if (earlier) return { answer: "approve", record: earlier }

    const action = this.latest(subject)
    // A rejection that stood when the request was read may still block it.
    const word = action && (action.status === "rejected" ? this.stamp : this.now) < action.until ? action.status : null
    const unnamed = this.budgets.some((budget) => budget.unnamed === "block" && entityOf(budget, request) === undefined)
    if (word === "rejected" || unnamed || this.isOver("strict_block", request)) return { answer: "block" }
    const today = this.spends.filter((spend) => spend.key === key && this.inPeriod(spend.at, "daily"))
    const allowed = Math.max(0, this.allowance - sum(today, ({ drawn }) => drawn ?? 0))
    if (word === "approved") action.status = "used"
    else if (word === "pending" || amount > allowed || this.isOver("soft_block", request))
      return { answer: "ask_human", record: this.ask(subject, { kind: "spend", key }) }
    const drawn = word === "approved" ? null : amount
    this.spends.push({ ...request, subject, at: this.stamp, status: "held", hold: amount, drawn })
    return { answer: "approve", record: this.spends.at(-1) }
  }

  report({ key, amount, customer, name }) {
    const reported = `${amount} for ${customer}`
    const earlier = this.spends.find((spend) => name !== undefined && spend.key === key && spend.cost === name)
    if (earlier && earlier.reported !== reported) return { answer: "idempotency_conflict" }
    if (earlier) return { answer: "ok", record: earlier }
    this.spends.push({ key, amount, customer, cost: name, reported, at: this.stamp, status: "settled", drawn: null })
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
    const { budget, entity, amount } = action
    if (status === "approved" && action.kind === "increase") {
      if (!this.budgets.includes(budget)) return { answer: "budget_entity_not_found" }
      if (!permanent) budget.raises.push({ entity, amount, at: this.stamp })
      else if (budget.type === "org") budget.limit += amount
      else budget.limits[entity] = this.limitOf(budget, entity) + amount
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
    // One that never resets begins after every spend so far.
    const from = fields.interval ? this.stamp : this.stamp + 1
    this.budgets.push({ ...fields, from, firstSpend: this.spends.length, raises: [], limits: {} })
    return { answer: "ok", record: this.budgets.at(-1) }
  }

  /** Null deletes it. */
  editBudget(budget, fields) {
    if (!this.budgets.includes(budget)) return { answer: "not_found" }
    if (fields === null) this.budgets.splice(this.budgets.indexOf(budget), 1)
    else {
      const raises = this.raisesInForce(budget).map((raise) => ({ ...raise, at: this.now }))
      Object.assign(budget, fields, { raises, limits: { ...budget.limits, ...fields.limits } })
    }
    return { answer: "ok" }
  }

  freeze(who, frozen) {
    this.frozen[frozen ? "add" : "delete"](who)
    return { answer: "ok" }
  }
}
