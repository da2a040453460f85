-- The first bytes of the evidence or the message that was sealed with this event. It is no part of
-- the ledger: src/sealed.rs says why it is kept here.
ALTER TABLE events ADD COLUMN seal_head BLOB;

-- The event that has the first bytes of sealed_evidence. Null where that is whole.
ALTER TABLE calls ADD COLUMN head_seq BIGINT;

-- Runs whose erasure is on the record, and has yet to be finished.
CREATE TABLE erasures (
  run BIGINT PRIMARY KEY
);
