//! Ranks the Stacks that name one state. The Stack that has named it longest owns it.
//!
//! Each Stack's claim is in its status, so every shard, and an operator that has just started, comes
//! to the same answer.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::json;

use crate::api::stack::{Stack, StateStatus};
use crate::cluster::Key;
use crate::kinds::stack::names;
use crate::lifecycle::digest;

/// The claims of all Stacks.
#[derive(Default)]
pub struct Owners {
    watched: BTreeMap<Key, Claim>,
    /// Claims that this process has just made, and that the watch has not delivered yet.
    found: BTreeMap<Key, Claim>,
}

/// What one Stack says of its state.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Claim {
    /// A digest of the spec's fields that name the state. Until a Job has read it, nothing else is known.
    spec: String,
    is_unread: bool,
    /// Whether it had its state before claims were recorded.
    is_established: bool,
    location: Option<String>,
    lineage: Option<String>,
    /// When the Stack first named this state, and when the Stack was created.
    seniority: (Option<Timestamp>, Option<Timestamp>),
    separate_from: Option<String>,
    is_deleting: bool,
}

/// The Stack that came first.
#[derive(Debug, PartialEq)]
pub struct Owner {
    pub key: Key,
    /// Whether only the location or only the lineage matches, so that a person may declare the states separate.
    pub may_be_separate: bool,
}

impl Claim {
    pub fn of(stack: &Stack, state: Option<&StateStatus>) -> Self {
        let created = stack.creation_timestamp().map(|time| time.0);
        let since = state.and_then(|state| state.since.as_ref()?.parse().ok());
        Self {
            spec: named_state(stack),
            is_unread: state
                .is_none_or(|state| state.location.is_none() && state.lineage.is_none()),
            is_established: state.is_some() && since.is_none(),
            location: state.and_then(|state| state.location.clone()),
            lineage: state.and_then(|state| state.lineage.clone()),
            seniority: (since.or(created), created),
            separate_from: state.and_then(|state| state.separate_from.clone()),
            is_deleting: stack.metadata.deletion_timestamp.is_some(),
        }
    }

    /// Whether the two have one location, and whether they have one lineage.
    fn shares(&self, other: &Self) -> (bool, bool) {
        let same = |ours: &Option<String>, theirs| ours.is_some() && ours == theirs;
        // Two that have long run side by side on different backends were split on purpose.
        let were_split = self.is_established && other.is_established && self.spec != other.spec;
        let location = same(&self.location, &other.location);
        (
            location,
            same(&self.lineage, &other.lineage) && (location || !were_split),
        )
    }

    /// Whether both specs name one state, and either Stack has not read it yet.
    fn may_share(&self, other: &Self) -> bool {
        self.spec == other.spec && (self.is_unread || other.is_unread)
    }
}

impl Owners {
    /// Records what the watch saw, or with `None` that the Stack is gone. Returns the Stacks to requeue.
    pub fn watch(&mut self, key: &Key, claim: Option<Claim>) -> Vec<Key> {
        let before = match claim.clone() {
            Some(claim) => self.watched.insert(key.clone(), claim),
            None => self.watched.remove(key),
        };
        if claim.is_none() || self.found.get(key) == claim.as_ref() {
            self.found.remove(key);
        }
        if before == claim {
            return Vec::new();
        }
        let claims = before.iter().chain(&claim);
        let sharing = claims.flat_map(|claim| self.sharing(key, claim));
        sharing.map(|(other, _)| other.clone()).collect()
    }

    /// Records a claim before status has it, so that another Stack's reconcile sees it at once.
    pub fn record(&mut self, key: &Key, claim: Claim) {
        if self.watched.get(key) == Some(&claim) {
            self.found.remove(key);
        } else {
            self.found.insert(key.clone(), claim);
        }
    }

    /// Whether the watch has shown this Stack's deletion, and with it every Stack that was created before.
    pub fn has_seen_deletion(&self, key: &Key) -> bool {
        self.watched.get(key).is_some_and(|claim| claim.is_deleting)
    }

    /// The Stack is no longer served by this process.
    pub fn forget(&mut self, key: &Key) {
        self.found.remove(key);
    }

    /// The Stack that owns this one's state, if that is another.
    pub fn owner(&self, key: &Key, claim: &Claim) -> Option<Owner> {
        let seniors = (self.sharing(key, claim)).filter(|senior| yields((key, claim), *senior));
        let (senior, theirs) = seniors.min_by_key(|(key, claim)| (claim.seniority, *key))?;
        Some(Owner {
            key: senior.clone(),
            may_be_separate: !is_certain((key, claim), (senior, theirs)),
        })
    }

    /// A Stack that waits for this one's state. One of another namespace counts only if it knows the
    /// lineage: anyone can guess a location, and would then hold up the owner's deletion.
    pub fn successor(&self, key: &Key, claim: &Claim) -> Option<&Key> {
        let waits = |junior @ (other, theirs): &(&Key, &Claim)| {
            let is_near = other.namespace == key.namespace;
            // A rename creates and prunes at once, and the destroy's Job may be the faster.
            let is_coming = is_near && theirs.is_unread && theirs.spec == claim.spec;
            let has_come = (is_near || claim.shares(theirs).1) && yields(*junior, (key, claim));
            !theirs.is_deleting && (is_coming || has_come)
        };
        self.sharing(key, claim).find(waits).map(|(other, _)| other)
    }

