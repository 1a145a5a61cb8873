//! An in-memory index of kept copies: which exist, and which this process's objects use.

use std::collections::{BTreeMap, BTreeSet};

use kube::ResourceExt;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::{Change, Key};

/// Both the label that marks a copy and the finalizer that protects it.
pub const KEPT: &str = "runwarden.io/kept";
/// The start of every copy's name.
pub const PREFIX: &str = "runwarden-kept-";

/// The copies that exist, and those that this process knows to be in use.
#[derive(Default)]
pub struct KeptIndex {
    /// Names, by namespace.
    existing: Mutex<BTreeMap<String, BTreeSet<String>>>,
    /// Most objects use one copy, for which a set would take ten times the memory.
    used: Mutex<BTreeMap<Key, Vec<String>>>,
    /// Notified when a copy may have become unused.
    pub changed: Notify,
}

impl KeptIndex {
    /// Records a change to a Secret.
    pub fn on_change(&self, change: &Change<'_, impl ResourceExt>) {
        let mut existing = self.existing.lock();
        match *change {
            Change::Applied(copy) if is_copy(copy) => {
                let names = existing.entry(copy.namespace().unwrap_or_default());
                names.or_default().insert(copy.name_any());
                self.changed.notify_one();
            }
            Change::Deleted { namespace, name } => {
                if let Some(names) = existing.get_mut(namespace) {
                    names.remove(name);
                }
                existing.retain(|_, names| !names.is_empty());
            }
            _ => {}
        }
    }

    /// Adds to the copies that an object uses.
    pub fn add_used(&self, key: &Key, name: &str) {
        let mut used = self.used.lock();
        let names = used.entry(key.clone()).or_default();
        if !names.iter().any(|it| it == name) {
            names.push(name.to_owned());
        }
    }

    /// Replaces the copies that an object uses.
    pub fn set_used(&self, key: &Key, names: impl IntoIterator<Item = String>) {
        let mut names = Vec::from_iter(names);
        names.shrink_to_fit();
        let mut used = self.used.lock();
        if (used.remove(key).iter().flatten()).any(|it| !names.contains(it)) {
            self.changed.notify_one();
        }
        if !names.is_empty() {
            used.insert(key.clone(), names);
        }
    }

    /// The namespaces that have copies.
    pub fn namespaces(&self) -> Vec<String> {
        self.existing.lock().keys().cloned().collect()
    }

    /// The copies in a namespace that no object of this process uses.
    pub fn unused(&self, namespace: &str) -> BTreeSet<String> {
        let existing = self.existing.lock().get(namespace).cloned();
        let (mut names, used) = (existing.unwrap_or_default(), self.used.lock());
        let users = used.iter().filter(|(key, _)| *key.namespace == *namespace);
        for name in users.flat_map(|(_, names)| names) {
            names.remove(name);
        }
        names
    }
}

/// Whether a Secret is a kept copy.
pub fn is_copy(secret: &impl ResourceExt) -> bool {
    secret.name_any().starts_with(PREFIX) && secret.labels().contains_key(KEPT)
}
