//! Which policies exist, which objects name, and which are held in memory.
//!
//! An unloaded policy keeps only its name and binding. Its ConfigMap is read again when an object
//! names it and the budget has room.
//!
//! A version is known by its contents. One that is in memory under any name of its namespace is
//! ready at once under any other, which makes a promotion and a rollback a single switch.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::budget::{Budget, Footprint, UNNAMED};
use super::chain::{Member, Readiness};
use super::concurrency::{Limiter, NAMESPACE_CALLS};
use super::{Policy, Role};
use crate::oci::Packed;

/// Identifies one load of one version of a policy, so that a slow load cannot overwrite a later edit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ticket {
    pub(super) namespace: String,
    pub(super) name: String,
    number: u64,
}

/// Every known policy and candidate, by namespace and name.
///
/// A kept copy is listed as `NAME/DIGEST`. The version that last left a policy's rollout is listed
/// as `NAME/spare`, because the watch may report that before the edit which brings it back.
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

#[derive(Clone)]
pub(super) struct Entry {
    pub member: Member,
    /// The serialized source, and the artifact that it names.
    pub copy: Option<(Arc<[u8]>, Option<Packed>)>,
    /// The memory that the policy takes when it is loaded.
    pub footprint: Footprint,
    /// The version before an edit. It is never asked. It keeps the module compiled, in case the
    /// edit changed only the settings.
    pub previous: Option<Arc<Policy>>,
    /// `None` while the policy is unloaded.
    ticket: Option<u64>,
}

/// Who gets the room in a budget, first to last.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Priority {
    Policy,
    Candidate,
    Spare,
}

