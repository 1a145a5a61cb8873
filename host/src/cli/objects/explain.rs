//! `runwarden explain`: what was seen, what was decided, and the way out.

use std::fmt::{self, Display, Formatter};

use anyhow::Result;
use runwarden_sdk::{Action, Input, Run, Step};

use super::history::{Changes, History};
use super::item::Item;
use super::remedy::{Remedy, remedies};
use super::selection::Name;
use super::session::Scope;
use super::words::{age, count};
use super::{Format, print_json};
use crate::cli::terminal::{BOLD, CYAN, DIM, PLAIN, RED, YELLOW, paint, show, warn, wrap};
use crate::lifecycle::annotations::POLICIES;
use crate::lifecycle::{Decision, Verdict, Vote};

/// How much is shown without `--all`.
const DECISIONS: usize = 4;
const CHANGES: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// NAME, workspace/NAME or stack/NAME
    object: Name,

    /// Show every recorded decision, and every change of the plan
    #[arg(long)]
    all: bool,

    #[command(flatten)]
    format: Format,

    #[command(flatten)]
    scope: Scope,
}

struct Story {
    item: Item,
    history: History,
    remedies: Vec<Remedy>,
    all: bool,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let session = self.scope.connect().await?;
        let item = session.find(&self.object).await?;
        let history = History::read_current(&session, &item).await;
        let history = history.inspect_err(|error| warn(error)).unwrap_or_default();
        let remedies = remedies(&session, &item);
        if self.format.is_json() {
            let mut json = item.to_json();
            json["decisions"] = serde_json::to_value(&history.0)?;
            json["next"] = serde_json::to_value(&remedies)?;
            return print_json(&json);
        }
        show(Story {
            item,
            history,
            remedies,
            all: self.all,
        })
    }
}

impl Display for Story {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.headline(f)?;
        self.seen(f)?;
        self.decisions(f)?;
        self.plan(f)?;
        self.next(f)
    }
}

impl Story {
    fn headline(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (item, state) = (&self.item, self.item.state());
        let (name, state) = (paint(BOLD, item), paint(state.style().bold(), state));
        write!(f, "{name} in {}: {state}", item.namespace)?;
        if let (Some(since), Some(condition)) = (item.since(), item.condition()) {
            write!(f, " for {} ({})", age(since), condition.reason)?;
        }
        writeln!(f, "\n{}", wrap("  ", item.account()))?;
        if item.outdated && item.condition().is_some() {
            let note = wrap("  ", "The spec has changed since the operator wrote this.");
            writeln!(f, "{}", paint(YELLOW, note))?;
        }
        Ok(())
    }

    fn seen(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let facts = facts(&self.item);
        heading(f, "Seen")?;
        facts
            .iter()
            .try_for_each(|(name, text)| writeln!(f, "{}", wrap(&format!("  {name:<10} "), text)))
    }

    fn decisions(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let recorded = &self.history.0;
        let telling = |it: &&Decision| self.all || it.answer.action != Action::Pass;
        let latest = recorded.iter().rev().filter(telling);
        let shown: Vec<_> = latest.take(self.at_most(DECISIONS)).collect();
        if !recorded.is_empty() {
            heading(f, "Decided")?;
        }
        if let hidden @ 1.. = recorded.len() - shown.len() {
            writeln!(f, "  {}", paint(DIM, format!("--all shows {hidden} more")))?;
        }
        shown.iter().rev().try_for_each(|it| decision(f, it))
    }

    fn plan(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let run = self.item.awaiting().map(|run| run.id);
        let Some((run, plan)) = run.zip(run.and_then(|run| self.history.plan(run))) else {
            return Ok(());
        };
        let changes = Changes(plan, self.at_most(CHANGES));
        let title = paint(BOLD, "Plan");
        write!(f, "\n{title} of {run}: {}\n{changes}", changes.summary())
    }

    fn next(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if !self.remedies.is_empty() {
            heading(f, "Next")?;
        }
        self.remedies.iter().try_for_each(|it| write!(f, "{it}"))
    }

    fn at_most(&self, usually: usize) -> usize {
        if self.all { usize::MAX } else { usually }
    }
}

impl Display for Remedy {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let to = wrap("  ", &self.to);
        match &self.command {
            Some(command) => writeln!(f, "{to}:\n    {}", paint(CYAN, command)),
            None => writeln!(f, "{to}."),
        }
    }
}

fn heading(f: &mut Formatter<'_>, title: &str) -> fmt::Result {
    writeln!(f, "\n{}", paint(BOLD, title))
}

