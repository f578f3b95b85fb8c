-- The tables that people query, with ISO 8601 times and dashed ids. They use only what SQLite 3.40 has.
-- Ids are computed, so no index holds them. Grouping a view by its own key changes no row, but makes SQLite index the
-- view for a join, where it would otherwise compare every pair of rows.

CREATE VIEW test_identities AS SELECT
  printf('%.8s-%.4s-%.4s-%.4s-%.12s', h,
    substr(h, 9), substr(h, 13), substr(h, 17), substr(h, 21)) AS identity_id,
  repo, suite_path, title_normalized, lower(hex(identity_hash)) AS identity_hash, file_path, source_line,
  CASE WHEN runner IN ('playwright', 'vitest', 'jest') THEN runner
    WHEN runner IN ('junit', 'surefire', 'gradle') THEN 'junit' ELSE 'other' END AS framework,
  strftime('%Y-%m-%dT%H:%M:%fZ', first_seen_at / 1000.0, 'unixepoch') AS first_seen_at,
  strftime('%Y-%m-%dT%H:%M:%fZ', max(last_seen_at, coalesce((SELECT at FROM sightings
    WHERE first_test_key <= test_key ORDER BY first_test_key DESC LIMIT 1), 0)) / 1000.0, 'unixepoch') AS last_seen_at,
  disambiguator,
  (SELECT printf('%016x', t.family) FROM tests twin
    WHERE twin.family = t.family AND twin.disambiguator IS NOT NULL) AS collision_group_id,
  CASE WHEN merged_into IS NOT NULL THEN printf('%.8s-%.4s-%.4s-%.4s-%.12s', m,
    substr(m, 9), substr(m, 13), substr(m, 17), substr(m, 21)) END AS merged_into_identity_id,
  test_key
FROM (SELECT *, lower(hex(id)) AS h, lower(hex(merged_into)) AS m FROM tests CROSS JOIN suites USING (suite_key)) t
GROUP BY test_key;

CREATE VIEW test_identity_aliases AS SELECT
  json_extract(document, '$.id') AS alias_id,
  json_extract(document, iif(is_rename, '$.leftIdentityId', '$.rightIdentityId')) AS from_identity_id,
  json_extract(document, iif(is_rename, '$.rightIdentityId', '$.leftIdentityId')) AS to_identity_id,
  json_extract(document, '$.reason') AS reason,
  json_extract(document, '$.detectedAt') AS detected_at,
  json_extract(document, '$.confidence') AS confidence,
  json_extract(document, '$.resolvedBy') AS merged_by,
  json_extract(document, '$.resolvedAt') AS merged_at
FROM (SELECT *, json_extract(document, '$.kind') = 'rename' AS is_rename FROM entities WHERE kind = 'pairs')
WHERE json_extract(document, '$.resolution') = 'merged_alias' GROUP BY entity_key;

CREATE VIEW test_identity_collisions AS SELECT
  json_extract(document, '$.id') AS collision_id,
  json_extract(document, '$.leftIdentityId') AS left_identity_id,
  json_extract(document, '$.rightIdentityId') AS right_identity_id,
  json_extract(document, '$.detectedAt') AS detected_at,
  json_object('seen', json_extract(document, '$.reason'), 'why', json_extract(document, '$.why'),
    'attempts', json_extract(document, '$.attempts')) AS evidence,
  json_extract(document, '$.resolution') AS resolution,
  json_extract(document, '$.kind') AS kind,
  json_extract(document, '$.confidence') AS confidence,
  json_extract(document, '$.resolvedBy') AS resolved_by,
  json_extract(document, '$.resolvedAt') AS resolved_at
FROM entities WHERE kind = 'pairs' AND document IS NOT NULL GROUP BY entity_key;

CREATE VIEW execution_attempts AS WITH unpacked_attempts AS (
  SELECT
    run_key, block, block * 100 + slot % 100 AS test_key, slot / 800 / 65536 AS execution,
    slot / 800 % 65536 + 1 AS attempt, slot / 100 % 8 AS status, offset_ms, duration_ms
  FROM (
    SELECT run_key, block, iif(slots IS NULL, d.key, d.value) AS slot,
      offset_ms + coalesce(json_extract(offsets, d.fullkey), 0) AS offset_ms,
      json_extract(durations, d.fullkey) AS duration_ms
    FROM attempts, json_each(coalesce(slots, durations)) d
  )
) SELECT
  lower(printf('%.8s-%.4s-%.1s%.3s-%.4s-%.5s%07x', hex(r.id), substr(hex(r.id), 9), substr(hex(r.id), 13), hex(t.id),
    substr(hex(t.id), 4), substr(hex(t.id), 8), (a.execution * 256 + a.attempt) % 268435456)) AS attempt_id,
  lower(printf('%.8s-%.4s-%.4s-%.4s-%.12s', hex(t.id),
    substr(hex(t.id), 9), substr(hex(t.id), 13), substr(hex(t.id), 17), substr(hex(t.id), 21))) AS identity_id,
  r.pipeline_run_id, r.job_run_id, a.attempt AS attempt_number,
  CASE a.status WHEN 0 THEN 'passed' WHEN 1 THEN 'failed' WHEN 2 THEN 'timed_out' WHEN 3 THEN 'skipped'
    ELSE 'cancelled' END AS status,
  a.duration_ms,
  strftime('%Y-%m-%dT%H:%M:%fZ', (r.started_at + a.offset_ms) / 1000.0, 'unixepoch') AS started_at,
  coalesce(e.fingerprint, iif(s.signature <> '', s.fingerprint, NULL)) AS error_fingerprint,
  nullif(r.shard, '') AS shard_id, r.branch, r.commit_sha,
  r.repo, r.job_name, nullif(r.variant, '') AS variant, nullif(r.host, '') AS host, r.pull_request,
  nullif(s.signature, '') AS error_signature, nullif(e.message, '') AS error_message,
  a.execution, a.run_key, t.test_key
