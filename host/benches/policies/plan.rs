//! A plan of 10,000 resources, from Terraform's JSON to the answer of `approve-harmless` as a module.

use anyhow::Result;
use runwarden::lifecycle::terraform_plan;
use runwarden::policy::{Code, Limits, Sandbox};
use runwarden_sdk::testing::given;
use runwarden_sdk::{Action, ApplyMethod, Step};
use runwarden_tests::tools::stock_module;
use serde_json::{Value, json};

use crate::{Row, median, timed};

pub const RESOURCES: usize = 10_000;
const ROUNDS: usize = 5;

pub fn measure() -> Result<Vec<Row>> {
    let module = std::fs::read(stock_module("approve-harmless"))?;
    let code = Code::Wasm(Sandbox::new(Limits::default())?.compile(&module)?);
    // A policy is told of at most 64 attributes of a resource, so the second is the largest input.
    [3, 64]
        .map(|changed| review(&code, changed))
        .into_iter()
        .collect()
}

fn review(code: &Code, attributes: usize) -> Result<Row> {
    let document = document(attributes);
    let (summing_up, plan) = timed(|| terraform_plan::summarize(&mut document.as_bytes()));
    let mut input = given(Step::Review).apply_method(ApplyMethod::Manual);
    input.plan = Some(plan?);
    // No pattern matches, so each is tried on every resource.
    input.settings = json!({"sensitive": ["aws_db_*", "*.aws_kms_key.*", "module.dns.*"]});

    let time = median((0..ROUNDS).map(|_| timed(|| code.ask(&input)).0).collect());
    let (outcome, limits) = (code.ask(&input), Limits::default());
    let (approved, answer) = match outcome.answer {
        Ok(answer) => (answer.action == Action::Approve, answer.action.to_string()),
        Err(fault) => (false, fault.to_string()),
    };
    let measure = format!(
        "A plan of {RESOURCES} updates of {attributes} attributes: {}, summed up in {summing_up:.0?} \
         as {} of input",
        megabytes(document.len()),
        megabytes(serde_json::to_vec(&*input)?.len()),
    );
    let figure = format!(
        "{answer} in {time:.0?} of {:?}, with {:.1}% of its fuel and {} of {}",
        limits.timeout,
        100.0 * outcome.usage.fuel as f64 / outcome.usage.fuel_limit as f64,
        outcome.usage.memory,
        limits.memory,
    );
    Ok(Row::new(measure, figure).against("within the default limits", approved))
}

pub fn megabytes(bytes: usize) -> String {
    format!("{:.1} MB", bytes as f64 / 1e6)
}

/// What `terraform show -json` prints, as far as the operator reads it.
pub fn document(attributes: usize) -> String {
    let values = |value: &str| {
        let tags = (0..attributes).map(|number| (format!("cost-centre-{number}"), value));
        json!({"id": "subnet-0123456789abcdef0", "tags": Value::from_iter(tags)})
    };
    let change = json!({"actions": ["update"], "before": values("old"), "after": values("new")});
    let change = change.to_string();
    let resources: Vec<_> = (0..RESOURCES)
        .map(|number| {
            let address = format!(
                "module.network[{}].aws_subnet.private[{number}]",
                number / 100
            );
            format!(r#"{{"address":"{address}","type":"aws_subnet","change":{change}}}"#)
        })
        .collect();
    let resources = resources.join(",");
    format!(r#"{{"format_version":"1.2","resource_changes":[{resources}]}}"#)
}
