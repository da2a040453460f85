-- What policies answered of the call's result, sealed under a key derived from that result, so that
-- only a retry can open it. Null until a result is recorded.
ALTER TABLE calls ADD COLUMN sealed_screening BYTEA;
