-- Each record is one JSON document, `doc`, beside the columns that it is looked up by.
-- Indexes are few, since D1 bills every index row that a write touches.

CREATE TABLE settings (
  id INTEGER PRIMARY KEY CHECK (id = 1),
  version INTEGER NOT NULL,
  -- The journal entry of the last edit. Unlike the version, it cannot recur after a restore.
  stamp TEXT NOT NULL,
  frozen INTEGER NOT NULL,
  secret TEXT NOT NULL,
  policy TEXT
) STRICT;
INSERT INTO settings VALUES (1, 0, '', 0, lower(hex(randomblob(32))), NULL);

CREATE TABLE keys (
  id TEXT PRIMARY KEY,
  secret_hash TEXT NOT NULL UNIQUE,
  role TEXT NOT NULL,
  doc TEXT NOT NULL
) STRICT;
CREATE INDEX keys_of_organisation ON keys (role) WHERE role <> 'free';

CREATE TABLE budgets (
  id TEXT PRIMARY KEY,
  doc TEXT NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE counters (
  label TEXT NOT NULL,
  budget_id TEXT NOT NULL,
  start_ms INTEGER NOT NULL,
  end_ms INTEGER NOT NULL,
  spent_micros INTEGER NOT NULL,
  held_micros INTEGER NOT NULL,
  raised_micros INTEGER NOT NULL,
  alerted_percent INTEGER NOT NULL,
  PRIMARY KEY (label, budget_id)
) STRICT, WITHOUT ROWID;

-- Ids begin with their time, so the primary key orders and bounds by time too.
CREATE TABLE spends (
  id TEXT PRIMARY KEY,
  revision INTEGER NOT NULL,
  key_id TEXT NOT NULL,
  status TEXT NOT NULL,
  amount_micros INTEGER NOT NULL,
  provider TEXT NOT NULL,
  model TEXT NOT NULL,
  action_id TEXT,
  doc TEXT NOT NULL
) STRICT;
CREATE INDEX spends_held ON spends (id) WHERE status = 'held';
CREATE INDEX spends_by_action ON spends (action_id, id) WHERE action_id IS NOT NULL;

CREATE TABLE actions (
  position INTEGER PRIMARY KEY,
  id TEXT NOT NULL UNIQUE,
  revision INTEGER NOT NULL,
  key_id TEXT NOT NULL,
  fingerprint TEXT NOT NULL,
  status TEXT NOT NULL,
  lapses_at_ms INTEGER,
  doc TEXT NOT NULL
) STRICT;
CREATE INDEX actions_by_fingerprint ON actions (key_id, fingerprint);
CREATE INDEX actions_pending ON actions (lapses_at_ms, key_id) WHERE status = 'pending';

CREATE TABLE receipts (
  key_id TEXT NOT NULL,
  name TEXT NOT NULL,
  fingerprint TEXT NOT NULL,
  ref TEXT NOT NULL,
  PRIMARY KEY (key_id, name)
) STRICT, WITHOUT ROWID;

-- The last row also carries the ledger's clock and its total, which saves every commit a write.
CREATE TABLE journal (
  sequence INTEGER PRIMARY KEY,
  id TEXT NOT NULL UNIQUE,
  -- A commit stores here whether its guards held. If not, this check aborts the whole batch.
  guards_held INTEGER NOT NULL CONSTRAINT guard_refused CHECK (guards_held = 1),
  clock_ms INTEGER NOT NULL,
  total_micros INTEGER NOT NULL,
  has_notices INTEGER NOT NULL,
  doc TEXT NOT NULL
) STRICT;
CREATE INDEX journal_notices ON journal (sequence) WHERE has_notices = 1;

CREATE TABLE outbox (
  channel TEXT PRIMARY KEY,
  sequence INTEGER NOT NULL,
  sent INTEGER NOT NULL,
  failures INTEGER NOT NULL,
  not_before_ms INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- `kind` is a JSON array: key, merchant, provider, model, source and event type.
CREATE TABLE daily_totals (
  day TEXT NOT NULL,
  kind TEXT NOT NULL,
  estimated INTEGER NOT NULL,
  spent_micros INTEGER NOT NULL,
  requests INTEGER NOT NULL,
  input_tokens INTEGER NOT NULL,
  output_tokens INTEGER NOT NULL,
  cached_input_tokens INTEGER NOT NULL,
  reasoning_tokens INTEGER NOT NULL,
  duration_ms INTEGER NOT NULL,
  timed_requests INTEGER NOT NULL,
  input_micros INTEGER NOT NULL,
  output_micros INTEGER NOT NULL,
  cached_micros INTEGER NOT NULL,
  reasoning_micros INTEGER NOT NULL,
  PRIMARY KEY (day, kind, estimated)
) STRICT, WITHOUT ROWID;

CREATE TABLE trace_totals (
  day TEXT NOT NULL,
  trace_id TEXT NOT NULL,
  estimated INTEGER NOT NULL,
  spent_micros INTEGER NOT NULL,
  requests INTEGER NOT NULL,
  PRIMARY KEY (day, trace_id, estimated)
) STRICT, WITHOUT ROWID;

CREATE TABLE quotas (
  day TEXT NOT NULL,
  subject TEXT NOT NULL,
  used INTEGER NOT NULL,
  paid INTEGER NOT NULL,
  PRIMARY KEY (day, subject)
) STRICT, WITHOUT ROWID;

CREATE TABLE waitlist (
  email TEXT PRIMARY KEY,
  source TEXT,
  sender_hash TEXT NOT NULL,
  created_at_ms INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE payments (
  nonce TEXT NOT NULL,
  scope TEXT NOT NULL,
  binding TEXT NOT NULL,
  attempts INTEGER NOT NULL,
  busy_until_ms INTEGER NOT NULL,
  payer TEXT,
  receipt TEXT,
  result TEXT,
  created_at_ms INTEGER NOT NULL,
  PRIMARY KEY (nonce, scope)
) STRICT;
CREATE INDEX payments_with_result ON payments (created_at_ms) WHERE result IS NOT NULL;
