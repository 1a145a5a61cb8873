//! Divides a workspace's runs between the Workspace that manages it and the Module that runs in it.
//!
//! The Workspace keeps the runs that it has started. The Module has all the others, and the lock.
//! Both read this from each other's status, because not every server keeps a run's message.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::sync::watch::Sender;

use crate::cluster::{Cause, Change, Cluster, Key};
use crate::lifecycle::{Condition, Reason};

/// Longer than a broken watch waits before it starts again.
const LIST_TIMEOUT: Duration = Duration::from_secs(60);

/// The objects that have runs in each workspace, as the watches last showed them.
#[derive(Default)]
pub struct Occupants(Sender<Table>);

/// What an object is to its workspace.
#[derive(Clone, Debug, PartialEq)]
pub enum Occupant {
    /// A Module runs in it.
    Module,
    /// A Workspace manages it.
    Workspace(OwnRuns),
}

/// What a Workspace is doing that a Module must leave alone or wait for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct OwnRuns {
    /// The last run that it started.
    pub last: Option<String>,
    /// Whether it has asked for a run that it has not seen yet.
    pub is_starting: bool,
    /// Whether the workspace may lack some of its variables.
    pub is_syncing: bool,
}

/// Which of a workspace's runs are an object's to follow and to act on.
#[derive(Clone, Debug, Default)]
pub enum Share {
    /// It has the workspace to itself.
    #[default]
    All,
    /// Only those that it has started, because this Module runs there.
    Own(Key),
    /// All but those of this Workspace.
    AllBut(Key, OwnRuns),
}

#[derive(Default)]
struct Table {
    unlisted: BTreeSet<&'static str>,
    workspaces: BTreeMap<Key, String>,
    occupants: BTreeMap<(String, Key), Occupant>,
}

impl Occupants {
    /// Says that this kind is served, so that nothing is divided before its objects are listed.
    pub fn expect(&self, kind: &'static str) {
        self.0.send_modify(|table| _ = table.unlisted.insert(kind));
    }

    /// Records a change to an object, and requeues the others in its workspace. `read` gives that
    /// workspace's id, and what the object is to it.
    pub fn update<T: kube::Resource>(
        &self,
        cluster: &Cluster,
        kind: &'static str,
        change: &Change<'_, T>,
        read: impl FnOnce(&T) -> Option<(String, Occupant)>,
    ) {
        self.0.send_modify(|table| {
            let (key, now) = match *change {
                Change::Applied(object) => (Key::of(kind, object.meta()), read(object)),
                Change::Deleted { namespace, name } => (Key::new(kind, namespace, name), None),
                Change::Listed => return table.unlisted.retain(|it| *it != kind),
            };
            let before = table.replace(&key, now.clone());
            if before != now {
                for (workspace, _) in before.iter().chain(&now) {
                    let others = table.of(workspace).filter(|(other, _)| other.kind != kind);
                    others.for_each(|(other, _)| cluster.queue.requeue(other, Cause::Progress));
                }
            }
        });
    }

    /// The share of the object `own` in this workspace.
    pub async fn share(&self, own: &Key, workspace: &str) -> Result<Share, Condition> {
        let mut table = self.0.subscribe();
        let listed = table.wait_for(|table| table.unlisted.iter().all(|kind| *kind == own.kind));
        let Ok(Ok(table)) = tokio::time::timeout(LIST_TIMEOUT, listed).await else {
            let message = "Workspaces or Modules cannot be listed, so it is not known which object has this workspace's runs.";
            return Err(Condition::reconciling(Reason::KubernetesError, message));
        };
        let others = table.of(workspace).filter(|(key, _)| key.kind != own.kind);
        // A second Workspace has been refused, and does nothing.
        let idle = Occupant::Workspace(OwnRuns::default());
        Ok(
            match others.min_by_key(|(_, occupant)| **occupant == idle) {
                None => Share::All,
                Some((key, Occupant::Module)) => Share::Own(key.clone()),
                Some((key, Occupant::Workspace(runs))) => Share::AllBut(key.clone(), runs.clone()),
            },
        )
    }
}

impl Share {
    /// Whether a run that the object has not started is its to follow.
    pub fn covers(&self, run: &str) -> bool {
        match self {
            Self::All => true,
            Self::Own(_) => false,
            Self::AllBut(_, theirs) => !theirs.is_starting && theirs.last.as_deref() != Some(run),
        }
    }

    /// Whether the run is known to be the other object's.
    pub fn excludes(&self, run: &str) -> bool {
        match self {
            Self::AllBut(_, theirs) => theirs.last.as_deref() == Some(run),
            _ => !self.covers(run),
        }
    }
}

impl Table {
    fn replace(
        &mut self,
        key: &Key,
        now: Option<(String, Occupant)>,
    ) -> Option<(String, Occupant)> {
        let before = self.workspaces.remove(key).and_then(|workspace| {
            let ((workspace, _), occupant) =
                self.occupants.remove_entry(&(workspace, key.clone()))?;
            Some((workspace, occupant))
        });
        if let Some((workspace, occupant)) = now {
            self.workspaces.insert(key.clone(), workspace.clone());
            self.occupants.insert((workspace, key.clone()), occupant);
        }
        before
    }

    fn of(&self, workspace: &str) -> impl Iterator<Item = (&Key, &Occupant)> {
        let first = (workspace.to_owned(), Key::new("", "", ""));
        (self.occupants.range(first..))
            .take_while(move |((id, _), _)| id == workspace)
            .map(|((_, key), occupant)| (key, occupant))
    }
}
