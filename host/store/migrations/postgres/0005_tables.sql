-- Each load of a tenant's table. Its state goes from 'loading' to 'current' to 'retired', and is then pruned.
-- A patch changes the current one in place. digest and fresh_until_ms are set once it is current.
CREATE TABLE table_generations (
  id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  tenant TEXT COLLATE "C" NOT NULL,
  name TEXT COLLATE "C" NOT NULL,
  state TEXT COLLATE "C" NOT NULL,
  rows_expected BIGINT NOT NULL,
  rows_stored BIGINT NOT NULL,
  stored_at_ms BIGINT NOT NULL,
  digest BYTEA,
  fresh_until_ms BIGINT
);
CREATE UNIQUE INDEX current_generations ON table_generations (tenant, name) WHERE state = 'current';
CREATE INDEX generations_by_state ON table_generations (state, stored_at_ms);

-- key is a keyed hash, and sealed is the row's value.
CREATE TABLE table_rows (
  generation BIGINT NOT NULL,
  key BYTEA NOT NULL,
  sealed BYTEA NOT NULL,
  PRIMARY KEY (generation, key)
);
-- The rows that a patch has emptied, and deletes before it commits.
CREATE INDEX emptied_rows ON table_rows (generation) WHERE length(sealed) = 0;
