//! `runwarden policy test`: runs cases and scenarios in the operator's own sandbox and lifecycle.

mod junit;
mod result;
mod suite;
mod text;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use self::result::{Cost, Tested};
use self::suite::{Suite, Test};
pub use self::text::explain;
use super::finder::{Finder, is_bare, load_for};
use crate::cli::exit::Failed;
use crate::cli::format::Output;
use crate::cli::terminal::print;
use crate::policy::Limits;
use crate::policy::resolve::Found;
use crate::sim::format::Mismatch;
use crate::sim::{self, PlanFile, Policies, Report};
use crate::view::text::count;

#[derive(clap::Args)]
pub struct Args {
    /// Test files, folders of them, or projects [default: the project here]. A .rego, .wasm or .wasm.gz
    /// file or builtin:NAME among them is taken as --policy
    #[arg(value_name = "PATH")]
    paths: Vec<String>,

    /// Test this policy instead of the files' own policy: a module, a project's folder, a ConfigMap
    /// manifest or builtin:NAME. Repeat it to bind more policies after the first
    #[arg(short, long = "policy", value_name = "POLICY")]
    policies: Vec<String>,

    /// Run only the tests whose names contain this
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,

    /// Also show the timelines and logs of tests that pass. With -o json, include each decision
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

impl Args {
    pub fn run(self) -> Result<()> {
        let (mut named, paths): (Vec<_>, Vec<_>) = self.paths.into_iter().partition(|p| is_bare(p));
        named.extend(self.policies);
        let suites = suite::read(&paths)?;
        let mut finder = Finder::new(self.limits)?;

        let (filter, mut results) = (self.filter.unwrap_or_default(), Vec::new());
        for suite in &suites {
            for test in suite.tests().filter(|it| it.name().text.contains(&filter)) {
                let place = || format!("{}:{}", suite.file.display(), test.name().line);
                let policies = suite.policies(test, &named, &mut finder);
                let (policies, name) = policies.with_context(place)?;
                let plan = suite.plan(test).with_context(place)?;
                let mut tested = conclude(suite, test, ask(test, plan, policies, name));
                tested.report.decisions.retain(|_| self.verbose);
                results.push(tested);
            }
        }
        ensure!(!results.is_empty(), "no test's name contains `{filter}`");

        if let Some(path) = &self.junit {
            let written = fs::write(path, junit::render(&results));
            written.with_context(|| format!("cannot write {}", path.display()))?;
        }
        let failed = results.iter().filter(|test| !test.passed).count();
        let report =
            || json!({"passed": results.len() - failed, "failed": failed, "tests": results});
        print(match self.output {
            Output::Text => text::render(&results, self.verbose),
            Output::Json => format!("{:#}\n", report()),
        })?;
        let total = count(results.len(), "test");
        ensure!(failed == 0, Failed(format!("{failed} of {total} failed")));
        Ok(())
    }
}

fn conclude(suite: &Suite, test: Test, asked: Result<(Report, Policies)>) -> Tested {
    let (report, mut policies) = asked.unwrap_or_else(|error| {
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

fn ask(
    test: Test,
    plan: Option<PlanFile>,
    found: Vec<Found>,
    tested: String,
) -> Result<(Report, Policies)> {
    let loaded = match test {
        Test::Case(case) => load_for(case.step.0, found)?,
        Test::Scenario(_) => found.into_iter().map(Found::load).collect::<Result<_>>()?,
    };
    let mut policies = Policies::new(loaded).testing(tested);
    let report = match test {
        Test::Case(case) => sim::ask(case, plan, &mut policies),
        Test::Scenario(scenario) => sim::play(scenario, &mut policies),
    };
    Ok((report, policies))
}
