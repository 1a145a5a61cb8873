//! Every policy that the operator knows of, and which of them bind to an object.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use runwarden_sdk::Object;

use super::budget::{Budget, Weight};
use super::chain::{Chain, Link, Readiness};
use super::salvage::salvage;
use super::shelves::{Place, Shelves, Ticket};
use super::{Config, Error, Policy, Sandbox, Source};
use crate::lifecycle::annotations::{self, POLICIES};
use crate::lifecycle::{Binding, Roster, digest};

/// For this long, a pass that needs a policy which was put away is postponed and changes no status.
const TAKING_OUT: Duration = Duration::from_secs(10);

/// The policies of all namespaces. Share it between threads; no lock is held while one compiles.
pub struct Library {
    sandbox: Sandbox,
    shelves: Mutex<Shelves>,
}

/// The platform's policies that guard anything, without their settings and code. Objects must
/// hear of each change to this, and need hear of no other.
pub type Guards = Vec<(Arc<str>, Binding, Arc<Config>)>;

/// The policies that an object with these annotations names, in order and each once.
pub fn named(annotations: &BTreeMap<String, String>) -> Vec<&str> {
    annotations::names(annotations, POLICIES)
}

impl Library {
    /// An empty library. Policies in the namespace `platform` bind by their selectors.
    pub fn new(sandbox: Sandbox, platform: Option<String>, budget: Budget) -> Self {
        Self {
            sandbox,
            shelves: Mutex::new(Shelves::new(platform, budget)),
        }
    }

    /// Notes that a policy is new or edited. It answers `wait` until the ticket is inserted. There
    /// is no ticket if the budget has no room for it: see [`Library::take_out`].
    ///
    /// The old version does not stand in meanwhile: someone who tightens a policy and then deletes
    /// an object expects the new rule to apply. Only the steps and objects that the new version
    /// binds to wait.
    pub fn mark_loading(&self, source: &Source) -> Option<Ticket> {
        let (link, weight) = self.describe(source);
        let mut shelves = self.shelves.lock();
        if shelves.is_platform(&source.namespace) {
            shelves.retired.remove(&source.name);
        }
        shelves.put(&Place::new(&source.namespace, &source.name), link, weight)
    }

    /// Loads the policy that `ticket` stands for, unless it has changed again. Blocks while it
    /// compiles.
    ///
    /// An invalid policy is kept, and holds its steps. After an error that
    /// [is transient](Error::is_transient) it is still loading: try again with the same ticket.
    pub fn insert(&self, ticket: &Ticket, source: &Source) -> Result<(), Error> {
        let copy = source.to_bytes().ok().map(Arc::from);
        match self.shelves.lock().current(ticket) {
            Some(entry) => entry.copy = copy,
            None => return Ok(()),
        }
        let loaded = self.load(source);
        let mut shelves = self.shelves.lock();
        if let Some(entry) = shelves.current(ticket) {
            entry.link.readiness = readiness(source, &loaded);
            entry.previous = None;
            (entry.weight).measure(loaded.as_ref().ok().map(|policy| &policy.code));
            shelves.keep_if_room(&ticket.place);
        }
        loaded.map(drop)
    }

    /// Finds the mistakes that show without compiling anything.
    pub fn check(&self, source: &Source) -> Result<(), Error> {
        let config = source.config()?;
        if config.selects() && !self.is_platform(&source.namespace) {
            return Err(Error::SelectorOutsidePlatform);
        }
        source.module().map(drop)
    }

    /// Forgets a policy. Objects that name it are held, and a platform policy is missed by those
    /// that it guarded. Returns whether it may have guarded any.
    pub fn remove(&self, namespace: &str, name: &str) -> bool {
        let mut shelves = self.shelves.lock();
        let entry = shelves.remove(&Place::new(namespace, name));
        let is_platform = shelves.is_platform(namespace);
        if is_platform {
            shelves.retired.remove(name);
        }
        is_platform && entry.is_some_and(|entry| entry.link.binding().guards())
    }

    /// Forgets a policy at an administrator's word, so that no object misses it.
    pub fn retire(&self, namespace: &str, name: &str) {
        let mut shelves = self.shelves.lock();
        shelves.remove(&Place::new(namespace, name));
        if shelves.is_platform(namespace) {
            shelves.retired.insert(name.to_owned());
        }
    }

    /// Notes that an object which named the policies `before` now names those `after`.
    pub fn rename(&self, namespace: &str, before: &[String], after: &[String]) {
        let mut shelves = self.shelves.lock();
        for name in before.iter().filter(|name| !after.contains(name)) {
            shelves.unname(&Place::new(namespace, name));
        }
        for name in after.iter().filter(|name| !before.contains(name)) {
            shelves.name(&Place::new(namespace, name));
        }
    }

    /// A ticket to load a named policy with, if it was put away and the budget now has room.
    pub fn take_out(&self, namespace: &str, name: &str) -> Option<Ticket> {
        let mut shelves = self.shelves.lock();
        let ticket = shelves.take_out(&Place::new(namespace, name));
        awaited(&mut shelves, ticket?)
    }

    /// The same for a kept copy of a named policy, which stays until no object names the policy.
    pub fn take_out_copy(&self, copy: &Source) -> Option<Ticket> {
        let place = place_of_copy(copy);
        if self.contains(&place.namespace, &place.name) {
            return self.take_out(&place.namespace, &place.name);
        }
        let (link, weight) = self.describe(copy);
        let mut shelves = self.shelves.lock();
        let ticket = shelves.put(&place, link, weight);
        awaited(&mut shelves, ticket?)
    }

