//! How much a policy's answers bind, and how a person overrides one.

use std::fmt;

use runwarden_sdk::{Input, Step};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::annotations::{self, OVERRIDE};

/// How much a policy's answers bind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Enforcement {
    /// It neither blocks nor permits anything. Its refusals and faults are shown as findings.
    Advisory,
    /// A person can override its refusal, for one plan or run.
    Overridable,
    /// Nobody can override it.
    #[default]
    Mandatory,
}

impl Enforcement {
    /// Whether it is the default.
    pub fn is_mandatory(&self) -> bool {
        *self == Self::Mandatory
    }
}

impl fmt::Display for Enforcement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The value of [`OVERRIDE`] that overrides a refusal of this question and of no other, if a
/// refusal of it can be overridden.
pub(super) fn override_value(input: &Input) -> Option<String> {
    match input.step {
        Step::Review => input.runs.head.as_ref().map(|run| run.id.clone()),
        // The seed is fixed for one object, step and run.
        step @ (Step::Lock | Step::Delete | Step::Retry | Step::Start) => {
            Some(format!("{step}-{:x}", input.seed))
        }
        _ => None,
    }
}

/// Whether a person has overridden the refusals of this question.
pub(super) fn is_overridden(input: &Input) -> bool {
    annotations::value(&input.object.annotations, OVERRIDE).is_some_and(|said| {
        override_value(input).is_some_and(|value| value == said)
            || input.plan.as_ref().is_some_and(|plan| plan.digest == said)
    })
}
