//! A Stack's Runs, and the plans and logs that their Jobs leave.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::{AsyncBufReadExt, StreamExt};
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::api::{ListParams, LogParams};
use kube::{Api, ResourceExt};
use runwarden_sdk::Phase;

use super::item::{Item, State};
use super::selection::is_name;
use super::session::Session;
use crate::api::run::{Run, RunJob, RunStatus};
use crate::cli::output_is_closed;
use crate::cli::terminal::{DIM, paint, tell};
use crate::cluster::{Error, status_code};
use crate::lifecycle::Reason;
use crate::lifecycle::errors::{printable, strip_escapes};
use crate::runner::input::Bundle;
use crate::runner::store;

const POLL: Duration = Duration::from_millis(500);

pub struct Runs<'a> {
    session: &'a Session,
    stack: &'a Item,
    runs: Api<Run>,
    secrets: Api<Secret>,
    pods: Api<Pod>,
}

impl<'a> Runs<'a> {
    pub fn of(session: &'a Session, stack: &'a Item) -> Self {
        let (client, namespace) = (&session.client, &stack.namespace);
        Self {
            session,
            stack,
            runs: Api::namespaced(client.clone(), namespace),
            secrets: Api::namespaced(client.clone(), namespace),
            pods: Api::namespaced(client.clone(), namespace),
        }
    }

    pub async fn get(&self, id: &str) -> Result<Option<Run>> {
        ensure!(is_name(id), "`{id}` is not a Run's name");
        let run = self.runs.get_opt(id).await;
        let run = run.map_err(Error::attempting(format!("read Run {id}")))?;
        Ok(run.filter(|run| run.spec.stack == self.stack.name))
    }

    /// The Run of this name, or else the latest whose phase will do.
    pub async fn choose(&self, id: Option<&str>, fits: fn(Phase) -> bool) -> Result<Option<Run>> {
        if let Some(id) = id {
            let missing = || format!("{} has no Run {id}; old ones are deleted", self.stack);
            return self.get(id).await?.with_context(missing).map(Some);
        }
        let runs = self.runs.list(&ListParams::default()).await;
        let runs = runs.map_err(Error::attempting("list Runs"))?.into_iter();
        let candidates = runs.filter(|run| {
            let status = status(run);
            status.stack_uid == self.stack.uid && status.plan.is_some() && fits(status.phase)
        });
        Ok(candidates.max_by_key(|run| status(run).number))
    }

    /// The text of the very plan that an approval would apply, if the Run has made one.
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

    /// Passes on the log of the Run's plan and then of its apply, in whole lines.
    pub async fn read_log(
        &self,
        mut run: Run,
        follow: bool,
        mut write: impl FnMut(&str) -> Result<()>,
    ) -> Result<()> {
        let (id, mut read) = (run.name_any(), 0);
        loop {
            let status = status(&run);
            let at_rest = status.phase.has_ended() || follow && self.is_kept_waiting(&id).await?;
            for job in status.plan.iter().chain(&status.apply).skip(read) {
                if !self.job_log(job, follow, &mut write).await? && follow && !at_rest {
                    break;
                }
                read += 1;
            }
            if !follow || at_rest || output_is_closed() {
                let message = status
                    .message
                    .map_or_else(String::new, |it| format!(": {it}"));
                let end = printable(&format!("Run {id}: {}{message}", status.phase), 500);
                tell(format_args!("{}\n", paint(DIM, end)));
                return Ok(());
            }
            tokio::time::sleep(POLL).await;
            run = self.get(&id).await?.context("the Run has been deleted")?;
        }
    }

    /// A plan that is approved at once awaits confirmation too, so the Run's phase does not tell.
    async fn is_kept_waiting(&self, id: &str) -> Result<bool> {
        let stack = self.session.refresh(self.stack).await?;
        Ok(stack.is_some_and(|it| {
            it.awaiting().is_some_and(|run| run.id == id)
                && (it.state() == State::Stalled || it.reason() == Some(Reason::AwaitingApproval))
        }))
    }

    /// The Pod's log while there is one, since it is whole; then the end that was kept of it.
    /// Returns whether there was either.
    async fn job_log(
        &self,
        job: &RunJob,
        follow: bool,
        write: &mut impl FnMut(&str) -> Result<()>,
    ) -> Result<bool> {
        let params = LogParams {
            follow,
            ..LogParams::default()
        };
        let stream = match &job.pod {
            Some(pod) => Some(self.pods.log_stream(&pod.name, &params).await),
            None => None,
        };
        let refusal = match stream {
            Some(Ok(stream)) => {
                let mut lines = std::pin::pin!(stream.lines());
                while let Some(line) = lines.next().await.filter(|_| !output_is_closed()) {
                    match line {
                        Ok(line) => write(&(strip_escapes(&line) + "\n"))?,
                        Err(error) if error.kind() == std::io::ErrorKind::InvalidData => {}
                        Err(error) => return Err(error).context("the Pod's log broke off"),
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
        let Some(log) = secret.as_ref().and_then(|it| store::bytes(it, store::LOG)) else {
            return Ok(false);
        };
        let log = strip_escapes(&String::from_utf8_lossy(log));
        write(&format!("{}\n", log.trim_end())).map(|()| true)
    }
}

fn status(run: &Run) -> RunStatus {
    run.status.clone().unwrap_or_default()
}
