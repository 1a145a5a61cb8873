//! Polls git for the commit that a branch or tag points to.

use std::time::{Duration, Instant};

use kube::ResourceExt;
use parking_lot::Mutex;
use runwarden_sdk::Trigger;
use tokio::sync::oneshot::{self, error::TryRecvError};

use super::repositories::{AFTER_FAILURE, Following, Found, Repositories};
use super::resolve::Resolved;
use crate::api::stack::Stack;
use crate::cluster::{Cause, Handle};
use crate::kinds::stack::dependencies::Commits;
use crate::kinds::stack::requests::requeue;
use crate::kinds::stack::runs::{self, RunQueue};
use crate::lifecycle::errors::printable;
use crate::lifecycle::{Condition, Reason};
use crate::runner::git::{self, Reference, Repository};
use crate::runner::input::{Artifact, Code, Remote};

const EVERY_OVER_HTTP: Duration = Duration::from_secs(60);
const EVERY_IN_A_JOB: Duration = Duration::from_secs(600);
/// How long a reconcile waits for an urgent poll. A silent server must not block the workers.
const URGENT_WAIT: Duration = Duration::from_secs(1);
/// A poll that was made for a Job stays valid this long, or a short interval would starve the Job.
const VALID_FOR_JOB: Duration = Duration::from_secs(30);

/// Polls one Stack's repository during one reconcile.
pub struct Poller<'a> {
    repositories: &'a Repositories,
    commits: &'a Mutex<Commits>,
    /// Whether the operator may not call git servers itself.
    only_in_jobs: bool,
    last: &'a mut Option<Poll>,
    following: &'a mut Option<Following>,
    /// Whether this reconcile has come to a branch or tag.
    follows: bool,
}

/// What is remembered of a Stack's polls between reconciles.
#[derive(Default)]
pub struct PollCache {
    last: Option<Poll>,
    /// The Stack's share in the periodic polls.
    following: Option<Following>,
}

/// The latest poll of one git reference.
struct Poll {
    reference: String,
    /// When it began or ended.
    at: Instant,
    failure: Option<String>,
    /// The answer to an HTTP request that is under way.
    pending: Option<oneshot::Receiver<Found>>,
    /// The Job that it was made for.
    made_for: Option<NextJob>,
    is_answered: bool,
}

/// A Run's next Job, which may start only after a fresh poll because the branch may have moved.
#[derive(Clone, PartialEq)]
pub struct NextJob {
    run: String,
    applies: bool,
}

impl<'a> Poller<'a> {
    pub fn new(
        repositories: &'a Repositories,
        commits: &'a Mutex<Commits>,
        only_in_jobs: bool,
        cache: &'a mut PollCache,
    ) -> Self {
        Self {
            repositories,
            commits,
            only_in_jobs,
            last: &mut cache.last,
            following: &mut cache.following,
            follows: false,
        }
    }

