//! The buttons that do what the commands do. Each asks first, about one exact run, plan or lock.

use anyhow::{Result, anyhow};
use maud::{Markup, html};

use super::html::{self, Params};
use crate::cli::objects::Session;
use crate::cli::objects::request::{self, RunType};
use crate::view::action::Verb;
use crate::view::{Object, plan};

const FINDINGS: usize = 5;

/// A button for each verb that has something to act on, and one that asks for a run.
pub fn buttons(object: &Object) -> Markup {
    let locks = object
        .status
        .locks
        .iter()
        .map(|lock| (Verb::Unlock, Some(&*lock.id)));
    // A plan that waits is discarded. It has no work to interrupt.
    let is_offered = |verb: &Verb| match verb {
        Verb::Cancel => object.awaiting().is_none(),
        verb => *verb != Verb::Unlock,
    };
    let verbs = Verb::ALL
        .into_iter()
        .filter(is_offered)
        .map(|verb| (verb, None));
    let path = html::path(object);
    html! {
        @for (verb, id) in verbs.chain(locks) {
            @if let Ok(subject) = verb.subject(object, id) {
                @let word = format!("{verb:?}").to_lowercase();
                @let query = html::query([("verb", &*word), ("id", &subject.id)]);
                button id={ (word) "-" (subject.id) } class=[(verb == Verb::Approve).then_some("primary")]
                    data-dialog={ (path) "/act" (query) } { (format!("{verb:?}")) "…" }
            }
        }
        button #run data-dialog={ (path) "/run" } { "Run…" }
    }
}

pub async fn ask(session: &Session, object: &Object, params: &Params) -> Result<Markup> {
    let verb: Verb = params.word("verb")?;
    let subject = verb.subject(object, Some(params.need("id")?));
    let subject = subject.map_err(|why| anyhow!("{object} {why}"))?;
    let (history, run) = (session.history(object, None).await, &subject.id);
    let link = html::path_of_run(object, "plan", run);
    let content = html! {
        input type="hidden" name="verb" value=(params.need("verb")?);
        input type="hidden" name="id" value=(run);
        input type="hidden" name="digest" value=[&subject.digest];
        @if verb.is_about_plan(object) {
            p {
                @match history.plan(run) {
                    Some(plan) => { strong { (plan::in_a_line(plan)) } ". " a href=(link) { "See every change" } }
                    None => "The plan cannot be shown here. Read it before you go on.",
                }
            }
            (html::findings(&history.findings(run), FINDINGS, |_| link.clone()))
        }
        @if let Some(caution) = &subject.caution { p.note.bad { (html::prose(caution)) } }
        @if matches!(verb, Verb::Approve | Verb::Reject) {
            label { "Comment, if you like" input name="comment" maxlength="500" autocomplete="off"; }
        }
    };
    let is_grave = subject.caution.is_some() || verb != Verb::Approve;
    let button = (
        if is_grave { "danger" } else { "primary" },
        &*format!("{verb:?}"),
    );
    let question = format!("{verb:?} {} of {object}?", subject.name);
    Ok(html::confirmation(
        object, "act", &question, &content, button,
    ))
}

pub async fn act(session: &Session, object: &Object, params: &Params) -> Result<Markup> {
    html::check_confirmed(object, params)?;
    let verb: Verb = params.word("verb")?;
    let subject = verb.still(object, params.need("id")?, params.get("digest"));
    let subject = subject.map_err(|why| anyhow!("too late: {object} {why}"))?;
    let comment = params.get("comment").map(str::to_owned);
    let (_, done) = request::act(session, object, verb, &subject, comment).await?;
    Ok(html! { p { (done) } })
}

pub fn ask_to_run(object: &Object) -> Markup {
    if RunType::Apply.destroys(object) {
        let content = html! {
            input type="hidden" name="type" value="apply";
            input type="hidden" name="destroys" value="true";
            p.note.bad { "It is being deleted, so a run destroys what it manages." }
        };
        return html::confirmation(
            object,
            "run",
            &format!("Destroy {object}?"),
            &content,
            ("danger", "Destroy"),
        );
    }
    let choices = [
        (
            RunType::Plan,
            "Plan only",
            "Shows what would change, and changes nothing.",
        ),
        (
            RunType::Apply,
            "Apply",
            "Plans, and applies once the plan is approved.",
        ),
        (
            RunType::Refresh,
            "Refresh",
            "Brings the state up to date with what exists.",
        ),
    ];
    let content = html! {
        @for (kind, title, help) in choices {
            label.choice {
                input type="radio" name="type" value=(kind.words().0) checked[kind == RunType::Plan];
                span { strong { (title) } " " span.dim { (help) } }
            }
        }
    };
    html::confirmation(
        object,
        "run",
        &format!("Ask for a run of {object}?"),
        &content,
        ("primary", "Run"),
    )
}

pub async fn run(session: &Session, object: &Object, params: &Params) -> Result<Markup> {
    html::check_confirmed(object, params)?;
    let kind: RunType = params.word("type")?;
    anyhow::ensure!(
        object.deleting_since.is_none() || params.get("destroys").is_some(),
        "{object} is now being deleted, so a run would destroy; nothing was done"
    );
    let (_, done) = request::run(session, object, kind).await?;
    Ok(html! { p { (done) } })
}
