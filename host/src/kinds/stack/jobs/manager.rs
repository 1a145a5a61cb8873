//! Launches a Stack's next Job, and follows the one that is running.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::assist::assist;
use super::cleanup::{self, Spared};
use super::create::{self, CreateError, NewJob, Request};
use super::handover::Handover;
use super::monitor::{self, Progress};
use super::quota::{Quota, is_quota_exceeded};
use super::result::JobResult;
use super::sidecars::end_lingering;
use super::site::Site;
use super::slots::{JobId, Slots};
use super::{rbac, report};
use crate::api::stack::{ActiveJob, JobStep, Stack};
use crate::cluster::{Cause, Cluster, Error, Handle};
use crate::kinds::stack::error::{StepError, unless_blocked};
use crate::kinds::stack::inputs::{Listings, Poller, Resolved, backend};
use crate::kinds::stack::names;
use crate::kinds::stack::namespaces::Namespaces;
use crate::kinds::stack::options::Options;
use crate::kinds::stack::requests::{read_bundle, requeue};
use crate::kinds::stack::runs::RunQueue;
use crate::kinds::stack::state::{self, StateStore};
use crate::lifecycle::errors::{self, printable};
use crate::lifecycle::{Condition, Reason, Redactor};
use crate::runner::input::Work;
use crate::runner::store::{self, OUTCOME};

/// How long the result of a read Job stays valid, unless someone edits the Stack.
const READ_VALID_FOR: Duration = Duration::from_secs(300);
/// How long to wait after an unlock Job has failed before another may try.
const UNLOCK_PAUSE: Duration = Duration::from_secs(300);

/// Manages one Stack's Jobs during one reconcile.
pub struct Jobs<'a> {
    pub options: &'a Options,
    slots: &'a Mutex<Slots>,
    pub listings: &'a Mutex<Listings>,
    namespaces: &'a Namespaces,
    cache: &'a mut JobCache,
    /// Whether a Job could not be launched because all slots are taken.
    pub waits_for_slot: bool,
    /// Whether the Stack's last slot was spent on a poll. Its next Job then goes first in line.
    has_just_polled: bool,
}

/// What is remembered of a Stack's Jobs between reconciles.
#[derive(Default)]
pub struct JobCache {
    quota: Quota,
    /// The Jobs that the last cleanup spared.
    spared: Option<Spared>,
    handover: Handover,
    last_read: Option<LastRead>,
    unlock_failure: Option<(Instant, String)>,
    /// When and why the last Job that lists a commit failed.
    list_failure: Option<(Instant, String)>,
}

/// The last Job that only read the state.
struct LastRead {
    at: Instant,
    /// The digest of its inputs. It is cleared to have the state read again.
    inputs: String,
    failure: Option<String>,
}

/// A slot that is given back unless its Job gets created.
struct Reservation<'a> {
    slots: &'a Mutex<Slots>,
    cluster: &'a Cluster,
    job: Option<JobId>,
}

impl<'a> Jobs<'a> {
    pub fn new(
        options: &'a Options,
        slots: &'a Mutex<Slots>,
        listings: &'a Mutex<Listings>,
        namespaces: &'a Namespaces,
        cache: &'a mut JobCache,
    ) -> Self {
        Self {
            options,
            slots,
            listings,
            namespaces,
            cache,
            waits_for_slot: false,
            has_just_polled: false,
        }
    }

