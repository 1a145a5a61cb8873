//! `runwarden explain`: what the operator observed, what was decided, and what to do next.

use anstyle::Style;
use anyhow::Result;
use runwarden_sdk::Action;
use serde_json::json;

use super::render;
use super::session::{Kinds, Target};
use crate::cli::format::print_json;
use crate::cli::terminal::{BOLD, DIM, PLAIN, RED, YELLOW, paint, show, warn, wrap};
use crate::lifecycle::{Decision, Findings, Verdict, Vote};
use crate::view::explanation::{self, Event, answer, facts, has_won, question, voter};
use crate::view::remedy::remedies;
use crate::view::text::age;
use crate::view::{History, Object};

/// How many decisions or Events, and how many changes or findings, are shown without `--all`.
const ENTRIES: usize = 4;
const CHANGES: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// Show every recorded decision or Event, and every change and finding of the plan
    #[arg(long)]
    all: bool,

    #[command(flatten)]
    target: Target,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let (session, object) = self.target.find(Kinds::All).await?;
        let (mut history, mut events): (History, _) = Default::default();
        let mut json = object.summary();
        if object.kind.has_runs() {
            let whole = object.awaiting().filter(|_| self.all).map(|run| run.id);
            history = session.history(&object, whole).await;
        } else {
            let read = explanation::events(&session.client, &object).await;
            events = read.inspect_err(|error| warn(error)).unwrap_or_default();
            json["events"] = json!(events);
        }
        let remedies = remedies(&object);
        if self.target.format.is_json() {
            json["decisions"] = json!(history.0);
            let found = Vec::from_iter(history.current(&object).map(Decision::findings));
            let omitted = |sum: u64, it: &Findings| sum.saturating_add(it.omitted);
            json["findings"] = json!(Vec::from_iter(found.iter().flat_map(|it| &it.list)));
            json["omittedFindings"] = json!(found.iter().fold(0, omitted));
            json["next"] = (remedies.iter())
                .map(|it| json!({"to": it.to, "command": session.remedy_command(&object, it)}))
                .collect();
            return print_json(&json);
        }

        history.hide_sole_versions();
        let seen = facts(&object).into_iter();
        let seen = seen.map(|(title, fact)| line(PLAIN, &format!("  {title:<10} "), &fact));
        let mut text = headline(&object) + &section("Seen", seen.collect());
        let acted = |decision: &Decision| decision.answer.action != Action::Pass;
        text += &section("Decided", self.latest(&history.0, acted, decision));
        text += &section("Events", self.latest(&events, |_| true, event));
        if let Some(run) = object.awaiting()
            && let Some(plan) = history.plan(run.id)
        {
            let changes = render::changes(plan, self.at_most(CHANGES));
            text += &format!("\n{}{changes}", render::totals(run.id, plan));
        }
        for decision in history.current(&object) {
            let title = explanation::occasion(decision);
            text += &render::findings(&title, &decision.findings(), self.at_most(CHANGES));
        }
        show(text + &section("Next", render::remedies(&session, &object, &remedies)))
    }

    /// Renders the latest entries that matter, oldest first, or with `--all` every entry.
    fn latest<T>(&self, all: &[T], matters: fn(&T) -> bool, render: fn(&T) -> String) -> String {
        let latest = all.iter().rev().filter(|entry| self.all || matters(entry));
        let mut shown: Vec<_> = latest.take(self.at_most(ENTRIES)).map(render).collect();
        if let hidden @ 1.. = all.len() - shown.len() {
            shown.push(line(DIM, "  ", &format!("--all shows {hidden} more")));
        }
        shown.into_iter().rev().collect()
    }

    fn at_most(&self, usually: usize) -> usize {
        if self.all { usize::MAX } else { usually }
    }
}

fn headline(object: &Object) -> String {
    let state = paint(render::style(object.state()).bold(), object.state());
    let mut text = format!("{} in {}: {state}", paint(BOLD, object), object.namespace);
    if let (Some(since), Some(condition)) = (object.since(), object.condition()) {
        text += &format!(" for {} ({})", age(since), condition.reason);
    }
    text += &format!("\n{}", line(PLAIN, "  ", object.short_message()));
    if object.outdated && object.condition().is_some() {
        let note = "The spec has changed since the operator wrote this.";
        text += &line(YELLOW, "  ", note);
    }
    text
}

/// A title and its lines, or nothing if there are no lines.
fn section(title: &str, lines: String) -> String {
    match lines.is_empty() {
        true => lines,
        false => format!("\n{}\n{lines}", paint(BOLD, title)),
    }
}

fn line(style: Style, prefix: &str, text: &str) -> String {
    format!("{}\n", paint(style, wrap(prefix, text)))
}

fn event(event: &Event) -> String {
    let is_warning = event.r#type == "Warning";
    let when = format!("  {:<10} ", age(event.time) + " ago");
    let text = format!("{}: {}", event.reason, event.message);
    line(if is_warning { YELLOW } else { PLAIN }, &when, &text)
}

fn decision(decision: &Decision) -> String {
    const INDENT: &str = "           ";
    let when = format!("  {:<10} ", age(decision.input.now) + " ago");
    let mut text = line(PLAIN, &when, &question(&decision.input));

    let is_silent = |vote: &&Vote| vote.answer.action == Action::Pass && !vote.shadow;
    let (passed, answered): (Vec<_>, Vec<_>) = decision.votes.iter().partition(is_silent);
    if !passed.is_empty() {
        let names = Vec::from_iter(passed.into_iter().map(voter)).join(", ");
        text += &line(DIM, &format!("{INDENT}  "), &format!("{names} passed"));
    }
    let names = answered.iter().map(|vote| voter(vote).len());
    let width = names.fold("guard".len(), usize::max);
    let prefix = |mark: char, name: &str| format!("{INDENT}{mark} {name:<width$}  ");
    for vote in answered {
        let (mark, style) = match vote.answer.action {
            _ if !has_won(decision, vote) => (' ', DIM),
            Action::Hold => ('>', RED),
            Action::Wait => ('>', YELLOW),
            _ => ('>', PLAIN),
        };
        text += &line(style, &prefix(mark, &voter(vote)), &answer(vote));
    }
    let style = if matches!(decision.guard, Verdict::Refused(_)) {
        RED
    } else {
        YELLOW
    };
    text.extend(explanation::guard(decision).map(|it| line(style, &prefix('!', "guard"), &it)));
    text
}