FROM runs r
JOIN unpacked_attempts a ON a.run_key = r.run_key
-- The range finds one test's rows by index. As an equality, it would also lure a whole scan into going test by test.
JOIN tests t ON t.test_key = a.test_key AND a.block BETWEEN t.test_key / 100 AND t.test_key / 100
LEFT JOIN failures f ON a.status <> 0 AND f.test_key = a.test_key AND f.run_key = a.run_key
  AND f.execution = a.execution AND f.attempt = a.attempt AND f.error_index = 0
LEFT JOIN errors e ON e.error_key = f.error_key
LEFT JOIN signatures s ON s.signature_key = f.signature_key;

-- Signals, records and assignments are arrays, in the order of src/warehouse/mirror/bare.rs.
CREATE VIEW flake_signals AS SELECT
  json_extract(document, '$[0]') AS signal_id,
  json_extract(document, '$[0]') AS identity_id,
  json_extract(document, '$[5]') AS window_start,
  json_extract(document, '$[6]') AS window_end,
  json_extract(document, '$[8]') AS pass_count,
  json_extract(document, '$[9]') AS fail_count,
  json_extract(document, '$[10]') AS flip_count,
  json_extract(document, '$[11]') AS flake_score,
  json_extract(document, '$[3]') AS classifier_version,
  json_extract(document, '$[1]') AS verdict,
  json_extract(document, '$[2]') AS why,
  json_extract(document, '$[12]') AS failure_rate,
  json_extract(document, '$[14]') AS minutes_lost,
  (SELECT version FROM schema_version) AS schema_version
FROM entities WHERE kind = 'signals' AND document IS NOT NULL GROUP BY entity_key;

CREATE VIEW quarantine_records AS SELECT
  json_extract(document, '$[0]') AS quarantine_id,
  json_extract(document, '$[1]') AS identity_id,
  json_extract(document, '$[2]') AS state,
  json_extract(document, '$[4]') AS reason,
  json_extract(document, '$[18]') AS ticket_url,
  json_extract(document, '$[5]') AS created_by,
  json_extract(document, '$[15]') AS owner_team,
  json_extract(document, '$[9]') AS entered_at,
  json_extract(document, '$[10]') AS expires_at,
  json_extract(document, '$[21][0]') AS exit_min_green_runs,
  json_extract(document, '$[21][1]') AS exit_max_allowed_flips,
  json_extract(document, '$[21][3]') AS exit_require_owner_ack,
  json_extract(document, '$[21][4]') AS exit_require_ticket_closed,
  json_extract(document, '$[21][2]') AS exit_max_age_days,
  json_extract(document, '$[12]') AS last_reviewed_at,
  json_extract(document, '$[16]') AS owner_user,
  json_extract(document, '$[20]') AS tier,
  json_extract(document, '$[24]') AS cause,
  json_extract(document, '$[32]') AS extensions,
  json_extract(document, '$[11]') AS closed_at,
  json_extract(document, '$[13]') AS reopen_of_quarantine_id,
  json_extract(document, '$[6]') AS classifier_version,
  (SELECT version FROM schema_version) AS schema_version
FROM entities WHERE kind = 'records' AND document IS NOT NULL GROUP BY entity_key;

-- An event that moved nothing, such as a note, shows the state that the record was in on both sides.
CREATE VIEW quarantine_events AS SELECT
  printf('%.8s-%.4s-%.4s-%.4s-%.12s', h,
    substr(h, 9), substr(h, 13), substr(h, 17), substr(h, 21)) AS event_id,
  printf('%.8s-%.4s-%.4s-%.4s-%.12s', r,
    substr(r, 9), substr(r, 13), substr(r, 17), substr(r, 21)) AS quarantine_id,
  iif(to_state IS NULL, max(to_state) OVER stay, from_state) AS from_state,
  max(to_state) OVER stay AS to_state,
  actor, reason AS note,
  strftime('%Y-%m-%dT%H:%M:%fZ', at / 1000.0, 'unixepoch') AS at,
  kind, seq, detail, classifier_version
