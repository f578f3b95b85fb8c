//! Applying a policy.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Change, Rule};
use crate::domain::actor::Permission;
use crate::domain::event::EventKind;
use crate::domain::policy::{Policy, StoredPolicy};
use crate::domain::{Result, text};

/// Replace the policy with a TOML document.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ApplyPolicy {
    pub text: String,
    pub reason: String,
}

impl Rule for ApplyPolicy {
    fn permission(&self) -> Permission {
        Permission::Administer
    }

    fn reroutes(&self) -> Option<&'static str> {
        Some("the policy changed")
    }

    fn apply(&self, change: &mut Change) -> Result<()> {
        let reason = text::required("reason", &self.reason)?;
        let version = change.desk.stored_policy().version + 1;
        let (policy, applied_by) = (Policy::parse(&self.text)?, change.actor.name.clone());
        let stored = StoredPolicy { version, policy, text: self.text.clone(), applied_by, applied_at: change.now };
        change.put(stored);
        // Only the latest policy is stored, so the trail keeps every version's text.
        change.event(EventKind::PolicyApplied, None, &reason).with("version", version).with("text", &self.text);
        change.say(format!("policy version {version} is in force"));
        Ok(())
    }
}
