-- Folded test names, a line for each key, so that a search reads a few large rows instead of every test.
CREATE TABLE names (
  repo TEXT NOT NULL,
  first_key INTEGER NOT NULL,
  tests INTEGER NOT NULL,
  lines BLOB NOT NULL,
  PRIMARY KEY (repo, first_key)
);
CREATE INDEX names_counted ON names (repo, tests);

CREATE INDEX events_by_test ON events (test_id) WHERE test_id IS NOT NULL;
CREATE INDEX events_by_kind ON events (kind, at, from_state);
