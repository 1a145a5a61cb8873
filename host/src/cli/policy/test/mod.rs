//! `runwarden policy test`: cases and scenarios, through the operator's own sandbox and lifecycle.

mod junit;
mod suite;
mod text;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::json;

use self::suite::{Suite, Test};
pub use self::text::explain;
use super::lineup::{Lineup, Output, counted, is_bare, load_for};
use crate::cli::exit::Failed;
use crate::cli::terminal::print;
use crate::policy::Limits;
use crate::policy::resolve::Found;
use crate::sim::format::Mismatch;
use crate::sim::{self, Policies, Report};

#[derive(clap::Args)]
pub struct Args {
    /// Test files, folders of them, or projects [default: the project here]. A .wasm or .wasm.gz
    /// file or builtin:NAME among them is taken as --policy
    #[arg(value_name = "PATH")]
    paths: Vec<String>,

    /// Test this in place of the files' own policy: a module, a project's folder, a ConfigMap
    /// manifest or builtin:NAME. Repeat it to bind more policies after the first
    #[arg(short, long = "policy", value_name = "POLICY")]
    policies: Vec<String>,

    /// Run only the tests whose names contain this
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,

    /// Show the timelines and logs of tests that pass, too, and with -o json each decision
    #[arg(short, long)]
    verbose: bool,

    /// How to print the results
    #[arg(short, long, value_enum, value_name = "FORMAT", default_value_t)]
    output: Output,

    /// Also write the results to this file, as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,

    #[command(flatten)]
    limits: Limits,
}

/// A test that has run.
#[derive(Serialize)]
struct Tested {
    file: String,
    line: u64,
    name: String,
    passed: bool,
    #[serde(flatten)]
    report: Report,
    /// What each module cost.
    usage: BTreeMap<String, Cost>,
    /// Which policies were left out by their selectors.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
    /// What the last call that logged anything wrote.
    #[serde(skip_serializing_if = "String::is_empty")]
    log: String,
}

/// How often a module was called, and the most that one call used.
#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Cost {
    calls: usize,
    fuel: u64,
    fuel_limit: u64,
    memory_bytes: usize,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let (mut named, paths): (Vec<_>, Vec<_>) = self.paths.into_iter().partition(|p| is_bare(p));
        named.extend(self.policies);
        let suites = suite::read(&paths)?;
        let mut lineup = Lineup::new(self.limits)?;

        let mut results = Vec::new();
        for suite in &suites {
            let wanted = |test: &Test| {
                test.name()
                    .text
                    .contains(self.filter.as_deref().unwrap_or(""))
            };
            for test in suite.tests().filter(wanted) {
                let place = || format!("{}:{}", suite.file.display(), test.name().line);
                let policies = suite.policies(test, &named, &mut lineup);
                let (policies, name) = policies.with_context(place)?;
                let mut tested = run(suite, test, policies, name);
                tested.report.decisions.retain(|_| self.verbose);
                results.push(tested);
            }
        }
        ensure!(
            !results.is_empty(),
            "no test's name contains `{}`",
            self.filter.unwrap_or_default()
        );

        if let Some(path) = &self.junit {
            let written = fs::write(path, junit::render(&results));
            written.with_context(|| format!("cannot write {}", path.display()))?;
        }
        let failed = results.iter().filter(|test| !test.passed).count();
        let passed = results.len() - failed;
        print(match self.output {
            Output::Text => text::render(&results, self.verbose),
            Output::Json => {
                format!(
                    "{:#}\n",
                    json!({"passed": passed, "failed": failed, "tests": results})
                )
            }
        })?;
        let total = counted(results.len(), "test");
        ensure!(failed == 0, Failed(format!("{failed} of {total} failed")));
        Ok(())
    }
}

fn run(suite: &Suite, test: Test, policies: Vec<Found>, tested: String) -> Tested {
    let (report, mut policies) = ask(test, policies, tested).unwrap_or_else(|error| {
        let failures = vec![Mismatch::new("loading", "a policy", format!("{error:#}"))];
        let report = Report {
            failures,
            ..Report::default()
        };
        (report, Policies::new([]))
    });
    let receipts = policies.take_receipts();
    let mut usage = BTreeMap::<_, Cost>::new();
    for receipt in receipts.iter().filter(|r| r.usage.fuel_limit > 0) {
        let cost = usage.entry(receipt.policy.clone()).or_default();
        cost.add(Cost {
            calls: 1,
            fuel: receipt.usage.fuel,
            fuel_limit: receipt.usage.fuel_limit,
            memory_bytes: receipt.usage.memory.bytes(),
        });
    }
    let mut logs = receipts.into_iter().map(|receipt| receipt.log);
    Tested {
        file: suite.file.display().to_string(),
        line: test.name().line,
        name: test.name().text.clone(),
        passed: report.failures.is_empty(),
        report,
        usage,
        notes: policies.notes(),
        log: logs.rfind(|log| !log.is_empty()).unwrap_or_default(),
    }
}

fn ask(test: Test, found: Vec<Found>, tested: String) -> Result<(Report, Policies)> {
    let loaded = match test {
        Test::Case(case) => load_for(case.step.0, found)?,
        Test::Scenario(_) => found.into_iter().map(Found::load).collect::<Result<_>>()?,
    };
    let mut policies = Policies::new(loaded).testing(tested);
    let report = match test {
        Test::Case(case) => sim::ask(case, &mut policies),
        Test::Scenario(scenario) => sim::play(scenario, &mut policies),
    };
    Ok((report, policies))
}

impl Cost {
    fn add(&mut self, other: Self) {
        self.calls += other.calls;
        (self.fuel, self.fuel_limit) =
            (self.fuel, self.fuel_limit).max((other.fuel, other.fuel_limit));
        self.memory_bytes = self.memory_bytes.max(other.memory_bytes);
    }
}
