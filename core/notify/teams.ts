import type { Tags } from "../../ports/model/fields.ts"
import type { Notice } from "../../ports/model/journal.ts"
import { includesTags } from "../../ports/model/scope.ts"
import type { Channel } from "../../ports/notifier.ts"
import { reachOf } from "../budgets/binding.ts"
import { labelOf } from "../budgets/labels.ts"
import { SYSTEM } from "../ledger/transact.ts"

export interface TeamChannel {
  /** As `name=value`. */
  readonly tag: string
  readonly channel: Channel
}

const tagsOf = ({ tag }: TeamChannel): Tags => ({ [tag.slice(0, tag.indexOf("="))]: tag.slice(tag.indexOf("=") + 1) })

/** A team is shown the budgets that its viewers could read, and not those that it shares with others. */
const asSeenBy = (tags: Tags, notice: Notice): Notice => {
  if (notice.type !== "action.created") return notice
  const inReach = reachOf({ ...SYSTEM, role: "viewer", tags }, [])
  const own = labelOf("api_key", notice.action.keyId)
  return { ...notice, lines: notice.lines.filter(({ counter: { label } }) => label === own || inReach(label)) }
}

/** Channels of one kind: each team's takes the notices of its tag, and the organisation's takes the rest. */
export const routed = (organisation: Channel | null, teams: ReadonlyArray<TeamChannel>): ReadonlyArray<Channel> => {
  const matching = (tags: Tags) => teams.filter((team) => includesTags(tags, tagsOf(team)))
  const ofTeams = teams.map((team): Channel => {
    const { name, send } = team.channel
    return {
      ...team.channel,
      // A kind of its own, or a mended address would start from where another team has got to, and lose its backlog.
      name: `${encodeURIComponent(team.tag)}/${name}`,
      // Two tags of one key may share an address, which is told once.
      takes: (tags) => matching(tags).find(({ channel }) => channel.name === name) === team,
      send: (delivery) => send({ ...delivery, notice: asSeenBy(tagsOf(team), delivery.notice) }),
    }
  })
  return organisation === null
    ? ofTeams
    : [{ ...organisation, takes: (tags) => matching(tags).length === 0 }, ...ofTeams]
}
