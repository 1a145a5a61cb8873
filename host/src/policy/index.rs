//! Which policies exist, which objects name, and which are held in memory.
//!
//! An unloaded policy keeps only its name and binding. Its ConfigMap is read again when an object
//! names it and the budget has room.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Policy;
use super::budget::{Budget, Footprint, UNNAMED};
use super::chain::{Member, Readiness};
use super::concurrency::{Limiter, NAMESPACE_CALLS};

/// Identifies one load of one version of a policy, so that a slow load cannot overwrite a later edit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ticket {
    pub(super) namespace: String,
    pub(super) name: String,
    number: u64,
}

/// Every known policy, by namespace and name. A kept copy is listed as `NAME/DIGEST`.
pub(super) struct Index {
    /// The names of the platform policies that an administrator has retired.
    pub retired: BTreeSet<String>,
    platform: Option<String>,
    budget: Budget,
    namespaces: BTreeMap<String, Namespace>,
    last_ticket: u64,
}

struct Namespace {
    entries: BTreeMap<String, Entry>,
    /// How many objects name each policy, whether or not the policy exists.
    references: BTreeMap<String, usize>,
    limiter: Arc<Limiter>,
}

pub(super) struct Entry {
    pub member: Member,
    pub copy: Option<Arc<[u8]>>,
    /// The memory that the policy takes when it is loaded.
    pub footprint: Footprint,
    /// The version before an edit. It is never asked. It keeps the module compiled, in case the
    /// edit changed only the settings.
    pub previous: Option<Arc<Policy>>,
    /// `None` while the policy is unloaded.
    ticket: Option<u64>,
}

impl Entry {
    pub fn is_unloaded(&self) -> bool {
        self.ticket.is_none()
    }
}

impl Index {
    pub fn new(platform: Option<String>, budget: Budget) -> Self {
        Self {
            retired: BTreeSet::new(),
            platform,
            budget,
            namespaces: BTreeMap::new(),
            last_ticket: 0,
        }
    }

    pub fn is_platform(&self, namespace: &str) -> bool {
        self.platform.as_deref() == Some(namespace)
    }

    pub fn get(&self, namespace: &str, name: &str) -> Option<&Entry> {
        self.namespaces.get(namespace)?.entries.get(name)
    }

    /// The platform policies, sorted by name, without kept copies.
    pub fn platform_members(&self) -> impl Iterator<Item = &Member> {
        let platform = (self.platform.as_ref()).and_then(|name| self.namespaces.get(name));
        let entries = platform.into_iter().flat_map(|it| &it.entries);
        let live = entries.filter(|(name, _)| !name.contains('/'));
        live.map(|(_, entry)| &entry.member)
    }

    /// The entry that `ticket` was issued for, unless it was since edited, unloaded or removed.
    pub fn current(&mut self, ticket: &Ticket) -> Option<&mut Entry> {
        let entry = self.get_mut(&ticket.namespace, &ticket.name);
        entry.filter(|entry| entry.ticket == Some(ticket.number))
    }

    /// For up to `grace`, postpones the reconciles that find this policy loading.
    pub fn postpone(&mut self, ticket: &Ticket, grace: Duration) {
        if let Some(entry) = self.current(ticket) {
            entry.member.awaited_until = Some(Instant::now() + grace);
        }
    }

    /// Adds a new version of a policy. Returns a ticket to load it with, if the budget has room.
    pub fn put(
        &mut self,
        namespace: &str,
        name: &str,
        mut member: Member,
        footprint: Footprint,
    ) -> Option<Ticket> {
        let is_tenant = !self.is_platform(namespace);
        let policies = self.namespace(namespace);
        member.namespace_limiter = is_tenant.then(|| policies.limiter.clone());
        let before = policies.entries.remove(name);
        let previous = before.and_then(|before| match before.member.readiness {
            Readiness::Ready(policy) => Some(policy),
            _ => before.previous,
        });
        let entry = Entry {
            member,
            copy: None,
            footprint,
            previous,
            ticket: None,
        };
        policies.entries.insert(name.to_owned(), entry);
        self.begin_load(namespace, name)
    }

