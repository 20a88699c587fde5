import type { ComponentChildren } from "preact"
import { useState } from "preact/hooks"
import type { Address } from "./address.ts"
import { Field } from "./field.tsx"
import { FILTERS, SOURCE_NAMES } from "./selection.ts"
import { useAgentChoices } from "./workspace.ts"

type Filter = (typeof FILTERS)[number]

const STATUSES = { "": "Any", held: "Held", settled: "Settled", released: "Released" }

const FIELDS: Readonly<Record<Filter, Omit<Parameters<typeof Field>[0], "name">>> = {
  key_id: { label: "Key" },
  status: { label: "Status", choices: STATUSES },
  merchant: { label: "Merchant" },
  model: { label: "Model" },
  customer: { label: "Customer" },
  tag: { label: "Tag", placeholder: "team=ml" },
  user: { label: "User" },
  category: { label: "Category" },
  tool: { label: "Tool", placeholder: "server/tool" },
  source: { label: "Source", choices: { "": "Any", ...SOURCE_NAMES } },
  subdomains: { label: "Subdomains", choices: { "": "Included", false: "Left out" } },
  without: { label: "Without", placeholder: "customer, tag:team" },
}

/** The props of a field whose value is part of the address. */
export const boundTo = ({ choices, choose }: Address, name: string) => ({
  name,
  value: choices[name],
  onChange: (text: string) => choose(name, text),
})

export const FilterFields = ({ address, names }: { address: Address; names: ReadonlyArray<Filter> }) => {
  const { key_id: keyId = "" } = address.choices
  const keys = { [keyId]: keyId, "": "Any", ...useAgentChoices(true) }
  return (
    <>
      {names.map((name) => (
        <Field
          key={name}
          placeholder="Any"
          {...FIELDS[name]}
          {...boundTo(address, name)}
          {...(name === "key_id" && { choices: keys })}
        />
      ))}
    </>
  )
}

interface MoreProps {
  readonly address: Address
  readonly besides?: ReadonlyArray<Filter>
  readonly children?: ComponentChildren
}

/** It starts open if any is set, so that no filter narrows the figures unseen. */
export const MoreFilters = ({ address, besides = [], children }: MoreProps) => {
  const names = FILTERS.filter((name) => !besides.includes(name))
  const set = names.filter((name) => address.choices[name]).length
  const [open, setOpen] = useState(set > 0)
  return (
    <details class="more" open={open} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        {besides.length > 0 ? "More filters" : "Filters"}
        {set > 0 && ` (${set} set)`}
      </summary>
      <div class="filters">
        <FilterFields address={address} names={names} />
        {children}
      </div>
    </details>
  )
}
