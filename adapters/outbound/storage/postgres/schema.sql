-- The tables of adapters/sql/migrations, which says what each is for, and the SQLite functions that the statements use.
-- Text is in collation "C", since ids and labels are compared byte by byte.

-- Every write begins by locking this row, so that, as on SQLite, there is one writer at a time.
CREATE TABLE head (
  id bigint PRIMARY KEY CHECK (id = 1),
  format bigint NOT NULL
);
INSERT INTO head VALUES (1, 0);

CREATE FUNCTION iif(boolean, anycompatible, anycompatible) RETURNS anycompatible LANGUAGE sql IMMUTABLE PARALLEL SAFE
  AS 'SELECT CASE WHEN $1 THEN $2 ELSE $3 END';
CREATE FUNCTION max(bigint, bigint) RETURNS bigint LANGUAGE sql IMMUTABLE PARALLEL SAFE AS 'SELECT greatest($1, $2)';
CREATE FUNCTION instr(text, text) RETURNS integer LANGUAGE sql IMMUTABLE PARALLEL SAFE AS 'SELECT strpos($1, $2)';
CREATE AGGREGATE total(float8) (SFUNC = float8pl, COMBINEFUNC = float8pl, STYPE = float8, INITCOND = 0, PARALLEL = SAFE);

CREATE FUNCTION note_changes(bigint) RETURNS text LANGUAGE sql
  AS $$ SELECT set_config('spendgate.changes', $1::text, true) $$;
CREATE FUNCTION changes() RETURNS bigint LANGUAGE sql STABLE AS $$ SELECT current_setting('spendgate.changes')::bigint $$;

