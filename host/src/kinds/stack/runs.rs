//! A Stack's queue of Runs: reading it, taking new ones in, and describing it to the lifecycle.

use kube::ResourceExt;
use kube::api::{ListParams, Patch, PatchParams, PostParams};
use runwarden_sdk::{Actor, ErrorClass, Phase, RunError};
use serde_json::json;

use super::home::Site;
use super::requests::{fenced, get, listed};
use super::{Pass, admission, names};
use crate::api::run::{Operation, Run, RunJob, RunStatus};
use crate::cluster::{self, Error, OWNER_UID};
use crate::lifecycle::{Intent, ObservedRun, errors};

/// The annotation that holds the nonce of the intent that a Run answers.
pub const NONCE: &str = "runwarden.io/nonce";
/// The annotation that holds the digest of the inputs that the intent had.
pub const INPUTS: &str = "runwarden.io/inputs";
/// The number of a Run that was refused, and so is in no queue.
const REFUSED: i64 = 0;

impl Pass<'_> {
    /// Reads the Runs from the API server, never from a cache: one that is missing is gone.
    pub(super) async fn read_runs(&mut self) -> Result<(), Error> {
        let ours = ListParams::default().labels(&format!("{OWNER_UID}={}", self.handle.uid()));
        for site in self.sites_of_runs() {
            let runs = listed(self.api::<Run>(site).list(&ours).await)?;
            self.runs.extend(runs);
        }
        self.runs
            .retain(|run| run.spec.stack == *self.handle.key.name && number(run) != Some(REFUSED));
        self.sort_runs();
        Ok(())
    }

    /// Gives each new Run its label, and its number or its refusal.
    pub(super) async fn admit_runs(&mut self) -> Result<(), Error> {
        for name in self.jobs.watched.new_runs(&self.handle.key) {
            self.label(&name).await?;
        }
        self.sort_runs();
        let status = &self.handle.status;
        let tracked = self.handle.memory().tracked.as_ref();
        let jobs = status
            .job
            .iter()
            .chain(status.interrupted.iter().map(|ended| &ended.job));
        let mut last = (self.runs.iter().filter_map(number))
            .chain(jobs.map(|job| job.number))
            .chain(tracked.and_then(|run| run.order.try_into().ok()))
            .fold(0, i64::max);
        for index in 0..self.runs.len() {
            let run = &self.runs[index];
            if run.status.is_some() {
                continue;
            }
            let refusal = admission::refusal(run, self.handle.object(), &self.handle.status);
            let uid = self.handle.uid().to_owned();
            let admit = |status: &mut RunStatus| {
                status.stack_uid = uid;
                if let Some(why) = refusal {
                    let error = errors::of_class(ErrorClass::Denied, Some(why.to_owned()));
                    status.number = REFUSED;
                    return fail(status, Phase::Failed, &error);
                }
                last += 1;
                (status.number, status.phase) = (last, Phase::Queued);
            };
            self.update_run(index, admit).await?;
        }
        self.runs.retain(|run| number(run) != Some(REFUSED));
        Ok(())
    }

    /// Changes a Run's status. Nothing is written if nothing changes.
    pub(super) async fn update_run(
        &mut self,
        index: usize,
        change: impl FnOnce(&mut RunStatus),
    ) -> Result<(), Error> {
        let mut run = self.runs[index].clone();
        let (before, status) = (phase(&run), run.status.get_or_insert_default());
        change(status);
        if status.phase != before {
            status.phase_since = Some(cluster::now().to_string());
        }
        if run.status != self.runs[index].status {
            let (api, name) = (self.api::<Run>(self.site_of(&run)), run.name_any());
            let written = api
                .replace_status(&name, &PostParams::default(), &run)
                .await;
            self.runs[index] = fenced(written, format!("write the status of Run {name}"))?;
        }
        Ok(())
    }

    /// Moves a Run to a phase that needs no explanation.
    pub(super) async fn move_run(&mut self, index: usize, phase: Phase) -> Result<(), Error> {
        let change = |status: &mut RunStatus| {
            (status.phase, status.message) = (phase, None);
        };
        self.update_run(index, change).await
    }

    pub(super) fn find_run(&self, name: &str) -> Option<usize> {
        self.runs.iter().position(|run| run.name_any() == name)
    }

    /// Whether the operator started it. Its nonce alone could be a copy.
    pub(super) fn is_ours(&self, run: &Run) -> bool {
        let memory = self.handle.memory();
        let nonce = admission::nonce(run, memory.intent.as_ref());
        let mut tracked = memory.tracked.iter();
        tracked.any(|it| it.id == run.name_any() && it.started_by == Actor::Operator)
            || memory.intent.iter().any(|it| Some(&it.nonce) == nonce)
    }

    /// The Run that is at work, or else the first that could change anything, or else the first.
    pub(super) fn head(&self) -> Option<&Run> {
        let unfinished = self.runs.iter().filter(|run| !phase(run).has_ended());
        unfinished.min_by_key(|run| (!phase(run).is_executing(), run.spec.plan_only))
    }

    /// The Run whose turn it is. A plan-only one need not wait behind a plan that awaits approval.
    pub(super) fn next_run(&self) -> Option<usize> {
        let unfinished = |run: &Run| !phase(run).has_ended();
        let first = (self.runs.iter()).position(|run| unfinished(run) && !run.spec.plan_only);
        (0..self.runs.len()).find(|index| {
            let run = &self.runs[*index];
            phase(run) == Phase::Queued
                && (run.spec.plan_only || first == Some(*index))
                && !self.is_doomed(run)
        })
    }

    /// The newest Run that left the state as its code says.
    pub(super) fn last_success(&self) -> Option<&Run> {
        (self.runs.iter()).rfind(|run| phase(run) == Phase::Succeeded && !run.spec.plan_only)
    }

    /// The newest Run whose inputs have been applied, or are about to be.
    pub(super) fn last_applied(&self) -> Option<&Run> {
        self.runs.iter().rfind(|run| {
            let approved = run.status.as_ref().is_some_and(|status| status.approved);
            run.spec.operation == Operation::Apply
                && !run.spec.plan_only
                && (approved || phase(run) == Phase::Succeeded)
        })
    }

    /// Where the state is that the latest Run to leave it unsaved has left behind.
    pub(super) fn rescued_state(&self) -> Option<String> {
        let mut statuses = self.runs.iter().filter_map(|run| run.status.as_ref());
        statuses
            .rfind(|status| status.state_unsaved)?
            .rescued_state
            .clone()
    }

    pub(super) fn observed_runs(&self) -> Vec<ObservedRun> {
        let pending = self.handle.memory().intent.as_ref();
        let mut runs = Vec::from_iter(self.runs.iter().filter_map(|run| observed(run, pending)));
        let interrupted = self.handle.status.interrupted.as_ref();
        if let Some(job) = interrupted
            .filter(|ended| ended.state_unsaved)
            .map(|ended| &ended.job)
            && let Some(id) = job.run.clone().filter(|id| self.find_run(id).is_none())
        {
            runs.push(ObservedRun {
                id,
                order: job.number.try_into().unwrap_or_default(),
                operation: runwarden_sdk::Operation::Apply,
                phase: Phase::Vanished,
                state_unsaved: true,
                ..ObservedRun::default()
            });
        }
        runs
    }

    /// Makes a person's Run one of this Stack's.
    async fn label(&mut self, name: &str) -> Result<(), Error> {
        let api = self.api::<Run>(Site::Own);
        let is_new = |run: &Run| {
            run.spec.stack == *self.handle.key.name && !run.labels().contains_key(OWNER_UID)
        };
        let Some(run) = get(&api, name).await?.filter(is_new) else {
            return Ok(());
        };
        let mut metadata = names::metadata(self.handle, name);
        metadata.resource_version = run.resource_version();
        let patch = Patch::Merge(json!({"metadata": metadata}));
        let written = api.patch(name, &PatchParams::default(), &patch).await;
        self.runs
            .push(fenced(written, format!("label Run {name}"))?);
        Ok(())
    }

    fn sort_runs(&mut self) {
        self.runs.sort_by_cached_key(|run| {
            let created = run.creation_timestamp().map(|time| time.0);
            (number(run).unwrap_or(i64::MAX), created, run.name_any())
        });
    }
}

