//! Turns a git branch or tag into the commit to run, and notices when that changes.

use std::time::{Duration, Instant};

use anyhow::Context;
use kube::ResourceExt;
use runwarden_sdk::Trigger;
use tokio::sync::oneshot::{self, error::TryRecvError};

use super::inputs::Resolved;
use super::{Pass, Snag};
use crate::cluster::Cause;
use crate::lifecycle::errors::printable;
use crate::lifecycle::{Condition, Reason};
use crate::runner::git::{self, Reference, Repository};
use crate::runner::input::{Code, Remote};

/// The name of the input that is the commit.
pub const COMMIT: &str = "commit";

const EVERY_OVER_HTTP: Duration = Duration::from_secs(60);
const EVERY_IN_A_JOB: Duration = Duration::from_secs(600);
const AFTER_FAILURE: Duration = Duration::from_secs(60);
/// How long a pass waits for a look that something depends on. A silent server must not hold workers.
const PATIENCE: Duration = Duration::from_secs(1);
/// A look that was made for a Job serves it at least this long, or a short interval would starve it.
const SERVES: Duration = Duration::from_secs(30);

/// The looks for a new commit of one reference.
pub struct Poll {
    reference: String,
    /// When the last began or ended.
    at: Instant,
    failure: Option<String>,
    /// The answer to a request that is under way.
    news: Option<oneshot::Receiver<Found>>,
    /// What the look that is under way, or else the last, was made for.
    occasion: Option<Occasion>,
    is_answered: bool,
}

/// A Run's name, and whether it is about to apply.
type Occasion = (String, bool);

/// A commit, or why there is none.
type Found = Result<String, String>;

/// The client that asks git servers.
pub fn client() -> anyhow::Result<reqwest::Client> {
    crate::http::builder()
        .build()
        .context("cannot prepare the client for git servers")
}

