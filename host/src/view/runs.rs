//! An object's runs. For a Stack that means its Runs, and the plans and logs that their Jobs leave.

use std::cmp::Reverse;

use anyhow::{Context, Result, ensure};
use futures::{AsyncBufReadExt, StreamExt};
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::api::{ListParams, LogParams};
use kube::{Api, Client};
use runwarden_sdk::Phase;

use super::object::Object;
use crate::api::names::is_name;
use crate::api::run::{Run, RunJob, RunStatus};
use crate::cluster::{Error, secret_key, status_code};
use crate::hcp::resources::phase;
use crate::lifecycle::errors::strip_escapes;
use crate::runner::input::Bundle;
use crate::runner::{pod, store};

/// Reads the Runs of one Stack.
pub struct Runs<'a> {
    stack: &'a Object,
    runs: Api<Run>,
    secrets: Api<Secret>,
    pods: Api<Pod>,
}

/// The id of the object's current run, or else of a Workspace's last plan-only run.
pub fn latest(object: &Object) -> Option<&str> {
    object.current_run().or(object.field("/status/plan/id"))
}

/// The error of a Workspace's run. The cluster has it only for the last run.
pub fn recorded_error<'a>(workspace: &'a Object, run: &str) -> Option<&'a str> {
    let tracked = workspace.status.memory.tracked.as_ref();
    tracked
        .filter(|it| it.id == run)?
        .error
        .as_ref()?
        .text
        .as_deref()
}

/// Whether a Run in this phase has come to the end of its plan.
pub fn has_planned(phase: Phase) -> bool {
    !matches!(phase, Phase::Queued | Phase::Planning)
}

/// The phase of a plan-only run. `status.run` does not follow those.
pub async fn plan_only_phase(client: &Client, object: &Object, id: &str) -> Result<Phase> {
    if object.kind.is_stack() {
        let run = Runs::of(client, object).get(id).await?;
        return Ok(run.map_or(Phase::Vanished, |run| status(&run).phase));
    }
    let status = object.field("/status/plan/status");
    let status = status.filter(|_| object.field("/status/plan/id") == Some(id));
    Ok(status.map_or(Phase::Queued, |status| phase(status, false)))
}

impl<'a> Runs<'a> {
    /// The Runs of this Stack.
    pub fn of(client: &Client, stack: &'a Object) -> Self {
        Self {
            stack,
            runs: Api::namespaced(client.clone(), &stack.namespace),
            secrets: Api::namespaced(client.clone(), &stack.namespace),
            pods: Api::namespaced(client.clone(), &stack.namespace),
        }
    }

    /// The Run with this name, if it exists and belongs to the Stack.
    pub async fn get(&self, id: &str) -> Result<Option<Run>> {
        ensure!(is_name(id), "`{id}` is not a Run's name");
        let run = self.runs.get_opt(id).await;
        let run = run.map_err(Error::attempting(format!("read Run {id}")))?;
        Ok(run.filter(|run| run.spec.stack == self.stack.name))
    }

    /// All that the operator has admitted, the latest first.
    pub async fn list(&self) -> Result<Vec<Run>> {
        let runs = self.runs.list(&ListParams::default()).await;
        let mut runs = runs.map_err(Error::attempting("list Runs"))?.items;
        runs.retain(|run| run.status.iter().any(|it| it.stack_uid == self.stack.uid));
        runs.sort_by_key(|run| Reverse(run.number()));
        Ok(runs)
    }

    /// The Run named `id`, which must exist. Without `id`, the latest Run of the Stack's own code
    /// whose phase `fits`.
    pub async fn choose(&self, id: Option<&str>, fits: fn(Phase) -> bool) -> Result<Option<Run>> {
        if let Some(id) = id {
            let missing = || format!("{} has no Run {id}; old ones are deleted", self.stack);
            return self.get(id).await?.with_context(missing).map(Some);
        }
        let mut runs = self.list().await?.into_iter();
        Ok(runs.find(|run| !run.is_preview() && status(run).plan.is_some() && fits(run.phase())))
    }

    /// The text of the exact plan that an approval would apply, if the Run has made one.
    pub async fn plan_text(&self, run: &Run) -> Result<Option<String>> {
        let Some(RunJob {
            name,
            digest: Some(digest),
            ..
        }) = status(run).plan
        else {
            return Ok(None);
        };
        let bundle: Bundle = store::read(&self.secrets, &name, Some(&digest)).await?;
        // A saved plan does not keep the warnings that the engine gave while making it.
        let warnings = bundle.summary.into_iter().flat_map(|plan| plan.warnings);
        Ok(bundle.text.map(|text| {
            warnings.fold(text, |text, warning| {
                format!("{}\n\nWarning: {warning}\n", text.trim_end())
            })
        }))
    }

    /// Passes a Job's log to `write` in whole lines, until `write` returns false.
    ///
    /// While the Pod exists, this is the Pod's whole log. Afterwards it is the end of the log, which
    /// was saved in a Secret. Returns whether there was a log to read.
    pub async fn job_log(
        &self,
        job: &RunJob,
        follow: bool,
        write: &mut impl FnMut(&str) -> Result<bool>,
    ) -> Result<bool> {
        let params = LogParams {
            follow,
            container: Some(pod::CONTAINER.to_owned()),
            ..LogParams::default()
        };
        let stream = match &job.pod {
            Some(pod) => Some(self.pods.log_stream(&pod.name, &params).await),
            None => None,
        };
        let refusal = match stream {
            Some(Ok(stream)) => {
                let mut lines = std::pin::pin!(stream.lines());
                // A Pod that applies its own plan has one log for both.
                let mut has_begun = job.runs_in.is_none();
                while let Some(line) = lines.next().await {
                    match line {
                        Ok(line) if !has_begun => has_begun = line == pod::APPLYING,
                        Ok(line) if line == pod::APPLYING => break,
                        Ok(line) if write(&(strip_escapes(&line) + "\n"))? => {}
                        Ok(_) => break,
                        Err(error) if error.kind() == std::io::ErrorKind::InvalidData => {}
                        Err(error) => {
                            return Err(error).context("cannot read the rest of the Pod's log");
                        }
                    }
                }
                return Ok(true);
            }
            Some(Err(error)) if status_code(&error) == Some(403) => Some(error),
            _ => None,
        };
        let secret = self.secrets.get_opt(&job.name).await;
        let secret = secret.map_err(|error| refusal.unwrap_or(error));
        let secret = secret.map_err(Error::attempting(format!(
            "read the log of Job {}",
            job.name
        )))?;
        let Some(log) = secret.as_ref().and_then(|it| secret_key(it, store::LOG)) else {
            return Ok(false);
        };
        let log = strip_escapes(&String::from_utf8_lossy(log));
        write(&format!("{}\n", log.trim_end())).map(|_| true)
    }
}

fn status(run: &Run) -> RunStatus {
    run.status.clone().unwrap_or_default()
}