    /// Follows the running Job, and records its result if it has ended. `status.job` is then empty.
    ///
    /// Returns what keeps the Job from its work, if anything does.
    pub async fn follow(
        &mut self,
        handle: &mut Handle<Stack>,
        runs: &mut RunQueue,
        poller: &mut Poller<'_>,
    ) -> Result<Option<Condition>, Error> {
        let recovered = || create::recover(handle, runs);
        let Some(mut job) = handle.status.job.clone().or_else(recovered) else {
            return Ok(None);
        };
        let report = report::read(handle, &job).await?;
        job.pod = job.pod.or_else(|| report::claim(report.as_ref()?));
        handle.status.job = Some(job.clone());
        let mut began = report::has_begun(report.as_ref());
        let result = if let Some(outcome) = report.as_ref().and_then(|it| store::get(it, OUTCOME)) {
            JobResult::Reported(outcome)
        } else {
            let is_wanted = job.run.as_ref().is_none_or(|name| runs.wants_job(name));
            let result =
                match monitor::check(handle, &job, report.as_ref(), is_wanted, self.options).await?
                {
                    Progress::Ended(result) => result,
                    Progress::Running(stuck) => {
                        return assist(handle, runs, &job, report.as_ref())
                            .await
                            .map(|()| stuck);
                    }
                };
            report::close(handle, &job, report).await?;
            began &= matches!(result, JobResult::Lost { .. });
            result
        };
        let commit = result.outcome().and_then(|outcome| outcome.commit.clone());
        let found = result.failure().map(Err).or(commit.map(Ok));
        if let Some(found) = found.filter(|_| job.step == JobStep::Poll) {
            poller.record_job(handle, &job.subject, found);
        }
        self.finish(handle, runs, job, &result, began).await?;
        Ok(None)
    }

    /// Creates the Job, if there is room for one.
    ///
    /// A Job that cannot be created is recorded as failed, and its error is returned.
    pub async fn launch(
        &mut self,
        handle: &mut Handle<Stack>,
        runs: &mut RunQueue,
        request: Request<'_>,
    ) -> Result<Option<String>, StepError> {
        self.launch_with(handle, runs, request, |_| {}).await
    }

    /// Like [`Self::launch`]. Calls `on_begin` once there is room, and before any Pod can run.
    pub async fn launch_with(
        &mut self,
        handle: &mut Handle<Stack>,
        runs: &mut RunQueue,
        request: Request<'_>,
        on_begin: impl FnOnce(&Handle<Stack>),
    ) -> Result<Option<String>, StepError> {
        self.cache.quota.check(handle)?;
        let (cluster, teardown) = (handle.cluster.clone(), self.namespaces.teardown);
        let mut new = NewJob::new(handle, runs, &request, teardown, self.options);
        (self.cache.handover.launch(handle, &mut new, self.options)).await?;
        let is_handed_over = new.job.runs_in.is_some();
        let mut slot = Reservation {
            job: ((!is_handed_over).then(|| self.reserve(handle, &new.job))).transpose()?,
            slots: self.slots,
            cluster: &cluster,
        };
        let account = match new.job.teardown {
            true => self.teardown_account(handle).await?,
            false => rbac::account(handle, request.resolved.spec(handle), new.job.preview).await?,
        };
        let site = Site::read(handle, &new.job, account, &self.options.defaults).await?;
        (self.cache.spared.iter_mut()).for_each(|it| it.add(&new.job));
        let grant = match new.lend_state(handle).await {
            // The plan's objects may be what fills a quota, and the next reconcile deletes them.
            Err(_) if is_handed_over => return Err(Error::Stale.into()),
            Err(StepError::Cluster(refusal)) if refusal.is_lasting() => {
                return Err(self.cache.quota.pause(handle, &refusal).into());
            }
            lent => lent?,
        };
        let written = match new.write_input(handle, request.work, grant, &site).await {
            Err(_) if is_handed_over => return Err(Error::Stale.into()),
            Err(CreateError::Request(refusal)) if is_quota_exceeded(&refusal) => {
                return Err(self.make_room(handle, &refusal).await?.into());
            }
            // No Run has begun, so the next reconcile can try again.
            Err(CreateError::Request(error)) if !error.is_lasting() => return Err(error.into()),
            written => written,
        };

        on_begin(handle);
        handle.status.job = Some(new.job.clone());
        handle.save().await?;
        if let Some(index) = request.run {
            runs.update(handle, index, |it| new.begin(it)).await?;
        }
        let created = async { new.create(handle, &site, written?).await };
        match created.await {
            Ok(()) => slot.job = None,
            Err(_) if is_handed_over => self.withdraw(handle, runs, new.job).await?,
            Err(CreateError::Request(refusal)) if is_quota_exceeded(&refusal) => {
                self.withdraw(handle, runs, new.job).await?;
                return Err(self.make_room(handle, &refusal).await?.into());
            }
            Err(why) => {
                let text = format!("The Job could not be made: {why}.");
                let result = JobResult::Unstarted(errors::describe(&text, &Redactor::default()));
                let aborted = self.abort(handle, runs, new.job, &result).await?;
                return Ok(result.failure().filter(|_| aborted));
            }
        }
        Ok(None)
    }

