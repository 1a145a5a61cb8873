//! `runwarden plan`: shows a run's plan.
//!
//! A Stack's plans are in the cluster. A Workspace's plans are in HCP, for which the caller has no
//! token, so the command shows the summary that the operator recorded, and a link.

use anyhow::{Result, bail};
use runwarden_sdk::time::Duration;
use serde_json::json;

use super::preview::{self, Output};
use super::render;
use super::selection::Name;
use super::session::{Kinds, Scope};
use crate::cli::exit::Failed;
use crate::cli::format::print_json;
use crate::cli::terminal::{print, show, warn};
use crate::lifecycle::errors::strip_escapes;
use crate::view::History;
use crate::view::runs::{self, Runs};

#[derive(clap::Args)]
pub struct Args {
    /// List only the resources that change. That needs no right to read Secrets
    #[arg(long)]
    summary: bool,

    /// Show this run instead of the latest
    #[arg(long, value_name = "ID")]
    run: Option<String>,

    /// Plan this branch or full git reference, wait, and show what each policy would answer. Exit
    /// with 1 if the plan fails or a policy refuses it
    #[arg(long = "ref", value_name = "REF", conflicts_with_all = ["run", "summary"])]
    reference: Option<String>,

    /// Stop waiting for that plan after this long
    #[arg(
        long,
        value_name = "DURATION",
        default_value = "1h",
        requires = "reference"
    )]
    timeout: Duration,

    /// Print one line of JSON, or with --ref a comment for a pull request
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Output>,

    /// NAME or KIND/NAME, such as workspace/demo
    object: Name,

    #[command(flatten)]
    scope: Scope,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let session = self.scope.connect(Kinds::WithRuns).await?;
        let object = session.find(&self.object).await?;
        let is_json = match (&self.reference, self.output) {
            (Some(reference), output) => {
                return preview::run(&session, &object, reference, self.timeout, output).await;
            }
            (None, Some(Output::Markdown)) => bail!("-o markdown is for a preview; add --ref"),
            (None, output) => output.is_some(),
        };
        let wanted = self.run.as_deref().or(object.awaiting().map(|run| run.id));
        let (run, text) = match object.kind.is_stack() && !self.summary {
            true => stack_plan(&Runs::of(&session.client, &object), wanted).await?,
            false => (wanted.or(runs::latest(&object)).map(str::to_owned), None),
        };
        let run = run.ok_or_else(|| Failed(format!("{object} has no run to show yet")))?;
        if object.status.memory.unreviewed.contains(&run) {
            warn(format!(
                "policies have yet to see the plan of {run}, so it has no findings yet"
            ));
        }
        let title = format!("on {run}");
        if let Some(text) = text.as_ref().filter(|_| !is_json) {
            print(format_args!("{}\n", text.trim_end()))?;
            let findings = session.history(&object, None).await.findings(&run);
            return show(render::findings(&title, &findings, usize::MAX));
        }

        let history = History::read(&session.client, &object, Some(&run)).await?;
        let (plan, url) = (history.plan(&run), object.url(Some(&run)));
        let findings = history.findings(&run);
        if is_json {
            return print_json(&json!({
                "run": run,
                "summary": plan,
                "text": text,
                "url": url,
                "findings": findings.list,
                "omittedFindings": findings.omitted,
            }));
        }
        let mut text = match plan {
            Some(plan) => render::plan(&run, plan),
            None if url.is_some() => {
                format!("The plan of {run} has not reached review, so it is not in the cluster.\n")
            }
            None => bail!(Failed(format!(
                "no plan of {run} is recorded: the run has made none, or its plan has not reached review"
            ))),
        };
        text.extend(url.map(|url| format!("With its values: {url}\n")));
        show(text + &render::findings(&title, &findings, usize::MAX))
    }
}

/// The Run's name, and its plan's text if the caller may read that.
async fn stack_plan(
    runs: &Runs<'_>,
    wanted: Option<&str>,
) -> Result<(Option<String>, Option<String>)> {
    let Some(run) = runs.choose(wanted, runs::has_planned).await? else {
        return Ok((None, None));
    };
    let text = runs.plan_text(&run).await.inspect_err(|error| warn(error));
    let text = text.unwrap_or_default().map(|text| strip_escapes(&text));
    Ok((run.metadata.name, text))
}
