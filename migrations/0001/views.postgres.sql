-- The tables that people query, with the same names and columns as on SQLite, in PostgreSQL's own types.

CREATE FUNCTION as_uuid(bytes bytea) RETURNS uuid LANGUAGE sql IMMUTABLE
AS $$ SELECT encode(substr(bytes, 1, 16), 'hex')::uuid $$;

CREATE FUNCTION as_time(milliseconds bigint) RETURNS timestamptz LANGUAGE sql IMMUTABLE
AS $$ SELECT to_timestamp(milliseconds::float8 / 1000) $$;

-- jsonb refuses NUL, and one such row would fail a whole view.
CREATE FUNCTION as_json(document text) RETURNS jsonb LANGUAGE sql IMMUTABLE
AS $$ SELECT replace(document, '\u0000', '\ufffd')::jsonb $$;

CREATE FUNCTION as_numbers(list text) RETURNS bigint[] LANGUAGE sql IMMUTABLE
AS $$ SELECT string_to_array(btrim(list, '[]'), ',')::bigint[] $$;

CREATE VIEW test_identities AS SELECT
  as_uuid(id) AS identity_id,
  repo, suite_path, title_normalized, encode(identity_hash, 'hex') AS identity_hash, file_path, source_line,
  CASE WHEN runner IN ('playwright', 'vitest', 'jest') THEN runner
    WHEN runner IN ('junit', 'surefire', 'gradle') THEN 'junit' ELSE 'other' END AS framework,
  as_time(first_seen_at) AS first_seen_at,
  as_time(greatest(last_seen_at, (SELECT at FROM sightings
    WHERE first_test_key <= test_key ORDER BY first_test_key DESC LIMIT 1))) AS last_seen_at,
  disambiguator,
  (SELECT lpad(to_hex(t.family), 16, '0') FROM tests twin
    WHERE twin.family = t.family AND twin.disambiguator IS NOT NULL LIMIT 1) AS collision_group_id,
  as_uuid(merged_into) AS merged_into_identity_id,
  test_key
FROM tests t JOIN suites USING (suite_key);

CREATE VIEW test_identity_aliases AS SELECT
  (d ->> 'id')::uuid AS alias_id,
  (d ->> CASE d ->> 'kind' WHEN 'rename' THEN 'leftIdentityId' ELSE 'rightIdentityId' END)::uuid AS from_identity_id,
  (d ->> CASE d ->> 'kind' WHEN 'rename' THEN 'rightIdentityId' ELSE 'leftIdentityId' END)::uuid AS to_identity_id,
  d ->> 'reason' AS reason,
  (d ->> 'detectedAt')::timestamptz AS detected_at,
  (d ->> 'confidence')::float8 AS confidence,
  d ->> 'resolvedBy' AS merged_by,
  (d ->> 'resolvedAt')::timestamptz AS merged_at
FROM entities, as_json(document) d WHERE kind = 'pairs' AND d ->> 'resolution' = 'merged_alias';

CREATE VIEW test_identity_collisions AS SELECT
  (d ->> 'id')::uuid AS collision_id,
  (d ->> 'leftIdentityId')::uuid AS left_identity_id,
  (d ->> 'rightIdentityId')::uuid AS right_identity_id,
  (d ->> 'detectedAt')::timestamptz AS detected_at,
  jsonb_build_object('seen', d ->> 'reason', 'why', d ->> 'why', 'attempts', d -> 'attempts') AS evidence,
  d ->> 'resolution' AS resolution,
  d ->> 'kind' AS kind,
  (d ->> 'confidence')::float8 AS confidence,
  d ->> 'resolvedBy' AS resolved_by,
  (d ->> 'resolvedAt')::timestamptz AS resolved_at
FROM entities, as_json(document) d WHERE kind = 'pairs' AND document IS NOT NULL;

