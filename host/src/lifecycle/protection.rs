//! A policy's disappearance is no permission.
//!
//! An object remembers which platform policies guard what cannot be undone. While one of them is
//! gone, what it guarded waits. A named policy needs no such memory, since the annotation is one.

use std::collections::{BTreeMap, BTreeSet};

use runwarden_sdk::time::Timestamp;
use runwarden_sdk::{Action, Input, Object, Operation, Step};
use serde::{Deserialize, Serialize};

use super::annotations::{self, ACKNOWLEDGE, POLICIES};
use super::errors::printable;
use super::{Condition, Reason, Subject, digest};

/// The steps at which a policy can keep something from happening that cannot be undone.
const GUARDING: [Step; 4] = [Step::Lock, Step::Review, Step::Delete, Step::Start];

/// Every platform policy that exists or was retired, by name, and how it binds to one object.
pub type Roster = BTreeMap<String, Binding>;

/// How a platform policy binds to one object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Binding {
    /// The steps at which its answers count. A shadow has none, nor has a policy that is retired
    /// or whose selectors choose other objects.
    pub steps: BTreeSet<Step>,
    /// Whether it is loading or invalid, so that it may never have been meant for this object.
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
    /// Whether the policy can keep anything from happening that cannot be undone.
    pub fn guards(&self) -> bool {
        GUARDING.iter().any(|step| self.steps.contains(step))
    }
}

impl Protections {
    /// Whether no platform policy guards the object.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The names of the policies that have gone, with nobody's acknowledgement.
    pub fn missing(&self) -> Vec<&str> {
        self.gone().map(|(name, _)| name.as_str()).collect()
    }

    /// The word that acknowledges them. It stands for this object and these very disappearances,
    /// so it can be neither given in advance nor copied with a manifest.
    pub fn consent(&self, uid: &str) -> Option<String> {
        let gone: Vec<_> = self.gone().collect();
        let said = serde_json::to_string(&gone).unwrap_or_default();
        (!gone.is_empty()).then(|| format!("policies-{}", &digest([uid, &said])[..12]))
    }

    /// How the object stands once something waits for the missing policies.
    pub fn condition(&self, uid: &str) -> Option<Condition> {
        let consent = self.consent(uid)?;
        let (policies, have, them) = match self.missing().as_slice() {
            [one] => (format!("policy {one}"), "has", "it"),
            all => (format!("policies {}", all.join(", ")), "have", "them"),
        };
        let message = format!(
            "The platform {policies} guarded this object and {have} gone, so what cannot be undone \
             waits. An administrator can restore or retire {them}. To go on without {them}, set \
             the annotation {ACKNOWLEDGE} to {consent}."
        );
        Some(Condition::stalled(Reason::PolicyMissing, message).asking_for(Some(consent)))
    }

    /// Takes in the policies as they are now. `is_active` is whether a run or a deletion is under way.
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
                // Deleting a ConfigMap that never loaded should not hold up a whole fleet.
                (true, true) if !is_active => {}
                (true, true) => self.0.entry(name.clone()).or_default().steps.extend(steps),
            }
        }
    }

    /// Why this action must wait, if a policy that should have had a say in it cannot have one.
    pub(super) fn withhold(&self, uid: &str, action: Action, input: &Input) -> Option<Condition> {
        let guarded_at = guarded_at(action, input);
        let had_a_say = |known: &Protection| guarded_at.iter().any(|it| known.steps.contains(it));
        if self.gone().any(|(_, known)| had_a_say(known)) {
            return self.condition(uid);
        }
        mistyped_policies(&input.object).filter(|_| !guarded_at.is_empty())
    }

    fn gone(&self) -> impl Iterator<Item = (&String, &Protection)> {
        (self.0.iter()).filter(|(_, known)| known.missing_since.is_some())
    }
}

/// How an object stands that tries to name policies, under a key that binds none.
pub fn mistyped_policies(object: &Object) -> Option<Condition> {
    let bound = annotations::names(&object.annotations, POLICIES);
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
        "{mistake} binds no policy, so what cannot be undone waits. Name the policies in the \
         annotation {POLICIES}, or remove it."
    );
    Some(Condition::stalled(Reason::PolicyFault, message))
}

/// The steps at which a policy could have kept this action from being taken.
fn guarded_at(action: Action, input: &Input) -> &'static [Step] {
    let destroys = (input.runs.head.iter()).any(|run| run.operation == Operation::Destroy);
    match action {
        Action::Approve if destroys && input.object.is_deleting() => {
            &[Step::Delete, Step::Start, Step::Review]
        }
        Action::Approve => &[Step::Start, Step::Review],
        Action::Destroy | Action::SafeDelete | Action::ForceDelete => &[Step::Delete],
        Action::Unlock => &[Step::Lock],
        _ => &[],
    }
}
