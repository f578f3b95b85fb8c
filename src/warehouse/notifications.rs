//! The queue of messages for outside services. It is filled in the transaction of the event, and emptied outside any.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::db::{Db, damaged};
use super::{Call, Tx, Warehouse, mirror};
use crate::domain::actor::{Actor, Permission};
use crate::domain::escalation::Trigger;
use crate::domain::notification::{self, Alert, Notice, PATIENCE, Service, ServiceStatus, Topic, back_off};
use crate::domain::report::Origin;
use crate::domain::{Result, Span, Time};
use crate::values;

/// Longer than a send can take, so that only a sender that died loses its message to another.
const LEASE: Span = Span::minutes(10);
const QUIET_AFTER_BACKFILL: Span = Span::days(1);
const LAST_DIGEST: &str = "last digest week";
const OPEN_ALERTS: &str = "open alerts";

/// Queues escalations, each with its subject.
pub(super) fn enqueue(tx: &Tx, notices: &[(Uuid, Notice)]) -> Result<()> {
    for (subject, notice) in notices {
        if !echoes_a_backfill(tx, notice)? {
            put(tx, *subject, notice)?;
        }
    }
    Ok(())
}

/// Old runs are charged to budgets like any other, but what they spent is no news to anyone.
fn echoes_a_backfill(tx: &Tx, notice: &Notice) -> Result<bool> {
    let repo = notice.items.first().and_then(|item| item.repo.as_ref());
    let (Topic::Escalation(Trigger::BudgetExhausted), Some(repo)) = (&notice.topic, repo) else {
        return Ok(false);
    };
    let sql = "SELECT run_key FROM runs WHERE repo = ?1 AND origin = ?2 AND received_at > ?3 LIMIT 1";
    let lately = values![repo, <&str>::from(Origin::Backfill), tx.now - QUIET_AFTER_BACKFILL];
    Ok(tx.scalar::<i64>(sql, &lately)?.is_some())
}

fn put(tx: &Tx, subject: Uuid, notice: &Notice) -> Result<()> {
    let in_use = "SELECT service FROM services WHERE served_at > ?1";
    for service in tx.all(in_use, &values![tx.now - PATIENCE], |row| row.parse::<Service>(0))? {
        if notice.goes_to(service) {
            let (name, json) = (<&str>::from(service), serde_json::to_string(notice).map_err(damaged)?);
            // A message that replaces a failed one keeps its error, until one gets through.
            let replace = "ON CONFLICT (service, subject) DO UPDATE SET message_id = excluded.message_id, \
                           raised_at = excluded.raised_at, due_at = excluded.due_at, tries = 0, notice = excluded.notice";
            let columns = ["service", "subject", "message_id", "raised_at", "due_at", "tries", "notice"];
            let row = values![name, subject, notice.id, tx.now, tx.now, 0_i64, json];
            tx.insert("notifications", &columns, &row, replace)?;
        }
    }
    Ok(())
}

/// Why a service did not do as asked.
#[derive(Clone, Debug)]
pub struct Setback {
    pub error: String,
    /// For how long nothing at all may be sent to it.
    pub pause: Span,
    /// No refusal came, so the service may have done it after all.
    pub is_uncertain: bool,
}

impl Warehouse {
    /// Says that this process serves these services, so that messages are queued for them from now on.
    pub fn serve_services(&self, services: &[Service]) -> Result<()> {
        let week = notification::digest_week(self.now());
        let is_due = |db: &Db| db.note::<i64>(LAST_DIGEST).map(|last| last.is_some_and(|last| last < week));
        let desk = self.read(|db| is_due(db)?.then(|| mirror::live(db, self.now())).transpose())?;
        let digests = desk.map(|desk| notification::digests(&desk, self.now()));
        self.write(|tx| {
            if let Some(digests) = digests
                && is_due(&**tx)?
            {
                digests.iter().try_for_each(|(subject, digest)| put(tx, *subject, digest))?;
                tx.set_note(LAST_DIGEST, &week)?;
            } else if tx.note::<i64>(LAST_DIGEST)?.is_none() {
                tx.set_note(LAST_DIGEST, &week)?;
            }
            tx.execute("DELETE FROM notifications WHERE raised_at <= ?1", &values![tx.now - PATIENCE])?;
            services.iter().try_for_each(|service| {
                let row = values![<&str>::from(service), tx.now, 0_i64];
                let again = "ON CONFLICT (service) DO UPDATE SET served_at = excluded.served_at";
                tx.insert("services", &["service", "served_at", "paused_until"], &row, again)
            })
        })
    }

    /// Takes a lease on the next message that is due, so that no other sender takes it.
    pub fn claim_notice(&self, service: Service) -> Result<Option<Notice>> {
        let name = <&str>::from(service);
        let next = |db: &Db, now: Time| {
            let sql = "SELECT message_id FROM notifications JOIN services USING (service) \
                       WHERE service = ?1 AND due_at <= ?2 AND paused_until <= ?2 ORDER BY due_at LIMIT 1";
            db.scalar::<Uuid>(sql, &values![name, now])
        };
        if self.read(|db| next(db, self.now()))?.is_none() {
            return Ok(None);
        }
        self.write(|tx| {
            let Some(id) = next(&**tx, tx.now)? else { return Ok(None) };
            let lease =
                "UPDATE notifications SET due_at = ?3, tries = tries + 1 WHERE service = ?1 AND message_id = ?2";
            tx.execute(lease, &values![name, id, tx.now + LEASE])?;
            let sql = "SELECT notice FROM notifications WHERE service = ?1 AND message_id = ?2 ORDER BY subject";
            let parts =
                tx.all(sql, &values![name, id], |row| serde_json::from_str::<Notice>(row.get(0)?).map_err(damaged))?;
            Ok(parts.into_iter().reduce(|mut whole, part| {
                whole.items.extend(part.items);
                whole
            }))
        })
    }

