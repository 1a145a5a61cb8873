//! `runwarden logs`: shows a run's log.
//!
//! A Stack's logs are in the cluster. A Workspace's logs are in HCP, for which the caller has no
//! token, so the command shows the error that the operator recorded, and a link.

use std::time::Duration;

use anyhow::{Context, Result};
use kube::ResourceExt;
use serde_json::json;

use super::session::{Kinds, Session, Target};
use crate::api::run::Run;
use crate::cli::exit::Failed;
use crate::cli::format::print_json;
use crate::cli::terminal::{DIM, output_is_closed, paint, print, tell};
use crate::lifecycle::errors::printable;
use crate::view::Object;
use crate::view::runs::{self, Runs};

const POLL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Args {
    /// Keep printing a Stack's log until its run ends or awaits confirmation
    #[arg(short, long, conflicts_with = "output")]
    follow: bool,

    /// Show this run instead of the latest
    #[arg(long, value_name = "ID")]
    run: Option<String>,

    #[command(flatten)]
    target: Target,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let (session, object) = self.target.find(Kinds::WithRuns).await?;
        let no_run = || Failed(format!("{object} has no run to show yet"));
        if !object.kind.is_stack() {
            let run = self.run.as_deref().or(runs::latest(&object));
            return self.workspace_log(&object, run.ok_or_else(no_run)?);
        }
        let runs = Runs::of(&session.client, &object);
        let wanted = self.run.as_deref().or(object.head().map(|run| run.id));
        let run = runs.choose(wanted, |_| true).await?.ok_or_else(no_run)?;
        self.stack_log(&session, &object, run).await
    }

    /// Shows the log of the Run's plan, and then the log of its apply.
    async fn stack_log(&self, session: &Session, stack: &Object, mut run: Run) -> Result<()> {
        let (runs, id) = (Runs::of(&session.client, stack), run.name_any());
        let (is_json, mut text) = (self.target.format.is_json(), String::new());
        let mut write = |line: &str| {
            match is_json {
                true => text.push_str(line),
                false => print(line)?,
            }
            Ok(!output_is_closed())
        };
        // A plan that is approved at once also awaits confirmation, so the Run's phase is not enough.
        let is_blocked =
            |it: Object| it.awaiting().is_some_and(|run| run.id == id) && it.needs_a_person();
        let mut jobs_read = 0;
        let status = loop {
            let status = run.status.unwrap_or_default();
            let is_last_read = !self.follow
                || status.phase.has_ended()
                || session.refresh(stack).await?.is_some_and(is_blocked);
            for job in status.plan.iter().chain(&status.apply).skip(jobs_read) {
                if !runs.job_log(job, self.follow, &mut write).await? && !is_last_read {
                    break;
                }
                jobs_read += 1;
            }
            if is_last_read || output_is_closed() {
                break status;
            }
            tokio::time::sleep(POLL).await;
            run = runs.get(&id).await?.context("the Run has been deleted")?;
        };
        let mut end = format!("Run {id}: {}", status.phase);
        end.extend(status.message.map(|message| format!(": {message}")));
        tell(format_args!("{}\n", paint(DIM, printable(&end, 500))));
        match is_json {
            true => print_json(&json!({"run": id, "text": text, "url": null})),
            false => Ok(()),
        }
    }

    fn workspace_log(&self, workspace: &Object, run: &str) -> Result<()> {
        let error = runs::recorded_error(workspace, run);
        let url = workspace.url(Some(run));
        if self.target.format.is_json() {
            return print_json(&json!({"run": run, "text": error, "url": url}));
        }
        match error {
            Some(text) => print(format_args!("{}\n\n", text.trim_end()))?,
            None => {
                tell("The cluster holds only the error of a Workspace's last run, if it failed.\n")
            }
        }
        let url = url.unwrap_or("in HCP".to_owned());
        print(format_args!("The whole log of {run}: {url}\n"))
    }
}