CREATE FUNCTION digest(text) RETURNS bytea LANGUAGE sql IMMUTABLE PARALLEL SAFE
  AS $$ SELECT sha256(decode(replace($1, '\', '\\'), 'escape')) $$;

-- Documents are stored as text, since jsonb refuses \u0000 and half a surrogate pair. A search reads those as U+FFFD.
-- Escaped backslashes are respelled first, so that every \u left is an escape. JSON.stringify escapes no whole pair.
CREATE FUNCTION parsed(text) RETURNS jsonb LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
  SELECT CASE WHEN strpos($1, '\u') = 0 THEN $1
    ELSE regexp_replace(replace($1, '\\', '\u005c'), '\\u(0000|d[89a-f]..)', '\\ufffd', 'g') END::jsonb
$$;

-- Most documents leave out most fields, and one that lacks the path's last word need not be parsed.
CREATE FUNCTION part(text, path text) RETURNS jsonb LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
  SELECT CASE WHEN strpos($1, substring(path, '([A-Za-z]+)[^A-Za-z]*$')) = 0 THEN NULL
    ELSE jsonb_path_query_first(parsed($1), path::jsonpath) END
$$;
CREATE FUNCTION part(text, integer) RETURNS jsonb LANGUAGE sql IMMUTABLE PARALLEL SAFE AS 'SELECT parsed($1) -> $2';

CREATE FUNCTION part_json(text, text) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE AS 'SELECT part($1, $2)::text';
CREATE FUNCTION part_json(text, integer) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE AS 'SELECT part($1, $2)::text';
CREATE FUNCTION part_text(text, text) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$ SELECT part($1, $2) #>> '{}' $$;
CREATE FUNCTION part_text(text, integer) RETURNS text LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$ SELECT part($1, $2) #>> '{}' $$;
CREATE OPERATOR -> (LEFTARG = text, RIGHTARG = text, FUNCTION = part_json);
CREATE OPERATOR -> (LEFTARG = text, RIGHTARG = integer, FUNCTION = part_json);
CREATE OPERATOR ->> (LEFTARG = text, RIGHTARG = text, FUNCTION = part_text);
CREATE OPERATOR ->> (LEFTARG = text, RIGHTARG = integer, FUNCTION = part_text);

-- ROWS tells the planner to start from the list, and look each item up.
CREATE FUNCTION json_each(text, path text DEFAULT NULL) RETURNS TABLE (key text, value text)
LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE ROWS 2 AS $$
DECLARE
  whole jsonb := CASE WHEN path IS NULL THEN parsed($1) ELSE part($1, path) END;
BEGIN
  IF jsonb_typeof(whole) = 'object' THEN
    RETURN QUERY SELECT * FROM jsonb_each_text(whole);
  ELSIF jsonb_typeof(whole) = 'array' THEN
    FOR place IN 0 .. jsonb_array_length(whole) - 1 LOOP
      key := place;
      value := whole ->> place;
      RETURN NEXT;
    END LOOP;
  END IF;
END
$$;

-- As SQLite numbers rows. A sequence would skip a number for each refused commit, and miss the rows of an import.
CREATE FUNCTION next_entry() RETURNS bigint LANGUAGE plpgsql
  AS 'BEGIN RETURN (SELECT coalesce(max(sequence), 0) + 1 FROM journal); END';
CREATE FUNCTION next_action() RETURNS bigint LANGUAGE plpgsql
  AS 'BEGIN RETURN (SELECT coalesce(max(position), 0) + 1 FROM actions); END';
CREATE FUNCTION next_key() RETURNS bigint LANGUAGE plpgsql
  AS 'BEGIN RETURN (SELECT coalesce(max(rowid), 0) + 1 FROM keys); END';

CREATE TABLE settings (
  id bigint PRIMARY KEY CHECK (id = 1),
  version bigint NOT NULL,
  stamp text COLLATE "C" NOT NULL,
  frozen bigint NOT NULL,
  secret text COLLATE "C" NOT NULL,
  policy text COLLATE "C"
);
INSERT INTO settings VALUES (1, 0, '', 0, encode(digest(gen_random_uuid()::text || gen_random_uuid() || gen_random_uuid()), 'hex'), NULL);

CREATE TABLE keys (
  id text COLLATE "C" PRIMARY KEY,
  secret_hash text COLLATE "C" NOT NULL UNIQUE,
  role text COLLATE "C" NOT NULL,
  doc text COLLATE "C" NOT NULL,
  rowid bigint NOT NULL UNIQUE DEFAULT next_key()
);
CREATE INDEX keys_of_organisation ON keys (rowid) WHERE role <> 'free';

CREATE TABLE budgets (
  id text COLLATE "C" PRIMARY KEY,
  doc text COLLATE "C" NOT NULL
);

CREATE TABLE counters (
  label text COLLATE "C" NOT NULL,
  budget_id text COLLATE "C" NOT NULL,
  start_ms bigint NOT NULL,
  end_ms bigint NOT NULL,
  spent_micros bigint NOT NULL,
  held_micros bigint NOT NULL,
  raised_micros bigint NOT NULL,
  alerted_percent bigint NOT NULL,
  PRIMARY KEY (label, budget_id)
) WITH (fillfactor = 50);

CREATE TABLE spends (
  id text COLLATE "C" PRIMARY KEY,
  revision bigint NOT NULL,
  key_id text COLLATE "C" NOT NULL,
  status text COLLATE "C" NOT NULL,
  amount_micros bigint NOT NULL,
  provider text COLLATE "C" NOT NULL,
  model text COLLATE "C" NOT NULL,
  action_id text COLLATE "C",
  doc text COLLATE "C" NOT NULL
);
CREATE INDEX spends_held ON spends (id) WHERE status = 'held';
CREATE INDEX spends_by_action ON spends (action_id, id) WHERE action_id IS NOT NULL;

CREATE TABLE actions (
  position bigint PRIMARY KEY DEFAULT next_action(),
  id text COLLATE "C" NOT NULL UNIQUE,
  revision bigint NOT NULL,
  key_id text COLLATE "C" NOT NULL,
  fingerprint text COLLATE "C" NOT NULL,
  status text COLLATE "C" NOT NULL,
  lapses_at_ms bigint,
  doc text COLLATE "C" NOT NULL
);
CREATE INDEX actions_by_fingerprint ON actions (key_id, fingerprint, position);
CREATE INDEX actions_pending ON actions (lapses_at_ms, key_id) WHERE status = 'pending';

CREATE TABLE receipts (
  key_id text COLLATE "C" NOT NULL,
  name text COLLATE "C" NOT NULL,
  fingerprint text COLLATE "C" NOT NULL,
  ref text COLLATE "C" NOT NULL,
  PRIMARY KEY (key_id, name)
);
-- One key may have nearly all of them. Going by the average, the planner would read all of a key's to find one.
ALTER TABLE receipts ALTER key_id SET (n_distinct = 1);

CREATE TABLE journal (
  sequence bigint PRIMARY KEY DEFAULT next_entry(),
  id text COLLATE "C" NOT NULL UNIQUE,
  guards_held bigint NOT NULL CONSTRAINT guard_refused CHECK (guards_held = 1),
  clock_ms bigint NOT NULL,
  total_micros bigint NOT NULL,
  has_notices bigint NOT NULL,
  doc text COLLATE "C" NOT NULL
);
CREATE INDEX journal_notices ON journal (sequence) WHERE has_notices = 1;

CREATE TABLE outbox (
  channel text COLLATE "C" PRIMARY KEY,
  sequence bigint NOT NULL,
  sent bigint NOT NULL,
  failures bigint NOT NULL,
  not_before_ms bigint NOT NULL
);

CREATE TABLE daily_totals (
  day text COLLATE "C" NOT NULL,
  kind text COLLATE "C" NOT NULL,
  estimated bigint NOT NULL,
  spent_micros bigint NOT NULL,
  requests bigint NOT NULL,
  input_tokens bigint NOT NULL,
  output_tokens bigint NOT NULL,
  cached_input_tokens bigint NOT NULL,
  reasoning_tokens bigint NOT NULL,
  duration_ms bigint NOT NULL,
  timed_requests bigint NOT NULL,
  input_micros bigint NOT NULL,
  output_micros bigint NOT NULL,
  cached_micros bigint NOT NULL,
  reasoning_micros bigint NOT NULL
) WITH (fillfactor = 70);
CREATE UNIQUE INDEX daily_totals_key ON daily_totals (day, digest(kind), estimated);
ALTER TABLE daily_totals REPLICA IDENTITY FULL;

CREATE TABLE trace_totals (
  day text COLLATE "C" NOT NULL,
  trace_id text COLLATE "C" NOT NULL,
  estimated bigint NOT NULL,
  spent_micros bigint NOT NULL,
  requests bigint NOT NULL,
  PRIMARY KEY (day, trace_id, estimated)
);

CREATE TABLE quotas (
  day text COLLATE "C" NOT NULL,
  subject text COLLATE "C" NOT NULL,
  used bigint NOT NULL,
  paid bigint NOT NULL,
  PRIMARY KEY (day, subject)
);

CREATE TABLE waitlist (
  email text COLLATE "C" PRIMARY KEY,
  source text COLLATE "C",
  sender_hash text COLLATE "C" NOT NULL,
  created_at_ms bigint NOT NULL
);

CREATE TABLE payments (
  nonce text COLLATE "C" NOT NULL,
  scope text COLLATE "C" NOT NULL,
  binding text COLLATE "C" NOT NULL,
  attempts bigint NOT NULL,
  busy_until_ms bigint NOT NULL,
  payer text COLLATE "C",
  receipt text COLLATE "C",
  result text COLLATE "C",
  created_at_ms bigint NOT NULL,
  PRIMARY KEY (nonce, scope)
);
CREATE INDEX payments_with_result ON payments (created_at_ms) WHERE result IS NOT NULL;

CREATE TABLE entity_limits (
  label text COLLATE "C" NOT NULL,
  budget_id text COLLATE "C" NOT NULL,
  limit_micros bigint NOT NULL,
  PRIMARY KEY (label, budget_id)
);

CREATE INDEX entity_limits_by_budget ON entity_limits (budget_id, label);

CREATE TABLE former_secrets (
  key_id text COLLATE "C" PRIMARY KEY,
  secret_hash text COLLATE "C" NOT NULL UNIQUE
);

CREATE TABLE key_uses (
  key_id text COLLATE "C" PRIMARY KEY,
  at_ms bigint NOT NULL
);

CREATE TABLE price_catalogue (
  part bigint PRIMARY KEY,
  doc text COLLATE "C" NOT NULL
);

CREATE TABLE retention (
  id bigint PRIMARY KEY CHECK (id = 1),
  revision bigint NOT NULL,
  guards_held bigint NOT NULL CONSTRAINT guard_refused CHECK (guards_held = 1),
  doc text COLLATE "C" NOT NULL
);

CREATE TABLE imports (
  id bigint PRIMARY KEY CHECK (id = 1),
  token text COLLATE "C" NOT NULL,
  step bigint NOT NULL,
  guards_held bigint NOT NULL CONSTRAINT guard_refused CHECK (guards_held = 1),
  importer_id text COLLATE "C" NOT NULL,
  version bigint NOT NULL,
  secret text COLLATE "C" NOT NULL
);

CREATE FUNCTION announce_decision() RETURNS trigger LANGUAGE plpgsql
  AS $$ BEGIN PERFORM pg_notify('spendgate_decided', NEW.id); RETURN NULL; END $$;
CREATE TRIGGER decided AFTER UPDATE ON actions FOR EACH ROW
  WHEN (OLD.status = 'pending' AND NEW.status <> 'pending') EXECUTE FUNCTION announce_decision();
