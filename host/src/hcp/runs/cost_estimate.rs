//! Reads a run's cost estimate, which policies get as the report `cost`.

use std::collections::BTreeMap;

use runwarden_sdk::Report;
use serde::de::IgnoredAny;
use serde_json::{Map, Value};

use crate::hcp::client::{Client, Error, Request};
use crate::lifecycle::Unavailable;
use crate::lifecycle::errors::printable;

/// The name of the report.
const NAME: &str = "cost";

/// The attributes that policies get. The others describe resources, or may quote their values.
const FIGURES: [&str; 6] = [
    "delta-monthly-cost",
    "matched-resources-count",
    "prior-monthly-cost",
    "proposed-monthly-cost",
    "resources-count",
    "unmatched-resources-count",
];

/// The run's reports: its cost estimate, unless its organization makes none.
pub async fn reports(client: &Client, run: &str) -> Result<BTreeMap<String, Report>, Unavailable> {
    let report = match read(client, run).await {
        Ok(attributes) => attributes.map(report),
        Err(error) if error.is_transient() => return Err(Unavailable::ForNow(error.to_string())),
        Err(error) => Some(Report::failed(error.to_string())),
    };
    Ok(BTreeMap::from_iter(report.map(|it| (NAME.to_owned(), it))))
}

async fn read(client: &Client, run: &str) -> Result<Option<Map<String, Value>>, Error> {
    let about = client
        .one::<IgnoredAny>(Request::get(&["runs", run]))
        .await?;
    let Some(id) = about.related_id("cost-estimate") else {
        return Ok(None);
    };
    let estimate = client.one(Request::get(&["cost-estimates", &id])).await?;
    Ok(Some(estimate.attributes))
}

fn report(mut attributes: Map<String, Value>) -> Report {
    match attributes.get("status").and_then(Value::as_str) {
        Some("finished") => {
            attributes.retain(|name, _| FIGURES.contains(&name.as_str()));
            Report::ok(attributes.into())
        }
        status => Report::failed(format!(
            "the cost estimate's status is {}",
            printable(status.unwrap_or("unknown"), 40)
        )),
    }
}
