//! Turns a git branch or tag into the commit to run, and notices when that changes.

use std::time::{Duration, Instant};

use anyhow::Context;
use tokio::sync::oneshot::{self, error::TryRecvError};

use super::inputs::Resolved;
use super::{Pass, Snag};
use crate::cluster::Cause;
use crate::lifecycle::errors::printable;
use crate::lifecycle::{Reason, Standing, digest};
use crate::runner::git::{self, Reference};
use crate::runner::order::{Code, Remote};

const EVERY_OVER_HTTP: Duration = Duration::from_secs(60);
const EVERY_IN_A_JOB: Duration = Duration::from_secs(600);
const AFTER_FAILURE: Duration = Duration::from_secs(60);

/// The last look for a new commit.
pub struct Poll {
    reference: String,
    at: Instant,
    failure: Option<String>,
    /// From a look that no pass waits for. It is closed if that finds nothing new.
    news: Option<oneshot::Receiver<Found>>,
}

/// A commit, or why there is none.
type Found = Result<String, String>;

/// The client that asks git servers.
pub fn client() -> anyhow::Result<reqwest::Client> {
    crate::backends::http::builder()
        .build()
        .context("cannot prepare the client for git servers")
}

/// What tells one followed reference from another.
pub fn reference_digest(remote: &Remote) -> String {
    digest([&remote.url, &remote.reference.to_string()])[..24].to_owned()
}

impl Pass<'_> {
    /// Looks for a new commit if it is time to. Returns the reference if that takes a Job.
    pub(super) async fn poll(&mut self, resolved: &Resolved) -> Option<Remote> {
        let Code::Git(remote) = &resolved.inputs.code else {
            return None;
        };
        let reference = reference_digest(remote);
        if let Reference::Commit(id) = &remote.reference {
            self.note_poll(&reference, Ok(id.clone()));
            return None;
        }
        let in_a_job = self.jobs.options.poll_git_in_jobs || !remote.repository().is_http();
        if in_a_job && self.memo.poll.is_none() && self.commit(&reference).is_some() {
            // A restart of the operator is no reason to start a Job for every Stack.
            self.memo.poll = Some(Poll::now(&reference, None));
        }
        self.take_news(&reference);
        let edited = self.handle.cause == Cause::Edited && !in_a_job;
        if edited || self.until_poll(&reference, in_a_job).is_zero() {
            if in_a_job {
                return Some(remote.clone());
            }
            let look = look(self.jobs.http.clone(), remote.clone());
            match self.last_found(&reference).filter(|_| !edited) {
                Some(known) => self.look_aside(look, known),
                None => self.note_poll(&reference, look.await),
            }
        }
        self.handle
            .wake_after(self.until_poll(&reference, in_a_job));
        None
    }

    /// Looks without holding a worker: a silent server would otherwise come to hold them all.
    fn look_aside(&mut self, look: impl Future<Output = Found> + Send + 'static, known: Found) {
        let Some(poll) = &mut self.memo.poll else {
            return;
        };
        poll.at = Instant::now();
        if poll.news.is_some() {
            return;
        }
        let (tell, news) = oneshot::channel();
        poll.news = Some(news);
        let (cluster, key) = (self.jobs.cluster.clone(), self.handle.key.clone());
        tokio::spawn(async move {
            let found = look.await;
            if found != known && tell.send(found).is_ok() {
                cluster.queue.wake(&key, Cause::Progress);
            }
        });
    }

    fn take_news(&mut self, reference: &str) {
        let poll = self.memo.poll.as_mut();
        let Some(poll) = poll.filter(|poll| poll.reference == reference) else {
            return;
        };
        match poll.news.as_mut().map(oneshot::Receiver::try_recv) {
            Some(Ok(found)) => self.note_poll(reference, found),
            Some(Err(TryRecvError::Closed)) => poll.news = None,
            Some(Err(TryRecvError::Empty)) | None => {}
        }
    }

    /// Takes in what a look found.
    pub(super) fn note_poll(&mut self, reference: &str, found: Found) {
        self.memo.poll = Some(Poll::now(reference, found.as_ref().err().cloned()));
        if let Ok(commit) = found {
            let source = &mut self.handle.status.source;
            source.commit = Some(printable(&commit, 64));
            source.reference = Some(reference.to_owned());
        }
    }

    /// Makes a git source the commit that it was last seen at.
    pub(super) fn fix_commit(&mut self, resolved: &mut Resolved) -> Result<(), Snag> {
        let Code::Git(remote) = &mut resolved.inputs.code else {
            return Ok(());
        };
        let reference = reference_digest(remote);
        let poll = self.last_poll(&reference);
        let unavailable = poll.and_then(|poll| poll.failure.as_ref()).map(|why| {
            let why = printable(why, 400);
            let message = format!(
                "Cannot look for new commits: {}.",
                why.trim_end_matches('.')
            );
            Standing::stalled(Reason::SourceUnavailable, message)
        });
        let Some(commit) = self.commit(&reference) else {
            let looking =
                Standing::reconciling(Reason::FindingCommit, "A Job is finding the commit to run.");
            return Err(unavailable.unwrap_or(looking).into());
        };
        self.degraded = self.degraded.take().or(unavailable);
        resolved.digests.insert("commit", [&commit]);
        remote.reference = Reference::Commit(commit);
        Ok(())
    }

    pub(super) fn commit(&self, reference: &str) -> Option<String> {
        let source = &self.handle.status.source;
        (source.commit.clone()).filter(|_| source.reference.as_deref() == Some(reference))
    }

    fn last_poll(&self, reference: &str) -> Option<&Poll> {
        (self.memo.poll.as_ref()).filter(|poll| poll.reference == reference)
    }

    /// What came of this process's last look, unless status has lost it.
    fn last_found(&self, reference: &str) -> Option<Found> {
        match &self.last_poll(reference)?.failure {
            Some(why) => Some(Err(why.clone())),
            None => self.commit(reference).map(Ok),
        }
    }

    fn until_poll(&self, reference: &str, in_a_job: bool) -> Duration {
        let (Some(last), Some(_)) = (self.last_poll(reference), self.last_found(reference)) else {
            return Duration::ZERO;
        };
        let git = self.spec().source.git.as_ref();
        let chosen = git.and_then(|git| {
            git.interval
                .as_ref()?
                .parse::<runwarden_sdk::time::Duration>()
                .ok()
        });
        let default = if in_a_job {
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
    fn now(reference: &str, failure: Option<String>) -> Self {
        Self {
            reference: reference.to_owned(),
            at: Instant::now(),
            failure,
            news: None,
        }
    }
}

async fn look(http: reqwest::Client, remote: Remote) -> Found {
    let found = git::resolve(&http, &remote.repository(), &remote.reference).await;
    found.map_err(|error| error.to_string())
}
