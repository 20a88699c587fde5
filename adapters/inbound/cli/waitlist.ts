import type { Family } from "./command.ts"
import { gather } from "./lists.ts"
import { argument } from "./options.ts"
import { show, table, utc } from "./output.ts"
import { ownerCommand } from "./owner.ts"

const list = ownerCommand(
  "waitlist",
  { about: "List everyone who joined the waitlist on the public pages.", examples: ["", "--json"], takes: {} },
  async (call, { json }) =>
    show(json, await gather((query) => call("GET /v1/admin/waitlist", { query })), ({ data }) =>
      data.length === 0
        ? ["The waitlist is empty."]
        : table(data, {
            EMAIL: ({ email }) => email,
            JOINED: (each) => utc(each.created_at),
            PAGE: ({ source }) => source,
          }),
    ),
)

const remove = ownerCommand(
  "waitlist remove",
  {
    about: "Take an address off the waitlist, and keep no record of it.",
    examples: ["name@example.com"],
    takes: { email: argument("email", "The address.") },
  },
  async (call, { email, json }) =>
    show(json, await call("POST /v1/admin/waitlist/remove", { body: { email } }), (gone) => [`Removed ${gone.email}.`]),
)

export const waitlist: Family = [list, remove]
