//! What policies cost: `cargo bench --workspace --bench policies [-- decision plan values redact simulate]`.
//!
//! It prints a Markdown table, and fails if a target is missed.

mod decision;
mod opa;
mod plan;
mod redact;
mod simulate;
mod values;

use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Result;
use runwarden::policy::{CONFIG_KEY, Source};

/// One line of the table.
struct Row {
    measure: String,
    figure: String,
    /// The target and whether it is met, unless the figure is only for the reader.
    target: Option<(&'static str, bool)>,
}

type Part = fn() -> Result<Vec<Row>>;

const PARTS: [(&str, Part); 5] = [
    ("decision", decision::measure),
    ("plan", plan::measure),
    ("values", values::measure),
    ("redact", redact::measure),
    ("simulate", simulate::measure),
];

fn main() -> Result<ExitCode> {
    let (flags, names): (Vec<_>, Vec<_>) =
        (std::env::args().skip(1)).partition(|word| word.starts_with('-'));
    // `cargo test --all-targets` runs this too, without the flag.
    if !flags.iter().any(|flag| flag == "--bench") {
        return Ok(ExitCode::SUCCESS);
    }
    let mut rows = Vec::new();
    for (name, measure) in PARTS {
        if names.is_empty() || names.iter().any(|wanted| wanted == name) {
            rows.extend(measure()?);
        }
    }
    anyhow::ensure!(
        !rows.is_empty(),
        "name decision, plan, values, redact or simulate"
    );

    println!("| Measure | Figure | Target | Result |\n|---|---|---|---|");
    for row in &rows {
        let (target, result) = match row.target {
            Some((target, true)) => (target, "met"),
            Some((target, false)) => (target, "**missed**"),
            None => ("", ""),
        };
        println!("| {} | {} | {target} | {result} |", row.measure, row.figure);
    }
    let missed = rows
        .iter()
        .any(|row| matches!(row.target, Some((_, false))));
    Ok(ExitCode::from(u8::from(missed)))
}

impl Row {
    fn new(measure: impl Into<String>, figure: impl Into<String>) -> Self {
        Self {
            measure: measure.into(),
            figure: figure.into(),
            target: None,
        }
    }

    fn against(self, target: &'static str, met: bool) -> Self {
        let target = Some((target, met));
        Self { target, ..self }
    }
}

/// A ConfigMap with this Rego and this `policy.yaml`.
fn rego(text: &str, config: &str) -> Source {
    let files = [("policy.rego", text), (CONFIG_KEY, config)];
    Source {
        data: files.map(|(key, text)| (key.into(), text.into())).into(),
        ..Source::default()
    }
}

fn timed<T>(work: impl FnOnce() -> T) -> (Duration, T) {
    let began = Instant::now();
    let result = std::hint::black_box(work());
    (began.elapsed(), result)
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort_unstable();
    times[times.len() / 2]
}
