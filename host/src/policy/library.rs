//! Every policy that the operator knows of, and which of them bind to an object.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use runwarden_sdk::Object;

use super::chain::{Chain, Link, Readiness};
use super::{Config, Error, Policy, Sandbox, Source};
use crate::lifecycle::annotations::POLICIES;
use crate::mutex::lock;

/// How many policies restored from copies stay compiled between passes.
const MAX_RESTORED: usize = 16;

/// The policies of all namespaces. Share it between threads; no lock is held while one compiles.
pub struct Library {
    sandbox: Sandbox,
    platform: Option<String>,
    shelves: Mutex<Shelves>,
    restored: Mutex<VecDeque<(Source, Link)>>,
}

/// Stands for one change to a ConfigMap, so that a slow load cannot overwrite a later change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ticket {
    namespace: String,
    name: String,
    number: u64,
}

#[derive(Default)]
struct Shelves {
    /// By namespace, then by name.
    entries: BTreeMap<String, BTreeMap<String, Entry>>,
    tickets: u64,
}

struct Entry {
    ticket: u64,
    link: Link,
    copy: Option<Arc<[u8]>>,
    /// The version before an edit. It is never asked: this only keeps its module compiled, in case
    /// the edit was to the settings alone.
    _previous: Option<Arc<Policy>>,
}