fn facts(item: &Item) -> Vec<(&'static str, String)> {
    let (status, mut facts) = (&item.status, Vec::new());
    let spec = ["engine", "applyMethod", "deletionPolicy"].into_iter();
    let spec =
        spec.filter_map(|key| Some(format!("{key} {}", item.field(&format!("/spec/{key}"))?)));
    facts.push(("Spec", spec.collect::<Vec<_>>().join(", ")));
    let named = item.annotation(POLICIES);
    facts.extend(named.map(|names| ("Policies", format!("{names}, and any of the platform's"))));
    facts.extend((item.deleting_since).map(|at| ("Deletion", format!("began {} ago", age(at)))));
    if let Some(run) = &status.memory.tracked {
        let mut text = format!("{}: {} {}", run.id, run.operation, run.phase);
        text.extend(run.phase_since.map(|since| match run.phase.has_ended() {
            true => format!(" {} ago", age(since)),
            false => format!(" for {}", age(since)),
        }));
        text += &format!(", started by {}", run.started_by);
        text.extend(run.trigger.map(|trigger| format!(" ({trigger})")));
        if let attempts @ 2.. = status.memory.attempts() {
            text += &format!(", attempt {attempts}");
        }
        facts.push(("Run", text));
    }
    facts.extend(status.blocking_run.iter().map(|run| {
        let text = format!("{}: {} {}, at its head", run.id, run.operation, run.phase);
        ("Queue", text)
    }));
    let resources = status.resources.map(|number| count(number, "resource"));
    let mut state = resources.unwrap_or("not counted".to_owned());
    state.extend(item.is_drifted().then_some(", drifted"));
    state.extend((status.memory.suspect_run()).map(|run| format!(", suspect since {run}")));
    facts.push(("State", state));
    facts.extend(status.locks.iter().map(|lock| {
        let life = match lock.alive {
            Some(true) => "alive",
            Some(false) => "dead",
            None => "not known to be alive or dead",
        };
        (
            "Lock",
            format!("{}, held by {} ({life})", lock.id, lock.holder),
        )
    }));
    let run = (item.head().map(|run| run.id)).or(status.run.as_ref().map(|run| &*run.id));
    facts.extend(item.url(run).map(|url| ("HCP", url)));
    facts
}

fn decision(f: &mut Formatter<'_>, decision: &Decision) -> fmt::Result {
    const INDENT: &str = "           ";
    let input = &decision.input;
    let when = format!("  {:<10} ", age(input.now) + " ago");
    writeln!(
        f,
        "{}",
        wrap(&when, &format!("{}: {}", input.step, question(input)))
    )?;

    let silent = |vote: &&Vote| vote.answer.action == Action::Pass && !vote.shadow;
    let (passed, spoke): (Vec<_>, Vec<_>) = decision.votes.iter().partition(silent);
    if !passed.is_empty() {
        let names: Vec<_> = passed.iter().map(|vote| vote.policy.as_str()).collect();
        let line = wrap(
            &format!("{INDENT}  "),
            &format!("{} passed", names.join(", ")),
        );
        writeln!(f, "{}", paint(DIM, line))?;
    }
    let names = spoke.iter().map(|vote| vote.policy.len());
    let width = names.max().unwrap_or(0).max("guard".len());
    let counts = |vote: &Vote| vote.policy == decision.policy && vote.answer == decision.answer;
    for vote in spoke {
        let (mark, style) = match vote.answer.action {
            _ if vote.shadow || !counts(vote) => (' ', DIM),
            Action::Hold => ('>', RED),
            Action::Wait => ('>', YELLOW),
            _ => ('>', PLAIN),
        };
        let prefix = format!("{INDENT}{mark} {:<width$}  ", vote.policy);
        writeln!(f, "{}", paint(style, wrap(&prefix, &answer(vote))))?;
    }
    let verdict = match &decision.guard {
        Verdict::Allowed => return Ok(()),
        Verdict::Deferred(why) => (YELLOW, format!("deferred it: {why}")),
        Verdict::Refused(why) => (RED, format!("refused it: {why}")),
    };
    let prefix = format!("{INDENT}! {:<width$}  ", "guard");
    writeln!(f, "{}", paint(verdict.0, wrap(&prefix, &verdict.1)))
}

fn answer(vote: &Vote) -> String {
    let mut answer = vote.answer.clone();
    // When a waiting policy is asked again is of no interest afterwards.
    answer.after.take_if(|_| answer.action == Action::Wait);
    let text = match answer.reason.take() {
        Some(reason) if vote.fault => format!("at fault: {reason}"),
        Some(reason) => format!("{answer}: {reason}"),
        None => answer.to_string(),
    };
    if vote.shadow {
        format!("(shadow) {text}")
    } else {
        text
    }
}

/// The facts that a step is about.
fn question(input: &Input) -> String {
    let describe = |run: &Run| {
        let class = run
            .error
            .as_ref()
            .map(|error| format!(" ({})", error.class));
        let class = class.unwrap_or_default();
        format!("{} {} {}{class}", run.operation, run.id, run.phase)
    };
    let (runs, inputs) = (&input.runs, &input.inputs);
    let parts: Vec<String> = match input.step {
        Step::Reattach => runs.newer.iter().map(describe).collect(),
        Step::Review | Step::Progress => runs.head.iter().map(describe).collect(),
        Step::Retry => (runs.tracked.iter().map(describe))
            .chain((runs.attempts > 0).then(|| format!("attempt {}", runs.attempts)))
            .collect(),
        Step::Lock => (input.state.locks.iter())
            .map(|lock| format!("held by {}", lock.holder))
            .collect(),
        Step::Delete => (input.state.resources.iter())
            .map(|resources| count(resources, "resource"))
            .chain([format!("deletionPolicy {}", input.object.deletion_policy)])
            .collect(),
        _ => {
            let operation = match inputs.plan_only {
                Some(true) => "plan",
                _ => inputs.operation.unwrap_or_default().as_str(),
            };
            let trigger = inputs.trigger.unwrap_or_default();
            vec![format!("{operation} wanted ({trigger})")]
        }
    };
    parts.join(", ")
}