CREATE VIEW execution_attempts AS WITH unpacked_attempts AS (
  SELECT
    run_key, block, block * 100 + slot % 100 AS test_key, slot / 800 / 65536 AS execution,
    slot / 800 % 65536 + 1 AS attempt, slot / 100 % 8 AS status, offset_ms, duration_ms
  FROM (
    SELECT run_key, block, coalesce(slot, place - 1) AS slot, offset_ms + coalesce(later, 0) AS offset_ms, duration_ms
    FROM attempts, unnest(as_numbers(slots), as_numbers(offsets), as_numbers(durations))
      WITH ORDINALITY d (slot, later, duration_ms, place)
  ) a
) SELECT
  (left(encode(r.id, 'hex'), 13) || left(encode(t.id, 'hex'), 12)
    || lpad(to_hex((a.execution * 256 + a.attempt) % 268435456), 7, '0'))::uuid AS attempt_id,
  as_uuid(t.id) AS identity_id,
  r.pipeline_run_id, r.job_run_id, a.attempt AS attempt_number,
  (ARRAY['passed', 'failed', 'timed_out', 'skipped', 'cancelled'])[a.status + 1] AS status,
  a.duration_ms,
  as_time(r.started_at + a.offset_ms) AS started_at,
  coalesce(e.fingerprint, CASE WHEN s.signature <> '' THEN s.fingerprint END) AS error_fingerprint,
  nullif(r.shard, '') AS shard_id, r.branch, r.commit_sha,
  r.repo, r.job_name, nullif(r.variant, '') AS variant, nullif(r.host, '') AS host, r.pull_request <> 0 AS pull_request,
  nullif(s.signature, '') AS error_signature, nullif(e.message, '') AS error_message,
  a.execution, a.run_key, t.test_key
FROM runs r
JOIN unpacked_attempts a ON a.run_key = r.run_key
JOIN tests t ON t.test_key = a.test_key AND a.block = t.test_key / 100
LEFT JOIN failures f ON a.status <> 0 AND f.test_key = a.test_key AND f.run_key = a.run_key
  AND f.execution = a.execution AND f.attempt = a.attempt AND f.error_index = 0
LEFT JOIN errors e ON e.error_key = f.error_key
LEFT JOIN signatures s ON s.signature_key = f.signature_key;

-- Signals, records and assignments are arrays, in the order of src/warehouse/mirror/bare.rs.
CREATE VIEW flake_signals AS SELECT
  (d ->> 0)::uuid AS signal_id,
  (d ->> 0)::uuid AS identity_id,
  (d ->> 5)::timestamptz AS window_start,
  (d ->> 6)::timestamptz AS window_end,
  (d ->> 8)::bigint AS pass_count,
  (d ->> 9)::bigint AS fail_count,
  (d ->> 10)::bigint AS flip_count,
  (d ->> 11)::float8 AS flake_score,
  d ->> 3 AS classifier_version,
  d ->> 1 AS verdict,
  d ->> 2 AS why,
  (d ->> 12)::float8 AS failure_rate,
  (d ->> 14)::float8 AS minutes_lost,
  (SELECT version FROM schema_version) AS schema_version
FROM entities, as_json(document) d WHERE kind = 'signals' AND document IS NOT NULL;

CREATE VIEW quarantine_records AS SELECT
  (d ->> 0)::uuid AS quarantine_id,
  (d ->> 1)::uuid AS identity_id,
  d ->> 2 AS state,
  d ->> 4 AS reason,
  d ->> 18 AS ticket_url,
  d ->> 5 AS created_by,
  d ->> 15 AS owner_team,
  (d ->> 9)::timestamptz AS entered_at,
  (d ->> 10)::timestamptz AS expires_at,
  (d -> 21 ->> 0)::bigint AS exit_min_green_runs,
  (d -> 21 ->> 1)::bigint AS exit_max_allowed_flips,
  (d -> 21 ->> 3)::boolean AS exit_require_owner_ack,
  (d -> 21 ->> 4)::boolean AS exit_require_ticket_closed,
  (d -> 21 ->> 2)::bigint AS exit_max_age_days,
  (d ->> 12)::timestamptz AS last_reviewed_at,
  d ->> 16 AS owner_user,
  d ->> 20 AS tier,
  d ->> 24 AS cause,
  (d ->> 32)::bigint AS extensions,
  (d ->> 11)::timestamptz AS closed_at,
  (d ->> 13)::uuid AS reopen_of_quarantine_id,
  d ->> 6 AS classifier_version,
  (SELECT version FROM schema_version) AS schema_version