/// The policies that an object with these annotations names, in order and each once.
pub fn named(annotations: &BTreeMap<String, String>) -> Vec<&str> {
    let list = annotations.get(POLICIES).map_or("", String::as_str);
    let mut names = Vec::new();
    for name in list.split(|c: char| c == ',' || c.is_whitespace()) {
        if !name.is_empty() && !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

impl Library {
    /// An empty library. Policies in the namespace `platform` bind by their selectors.
    pub fn new(sandbox: Sandbox, platform: Option<String>) -> Self {
        Self {
            sandbox,
            platform,
            shelves: Mutex::default(),
            restored: Mutex::default(),
        }
    }

    /// Notes that a policy is new or edited. It answers `wait` until the ticket is inserted.
    ///
    /// The old version does not stand in meanwhile: someone who tightens a policy and then deletes
    /// an object expects the new rule to apply. Only the steps and objects that the new version
    /// binds to wait.
    pub fn mark_loading(&self, source: &Source) -> Ticket {
        let (namespace, name) = (&source.namespace, &source.name);
        let link = loading(source);
        let mut shelves = lock(&self.shelves);
        shelves.tickets += 1;
        let number = shelves.tickets;
        let shelf = shelves.entries.entry(namespace.to_owned()).or_default();
        let entry = shelf.entry(name.to_owned()).or_insert_with(|| Entry {
            ticket: number,
            link: link.clone(),
            copy: None,
            _previous: None,
        });
        entry.ticket = number;
        let before = std::mem::replace(&mut entry.link, link);
        if let Readiness::Ready(policy) = before.readiness {
            entry._previous = Some(policy);
        }
        Ticket {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            number,
        }
    }

    /// Loads the policy that `ticket` stands for, unless it has changed again. Blocks while it
    /// compiles.
    ///
    /// An invalid policy is kept, and holds its steps. After an error that
    /// [is transient](Error::is_transient) it is still loading: try again with the same ticket.
    pub fn insert(&self, ticket: &Ticket, source: &Source) -> Result<(), Error> {
        let copy = source.to_bytes().ok().map(Arc::from);
        if !self.update(ticket, |entry| entry.copy = copy) {
            return Ok(());
        }
        let loaded = self.load(source);
        self.update(ticket, |entry| {
            entry.link.readiness = readiness(&loaded);
            entry._previous = None;
        });
        loaded.map(drop)
    }

    /// Forgets a policy. Objects that name it are held; a platform policy no longer binds.
    pub fn remove(&self, namespace: &str, name: &str) {
        let entries = &mut lock(&self.shelves).entries;
        if let Some(shelf) = entries.get_mut(namespace) {
            shelf.remove(name);
            if shelf.is_empty() {
                entries.remove(namespace);
            }
        }
    }

    /// Whether the policy is there, in whatever condition.
    pub fn contains(&self, namespace: &str, name: &str) -> bool {
        lock(&self.shelves).get(namespace, name).is_some()
    }

    /// What the policy was last loaded from, as [`Source::to_bytes`] writes it.
    pub fn copy(&self, namespace: &str, name: &str) -> Option<Arc<[u8]>> {
        lock(&self.shelves).get(namespace, name)?.copy.clone()
    }

    /// The policies that bind to `object`: the platform's by name, then those that it names.
    ///
    /// While the object is being deleted, one of `copies` stands in for a named policy that is
    /// gone. Only then can this block, to compile it, and only for the first object that needs it.
    pub fn chain(&self, object: &Object, copies: &[Source]) -> Chain {
        let names = named(&object.annotations);
        let (mut links, live) = {
            let shelves = lock(&self.shelves);
            let find = |name: &&str| Some(shelves.get(&object.namespace, name)?.link.clone());
            let live: Vec<_> = names.iter().map(find).collect();
            (self.platform_links(&shelves, object), live)
        };
        let in_platform = self.is_platform(&object.namespace);
        for (name, live) in names.into_iter().zip(live) {
            if in_platform && links.iter().any(|link| *link.name == *name) {
                continue;
            }
            let is_copy = |copy: &&Source| copy.namespace == object.namespace && copy.name == name;
            let copy = copies.iter().find(is_copy).filter(|_| object.is_deleting());
            let link = live.or_else(|| Some(self.restore(copy?)));
            links.push(link.unwrap_or_else(|| missing(&object.namespace, name)));
        }
        Chain::from_links(links)
    }

    fn platform_links(&self, shelves: &Shelves, object: &Object) -> Vec<Link> {
        let shelf = (self.platform.as_ref()).and_then(|namespace| shelves.entries.get(namespace));
        let entries = shelf.into_iter().flat_map(BTreeMap::values);
        entries.filter_map(|e| select(&e.link, object)).collect()
    }

    fn is_platform(&self, namespace: &str) -> bool {
        self.platform.as_deref() == Some(namespace)
    }

    fn load(&self, source: &Source) -> Result<Arc<Policy>, Error> {
        let config = source.config()?;
        let selects = config.selector.is_some() || config.namespace_selector.is_some();
        if selects && !self.is_platform(&source.namespace) {
            return Err(Error::SelectorOutsidePlatform);
        }
        Policy::load(&self.sandbox, source).map(Arc::new)
    }

    /// Changes the entry that `ticket` stands for, if it still does.
    fn update(&self, ticket: &Ticket, change: impl FnOnce(&mut Entry)) -> bool {
        let mut shelves = lock(&self.shelves);
        let shelf = shelves.entries.get_mut(&ticket.namespace);
        let entry = shelf.and_then(|shelf| shelf.get_mut(&ticket.name));
        let current = entry.filter(|entry| entry.ticket == ticket.number);
        current.map(change).is_some()
    }

    fn restore(&self, copy: &Source) -> Link {
        let mut restored = lock(&self.restored);
        if let Some((_, link)) = restored.iter().find(|(known, _)| known == copy) {
            return link.clone();
        }
        let mut link = loading(copy);
        restored.push_front((copy.clone(), link.clone()));
        drop(restored);

        link.readiness = readiness(&self.load(copy));
        let mut restored = lock(&self.restored);
        restored.retain(|(known, _)| known != copy);
        if !matches!(link.readiness, Readiness::Loading) {
            restored.push_front((copy.clone(), link.clone()));
            restored.truncate(MAX_RESTORED);
        }
        link
    }
}

impl Shelves {
    fn get(&self, namespace: &str, name: &str) -> Option<&Entry> {
        self.entries.get(namespace)?.get(name)
    }
}

/// A platform policy's place in `object`'s chain, if its selectors give it one.
fn select(link: &Link, object: &Object) -> Option<Link> {
    let Config {
        selector,
        namespace_selector,
        ..
    } = &*link.config;
    if selector
        .as_ref()
        .is_some_and(|s| !s.matches(&object.labels))
    {
        return None;
    }
    let namespace_selector = namespace_selector.as_ref().filter(|s| !s.is_empty());
    match (namespace_selector, &object.namespace_labels) {
        (None, _) => Some(link.clone()),
        (Some(selector), Some(labels)) => selector.matches(labels).then(|| link.clone()),
        // Leaving it out could lose a refusal, and asking it could grant what is meant for others.
        (Some(_), None) => Some(Link::new(
            &link.name,
            link.config.clone(),
            Readiness::Unusable(format!(
                "it has a namespaceSelector, and the labels of namespace {} cannot be read",
                object.namespace
            )),
        )),
    }
}

fn loading(source: &Source) -> Link {
    let config = Arc::new(source.config().unwrap_or_default());
    Link::new(&source.name, config, Readiness::Loading)
}

fn readiness(loaded: &Result<Arc<Policy>, Error>) -> Readiness {
    match loaded {
        Ok(policy) => Readiness::Ready(policy.clone()),
        Err(error) if error.is_transient() => Readiness::Loading,
        Err(error) => Readiness::Unusable(format!("it is invalid: {error}")),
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
