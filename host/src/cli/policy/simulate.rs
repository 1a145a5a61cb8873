//! `runwarden policy simulate`: a seeded search for a lifecycle that a policy gets wrong.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use runwarden_sdk::time::Duration;
use serde_json::{Value, json};

use super::finder::{Finder, put_under_test, yaml_value};
use super::test::explain;
use crate::cli::exit::Failed;
use crate::cli::format::Output;
use crate::cli::io;
use crate::cli::terminal::print;
use crate::policy::resolve::Found;
use crate::policy::{CONFIG_KEY, Config, Limits};
use crate::sim::Policies;
use crate::sim::format::{Given, write};
use crate::sim::search::{Coverage, Finding, Search, Situation};
use crate::view::text::count;

/// The most lines that list what a search did not reach.
const MAX_UNREACHED: usize = 12;

#[derive(clap::Args)]
pub struct Args {
    /// A module, a project's folder, a ConfigMap manifest or builtin:NAME [default: the project
    /// here]. Several are bound together, in order
    #[arg(value_name = "POLICY")]
    policies: Vec<String>,

    /// The first policy's settings, as YAML, in place of its own
    #[arg(long, value_name = "YAML", value_parser = yaml_value::<Value>)]
    settings: Option<Value>,

    /// Facts about the object that the search keeps fixed, as a scenario's `given`: '{labels: {env: prod}}'
    #[arg(long, value_name = "YAML", value_parser = yaml_value::<Given>)]
    given: Option<Given>,

    /// The same seed gives the same search
    #[arg(long, value_name = "NUMBER", default_value_t = 0)]
    seed: u64,

    /// How many lifecycles to try
    #[arg(long, value_name = "COUNT", default_value_t = 1000)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    lifecycles: u32,

    /// How long a deletion may take after the last injected fault
    #[arg(long, value_name = "DURATION", default_value_t = Search::default().patience)]
    patience: Duration,

    /// How many unsuccessful runs in a row, with no action by a person, are allowed before they count as endless
    #[arg(long, value_name = "COUNT", default_value_t = Search::default().max_attempts)]
    max_attempts: u32,

    /// Where to write the scenario that it finds [default: a new file named after the flaw, in
    /// tests/ if this is a project]
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,

