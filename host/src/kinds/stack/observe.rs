//! Moves a Stack's queue along, and tells the lifecycle how things stand.

use kube::ResourceExt;
use runwarden_sdk::{Dependency, Phase, Plan};

use super::commits::Followed;
use super::ending::Ending;
use super::home::Site;
use super::inputs::Resolved;
use super::launch::Launch;
use super::poll::COMMIT;
use super::vault::Vault;
use super::{Pass, Snag, quota, runs, unless_blocked};
use crate::api::stack::JobStep;
use crate::cluster::{Cause, Error};
use crate::lifecycle::{Condition, DriftCheck, InputDigests, Observation, Reason};
use crate::runner::input::Work;

/// The inputs, and their digests if those are known although a run cannot be made from them yet.
struct Current {
    resolved: Result<Resolved, Condition>,
    digests: Option<InputDigests>,
}

impl Pass<'_> {
    pub(super) async fn observe(&mut self) -> Result<Observation, Error> {
        self.locate().await?;
        self.read_runs().await?;
        self.admit_runs().await?;
        self.settle().await?;
        let tidied = self.tidy().await;
        self.put_up_with(tidied).await?;
        if self.spec().suspend {
            self.forget_occasion();
            let suspended = Condition::stalled(Reason::Suspended, "The Stack is suspended.");
            return Ok(Observation::unknown(suspended.with_exit()));
        }
        let (state, vault) = match unless_blocked(self.read_state().await)? {
            Ok(read) => read,
            Err(why) => return Ok(Observation::unknown(why)),
        };
        let successor = match self.claim_state() {
            Ok(successor) => successor,
            Err(why) => return self.stand_back(why).await,
        };
        self.has_successor = successor.is_some();
        let Current { resolved, digests } = self.current_inputs().await?;
        if let Some(why) = self.read_for_deletion(resolved.as_ref()).await? {
            return Ok(Observation::unknown(why));
        }
        if let Some(digests) = &digests {
            self.supersede_stale_plans(&digests.digest()).await?;
        }
        self.advance(resolved.as_ref(), vault.as_ref()).await?;

        let dependents = self.jobs.watched.graph.lock().dependents(&self.handle.key);
        let (dependencies, spec) = (self.dependencies(), self.spec());
        let drift = spec
            .drift_every()
            .map_or(DriftCheck::None, DriftCheck::Every);
        let not_startable = match &resolved {
            Ok(_) => self.unfit_for_teardown().await?,
            Err(why) => Some(why.clone()),
        };
        Ok(Observation {
            inputs: digests,
            first_inputs_want_run: true,
            degraded: self.degraded.clone().or(not_startable.clone()),
            hindrance: self.hindrance.clone(),
            not_startable,
            state,
            runs: self.observed_runs(),
            head: self.head().map(ResourceExt::name_any),
            plan: self.plan_under_review().await?,
            tracked_vanished: self.tracked_is_gone(),
            searched: true,
            drift,
            dependents,
            dependencies,
            successor,
            rescued_state: self.rescued_state(),
            state_stays: vault.is_none(),
            ..Observation::default()
        })
    }

    /// A Stack whose state is another's starts no run. It only looks whether that is still so.
    async fn stand_back(&mut self, why: Condition) -> Result<Observation, Error> {
        for index in 0..self.runs.len() {
            let run = &self.runs[index];
            let is_planned = runs::jobs(run).next().is_some() || self.is_ours(run);
            if is_planned && runs::is_waiting(run) {
                self.move_run(index, Phase::Superseded).await?;
            }
        }
        if self.spec().backend.is_none() || self.handle.is_deleting() {
            return Ok(Observation::foreign(why));
        }
        let obstacle = match self.current_inputs().await?.resolved {
            Ok(resolved) => self.read_in_a_job(&resolved, None).await?,
            Err(why) => Some(why),
        };
        let known = self.handle.status.state.as_ref();
        if known.is_some_and(|known| known.backend == self.backend_digest()) {
            return Ok(Observation::foreign(why));
        }
        let reading =
            Condition::reconciling(Reason::RunInProgress, "A Job is reading the new backend.");
        let unreadable = self.read_failure().map(|why| {
            Condition::stalled(
                Reason::StateUnreadable,
                format!("The new backend cannot be read: {why}"),
            )
        });
        Ok(Observation::foreign(
            obstacle.or(unreadable).unwrap_or(reading),
        ))
    }

    /// The inputs, with a git source as the commit or the checkout to run.
    async fn current_inputs(&mut self) -> Result<Current, Error> {
        let mut resolved = match unless_blocked(self.followed_inputs().await)? {
            Ok(resolved) => resolved,
            Err(why) => {
                return Ok(Current {
                    resolved: Err(why),
                    digests: None,
                });
            }
        };
        let fixed = unless_blocked(self.fix_commit(&mut resolved))?;
        // A plan from another reference is stale before the new one's commit is known.
        let has_moved = self.handle.status.source.reference.is_some();
        Ok(Current {
            digests: (fixed.is_ok() || has_moved).then(|| resolved.digests.clone()),
            resolved: fixed.map(|()| resolved),
        })
    }

    /// The inputs, with a git source still as its reference, which is looked up if that is due.
    async fn followed_inputs(&mut self) -> Result<Resolved, Snag> {
        self.refuse_cycle()?;
        let mut resolved = self.resolve().await?;
        if self.handle.is_deleting() {
            self.recall_checkout(&mut resolved).await?;
        }
        if let Some(remote) = self.poll(&resolved).await
            && self.handle.status.job.is_none()
            && (self.next_run().is_none()
                || self.awaits_a_look()
                || self.commit(&remote.digest()).is_none())
        {
            let launch = Launch {
                subject: remote.digest(),
                work: Work::Poll(remote),
                surroundings: resolved.surroundings.clone(),
                run: None,
                vault: None,
            };
            let launched = unless_blocked(self.launch(launch).await)?;
            // Waiting for a slot in which to look is no reason to be unready.
            if let Some(why) = launched.err().filter(|_| !self.waits_for_slot) {
                self.degrade(why);
            }
        }
        Ok(resolved)
    }

    /// Does what needs no judgement. Copies are kept first, so that no apply gets ahead of them.
    async fn advance(
        &mut self,
        resolved: Result<&Resolved, &Condition>,
        vault: Option<&Vault>,
    ) -> Result<(), Error> {
        if !self.handle.is_deleting() {
            let published = self.publish_outputs(resolved.ok(), vault).await;
            self.put_up_with(published).await?;
            if let Ok(resolved) = resolved {
                let kept = self.keep_inputs(resolved).await;
                self.put_up_with(kept).await?;
            }
        }
        if self.handle.status.job.is_none() && !self.awaits_a_look() {
            self.start_next_run(resolved, vault).await?;
        }
        Ok(())
    }

    async fn put_up_with(&mut self, result: Result<(), Error>) -> Result<(), Error> {
        let why = match result {
            Err(Error::Stale) | Ok(()) => return result,
            Err(refusal) if quota::is_exceeded(&refusal) => self.give_way(&refusal).await?,
            Err(error) => error.condition(),
        };
        self.degrade(why);
        Ok(())
    }

    /// The lifecycle replaces its own stale plans. A person's is no more fit to be applied.
    async fn supersede_stale_plans(&mut self, current: &str) -> Result<(), Error> {
        let unclaimed = self.handle.status.job.clone();
        let unclaimed = unclaimed.filter(|job| job.step == JobStep::Apply && job.pod.is_none());
        if let Some(job) = unclaimed
            && let Some(index) = job.run.as_ref().and_then(|run| self.find_run(run))
            && runs::is_stale(&self.runs[index], current)
        {
            self.abort(job, Ending::Withdrawn).await?;
        }
        for index in 0..self.runs.len() {
            let run = &self.runs[index];
            if runs::is_waiting(run) && runs::is_stale(run, current) && !self.is_ours(run) {
                self.move_run(index, Phase::Superseded).await?;
            }
        }
        Ok(())
    }

    /// One that has yet to deal with this Stack's commit is not ready, whatever its conditions say.
    fn dependencies(&self) -> Vec<Dependency> {
        let (key, watched) = (&self.handle.key, &self.jobs.watched);
        let graph = watched.graph.lock();
        let mut dependencies = graph.dependencies(key, &self.spec().dependencies());
        let Some(ours) = Followed::of(
            self.handle.object(),
            self.handle.status.source.commit.as_ref(),
        ) else {
            return dependencies;
        };
        let (mut commits, mut woken) = (watched.commits.lock(), Vec::new());
        commits.is_at(key, &ours.commit);
        let is_wanted =
            !self.handle.is_deleting() && !self.handle.memory().has_handled(COMMIT, &ours.commit);
        for dependency in dependencies.iter_mut().filter(|_| is_wanted) {
            let theirs = graph.followed(key, &dependency.name);
            if theirs.is_some_and(|theirs| commits.must_wait((key, &ours), theirs, &mut woken)) {
                dependency.ready = Some(false);
            }
        }
        woken
            .iter()
            .for_each(|stack| self.jobs.cluster.queue.requeue(stack, Cause::Progress));
        dependencies
    }

    async fn plan_under_review(&mut self) -> Result<Option<Plan>, Error> {
        let earlier = self.memo.plan.take();
        let head = self
            .head()
            .filter(|run| runs::phase(run) == Phase::AwaitingConfirmation);
        let Some((run, job)) = head.and_then(|run| Some((run, runs::jobs(run).next()?))) else {
            return Ok(None);
        };
        let digest = job.digest.clone().unwrap_or_default();
        let plan = match earlier {
            Some((known, plan)) if known == digest => Some(plan),
            _ => self
                .bundle(run, job)
                .await?
                .and_then(|bundle| bundle.summary),
        };
        self.memo.plan = plan.clone().map(|plan| (digest, plan));
        Ok(plan)
    }

    fn refuse_cycle(&self) -> Result<(), Condition> {
        let cycle = self.jobs.watched.graph.lock().cycle(&self.handle.key);
        cycle
            .filter(|_| !self.handle.is_deleting())
            .map_or(Ok(()), |cycle| {
                let message = format!("These Stacks depend on each other: {}.", cycle.join(" -> "));
                Err(Condition::stalled(Reason::DependencyCycle, message).with_exit())
            })
    }

    async fn unfit_for_teardown(&mut self) -> Result<Option<Condition>, Error> {
        let destroys = self.spec().deletion_policy == crate::api::stack::DeletionPolicy::Destroy;
        if !(self.teardown && destroys) {
            return Ok(None);
        }
        Ok(unless_blocked(self.identity(Site::Home).await)?.err())
    }

    /// A Run that was deleted is not gone until its Job has ended.
    fn tracked_is_gone(&self) -> bool {
        let at_work = self
            .handle
            .status
            .job
            .as_ref()
            .and_then(|job| job.run.as_ref());
        let tracked = self.handle.memory().tracked.as_ref();
        tracked.is_some_and(|run| self.find_run(&run.id).is_none() && at_work != Some(&run.id))
    }
}
