//! Which policies there are, and which of them are held in memory.
//!
//! A policy that is put away keeps only its name and binding. Its ConfigMap is read again once an
//! object names it and the budget has room.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Policy;
use super::budget::{Budget, SPARE, Weight};
use super::chain::{Link, Readiness};
use super::turns::{NAMESPACE_LANES, Turns};

/// Where a policy is. A kept copy has the name of its policy, then `/` and its digest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Place {
    pub namespace: String,
    pub name: String,
}

/// Stands for one change to a ConfigMap, so that a slow load cannot overwrite a later change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ticket {
    pub(super) place: Place,
    number: u64,
}

pub(super) struct Shelves {
    platform: Option<String>,
    /// The names of the platform's policies that an administrator has retired.
    pub retired: BTreeSet<String>,
    budget: Budget,
    by_namespace: BTreeMap<String, Shelf>,
    tickets: u64,
}

struct Shelf {
    entries: BTreeMap<String, Entry>,
    /// How many objects name each policy, whether or not it exists.
    named: BTreeMap<String, usize>,
    turns: Arc<Turns>,
}

pub(super) struct Entry {
    pub link: Link,
    pub copy: Option<Arc<[u8]>>,
    /// What it takes in memory, or would if it were not put away.
    pub weight: Weight,
    /// The version before an edit. It is never asked: this only keeps its module compiled, in case
    /// the edit was to the settings alone.
    pub previous: Option<Arc<Policy>>,
    /// `None` while it is put away.
    ticket: Option<u64>,
}

impl Place {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }
}

impl Entry {
    pub fn is_put_away(&self) -> bool {
        self.ticket.is_none()
    }
}

impl Shelves {
    pub fn new(platform: Option<String>, budget: Budget) -> Self {
        Self {
            platform,
            retired: BTreeSet::new(),
            budget,
            by_namespace: BTreeMap::new(),
            tickets: 0,
        }
    }