impl Entry {
    pub fn is_unloaded(&self) -> bool {
        self.ticket.is_none()
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.member.readiness, Readiness::Ready(_))
    }

    fn is_candidate(&self) -> bool {
        self.member.role == Role::Candidate
    }

    fn priority(&self, name: &str) -> Priority {
        match (self.is_candidate(), name.contains('/')) {
            (false, _) => Priority::Policy,
            (true, false) => Priority::Candidate,
            (true, true) => Priority::Spare,
        }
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

    /// The policy of this name. A candidate is not one.
    pub fn policy(&self, namespace: &str, name: &str) -> Option<&Entry> {
        self.get(namespace, name).filter(|it| !it.is_candidate())
    }

    /// The second version that this policy's rollout names, if it exists and is labelled as one.
    pub fn other_version(&self, namespace: &str, policy: &Member) -> Option<&Entry> {
        let entry = self.get(namespace, policy.role.rollout()?.other());
        entry.filter(|entry| entry.is_candidate())
    }

    /// Whether an object names this policy, or a policy whose rollout names this candidate.
    pub fn is_named(&self, namespace: &str, name: &str) -> bool {
        (self.namespaces.get(namespace)).is_some_and(|policies| policies.is_named(name))
    }

    /// The platform's policy namespace. It is empty if there is none.
    pub fn platform(&self) -> &str {
        self.platform.as_deref().unwrap_or_default()
    }

    /// The platform policies, sorted by name, without candidates and kept copies.
    pub fn platform_members(&self) -> impl Iterator<Item = &Member> {
        let platform = (self.platform.as_ref()).and_then(|name| self.namespaces.get(name));
        let entries = platform.into_iter().flat_map(|it| &it.entries);
        let live = entries.filter(|(name, it)| !name.contains('/') && !it.is_candidate());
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
        let twin = policies.twin_of(&member);
        let before = policies.entries.remove(name);
        if let Some(before) = before
            .as_ref()
            .filter(|it| it.member.version != member.version)
        {
            policies.keep_spare(name, before, member.role.rollout().is_some());
        }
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
        self.admit(namespace, name, twin)
    }

    /// A ticket to load a policy with, if the policy is unloaded and the budget has room.
    pub fn begin_load(&mut self, namespace: &str, name: &str) -> Option<Ticket> {
        let entry = self.get(namespace, name).filter(|it| it.is_unloaded())?;
        let twin = self.namespaces.get(namespace)?.twin_of(&entry.member);
        self.admit(namespace, name, twin)
    }

    /// Unloads a policy if the budget has no room for it, and then any candidate for which it
    /// leaves no room.
    pub fn enforce_budget(&mut self, namespace: &str, name: &str) {
        self.fits(namespace, name);
        self.shed_candidates(namespace);
    }

    pub fn remove(&mut self, namespace: &str, name: &str) -> Option<Entry> {
        let policies = self.namespace(namespace);
        let entry = policies.entries.remove(name);
        policies.entries.remove(&spare_name(name));
        if let Some(candidate) = entry.as_ref().filter(|it| it.is_candidate()) {
            policies.keep_spare(name, candidate, false);
        }
        self.shed_candidates(namespace);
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

    /// Gives an unloaded policy a ticket if the budget has room. With a `twin`, it is ready at once.
    fn admit(&mut self, namespace: &str, name: &str, twin: Option<Entry>) -> Option<Ticket> {
        if let Some(twin) = &twin {
            self.get_mut(namespace, name)?.footprint = twin.footprint.clone();
        }
        let ticket = self.fits(namespace, name).then(|| {
            self.last_ticket += 1;
            Ticket {
                namespace: namespace.to_owned(),
                name: name.to_owned(),
                number: self.last_ticket,
            }
        });
        if let Some((ticket, entry)) = ticket.as_ref().zip(self.get_mut(namespace, name)) {
            (entry.ticket, entry.member.readiness) = (Some(ticket.number), Readiness::Loading);
            if let Some(twin) = twin {
                (entry.copy, entry.previous) = (twin.copy, None);
                entry.member.readiness = twin.member.readiness;
                entry.member.config = twin.member.config;
            }
        }
        self.shed_candidates(namespace);
        ticket
    }

    /// Whether the budget has room for a policy. If not, the policy is unloaded.
    fn fits(&mut self, namespace: &str, name: &str) -> bool {
        let Err(why) = self.check_budget(namespace, name) else {
            return true;
        };
        let is_named = self.is_named(namespace, name);
        if let Some(entry) = self.get_mut(namespace, name) {
            (entry.ticket, entry.copy, entry.previous) = (None, None, None);
            entry.member.readiness = match is_named {
                true => Readiness::Unusable(format!("it is not loaded, because {why}")),
                false => Readiness::Loading,
            };
        }
        false
    }

    fn shed_candidates(&mut self, namespace: &str) {
        let entries = self.namespaces.get(namespace).into_iter();
        let entries = entries.flat_map(|policies| &policies.entries);
        let loaded = entries.filter(|(_, it)| it.is_candidate() && !it.is_unloaded());
        for name in Vec::from_iter(loaded.map(|(name, _)| name.clone())) {
            self.fits(namespace, &name);
        }
    }

    /// Named and unnamed policies have separate budgets. Platform policies have none. A namespace's
    /// candidates take no room from its policies, whichever were loaded first.
    fn check_budget(&self, namespace: &str, name: &str) -> Result<(), String> {
        let tenant = self.namespaces.get(namespace);
        let tenant = tenant.filter(|_| !self.is_platform(namespace));
        let Some((tenant, entry)) = tenant.zip(self.get(namespace, name)) else {
            return Ok(());
        };
        let is_named = tenant.is_named(name);
        let mut own: Vec<_> = tenant.footprints(is_named, entry.priority(name)).collect();
        own.extend(entry.is_unloaded().then_some(&entry.footprint));
        let others = (self.namespaces.iter())
            .filter(|(other, _)| *other != namespace && !self.is_platform(other))
            .flat_map(|(_, policies)| policies.footprints(is_named, Priority::Spare));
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
        let is_candidate = (self.entries.get(name)).is_some_and(Entry::is_candidate);
        match is_candidate && policy == name {
            true => (self.owners_of(name)).any(|owner| self.references.contains_key(owner)),
            false => self.references.contains_key(policy),
        }
    }

    /// The policies whose rollouts name this ConfigMap.
    fn owners_of(&self, name: &str) -> impl Iterator<Item = &String> {
        let names =
            move |it: &Entry| (it.member.role.rollout()).is_some_and(|it| it.other() == name);
        let owners = self.entries.iter().filter(move |(_, entry)| names(entry));
        owners.map(|(owner, _)| owner)
    }

    /// A loaded version with the same contents as `member`.
    fn twin_of(&self, member: &Member) -> Option<Entry> {
        let version = Some(member.version.as_ref()?);
        let mut loaded = self.entries.values().filter(|entry| entry.is_ready());
        (loaded.find(|entry| entry.member.version.as_ref() == version)).cloned()
    }

    /// Keeps the version that is `leaving` the ConfigMap `name`, for each rollout that it was part
    /// of. `has_rollout` is whether that ConfigMap has a rollout from now on.
    fn keep_spare(&mut self, name: &str, leaving: &Entry, has_rollout: bool) {
        let spares = match leaving.member.role {
            Role::Candidate => Vec::from_iter(self.owners_of(name).map(|it| spare_name(it))),
            Role::Policy if !has_rollout => return drop(self.entries.remove(&spare_name(name))),
            Role::Policy | Role::Stable(_) => vec![spare_name(name)],
        };
        for spare in spares.into_iter().filter(|_| leaving.is_ready()) {
            let mut entry = leaving.clone();
            entry.member.role = Role::Candidate;
            self.entries.insert(spare, entry);
        }
    }

    /// The footprints of the policies in memory: either the named ones or the unnamed ones, down to
    /// the priority `lowest`.
    fn footprints(&self, named: bool, lowest: Priority) -> impl Iterator<Item = &Footprint> {
        (self.entries.iter())
            .filter(move |(name, entry)| entry.priority(name) <= lowest)
            .filter(move |(name, entry)| !entry.is_unloaded() && self.is_named(name) == named)
            .map(|(_, entry)| &entry.footprint)
    }
}

fn spare_name(policy: &str) -> String {
    format!("{policy}/spare")
}
