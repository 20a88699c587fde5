-- Only new tables, so a Worker of the first release keeps running on a database that has them.

-- Apart from their budget, since a budget may have thousands and every budget travels in one row.
CREATE TABLE entity_limits (
  label TEXT NOT NULL,
  budget_id TEXT NOT NULL,
  limit_micros INTEGER NOT NULL,
  PRIMARY KEY (label, budget_id)
) STRICT, WITHOUT ROWID;

CREATE INDEX entity_limits_by_budget ON entity_limits (budget_id, label);

-- The secret that a key's last rotation replaced. The key's own record says until when it works.
CREATE TABLE former_secrets (
  key_id TEXT PRIMARY KEY,
  secret_hash TEXT NOT NULL UNIQUE
) STRICT, WITHOUT ROWID;

CREATE TABLE key_uses (
  key_id TEXT PRIMARY KEY,
  at_ms INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- The catalogue that `spendgate prices update` stored. Part 0 says which edition it is, and the rest are its text.
CREATE TABLE price_catalogue (
  part INTEGER PRIMARY KEY,
  doc TEXT NOT NULL
) STRICT;

-- How far the dropping of old records has come. A step stores whether its guards held, as a commit does.
CREATE TABLE retention (
  id INTEGER PRIMARY KEY CHECK (id = 1),
  revision INTEGER NOT NULL,
  guards_held INTEGER NOT NULL CONSTRAINT guard_refused CHECK (guards_held = 1),
  doc TEXT NOT NULL
) STRICT;

-- The latest import. While it runs, `settings` has no row, and this keeps what the store needs of it.
CREATE TABLE imports (
  id INTEGER PRIMARY KEY CHECK (id = 1),
  token TEXT NOT NULL,
  step INTEGER NOT NULL,
  guards_held INTEGER NOT NULL CONSTRAINT guard_refused CHECK (guards_held = 1),
  importer_id TEXT NOT NULL,
  version INTEGER NOT NULL,
  secret TEXT NOT NULL
) STRICT;
