//! `runwarden policy status`: the policies in a cluster, and how each is doing.

use anstyle::Style;
use anyhow::{Result, bail};
use runwarden_sdk::Step;
use serde::Serialize;

use super::inventory;
use crate::cli::format::{Format, print_json};
use crate::cli::objects::{Kinds, Scope};
use crate::cli::terminal::{
    BOLD, DIM, GREEN, PLAIN, RED, Styled, Table, YELLOW, paint, show, wrap,
};
use crate::files::word::unknown;
use crate::lifecycle::errors::printable;
use crate::policy::Stage;
use crate::view::policies::{Answers, Place, Second, Summary};
use crate::view::text::{age, count};

/// How many objects, faults and disagreements are listed for a policy.
const LISTED: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// Show this policy in full. A candidate's name shows its policy
    name: Option<String>,

    #[command(flatten)]
    format: Format,

    #[command(flatten)]
    scope: Scope,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let session = self.scope.connect(Kinds::WithRuns).await?;
        let inventory = inventory::read(session).await?;
        let mut all = inventory.summaries();
        let place = (inventory.namespace.as_ref())
            .map_or("any namespace".into(), |name| format!("namespace {name}"));
        if let Some(name) = &self.name {
            let is_meant = |it: &Summary| {
                it.name == *name || it.rollout.as_ref().is_some_and(|it| it.name == *name)
            };
            if all.is_empty() {
                bail!("there is no policy `{name}` in {place}");
            } else if !all.iter().any(is_meant) {
                let names = all.iter().map(|it| it.name.as_str());
                bail!("in {place}: {}", unknown("policy", name, names));
            }
            all.retain(is_meant);
        }
        if self.format.is_json() {
            (all.iter()).try_for_each(|it| print_json(&serde_json::to_value(it)?))
        } else if all.is_empty() {
            eprintln!("There is no policy in {place}.");
            Ok(())
        } else if self.name.is_some() {
            show(Vec::from_iter(all.iter().map(details)).join("\n"))
        } else {
            show(table(&all, inventory.namespace.is_none()))
        }
    }
}

