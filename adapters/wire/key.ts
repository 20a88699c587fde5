import * as Schema from "effect/Schema"
import { isoTime, isoTimeOrNull } from "../../core/ledger/time.ts"
import type { ApiKey } from "../../ports/model/key.ts"
import { Maybe, Strings, TagMap, Time } from "./common.ts"

export const KeyReply = Schema.Struct({
  id: Schema.String,
  prefix: Schema.String,
  label: Maybe(Schema.String),
  role: Schema.Literal("free", "agent", "owner"),
  user: Maybe(Schema.String),
  tags: TagMap,
  frozen: Schema.Boolean,
  allowed_wallets: Maybe(Strings),
  created_at: Time,
  revoked_at: Maybe(Time),
}).annotations({ identifier: "Key" })

export const presentKey = (key: ApiKey): typeof KeyReply.Type => ({
  id: key.id,
  prefix: key.prefix,
  label: key.label,
  role: key.role,
  user: key.user,
  tags: key.tags,
  frozen: key.frozen,
  allowed_wallets: key.allowedWallets,
  created_at: isoTime(key.createdAtMs),
  revoked_at: isoTimeOrNull(key.revokedAtMs),
})
