//! How one version of a policy has answered, by the recorded decisions.

use std::collections::BTreeMap;

use runwarden_sdk::time::Timestamp;
use runwarden_sdk::{Action, Answer, Step};
use serde::Serialize;

use crate::lifecycle::{Decision, Vote};

/// The recorded answers of one version.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Answers {
    /// How often it gave each action, whether or not that counted.
    pub actions: BTreeMap<String, usize>,
    /// Its failures to answer, oldest first.
    pub faults: Vec<Fault>,
    /// Where a candidate differs from the stable version, or a shadow from what was decided. Oldest
    /// first.
    pub disagreements: Vec<Disagreement>,
}

/// Which decision something happened in.
#[derive(Clone, Debug, Serialize)]
pub struct Place {
    /// When the decision was made.
    pub time: Timestamp,
    /// The object, as `NAMESPACE/KIND/NAME`.
    pub object: String,
    /// The step.
    pub step: Step,
}

/// A failure to answer.
#[derive(Clone, Debug, Serialize)]
pub struct Fault {
    /// The decision.
    #[serde(flatten)]
    pub place: Place,
    /// The cause.
    pub reason: String,
}

/// Two answers to one question that differ in more than their reasons.
#[derive(Clone, Debug, Serialize)]
pub struct Disagreement {
    /// The decision.
    #[serde(flatten)]
    pub place: Place,
    /// The answer of the candidate or the shadow.
    pub answer: Answer,
    /// The stable version's answer or, for a shadow policy, the one that won.
    pub other: Answer,
}

impl Answers {
    /// Counts a vote. `other` is the answer to compare it with, if it is on trial.
    pub(super) fn add(&mut self, decision: &Decision, vote: &Vote, other: Option<&Answer>) {
        if vote.fault {
            let place = Place::of(decision);
            let reason = vote.answer.reason.clone().unwrap_or_default();
            return self.faults.push(Fault { place, reason });
        }
        if vote.pending {
            return;
        }
        let action = vote.answer.action.to_string();
        *self.actions.entry(action).or_default() += 1;
        if let Some(other) = other {
            self.compare(decision, &vote.answer, other);
        }
    }

    /// Notes a disagreement, if the version's `answer` differs from `other`.
    pub(super) fn compare(&mut self, decision: &Decision, answer: &Answer, other: &Answer) {
        if gist(other) != gist(answer) {
            self.disagreements.push(Disagreement {
                place: Place::of(decision),
                answer: answer.clone(),
                other: other.clone(),
            });
        }
    }
}

impl Place {
    fn of(decision: &Decision) -> Self {
        Self {
            time: decision.input.now,
            object: label(&decision.input.object),
            step: decision.input.step,
        }
    }
}

/// An object as `NAMESPACE/KIND/NAME`.
pub(super) fn label(object: &runwarden_sdk::Object) -> String {
    let kind = object.kind.as_str().to_lowercase();
    format!("{}/{kind}/{}", object.namespace, object.name)
}

fn gist(answer: &Answer) -> impl PartialEq {
    let after = answer.after.filter(|_| answer.action != Action::Wait);
    (
        answer.action,
        after,
        &answer.run,
        answer.mode,
        answer.r#type,
    )
}