pub fn phase(run: &Run) -> Phase {
    run.status
        .as_ref()
        .map_or(Phase::Unknown, |status| status.phase)
}

/// Whether a Run waits for its turn or for an approval.
pub fn is_waiting(run: &Run) -> bool {
    matches!(phase(run), Phase::AwaitingConfirmation | Phase::Queued)
}

/// Whether a Run has a plan, and that is not from the inputs with this digest.
pub fn is_stale(run: &Run, inputs: &str) -> bool {
    let planned = run.status.as_ref().filter(|status| status.plan.is_some());
    planned.is_some_and(|status| status.input_digest.as_deref() != Some(inputs))
}

/// The Jobs that a Run has had, in order.
pub fn jobs(run: &Run) -> impl DoubleEndedIterator<Item = &RunJob> {
    (run.status.iter()).flat_map(|status| status.plan.iter().chain(&status.apply))
}

/// Ends a Run with an error.
pub fn fail(status: &mut RunStatus, phase: Phase, error: &RunError) {
    let text = errors::strip_escapes(error.text.as_deref().unwrap_or_default());
    status.phase = phase;
    status.error_class = Some(error.class);
    // The Pod that wrote the text may have ignored its bounds.
    status.message = errors::of_class(error.class, Some(text)).text;
}

fn number(run: &Run) -> Option<i64> {
    Some(run.status.as_ref()?.number)
}

fn observed(run: &Run, pending: Option<&Intent>) -> Option<ObservedRun> {
    let status = run.status.as_ref()?;
    let nonce = admission::nonce(run, pending).cloned();
    Some(ObservedRun {
        id: run.name_any(),
        order: status.number.try_into().ok()?,
        operation: run.spec.operation.into(),
        phase: status.phase,
        phase_since: status
            .phase_since
            .as_ref()
            .and_then(|since| since.parse().ok()),
        created_at: run
            .creation_timestamp()
            .map(|time| cluster::timestamp(time.0)),
        started_by: if nonce.is_some() {
            Actor::Operator
        } else {
            Actor::Person
        },
        plan_only: run.spec.plan_only,
        targets: run.spec.targets.clone(),
        input_digest: status.input_digest.clone(),
        error: (status.error_class).map(|class| errors::of_class(class, status.message.clone())),
        nonce,
        state_unsaved: status.state_unsaved,
        ..ObservedRun::default()
    })
}
