-- What the change feed carries: tests, sightings, entities and events. A warehouse and a cache both have these tables.
-- Times are milliseconds since 1970, UTC; ids are 16 bytes; feed_seq is a row's place in the feed.

-- What the tests of one suite in one file share. A row never changes: a test that moves gets another.
CREATE TABLE suites (
  suite_key INTEGER PRIMARY KEY, -- a digest of the other columns
  repo TEXT NOT NULL,
  suite TEXT, -- titles as spelled, U+001F after each; NULL where that is just suite_path
  suite_path TEXT NOT NULL,
  file_path TEXT,
  runner TEXT NOT NULL
);

CREATE TABLE tests (
  test_key INTEGER PRIMARY KEY,
  id BLOB NOT NULL,
  suite_key INTEGER NOT NULL,
  source_line INTEGER,
  first_seen_at INTEGER NOT NULL,
  last_seen_at INTEGER NOT NULL, -- when the row was written; `sightings` may know a later time
  merged_into BLOB,
  disambiguator TEXT,
  title TEXT, -- as spelled; NULL where that is title_normalized
  title_normalized TEXT NOT NULL,
  identity_hash BLOB, -- these three are NULL in a cache
  family INTEGER, -- the first 8 bytes of the hash without a disambiguator
  feed_seq INTEGER -- NULL too until the row is rewritten
);
CREATE UNIQUE INDEX tests_by_id ON tests (id);
CREATE INDEX tests_by_survivor ON tests (merged_into) WHERE merged_into IS NOT NULL;

-- When the tests from one key up to the next row's last ran.
CREATE TABLE sightings (
  first_test_key INTEGER PRIMARY KEY,
  at INTEGER NOT NULL,
  feed_seq INTEGER NOT NULL
);

-- Records, signals, pairs, budgets and the rest, each as a JSON document with the columns that find it.
CREATE TABLE entities (
  kind TEXT NOT NULL,
  entity_key BLOB NOT NULL,
  test_id BLOB,
  other_test_id BLOB,
  live_until INTEGER,
  due INTEGER,
  notable_until INTEGER, -- a quarantine, a broken test's signal, or a person's assignment
  feed_seq INTEGER NOT NULL,
  document TEXT, -- NULL once deleted, so that caches hear of it
  PRIMARY KEY (kind, entity_key)
);
CREATE INDEX entities_by_test ON entities (test_id, kind, live_until) WHERE test_id IS NOT NULL;
CREATE INDEX entities_by_other_test ON entities (other_test_id) WHERE other_test_id IS NOT NULL;
CREATE INDEX entities_live ON entities (kind, live_until, test_id) WHERE live_until IS NOT NULL;
CREATE INDEX entities_notable ON entities (kind, notable_until, test_id) WHERE notable_until IS NOT NULL;

CREATE TABLE events (
  seq INTEGER PRIMARY KEY,
  at INTEGER NOT NULL,
  actor TEXT NOT NULL,
  identified_by TEXT NOT NULL,
  kind TEXT NOT NULL,
  decision_id BLOB NOT NULL,
  repo TEXT,
  test_id BLOB,
  record_id BLOB,
  from_state TEXT,
  to_state TEXT,
  reason TEXT NOT NULL,
  detail TEXT NOT NULL,
  policy_version INTEGER NOT NULL,
  classifier_version TEXT NOT NULL,
  hash BLOB NOT NULL,
  feed_seq INTEGER NOT NULL
);

CREATE TABLE notes (
  name TEXT PRIMARY KEY,
  value TEXT NOT NULL
);
