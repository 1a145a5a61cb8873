//! The part of status that every kind has, and the one place where its conditions are derived.

use std::collections::BTreeMap;

use runwarden_sdk::time::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::lifecycle::{Condition, Health, Reason};

/// What the operator reports of any object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CommonStatus {
    /// The generation of the spec that this status describes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// Exactly one of Ready, Reconciling and Stalled is true. Others report on single features.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<StatusCondition>,
    /// Under the reasons StateLost and AdoptionPending, the value to give the annotation that the message names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub consent: Option<String>,
    /// The Secrets that hold copies of what deletion will need, by what each is a copy of.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub kept: BTreeMap<String, String>,
}

/// One aspect of how an object stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StatusCondition {
    /// Which aspect.
    pub r#type: String,
    /// True, False or Unknown.
    pub status: String,
    /// Why, in a word.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub reason: String,
    /// Why, in sentences.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    /// When the status last changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_transition_time: Option<String>,
    /// The generation of the spec that it describes.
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
            // `Ready` always explains itself, since that is the one that tools show.
            let message = if is || health == Health::Ready {
                condition.message.as_str()
            } else {
                ""
            };
            self.set_condition(kind, is, condition.reason, message, now);
        }
        self.consent.clone_from(&condition.consent);
    }

    /// The condition of this type.
    pub fn condition(&self, kind: &str) -> Option<&StatusCondition> {
        self.conditions
            .iter()
            .find(|condition| condition.r#type == kind)
    }

    /// Sets one condition. Its time moves only when its status does.
    pub fn set_condition(
        &mut self,
        kind: &str,
        is: bool,
        reason: Reason,
        message: &str,
        now: Timestamp,
    ) {
        let status = if is { "True" } else { "False" };
        let unchanged = self
            .condition(kind)
            .filter(|before| before.status == status);
        let condition = StatusCondition {
            r#type: kind.to_owned(),
            status: status.to_owned(),
            reason: reason.to_string(),
            message: message.to_owned(),
            last_transition_time: unchanged.map_or(Some(now.to_string()), |before| {
                before.last_transition_time.clone()
            }),
            observed_generation: self.observed_generation,
        };
        match self
            .conditions
            .iter_mut()
            .find(|before| before.r#type == kind)
        {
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
    /// Whether its status is `True`.
    pub fn is_true(&self) -> bool {
        self.status == "True"
    }
}
