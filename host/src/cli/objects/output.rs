//! `runwarden plan` and `runwarden logs`: what a run has to show.
//!
//! A Stack's runs keep both in the cluster. A Workspace's stay in HCP, whose token is not the
//! caller's, so for those there is what the operator recorded, and a link.

use anyhow::{Result, ensure};
use runwarden_sdk::{Kind, Phase, Plan};
use serde_json::json;

use super::history::{Changes, History};
use super::item::Item;
use super::runs::Runs;
use super::selection::Name;
use super::session::{Scope, Session};
use super::{Format, print_json};
use crate::cli::terminal::{BOLD, paint, show, tell, warn};
use crate::cli::{Failed, print};
use crate::hcp::resources::phase;
use crate::lifecycle::errors::strip_escapes;

#[derive(clap::Args)]
struct Which {
    /// NAME, workspace/NAME or stack/NAME
    object: Name,

    /// This run, in place of the latest
    #[arg(long, value_name = "ID")]
    run: Option<String>,

    #[command(flatten)]
    format: Format,

    #[command(flatten)]
    scope: Scope,
}

#[derive(clap::Args)]
pub struct PlanArgs {
    /// List only the resources that change. That needs no right to read Secrets
    #[arg(long)]
    summary: bool,

    #[command(flatten)]
    which: Which,
}

#[derive(clap::Args)]
pub struct LogsArgs {
    /// Keep printing a Stack's log until its run ends or awaits confirmation
    #[arg(short, long, conflicts_with = "output")]
    follow: bool,

    #[command(flatten)]
    which: Which,
}

impl PlanArgs {
    pub async fn run(self) -> Result<()> {
        let Self { summary, which } = self;
        let session = which.scope.connect().await?;
        let item = session.find(&which.object).await?;
        let wanted = which.run.as_deref().or(item.awaiting().map(|run| run.id));
        let (run, text) = match item.kind {
            Kind::Stack if !summary => stack_plan(&session, &item, wanted).await?,
            _ => (wanted.or(latest(&item)).map(str::to_owned), None),
        };
        let run = run.ok_or_else(|| no_run(&item))?;
        if let Some(text) = text.as_ref().filter(|_| !which.format.is_json()) {
            return print(format_args!("{}\n", text.trim_end()));
        }

        let history = History::read_current(&session, &item).await?;
        let (plan, url) = (history.plan(&run), item.url(Some(&run)));
        if which.format.is_json() {
            return print_json(&json!({"run": run, "summary": plan, "text": text, "url": url}));
        }
        ensure!(
            plan.is_some() || url.is_some(),
            Failed(format!(
                "no plan of {run} is recorded: it has made none, or none came to review"
            ))
        );
        show(plan.map_or_else(|| unreviewed(&run), |plan| listing(&run, plan)))?;
        url.map_or(Ok(()), |url| {
            print(format_args!("With its values: {url}\n"))
        })
    }
}

impl LogsArgs {
    pub async fn run(self) -> Result<()> {
        let Self { follow, which } = self;
        let session = which.scope.connect().await?;
        let item = session.find(&which.object).await?;
        if item.kind == Kind::Workspace {
            return workspace_log(&item, which.run.as_deref(), which.format);
        }
        let runs = Runs::of(&session, &item);
        let wanted = which.run.as_deref().or(item.head().map(|run| run.id));
        let run = runs.choose(wanted, |_| true).await?;
        let run = run.ok_or_else(|| no_run(&item))?;
        if !which.format.is_json() {
            return runs.read_log(run, follow, |line| print(line)).await;
        }
        let (id, mut text) = (run.metadata.name.clone(), String::new());
        let gather = |line: &str| {
            text.push_str(line);
            Ok(())
        };
        runs.read_log(run, false, gather).await?;
        print_json(&json!({"run": id, "text": text, "url": null}))
    }
}

/// A plan's changes, and their sum below them where the eye ends up.
pub fn listing(run: &str, plan: &Plan) -> String {
    let (title, changes) = (paint(BOLD, "Plan"), Changes(plan, usize::MAX));
    format!("{changes}\n{title} of {run}: {}\n", changes.summary())
}

/// How far a plan-only run has come. Status does not follow those.
pub async fn plan_only_phase(session: &Session, item: &Item, id: &str) -> Result<Phase> {
    if item.kind == Kind::Stack {
        let run = Runs::of(session, item).get(id).await?;
        return Ok(run.map_or(Phase::Vanished, |run| run.status.unwrap_or_default().phase));
    }
    let status = item.field("/status/plan/status");
    let status = status.filter(|_| item.field("/status/plan/id") == Some(id));
    Ok(status.map_or(Phase::Queued, |status| phase(status, false)))
}

/// The Run, and its plan's text if the caller may read that.
async fn stack_plan(
    session: &Session,
    item: &Item,
    wanted: Option<&str>,
) -> Result<(Option<String>, Option<String>)> {
    let runs = Runs::of(session, item);
    let planned = |phase| !matches!(phase, Phase::Queued | Phase::Planning);
    let Some(run) = runs.choose(wanted, planned).await? else {
        return Ok((None, None));
    };
    let text = runs.plan_text(&run).await.inspect_err(|error| warn(error));
    let text = text.unwrap_or_default().map(|text| strip_escapes(&text));
    Ok((run.metadata.name, text))
}

fn workspace_log(item: &Item, wanted: Option<&str>, format: Format) -> Result<()> {
    let run = wanted.or(latest(item)).ok_or_else(|| no_run(item))?;
    let tracked = item.status.memory.tracked.as_ref();
    let error = tracked
        .filter(|it| it.id == run)
        .and_then(|it| it.error.as_ref());
    let (text, url) = (error.and_then(|it| it.text.as_deref()), item.url(Some(run)));
    if format.is_json() {
        return print_json(&json!({"run": run, "text": text, "url": url}));
    }
    match text {
        Some(text) => print(format_args!("{}\n\n", text.trim_end()))?,
        None => tell("The cluster holds only the error of a Workspace's last run, if it failed.\n"),
    }
    let url = url.unwrap_or("in HCP".to_owned());
    print(format_args!("The whole log of {run}: {url}\n"))
}

fn latest(item: &Item) -> Option<&str> {
    let tracked = item.status.run.as_ref().map(|run| run.id.as_str());
    let head = item.head().map(|run| run.id);
    head.or(tracked).or(item.field("/status/plan/id"))
}

fn unreviewed(run: &str) -> String {
    format!("The cluster holds only plans that came to review, and that of {run} has not.\n")
}

fn no_run(item: &Item) -> Failed {
    Failed(format!("{item} has no run to show yet"))
}
