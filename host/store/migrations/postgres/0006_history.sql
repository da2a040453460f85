-- What a run has done and seen, if one of its policies asks about that. number counts from zero.
-- seq is the event that the entry was written with, which has the first bytes of sealed.
CREATE TABLE history (
  run BIGINT NOT NULL,
  number BIGINT NOT NULL,
  seq BIGINT NOT NULL,
  created_at_ms BIGINT NOT NULL,
  sealed BYTEA NOT NULL,
  PRIMARY KEY (run, number)
);
ALTER TABLE events ADD COLUMN history_head BYTEA;

-- How many entries were ever written, so that a decision need not read them to know that none is new.
ALTER TABLE run_state ADD COLUMN history_length BIGINT NOT NULL DEFAULT 0;

-- A shadow also compares results, and counts what it could not compare.
ALTER TABLE shadows ADD COLUMN results_compared BIGINT NOT NULL DEFAULT 0;
ALTER TABLE shadows ADD COLUMN not_known BIGINT NOT NULL DEFAULT 0;
