-- The first bytes of the evidence or the message that was sealed with this event. It is no part of
-- the ledger: src/sealed.rs says why it is kept here.
ALTER TABLE events ADD COLUMN seal_head BLOB;

-- The event that has the first bytes of sealed_evidence. Null where that is whole.
ALTER TABLE calls ADD COLUMN head_seq BIGINT;

-- The same two for a run's holdings.
ALTER TABLE events ADD COLUMN holdings_head BLOB;
ALTER TABLE holdings ADD COLUMN head_seq BIGINT;

-- Expiry removes more than it did, so it looks again at the runs that it has been through.
UPDATE runs SET evidence_since_ms = created_at_ms WHERE evidence_since_ms > created_at_ms;

-- Runs whose erasure is on the record, and has yet to be finished.
CREATE TABLE erasures (
  run BIGINT PRIMARY KEY
);
