//! One state has one owner: of the Stacks that name it, the one that has held it longest.
//!
//! Each Stack's claim is in its status, so every shard, and an operator that has just started, comes
//! to the same answer.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kube::ResourceExt;

use crate::api::stack::{Stack, StateStatus};
use crate::cluster::Key;

/// The claims of all Stacks.
#[derive(Default)]
pub struct Owners {
    watched: BTreeMap<Key, Claim>,
    /// What this process has just found, which the watch is yet to bring back.
    found: BTreeMap<Key, Option<Claim>>,
}

/// What one Stack says of its state.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Claim {
    location: Option<String>,
    lineage: Option<String>,
    /// Since when it has named this state, and since when it exists.
    seniority: (Option<Timestamp>, Option<Timestamp>),
    separate_from: Option<String>,
    is_deleting: bool,
}

/// The Stack that came first.
#[derive(Debug, PartialEq)]
pub struct Owner {
    pub key: Key,
    /// Whether only the location or only the lineage matches, so that a person may know better.
    pub may_be_separate: bool,
}

impl Claim {
    pub fn of(stack: &Stack, state: Option<&StateStatus>) -> Option<Self> {
        let (state, created) = (state?, stack.creation_timestamp().map(|time| time.0));
        let since = state.since.as_ref().and_then(|since| since.parse().ok());
        Some(Self {
            location: state.location.clone(),
            lineage: state.lineage.clone(),
            seniority: (since.or(created), created),
            separate_from: state.separate_from.clone(),
            is_deleting: stack.metadata.deletion_timestamp.is_some(),
        })
    }

    /// Whether the two have one location, and whether they have one lineage.
    fn shares(&self, other: &Self) -> (bool, bool) {
        let same = |ours: &Option<String>, theirs| ours.is_some() && ours == theirs;
        (
            same(&self.location, &other.location),
            same(&self.lineage, &other.lineage),
        )
    }
}

impl Owners {
    /// Records what the watch saw, or with `None` that there is no claim. Returns whom it concerns.
    pub fn watch(&mut self, key: &Key, claim: Option<Claim>) -> Vec<Key> {
        let before = match claim.clone() {
            Some(claim) => self.watched.insert(key.clone(), claim),
            None => self.watched.remove(key),
        };
        if self.found.get(key) == Some(&claim) {
            self.found.remove(key);
        }
        if before == claim {
            return Vec::new();
        }
        let claims = before.iter().chain(&claim);
        let sharing = claims.flat_map(|claim| self.sharing(key, claim));
        sharing.map(|(other, _)| other.clone()).collect()
    }

    /// Records a claim before status has it, so that no other pass can get in between.
    pub fn find(&mut self, key: &Key, claim: Option<Claim>) {
        if self.watched.get(key) == claim.as_ref() {
            self.found.remove(key);
        } else {
            self.found.insert(key.clone(), claim);
        }
    }

    /// The Stack is gone, or is no longer served by this process.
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
            let counts = other.namespace == key.namespace || claim.shares(theirs).1;
            counts && !theirs.is_deleting && yields(*junior, (key, claim))
        };
        self.sharing(key, claim).find(waits).map(|(other, _)| other)
    }

    fn sharing<'a>(
        &'a self,
        key: &Key,
        claim: &Claim,
    ) -> impl Iterator<Item = (&'a Key, &'a Claim)> {
        let found = (self.found.iter()).filter_map(|(other, claim)| Some((other, claim.as_ref()?)));
        let watched = self
            .watched
            .iter()
            .filter(|(other, _)| !self.found.contains_key(other));
        (found.chain(watched))
            .filter(move |(other, theirs)| *other != key && claim.shares(theirs) != (false, false))
    }
}

/// How status and messages name a Stack.
pub fn name(key: &Key) -> String {
    format!("{}/{}", key.namespace, key.name)
}

/// Whether the first Stack must leave a state that the two share to the second.
fn yields(junior: (&Key, &Claim), senior: (&Key, &Claim)) -> bool {
    let is_separate = junior.1.separate_from == Some(name(senior.0)) && !is_certain(junior, senior);
    (senior.1.seniority, senior.0) < (junior.1.seniority, junior.0) && !is_separate
}

/// A state that is split in two has one lineage at two locations. A location can mean two things
/// in two namespaces, whose credentials differ.
fn is_certain(one: (&Key, &Claim), other: (&Key, &Claim)) -> bool {
    let (location, lineage) = one.1.shares(other.1);
    location && (lineage || one.0.namespace == other.0.namespace)
}

#[cfg(test)]
mod tests {
    use runwarden_sdk::Kind;

    use super::*;

    fn stack(place: &str, second: i64, location: &str, lineage: Option<&str>) -> (Key, Claim) {
        let (namespace, name) = place.split_once('/').unwrap();
        let claim = Claim {
            location: Some(location.into()),
            lineage: lineage.map(Into::into),
            seniority: (Timestamp::from_second(second).ok(), None),
            ..Claim::default()
        };
        (Key::new(Kind::Stack, namespace, name), claim)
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
        owners.find(&copy.0, Some(copy.1.clone()));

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
