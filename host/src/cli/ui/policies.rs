//! The policies, as `runwarden policy status` shows them.

use anyhow::{Context, Result};
use maud::{Markup, html};

use super::app::App;
use super::html;
use crate::cli::policy::inventory;
use crate::view::policies::{Summary, describe};

/// These pages read every decision, so they are fetched less often than the others.
const REFRESH_SECONDS: u32 = 20;

pub async fn list(app: &App) -> Result<Markup> {
    let all = inventory::read(app.session.clone()).await?.summaries();
    let rows = html! {
        @for policy in &all {
            tr {
                td {
                    a.name href=[policy.namespace.as_ref().map(|it| format!("/policies/{it}/{}", policy.name))] { (policy.name) }
                    div.dim { (policy.namespace.as_deref().unwrap_or_default()) }
                }
                td { (state(&policy.state)) }
                @for cell in describe::columns(policy) { td { (cell.unwrap_or_default()) } }
                td.why { div.clamp { (html::prose(&describe::message(policy).unwrap_or_default())) } }
            }
        }
    };
    let headings = ["Policy", "State"]
        .into_iter()
        .chain(describe::COLUMNS)
        .chain(["Message"]);
    Ok(html! {
        header.head data-refresh=(REFRESH_SECONDS) {
            div { h1 { "Policies" } p.dim { "Those " (app.session.place()) ", and their recorded answers" } }
            a.button.primary href="/workbench" { "Try a new policy" }
        }
        @if all.is_empty() {
            (html::empty("There is no policy here", "So `standard` decides everything. Try one of your own on the decisions that it has made."))
        } @else { (html::table(headings, &rows)) }
    })
}

pub async fn one(app: &App, namespace: &str, name: &str) -> Result<Markup> {
    let all = inventory::read(app.within(namespace)?).await?.summaries();
    let is_it = |it: &&Summary| it.name == name && it.namespace.as_deref() == Some(namespace);
    let policy = all.iter().find(is_it);
    let policy =
        policy.with_context(|| format!("there is no policy `{name}` in namespace {namespace}"))?;
    let workbench = |name: &str| {
        format!(
            "/workbench{}",
            html::query([("namespace", namespace), ("policy", name)])
        )
    };
    Ok(html! {
        header.head data-refresh=(REFRESH_SECONDS) {
            div {
                p.dim { "A " (describe::word(policy.r#type)) " policy in " (namespace) }
                div.title { h1 { (name) } (state(&policy.state)) }
            }
            @if policy.version.is_some() { a.button.primary href=(workbench(name)) { "Open in the workbench" } }
        }
        section.card { (html::facts(describe::facts(policy))) }
        @if let Some(second) = &policy.rollout {
            section.card {
                h2 { "Its " (describe::title(second)) ", " (second.name) " " (state(&second.state)) }
                (html::facts(describe::facts_of_second(second)))
            }
        }
    })
}

fn state(state: &str) -> Markup {
    let tone = match state {
        "Loaded" => "good",
        "Loading" | "Unknown" => "warn",
        "Unused" | "Retired" => "plain",
        _ => "bad",
    };
    html::badge(tone, state)
}
