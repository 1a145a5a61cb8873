//! Blocks irreversible actions while a platform policy that guarded them is missing.
//!
//! Each object remembers which platform policies guard it, so that deleting a policy by mistake
//! permits nothing. A tenant policy needs no such record, because the object's annotation names it.

use std::collections::{BTreeMap, BTreeSet};

use runwarden_sdk::time::Timestamp;
use runwarden_sdk::{Action, Input, Object, Operation, Step};
use serde::{Deserialize, Serialize};

use super::annotations::{self, ACKNOWLEDGE, POLICIES};
use super::errors::printable;
use super::{Condition, Reason, Subject, digest};

/// The steps at which a policy can prevent an irreversible action.
const GUARDING: [Step; 5] = [
    Step::Lock,
    Step::Review,
    Step::Delete,
    Step::Start,
    Step::Idle,
];

/// Every platform policy that exists or was retired, by name, and how it binds to one object.
pub type Roster = BTreeMap<String, Binding>;

/// How a platform policy binds to one object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Binding {
    /// The steps at which its answers count. Empty for a shadow, advisory or retired policy, and one
    /// whose selectors do not match this object.
    pub steps: BTreeSet<Step>,
    /// Whether it is loading or invalid, in which case it may not be meant for this object.
    pub doubtful: bool,
}

/// The platform policies that guard one object, by name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Protections(BTreeMap<String, Protection>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Protection {
    steps: BTreeSet<Step>,
    #[serde(skip_serializing_if = "Option::is_none")]
    missing_since: Option<Timestamp>,
}

impl Binding {
    /// Whether the policy can prevent an irreversible action.
    pub fn guards(&self) -> bool {
        GUARDING.iter().any(|step| self.steps.contains(step))
    }
}

impl Protections {
    /// Whether no platform policy guards the object.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The names of the missing policies that nobody has acknowledged.
    pub fn missing(&self) -> Vec<&str> {
        self.gone().map(|(name, _)| name.as_str()).collect()
    }

    /// The annotation value that acknowledges the missing policies. It depends on this object and
    /// on when each policy disappeared, so it cannot be set in advance or copied with a manifest.
    pub fn consent(&self, uid: &str) -> Option<String> {
        self.gone().next()?;
        let said = serde_json::to_string(&Vec::from_iter(self.gone())).unwrap_or_default();
        Some(format!("policies-{}", &digest([uid, &said])[..12]))
    }

    /// The object's condition when an action waits for the missing policies.
    pub fn condition(&self, uid: &str) -> Option<Condition> {
        let consent = self.consent(uid)?;
        let (policies, have, them) = match self.missing().as_slice() {
            [one] => (format!("policy {one}"), "has", "it"),
            all => (format!("policies {}", all.join(", ")), "have", "them"),
        };
        let message = format!(
            "The platform {policies} guarded this object and {have} gone, so irreversible actions \
             wait. An administrator can restore or retire {them}. To go on without {them}, set \
             the annotation {ACKNOWLEDGE} to {consent}."
        );
        Some(Condition::stalled(Reason::PolicyMissing, message).asking_for(Some(consent)))
    }

    /// Records the current platform policies. `is_active` is whether a run or a deletion is under
    /// way.
    pub(super) fn update(
        &mut self,
        subject: &Subject,
        roster: &Roster,
        is_active: bool,
        now: Timestamp,
    ) {
        let consent = self.consent(&subject.uid);
        if consent.is_some_and(|consent| subject.is_annotated(ACKNOWLEDGE, &consent)) {
            self.0.retain(|_, known| known.missing_since.is_none());
        }
        for (name, known) in &mut self.0 {
            let since = known.missing_since.unwrap_or(now);
            known.missing_since = (!roster.contains_key(name)).then_some(since);
        }
        for (name, binding) in roster {
            let steps = GUARDING.into_iter().filter(|it| binding.steps.contains(it));
            match (binding.guards(), binding.doubtful) {
                (false, _) => drop(self.0.remove(name)),
                (true, false) => self.0.entry(name.clone()).or_default().steps = steps.collect(),
                // Deleting a ConfigMap that never loaded should not block every idle object.
                (true, true) if !is_active => {}
                (true, true) => self.0.entry(name.clone()).or_default().steps.extend(steps),
            }
        }
    }

    /// Why this action must wait, if a policy that should have been asked about it is missing.
    pub(super) fn withhold(&self, uid: &str, action: Action, input: &Input) -> Option<Condition> {
        let guarded_at = guarded_at(action, input);
        if guarded_at.is_empty() {
            return None;
        }
        let had_a_say = |known: &Protection| guarded_at.iter().any(|it| known.steps.contains(it));
        if self.gone().any(|(_, known)| had_a_say(known)) {
            return self.condition(uid);
        }
        mistyped_policies(&input.object)
    }

    fn gone(&self) -> impl Iterator<Item = (&String, &Protection)> {
        (self.0.iter()).filter(|(_, known)| known.missing_since.is_some())
    }
}

/// The condition of an object that lists policies under a mistyped key, or in a label.
pub fn mistyped_policies(object: &Object) -> Option<Condition> {
    let bound = BTreeSet::from_iter(annotations::names(&object.annotations, POLICIES));
    let is_unbound = |name: &&str| !bound.contains(name);
    let binds_less = |map, key| annotations::names(map, key).iter().any(is_unbound);
    let near = |key: &str| {
        annotations::is_near(key, POLICIES) || annotations::is_near(key, "runwarden.io/policy")
    };
    let mut keys = object.annotations.keys();
    let mistake = match keys.find(|key| near(key) && binds_less(&object.annotations, key)) {
        Some(key) => format!("The annotation {}", printable(key, 80)),
        None if binds_less(&object.labels, POLICIES) => format!("The label {POLICIES}"),
        None => return None,
    };
    let message = format!(
        "{mistake} binds no policy, so irreversible actions wait. Remove it, or name the \
         policies in the annotation {POLICIES}."
    );
    Some(Condition::stalled(Reason::PolicyFault, message))
}

/// The steps at which a policy could have prevented this action.
fn guarded_at(action: Action, input: &Input) -> &'static [Step] {
    let destroys = (input.runs.head.iter()).any(|run| run.operation == Operation::Destroy);
    match action {
        Action::Approve if destroys && input.object.is_deleting() => {
            &[Step::Delete, Step::Start, Step::Review]
        }
        Action::Approve => &[Step::Start, Step::Review],
        Action::Destroy | Action::SafeDelete | Action::ForceDelete => &[Step::Delete],
        Action::Unlock => &[Step::Lock],
        Action::Expire => &[Step::Idle, Step::Delete],
        _ => &[],
    }
}