fn table(all: &[Summary], has_namespace: bool) -> Table {
    let headings = "NAME STATE TYPE MODE STAGE OBJECTS ANSWERS FAULTS DISAGREES MESSAGE";
    let namespace = has_namespace.then_some("NAMESPACE");
    let mut table = Table::new(namespace.into_iter().chain(headings.split(' ')));
    let or_dash = |text: Option<String>| text.map_or(paint(DIM, "-"), |it| paint(PLAIN, it));
    for policy in all {
        let second = policy.rollout.as_ref();
        let total = |of: fn(&Answers) -> usize| {
            let of_second = second.and_then(|it| it.answers.as_ref()).map_or(0, of);
            (policy.answers.as_ref()).map(|it| (of(it) + of_second).to_string())
        };
        let objects = policy.objects.as_ref().map(|all| match second {
            Some(Second {
                stage: Stage::Canary,
                objects: Some(own),
                ..
            }) => {
                format!("{}/{}", own.len(), all.len())
            }
            _ => all.len().to_string(),
        });
        let message =
            (policy.reason.clone().or(policy.rollout_error.clone())).or(second.map(|it| {
                let reason = it.reason.as_ref().map(|why| format!(": {why}"));
                format!(
                    "{} {} is {}{}",
                    title(it),
                    it.name,
                    it.state,
                    reason.unwrap_or_default()
                )
            }));
        let cells = [
            paint(PLAIN, &policy.name),
            state(&policy.state),
            paint(PLAIN, word(policy.r#type)),
            or_dash(mode(policy)),
            or_dash(second.map(stage)),
            or_dash(objects),
            or_dash(total(|it| it.actions.values().sum())),
            or_dash(total(|it| it.faults.len())),
            or_dash(total(|it| it.disagreements.len())),
            paint(PLAIN, message.unwrap_or_default()),
        ];
        let namespace = has_namespace.then(|| or_dash(policy.namespace.clone()));
        table.row(namespace.into_iter().chain(cells));
    }
    table
}

fn details(policy: &Summary) -> String {
    let place = (policy.namespace.as_ref()).map_or(String::new(), |it| format!(" in {it}"));
    let (name, kind) = (paint(BOLD, &policy.name), word(policy.r#type));
    let mut text = format!("{name}{place} ({kind}): {}\n", state(&policy.state));
    text += &lines("Reason", policy.reason.clone());
    text += &lines("Version", policy.version.clone());
    text += &lines("Mode", mode(policy));
    text += &lines("Steps", steps(&policy.steps));
    let selectors = policy.selectors.iter();
    text += &lines("Selects", selectors.map(|(key, it)| format!("{key} {it}")));
    text += &lines("Binds to", policy.objects.as_deref().map(objects));
    text.extend(
        policy
            .answers
            .iter()
            .map(|it| answers(it, "what counted was")),
    );
    text += &lines("Rollout", policy.rollout_error.clone());
    if let Some(second) = &policy.rollout {
        let name = paint(BOLD, &second.name);
        text += &format!("\n{} {name}: {}\n", title(second), state(&second.state));
        text += &lines("Reason", second.reason.clone());
        text += &lines("Stage", [stage(second)]);
        text += &lines("Version", second.version.clone());
        text += &lines("Steps", steps(&second.steps));
        let is_trial = matches!(second.stage, Stage::Canary | Stage::Everywhere);
        let own = second.objects.as_deref().filter(|_| is_trial);
        text += &lines("Counts for", own.map(objects));
        text.extend(
            second
                .answers
                .iter()
                .map(|it| answers(it, "the stable version answered")),
        );
    }
    text
}

fn answers(answers: &Answers, rival: &str) -> String {
    let actions = answers.actions.iter();
    let actions = Vec::from_iter(actions.map(|(action, times)| format!("{times} {action}")));
    let actions = match actions.is_empty() {
        true => "none is recorded for this version".to_owned(),
        false => actions.join(", "),
    };
    let at = |it: &Place| format!("{} ago, {} of {}", age(it.time), it.step, it.object);
    let faults = latest(&answers.faults, |it| {
        format!("{}: {}", at(&it.place), it.reason)
    });
    let disagreements = latest(&answers.disagreements, |it| {
        format!("{}: {}; {rival} {}", at(&it.place), it.answer, it.other)
    });
    lines("Answers", [actions]) + &lines("Faults", faults) + &lines("Disagrees", disagreements)
}

fn latest<T>(all: &[T], describe: impl Fn(&T) -> String) -> Vec<String> {
    let mut latest = Vec::from_iter(all.iter().rev().take(LISTED).map(describe));
    let hidden = all.len() - latest.len();
    latest.extend((hidden > 0).then(|| format!("and {hidden} more, which -o json shows")));
    latest
}

fn objects(all: &[String]) -> String {
    let (total, listed) = (count(all.len(), "object"), all.len().min(LISTED));
    let more = if listed < all.len() { ", ..." } else { "" };
    match all {
        [] => "no object".to_owned(),
        _ => format!("{total}: {}{more}", all[..listed].join(", ")),
    }
}

/// A title beside the first of these lines.
fn lines(title: &str, lines: impl IntoIterator<Item = String>) -> String {
    let titles = [title].into_iter().chain(std::iter::repeat(""));
    let line = |(title, text): (&str, String)| {
        wrap(&format!("  {title:<11} "), &printable(&text, usize::MAX)) + "\n"
    };
    titles.zip(lines).map(line).collect()
}

fn steps(steps: &[Step]) -> Option<String> {
    let names = Vec::from_iter(steps.iter().map(Step::to_string));
    (!names.is_empty()).then(|| names.join(", "))
}

fn mode(policy: &Summary) -> Option<String> {
    policy.mode.map(word)
}

fn stage(second: &Second) -> String {
    let note = if second.confirmed {
        ""
    } else {
        " (unconfirmed)"
    };
    format!("{}{note}", second.stage)
}

fn title(second: &Second) -> &'static str {
    match second.stage {
        Stage::Promoted => "previous version",
        _ => "candidate",
    }
}

fn state(state: &str) -> Styled {
    let style: Style = match state {
        "Loaded" => GREEN,
        "Loading" | "Unknown" => YELLOW,
        "Unused" | "Retired" => DIM,
        _ => RED,
    };
    paint(style, state)
}

/// An enum's value, as JSON spells it.
fn word(value: impl Serialize) -> String {
    let value = serde_json::to_value(value).unwrap_or_default();
    value.as_str().unwrap_or_default().to_owned()
}