    /// Whether the policy is there, in whatever condition.
    pub fn contains(&self, namespace: &str, name: &str) -> bool {
        self.shelves.lock().get(namespace, name).is_some()
    }

    /// Whether the policy is there, and not in memory.
    pub fn is_put_away(&self, namespace: &str, name: &str) -> bool {
        (self.shelves.lock().get(namespace, name)).is_some_and(|entry| entry.is_put_away())
    }

    /// What the policy was last loaded from, as [`Source::to_bytes`] writes it.
    pub fn copy(&self, namespace: &str, name: &str) -> Option<Arc<[u8]>> {
        self.shelves.lock().get(namespace, name)?.copy.clone()
    }

    /// Whether policies in this namespace bind by their selectors.
    pub fn is_platform(&self, namespace: &str) -> bool {
        self.shelves.lock().is_platform(namespace)
    }

    /// See [`Guards`].
    pub fn guards(&self) -> Guards {
        let shelves = self.shelves.lock();
        let links = shelves.platform_links();
        let all = links.map(|link| (link.name.clone(), link.binding(), link.config.clone()));
        all.filter(|(_, binding, _)| binding.guards()).collect()
    }

    /// The policies that bind to `object`: the platform's by name, then those that it names.
    ///
    /// While the object is being deleted, one of `copies` stands in for a named policy that is
    /// gone, once it has been [taken out](Library::take_out_copy).
    pub fn chain(&self, object: &Object, copies: &[Source]) -> Chain {
        let copies = copies.iter().filter(|_| object.is_deleting());
        let copies: BTreeMap<_, _> = copies.map(|it| (&*it.name, place_of_copy(it))).collect();
        let shelves = self.shelves.lock();
        let retired = shelves.retired.iter();
        let mut roster: Roster = retired.map(|it| (it.clone(), Binding::default())).collect();
        let mut links = Vec::new();
        for link in shelves.platform_links() {
            let selected = select(link, object);
            let binding = selected.as_ref().map(Link::binding).unwrap_or_default();
            roster.insert(link.name.to_string(), binding);
            links.extend(selected);
        }
        let (namespace, in_platform) = (&object.namespace, shelves.is_platform(&object.namespace));
        for name in named(&object.annotations) {
            if in_platform && links.iter().any(|link| *link.name == *name) {
                continue;
            }
            let copy = || shelves.get(namespace, &copies.get(name)?.name);
            let entry = shelves.get(namespace, name).or_else(copy);
            links.push(entry.map_or_else(|| missing(namespace, name), |it| it.link.clone()));
        }
        Chain::from_links(links, roster)
    }

    fn load(&self, source: &Source) -> Result<Arc<Policy>, Error> {
        self.check(source)?;
        let policy = Policy::load(&self.sandbox, source)?;
        Ok(Arc::new(match self.is_platform(&source.namespace) {
            true => policy.for_platform(),
            false => policy,
        }))
    }

    /// All that is held of a policy that is not loaded, which must be little whatever its file holds.
    fn describe(&self, source: &Source) -> (Link, Weight) {
        let mut config = source.config().unwrap_or_else(|_| salvage(source));
        let weight = Weight::estimate(source, &config.settings.take(), self.sandbox.limits());
        if !self.is_platform(&source.namespace) {
            (config.selector, config.namespace_selector) = (None, None);
        }
        (config.builtin).take_if(|name| runwarden_policies::find(name).is_none());
        let mut link = Link::new(&source.name, Arc::new(config), Readiness::Loading);
        link.namespace = Some(source.namespace.as_str().into());
        (link, weight)
    }
}

fn awaited(shelves: &mut Shelves, ticket: Ticket) -> Option<Ticket> {
    shelves.current(&ticket)?.link.awaited_until = Some(Instant::now() + TAKING_OUT);
    Some(ticket)
}

fn place_of_copy(copy: &Source) -> Place {
    let text = (copy.data.iter()).flat_map(|(key, text)| [key.as_bytes(), text.as_bytes()]);
    let binary = (copy.binary_data.iter()).flat_map(|(key, bytes)| [key.as_bytes(), bytes]);
    let name = format!("{}/{}", copy.name, digest(text.chain(binary)));
    Place::new(&copy.namespace, &name)
}

/// A platform policy's place in `object`'s chain, if its selectors give it one.
fn select(link: &Link, object: &Object) -> Option<Link> {
    match link.config.chooses(object) {
        Some(chosen) => chosen.then(|| link.clone()),
        // Leaving it out could lose a refusal, and asking it could grant what is meant for others.
        None => Some(Link::new(
            &link.name,
            link.config.clone(),
            Readiness::Unusable(format!(
                "it has a namespaceSelector, and the labels of namespace {} cannot be read",
                object.namespace
            )),
        )),
    }
}

fn readiness(source: &Source, loaded: &Result<Arc<Policy>, Error>) -> Readiness {
    let (namespace, name) = (&source.namespace, &source.name);
    match loaded {
        Ok(policy) => Readiness::Ready(policy.clone()),
        Err(error) if error.is_transient() => Readiness::Loading,
        Err(error) => Readiness::Unusable(format!(
            "its ConfigMap {namespace}/{name} is invalid: {error}"
        )),
    }
}

fn missing(namespace: &str, name: &str) -> Link {
    let why = format!(
        "it is missing: namespace {namespace} has no ConfigMap of that name labelled {}=true; \
         create it, or take the name out of {POLICIES}",
        super::LABEL
    );
    Link::new(name, Arc::default(), Readiness::Unusable(why))
}
