export const foldedLabel = (label: string): string => label.normalize("NFKC").trim().toLowerCase()

interface Named {
  readonly id: string
  readonly label: string | null
  readonly revoked_at: string | null
}

/** Finds the keys that an id or a label stands for. A live key outranks a revoked one. */
export const keyFinder = <K extends Named>(keys: ReadonlyArray<K>): ((name: string) => ReadonlyArray<K>) => {
  const byName = new Map<string, Array<K>>()
  for (const key of keys)
    for (const name of new Set([key.id, foldedLabel(key.label ?? key.id)]))
      byName.get(name)?.push(key) ?? byName.set(name, [key])
  return (name) => {
    const named = byName.get(foldedLabel(name)) ?? []
    const live = named.filter((key) => key.revoked_at === null)
    return live.length > 0 ? live : named
  }
}
