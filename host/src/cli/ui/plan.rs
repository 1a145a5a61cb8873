//! A plan of any size: its totals, findings and types first, then its changes, a page at a time.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow};
use kube::ResourceExt;
use maud::{Markup, html};
use runwarden_policies::Include;
use runwarden_sdk::{Change, ChangeAction, ChangeDetail, Plan, Verdict};

use super::html::{self, Params};
use super::{object, runs};
use crate::api::run::Run;
use crate::cli::objects::Session;
use crate::cli::policy::replay::plans::Plans;
use crate::lifecycle::errors::strip_escapes;
use crate::lifecycle::{Decision, Needs};
use crate::view::explanation::said;
use crate::view::plan::{self, Excerpt};
use crate::view::runs::{Runs, has_planned, latest};
use crate::view::{History, Object};

const PAGE: usize = 100;
const FINDINGS: usize = 50;
/// A plan of fewer changes needs no overview.
const MANY: usize = 15;
const TYPES: usize = 24;

pub async fn page(session: &Session, object: &Object, params: &Params) -> Result<Markup> {
    let runs = Runs::of(&session.client, object);
    let mut run = params
        .get("run")
        .or(object.awaiting().map(|it| it.id))
        .map(str::to_owned);
    if run.is_none() && object.kind.is_stack() {
        run = runs
            .choose(None, has_planned)
            .await?
            .map(|it| it.name_any());
    }
    let Some(run) = run.as_deref().or(latest(object)) else {
        return Ok(html::empty(
            "There is no plan yet",
            "One shows here when a run has made it.",
        ));
    };
    let mut params = params.clone();
    params.0.insert("run".to_owned(), run.to_owned());
    let is_text = object.kind.is_stack() && params.get("as") == Some("text");
    let content = if is_text {
        text(&runs, run)
            .await
            .unwrap_or_else(|error| html::failure(&error))
    } else {
        let mut history = History::read(&session.client, object, Some(run)).await?;
        history.hide_sole_versions();
        match history
            .review(run)
            .and_then(|it| Some((it, it.input.plan.as_ref()?)))
        {
            Some((review, plan)) => summary(object, review, plan, &params),
            None => html::empty(
                "No review of this run is recorded",
                &why_not(&runs, object, run).await?,
            ),
        }
    };
    Ok(html! {
        @if let Some(other) = object.awaiting().filter(|it| it.id != run) {
            p.note.warn {
                "This is not the plan that awaits confirmation. That is "
                a href=(html::path_of_run(object, "plan", other.id)) { (other.id) } "."
            }
        }
        // Once a plan waits, the address names it, so that no newer one takes its place unnoticed.
        header.head data-pin=[object.awaiting().filter(|it| it.id == run).map(|it| it.id)] {
            h2 { "Plan of " span.mono { (run) } }
            @if let Some(url) = object.url(Some(run)) {
                a href=(url) rel="noreferrer" target="_blank" { "With its values, in HCP" }
            } @else {
                a href=(params.with("as", if is_text { "" } else { "text" })) {
                    @if is_text { "As a list" } @else { "As the engine prints it" }
                }
            }
        }
        (content)
    })
}

async fn text(runs: &Runs<'_>, id: &str) -> Result<Markup> {
    let run = runs
        .choose(Some(id), has_planned)
        .await?
        .context("it has no Run")?;
    let text = runs.plan_text(&run).await;
    let text = text.map_err(|why| anyhow!("the engine's own text is in a Secret: {why}"))?;
    let text = strip_escapes(&text.context("this run has no plan")?);
    Ok(html! { div data-refresh="10" { (runs::text(&text)) } })
}

async fn why_not(runs: &Runs<'_>, object: &Object, id: &str) -> Result<String> {
    if !object.kind.is_stack() {
        return Ok(
            "Its plan has not reached review, or newer decisions have taken its place.".into(),
        );
    }
    let status = runs
        .choose(Some(id), has_planned)
        .await?
        .and_then(|it| it.status);
    let status = status.unwrap_or_default();
    Ok(match status.changes.as_deref() {
        Some(Run::NO_CHANGES) => "It found no changes.".to_owned(),
        Some(_) => "The engine's own text has its changes.".to_owned(),
        None => format!(
            "It has made no plan, and its phase is `{}`. Its log has more.",
            status.phase
        ),
    })
}

fn summary(object: &Object, review: &Decision, plan: &Plan, params: &Params) -> Markup {
    let findings = review.findings();
    let found = html::findings(&findings, FINDINGS, |address| {
        html::query([
            ("run", params.get("run").unwrap_or_default()),
            ("q", address),
        ])
    });
    let verdict = html! {
        (object::votes(review))
        @for it in &plan.approvals { p.person { (html::badge(if it.verdict == Verdict::Approve { "good" } else { "bad" }, said(it))) } }
    };
    html! {
        nav.chips aria-label="Filter by action" {
            a.chip.plain data-stay href=(params.with("action", "")) aria-current=[params.get("action").is_none().then_some("true")] { "All" }
            @for (action, text) in plan.counts.iter().flat_map(plan::totals) {
                @let word = action.map_or("move", ChangeAction::as_str);
                a class={ "chip " (action.map_or("plain", tone)) } data-stay href=(params.with("action", word))
                    aria-current=[(params.get("action") == Some(word)).then_some("true")] { (text) }
            }
        }
        div.warnings {
            @if plan.counts.is_none() { p.note.bad { "The operator could not read this plan." } }
            @for warning in &plan.warnings { p.note.warn { (warning) } }
            @if let omitted @ 1.. = Excerpt::of(plan, usize::MAX).omitted {
                p.note.warn { (omitted) " of its changes are counted but not listed. The engine's own text has them all." }
            }
        }
        div.columns.even {
            (html::card("Policies", &verdict))
            @if !findings.is_empty() { (html::card("Findings", &found)) }
        }
        @if plan.changes.len() >= MANY { (html::card("By type", &types(plan, params))) }
        (changes(object, plan, params))
    }
}

