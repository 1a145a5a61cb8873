//! Makes the writes that need no judgement: records finished Jobs, cleans up, publishes outputs,
//! keeps copies of the inputs, and launches the next Job.

use std::time::Duration;

use kube::ResourceExt;
use runwarden_sdk::{DeletionPolicy, Dependency, Phase};

use super::dependencies::COMMIT;
use super::error::{StepError, unless_blocked};
use super::inputs::{self, NextJob, Poller, Resolved, kept};
use super::jobs::{Jobs, Request, is_quota_exceeded};
use super::namespaces::Namespaces;
use super::options::Options;
use super::runs::{self, RunQueue};
use super::state::{self, StateCache, StateStore};
use super::watch::Watched;
use super::{deletion, dependencies, moving, outputs, previews, relevance};
use crate::api::Runnable;
use crate::api::run::Run;
use crate::api::stack::{JobStep, RecordedLock, Stack};
use crate::cluster::outputs::Receipt;
use crate::cluster::{Error, Handle};
use crate::lifecycle::{Condition, InputDigests, Reason, Remote};
use crate::runner::input::Work;

/// What a sync found out on its way. `observe` builds the observation from it.
#[derive(Default)]
pub struct Synced {
    /// Whether the state could be read, and is this Stack's.
    pub remote: Remote,
    pub runs: RunQueue,
    /// The digests of the inputs. They can be known even when no run can start.
    pub inputs: Option<InputDigests>,
    /// The commit among them, once it is known whether that matters.
    pub commit: Option<String>,
    /// Why no run can start.
    pub not_startable: Option<Condition>,
    /// The first error that stops nothing by itself.
    pub degraded: Option<Condition>,
    /// What keeps the next Run from its Job, or that Job from its work.
    pub hindrance: Option<Condition>,
    /// The state store's lock.
    pub lock: Option<RecordedLock>,
    /// The Runs that were planned from a version that a person has since replaced.
    pub outdated_plans: Vec<String>,
    /// A second Stack that waits for the state.
    pub successor: Option<String>,
    pub dependencies: Vec<Dependency>,
    /// Whether it is not yet known if a new commit matters.
    is_checking: bool,
}

/// One sync of one Stack. It calls the parts in the order that keeps the guarantees.
pub struct Syncer<'a> {
    pub handle: &'a mut Handle<Stack>,
    pub options: &'a Options,
    pub state: &'a mut StateCache,
    pub watched: &'a Watched,
    pub namespaces: &'a Namespaces,
    pub jobs: Jobs<'a>,
    pub poller: Poller<'a>,
    pub outputs: &'a mut Receipt,
    pub synced: Synced,
}

type Store<'a> = Option<&'a StateStore>;

