//! How many lifecycles `policy simulate` covers in a second, with each stock policy.

use anyhow::{Result, ensure};
use runwarden_policies::BUILTINS;
use runwarden_tests::tools::{isolated, run};
use serde_json::Value;

use crate::{Row, median, timed};

const LIFECYCLES: u32 = 1000;
const ROUNDS: u64 = 3;
/// For the stock policies that have no defaults. A deletion can need two windows, and two weekly
/// ones would outlast `--patience`.
const SETTINGS: [(&str, &str); 5] = [
    ("allowed-modules", "{sources: [acme/*]}"),
    (
        "change-window",
        r#"{windows: [{from: "02:00", until: "04:00"}]}"#,
    ),
    ("cost-limit", "{monthlyIncrease: 100}"),
    ("require-approvals", "{count: 2}"),
    ("required-tags", "{tags: [owner]}"),
];

pub fn measure() -> Result<Vec<Row>> {
    let mut rates = Vec::new();
    for builtin in BUILTINS {
        rates.push((rate(builtin.name)?, builtin.name));
    }
    rates.sort_unstable();
    let ((least, slowest), (most, fastest)) = (rates[0], rates[rates.len() - 1]);
    let row = Row::new(
        "`policy simulate` with each stock policy, in lifecycles a second",
        format!("from {least} (`{slowest}`) to {most} (`{fastest}`)"),
    );
    Ok(vec![row.against("at least 1,000", least >= 1000)])
}

/// Of the whole command, from its start to its exit.
fn rate(policy: &str) -> Result<u64> {
    let dir = tempfile::tempdir()?;
    let mut times = Vec::new();
    for seed in 0..ROUNDS {
        let mut command = isolated(env!("CARGO_BIN_EXE_runwarden"));
        command.args(["policy", "simulate", "--output=json"]);
        command.args([format!("builtin:{policy}"), format!("--seed={seed}")]);
        command.arg(format!("--lifecycles={LIFECYCLES}"));
        let settings = SETTINGS.iter().find(|(name, _)| *name == policy);
        command.args(settings.map(|(_, it)| format!("--settings={it}")));
        let (time, output) = timed(|| run(command.current_dir(&dir)));
        let result: Value = serde_json::from_str(&output.success())?;
        ensure!(result["lifecycles"] == LIFECYCLES, "{result}");
        times.push(time);
    }
    Ok((f64::from(LIFECYCLES) / median(times).as_secs_f64()) as u64)
}
