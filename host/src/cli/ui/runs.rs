//! An object's runs, and their logs.

use std::collections::VecDeque;

use anyhow::Result;
use kube::ResourceExt;
use maud::{Markup, html};
use runwarden_sdk::Phase;
use runwarden_sdk::time::Timestamp;

use super::html::{self, Params};
use crate::api::run::Run;
use crate::cli::objects::Session;
use crate::lifecycle::ObservedRun;
use crate::lifecycle::errors::printable;
use crate::size::Size;
use crate::view::Object;
use crate::view::runs::{self, Runs};
use crate::view::text::{age, count};

/// How much of a log or of a plan's text is shown.
const MAX_TEXT: Size = Size::mib(1);

/// A run of either kind.
struct Row {
    id: String,
    what: String,
    phase: Phase,
    since: Option<Timestamp>,
    notes: Vec<String>,
}

pub async fn list(session: &Session, object: &Object) -> Result<Markup> {
    let all: Vec<Row> = match object.kind.is_stack() {
        true => Runs::of(&session.client, object)
            .list()
            .await?
            .into_iter()
            .map(Row::from)
            .collect(),
        false => object.status.memory.runs().map(Row::from).collect(),
    };
    if all.is_empty() {
        return Ok(html::empty(
            "There is no run yet",
            "The operator starts one when there is something to apply.",
        ));
    }
    let rows = html! {
        @for run in all {
            @let tone = match run.phase {
                Phase::Succeeded => "good",
                Phase::Failed | Phase::Vanished => "bad",
                Phase::AwaitingConfirmation | Phase::AwaitingOverride => "warn",
                phase => if phase.has_ended() { "plain" } else { "busy" },
            };
            tr {
                td.mono { (run.id) }
                td { (run.what) }
                td { (html::badge(tone, run.phase)) }
                td.dim { @if let Some(since) = run.since { (age(since)) " ago" } }
                td.why { @for note in run.notes { div.clamp { (note) } } }
                td.links {
                    a href=(html::path_of_run(object, "plan", &run.id)) { "Plan" }
                    a href=(html::path_of_run(object, "logs", &run.id)) { "Log" }
                }
            }
        }
    };
    Ok(html::table(
        ["Run", "Type", "Phase", "Since", "Details", "Open"],
        &rows,
    ))
}

pub async fn log(session: &Session, object: &Object, params: &Params) -> Result<Markup> {
    let none = || {
        html::empty(
            "There is no log yet",
            "One shows here when a run has begun.",
        )
    };
    if !object.kind.is_stack() {
        return Ok(params.get("run").or(runs::latest(object)).map_or_else(none, |run| html! {
            header.head {
                h2 { "Log of " span.mono { (run) } }
                @if let Some(url) = object.url(Some(run)) { a href=(url) rel="noreferrer" target="_blank" { "The whole log, in HCP" } }
            }
            @match runs::recorded_error(object, run) {
                Some(error) => (text(error)),
                None => (html::empty("This log is in HCP", "The cluster holds only the error of a Workspace's last run, if it failed.")),
            }
        }));
    }
    let runs = Runs::of(&session.client, object);
    let wanted = params.get("run").or(object.head().map(|run| run.id));
    let Some(run) = runs.choose(wanted, |_| true).await? else {
        return Ok(none());
    };
    let (mut lines, mut size, mut dropped) = (VecDeque::new(), 0, 0);
    let mut keep_end = |line: &str| {
        size += line.len();
        lines.push_back(line.to_owned());
        while size > MAX_TEXT.bytes() && lines.len() > 1 {
            size -= lines.pop_front().map_or(0, |it| it.len());
            dropped += 1;
        }
        Ok(true)
    };
    let status = run.status.clone().unwrap_or_default();
    for job in status.plan.iter().chain(&status.apply) {
        runs.job_log(job, false, &mut keep_end).await?;
    }
    Ok(html! {
        header.head { h2 { "Log of " span.mono { (run.name_any()) } } span.dim { (status.phase.to_string()) } }
        @if dropped > 0 { p.dim { "Left out: the first " (count(dropped, "line")) ". " code { "runwarden logs" } " prints them all." } }
        @if lines.is_empty() { (none()) } @else { (text(&String::from_iter(lines))) }
    })
}

/// An engine's output.
pub fn text(text: &str) -> Markup {
    let end = text.floor_char_boundary(MAX_TEXT.bytes());
    html! {
        pre.log tabindex="0" { (text[..end]) }
        @if end < text.len() { p.note.warn { "This is only the first " (MAX_TEXT.to_string()) ". The command prints it all." } }
    }
}

impl From<Run> for Row {
    fn from(run: Run) -> Self {
        let (id, status) = (run.name_any(), run.status.unwrap_or_default());
        let operation = format!("{:?}", run.spec.operation).to_lowercase();
        let approvers = (!status.approved_by.is_empty())
            .then(|| format!("approved by {}", status.approved_by.join(", ")));
        let commit = status.commit.map(|it| format!("commit {it:.12}"));
        let notes = [status.changes, approvers, commit, status.message]
            .into_iter()
            .flatten();
        Self {
            id,
            what: match run.spec.reference {
                Some(reference) => format!("preview of {}", printable(&reference, 100)),
                None if run.spec.plan_only => format!("{operation}, plan only"),
                None => operation,
            },
            phase: status.phase,
            since: status.phase_since.and_then(|it| it.parse().ok()),
            notes: notes.map(|it| printable(&it, 500)).collect(),
        }
    }
}

impl From<&ObservedRun> for Row {
    fn from(run: &ObservedRun) -> Self {
        let error = run
            .error
            .as_ref()
            .map(|it| format!("error class {}", it.class));
        Self {
            id: run.id.clone(),
            what: run.operation.to_string(),
            phase: run.phase,
            since: run.phase_since,
            notes: [format!("started by {}", run.started_by)]
                .into_iter()
                .chain(error)
                .collect(),
        }
    }
}
