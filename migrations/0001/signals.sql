-- What the classifier keeps so that it need not read a test's whole past again. All of it can be rebuilt.

-- A row for each identity that has a signal or an open record.
CREATE TABLE trails (
  test_key INTEGER PRIMARY KEY,
  test_id BLOB NOT NULL,
  repo TEXT NOT NULL,
  heeds_until INTEGER NOT NULL, -- a pass in a later run changes nothing
  trail BLOB -- its executions in brief; NULL once its signal is settled
);

-- The job runs in which many tests failed together.
CREATE TABLE bursts (
  repo TEXT NOT NULL,
  job_run_id TEXT NOT NULL,
  started_at INTEGER NOT NULL,
  document TEXT NOT NULL, -- a JSON array
  PRIMARY KEY (repo, job_run_id)
);
CREATE INDEX bursts_by_time ON bursts (repo, started_at);