    /// Takes in the periodic polls, and polls over HTTP if the Stack cannot wait for the next.
    /// Returns the repository instead if a Job must poll it.
    pub async fn poll(
        &mut self,
        handle: &mut Handle<Stack>,
        code: &Code,
        next: Option<&NextJob>,
    ) -> Option<Remote> {
        let Code::Git(remote) = code else {
            *self.last = None;
            if let Code::Artifact(artifact) = code {
                self.take_artifact(handle, artifact, next);
            }
            return None;
        };
        let reference = remote.digest();
        if let Reference::Commit(id) = &remote.reference {
            self.record(handle, &reference, Ok(id.clone()));
            *self.last = None;
            return None;
        }
        let in_a_job = self.needs_a_job(handle);
        let is_first = self.last_of(&reference).is_none();
        if is_first {
            *self.last = Some(Poll::new(&reference));
        }
        let (stack, interval) = ((&handle.key, remote), self.interval(handle));
        let has_joined = (self.repositories).follow(self.following, stack, interval, in_a_job);
        self.follows = true;
        self.collect_answer(handle);
        self.collect_shared(handle);

        let is_unknown = self.last_found(handle, &reference).is_none();
        // New credentials begin a new interval, and may be replaced again before that ends.
        let is_overdue = has_joined && self.until_due(handle).is_zero();
        // A restart of the operator, or an edit, is no reason to start a Job for every Stack.
        let is_new = !in_a_job && (is_first || is_overdue || handle.cause == Cause::Edited);
        let is_asked = self.commits.lock().is_asked(&handle.key);
        let is_urgent = is_unknown || is_new || is_asked || self.is_needed(handle, next);
        if is_urgent && !in_a_job {
            self.request(handle, remote, next).await;
        }
        (self.following.iter()).for_each(|it| it.knows(self.last_found(handle, &reference)));
        if in_a_job && (is_urgent || (next.is_none() && self.is_its_turn(handle))) {
            return Some(remote.clone());
        }
        let until_due = self.until_due(handle);
        if next.is_some() || (in_a_job && !until_due.is_zero()) {
            handle.requeue_after(until_due.max(Duration::from_secs(1)));
        }
        None
    }

    /// Call this after a whole sync. A Stack that has polled no branch or tag in it, as when it is
    /// suspended or its spec is invalid, leaves the periodic polls.
    pub fn finish(&mut self) {
        self.following.take_if(|_| !self.follows);
    }

    /// Records what the Stack's own Job has found, and tells the Stacks that share its polls.
    pub fn record_job(&mut self, handle: &mut Handle<Stack>, reference: &str, found: Found) {
        if let Some((following, poll)) = self.following.as_ref().zip(self.last_of(reference)) {
            following.share(poll.at, &found);
        }
        self.record(handle, reference, found);
    }

    /// Leaves the periodic poll to another Stack, because this one launches no Job for it.
    pub fn pass_turn(&self) {
        self.following.iter().for_each(Following::end_turn);
    }

    /// Whether the next Job must still wait for a successful poll.
    pub fn blocks(&self, handle: &Handle<Stack>, next: Option<&NextJob>) -> bool {
        let is_open = |poll: &Poll| !poll.is_answered || poll.failure.is_some();
        self.is_needed(handle, next) || (next.is_some() && self.last.as_ref().is_some_and(is_open))
    }

    /// Makes the next Job wait for a new poll, even if one was made for it.
    pub fn invalidate(&mut self) {
        if let Some(poll) = self.last {
            poll.made_for = None;
        }
    }

    /// Records that a poll begins now.
    pub fn begin(&mut self, handle: &Handle<Stack>, next: Option<&NextJob>) {
        self.commits.lock().begin_poll(&handle.key);
        if let Some(poll) = self.last {
            (poll.at, poll.made_for, poll.is_answered) = (Instant::now(), next.cloned(), false);
        }
    }

    /// Records what a poll found.
    pub fn record(&mut self, handle: &mut Handle<Stack>, reference: &str, found: Found) {
        let earlier = self.last.take().filter(|poll| poll.reference == reference);
        *self.last = Some(Poll {
            failure: found.as_ref().err().cloned(),
            made_for: earlier.and_then(|poll| poll.made_for),
            ..Poll::new(reference)
        });
        let Ok(commit) = found.map(|commit| printable(&commit, 64)) else {
            return;
        };
        let waiting = self.commits.lock().end_poll(&handle.key, &commit);
        handle.status.source.found(reference, commit);
        requeue(&handle.cluster, waiting);
    }