    /// The service account of a Job in the Stack's state namespace.
    pub async fn teardown_account(&self, handle: &Handle<Stack>) -> Result<String, StepError> {
        rbac::teardown_account(handle, self.namespaces, self.options).await
    }

    /// Gives up a Job unless a Pod has claimed it. Its Run goes back into the queue.
    pub async fn withdraw(
        &mut self,
        handle: &mut Handle<Stack>,
        runs: &mut RunQueue,
        job: ActiveJob,
    ) -> Result<(), Error> {
        (self.abort(handle, runs, job, &JobResult::Withdrawn).await).map(drop)
    }

    /// Launches a Job that reads the state, unless one has done so recently. If the state has yet
    /// to be moved, the Job does that first. Returns what keeps the Job from starting.
    pub async fn read_state(
        &mut self,
        handle: &mut Handle<Stack>,
        runs: &mut RunQueue,
        resolved: &Resolved,
        store: Option<&StateStore>,
    ) -> Result<Option<Condition>, Error> {
        let inputs = resolved.digests.digest();
        if let Some(last) = &mut self.cache.last_read {
            if handle.cause == Cause::Edited {
                last.inputs.clear();
            }
            let left = READ_VALID_FOR.checked_sub(last.at.elapsed());
            if let Some(left) = left.filter(|_| last.inputs == inputs) {
                handle.requeue_after(left);
                return Ok(None);
            }
        }
        if handle.status.job.is_some() {
            return Ok(None);
        }
        self.cache.last_read = Some(LastRead {
            at: Instant::now(),
            inputs,
            failure: self.read_failure(),
        });
        let inputs = resolved.inputs.clone();
        let previous = handle.object().spec.previous_backend.as_ref();
        let work = match previous.filter(|_| state::needs_move(handle)) {
            Some(previous) => Work::Move {
                inputs,
                from: backend(previous.own()),
                workspace: previous.workspace.clone(),
            },
            None => Work::Read { inputs },
        };
        let request = Request::new(work, resolved, store);
        let launched = self.launch(handle, runs, request).await;
        if let (Err(_), Some(last)) = (&launched, &mut self.cache.last_read) {
            last.inputs.clear();
        }
        Ok(unless_blocked(launched)?.err())
    }

    /// Why the last read Job failed, if it did.
    pub fn read_failure(&self) -> Option<String> {
        self.cache.last_read.as_ref()?.failure.clone()
    }

    /// Why the last unlock Job failed, if it is too soon to try again.
    pub fn unlock_failure(&self) -> Option<&str> {
        let (at, why) = self.cache.unlock_failure.as_ref()?;
        (at.elapsed() < UNLOCK_PAUSE).then_some(why)
    }

    /// When and why the last list Job failed. After an edit, it is worth trying again.
    pub fn list_failure(&mut self, is_edited: bool) -> Option<(Instant, String)> {
        self.cache.list_failure.take_if(|_| is_edited);
        self.cache.list_failure.clone()
    }

    /// Deletes history because a ResourceQuota has refused a request. Returns the condition to report.
    pub async fn make_room(
        &mut self,
        handle: &Handle<Stack>,
        refusal: &Error,
    ) -> Result<Condition, Error> {
        self.cache.quota.make_room(handle, refusal).await
    }

