-- The rules that a call's ask can be remembered as, sealed as its message is.
ALTER TABLE calls ADD COLUMN sealed_rules BYTEA;
-- What a call that was handed over adds to counters if its user approves. Null once they have answered.
ALTER TABLE calls ADD COLUMN sealed_additions BYTEA;

-- Where to find people's answers to asks, for suggestions. What was asked is in the call's evidence.
-- seq is the answer's event, and workspace the digest of the run's. An ask that was handed over has no approval_id.
CREATE TABLE answers (
  run BIGINT NOT NULL,
  seq BIGINT NOT NULL,
  tenant TEXT COLLATE "C" NOT NULL,
  workspace BYTEA NOT NULL,
  at_ms BIGINT NOT NULL,
  call_id TEXT COLLATE "C" NOT NULL,
  approval_id TEXT COLLATE "C",
  approved BIGINT NOT NULL,
  PRIMARY KEY (run, seq)
);
CREATE INDEX answers_by_age ON answers (tenant, at_ms);
CREATE INDEX answers_by_workspace ON answers (tenant, workspace, at_ms);
