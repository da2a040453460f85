-- Once released, a migration never changes. Times are milliseconds since the Unix epoch.

-- Which keys have sealed data here, and each retired one sealed by its successor.
-- The current key is never stored.
CREATE TABLE key_notes (
  name TEXT PRIMARY KEY,
  note BLOB NOT NULL
);

-- Modules, settings, manifests and tool sets. Never collected, since a run may name them.
CREATE TABLE blobs (
  tenant TEXT NOT NULL,
  digest TEXT NOT NULL,
  bytes BLOB NOT NULL,
  PRIMARY KEY (tenant, digest)
);

-- Each bundle that was ever pushed. pushed_over is how often its name had moved by then.
-- tests names a blob. revoked is 1 while its runs are being ended, and 2 afterwards.
CREATE TABLE bundles (
    tenant TEXT NOT NULL,
    digest TEXT NOT NULL,
    name TEXT NOT NULL,
    pushed_at_ms BIGINT NOT NULL,
    pushed_by TEXT NOT NULL,
    pushed_over BIGINT NOT NULL,
    signatures TEXT NOT NULL,
    tests TEXT,
    revoked BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (tenant, digest)
);
CREATE INDEX bundles_by_name ON bundles (tenant, name, pushed_at_ms);
CREATE INDEX bundles_being_revoked ON bundles (tenant) WHERE revoked = 1;

CREATE TABLE bundle_moves (
    tenant TEXT NOT NULL,
    name TEXT NOT NULL,
    number BIGINT NOT NULL,
    digest TEXT NOT NULL,
    at_ms BIGINT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (tenant, name, number)
);

-- A name's latest candidate. trial tells it from the ones before.
CREATE TABLE shadows (
    tenant TEXT NOT NULL,
    name TEXT NOT NULL,
    trial BIGINT NOT NULL,
    digest TEXT NOT NULL,
    started_at_ms BIGINT NOT NULL,
    running BIGINT NOT NULL,
    compared BIGINT NOT NULL,
    skipped BIGINT NOT NULL,
    disagreed BIGINT NOT NULL,
    PRIMARY KEY (tenant, name)
);
CREATE INDEX shadows_running ON shadows (tenant) WHERE running = 1;

CREATE TABLE disagreements (
    tenant TEXT NOT NULL,
    name TEXT NOT NULL,
    number BIGINT NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (tenant, name, number)
);

-- The servers on this database, and what each watches.
CREATE TABLE replicas (
    id TEXT PRIMARY KEY,
    seen_at_ms BIGINT NOT NULL,
    watchers TEXT NOT NULL
);

-- Asks a replica to compile a bundle. answer is null until it has, and then empty or the problem.
CREATE TABLE warmups (
    replica TEXT NOT NULL,
    id TEXT NOT NULL,
    tenant TEXT NOT NULL,
    digest TEXT NOT NULL,
    answer TEXT,
    PRIMARY KEY (replica, id)
);

-- Its row is the lock on the tenant's objects and audit log.
CREATE TABLE tenants (
  name TEXT PRIMARY KEY,
  audit_seq BIGINT NOT NULL,
  audit_head BLOB NOT NULL
);

-- What administrators set: members, tokens, profiles, connections, bundle names, settings and so on.
-- secret is a token's digest or a sealed key, and stays out of the audit log.
CREATE TABLE objects (
  tenant TEXT NOT NULL,
  kind TEXT NOT NULL,
  name TEXT NOT NULL,
  value TEXT NOT NULL,
  secret BLOB,
  PRIMARY KEY (tenant, kind, name)
);

CREATE TABLE audit (
  tenant TEXT NOT NULL,
  seq BIGINT NOT NULL,
  hash BLOB NOT NULL,
  body TEXT NOT NULL,
  PRIMARY KEY (tenant, seq)
);

-- A tenant's Merkle log. state is JSON: its tree's frontier, its keys and its latest checkpoint.
CREATE TABLE logs (
    tenant TEXT PRIMARY KEY,
    sealed_key BLOB NOT NULL,
    state TEXT NOT NULL,
    audit_seq BIGINT NOT NULL
);