FROM (
  SELECT *, lower(hex(hash)) AS h, lower(hex(record_id)) AS r,
    count(to_state) OVER (PARTITION BY record_id ORDER BY seq) AS moves_so_far
  FROM events WHERE record_id IS NOT NULL
)
WINDOW stay AS (PARTITION BY record_id, moves_so_far);

CREATE VIEW owner_assignments AS SELECT
  json_extract(document, '$[0]') AS assignment_id,
  json_extract(document, '$[1]') AS identity_id,
  json_extract(document, '$[2]') AS owner_team,
  json_extract(document, '$[3]') AS owner_user,
  json_extract(document, '$[6]') AS escalation_slack_channel,
  json_extract(document, '$[7]') AS oncall_rotation_id,
  json_extract(document, '$[4]') AS routing_rule_id,
  json_extract(document, '$[9]') AS effective_from,
  json_extract(document, '$[10]') AS effective_to,
  json_extract(document, '$[5]') AS codeowners_path,
  json_extract(document, '$[8]') AS sla_ack_hours
FROM (
  SELECT document FROM entities WHERE kind = 'assignments' AND test_id IS NOT NULL
  UNION ALL SELECT document FROM ended_assignments
) GROUP BY document;

CREATE VIEW retry_budgets AS SELECT
  json_extract(document, '$.budgetId') AS budget_id,
  json_extract(document, '$.scope') AS scope,
  json_extract(document, '$.scopeKey') AS scope_key,
  json_extract(document, '$.maxAttempts') AS max_attempts,
  json_extract(document, '$.maxFailFlips') AS max_fail_flips,
  json_extract(document, '$.maxExtraMinutes') AS max_extra_minutes,
  json_extract(document, '$.spentAttempts') AS spent_attempts,
  json_extract(document, '$.spentFailFlips') AS spent_fail_flips,
  json_extract(document, '$.spentExtraMinutes') AS spent_extra_minutes,
  json_extract(document, '$.window') AS "window",
  json_extract(document, '$.resetAt') AS reset_at,
  json_extract(document, '$.repo') AS repo,
  json_extract(document, '$.resetTimezone') AS reset_timezone,
  json_extract(document, '$.policyOnExhaustion') AS policy_on_exhaustion,
  json_extract(document, '$.overspent') AS overspent,
  json_extract(document, '$.setBy') AS set_by
FROM entities WHERE kind = 'budgets' AND document IS NOT NULL GROUP BY entity_key;

CREATE VIEW retry_budget_ledger AS SELECT
  printf('%.8s-%.4s-%.4s-%.4s-%.12s', b,
    substr(b, 9), substr(b, 13), substr(b, 17), substr(b, 21)) AS budget_id,
  CASE WHEN attempt_id IS NOT NULL THEN printf('%.8s-%.4s-%.4s-%.4s-%.12s', a,
    substr(a, 9), substr(a, 13), substr(a, 17), substr(a, 21)) END AS attempt_id,
  delta_attempts, delta_fail_flips, delta_extra_ms / 60000.0 AS delta_extra_minutes, decision,
  strftime('%Y-%m-%dT%H:%M:%fZ', at / 1000.0, 'unixepoch') AS at,
  printf('%.8s-%.4s-%.4s-%.4s-%.12s', t,
    substr(t, 9), substr(t, 13), substr(t, 17), substr(t, 21)) AS identity_id,
  scope, budget_window AS "window", repo, job_name, job_run_id, entry
FROM (
  SELECT *, lower(hex(budget_id)) AS b, lower(hex(attempt_id)) AS a, lower(hex(test_id)) AS t
  FROM retry_debits JOIN retry_entries USING (entry)
) GROUP BY entry, b;

CREATE VIEW escalation_events AS SELECT
  printf('%.8s-%.4s-%.4s-%.4s-%.12s', h,
    substr(h, 9), substr(h, 13), substr(h, 17), substr(h, 21)) AS escalation_id,
  CASE WHEN test_id IS NOT NULL THEN printf('%.8s-%.4s-%.4s-%.4s-%.12s', t,
    substr(t, 9), substr(t, 13), substr(t, 17), substr(t, 21)) END AS identity_id,
  CASE WHEN record_id IS NOT NULL THEN printf('%.8s-%.4s-%.4s-%.4s-%.12s', r,
    substr(r, 9), substr(r, 13), substr(r, 17), substr(r, 21)) END AS quarantine_id,
  json_extract(detail, '$.trigger') AS "trigger",
  json_extract(detail, '$.team') AS owner_team,
  json_extract(detail, '$.channel') AS escalation_slack_channel,
  json_extract(detail, '$.rotation') AS oncall_rotation_id,
  reason AS message,
  strftime('%Y-%m-%dT%H:%M:%fZ', at / 1000.0, 'unixepoch') AS at,
  date(at / 1000, 'unixepoch') AS day, repo, seq
FROM (
  SELECT *, lower(hex(hash)) AS h, lower(hex(test_id)) AS t, lower(hex(record_id)) AS r
  FROM events WHERE kind = 'escalation'
) GROUP BY seq;
