-- Each load of a tenant's table. Its state goes from 'loading' to 'current' to 'retired', and is then pruned.
-- A patch changes the current one in place. digest and fresh_until_ms are set once it is current.
CREATE TABLE table_generations (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  tenant TEXT NOT NULL,
  name TEXT NOT NULL,
  state TEXT NOT NULL,
  rows_expected BIGINT NOT NULL,
  rows_stored BIGINT NOT NULL,
  stored_at_ms BIGINT NOT NULL,
  digest BLOB,
  fresh_until_ms BIGINT
);
CREATE UNIQUE INDEX current_generations ON table_generations (tenant, name) WHERE state = 'current';
CREATE INDEX generations_by_state ON table_generations (state, stored_at_ms);

-- key is a keyed hash, and sealed is the row's value.
CREATE TABLE table_rows (
  generation BIGINT NOT NULL,
  key BLOB NOT NULL,
  sealed BLOB NOT NULL,
  PRIMARY KEY (generation, key)
) WITHOUT ROWID;
-- The rows that a patch has emptied, and deletes before it commits.
CREATE INDEX emptied_rows ON table_rows (generation) WHERE length(sealed) = 0;
