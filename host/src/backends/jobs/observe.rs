//! Moves a Stack's queue along, and tells the lifecycle how things stand.

use kube::ResourceExt;
use runwarden_sdk::{Phase, Plan};

use super::commit::reference_digest;
use super::home::Site;
use super::inputs::Resolved;
use super::launch::Launch;
use super::vault::Vault;
use super::{Pass, Snag, runs, unless_blocked};
use crate::cluster::Error;
use crate::lifecycle::{DriftCheck, Observation, Reason, Standing};
use crate::mutex::lock;
use crate::runner::order::Work;

impl Pass<'_> {
    pub(super) async fn observe(&mut self) -> Result<Observation, Error> {
        self.locate().await?;
        self.read_runs().await?;
        self.admit_runs().await?;
        self.settle().await?;
        let tidied = self.tidy().await;
        self.put_up_with(tidied)?;
        if self.spec().suspend {
            let suspended = Standing::stalled(Reason::Suspended, "The Stack is suspended.");
            return Ok(Observation::unknown(suspended.with_exit()));
        }
        if self.handle.is_deleting() && self.is_untouched() {
            return Ok(Observation::absent());
        }
        let (state, vault) = match unless_blocked(self.read_state().await)? {
            Ok(read) => read,
            Err(why) => return Ok(Observation::unknown(why)),
        };
        let resolved = unless_blocked(self.current_inputs().await)?;
        self.advance(resolved.as_ref(), vault.as_ref()).await?;

        let (key, spec) = (&self.handle.key, self.spec());
        let (dependents, dependencies) = {
            let graph = lock(&self.jobs.watched.graph);
            (
                graph.dependents(key),
                graph.dependencies(key, &spec.dependencies()),
            )
        };
        let drift = spec
            .drift_every()
            .map_or(DriftCheck::None, DriftCheck::Every);
        let not_startable = match &resolved {
            Ok(_) => self.unfit_for_teardown().await?,
            Err(why) => Some(why.clone()),
        };
        Ok(Observation {
            inputs: resolved.ok().map(|resolved| resolved.digests),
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
            ..Observation::default()
        })
    }

    /// The inputs, with a git source as the commit or the checkout to run.
    async fn current_inputs(&mut self) -> Result<Resolved, Snag> {
        self.refuse_cycle()?;
        let mut resolved = self.resolve().await?;
        if self.handle.is_deleting() {
            self.recall_checkout(&mut resolved).await?;
        }
        if let Some(remote) = self.poll(&resolved).await
            && self.handle.status.job.is_none()
            && (self.next_run().is_none() || self.commit(&reference_digest(&remote)).is_none())
        {
            let launch = Launch {
                subject: reference_digest(&remote),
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
        self.fix_commit(&mut resolved)?;
        Ok(resolved)
    }

    /// Does what needs no judgement. Copies are kept first, so that no apply gets ahead of them.
    async fn advance(
        &mut self,
        resolved: Result<&Resolved, &Standing>,
        vault: Option<&Vault>,
    ) -> Result<(), Error> {
        if !self.handle.is_deleting() {
            let published = self.publish_outputs().await;
            self.put_up_with(published)?;
        }
        if let Ok(resolved) = resolved {
            if !self.handle.is_deleting() {
                let kept = self.keep_inputs(resolved).await;
                self.put_up_with(kept)?;
            }
            self.supersede_stale_plan(resolved).await?;
        }
        if self.handle.status.job.is_none() {
            self.start_next_run(resolved, vault).await?;
        }
        Ok(())
    }

    fn put_up_with(&mut self, result: Result<(), Error>) -> Result<(), Error> {
        match result {
            Err(Error::Stale) | Ok(()) => result,
            Err(error) => {
                self.degrade(error.standing());
                Ok(())
            }
        }
    }

    /// The lifecycle replaces its own stale plans. A person's is no more fit to be approved.
    async fn supersede_stale_plan(&mut self, resolved: &Resolved) -> Result<(), Error> {
        let current = resolved.digests.digest();
        let stale = self.runs.iter().position(|run| {
            let planned_from = run
                .status
                .as_ref()
                .and_then(|status| status.input_digest.as_ref());
            runs::phase(run) == Phase::AwaitingConfirmation
                && !self.is_ours(run)
                && planned_from != Some(&current)
        });
        match stale {
            Some(index) => self.move_run(index, Phase::Superseded).await,
            None => Ok(()),
        }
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

    fn refuse_cycle(&self) -> Result<(), Standing> {
        let cycle = lock(&self.jobs.watched.graph).cycle(&self.handle.key);
        cycle
            .filter(|_| !self.handle.is_deleting())
            .map_or(Ok(()), |cycle| {
                let message = format!("These Stacks depend on each other: {}.", cycle.join(" -> "));
                Err(Standing::stalled(Reason::DependencyCycle, message).with_exit())
            })
    }

    async fn unfit_for_teardown(&mut self) -> Result<Option<Standing>, Error> {
        let destroys = self.spec().deletion_policy == crate::api::stack::DeletionPolicy::Destroy;
        if !(self.teardown && destroys) {
            return Ok(None);
        }
        Ok(unless_blocked(self.identity(Site::Home).await)?.err())
    }

    /// Whether no Job has ever been near a backend that the operator cannot look into itself.
    fn is_untouched(&self) -> bool {
        let (status, memory) = (&self.handle.status, self.handle.memory());
        self.spec().backend.is_some()
            && (status.state.is_none() && status.job.is_none())
            && (self.runs.is_empty() && memory.tracked.is_none() && memory.intent.is_none())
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
