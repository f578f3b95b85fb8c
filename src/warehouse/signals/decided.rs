//! What decisions, or a new classifier, put on a docket: the stored signals note what they have taken into account.

use serde::{Deserialize, Serialize};

use super::{Case, Docket, trail};
use crate::domain::classify::look_back;
use crate::domain::desk::Desk;
use crate::domain::event::EventKind;
use crate::domain::identity::TestKey;
use crate::domain::ids::{IncidentId, PairId, digest};
use crate::domain::incident::Incident;
use crate::domain::pair::Pair;
use crate::domain::policy::Signals;
use crate::domain::record::Record;
use crate::domain::signal::CLASSIFIER_VERSION;
use crate::domain::{Result, Span, Time};
use crate::values;
use crate::warehouse::Tx;
use crate::warehouse::db::damaged;
use crate::warehouse::mirror::{entities, events};

const JUDGED_BY: &str = "signals judged by";
/// The decisions that change what some tests' failures mean.
pub const REINTERPRETING: [EventKind; 4] =
    [EventKind::AliasMerge, EventKind::AliasReopened, EventKind::IncidentDeclared, EventKind::IncidentLifted];

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct JudgedBy {
    classifier_version: String,
    thresholds: Signals,
    /// A digest of the other parts of the policy that judging reads.
    rules: String,
    last_event: i64,
    /// The bursts of earlier runs may have been found by other thresholds.
    bursts_since: Time,
}

impl Docket {
    /// Adds what has been decided since the last time: merges, incidents and a new policy, or a new classifier.
    pub(super) fn add_decisions(&mut self, tx: &Tx, desk: &Desk) -> Result<()> {
        let db = &**tx;
        let before: JudgedBy = db.note(JUDGED_BY)?.unwrap_or_default();
        let mut now = JudgedBy {
            classifier_version: CLASSIFIER_VERSION.into(),
            thresholds: desk.policy().signals.clone(),
            rules: hex::encode(digest(&[&serde_json::to_vec(&desk.policy().for_judging()).map_err(damaged)?])),
            last_event: events::head(db)?.seq,
            bursts_since: before.bursts_since,
        };
        if before == now {
            return Ok(());
        }
        self.add_new_rules(tx, &before, &mut now)?;
        db.set_note(JUDGED_BY, &now)?;
        let [a, b, c, d] = REINTERPRETING.map(<&str>::from);
        let decided = "seq > ?1 AND kind IN (?2, ?3, ?4, ?5)";
        for event in events::select(db, decided, &values![before.last_event, a, b, c, d])? {
            if let Some(id) = event.parsed::<PairId>("pair") {
                self.ids.extend(entities::get::<Pair>(db, id)?.iter().flat_map(Pair::sides));
            } else if let Some(id) = event.parsed::<IncidentId>(Incident::IN_EVENTS)
                && let Some(incident) = entities::get::<Incident>(db, id)?
            {
                let changes = self.repos.entry(incident.repo.clone()).or_default();
                changes.doubts_clusters = true;
                changes.incidents.push(incident);
            }
        }
        Ok(())
    }

    fn add_new_rules(&mut self, tx: &Tx, before: &JudgedBy, now: &mut JudgedBy) -> Result<()> {
        let is_new_classifier = before.classifier_version != now.classifier_version;
        if is_new_classifier || before.rules != now.rules {
            self.keys.extend(trail::survivors(&**tx)?.into_iter().map(|(_, key, _)| key));
            self.ids.extend(entities::live_tests::<Record>(&**tx, tx.now)?);
        } else if before.thresholds != now.thresholds {
            for (repo, key, id) in trail::survivors(&**tx)? {
                self.repos.entry(repo).or_default().cases.insert(key, Case::Restated(key, id));
            }
        }
        if is_new_classifier {
            tx.has_changed_tests.set(true);
            tx.execute("DELETE FROM trails", &[])?;
        }
        let has_new_outages = is_new_classifier || !now.thresholds.finds_outages_as(&before.thresholds);
        let known = (!has_new_outages).then_some(&before.thresholds);
        if known.is_none_or(|known| known.window() < now.thresholds.window()) {
            let bursts_since = known.map_or(Time(i64::MAX), |_| before.bursts_since);
            self.add_failures(tx, &now.thresholds, known, bursts_since)?;
            now.bursts_since = bursts_since.min(tx.now - look_back(&now.thresholds));
        }
        Ok(())
    }

    /// Adds the failures that some thresholds look at, but for those that the `known` ones did.
    fn add_failures(
        &mut self,
        tx: &Tx,
        thresholds: &Signals,
        known: Option<&Signals>,
        bursts_since: Time,
    ) -> Result<()> {
        let between = |reach: fn(&Signals) -> Span| {
            values![tx.now - reach(thresholds), known.map_or(Time(i64::MAX), |known| tx.now - reach(known))]
        };
        let failed = "SELECT DISTINCT test_key FROM runs r CROSS JOIN failures f \
                      WHERE r.started_at >= ?1 AND r.started_at < ?2 AND f.run_key = r.run_key";
        let failed = tx.all(failed, &between(Signals::window), |row| row.get::<TestKey>(0))?;
        self.keys.extend(failed.into_iter().filter(|key| !self.repos.values().any(|own| own.cases.contains_key(key))));
        let with_failures = "SELECT repo, job_run_id, started_at FROM runs r WHERE started_at >= ?1 AND started_at < ?2 \
                             AND EXISTS (SELECT 1 FROM failures f WHERE f.run_key = r.run_key)";
        tx.each(with_failures, &between(look_back), &mut |row| {
            let changes = self.repos.entry(row.get(0)?).or_default();
            let (job_run, at) = (row.get(1)?, row.get(2)?);
            changes.job_runs.extend((at < bursts_since).then_some(job_run));
            changes.reach(at);
            changes.doubts_clusters = true;
            Ok(())
        })
    }
}