    /// Replaces a git source's branch or tag with the commit that it was last seen at.
    ///
    /// Fails if no commit is known. If one is known but the last poll failed, returns that failure.
    pub fn pin_commit(
        &self,
        handle: &Handle<Stack>,
        resolved: &mut Resolved,
    ) -> Result<Option<Condition>, Condition> {
        let Some(reference) = resolved.inputs.code.reference() else {
            return Ok(None);
        };
        let poll = self.last_of(&reference);
        let unavailable = poll.and_then(|poll| poll.failure.as_ref()).map(|why| {
            let why = printable(why, 400);
            let why = why.trim_end_matches('.');
            let message = format!("Cannot look for new commits: {why}.");
            Condition::stalled(Reason::SourceUnavailable, message)
        });
        let Some(commit) = handle.status.source.commit_of(&reference) else {
            let polling =
                Condition::reconciling(Reason::FindingCommit, "Finding the commit to run.");
            return Err(unavailable.unwrap_or(polling));
        };
        if let Code::Git(remote) = &mut resolved.inputs.code {
            *remote = remote.at(commit);
        }
        Ok(unavailable)
    }

    /// Flux does the polling of its sources, so reading one counts as a poll.
    fn take_artifact(
        &mut self,
        handle: &mut Handle<Stack>,
        artifact: &Artifact,
        next: Option<&NextJob>,
    ) {
        let reference = Artifact::reference(&artifact.source);
        *self.last = Some(Poll::new(&reference));
        self.begin(handle, next);
        self.record(handle, &reference, Ok(artifact.id()));
        if let Some(why) = &artifact.failure {
            let why = format!("the {} says: {why}", artifact.source);
            self.record(handle, &reference, Err(why));
        }
    }

    /// Whether the next Job has had no poll of its own, or no recent one.
    fn is_needed(&self, handle: &Handle<Stack>, next: Option<&NextJob>) -> bool {
        let Some(poll) = self.last.as_ref().filter(|_| next.is_some()) else {
            return false;
        };
        let is_old = self.until_due(handle).is_zero()
            && (poll.failure.is_some() || poll.at.elapsed() > VALID_FOR_JOB);
        poll.made_for.as_ref() != next || (poll.pending.is_none() && (!poll.is_answered || is_old))
    }

    /// Whether a periodic poll in a Job is due, and no other Stack has one under way. A Stack whose
    /// last poll failed keeps no other waiting.
    fn is_its_turn(&self, handle: &Handle<Stack>) -> bool {
        if handle.status.job.is_some() || !self.until_due(handle).is_zero() {
            return false;
        }
        let has_failed = self.last.iter().any(|poll| poll.failure.is_some());
        let following = self.following.as_ref().filter(|_| !has_failed);
        let turn = following.map_or(Ok(()), Following::take_turn);
        // The other Stack may end its turn early, which requeues nobody.
        let wait = |left: &Duration| handle.requeue_after(AFTER_FAILURE.min(*left));
        turn.inspect_err(wait).is_ok()
    }

    fn needs_a_job(&self, handle: &Handle<Stack>) -> bool {
        let git = handle.object().spec.source.git.as_ref();
        let repository = git.map(|git| Repository {
            url: git.url.clone(),
            ..Repository::default()
        });
        self.only_in_jobs || !repository.is_some_and(|it| it.is_http())
    }

    /// Asks the server in a separate task, which requeues the Stack if the answer is late.
    async fn request(
        &mut self,
        handle: &mut Handle<Stack>,
        remote: &Remote,
        next: Option<&NextJob>,
    ) {
        // An answer that is under way may be from before the push that it was asked about.
        let is_asked = self.commits.lock().is_asked(&handle.key);
        let restarts = handle.cause == Cause::Edited || is_asked || self.is_needed(handle, next);
        if self.last.iter().any(|poll| poll.pending.is_some()) && !restarts {
            return;
        }
        let reference = remote.digest();
        self.begin(handle, next);
        let (mut sender, mut answer) = oneshot::channel();
        let (http, remote) = (self.repositories.http.clone(), remote.clone());
        let (cluster, key) = (handle.cluster.clone(), handle.key.clone());
        tokio::spawn(async move {
            let (repository, began) = (remote.repository(), Instant::now());
            let found = tokio::select! {
                found = git::resolve(&http, &repository, &remote.reference) => found,
                () = sender.closed() => return,
            };
            let found = found.map_err(|error| error.to_string());
            if sender.send(found).is_ok() && began.elapsed() > URGENT_WAIT / 2 {
                requeue(&cluster, [key]);
            }
        });
        if let Ok(Ok(found)) = tokio::time::timeout(URGENT_WAIT, &mut answer).await {
            self.record(handle, &reference, found);
        } else if let Some(poll) = self.last {
            poll.pending = Some(answer);
        }
    }