    pub fn is_platform(&self, namespace: &str) -> bool {
        self.platform.as_deref() == Some(namespace)
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<&Entry> {
        self.by_namespace.get(namespace)?.entries.get(name)
    }

    /// The platform's policies, by name.
    pub fn platform_links(&self) -> impl Iterator<Item = &Link> {
        let shelf = (self.platform.as_ref()).and_then(|name| self.by_namespace.get(name));
        let entries = shelf.into_iter().flat_map(|shelf| &shelf.entries);
        let live = entries.filter(|(name, _)| !name.contains('/'));
        live.map(|(_, entry)| &entry.link)
    }

    /// The entry that `ticket` stands for, if it still does.
    pub fn current(&mut self, ticket: &Ticket) -> Option<&mut Entry> {
        (self.get_mut(&ticket.place)).filter(|entry| entry.ticket == Some(ticket.number))
    }

    /// Takes in a new version. There is a ticket to load it with if the budget has room.
    pub fn put(&mut self, place: &Place, mut link: Link, weight: Weight) -> Option<Ticket> {
        let is_tenant = !self.is_platform(&place.namespace);
        let shelf = self.shelf(&place.namespace);
        link.namespace_turns = is_tenant.then(|| shelf.turns.clone());
        let before = shelf.entries.remove(&place.name);
        let previous = before.and_then(|before| match before.link.readiness {
            Readiness::Ready(policy) => Some(policy),
            _ => before.previous,
        });
        let entry = Entry {
            link,
            copy: None,
            weight,
            previous,
            ticket: None,
        };
        shelf.entries.insert(place.name.clone(), entry);
        self.take_out(place)
    }

    /// A ticket to load a policy with, if it is put away and the budget has room.
    pub fn take_out(&mut self, place: &Place) -> Option<Ticket> {
        self.get_mut(place).filter(|entry| entry.is_put_away())?;
        self.keep_if_room(place).then_some(())?;
        self.tickets += 1;
        let (number, entry) = (self.tickets, self.get_mut(place)?);
        (entry.ticket, entry.link.readiness) = (Some(number), Readiness::Loading);
        let place = place.clone();
        Some(Ticket { place, number })
    }

    /// Puts the policy away unless the budget has room for it. Returns whether it has.
    pub fn keep_if_room(&mut self, place: &Place) -> bool {
        let Err(why) = self.room_for(place) else {
            return true;
        };
        let shelf = self.shelf(&place.namespace);
        let is_named = shelf.is_named(&place.name);
        if let Some(entry) = shelf.entries.get_mut(&place.name) {
            (entry.ticket, entry.copy, entry.previous) = (None, None, None);
            entry.link.readiness = match is_named {
                true => Readiness::Unusable(format!("it is not loaded, because {why}")),
                false => Readiness::Loading,
            };
        }
        false
    }

    pub fn remove(&mut self, place: &Place) -> Option<Entry> {
        let entry = self.shelf(&place.namespace).entries.remove(&place.name);
        self.drop_if_bare(&place.namespace);
        entry
    }

    /// Counts one more object that names the policy.
    pub fn name(&mut self, place: &Place) {
        let named = &mut self.shelf(&place.namespace).named;
        let count = named.entry(place.name.clone()).or_default();
        *count += 1;
        if *count == 1 {
            self.keep_if_room(place);
        }
    }

    /// Counts one fewer. With the last, the policy's kept copies go.
    pub fn unname(&mut self, place: &Place) {
        let shelf = self.shelf(&place.namespace);
        match shelf.named.get_mut(&place.name) {
            Some(count @ 2..) => *count -= 1,
            _ => {
                shelf.named.remove(&place.name);
                let copies = format!("{}/", place.name);
                shelf.entries.retain(|name, _| !name.starts_with(&copies));
                self.keep_if_room(place);
                self.drop_if_bare(&place.namespace);
            }
        }
    }

    /// Policies that are named and those that are not have a budget each.
    fn room_for(&self, place: &Place) -> Result<(), String> {
        let home = self.by_namespace.get(&place.namespace);
        let home = home.filter(|_| !self.is_platform(&place.namespace));
        let Some((home, entry)) = home.zip(self.get(&place.namespace, &place.name)) else {
            return Ok(());
        };
        let is_named = home.is_named(&place.name);
        let mut own: Vec<_> = home.weights(is_named).collect();
        own.extend(entry.is_put_away().then_some(&entry.weight));
        let others = (self.by_namespace.iter())
            .filter(|(namespace, _)| **namespace != place.namespace && !self.is_platform(namespace))
            .flat_map(|(_, shelf)| shelf.weights(is_named));
        let budget = if is_named { self.budget } else { SPARE };
        budget.admit(&own, &others.collect::<Vec<_>>())
    }

    fn get_mut(&mut self, place: &Place) -> Option<&mut Entry> {
        (self.by_namespace.get_mut(&place.namespace)?.entries).get_mut(&place.name)
    }

    fn shelf(&mut self, namespace: &str) -> &mut Shelf {
        let shelf = self.by_namespace.entry(namespace.to_owned());
        shelf.or_insert_with(|| Shelf {
            entries: BTreeMap::new(),
            named: BTreeMap::new(),
            turns: Turns::new(NAMESPACE_LANES),
        })
    }

    fn drop_if_bare(&mut self, namespace: &str) {
        let is_bare = |shelf: &Shelf| shelf.entries.is_empty() && shelf.named.is_empty();
        if self.by_namespace.get(namespace).is_some_and(is_bare) {
            self.by_namespace.remove(namespace);
        }
    }
}

impl Shelf {
    fn is_named(&self, name: &str) -> bool {
        let policy = name.split_once('/').map_or(name, |(policy, _)| policy);
        self.named.contains_key(policy)
    }

    /// Of the policies in memory: the weights of those that are named, or of those that are not.
    fn weights(&self, named: bool) -> impl Iterator<Item = &Weight> {
        let entries = self.entries.iter();
        entries
            .filter(move |(name, entry)| !entry.is_put_away() && self.is_named(name) == named)
            .map(|(_, entry)| &entry.weight)
    }
}
