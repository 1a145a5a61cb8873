//! A plan of 10,000 resources with their values, reviewed in Rust, in both dialects of Rego, and by OPA.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use runwarden::lifecycle::{MaskedPlan, PlanDetails, PolicyChain, Redactor, terraform_plan};
use runwarden::policy::{CONFIG_KEY, Chain, Limits, MODULE_KEY, Policy, Sandbox, Source};
use runwarden_sdk::testing::given;
use runwarden_sdk::{Action, Input, Step};
use runwarden_tests::tools::stock_module;

use crate::opa::Opa;
use crate::plan::{RESOURCES, document, megabytes};
use crate::{Row, median, rego, timed};

const ATTRIBUTES: usize = 20;
const ROUNDS: usize = 5;
const CONFTEST: &str = include_str!("owner_tag.rego");
const OURS: &str = r#"package runwarden
    answer := {"action": "hold", "findings": findings} if count(findings) > 0
    findings contains {"severity": "error", "address": change.address, "message": "no owner"} if {
        some change in input.plan.changes
        not change.after.tags.owner
    }"#;

/// No resource has an owner, so each policy reads every one and has a finding for it.
pub fn measure() -> Result<Vec<Row>> {
    let (document, mut input) = (document(ATTRIBUTES), Input::from(given(Step::Review)));
    input.plan = Some(terraform_plan::summarize(&mut document.as_bytes())?);
    let mut secrets = Redactor::new(["a secret that is nowhere in the plan"]);
    let mask = || MaskedPlan::from_terraform(document.as_bytes(), &mut secrets, &|_| false);
    let (masking, masked) = timed(mask);
    let masked = masked?;
    let opa = Opa::new("owner_tag.rego", "data.main.deny");
    let denials = opa.answer(masked.json().get())?;
    ensure!(denials.as_array().map(Vec::len) == Some(RESOURCES));
    let opa = opa.time(masked.json().get())?.median;

    let run = input.runs.head.as_ref().context("no run")?.id.clone();
    let details = (run, Arc::new(PlanDetails::new(Ok(masked))));
    let sandbox = Sandbox::new(Limits::default())?;
    let mut review = |language: &str, source: Source| -> Result<(Row, Duration)> {
        let mut chain = Chain::new([Policy::load(&sandbox, &source)?]);
        chain.set_details([details.clone()].into());
        let (times, votes): (_, Vec<_>) =
            (0..ROUNDS).map(|_| timed(|| chain.ask(&mut input))).unzip();
        let (time, vote) = (median(times), &votes[0][0]);
        let usage = chain.take_receipts().pop().context("not called")?.usage;
        let (fuel, memory) = (usage.fuel as f64 / usage.fuel_limit as f64, usage.memory);
        let figure = match vote.fault {
            true => vote.answer.to_string(),
            false => format!(
                "{time:.0?}, with {:.1}% of its fuel and {memory}",
                100.0 * fuel
            ),
        };
        let row = Row::new(format!("Reviewing those values in {language}"), figure);
        let has_held = !vote.fault && vote.answer.action == Action::Hold;
        Ok((row.against("within the default limits", has_held), time))
    };

    let config = "{include: [values], settings: {tags: [owner]}}";
    let module = std::fs::read(stock_module("required-tags"))?;
    let rust = Source {
        data: [(CONFIG_KEY.into(), config.into())].into(),
        binary_data: [(MODULE_KEY.into(), module)].into(),
        ..Source::default()
    };
    let size = megabytes(document.len());
    let (conftest, time) = review("conftest's Rego", rego(CONFTEST, ""))?;
    Ok(vec![
        Row::new(
            format!("Masking a plan of {RESOURCES} updates of {ATTRIBUTES} attributes: {size}"),
            format!("{masking:.0?}"),
        ),
        review("Rust", rust)?.0,
        review("Rego", rego(OURS, config))?.0,
        conftest,
        Row::new(
            "The same rule in OPA, parsing included",
            format!("{opa:.0?}"),
        )
        .against("slower than our Rego", time < opa),
    ])
}