    /// Another Stack whose state is at this location.
    pub fn user_of(&self, location: String, key: &Key) -> Option<&Key> {
        let there = Claim {
            location: Some(location),
            ..Claim::default()
        };
        self.sharing(key, &there).map(|(other, _)| other).next()
    }

    fn sharing<'a>(
        &'a self,
        key: &Key,
        claim: &Claim,
    ) -> impl Iterator<Item = (&'a Key, &'a Claim)> {
        let watched = self
            .watched
            .iter()
            .filter(|(other, _)| !self.found.contains_key(other));
        (self.found.iter().chain(watched)).filter(move |(other, theirs)| {
            *other != key && (claim.shares(theirs) != (false, false) || claim.may_share(theirs))
        })
    }
}

/// A digest of the fields that name the state. Equal digests most likely mean one state.
fn named_state(stack: &Stack) -> String {
    let spec = &stack.spec;
    let named = match &spec.backend {
        None => json!([stack.namespace(), stack.state_name()]),
        Some(backend) if backend.from_source || spec.pulumi.is_some() => {
            let mut pulumi = spec.pulumi.clone();
            pulumi.iter_mut().for_each(|it| it.enforce_plan = None);
            json!([backend, spec.workspace, pulumi, spec.source])
        }
        Some(backend) => json!([backend, spec.workspace]),
    };
    digest([named.to_string()])[..24].to_owned()
}

/// Whether the first Stack must leave a state that the two share to the second.
fn yields(junior: (&Key, &Claim), senior: (&Key, &Claim)) -> bool {
    let is_separate =
        junior.1.separate_from == Some(names::qualified(senior.0)) && !is_certain(junior, senior);
    let shares = junior.1.shares(senior.1) != (false, false);
    shares && (senior.1.seniority, senior.0) < (junior.1.seniority, junior.0) && !is_separate
}

/// Whether the two Stacks certainly share a state. A state that was split has one lineage at two
/// locations. One location can name two states in two namespaces, because their credentials differ.
fn is_certain(one: (&Key, &Claim), other: (&Key, &Claim)) -> bool {
    let (location, lineage) = one.1.shares(other.1);
    location && (lineage || one.0.namespace == other.0.namespace)
}

#[cfg(test)]
mod tests {

    use super::*;

    fn stack(place: &str, second: i64, location: &str, lineage: Option<&str>) -> (Key, Claim) {
        let (namespace, name) = place.split_once('/').unwrap();
        let claim = Claim {
            location: Some(location.into()),
            lineage: lineage.map(Into::into),
            seniority: (Timestamp::from_second(second).ok(), None),
            ..Claim::default()
        };
        (Key::new("Stack", namespace, name), claim)
    }

    fn owners(stacks: &[&(Key, Claim)]) -> Owners {
        let mut owners = Owners::default();
        for (key, claim) in stacks {
            owners.watch(key, Some(claim.clone()));
        }
        owners
    }

    #[test]
    fn the_first_to_name_a_state_owns_it_until_it_goes() {
        let first = stack("a/z", 1, "here", Some("l"));
        let copy = stack("a/copy", 2, "here", None);
        let mut owners = owners(&[&first]);
        owners.record(&copy.0, copy.1.clone());

        assert_eq!(owners.owner(&first.0, &first.1), None);
        assert_eq!(owners.owner(&copy.0, &copy.1).unwrap().key, first.0);
        assert_eq!(owners.successor(&first.0, &first.1), Some(&copy.0));
        assert_eq!(owners.watch(&first.0, None), std::slice::from_ref(&copy.0));
        assert_eq!(owners.owner(&copy.0, &copy.1), None);
    }

    #[test]
    fn a_person_can_say_that_a_split_state_is_separate_but_not_that_the_same_one_is() {
        let first = stack("a/first", 1, "here", Some("l"));
        for (location, is_owned) in [("there", false), ("here", true)] {
            let mut second = stack("b/second", 2, location, Some("l"));
            assert!(owners(&[&first]).owner(&second.0, &second.1).is_some());
            second.1.separate_from = Some("a/first".into());
            assert_eq!(
                owners(&[&first]).owner(&second.0, &second.1).is_some(),
                is_owned
            );
        }
    }

    #[test]
    fn two_stacks_that_ran_on_a_split_state_before_claims_were_recorded_go_on() {
        let mut pair = [
            stack("a/one", 1, "here", Some("l")),
            stack("a/two", 2, "there", Some("l")),
        ];
        for (key, claim) in &mut pair {
            (claim.spec, claim.is_established) = (names::qualified(key), true);
        }
        assert_eq!(owners(&[&pair[0]]).owner(&pair[1].0, &pair[1].1), None);
    }

    #[test]
    fn another_tenant_that_only_guesses_the_location_holds_no_deletion_up() {
        let (first, guess) = (
            stack("a/first", 1, "here", Some("l")),
            stack("b/guess", 2, "here", None),
        );
        assert_eq!(
            owners(&[&first, &guess]).successor(&first.0, &first.1),
            None
        );
    }
}