    /// How to print the result
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value_t)]
    output: Output,

    #[command(flatten)]
    limits: Limits,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let mut policies = Finder::new(self.limits.clone())?.named(&self.policies)?;
        put_under_test(&mut policies, self.settings.as_ref())?;
        let given =
            with_selected_labels(self.given.clone().unwrap_or_default(), &policies[0].config)?;
        let steps = BTreeSet::from_iter(policies.iter().flat_map(Found::answered_steps));
        let policies = policies.into_iter().map(Found::load);
        let mut coverage = Coverage::new(Policies::new(policies.collect::<Result<Vec<_>>>()?));
        let search = Search {
            seed: self.seed,
            given,
            patience: self.patience,
            max_attempts: self.max_attempts,
            may_expire: steps.contains(&runwarden_sdk::Step::Idle),
        };
        search.check().map_err(anyhow::Error::msg)?;

        let (began, mut tried) = (Instant::now(), 0);
        let finding = (0..self.lifecycles).find_map(|number| {
            tried += 1;
            coverage.policies.take_receipts();
            search.try_lifecycle(number, &mut coverage)
        });
        let rate = (tried as f64 / began.elapsed().as_secs_f64()).round();
        let saved = finding.as_ref().map(|found| self.save(found)).transpose()?;
        let found = finding.zip(saved);
        let mut unreached = Vec::from_iter(steps.into_iter().flat_map(Situation::all_at));
        let situations = unreached.len();
        unreached.retain(|situation| !coverage.has_reached(situation));

        let notes = coverage.policies.notes();
        let searched = format!("{} from seed {}", count(tried, "lifecycle"), self.seed);
        print(match (self.output, &found) {
            (Output::Json, _) => {
                let finding = (found.as_ref()).map(|(finding, file)| {
                    json!({"flaw": finding.flaw, "file": file, "failures": finding.report.failures})
                });
                let result = json!({
                    "seed": self.seed,
                    "lifecycles": tried,
                    "lifecyclesPerSecond": rate,
                    "finding": finding,
                    "situations": situations,
                    "unreached": unreached,
                });
                format!("{result:#}\n")
            }
            (_, None) => format!(
                "No flaw in {searched} ({rate} a second).\n{}{}",
                describe_coverage(situations, &unreached),
                String::from_iter(notes.iter().map(|note| format!("Note: {note}.\n"))),
            ),
            (_, Some((finding, file))) => format!(
                "Found a flaw in {searched}: {}.\n\n{}\nSaved as {}. \
                 `runwarden policy test` fails on it until the flaw is fixed.\n",
                finding.flaw,
                explain(&finding.report),
                file.display()
            ),
        })?;
        found.map_or(Ok(()), |(finding, _)| {
            bail!(Failed(finding.flaw.to_string()))
        })
    }

    fn save(&self, finding: &Finding) -> Result<PathBuf> {
        let mut scenario = finding.scenario.clone();
        scenario.settings.clone_from(&self.settings);
        let seed = self.seed;
        let mut text = format!("# Found by `runwarden policy simulate --seed {seed}`.\n");
        if self.policies.len() > 1 {
            text += "# Test it with the same policies, each after --policy.\n";
        }
        text += &write::scenario(&scenario);

        let path = (self.save.clone()).unwrap_or_else(|| unused_path(finding.flaw.name(), &text));
        io::write(&path, &text).map(|()| path)
    }
}

/// Adds the labels that the policy's selectors require, because an unbound policy shows no flaw.
fn with_selected_labels(mut given: Given, config: &Config) -> Result<Given> {
    // Labels from the user are left as they are, because adding to them would hide a typo.
    for (selector, labels) in [
        (&config.selector, &mut given.labels),
        (&config.namespace_selector, &mut given.namespace_labels),
    ] {
        if let Some(selector) = selector.as_ref().filter(|_| labels.is_empty()) {
            selector.supply(labels);
        }
    }
    let of_namespace = given.all_namespace_labels();
    for (key, selector, labels) in [
        ("selector", &config.selector, &given.labels),
        (
            "namespaceSelector",
            &config.namespace_selector,
            &of_namespace,
        ),
    ] {
        ensure!(
            selector.iter().all(|selector| selector.matches(labels)),
            "the policy's `{key}` does not choose the labels {labels:?}, so it would never be \
             asked; correct it, or give other labels with --given"
        );
    }
    Ok(given)
}

fn describe_coverage(situations: usize, unreached: &[Situation]) -> String {
    if unreached.is_empty() {
        return format!(
            "It reached all {situations} combinations of step, starter, operation and error class.\n"
        );
    }
    let mut lines = Situation::describe(unreached);
    if let Some(excess @ 2..) = lines.len().checked_sub(MAX_UNREACHED) {
        lines.truncate(MAX_UNREACHED);
        lines.push(format!("and {excess} more lines; -o json has them all"));
    }
    format!(
        "It did not reach {} of {situations} combinations of step, starter, operation and error \
         class:\n  {}\n",
        unreached.len(),
        lines.join("\n  ")
    )
}

/// A path that does not exist, or that already holds exactly `text`.
fn unused_path(name: &str, text: &str) -> PathBuf {
    let in_project = Path::new(CONFIG_KEY).exists();
    let folder = Path::new(if in_project { "tests" } else { "" });
    let mut path = folder.join(format!("{name}.yaml"));
    for number in 2.. {
        if !path.exists() || fs::read(&path).is_ok_and(|old| old == text.as_bytes()) {
            break;
        }
        path = folder.join(format!("{name}-{number}.yaml"));
    }
    path
}
