//! The part of status that every kind has, and the one place where its conditions are derived.

use std::collections::BTreeMap;

use runwarden_sdk::time::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::lifecycle::{Condition, Health, Reason};

/// The status fields that every kind has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CommonStatus {
    /// The generation of the spec that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Exactly one of Ready, Reconciling and Stalled is true. Each other condition reports on one
    /// feature.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<StatusCondition>,
    /// With the reason StateLost or AdoptionPending, or while a policy can be overridden: the value to
    /// set on the annotation that the condition's message names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub consent: Option<String>,
    /// The Secrets that hold copies of what deletion will need. Each key says what was copied.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub kept: BTreeMap<String, String>,
}

/// One condition of an object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StatusCondition {
    /// The condition's type, such as Ready.
    pub r#type: String,
    /// True, False or Unknown.
    pub status: String,
    /// A machine-readable reason for the status.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// A human-readable explanation of the status.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// When the status last changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<String>,
    /// The generation of the spec that this condition describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

impl CommonStatus {
    /// Derives `Ready`, `Reconciling` and `Stalled` from one condition.
    pub fn set_health(&mut self, condition: &Condition, now: Timestamp) {
        for (kind, health) in [
            ("Ready", Health::Ready),
            ("Reconciling", Health::Reconciling),
            ("Stalled", Health::Stalled),
        ] {
            let is = condition.health == health;
            // `Ready` always has the message, because most tools show only that condition.
            let has_message = is || health == Health::Ready;
            let message = if has_message { &condition.message } else { "" };
            self.set_condition(kind, is, condition.reason, message, now);
        }
        self.consent.clone_from(&condition.consent);
    }

    /// Whether HashiCorp's operator wrote this status. It keeps no conditions.
    pub fn is_inherited(&self) -> bool {
        self.observed_generation.is_some() && self.conditions.is_empty()
    }

    /// Whether the object is stalled for this reason.
    pub fn is_stalled_by(&self, reason: Reason) -> bool {
        (self.condition("Stalled")).is_some_and(|it| it.is_true() && it.reason == reason.as_str())
    }

    /// The condition of this type.
    pub fn condition(&self, kind: &str) -> Option<&StatusCondition> {
        self.conditions.iter().find(|it| it.r#type == kind)
    }

    /// Sets one condition. `lastTransitionTime` changes only when the status does.
    pub fn set_condition(
        &mut self,
        kind: &str,
        is: bool,
        reason: Reason,
        message: &str,
        now: Timestamp,
    ) {
        let status = if is { "True" } else { "False" };
        let last_transition_time = match self.condition(kind) {
            Some(before) if before.status == status => before.last_transition_time.clone(),
            _ => Some(now.to_string()),
        };
        let condition = StatusCondition {
            r#type: kind.to_owned(),
            status: status.to_owned(),
            reason: reason.to_string(),
            message: message.to_owned(),
            last_transition_time,
            observed_generation: self.observed_generation,
        };
        match self.conditions.iter_mut().find(|it| it.r#type == kind) {
            Some(before) => *before = condition,
            None => self.conditions.push(condition),
        }
    }

    /// Removes the condition of this type.
    pub fn clear_condition(&mut self, kind: &str) {
        self.conditions.retain(|condition| condition.r#type != kind);
    }
}

impl StatusCondition {
    /// Whether the condition's status is `True`.
    pub fn is_true(&self) -> bool {
        self.status == "True"
    }
}
