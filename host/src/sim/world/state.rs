//! The simulated state, with its lock.

use runwarden_sdk::time::{Duration, Timestamp, seconds};
use runwarden_sdk::{Kind, Lock, LockHolder};

use crate::sim::format::Holder;

/// How long HCP takes to count the resources of a Workspace's new state.
const PROCESSING: Duration = seconds(5);
/// How many resources the configuration has, unless the state began with more.
const CONFIGURED: u64 = 3;

#[derive(Clone, Debug)]
pub struct State {
    pub kind: Kind,
    /// Whether the state, and the workspace around it, exist.
    pub exists: bool,
    pub resources: u64,
    /// How many resources the configuration has.
    pub configured: u64,
    pub ever_applied: bool,
    /// When the count of resources becomes known, while it is not.
    pub processed_at: Option<Timestamp>,
    /// The index of the latest run that created something which the state does not record.
    pub unsaved: Option<usize>,
    pub lock: Option<Lock>,
    /// Whether the operator cannot find out what the state holds.
    pub unreadable: bool,
    /// The number and the time of the drift that no apply has repaired yet.
    pub drift: Option<(u32, Timestamp)>,
    locks_taken: u32,
}

impl State {
    pub fn new(kind: Kind, resources: Option<u64>) -> Self {
        let resources = resources.unwrap_or(if kind == Kind::Workspace {
            CONFIGURED
        } else {
            0
        });
        Self {
            kind,
            exists: true,
            resources,
            configured: resources.max(CONFIGURED),
            ever_applied: resources > 0,
            processed_at: None,
            unsaved: None,
            lock: None,
            unreadable: false,
            drift: None,
            locks_taken: 0,
        }
    }

    pub fn write(&mut self, resources: u64, now: Timestamp) {
        (self.resources, self.ever_applied) = (resources, true);
        self.processed_at = (self.kind != Kind::Stack).then(|| now + PROCESSING);
    }

    /// Takes the lock, with as much about its holder as the executor can tell.
    pub fn take_lock(&mut self, holder: Holder, now: Timestamp) {
        self.locks_taken += 1;
        let mut lock = Lock::default();
        lock.id = format!("lock-{}", self.locks_taken);
        lock.ours = holder == Holder::OwnPod;
        lock.alive = lock.ours.then_some(true);
        (lock.holder_kind, lock.since) = match (self.kind, holder) {
            (Kind::Workspace | Kind::Module, _) => (LockHolder::User, None),
            (_, Holder::OwnPod) => (LockHolder::Pod, Some(now)),
            _ => (LockHolder::Unknown, Some(now)),
        };
        lock.holder = match holder {
            Holder::User => "a user",
            Holder::Pod => "a pod",
            Holder::OwnPod => "our pod",
        }
        .into();
        self.lock = Some(lock);
    }
}
