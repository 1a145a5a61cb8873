//! Reads the details of a run that take extra requests: its plan, and why it failed. Each is read once.

use std::collections::BTreeMap;

use runwarden_sdk::{ErrorClass, Operation, Phase, Plan, RunError};

use super::observed::Observed;
use super::secrets::Secrets;
use super::stages::{Stage, Stages};
use crate::api::remote_runs::RemoteRuns;
use crate::cluster::Handle;
use crate::hcp::client::{Client, Error, Request, Resource};
use crate::hcp::resources::log;
use crate::lifecycle::{Observation, ObservedRun, add_warnings, errors, terraform_plan};

/// The plans and run details that have been read, kept for as long as they are needed.
#[derive(Default)]
pub struct Cache {
    /// By run id. The plan is `None` if this token cannot read it.
    plan: Option<(String, Option<Box<Plan>>)>,
    diagnoses: BTreeMap<String, Diagnosis>,
    /// By the id of a run that was cancelled while applying.
    cancelled: BTreeMap<String, StateSave>,
    /// How many reconciles in a row have failed to read a plan or a log.
    failures: u32,
}

#[derive(Clone)]
struct Diagnosis {
    error: RunError,
    state: StateSave,
}

/// Whether an unsuccessful run saved the state that it may have changed.
#[derive(Clone, Copy, PartialEq)]
enum StateSave {
    Saved,
    Failed,
    Unknown,
}

/// Reads about the runs of one workspace.
struct Reader<'a, K: RemoteRuns> {
    handle: &'a Handle<K>,
    observed: &'a Observed,
    client: &'a Client,
    secrets: &'a Secrets<'a>,
    /// Whether a transient failure fails the observation, so that the read is tried again.
    retries: bool,
}

/// After this many failures, the observation goes on, and tells policies that the plan or log cannot be read.
const MOST_FAILURES: u32 = 3;
/// Errors and warnings come last in a log.
const LOG_TAIL: usize = 256 << 10;

/// Adds the plans that are to be reviewed, and the errors that the lifecycle lacks.
pub async fn add(
    handle: &Handle<impl RemoteRuns>,
    cache: &mut Cache,
    observed: &Observed,
    secrets: &Secrets<'_>,
    seen: &mut Observation,
) -> Result<(), Error> {
    let reader = Reader {
        handle,
        observed,
        client: &observed.session.client,
        secrets,
        retries: cache.failures < MOST_FAILURES,
    };
    cache.failures += 1;
    let waiting = seen.runs.iter().find(|run| {
        Some(&run.id) == seen.head.as_ref() && run.phase == Phase::AwaitingConfirmation
    });
    (cache.plan).take_if(|(id, _)| waiting.is_none_or(|run| run.id != *id));
    if let Some(run) = waiting.filter(|_| cache.plan.is_none()) {
        let plan = reader.or_unreadable("the plan", reader.plan(run).await)?;
        cache.plan = Some((run.id.clone(), plan.map(Box::new)));
    }
    seen.plan = (cache.plan.as_ref()).and_then(|(_, plan)| plan.as_deref().cloned());
    if let Some(ended) = &mut seen.ended_plan_only
        && ended.run.phase == Phase::Succeeded
    {
        ended.plan = reader.or_unreadable("the plan", reader.plan(&ended.run).await)?;
    }

    let tracked = handle.memory().tracked.as_ref();
    cache.diagnoses.retain(|id, _| observed.run(id).is_some());
    for run in (seen.runs.iter_mut()).filter(|run| run.phase == Phase::Failed) {
        if tracked.is_some_and(|tracked| tracked.id == run.id && tracked.error.is_some()) {
            continue;
        }
        let diagnosis = match cache.diagnoses.get(&run.id) {
            Some(known) => known.clone(),
            None => reader.diagnose(run).await?,
        };
        cache.diagnoses.insert(run.id.clone(), diagnosis.clone());
        run.error = Some(diagnosis.error);
        run.state_unsaved |= diagnosis.state != StateSave::Saved;
    }
    cache.cancelled.retain(|id, _| observed.run(id).is_some());
    for run in &mut seen.runs {
        if run.phase != Phase::Cancelled || !reader.began_applying(run) {
            continue;
        }
        let state = match cache.cancelled.get(&run.id) {
            Some(known) => *known,
            None => {
                let apply = Stages::read(reader.client, &run.id).await?.apply().await?;
                reader.state_save(apply.as_ref(), None).await?
            }
        };
        cache.cancelled.insert(run.id.clone(), state);
        run.state_unsaved |= state != StateSave::Saved;
    }
    cache.failures = 0;
    Ok(())
}

