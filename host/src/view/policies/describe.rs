//! A policy's summary in words: as a table's row, and in full.

use runwarden_sdk::Step;
use serde::Serialize;

use super::answers::{Answers, Place};
use super::summary::{Second, Summary};
use crate::policy::Stage;
use crate::view::text::{age, count};

/// The headings of [`columns`].
pub const COLUMNS: [&str; 7] = [
    "TYPE",
    "MODE",
    "STAGE",
    "OBJECTS",
    "ANSWERS",
    "FAULTS",
    "DISAGREES",
];

/// How many objects, faults and disagreements are listed for a policy.
const LISTED: usize = 10;

/// A title and its lines.
pub type Fact = (&'static str, Vec<String>);

/// What a table shows between a policy's state and its message.
pub fn columns(policy: &Summary) -> [Option<String>; 7] {
    let second = policy.rollout.as_ref();
    let total = |of: fn(&Answers) -> usize| {
        let of_second = second.and_then(|it| it.answers.as_ref()).map_or(0, of);
        (policy.answers.as_ref()).map(|it| (of(it) + of_second).to_string())
    };
    let canary = second.filter(|it| it.stage == Stage::Canary);
    let objects =
        (policy.objects.as_ref()).map(|all| match canary.and_then(|it| it.objects.as_ref()) {
            Some(own) => format!("{}/{}", own.len(), all.len()),
            None => all.len().to_string(),
        });
    [
        Some(word(policy.r#type)),
        policy.mode.map(word),
        second.map(stage),
        objects,
        total(|it| it.actions.values().sum()),
        total(|it| it.faults.len()),
        total(|it| it.disagreements.len()),
    ]
}

/// What is wrong with a policy, or else how its second version is doing.
pub fn message(policy: &Summary) -> Option<String> {
    let second = policy.rollout.as_ref().map(|it| {
        let reason = String::from_iter(it.reason.iter().map(|why| format!(": {why}")));
        format!("{} {} is {}{reason}", title(it), it.name, it.state)
    });
    (policy.reason.clone().or(policy.rollout_error.clone())).or(second)
}

/// All about a policy but its second version.
pub fn facts(policy: &Summary) -> Vec<Fact> {
    let selectors = policy.selectors.iter();
    let mut facts = vec![
        fact("Reason", policy.reason.clone()),
        fact("Version", policy.version.clone()),
        fact("Mode", policy.mode.map(word)),
        fact("Steps", steps(&policy.steps)),
        fact("Selects", selectors.map(|(key, it)| format!("{key} {it}"))),
        fact("Binds to", policy.objects.as_deref().map(objects)),
    ];
    facts.extend(
        policy
            .answers
            .iter()
            .flat_map(|it| answers(it, "what counted was")),
    );
    facts.push(fact("Rollout", policy.rollout_error.clone()));
    facts
}

/// All about a second version.
pub fn facts_of_second(second: &Second) -> Vec<Fact> {
    let is_trial = matches!(second.stage, Stage::Canary | Stage::Everywhere);
    let own = second.objects.as_deref().filter(|_| is_trial);
    let mut facts = vec![
        fact("Reason", second.reason.clone()),
        fact("Stage", [stage(second)]),
        fact("Version", second.version.clone()),
        fact("Steps", steps(&second.steps)),
        fact("Counts for", own.map(objects)),
    ];
    facts.extend(
        second
            .answers
            .iter()
            .flat_map(|it| answers(it, "the stable version answered")),
    );
    facts
}

fn fact(title: &'static str, lines: impl IntoIterator<Item = String>) -> Fact {
    (title, lines.into_iter().collect())
}

fn answers(answers: &Answers, rival: &str) -> [Fact; 3] {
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
    [
        fact("Answers", [actions]),
        fact("Faults", faults),
        fact("Disagrees", disagreements),
    ]
}

fn latest<T>(all: &[T], describe: impl Fn(&T) -> String) -> Vec<String> {
    let mut latest = Vec::from_iter(all.iter().rev().take(LISTED).map(describe));
    let hidden = all.len() - latest.len();
    latest.extend(
        (hidden > 0).then(|| format!("and {hidden} more, which `policy status -o json` shows")),
    );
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

fn steps(steps: &[Step]) -> Option<String> {
    let names = Vec::from_iter(steps.iter().map(Step::to_string));
    (!names.is_empty()).then(|| names.join(", "))
}

fn stage(second: &Second) -> String {
    let note = if second.confirmed {
        ""
    } else {
        " (unconfirmed)"
    };
    format!("{}{note}", second.stage)
}

/// What a second version is called.
pub fn title(second: &Second) -> &'static str {
    match second.stage {
        Stage::Promoted => "previous version",
        _ => "candidate",
    }
}

/// An enum's value, as JSON spells it.
pub fn word(value: impl Serialize) -> String {
    let value = serde_json::to_value(value).unwrap_or_default();
    value.as_str().unwrap_or_default().to_owned()
}