/// The riskiest actions first, and within each the commonest types.
fn types(plan: &Plan, params: &Params) -> Markup {
    let mut counts = BTreeMap::<_, usize>::new();
    for change in &plan.changes {
        *counts.entry((change.action, &change.r#type)).or_default() += 1;
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|((action, _), number)| (risk(*action), std::cmp::Reverse(*number)));
    html! {
        div.types {
            @for ((action, name), number) in counts.iter().take(TYPES) {
                @let filter = [("run", params.get("run").unwrap_or_default()), ("action", action.as_str()), ("type", name)];
                a href=(html::query(filter)) data-stay {
                    span class={ "sign " (tone(*action)) } title=(action.as_str()) { (plan::sign(*action)) }
                    span.mono { (name) } strong { (number) }
                }
            }
        }
        @if counts.len() > TYPES { p.dim { "and " (counts.len() - TYPES) " more" } }
    }
}

fn changes(object: &Object, plan: &Plan, params: &Params) -> Markup {
    let passes = |action: &str, r#type: &str| {
        params.get("action").is_none_or(|it| it == action)
            && params.get("type").is_none_or(|it| it == r#type)
    };
    let mut changes = Vec::from_iter(plan.changes.iter().enumerate().filter(|(_, it)| {
        let is_import =
            params.get("action") == Some("import") && it.detail == Some(ChangeDetail::ImportFirst);
        passes(
            if is_import {
                "import"
            } else {
                it.action.as_str()
            },
            &it.r#type,
        ) && params.finds(|| format!("{} {}", it.address, attributes(it)))
    }));
    changes.sort_by_key(|(_, it)| risk(it.action));
    let moves = (plan.moves.iter()).filter(|it| {
        passes("move", &it.r#type) && params.finds(|| format!("{} {}", it.from, it.to))
    });
    let rows = Vec::from_iter(changes.into_iter().map(Ok).chain(moves.map(Err)));
    let (shown, pager) = params.page(&rows, PAGE);
    let values = |index: usize| {
        let pairs = [
            ("run", params.get("run").unwrap_or_default()),
            ("change", &index.to_string()),
        ];
        format!("{}/values{}", html::path(object), html::query(pairs))
    };
    let rows = html! {
        @for row in shown {
            @match row {
                Ok((index, change)) => tr {
                    @let (verb, resource) = plan::describe(change);
                    td class={ "sign " (tone(change.action)) } { (plan::sign(change.action)) " " (verb) }
                    td.mono {
                        @if object.kind.is_stack() { button.link data-dialog=(values(*index)) { (resource) } } @else { (resource) }
                    }
                    td.mono.dim { (attributes(change)) }
                },
                Err(moved) => tr { td.sign.plain { "-> move" } td.mono { (moved.from) " to " (moved.to) } td {} },
            }
        }
    };
    html! {
        header #changes .head {
            div.title {
                h2 { "Changes" }
                @if let Some(name) = params.get("type") { a.chip.plain data-stay href=(params.with("type", "")) { (name) " ×" } }
            }
            (params.search("Search addresses and attributes"))
        }
        @if shown.is_empty() {
            (html::empty("No change matches", "Try fewer words, or all actions."))
        } @else {
            div.changes { (html::table(["Action", "Resource", "Attributes"], &rows)) }
            (pager)
        }
    }
}

/// One change's values, masked as they are for policies. That needs the right to read Secrets.
pub async fn values(session: &Session, object: &Object, params: &Params) -> Result<Markup> {
    let (run, index) = (
        params.need("run")?,
        params.need("change")?.parse::<usize>()?,
    );
    let history = History::read(&session.client, object, None).await?;
    let review = history
        .review(run)
        .context("no review of this run is recorded")?;
    let plans = Plans::fetch(&session.client, &[review], Needs::MaskedPlan).await;
    let stored = plans
        .get(&review.input)
        .map_err(|why| anyhow!("the values are in a Secret: {why}"))?;
    let gone = "the plan has no such change";
    let include = Include {
        values: vec![
            stored
                .summary
                .changes
                .get(index)
                .context(gone)?
                .r#type
                .clone(),
        ],
        ..Include::default()
    };
    let plan = stored
        .details
        .add_to(&stored.summary, &include)
        .map_err(|why| anyhow!("{why}"))?;
    let change = plan.changes.get(index).context(gone)?;
    let rows = html! {
        @for (path, [before, after]) in plan::differences(change) {
            tr.mono { td { (path) } td.before { (before.unwrap_or_default()) } td.after { (after.unwrap_or_default()) } }
        }
    };
    Ok(html! {
        h2 #question .mono { span class={ "sign " (tone(change.action)) } { (change.action.as_str()) } " " (change.address) }
        div.values { (html::table(["Attribute", "Before", "After"], &rows)) }
        footer { button data-close autofocus { "Close" } }
    })
}

fn attributes(change: &Change) -> String {
    change.attributes.as_deref().unwrap_or_default().join(", ")
}

fn risk(action: ChangeAction) -> Option<usize> {
    ChangeAction::ALL.iter().position(|it| *it == action)
}

fn tone(action: ChangeAction) -> &'static str {
    match action {
        ChangeAction::Create => "good",
        ChangeAction::Update | ChangeAction::Forget => "warn",
        ChangeAction::Import => "busy",
        _ => "bad",
    }
}