    fn collect_answer(&mut self, handle: &mut Handle<Stack>) {
        let Some(poll) = self.last else { return };
        match poll.pending.as_mut().map(oneshot::Receiver::try_recv) {
            Some(Ok(found)) => {
                let began = poll.at;
                self.record_late(handle, began, found);
            }
            Some(Err(TryRecvError::Closed)) => poll.pending = None,
            Some(Err(TryRecvError::Empty)) | None => {}
        }
    }

    /// Takes a periodic poll, unless the Stack has a newer one of its own or waits for one.
    fn collect_shared(&mut self, handle: &mut Handle<Stack>) {
        if let Some((began, found)) = self.following.as_ref().and_then(Following::take_answer)
            && (self.last.iter()).any(|own| own.pending.is_none() && own.at < began)
        {
            self.record_late(handle, began, found);
        }
    }

    /// Records an answer about the last poll's reference. It is as old as its question.
    fn record_late(&mut self, handle: &mut Handle<Stack>, began: Instant, found: Found) {
        if let Some(reference) = self.last.as_ref().map(|poll| poll.reference.clone()) {
            self.record(handle, &reference, found);
            self.last.iter_mut().for_each(|poll| poll.at = began);
        }
    }

    fn last_of(&self, reference: &str) -> Option<&Poll> {
        (self.last.as_ref()).filter(|poll| poll.reference == reference)
    }

    /// The result of the last poll, unless status has lost it.
    fn last_found(&self, handle: &Handle<Stack>, reference: &str) -> Option<Found> {
        match &self.last_of(reference)?.failure {
            Some(why) => Some(Err(why.clone())),
            None => handle.status.source.commit_of(reference).map(Ok),
        }
    }

    fn until_due(&self, handle: &Handle<Stack>) -> Duration {
        let Some(last) = &*self.last else {
            return Duration::ZERO;
        };
        let mut interval = self.interval(handle);
        if last.failure.is_some() {
            interval = interval.min(AFTER_FAILURE);
        }
        interval.saturating_sub(last.at.elapsed())
    }

    fn interval(&self, handle: &Handle<Stack>) -> Duration {
        let git = handle.object().spec.source.git.as_ref();
        match git.and_then(|git| git.interval.as_ref()?.parse().ok()) {
            Some(chosen) => runwarden_sdk::time::Duration::into(chosen),
            None if self.needs_a_job(handle) => EVERY_IN_A_JOB,
            None => EVERY_OVER_HTTP,
        }
    }
}

impl Poll {
    fn new(reference: &str) -> Self {
        Self {
            reference: reference.to_owned(),
            at: Instant::now(),
            failure: None,
            pending: None,
            made_for: None,
            is_answered: true,
        }
    }
}

impl NextJob {
    /// The next Job, if it applies or if a person asked for its Run. No other Job needs a fresh poll.
    pub fn of(handle: &Handle<Stack>, queue: &RunQueue) -> Option<Self> {
        let next = &queue[queue.next(handle).filter(|_| handle.status.job.is_none())?];
        let (run, applies, memory) = (next.name_any(), next.is_approved(), handle.memory());
        let trigger = match &memory.tracked {
            Some(tracked) if tracked.id == run => tracked.trigger,
            _ => memory.intent.as_ref().map(|it| it.want.trigger),
        };
        let is_requested = !runs::is_ours(next, memory) || trigger == Some(Trigger::Requested);
        ((applies || is_requested) && !next.is_preview()).then_some(Self { run, applies })
    }
}
