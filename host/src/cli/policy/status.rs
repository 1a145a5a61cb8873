//! `runwarden policy status`: the policies in a cluster, and how each is doing.

use anstyle::Style;
use anyhow::{Result, bail};

use super::inventory;
use crate::cli::format::{Format, print_json};
use crate::cli::objects::{Kinds, Scope};
use crate::cli::terminal::{
    BOLD, DIM, GREEN, PLAIN, RED, Styled, Table, YELLOW, paint, show, wrap,
};
use crate::files::word::unknown;
use crate::lifecycle::errors::printable;
use crate::view::policies::Summary;
use crate::view::policies::describe::{self, Fact};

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
        let place = session.place();
        let inventory = inventory::read(session).await?;
        let mut all = inventory.summaries();
        if let Some(name) = &self.name {
            let is_meant = |it: &Summary| {
                it.name == *name || it.rollout.as_ref().is_some_and(|it| it.name == *name)
            };
            if all.is_empty() {
                bail!("there is no policy `{name}` {place}");
            } else if !all.iter().any(is_meant) {
                let names = all.iter().map(|it| it.name.as_str());
                bail!("{place}: {}", unknown("policy", name, names));
            }
            all.retain(is_meant);
        }
        if self.format.is_json() {
            (all.iter()).try_for_each(|it| print_json(&serde_json::to_value(it)?))
        } else if all.is_empty() {
            eprintln!("There is no policy {place}.");
            Ok(())
        } else if self.name.is_some() {
            show(Vec::from_iter(all.iter().map(details)).join("\n"))
        } else {
            show(table(&all, inventory.namespace.is_none()))
        }
    }
}

fn table(all: &[Summary], has_namespace: bool) -> Table {
    let headings = ["NAME", "STATE"].into_iter().chain(describe::COLUMNS);
    let namespace = has_namespace.then_some("NAMESPACE");
    let mut table = Table::new(namespace.into_iter().chain(headings).chain(["MESSAGE"]));
    let or_dash = |text: Option<String>| text.map_or(paint(DIM, "-"), |it| paint(PLAIN, it));
    for policy in all {
        let namespace = has_namespace.then(|| or_dash(policy.namespace.clone()));
        let cells = [paint(PLAIN, &policy.name), state(&policy.state)].into_iter();
        let cells = cells.chain(describe::columns(policy).map(or_dash));
        let message = paint(PLAIN, describe::message(policy).unwrap_or_default());
        table.row(namespace.into_iter().chain(cells).chain([message]));
    }
    table
}

fn details(policy: &Summary) -> String {
    let place = (policy.namespace.as_ref()).map_or(String::new(), |it| format!(" in {it}"));
    let (name, kind) = (paint(BOLD, &policy.name), describe::word(policy.r#type));
    let mut text = format!("{name}{place} ({kind}): {}\n", state(&policy.state));
    text.extend(describe::facts(policy).into_iter().map(lines));
    if let Some(second) = &policy.rollout {
        let (title, name) = (describe::title(second), paint(BOLD, &second.name));
        text += &format!("\n{title} {name}: {}\n", state(&second.state));
        text.extend(describe::facts_of_second(second).into_iter().map(lines));
    }
    text
}

/// A title beside the first of these lines.
fn lines((title, lines): Fact) -> String {
    let titles = [title].into_iter().chain(std::iter::repeat(""));
    let line = |(title, text): (&str, String)| {
        wrap(&format!("  {title:<11} "), &printable(&text, usize::MAX)) + "\n"
    };
    titles.zip(lines).map(line).collect()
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