-- hashes holds the leaf's own, and then that of each subtree which ends with it.
CREATE TABLE log_entries (
    tenant TEXT NOT NULL,
    number BIGINT NOT NULL,
    body TEXT NOT NULL,
    after_seq BIGINT NOT NULL,
    hashes BLOB NOT NULL,
    PRIMARY KEY (tenant, number)
);

CREATE TABLE logged_runs (
    run BIGINT PRIMARY KEY,
    first_entry BIGINT NOT NULL,
    last_entry BIGINT NOT NULL,
    seq BIGINT NOT NULL
) WITHOUT ROWID;

CREATE TABLE outbox (
  tenant TEXT NOT NULL,
  webhook TEXT NOT NULL,
  id TEXT NOT NULL,
  body TEXT NOT NULL,
  attempts BIGINT NOT NULL,
  due_at_ms BIGINT NOT NULL,
  PRIMARY KEY (tenant, webhook, id)
);
CREATE INDEX outbox_by_time ON outbox (due_at_ms);

-- The busiest tables name a run by its number: shorter keys mean fewer pages to write.
CREATE TABLE runs (
  number INTEGER PRIMARY KEY,
  id TEXT NOT NULL UNIQUE,
  tenant TEXT NOT NULL,
  token_hash BLOB NOT NULL,
  -- What a search looks in, in lower case.
  terms TEXT NOT NULL,
  frozen TEXT NOT NULL,
  created_at_ms BIGINT NOT NULL,
  -- When to look for expired evidence: none is much older than this.
  evidence_since_ms BIGINT NOT NULL,
  -- Time under holds since released, which does not count against its evidence.
  held_ms BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX runs_by_evidence ON runs (tenant, evidence_since_ms);
CREATE INDEX runs_by_age ON runs (tenant, number);

CREATE TABLE run_bundles (
    tenant TEXT NOT NULL,
    name TEXT NOT NULL,
    run BIGINT NOT NULL,
    digest TEXT NOT NULL,
    PRIMARY KEY (tenant, name, run, digest)
);

-- Apart from runs, because every decision rewrites it. Its row is the lock on the run. Like the
-- tables below, it belongs to a tenant through its run.
CREATE TABLE run_state (
  run BIGINT PRIMARY KEY,
  seq BIGINT NOT NULL,
  head BLOB NOT NULL,
  pending_cards BIGINT NOT NULL,
  ended BIGINT NOT NULL,
  budget TEXT NOT NULL,
  used_calls BIGINT NOT NULL,
  used_tokens BIGINT NOT NULL,
  used_cost BIGINT NOT NULL,
  -- Counts the changes to the run's row in threads, which a decision then need not read.
  threads_version BIGINT NOT NULL
) WITHOUT ROWID;

-- Each thread's turn, fence and pause, as JSON.
CREATE TABLE threads (
  run BIGINT PRIMARY KEY,
  state TEXT NOT NULL
) WITHOUT ROWID;

-- Intent, messages between threads, and turns. header holds no payload. The text is evidence.
CREATE TABLE messages (
  run BIGINT NOT NULL,
  seq BIGINT NOT NULL,
  id TEXT NOT NULL,
  is_intent BIGINT NOT NULL,
  created_at_ms BIGINT NOT NULL,
  header TEXT NOT NULL,
  sealed_text BLOB,
  PRIMARY KEY (run, seq)
);
CREATE UNIQUE INDEX messages_by_id ON messages (run, id);

-- A call that has waited for the judge, or in a paused thread. receipt is JSON: null until it rules.
CREATE TABLE judgments (
  run BIGINT NOT NULL,
  call_id TEXT NOT NULL,
  created_at_ms BIGINT NOT NULL,
  claim TEXT NOT NULL,
  receipt TEXT NOT NULL,
  PRIMARY KEY (run, call_id)
);

-- What a run that has an agent has been granted, and has done. version counts its changes.
CREATE TABLE holdings (
    run BIGINT PRIMARY KEY,
    version BIGINT NOT NULL,
    sealed BLOB NOT NULL
) WITHOUT ROWID;

CREATE TABLE events (
  run BIGINT NOT NULL,
  seq BIGINT NOT NULL,
  hash BLOB NOT NULL,
  body TEXT NOT NULL,
  PRIMARY KEY (run, seq)
);

CREATE TABLE calls (
  run BIGINT NOT NULL,
  id TEXT NOT NULL,
  fingerprint BLOB NOT NULL,
  created_at_ms BIGINT NOT NULL,
  decision TEXT NOT NULL,
  sealed_message BLOB,
  sealed_evidence BLOB,
  PRIMARY KEY (run, id)
);

CREATE TABLE approvals (
  id TEXT PRIMARY KEY,
  tenant TEXT NOT NULL,
  run_id TEXT NOT NULL,
  call_id TEXT NOT NULL,
  created_at_ms BIGINT NOT NULL,
  expires_at_ms BIGINT NOT NULL,
  status TEXT NOT NULL,
  votes TEXT NOT NULL,
  decided_by TEXT,
  decided_at_ms BIGINT,
    -- Unless it is for the approvers: the id of the one member who may decide it, `admin` or `external`.
    reserved_for TEXT
);
CREATE INDEX approvals_pending_by_expiry ON approvals (expires_at_ms) WHERE status = 'pending';
CREATE INDEX approvals_pending_by_tenant ON approvals (tenant, id) WHERE status = 'pending';
CREATE INDEX approvals_by_run ON approvals (run_id);

-- content is a keyed hash of the call without its id. Until joinable_until_ms, an identical call that
-- has no id is taken for a retry of this one. replica is null where the caller executes it.
CREATE TABLE executions (
    run BIGINT NOT NULL,
    call_id TEXT NOT NULL,
    content BLOB NOT NULL,
    status TEXT NOT NULL,
    joinable_until_ms BIGINT NOT NULL,
    repeatable BIGINT NOT NULL,
    replica TEXT,
    started_at_ms BIGINT NOT NULL,
    deadline_ms BIGINT NOT NULL,
    refusal TEXT NOT NULL,
    claim_key TEXT,
    PRIMARY KEY (run, call_id)
) WITHOUT ROWID;

CREATE INDEX executions_joinable ON executions (run, content) WHERE joinable_until_ms > 0;
CREATE INDEX executions_started ON executions (deadline_ms) WHERE status = 'started';

CREATE TABLE reservations (
  run_id TEXT NOT NULL,
  key TEXT NOT NULL,
  booked TEXT NOT NULL,
  charged TEXT NOT NULL,
  expires_at_ms BIGINT NOT NULL,
  status TEXT NOT NULL,
  PRIMARY KEY (run_id, key)
);
CREATE INDEX reservations_open_by_expiry ON reservations (expires_at_ms) WHERE status = 'open';

-- key is a keyed hash that covers the tenant. total holds the bits of an unsigned number.
CREATE TABLE counters (
  key BLOB PRIMARY KEY,
  tenant TEXT NOT NULL,
  total BIGINT NOT NULL,
  expires_at_ms BIGINT
);
CREATE INDEX counters_by_expiry ON counters (expires_at_ms) WHERE expires_at_ms IS NOT NULL;

-- The console's sessions and one-time links, by the digest of their secrets. sealed says whose each is.
CREATE TABLE sessions (
  digest BLOB PRIMARY KEY,
  expires_at_ms BIGINT NOT NULL,
  sealed BLOB NOT NULL
);
CREATE INDEX sessions_by_expiry ON sessions (expires_at_ms);

-- Counts for the overview's charts, by the minute and by the hour. They are no part of the record.
CREATE TABLE tallies (
  tenant TEXT NOT NULL,
  period_ms BIGINT NOT NULL,
  start_ms BIGINT NOT NULL,
  kind TEXT NOT NULL,
  name TEXT NOT NULL,
  total BIGINT NOT NULL,
  PRIMARY KEY (tenant, period_ms, start_ms, kind, name)
) WITHOUT ROWID;
CREATE INDEX tallies_by_age ON tallies (period_ms, start_ms);