impl Pass<'_> {
    /// Looks for a new commit if it is time to. Returns the reference if that takes a Job.
    pub(super) async fn poll(&mut self, resolved: &Resolved) -> Option<Remote> {
        let Code::Git(remote) = &resolved.inputs.code else {
            self.memo.poll = None;
            return None;
        };
        let reference = remote.digest();
        if let Reference::Commit(id) = &remote.reference {
            self.note_poll(&reference, Ok(id.clone()));
            self.memo.poll = None;
            return None;
        }
        let in_a_job = self.polls_in_a_job();
        let is_first = self.last_poll(&reference).is_none();
        if is_first {
            self.memo.poll = Some(Poll::new(&reference));
        }
        self.take_news();

        let is_unknown = self.last_found(&reference).is_none();
        // A restart of the operator, or an edit, is no reason to start a Job for every Stack.
        let is_news = !in_a_job && (is_first || self.handle.cause == Cause::Edited);
        let is_asked = self.jobs.watched.commits.lock().is_asked(&self.handle.key);
        let is_urgent = is_unknown || is_news || is_asked || self.needs_a_look();
        let is_routine = self.occasion().is_none() && self.until_poll().is_zero();
        if is_urgent || is_routine {
            if in_a_job {
                return Some(remote.clone());
            }
            self.look(remote, is_urgent).await;
        }
        self.handle
            .requeue_after(self.until_poll().max(Duration::from_secs(1)));
        None
    }

    /// Whether the next Run's Job must wait for a look: the branch may have moved since the last.
    pub(super) fn awaits_a_look(&self) -> bool {
        let is_open = |poll: &Poll| !poll.is_answered || poll.failure.is_some();
        self.needs_a_look()
            || (self.occasion().is_some() && self.memo.poll.as_ref().is_some_and(is_open))
    }

    /// Whether the next Run's Job needs a look, and has had none or none lately.
    fn needs_a_look(&self) -> bool {
        let occasion = self.occasion();
        let is_unmade = |poll: &Poll| {
            let is_old = self.until_poll().is_zero()
                && (poll.failure.is_some() || poll.at.elapsed() > SERVES);
            poll.occasion != occasion || (poll.news.is_none() && (!poll.is_answered || is_old))
        };
        occasion.is_some() && self.memo.poll.as_ref().is_some_and(is_unmade)
    }

    /// Whatever look was made for the next Job no longer counts.
    pub(super) fn forget_occasion(&mut self) {
        if let Some(poll) = &mut self.memo.poll {
            poll.occasion = None;
        }
    }

    fn polls_in_a_job(&self) -> bool {
        let is_http = |url: &str| {
            Repository {
                url: url.to_owned(),
                ..Repository::default()
            }
            .is_http()
        };
        self.jobs.options.poll_git_in_jobs
            || !self
                .spec()
                .source
                .git
                .as_ref()
                .is_some_and(|git| is_http(&git.url))
    }

    /// Notes that a look begins now.
    pub(super) fn begin_look(&mut self) {
        let occasion = self.occasion();
        self.jobs
            .watched
            .commits
            .lock()
            .begin_look(&self.handle.key);
        if let Some(poll) = &mut self.memo.poll {
            (poll.at, poll.occasion, poll.is_answered) = (Instant::now(), occasion, false);
        }
    }

    /// Takes in what a look found.
    pub(super) fn note_poll(&mut self, reference: &str, found: Found) {
        let earlier = self
            .memo
            .poll
            .take()
            .filter(|poll| poll.reference == reference);
        self.memo.poll = Some(Poll {
            failure: found.as_ref().err().cloned(),
            occasion: earlier.and_then(|poll| poll.occasion),
            ..Poll::new(reference)
        });
        let Ok(commit) = found.map(|commit| printable(&commit, 64)) else {
            return;
        };
        let waiting = self
            .jobs
            .watched
            .commits
            .lock()
            .end_look(&self.handle.key, &commit);
        let source = &mut self.handle.status.source;
        (source.commit, source.reference) = (Some(commit), Some(reference.to_owned()));
        waiting
            .iter()
            .for_each(|stack| self.jobs.cluster.queue.requeue(stack, Cause::Progress));
    }

    /// Makes a git source the commit that it was last seen at.
    pub(super) fn fix_commit(&mut self, resolved: &mut Resolved) -> Result<(), Snag> {
        let Code::Git(remote) = &mut resolved.inputs.code else {
            return Ok(());
        };
        let reference = remote.digest();
        let poll = self.last_poll(&reference);
        let unavailable = poll.and_then(|poll| poll.failure.as_ref()).map(|why| {
            let why = printable(why, 400);
            let message = format!(
                "Cannot look for new commits: {}.",
                why.trim_end_matches('.')
            );
            Condition::stalled(Reason::SourceUnavailable, message)
        });
        let Some(commit) = self.commit(&reference) else {
            let looking =
                Condition::reconciling(Reason::FindingCommit, "Finding the commit to run.");
            return Err(unavailable.unwrap_or(looking).into());
        };
        self.degraded = self.degraded.take().or(unavailable);
        resolved.digests.insert(COMMIT, [&commit]);
        remote.reference = Reference::Commit(commit);
        Ok(())
    }

    pub(super) fn commit(&self, reference: &str) -> Option<String> {
        let source = &self.handle.status.source;
        (source.commit.clone()).filter(|_| source.reference.as_deref() == Some(reference))
    }

    /// The next Job, if it applies or a person has asked for its Run.
    fn occasion(&self) -> Option<Occasion> {
        let run = &self.runs[self
            .next_run()
            .filter(|_| self.handle.status.job.is_none())?];
        let (name, memory) = (run.name_any(), self.handle.memory());
        let approved = run.status.as_ref().is_some_and(|status| status.approved);
        let tracked = memory.tracked.as_ref().filter(|tracked| tracked.id == name);
        let trigger = tracked.map_or(memory.intent.as_ref().map(|it| it.want.trigger), |it| {
            it.trigger
        });
        let is_asked_for = !self.is_ours(run) || trigger == Some(Trigger::Requested);
        (approved || is_asked_for).then_some((name, approved))
    }

    /// Asks the server in a task of its own, which wakes the Stack if anything comes of it.
    async fn look(&mut self, remote: &Remote, is_urgent: bool) {
        let is_under_way = self
            .memo
            .poll
            .as_ref()
            .is_some_and(|poll| poll.news.is_some());
        if is_under_way
            && !(is_urgent && (self.handle.cause == Cause::Edited || self.needs_a_look()))
        {
            return;
        }
        let reference = remote.digest();
        let known = self.last_found(&reference).filter(|_| !is_urgent);
        self.begin_look();
        let (tell, mut news) = oneshot::channel();
        let (http, remote) = (self.jobs.http.clone(), remote.clone());
        let (cluster, key) = (self.jobs.cluster.clone(), self.handle.key.clone());
        tokio::spawn(async move {
            let (mut tell, repository, began) = (tell, remote.repository(), Instant::now());
            let found = tokio::select! {
                found = git::resolve(&http, &repository, &remote.reference) => found,
                () = tell.closed() => return,
            };
            let found = found.map_err(|error| error.to_string());
            let wakes = known.map_or(began.elapsed() > PATIENCE / 2, |known| known != found);
            if tell.send(found).is_ok() && wakes {
                cluster.queue.requeue(&key, Cause::Progress);
            }
        });
        let patience = if is_urgent { PATIENCE } else { Duration::ZERO };
        match (
            tokio::time::timeout(patience, &mut news).await,
            &mut self.memo.poll,
        ) {
            (Ok(Ok(found)), _) => self.note_poll(&reference, found),
            (_, Some(poll)) => poll.news = Some(news),
            (_, None) => {}
        }
    }

    fn take_news(&mut self) {
        let Some(poll) = &mut self.memo.poll else {
            return;
        };
        match poll.news.as_mut().map(oneshot::Receiver::try_recv) {
            Some(Ok(found)) => {
                let (reference, began) = (poll.reference.clone(), poll.at);
                self.note_poll(&reference, found);
                // The answer may have lain here for a whole interval.
                self.memo.poll.iter_mut().for_each(|poll| poll.at = began);
            }
            Some(Err(TryRecvError::Closed)) => poll.news = None,
            Some(Err(TryRecvError::Empty)) | None => {}
        }
    }

    fn last_poll(&self, reference: &str) -> Option<&Poll> {
        (self.memo.poll.as_ref()).filter(|poll| poll.reference == reference)
    }

    /// What came of the last look, unless status has lost it.
    fn last_found(&self, reference: &str) -> Option<Found> {
        match &self.last_poll(reference)?.failure {
            Some(why) => Some(Err(why.clone())),
            None => self.commit(reference).map(Ok),
        }
    }

    fn until_poll(&self) -> Duration {
        let Some(last) = &self.memo.poll else {
            return Duration::ZERO;
        };
        let git = self.spec().source.git.as_ref();
        let chosen = git.and_then(|git| {
            git.interval
                .as_ref()?
                .parse::<runwarden_sdk::time::Duration>()
                .ok()
        });
        let default = if self.polls_in_a_job() {
            EVERY_IN_A_JOB
        } else {
            EVERY_OVER_HTTP
        };
        let interval = chosen.map_or(default, Duration::from);
        let interval = last
            .failure
            .as_ref()
            .map_or(interval, |_| interval.min(AFTER_FAILURE));
        interval.saturating_sub(last.at.elapsed())
    }
}

impl Poll {
    fn new(reference: &str) -> Self {
        Self {
            reference: reference.to_owned(),
            at: Instant::now(),
            failure: None,
            news: None,
            occasion: None,
            is_answered: true,
        }
    }
}
