-- On each connection these views hide the tables of the same names, and find rows through the index.
-- So a statement that looks a row up reads the same as on PostgreSQL.

CREATE TEMP VIEW events AS
  SELECT keys.run, keys.seq, hash, body, seal_head, holdings_head, history_head, keys.number AS position
  FROM event_index AS keys JOIN main.events AS appended ON appended.number = keys.number;

CREATE TEMP TRIGGER update_event INSTEAD OF UPDATE OF seal_head, holdings_head, history_head ON events BEGIN
  UPDATE main.events
  SET seal_head = new.seal_head, holdings_head = new.holdings_head, history_head = new.history_head
  WHERE number = old.position;
END;

CREATE TEMP VIEW calls AS
  SELECT keys.run, keys.id, fingerprint, created_at_ms, decision, head_seq, sealed_message, sealed_rules,
    sealed_additions, sealed_screening, sealed_evidence, keys.number AS position
  FROM call_index AS keys JOIN main.calls AS appended ON appended.number = keys.number;

CREATE TEMP TRIGGER update_call INSTEAD OF UPDATE ON calls BEGIN
  UPDATE main.calls
  SET fingerprint = new.fingerprint, decision = new.decision, head_seq = new.head_seq,
    sealed_message = new.sealed_message, sealed_rules = new.sealed_rules,
    sealed_additions = new.sealed_additions, sealed_screening = new.sealed_screening,
    sealed_evidence = new.sealed_evidence
  WHERE number = old.position;
END;

-- SQLite reuses the highest numbers once they are free, and such a row must not look indexed.
CREATE TEMP TRIGGER delete_call INSTEAD OF DELETE ON calls BEGIN
  DELETE FROM main.calls WHERE number = old.position;
  DELETE FROM call_index WHERE run = old.run AND id = old.id;
  UPDATE last_indexed SET call = min(call, (SELECT coalesce(max(number), 0) FROM main.calls));
END;
