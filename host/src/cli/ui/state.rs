//! The versions of a Stack's state, and restoring one.

use anyhow::{Result, ensure};
use maud::{Markup, html};

use super::html::{self, Params};
use crate::cli::objects::Session;
use crate::cli::objects::state::{Consent, Replacement, State, VERSION_HEADINGS, describe_version};
use crate::state::History;
use crate::state::file::Difference;
use crate::view::Object;

pub async fn history(session: &Session, stack: &Object) -> Result<Markup> {
    let (_, history) = read(session, stack).await?;
    if history.versions.is_empty() {
        return Ok(html::empty(
            "There is no state yet",
            "Each apply adds a version here.",
        ));
    }
    let rows = html! {
        @for version in history.versions.iter().rev() {
            tr {
                @for cell in describe_version(&history, version) { td { (cell) } }
                td {
                    @if version.number != history.number() {
                        button data-dialog={ (html::path(stack)) "/restore?version=" (version.number) } { "Restore…" }
                    }
                }
            }
        }
    };
    Ok(html! {
        (html::table(VERSION_HEADINGS.into_iter().chain(["Action"]), &rows))
        p.dim { "A state holds secrets, so this page does not show it. To print it:" }
        (html::command(&session.command(stack, &format!("state pull {}", stack.name))))
    })
}

pub async fn ask(session: &Session, stack: &Object, params: &Params) -> Result<Markup> {
    let (mut state, history) = read(session, stack).await?;
    let version = params.need("version")?.parse()?;
    let new = Replacement::of_version(&state, &history, version).await?;
    let changes = new
        .review(&mut state, &history, &Consent::default())
        .await?;
    let content = html! {
        input type="hidden" name="version" value=(version);
        input type="hidden" name="current" value=(history.number());
        p { (changes.summary) " No infrastructure is changed." }
        div.mono.listing {
            @for (difference, address) in changes.listed {
                div {
                    @match difference {
                        Difference::Added => span.sign.good { "+" },
                        Difference::Removed => span.sign.bad { "-" },
                        Difference::Changed => span.sign.warn { "~" },
                    }
                    " " (address)
                }
            }
        }
    };
    let question = format!("Make {} the state of {stack}?", new.name);
    Ok(html::confirmation(
        stack,
        "restore",
        &question,
        &content,
        ("danger", "Restore"),
    ))
}

pub async fn restore(session: &Session, stack: &Object, params: &Params) -> Result<Markup> {
    html::check_confirmed(stack, params)?;
    let ((mut state, history), consent) = (read(session, stack).await?, Consent::default());
    ensure!(
        params.need("current")?.parse() == Ok(history.number()),
        "the state has changed meanwhile, so nothing was done"
    );
    let new = Replacement::of_version(&state, &history, params.need("version")?.parse()?).await?;
    new.review(&mut state, &history, &consent).await?;
    let number = new.store(&state, &history, &consent).await?;
    Ok(html! { p { "The state of " (stack.to_string()) " is now version " (number) "." } })
}

async fn read(session: &Session, stack: &Object) -> Result<(State, History)> {
    ensure!(
        stack.kind.is_stack(),
        "only a Stack keeps its state in the cluster"
    );
    let state = State::find(&session.client, &stack.namespace, &stack.name).await?;
    let history = state.history().await?;
    Ok((state, history))
}
