//! Carries out what the lifecycle has decided.

use std::time::Duration;

use kube::ResourceExt;
use runwarden_sdk::Phase;

use super::launch::Launch;
use super::requests::create_once;
use super::runs::{self, INPUTS, NONCE};
use super::{Pass, Snag, admission, names};
use crate::api::run::Run;
use crate::api::stack::JobStep;
use crate::cluster::{self, Error};
use crate::lifecycle::{Condition, Effect, Failure, Health, Intent};
use crate::runner::input::Work;

/// How long after a Job has failed to unlock no other tries.
const UNLOCK_PAUSE: Duration = Duration::from_secs(300);

impl Pass<'_> {
    pub(super) async fn act(&mut self, effect: &Effect) -> Result<(), Failure> {
        let located = self.locate().await;
        // A release must work when nothing can be seen, and the sweep finds what it needs.
        if !matches!(effect, Effect::Release { .. }) {
            located.map_err(Snag::from)?;
            self.read_runs().await.map_err(Snag::from)?;
        }
        match effect {
            Effect::Start(intent) => self.create_run(intent).await,
            Effect::Approve { run } => self.approve(run).await,
            Effect::Discard { run } => self.end_run(run, Phase::Discarded).await,
            Effect::Cancel { run } => self.end_run(run, Phase::Cancelled).await,
            Effect::Unlock { locks } => self.unlock(locks).await,
            Effect::SafeDelete => self.delete_state(true).await,
            Effect::ForceDelete => self.delete_state(false).await,
            Effect::Release { .. } => self.release().await,
        }
    }

    /// Its name comes from the nonce, so one intent can never make two.
    async fn create_run(&self, intent: &Intent) -> Result<(), Failure> {
        if cluster::now() > intent.deadline {
            return Err(Failure::Busy(
                "the request's deadline had passed".to_owned(),
            ));
        }
        let stack = &self.handle.key.name;
        let mut run = Run {
            metadata: names::metadata(self.handle, &names::run(stack, &intent.nonce)),
            spec: admission::spec_for(intent, stack),
            status: None,
        };
        let annotations = run.annotations_mut();
        annotations.insert(NONCE.to_owned(), intent.nonce.clone());
        annotations.extend(
            intent
                .input_digest
                .clone()
                .map(|digest| (INPUTS.to_owned(), digest)),
        );
        create_once(&self.api(self.site_for_work()), &run)
            .await
            .map_err(|error| match &error {
                Error::Request { cause, .. }
                    if matches!(cluster::status_code(cause), None | Some(500..)) =>
                {
                    Failure::Uncertain(error.to_string())
                }
                _ => Snag::from(error).into(),
            })
    }

    async fn approve(&mut self, name: &str) -> Result<(), Failure> {
        let awaits = |index: &usize| runs::phase(&self.runs[*index]) == Phase::AwaitingConfirmation;
        let Some(index) = self.find_run(name).filter(awaits) else {
            return Ok(());
        };
        let approved = self.update_run(index, |status| {
            (status.approved, status.phase) = (true, Phase::Queued)
        });
        Ok(approved.await.map_err(Snag::from)?)
    }

    /// A Run that is at work is only marked. `settle` stops its Job, now or after a restart.
    async fn end_run(&mut self, name: &str, ending: Phase) -> Result<(), Failure> {
        let Some(index) = self.find_run(name) else {
            return Ok(());
        };
        let ended = match runs::phase(&self.runs[index]) {
            Phase::Queued | Phase::AwaitingConfirmation => self.move_run(index, ending).await,
            Phase::Planning | Phase::Applying if ending == Phase::Cancelled => {
                self.update_run(index, |status| status.cancelling = true)
                    .await
            }
            _ => Ok(()),
        };
        Ok(ended.map_err(Snag::from)?)
    }

    async fn unlock(&mut self, locks: &[String]) -> Result<(), Failure> {
        if self.spec().backend.is_none() {
            let vault = self.open_vault().await?;
            return Ok(self.unlock_vault(vault, locks).await.map_err(Snag::from)?);
        }
        let failure = self.memo.unlock_failure.as_ref();
        if let Some((_, why)) = failure.filter(|(at, _)| at.elapsed() < UNLOCK_PAUSE) {
            return Err(Failure::Refused(why.clone()));
        }
        match &self.handle.status.job {
            Some(job) if job.step == JobStep::Unlock => return Ok(()),
            Some(job) => return Err(at_work(&job.name)),
            None => {}
        }
        let mut resolved = self.resolve().await?;
        self.recall_checkout(&mut resolved)
            .await
            .map_err(Snag::from)?;
        let launch = Launch {
            work: Work::Unlock {
                inputs: resolved.inputs,
                locks: locks.to_vec(),
            },
            surroundings: resolved.surroundings,
            run: None,
            subject: self.backend_digest(),
            vault: None,
        };
        Ok(self.launch(launch).await?)
    }

    /// Only the default backend's state is ours to delete.
    async fn delete_state(&mut self, only_if_empty: bool) -> Result<(), Failure> {
        self.wait_for_apply()?;
        let (state, Some(vault)) = self.read_state().await? else {
            return Ok(());
        };
        if let Some(lock) = state.locks.first().filter(|_| only_if_empty) {
            return Err(Failure::Busy(format!("{} holds its lock", lock.holder)));
        }
        if only_if_empty && state.resources != Some(0) {
            return Err(Failure::Busy("it is no longer empty".to_owned()));
        }
        // The pin goes first: after a crash or a lost reply, it would call our own deletion a loss.
        if self.pin().is_some() {
            self.handle.status.state = None;
            self.handle.save().await.map_err(Snag::from)?;
        }
        self.delete_vault(&vault).await.map_err(Snag::from)?;
        self.handle.status.state = None;
        Ok(())
    }

    /// A plan may hold the lock of a state that stays, so even that is stopped and waited for.
    async fn release(&mut self) -> Result<(), Failure> {
        self.wait_for_apply()?;
        if let Some(job) = self
            .handle
            .status
            .job
            .clone()
            .filter(|job| job.pod.is_some())
        {
            self.stop(&job).await.map_err(Snag::from)?;
            return Err(at_work(&job.name));
        }
        Ok(self.sweep_all().await.map_err(Snag::from)?)
    }

    /// Taking an apply's rights or state from under it would lose what it has made.
    fn wait_for_apply(&self) -> Result<(), Failure> {
        let applying = self
            .handle
            .status
            .job
            .as_ref()
            .filter(|job| job.step == JobStep::Apply);
        applying.map_or(Ok(()), |job| Err(at_work(&job.name)))
    }
}

fn at_work(job: &str) -> Failure {
    Failure::Busy(format!("the Job {job} is still at work"))
}

impl From<Snag> for Failure {
    fn from(snag: Snag) -> Self {
        let Condition {
            health, message, ..
        } = match snag {
            Snag::Blocked(why) => why,
            Snag::Cluster(error) => error.condition(),
        };
        match health {
            Health::Stalled => Self::Refused(message),
            _ => Self::Busy(message),
        }
    }
}
