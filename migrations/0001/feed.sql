-- What only a warehouse needs of the mirrored tables.

CREATE INDEX tests_by_family ON tests (family) WHERE disambiguator IS NOT NULL;
CREATE INDEX tests_feed ON tests (feed_seq) WHERE feed_seq IS NOT NULL;
CREATE INDEX sightings_feed ON sightings (feed_seq);
CREATE INDEX entities_feed ON entities (feed_seq);
CREATE INDEX entities_due ON entities (kind, due) WHERE due IS NOT NULL;
CREATE INDEX events_feed ON events (feed_seq);

-- One row for each batch of new tests: those after the row before's last key. Their own feed_seq is NULL.
CREATE TABLE tests_created (
  feed_seq INTEGER PRIMARY KEY,
  last_test_key INTEGER NOT NULL
);

-- One row for each transaction that wrote to the feed: its last number, and a random mark.
CREATE TABLE feed_marks (
  feed_seq INTEGER PRIMARY KEY,
  mark INTEGER NOT NULL
);

-- Decisions that have been applied, so that a repeat gets the same answer and changes nothing.
CREATE TABLE decisions (
  id BLOB PRIMARY KEY,
  first_event INTEGER NOT NULL,
  last_event INTEGER NOT NULL,
  summary TEXT NOT NULL,
  effect TEXT -- JSON, for an incident
) WITHOUT ROWID;