    /// A ticket to load a policy with, if the policy is unloaded and the budget has room.
    pub fn begin_load(&mut self, namespace: &str, name: &str) -> Option<Ticket> {
        if !self.get(namespace, name)?.is_unloaded() || !self.enforce_budget(namespace, name) {
            return None;
        }
        self.last_ticket += 1;
        let (number, entry) = (self.last_ticket, self.get_mut(namespace, name)?);
        (entry.ticket, entry.member.readiness) = (Some(number), Readiness::Loading);
        Some(Ticket {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            number,
        })
    }

    /// Unloads a policy if the budget has no room for it. Returns whether there is room.
    pub fn enforce_budget(&mut self, namespace: &str, name: &str) -> bool {
        let Err(why) = self.check_budget(namespace, name) else {
            return true;
        };
        let is_named = self.namespace(namespace).is_named(name);
        if let Some(entry) = self.get_mut(namespace, name) {
            (entry.ticket, entry.copy, entry.previous) = (None, None, None);
            entry.member.readiness = match is_named {
                true => Readiness::Unusable(format!("it is not loaded, because {why}")),
                false => Readiness::Loading,
            };
        }
        false
    }

    pub fn remove(&mut self, namespace: &str, name: &str) -> Option<Entry> {
        let entry = self.namespace(namespace).entries.remove(name);
        self.drop_if_empty(namespace);
        entry
    }

    /// Counts one more object that names the policy.
    pub fn add_reference(&mut self, namespace: &str, name: &str) {
        let references = &mut self.namespace(namespace).references;
        let count = references.entry(name.to_owned()).or_default();
        *count += 1;
        if *count == 1 {
            self.enforce_budget(namespace, name);
        }
    }

    /// Counts one object fewer. Removing the last reference also drops the policy's kept copies.
    pub fn remove_reference(&mut self, namespace: &str, name: &str) {
        let policies = self.namespace(namespace);
        if let Some(count @ 2..) = policies.references.get_mut(name) {
            *count -= 1;
            return;
        }
        policies.references.remove(name);
        let copies = format!("{name}/");
        policies.entries.retain(|it, _| !it.starts_with(&copies));
        self.enforce_budget(namespace, name);
        self.drop_if_empty(namespace);
    }

    /// Named and unnamed policies have separate budgets. Platform policies have none.
    fn check_budget(&self, namespace: &str, name: &str) -> Result<(), String> {
        let tenant = self.namespaces.get(namespace);
        let tenant = tenant.filter(|_| !self.is_platform(namespace));
        let Some((tenant, entry)) = tenant.zip(self.get(namespace, name)) else {
            return Ok(());
        };
        let is_named = tenant.is_named(name);
        let mut own: Vec<_> = tenant.footprints(is_named).collect();
        own.extend(entry.is_unloaded().then_some(&entry.footprint));
        let others = (self.namespaces.iter())
            .filter(|(other, _)| *other != namespace && !self.is_platform(other))
            .flat_map(|(_, policies)| policies.footprints(is_named));
        let budget = if is_named { self.budget } else { UNNAMED };
        budget.admit(&own, &others.collect::<Vec<_>>())
    }

    fn get_mut(&mut self, namespace: &str, name: &str) -> Option<&mut Entry> {
        self.namespaces.get_mut(namespace)?.entries.get_mut(name)
    }

    fn namespace(&mut self, namespace: &str) -> &mut Namespace {
        let entry = self.namespaces.entry(namespace.to_owned());
        entry.or_insert_with(|| Namespace {
            entries: BTreeMap::new(),
            references: BTreeMap::new(),
            limiter: Limiter::new(NAMESPACE_CALLS),
        })
    }

    fn drop_if_empty(&mut self, namespace: &str) {
        let is_empty = |it: &Namespace| it.entries.is_empty() && it.references.is_empty();
        if self.namespaces.get(namespace).is_some_and(is_empty) {
            self.namespaces.remove(namespace);
        }
    }
}

impl Namespace {
    fn is_named(&self, name: &str) -> bool {
        let policy = name.split_once('/').map_or(name, |(policy, _)| policy);
        self.references.contains_key(policy)
    }

    /// The footprints of the policies in memory: either the named ones or the unnamed ones.
    fn footprints(&self, named: bool) -> impl Iterator<Item = &Footprint> {
        (self.entries.iter())
            .filter(move |(name, entry)| !entry.is_unloaded() && self.is_named(name) == named)
            .map(|(_, entry)| &entry.footprint)
    }
}