impl<K: RemoteRuns> Reader<'_, K> {
    async fn plan(&self, run: &ObservedRun) -> Result<Plan, Error> {
        let stages = Stages::read(self.client, &run.id).await?;
        let (download, is_sanitized) = match stages.plan_json("json-output").await {
            // Only a workspace's admin may read the whole plan.
            Err(error) if error.is_denied() => {
                (stages.plan_json("json-output-redacted").await?, true)
            }
            download => (download?, self.observed.snapshot.attributes.hyok_enabled),
        };
        let mut plan = download.parse(terraform_plan::summarize).await?;
        // One placeholder stands for both the old and the new secret, which hides that it changes.
        if is_sanitized {
            plan.changes.iter_mut().for_each(|it| it.attributes = None);
        }
        self.secrets.redact_plan(self.handle, run, &mut plan);
        // Warnings are about the configuration, which a destroy does not apply.
        if run.operation != Operation::Destroy {
            let warnings = self.warnings(run, &stages).await.unwrap_or_else(|error| {
                tracing::warn!(%error, "the plan's log cannot be read");
                vec![
                    "The plan's log cannot be read, so any warnings in it are missing here.".into(),
                ]
            });
            add_warnings(&mut plan, warnings);
        }
        Ok(plan)
    }

    async fn warnings(&self, run: &ObservedRun, stages: &Stages<'_>) -> Result<Vec<String>, Error> {
        let stage = stages.plan().await?;
        let warnings = log::warnings(&self.log(stage.as_ref()).await?);
        if warnings.is_empty() {
            return Ok(warnings);
        }
        if let Some(why) = self.secrets.why_withheld(self.handle, run).await? {
            return Ok(vec![format!("The plan's log has warnings. {why}")]);
        }
        let redactor = self.secrets.redactor();
        Ok(warnings.iter().map(|it| redactor.redact(it)).collect())
    }

    async fn diagnose(&self, run: &ObservedRun) -> Result<Diagnosis, Error> {
        let stages = Stages::read(self.client, &run.id).await?;
        let (plan, apply) = (stages.plan().await?, stages.apply().await?);
        let has_failed = |stage: &Resource<Stage>| stage.attributes.status == "errored";
        let failed = apply.iter().chain(&plan).find(|stage| has_failed(stage));
        let log = self.or_unreadable("the log", self.log(failed).await)?;
        let text = log.and_then(|log| log::errors(&log));
        let state = if self.began_applying(run) || apply.as_ref().is_some_and(has_failed) {
            self.state_save(apply.as_ref(), text.as_deref()).await?
        } else {
            StateSave::Saved
        };
        let error = match (failed, text) {
            (None, _) => match self.or_unreadable("its checks", stages.refusal().await)? {
                Some(Some(who)) => {
                    let text = format!("{who} on the server refused the run. Its page says why.");
                    errors::of_class(ErrorClass::Denied, Some(text))
                }
                _ => {
                    let text = "Neither its plan nor its apply failed: check its configuration source, run tasks and policy checks.";
                    errors::of_class(ErrorClass::Unknown, Some(text.into()))
                }
            },
            (_, None) => errors::of_class(ErrorClass::Unknown, None),
            (_, Some(text)) => {
                let error = errors::describe(&text, &self.secrets.redactor());
                let withheld = self.secrets.why_withheld(self.handle, run).await;
                match self.or_unreadable("the list of variables", withheld)? {
                    Some(None) => error,
                    why => errors::withhold(&error, why.flatten()),
                }
            }
        };
        Ok(Diagnosis { error, state })
    }

    /// The server keeps a state that could not be saved, but only a token that may read state is told so.
    async fn state_save(
        &self,
        apply: Option<&Resource<Stage>>,
        error: Option<&str>,
    ) -> Result<StateSave, Error> {
        let Some(apply) = apply else {
            return Ok(StateSave::Unknown);
        };
        let rescued = Request::get(&["applies", &apply.id, "errored-state"]);
        let engine_says_so = error.is_some_and(|text| {
            errors::says_state_is_unsaved(text) || text.contains("errored.tfstate")
        });
        Ok(if engine_says_so || self.client.offers(rescued).await? {
            StateSave::Failed
        } else if self.observed.snapshot.may_read_state() == Some(true) {
            StateSave::Saved
        } else {
            StateSave::Unknown
        })
    }

    fn began_applying(&self, run: &ObservedRun) -> bool {
        (self.observed.run(&run.id)).is_some_and(|it| it.began_applying)
    }

    /// The end of a stage's log; empty if it has none.
    async fn log(&self, stage: Option<&Resource<Stage>>) -> Result<Vec<u8>, Error> {
        let Some(url) = stage.and_then(|stage| stage.attributes.log_read_url.as_deref()) else {
            return Ok(Vec::new());
        };
        let download = self.client.download("the log", url).await?;
        download.tail(LOG_TAIL).await
    }

    fn or_unreadable<T>(&self, what: &str, read: Result<T, Error>) -> Result<Option<T>, Error> {
        match read {
            Err(error) if self.retries && error.is_transient() => Err(error),
            read => Ok(read
                .inspect_err(|error| tracing::warn!(%error, "{what} cannot be read"))
                .ok()),
        }
    }
}