impl Syncer<'_> {
    /// Syncs the Stack, and fills in [`Syncer::synced`].
    pub async fn run(&mut self) -> Result<(), Error> {
        let result = self.sync().await;
        if let Some(refusal) = result.as_ref().err().filter(|it| is_quota_exceeded(it)) {
            self.jobs.make_room(self.handle, refusal).await?;
        }
        self.synced.remote = result?;
        self.poller.finish();
        Ok(())
    }

    async fn sync(&mut self) -> Result<Remote, Error> {
        self.record_progress().await?;
        // A suspended Stack's store is opened too, so that a person can push a state to it.
        let store = unless_blocked(state::attach(self.handle, self.namespaces, self.state).await)?;
        if let Ok(Some(store)) = &store
            && let Some(moved) = state::has_left(self.handle, store).await?
        {
            self.watched.owners.lock().forget(&self.handle.key);
            return self
                .supersede_plans()
                .await
                .map(|()| Remote::Foreign(moved));
        }
        if self.handle.object().spec.suspend {
            self.poller.invalidate();
            let suspended = Condition::stalled(Reason::Suspended, "The Stack is suspended.");
            return Ok(Remote::Unknown(suspended.with_exit()));
        }
        let mut store = match store {
            Ok(store) => store,
            Err(why) => return Ok(Remote::Unknown(why)),
        };
        self.synced.lock = store.as_ref().and_then(StateStore::lock);
        if state::needs_move(self.handle) {
            return self.move_state(store.as_ref()).await;
        }
        if let Some(Err(why)) = store
            .as_ref()
            .map(|store| state::refresh(self.handle, store))
        {
            self.state.checked = None;
            return Ok(Remote::Unknown(why));
        }
        if let Some(lost) = state::mismatch(&self.handle.status) {
            self.synced.degraded = Some(lost);
        }
        let claimed = state::claim(self.handle, &mut self.watched.owners.lock());
        self.synced.successor = match claimed {
            Ok(successor) => successor,
            Err(why) => return self.wait_for_owner(why).await.map(Remote::Foreign),
        };
        // A Stack that has just become the owner must copy the state again.
        if state::needs_move(self.handle) {
            return self.move_state(store.as_ref()).await;
        }
        self.synced.runs.has_successor = self.synced.successor.is_some();
        if let Some(store) = &mut store {
            let runs = &mut self.synced.runs;
            let kept = state::look_after(self.handle, runs, store, self.state, self.options).await;
            match unless_blocked(kept) {
                Ok(kept) => self.degrade(kept.err()),
                Err(error) => self.tolerate(Err(error)).await?,
            }
            self.synced.outdated_plans = store.outdated_plans(&self.synced.runs);
        }
        state::annotate(self.handle).await?;

        let resolved = unless_blocked(self.resolve().await)?;
        if deletion::needs_read(self.handle) {
            let may_be_empty = deletion::may_be_empty(self.handle);
            let obstacle = self.read_state(resolved.as_ref(), None).await?;
            if may_be_empty {
                let obstacle = obstacle.or(self.synced.hindrance.take());
                let waiting = deletion::waiting(obstacle, self.jobs.read_failure());
                return Ok(Remote::Unknown(waiting));
            }
        }
        self.withdraw_stale_apply().await?;
        // Copies are kept before a Job is launched, so that no apply gets ahead of them.
        if !self.handle.is_deleting() {
            self.publish_and_keep(resolved.as_ref().ok(), store.as_ref())
                .await?;
        }
        self.launch_next_run(resolved.as_ref(), store.as_ref())
            .await?;

        self.synced.dependencies = {
            let (graph, commits) = (self.watched.graph.lock(), &self.watched.commits);
            dependencies::readiness(self.handle, &graph, &mut commits.lock())
        };
        let destroys = self.handle.object().deletion_policy() == DeletionPolicy::Destroy;
        self.synced.not_startable = match resolved {
            Ok(_) if self.namespaces.teardown && destroys => {
                unless_blocked(self.jobs.teardown_account(self.handle).await)?.err()
            }
            Ok(resolved) if self.synced.is_checking => relevance::delay(self.handle, &resolved),
            resolved => resolved.err(),
        };
        Ok(Remote::Present)
    }

    /// Reads the Runs, admits the new ones, records a Job that has ended, and cleans up.
    async fn record_progress(&mut self) -> Result<(), Error> {
        let (handle, runs) = (&mut *self.handle, &mut self.synced.runs);
        *runs = RunQueue::read(handle, self.namespaces).await?;
        runs.admit(handle, self.watched.new_runs(&handle.key))
            .await?;
        previews::end_unwanted(handle, runs, self.options).await?;
        let hindrance = self.jobs.follow(handle, runs, &mut self.poller).await?;
        self.synced.hindrance = previews::take_hindrance(handle, runs, hindrance).await?;
        let cleaned = self.jobs.clean_up(handle, runs).await;
        if cleaned.is_ok() {
            (self.watched).delete_orphans(&handle.cluster, &handle.key, Some(handle.uid()));
        }
        self.tolerate(cleaned).await
    }

    /// A Stack whose state is another's launches no Run. If its backend has changed, a Job reads the
    /// new one. Returns the condition to report.
    async fn wait_for_owner(&mut self, owned: Condition) -> Result<Condition, Error> {
        self.supersede_plans().await?;
        if self.handle.object().spec.backend.is_none() || self.handle.is_deleting() {
            return Ok(owned);
        }
        let resolved = unless_blocked(self.resolve().await)?;
        let obstacle = self.read_state(resolved.as_ref(), None).await?;
        if state::current(self.handle).is_some() {
            return Ok(owned);
        }
        let unreadable = self.jobs.read_failure().map(|why| {
            let message = format!("The new backend cannot be read: {why}");
            Condition::stalled(Reason::StateUnreadable, message)
        });
        let reading =
            Condition::reconciling(Reason::RunInProgress, "A Job is reading the new backend.");
        Ok(obstacle.or(unreadable).unwrap_or(reading))
    }

    /// Ends the waiting Runs of a Stack that has no state to apply them to.
    async fn supersede_plans(&mut self) -> Result<(), Error> {
        for index in 0..self.synced.runs.len() {
            let run = &self.synced.runs[index];
            let is_planned =
                run.jobs().next().is_some() || runs::is_ours(run, self.handle.memory());
            if is_planned && run.is_waiting() {
                (self.synced.runs.end(self.handle, index, Phase::Superseded)).await?;
            }
        }
        Ok(())
    }

    /// Has a Job bring the state from `previousBackend`.
    async fn move_state(&mut self, store: Store<'_>) -> Result<Remote, Error> {
        if moving::is_pointless(self.handle) {
            return Ok(Remote::Unknown(moving::waiting(None, None)));
        }
        let is_unshared =
            |store| state::check_unshared(self.handle, store, &self.watched.owners.lock());
        if let Some(Err(why)) = store.map(is_unshared) {
            return Ok(Remote::Unknown(why));
        }
        let resolved = unless_blocked(self.resolve().await)?;
        if let Some(lock) = store.and_then(|store| store.history.lock.as_ref()) {
            // The lifecycle must see the lock to release it.
            self.synced.not_startable = Some(moving::locked(lock));
            return Ok(Remote::Present);
        }
        let obstacle = self.read_state(resolved.as_ref(), store).await?;
        let obstacle = obstacle.or(self.synced.hindrance.take());
        let failure = (self.jobs.read_failure()).filter(|_| self.handle.status.job.is_none());
        Ok(Remote::Unknown(moving::waiting(obstacle, failure)))
    }

    /// Resolves the inputs, with a git source as the commit or the checkout to run.
    async fn resolve(&mut self) -> Result<Resolved, StepError> {
        dependencies::refuse_cycle(self.handle, &self.watched.graph.lock())?;
        let shared = &self.options.flux_namespaces;
        self.watched.flux.lock().follow(self.handle, shared);
        let mut resolved = inputs::resolve(self.handle, self.options).await?;
        self.poll(&resolved).await?;
        let pinned = self.poller.pin_commit(self.handle, &mut resolved);
        if pinned.is_ok() && resolved.inputs.code.reference().is_some() {
            let (handle, runs, jobs) = (&mut *self.handle, &mut self.synced.runs, &mut self.jobs);
            let obstacle = relevance::check(handle, runs, jobs, &resolved).await?;
            resolved
                .digests
                .insert(COMMIT, handle.status.source.input());
            self.synced.is_checking = handle.status.source.is_unchecked();
            self.degrade(obstacle);
        }
        // A plan from another git reference is stale even before the new one's commit is known.
        if pinned.is_ok() || self.handle.status.source.reference.is_some() {
            self.synced.inputs = Some(resolved.digests.clone());
        }
        self.degrade(pinned?);
        self.synced.commit = resolved.commit(&self.handle.status.source);
        Ok(resolved)
    }

    /// Polls git if that is due. A Job that polls does not overtake a Run that could start.
    async fn poll(&mut self, resolved: &Resolved) -> Result<(), Error> {
        let (handle, runs, poller) = (&mut *self.handle, &mut self.synced.runs, &mut self.poller);
        let next = NextJob::of(handle, runs);
        let Some(remote) = (poller.poll(handle, &resolved.inputs.code, next.as_ref())).await else {
            return Ok(());
        };
        let reference = remote.digest();
        let run_could_start = (runs.next(handle)).is_some_and(|it| !runs[it].is_preview())
            && !poller.blocks(handle, next.as_ref())
            && handle.status.source.commit_of(&reference).is_some();
        if handle.status.job.is_some() {
            return Ok(());
        }
        if run_could_start {
            poller.pass_turn();
            return Ok(());
        }
        let request = Request::new(Work::Poll(remote), resolved, None);
        let begin = |handle: &Handle<Stack>| poller.begin(handle, next.as_ref());
        let launched = self.jobs.launch_with(handle, runs, request, begin).await;
        if launched.is_err() && !self.jobs.waits_for_slot {
            poller.pass_turn();
        }
        match unless_blocked(launched)? {
            Ok(None) => {}
            Ok(Some(why)) => poller.record_job(handle, &reference, Err(why)),
            // Waiting for a slot in which to poll does not make the Stack unready.
            Err(why) => self.degrade(Some(why).filter(|_| !self.jobs.waits_for_slot)),
        }
        Ok(())
    }

    /// Has a Job read the state. Returns what keeps the Job from starting.
    async fn read_state(
        &mut self,
        resolved: Result<&Resolved, &Condition>,
        store: Store<'_>,
    ) -> Result<Option<Condition>, Error> {
        let (handle, runs) = (&mut *self.handle, &mut self.synced.runs);
        match resolved {
            Ok(_) if store.is_some_and(|store| store.is_unmigrated) => Ok(None),
            Ok(resolved) => self.jobs.read_state(handle, runs, resolved, store).await,
            Err(why) => Ok(Some(why.clone())),
        }
    }

    /// Takes back the apply Job of a plan that is or may be stale, before a Pod can claim it. The
    /// Run goes back into the queue.
    async fn withdraw_stale_apply(&mut self) -> Result<(), Error> {
        let runs = &mut self.synced.runs;
        if let Some(current) = &self.synced.inputs
            && let Some(job) = self.handle.status.job.clone()
            && (job.step == JobStep::Apply && job.pod.is_none())
            && let Some(index) = job.run.as_ref().and_then(|run| runs.find(run))
            && (self.synced.is_checking || runs[index].is_stale(&current.digest()))
        {
            self.jobs.withdraw(self.handle, runs, job).await?;
            self.handle.requeue_after(Duration::ZERO);
        }
        Ok(())
    }

    /// Publishes the outputs and keeps copies of the inputs. A failure of either stops nothing.
    async fn publish_and_keep(
        &mut self,
        resolved: Option<&Resolved>,
        store: Store<'_>,
    ) -> Result<(), Error> {
        let published = self.publish_outputs(resolved, store).await;
        self.tolerate(published).await?;
        let Some(resolved) = resolved else {
            return Ok(());
        };
        let kept = kept::keep(self.handle, resolved, self.synced.runs.last_applied()).await;
        self.tolerate(kept).await
    }

    /// If the outputs and their report are both gone, a Job reads them again.
    async fn publish_outputs(
        &mut self,
        resolved: Option<&Resolved>,
        store: Store<'_>,
    ) -> Result<(), Error> {
        let are_published = outputs::publish(self.handle, &self.synced.runs, self.outputs).await?;
        let Some(resolved) = resolved.filter(|_| !are_published) else {
            return Ok(());
        };
        let obstacle = match self.synced.runs.next(self.handle) {
            None => self.read_state(Ok(resolved), store).await?,
            Some(_) => None,
        };
        let failure = self.jobs.read_failure().map(|why| {
            let message = format!("The outputs are gone, and the state cannot be read: {why}");
            Condition::stalled(Reason::StateUnreadable, message)
        });
        let message = "A Job is reading the outputs again.";
        let pending = Condition::reconciling(Reason::OutputsPending, message);
        self.degrade(failure.or(obstacle).or(Some(pending)));
        Ok(())
    }

    /// Launches the next Run's plan or apply. A Run that must wait gives the reason in its status.
    async fn launch_next_run(
        &mut self,
        resolved: Result<&Resolved, &Condition>,
        store: Store<'_>,
    ) -> Result<(), Error> {
        let (handle, runs) = (&mut *self.handle, &mut self.synced.runs);
        let needs_poll = (self.poller).blocks(handle, NextJob::of(handle, runs).as_ref());
        let is_free = handle.status.job.is_none() && !needs_poll && !self.synced.is_checking;
        let Some(index) = runs.next(handle).filter(|_| is_free) else {
            return previews::explain_wait(handle, runs).await;
        };
        if runs[index].is_preview() {
            return previews::launch(handle, runs, &mut self.jobs, index, store).await;
        }
        let why = match (resolved, &self.synced.lock) {
            (Err(why), _) => why.clone(),
            (Ok(resolved), _) if is_outdated(&runs[index], resolved) => {
                return runs.end(handle, index, Phase::Superseded).await;
            }
            // The lifecycle is about to supersede it.
            (Ok(resolved), _) if runs[index].is_stale(&resolved.digests.digest()) => return Ok(()),
            _ if self.synced.outdated_plans.contains(&runs[index].name_any()) => return Ok(()),
            (Ok(_), Some(RecordedLock { id, holder, .. })) => {
                let message = format!("It waits for the lock {id}, which {holder} holds.");
                Condition::reconciling(Reason::Locked, message)
            }
            (Ok(resolved), None) => {
                let request = Request::for_run(runs, index, resolved, store);
                match unless_blocked(self.jobs.launch(handle, runs, request).await)? {
                    Ok(_) => return Ok(()),
                    Err(why) => why,
                }
            }
        };
        let message = Some(why.message.clone());
        if !self.jobs.waits_for_slot {
            self.synced.hindrance = Some(why);
        }
        runs.update(handle, index, |it| it.message = message).await
    }

    /// Reports a failure in status and goes on. Only a changed object ends the reconcile.
    async fn tolerate(&mut self, result: Result<(), Error>) -> Result<(), Error> {
        let why = match result {
            Err(Error::Stale) | Ok(()) => return result,
            Err(error) if is_quota_exceeded(&error) => {
                self.jobs.make_room(self.handle, &error).await?
            }
            Err(error) => error.condition(),
        };
        self.degrade(Some(why));
        Ok(())
    }

    fn degrade(&mut self, why: Option<Condition>) {
        self.synced.degraded = self.synced.degraded.take().or(why);
    }
}

/// Whether the operator asked for this apply with inputs that changed while it was queued.
fn is_outdated(run: &Run, resolved: &Resolved) -> bool {
    let asked_with = run.annotations().get(runs::INPUTS);
    run.is_apply()
        && run.jobs().next().is_none()
        && asked_with.is_some_and(|digest| *digest != resolved.digests.digest())
}
