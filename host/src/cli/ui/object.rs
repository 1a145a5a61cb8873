//! An object's heading and tabs, and its story: what `explain` says.

use anyhow::Result;
use maud::{Markup, html};
use runwarden_sdk::Action;

use super::actions;
use super::html::{self, Params};
use crate::cli::objects::Session;
use crate::lifecycle::Decision;
use crate::view::explanation::{self, answer, has_won, question, voter};
use crate::view::remedy::remedies;
use crate::view::text::age;
use crate::view::{History, Object, plan};

const FINDINGS: usize = 10;

/// Puts the object's heading and tabs around the content of one tab.
pub fn frame(object: &Object, tab: &str, params: &Params, content: &Markup) -> Markup {
    let (path, has_runs) = (html::path(object), object.kind.has_runs());
    let awaiting = object.awaiting().map(|run| run.id);
    // Naming the run keeps a newer plan from taking its place while someone reads it.
    let plan = format!("/plan{}", html::query(awaiting.map(|id| ("run", id))));
    let tabs = [
        ("", "", "Story", true),
        ("plan", &plan, "Plan", has_runs),
        ("runs", "/runs", "Runs", has_runs),
        ("logs", "/logs", "Logs", has_runs),
        ("state", "/state", "State", object.kind.is_stack()),
    ];
    let is_on_another_run = params
        .get("run")
        .is_some_and(|id| Some(id) != object.current_run());
    html! {
        header.head {
            div {
                p.dim { (object.kind.name()) " in " a href={ "/" (html::query([("q", &*format!("{}/", object.namespace))])) } { (object.namespace) } }
                div.title { h1 { (object.name) } (html::status(object)) }
            }
            div.actions { @if has_runs && !is_on_another_run { (actions::buttons(object)) } }
        }
        p class={ "note " (html::tone(object)) } {
            @if let Some(it) = object.condition() { strong { (it.reason) } " " }
            (html::prose(object.short_message()))
            @if object.outdated && object.condition().is_some() { " The spec has changed since the operator wrote this." }
            @if let Some(since) = object.since() { " " span.dim { "For " (age(since)) "." } }
        }
        nav.tabs aria-label="About this object" {
            @for (word, link, title, _) in tabs.into_iter().filter(|it| it.3) {
                a href={ (path) (link) } data-stay aria-current=[(word == tab).then_some("page")] { (title) }
            }
        }
        div id={ "tab-" (tab) } { (content) }
    }
}

pub async fn story(session: &Session, object: &Object) -> Result<Markup> {
    let (mut history, mut events): (History, _) = Default::default();
    match object.kind.has_runs() {
        true => history = session.history(object, None).await,
        false => events = explanation::events(&session.client, object).await?,
    }
    history.hide_sole_versions();
    let facts = explanation::facts(object).into_iter();
    let remedies = remedies(object);
    let next = html! {
        @for it in &remedies {
            p { (html::prose(&it.to)) "." }
            @if let Some(command) = session.remedy_command(object, it) { (html::command(&command)) }
        }
    };
    let past = html! {
        ol.timeline {
            @for it in history.0.iter().rev() { (decision(it)) }
            @for it in events.iter().rev() {
                li { time { (age(it.time)) " ago" } div { strong { (it.reason) } " " (it.message) } }
            }
        }
        @if history.0.is_empty() && events.is_empty() { p.dim { "Nothing is recorded yet." } }
    };
    Ok(html! {
        div.columns {
            div {
                (review(object, &history))
                (html::card(if object.kind.has_runs() { "Decided" } else { "Events" }, &past))
            }
            div {
                (html::card("Seen", &html::facts(facts.map(|(title, fact)| (title, vec![fact])))))
                @if !remedies.is_empty() { (html::card("Next", &next)) }
            }
        }
    })
}

/// The plan that awaits confirmation, and the findings that are current.
fn review(object: &Object, history: &History) -> Markup {
    let awaiting = object
        .awaiting()
        .and_then(|run| Some((run.id, history.plan(run.id)?)));
    html! {
        @if let Some((run, plan)) = awaiting {
            section.card.callout {
                div { h2 { "Plan of " (run) } p { (plan::in_a_line(plan)) } }
                a.button href=(html::path_of_run(object, "plan", run)) { "Review the plan" }
            }
        }
        @for it in history.current(object) {
            @let (found, run) = (it.findings(), it.input.runs.head.as_ref().map_or("", |run| &run.id));
            @let link = |address: &str| format!("{}/plan{}", html::path(object), html::query([("run", run), ("q", address)]));
            @if !found.is_empty() {
                (html::card(&format!("Findings {}", explanation::occasion(it)), &html::findings(&found, FINDINGS, link)))
            }
        }
    }
}

fn decision(decision: &Decision) -> Markup {
    html! {
        li {
            time title=(decision.input.now.to_string()) { (age(decision.input.now)) " ago" }
            div { p { (question(&decision.input)) } (votes(decision)) }
        }
    }
}

/// Each policy's answer, with the one that counted marked.
pub fn votes(decision: &Decision) -> Markup {
    html! {
        ul.votes {
            @for vote in &decision.votes {
                @let tone = match vote.answer.action {
                    _ if !has_won(decision, vote) => "plain",
                    Action::Hold => "bad won",
                    Action::Wait => "warn won",
                    _ => "good won",
                };
                li class=(tone) { span.mono { (voter(vote)) } span { (html::prose(&answer(vote))) } }
            }
            @if let Some(what) = explanation::guard(decision) {
                li.bad.won { span.mono { "guard" } span { (html::prose(&what)) } }
            }
        }
    }
}
