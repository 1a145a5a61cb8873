//! Shares the periodic polls of a repository among the Stacks that follow it with the same
//! credentials and interval. A Stack is requeued only if a poll has news for it.
//!
//! Over HTTP, a task asks the server for all of them. Otherwise the Stacks take turns to run a Job.
//! A tenant's image makes a Job's answer, so that is shared only within a namespace.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use crate::cluster::{Cluster, Key};
use crate::kinds::stack::requests::requeue;
use crate::lifecycle::digest;
use crate::runner::git::{self, Reference, Repository};
use crate::runner::input::Remote;

/// How soon a poll that has failed is repeated, if the interval is longer.
pub const AFTER_FAILURE: Duration = Duration::from_secs(60);

/// A commit, or why there is none.
pub type Found = Result<String, String>;

/// The repositories that Stacks follow.
pub struct Repositories {
    pub http: reqwest::Client,
    cluster: Arc<Cluster>,
    groups: Mutex<BTreeMap<String, Weak<Group>>>,
}

/// One Stack's place among those that share polls. Dropping it leaves them.
pub struct Following {
    stack: Key,
    group: Arc<Group>,
}

struct Group {
    id: String,
    interval: Duration,
    followers: Arc<Followers>,
    /// The Stack whose Job polls or has last polled, and since when.
    turn: Mutex<Option<(Key, Instant)>>,
    _task: Option<AbortOnDropHandle<()>>,
}

struct Followers {
    cluster: Arc<Cluster>,
    all: Mutex<BTreeMap<Key, Follower>>,
}

#[derive(Default)]
struct Follower {
    reference: Reference,
    /// What the Stack has last seen.
    known: Option<Found>,
    /// The latest shared poll and when it began, until the Stack takes it.
    answer: Option<(Instant, Found)>,
}

impl Repositories {
    pub fn new(http: reqwest::Client, cluster: Arc<Cluster>) -> Self {
        Self {
            http,
            cluster,
            groups: Mutex::default(),
        }
    }

    /// Has a Stack follow a reference, in place of whatever it has followed. Returns whether it is new
    /// to the Stacks that it now shares polls with.
    pub fn follow(
        &self,
        following: &mut Option<Following>,
        (stack, remote): (&Key, &Remote),
        interval: Duration,
        in_a_job: bool,
    ) -> bool {
        let own = in_a_job.then_some((&*stack.namespace, &remote.reference));
        let id = digest([json!([remote.url, remote.auth, interval.as_secs(), own]).to_string()]);
        following.take_if(|it| it.group.id != id);
        let has_joined = following.is_none();
        let following = following.get_or_insert_with(|| Following {
            stack: stack.clone(),
            group: self.group(id, interval, (!in_a_job).then(|| remote.repository())),
        });
        let mut all = following.group.followers.all.lock();
        let follower = all.entry(stack.clone()).or_default();
        if follower.reference != remote.reference {
            (follower.reference, follower.answer) = (remote.reference.clone(), None);
        }
        has_joined
    }

    fn group(&self, id: String, interval: Duration, over_http: Option<Repository>) -> Arc<Group> {
        let mut groups = self.groups.lock();
        if let Some(group) = groups.get(&id).and_then(Weak::upgrade) {
            return group;
        }
        let followers = Arc::new(Followers {
            cluster: self.cluster.clone(),
            all: Mutex::default(),
        });
        let polling = |it| followers.clone().poll(self.http.clone(), it, interval);
        let group = Arc::new(Group {
            _task: over_http.map(|it| AbortOnDropHandle::new(tokio::spawn(polling(it)))),
            id: id.clone(),
            interval,
            followers,
            turn: Mutex::default(),
        });
        groups.retain(|_, group| group.strong_count() > 0);
        groups.insert(id, Arc::downgrade(&group));
        group
    }
}

impl Following {
    /// The latest shared poll and when it began, unless the Stack has had it.
    pub fn take_answer(&self) -> Option<(Instant, Found)> {
        let mut all = self.group.followers.all.lock();
        all.get_mut(&self.stack)?.answer.take()
    }

    /// Says what the Stack has seen. A poll that finds anything else requeues it.
    pub fn knows(&self, found: Option<Found>) {
        if let Some(follower) = self.group.followers.all.lock().get_mut(&self.stack) {
            follower.known = found;
        }
    }

    /// Takes the turn to poll in a Job. If another Stack has it, returns how long that one may keep it.
    pub fn take_turn(&self) -> Result<(), Duration> {
        let mut turn = self.group.turn.lock();
        let others = turn.as_ref().filter(|(stack, _)| *stack != self.stack);
        match others.and_then(|(_, since)| self.group.interval.checked_sub(since.elapsed())) {
            Some(left) => return Err(left),
            None => *turn = Some((self.stack.clone(), Instant::now())),
        }
        Ok(())
    }

    /// Ends the Stack's turn, if it has it.
    pub fn end_turn(&self) {
        (self.group.turn.lock()).take_if(|(stack, _)| *stack == self.stack);
    }

    /// Passes on what the Stack's Job has found. A failure may be that Job's own, and only ends its turn.
    pub fn share(&self, began: Instant, found: &Found) {
        match found {
            Ok(_) => self.group.followers.tell(began, |_| found.clone()),
            Err(_) => self.end_turn(),
        }
    }
}

impl Drop for Following {
    fn drop(&mut self) {
        self.group.followers.all.lock().remove(&self.stack);
    }
}

impl Followers {
    async fn poll(self: Arc<Self>, http: reqwest::Client, repository: Repository, every: Duration) {
        let (every, mut began) = (every.max(Duration::from_secs(1)), Instant::now());
        loop {
            tokio::time::sleep(every.saturating_sub(began.elapsed()).min(AFTER_FAILURE)).await;
            let has_failed = |it: &Follower| matches!(it.known, Some(Err(_)));
            if began.elapsed() < every && !self.all.lock().values().any(has_failed) {
                continue;
            }
            began = Instant::now();
            let (listed, mut found) = (git::advertise(&http, &repository).await, BTreeMap::new());
            self.tell(began, |reference| {
                let find = || listed.as_ref().map_err(Clone::clone)?.find(reference);
                let found = found.entry(reference.to_string()).or_insert_with(find);
                found.clone().map_err(|error| error.to_string())
            });
        }
    }

    fn tell(&self, began: Instant, mut find: impl FnMut(&Reference) -> Found) {
        for (stack, follower) in self.all.lock().iter_mut() {
            let found = find(&follower.reference);
            if follower.known.as_ref() != Some(&found) {
                requeue(&self.cluster, [stack.clone()]);
            }
            follower.answer = Some((began, found));
        }
    }
}
