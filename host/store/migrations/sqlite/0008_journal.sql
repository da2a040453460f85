-- events and calls lose their keys, so that a commit only appends to them. src/sql/sqlite/journal.rs
-- says how they are indexed. Both are copied, since SQLite cannot drop a key.

-- A run's last event in a commit has the rest of its row in run_state, as a JSON array. For any other,
-- state is empty. It is required so that a server from before this migration can append nothing.
CREATE TABLE appended_events (
  number INTEGER PRIMARY KEY,
  run BIGINT NOT NULL,
  seq BIGINT NOT NULL,
  hash BLOB NOT NULL,
  body TEXT NOT NULL,
  seal_head BLOB,
  holdings_head BLOB,
  history_head BLOB,
  state TEXT NOT NULL
);
INSERT INTO appended_events
  SELECT rowid, run, seq, hash, body, seal_head, holdings_head, history_head, '' FROM events ORDER BY rowid;

CREATE TABLE event_index (
  run BIGINT NOT NULL,
  seq BIGINT NOT NULL,
  number BIGINT NOT NULL,
  PRIMARY KEY (run, seq)
) WITHOUT ROWID;
INSERT INTO event_index SELECT run, seq, rowid FROM events ORDER BY run, seq;
DROP TABLE events;
ALTER TABLE appended_events RENAME TO events;

CREATE TABLE appended_calls (
  number INTEGER PRIMARY KEY,
  run BIGINT NOT NULL,
  id TEXT NOT NULL,
  fingerprint BLOB NOT NULL,
  created_at_ms BIGINT NOT NULL,
  decision TEXT NOT NULL,
  head_seq BIGINT,
  sealed_message BLOB,
  sealed_rules BLOB,
  sealed_additions BLOB,
  sealed_screening BLOB,
  sealed_evidence BLOB
);
INSERT INTO appended_calls
  SELECT rowid, run, id, fingerprint, created_at_ms, decision, head_seq, sealed_message, sealed_rules,
    sealed_additions, sealed_screening, sealed_evidence
  FROM calls ORDER BY rowid;

CREATE TABLE call_index (
  run BIGINT NOT NULL,
  id TEXT NOT NULL,
  number BIGINT NOT NULL,
  PRIMARY KEY (run, id)
) WITHOUT ROWID;
INSERT INTO call_index SELECT run, id, rowid FROM calls ORDER BY run, id;
DROP TABLE calls;
ALTER TABLE appended_calls RENAME TO calls;

-- One row: the numbers of the last event and the last call that are indexed.
CREATE TABLE last_indexed (
  event BIGINT NOT NULL,
  call BIGINT NOT NULL
);
INSERT INTO last_indexed
  SELECT (SELECT coalesce(max(number), 0) FROM events), (SELECT coalesce(max(number), 0) FROM calls);
