//! Test results as text.

use std::collections::BTreeMap;

use super::result::{Cost, Tested};
use crate::policy::Usage;
use crate::sim::format::Mismatch;
use crate::sim::{Entry, Report};
use crate::size::Size;
use crate::view::text::count;

/// How many lines are shown from each end of a long timeline.
const TIMELINE_END: usize = 40;

pub(super) fn render(results: &[Tested], verbose: bool) -> String {
    let mut lines = Vec::new();
    for file in results.chunk_by(|a, b| a.file == b.file) {
        lines.push(file[0].file.clone());
        for test in file {
            lines.push(format!("  {:4}  {}", word(test), test.name));
        }
    }
    for test in results.iter().filter(|test| verbose || !test.passed) {
        let heading = format!("{} {}:{}: {}", word(test), test.file, test.line, test.name);
        lines.push(format!("\n{heading}\n{}", details(test).trim_end()));
    }
    lines.push(String::new());
    lines.extend(costs(results));
    let failed = results.iter().filter(|test| !test.passed).count();
    let passed = results.len() - failed;
    lines.push(format!("{passed} passed, {failed} failed\n"));
    lines.join("\n")
}

/// The expected and actual values, and the timeline that led to them.
pub fn explain(report: &Report) -> String {
    let mut parts = vec![table(&report.failures), timeline(&report.timeline)];
    parts.extend((report.answer.iter()).map(|answer| format!("  answer: {answer}\n")));
    let message = report.end.as_ref().and_then(|end| end.message.as_ref());
    parts.extend(message.map(|message| format!("  status: {message}\n")));
    parts.retain(|part| !part.is_empty());
    parts.join("\n")
}

pub(super) fn details(test: &Tested) -> String {
    let log = test.log.lines().map(|line| format!("  log: {line}\n"));
    let notes = test.notes.iter().map(|note| format!("  note: {note}\n"));
    explain(&test.report) + &notes.chain(log).collect::<String>()
}

fn word(test: &Tested) -> &'static str {
    if test.passed { "ok" } else { "FAIL" }
}

fn table(failures: &[Mismatch]) -> String {
    let heading = (!failures.is_empty()).then(|| Mismatch::new("", "expected", "actual"));
    let rows = || heading.iter().chain(failures);
    let width = |cell: fn(&Mismatch) -> &String| {
        let widths = rows().map(|row| cell(row).chars().count());
        widths.max().unwrap_or(0)
    };
    let (first, second) = (width(|row| &row.what), width(|row| &row.expected));
    let line = |row: &Mismatch| {
        let (what, expected, actual) = (&row.what, &row.expected, &row.actual);
        format!("  {what:first$}  {expected:second$}  {actual}\n")
    };
    rows().map(line).collect()
}

fn timeline(entries: &[Entry]) -> String {
    let line = |entry: &Entry| format!("  {:>9}  {}\n", entry.at.to_string(), entry.text);
    let mut lines: Vec<_> = entries.iter().map(line).collect();
    if let Some(excess @ 2..) = lines.len().checked_sub(2 * TIMELINE_END) {
        let gap = format!("        ...  {excess} more lines; -o json has them all\n");
        lines.splice(TIMELINE_END..TIMELINE_END + excess, [gap]);
    }
    lines.concat()
}

fn costs(results: &[Tested]) -> impl Iterator<Item = String> {
    let mut totals = BTreeMap::<_, Cost>::new();
    for (policy, cost) in results.iter().flat_map(|test| &test.usage) {
        totals.entry(policy).or_default().add(*cost);
    }
    totals.into_iter().map(|(policy, cost)| {
        let most = Usage {
            fuel: cost.fuel,
            fuel_limit: cost.fuel_limit,
            memory: Size(cost.memory_bytes),
        };
        format!("{policy}: {}, at most {most}", count(cost.calls, "call"))
    })
}