FROM entities, as_json(document) d WHERE kind = 'records' AND document IS NOT NULL;

-- An event that moved nothing, such as a note, shows the state that the record was in on both sides.
CREATE VIEW quarantine_events AS SELECT
  as_uuid(hash) AS event_id,
  as_uuid(record_id) AS quarantine_id,
  CASE WHEN to_state IS NULL THEN max(to_state) OVER stay ELSE from_state END AS from_state,
  max(to_state) OVER stay AS to_state,
  actor, reason AS note, as_time(at) AS at, kind, seq, as_json(detail) AS detail, classifier_version
FROM (
  SELECT *, count(to_state) OVER (PARTITION BY record_id ORDER BY seq) AS moves_so_far
  FROM events WHERE record_id IS NOT NULL
) e
WINDOW stay AS (PARTITION BY record_id, moves_so_far);

CREATE VIEW owner_assignments AS SELECT
  (d ->> 0)::uuid AS assignment_id,
  (d ->> 1)::uuid AS identity_id,
  d ->> 2 AS owner_team,
  d ->> 3 AS owner_user,
  d ->> 6 AS escalation_slack_channel,
  d ->> 7 AS oncall_rotation_id,
  d ->> 4 AS routing_rule_id,
  (d ->> 9)::timestamptz AS effective_from,
  (d ->> 10)::timestamptz AS effective_to,
  d ->> 5 AS codeowners_path,
  (d ->> 8)::bigint AS sla_ack_hours
FROM (
  SELECT document FROM entities WHERE kind = 'assignments' AND test_id IS NOT NULL
  UNION ALL SELECT document FROM ended_assignments
) a, as_json(document) d;

CREATE VIEW retry_budgets AS SELECT
  (d ->> 'budgetId')::uuid AS budget_id,
  d ->> 'scope' AS scope,
  d ->> 'scopeKey' AS scope_key,
  (d ->> 'maxAttempts')::bigint AS max_attempts,
  (d ->> 'maxFailFlips')::bigint AS max_fail_flips,
  (d ->> 'maxExtraMinutes')::bigint AS max_extra_minutes,
  (d ->> 'spentAttempts')::bigint AS spent_attempts,
  (d ->> 'spentFailFlips')::bigint AS spent_fail_flips,
  (d ->> 'spentExtraMinutes')::float8 AS spent_extra_minutes,
  d ->> 'window' AS "window",
  (d ->> 'resetAt')::timestamptz AS reset_at,
  d ->> 'repo' AS repo,
  d ->> 'resetTimezone' AS reset_timezone,
  d ->> 'policyOnExhaustion' AS policy_on_exhaustion,
  (d ->> 'overspent')::boolean AS overspent,
  d ->> 'setBy' AS set_by
FROM entities, as_json(document) d WHERE kind = 'budgets' AND document IS NOT NULL;

CREATE VIEW retry_budget_ledger AS SELECT
  as_uuid(budget_id) AS budget_id,
  as_uuid(attempt_id) AS attempt_id,
  delta_attempts, delta_fail_flips, delta_extra_ms::float8 / 60000 AS delta_extra_minutes, decision,
  as_time(at) AS at,
  as_uuid(test_id) AS identity_id,
  scope, budget_window AS "window", repo, job_name, job_run_id, entry
FROM retry_debits JOIN retry_entries USING (entry);

CREATE VIEW escalation_events AS SELECT
  as_uuid(hash) AS escalation_id,
  as_uuid(test_id) AS identity_id,
  as_uuid(record_id) AS quarantine_id,
  d ->> 'trigger' AS "trigger",
  d ->> 'team' AS owner_team,
  d ->> 'channel' AS escalation_slack_channel,
  d ->> 'rotation' AS oncall_rotation_id,
  reason AS message,
  as_time(at) AS at,
  (as_time(at) AT TIME ZONE 'UTC')::date AS day, repo, seq
FROM events, as_json(detail) d WHERE kind = 'escalation';