    /// Deletes the Runs beyond the history limit, and whatever no Run or Job needs any more.
    pub async fn clean_up(
        &mut self,
        handle: &Handle<Stack>,
        runs: &mut RunQueue,
    ) -> Result<(), Error> {
        let chosen = (handle.object().spec.history_limit).and_then(|limit| limit.try_into().ok());
        let limit = chosen.unwrap_or(self.options.run_history.get().into());
        runs.delete_expired(handle, limit).await?;
        let waiting = self.cache.handover.waiting(handle, runs);
        let spared = Spared::of(&handle.status, runs, waiting);
        if !self.cache.spared.iter().any(|it| spared.covers(it)) {
            for namespace in self.namespaces.all() {
                cleanup::delete_jobs(&handle.cluster, namespace, handle.uid(), &spared).await?;
            }
        }
        let mut holding = self.slots.lock().jobs_of(&handle.key);
        holding.retain(|(_, name)| !spared.is_active(name));
        self.cache.spared = Some(spared);
        end_lingering(&handle.cluster, holding).await
    }

    fn reserve(&mut self, handle: &Handle<Stack>, job: &ActiveJob) -> Result<JobId, Condition> {
        let id = (names::job_namespace(&handle.key, job), job.name.clone());
        let mut slots = self.slots.lock();
        if self.has_just_polled {
            slots.put_first(&handle.key);
        }
        self.waits_for_slot = !slots.reserve(&id, &handle.key);
        if self.waits_for_slot {
            let cap = self.options.max_jobs;
            let message = format!("It waits for one of the {cap} Jobs that may run at once.");
            return Err(Condition::reconciling(Reason::RunInProgress, message));
        }
        Ok(id)
    }

    /// Ends a Job that no Pod has claimed. Returns `false`, and does nothing, if a Pod has.
    async fn abort(
        &mut self,
        handle: &mut Handle<Stack>,
        runs: &mut RunQueue,
        job: ActiveJob,
        result: &JobResult,
    ) -> Result<bool, Error> {
        let report = report::read(handle, &job).await?;
        // A create whose reply was lost may have succeeded.
        if report.as_ref().and_then(report::claim).is_some() {
            return Ok(false);
        }
        report::close(handle, &job, report).await?;
        self.finish(handle, runs, job, result, false).await?;
        Ok(true)
    }

    async fn finish(
        &mut self,
        handle: &mut Handle<Stack>,
        runs: &mut RunQueue,
        job: ActiveJob,
        result: &JobResult,
        began: bool,
    ) -> Result<(), Error> {
        self.has_just_polled = !job.step.runs_engine();
        self.cache.handover.end(&job, result.outcome());
        if job.step == JobStep::List {
            self.share_listing(handle, &job, result).await?;
        }
        match (job.step, result.failure(), &mut self.cache.last_read) {
            (JobStep::Unlock, Some(why), _) => {
                self.cache.unlock_failure = Some((Instant::now(), printable(&why, 400)));
            }
            (JobStep::Move, None, last) => *last = None,
            (JobStep::Read | JobStep::Move, why, Some(last)) => {
                last.failure = why.map(|why| printable(&why, 600))
            }
            _ => {}
        }
        result.record(handle, runs, job, began).await
    }

    /// Hands a list Job's result to the Stacks that wait for it.
    async fn share_listing(
        &mut self,
        handle: &Handle<Stack>,
        job: &ActiveJob,
        result: &JobResult,
    ) -> Result<(), Error> {
        let (cluster, namespace) = (&handle.cluster, names::job_namespace(&handle.key, job));
        let bundle = match result.outcome().filter(|it| it.error.is_none()) {
            Some(outcome) => read_bundle(cluster, &namespace, &job.name, &outcome.digest).await?,
            None => None,
        };
        self.cache.list_failure = result.failure().map(|why| (Instant::now(), why));
        let listed = bundle.map(|bundle| bundle.listing);
        let waiting = self.listings.lock().end(&handle.key, &job.subject, listed);
        requeue(cluster, waiting);
        Ok(())
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        if let Some(job) = &self.job {
            requeue(self.cluster, self.slots.lock().release(job));
        }
    }
}