    /// Drops a message that was delivered, or puts it off.
    pub fn settle_notice(&self, service: Service, notice: &Notice, setback: Option<Setback>) -> Result<()> {
        let (name, id, own) = (<&str>::from(service), notice.id, "service = ?1 AND message_id = ?2");
        let is_page = service == Service::PagerDuty && matches!(notice.topic, Topic::Escalation(_));
        self.write(|tx| {
            if is_page && setback.as_ref().is_none_or(|setback| setback.is_uncertain) {
                open_alert(tx, notice)?;
            }
            let Some(setback) = setback else {
                tx.execute(&format!("DELETE FROM notifications WHERE {own}"), &values![name, id])?;
                return note_outcome(tx, service, None);
            };
            let tries = tx.scalar(&format!("SELECT max(tries) FROM notifications WHERE {own}"), &values![name, id])?;
            let due = tx.now + back_off(tries.unwrap_or(1));
            let due = if setback.pause > Span(0) && tries == Some(1) { due.min(tx.now + setback.pause) } else { due };
            let put_off = format!("UPDATE notifications SET due_at = ?3, error = ?4 WHERE {own}");
            tx.execute(&put_off, &values![name, id, due, &setback.error])?;
            note_outcome(tx, service, Some(&setback))
        })
    }

    /// Queues a resolution for each alert that has ended.
    pub fn resolve_alerts(&self) -> Result<()> {
        let ended = self.read(|db| match open_alerts(db)? {
            none if none.is_empty() => Ok(none),
            open => Ok(notification::ended_alerts(open, &mirror::live(db, self.now())?, self.now())),
        })?;
        if ended.is_empty() {
            return Ok(());
        }
        self.write(|tx| {
            let mut still_open = Vec::new();
            for alert in open_alerts(&**tx)? {
                // A page that is still being tried could arrive after its resolution.
                if ended.contains(&alert) && queued_subjects(tx, alert.id)?.is_empty() {
                    let resolution = alert.resolution(tx.now);
                    put(tx, resolution.id, &resolution)?;
                } else {
                    still_open.push(alert);
                }
            }
            tx.set_note(OPEN_ALERTS, &still_open)
        })
    }
}

fn open_alerts(db: &Db) -> Result<Vec<Alert>> {
    Ok(db.note(OPEN_ALERTS)?.unwrap_or_default())
}

fn open_alert(tx: &Tx, page: &Notice) -> Result<()> {
    let mut alerts = open_alerts(&**tx)?;
    alerts.retain(|alert| alert.id != page.id);
    let subjects = queued_subjects(tx, page.id)?;
    alerts.push(Alert { id: page.id, rotation: page.rotation.clone(), at: page.at, subjects });
    tx.set_note(OPEN_ALERTS, &alerts)
}

fn queued_subjects(tx: &Tx, page: Uuid) -> Result<Vec<Uuid>> {
    let sql = "SELECT subject FROM notifications WHERE service = ?1 AND message_id = ?2";
    tx.all(sql, &values![<&str>::from(Service::PagerDuty), page], |row| row.get(0))
}

/// Records how the latest exchange with a service went.
pub(super) fn note_outcome(tx: &Tx, service: Service, setback: Option<&Setback>) -> Result<()> {
    let name = <&str>::from(service);
    match setback {
        Some(Setback { error, pause, .. }) => tx.execute(
            "UPDATE services SET error = ?2, paused_until = ?3 WHERE service = ?1",
            &values![name, error, tx.now + *pause],
        ),
        None => tx.execute(
            "UPDATE services SET error = NULL, last_success_at = ?2 WHERE service = ?1",
            &values![name, tx.now],
        ),
    }
    .map(drop)
}

/// How each outside service that is in use is faring.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Deliveries {}

impl Call for Deliveries {
    type Reply = Vec<ServiceStatus>;
    const ROUTE: &'static str = "deliveries";
    const PERMISSION: Permission = Permission::Read;

    fn answer(self, warehouse: &Warehouse, _: &Actor) -> Result<Self::Reply> {
        let sql = "SELECT s.service, s.served_at, s.last_success_at, s.paused_until, coalesce(max(n.error), s.error), \
                   count(DISTINCT n.message_id), min(n.raised_at), min(n.due_at) \
                   FROM services s LEFT JOIN notifications n ON n.service = s.service WHERE s.served_at > ?1 \
                   GROUP BY s.service, s.served_at, s.last_success_at, s.paused_until, s.error ORDER BY s.service";
        warehouse.read(|db| {
            db.all(sql, &values![warehouse.now() - PATIENCE], |row| {
                let paused_until: Time = row.get(3)?;
                Ok(ServiceStatus {
                    service: row.parse(0)?,
                    served_at: row.get(1)?,
                    last_success_at: row.get(2)?,
                    error: row.get(4)?,
                    waiting: row.get(5)?,
                    waiting_since: row.get(6)?,
                    next_try_at: row.get::<Option<Time>>(7)?.map(|due| due.max(paused_until)),
                })
            })
        })
    }
}
