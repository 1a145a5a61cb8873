//! Renders the parts of a view that several commands show.

use anstyle::Style;
use runwarden_sdk::{ChangeAction, Plan, Severity};

use super::session::Session;
use crate::cli::terminal::{BOLD, CYAN, DIM, GREEN, PLAIN, RED, YELLOW, paint, wrap};
use crate::lifecycle::Findings;
use crate::view::plan::{self, Excerpt};
use crate::view::remedy::Remedy;
use crate::view::{Object, State};

pub fn style(state: State) -> Style {
    match state {
        State::Stalled => RED,
        State::Reconciling => YELLOW,
        State::Unknown => PLAIN,
        State::Ready => GREEN,
    }
}

/// Each remedy on a line, with its command on the next.
pub fn remedies(session: &Session, object: &Object, remedies: &[Remedy]) -> String {
    String::from_iter(remedies.iter().map(|remedy| {
        let to = wrap("  ", &remedy.to);
        match session.remedy_command(object, remedy) {
            Some(command) => format!("{to}:\n    {}\n", paint(CYAN, command)),
            None => format!("{to}.\n"),
        }
    }))
}

/// All of a plan's changes, then their totals.
pub fn plan(run: &str, plan: &Plan) -> String {
    format!("{}\n{}", changes(plan, usize::MAX), totals(run, plan))
}

/// A line such as `Plan of run-1: 1 to delete, 2 to create`.
pub fn totals(run: &str, plan: &Plan) -> String {
    let phrase =
        |(action, text): (Option<_>, String)| paint(action.map_or(PLAIN, colour), text).to_string();
    let totals = match plan.counts.as_ref().map(plan::totals) {
        None => paint(RED, plan::in_a_line(plan)).to_string(),
        Some(totals) if totals.is_empty() => plan::in_a_line(plan),
        Some(totals) => Vec::from_iter(totals.into_iter().map(phrase)).join(", "),
    };
    format!("{} of {run}: {totals}\n", paint(BOLD, "Plan"))
}

/// At most `limit` of a plan's changes and moves, then its warnings.
pub fn changes(plan: &Plan, limit: usize) -> String {
    let (excerpt, mut text) = (Excerpt::of(plan, limit), String::new());
    for change in excerpt.changes {
        let (sign, (verb, resource)) = (plan::sign(change.action), plan::describe(change));
        let action = paint(colour(change.action), format!("{sign:>3} {verb:<8}"));
        text += &format!("{action} {resource}");
        if let Some(attributes @ [_, ..]) = change.attributes.as_deref() {
            text += &format!("  {}", paint(DIM, attributes.join(", ")));
        }
        text.push('\n');
    }
    for moved in excerpt.moves {
        text += &format!(" -> move     {} to {}\n", moved.from, moved.to);
    }
    if excerpt.omitted > 0 {
        text += &format!("    and {} more\n", excerpt.omitted);
    }
    for warning in &plan.warnings {
        text += &format!("{} {warning}\n", paint(YELLOW, "Warning:"));
    }
    text
}

/// At most `limit` findings under a title, or nothing if there are none.
pub fn findings(title: &str, findings: &Findings, limit: usize) -> String {
    if findings.is_empty() {
        return String::new();
    }
    let mut text = format!("\n{} {title}\n", paint(BOLD, "Findings"));
    for reported in findings.list.iter().take(limit) {
        let finding = &reported.finding;
        let style = match finding.severity {
            _ if reported.shadow => DIM,
            Severity::Error => RED,
            Severity::Warning => YELLOW,
            _ => PLAIN,
        };
        let address = (finding.address.as_ref()).map_or_else(String::new, |it| format!("{it}: "));
        let what = format!("{address}{} ({})", finding.message, reported.source());
        let severity = format!("  {:<8} ", finding.severity.to_string());
        text += &format!("{}\n", paint(style, wrap(&severity, &what)));
    }
    let hidden = findings.list.len().saturating_sub(limit) as u64;
    if let more @ 1.. = findings.omitted.saturating_add(hidden) {
        text += &format!("  and {more} more\n");
    }
    text
}

fn colour(action: ChangeAction) -> Style {
    match action {
        ChangeAction::Create => GREEN,
        ChangeAction::Update | ChangeAction::Forget => YELLOW,
        ChangeAction::Import => PLAIN,
        _ => RED,
    }
}
