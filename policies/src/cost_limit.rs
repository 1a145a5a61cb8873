//! `cost-limit`: holds a plan that raises the monthly cost too far.

use runwarden_sdk::prelude::*;
use serde::Deserialize;
use serde_json::Value;

use crate::Include;
use crate::plans::{applied_plan, hold_for};
use crate::settings::require;

/// What HCP's cost estimate and Infracost's JSON call the change in the monthly cost.
const INCREASE: [&str; 2] = ["delta-monthly-cost", "diffTotalMonthlyCost"];
/// What they call the monthly cost after the apply.
const TOTAL: [&str; 2] = ["proposed-monthly-cost", "totalMonthlyCost"];

/// Holds a plan whose estimated cost is over a limit, or was not estimated.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct CostLimit {
    /// The most that one plan may add to the monthly cost.
    monthly_increase: Option<f64>,
    /// The monthly cost above which a plan may add nothing.
    monthly_total: Option<f64>,
    /// The currency of those limits.
    currency: String,
    /// The name of the report that has the estimate.
    report: String,
}

impl Default for CostLimit {
    fn default() -> Self {
        Self {
            monthly_increase: None,
            monthly_total: None,
            currency: "USD".into(),
            report: "cost".into(),
        }
    }
}

impl Policy for CostLimit {
    fn validate(&self) -> Result<(), String> {
        let limits = [self.monthly_increase, self.monthly_total];
        require(
            limits.iter().any(Option::is_some),
            "there is no limit; give `monthlyIncrease` or `monthlyTotal`",
        )?;
        require(
            limits.iter().flatten().all(|limit| *limit >= 0.0),
            "a limit cannot be negative",
        )
    }

    fn review(&self, input: &Input) -> Review {
        let Some(plan) = applied_plan(input) else {
            return Review::pass();
        };
        let report = (plan.reports.iter()).find_map(|reports| reports.get(&self.report));
        let estimate = match report {
            Some(report) => report.result(),
            None => {
                return Review::hold(format!(
                    "it needs `include: [{{reports: [{}]}}]`",
                    self.report
                ));
            }
        };
        // The operator holds a plan whose report is missing or failed, and says which.
        let Some(estimate) = estimate else {
            return Review::pass();
        };
        self.judge(estimate)
            .unwrap_or_else(|why| Review::hold(format!("the report {} {why}", self.report)))
    }
}

impl CostLimit {
    pub(crate) fn include(settings: &Value) -> Include {
        let policy = Self::deserialize(settings).unwrap_or_default();
        Include::reports(vec![policy.report])
    }

    fn judge(&self, estimate: &Value) -> Result<Review, String> {
        // HCP's estimate names no currency, and is in dollars.
        let currency = estimate["currency"].as_str().unwrap_or("USD");
        if !currency.eq_ignore_ascii_case(&self.currency) {
            return Err(format!(
                "is in {currency}, and the limits in {}",
                self.currency
            ));
        }
        let (increase, total) = (amount(estimate, INCREASE)?, amount(estimate, TOTAL)?);
        let over = |what: &str, amount: f64, limit: Option<f64>| {
            let limit = limit.filter(|limit| amount > *limit && increase > 0.0)?;
            Some(Finding::error(format!(
                "{what} {amount:.2} {currency}, which is over the limit of {limit:.2}"
            )))
        };
        let findings = [
            over("the monthly cost rises by", increase, self.monthly_increase),
            over("the monthly cost rises to", total, self.monthly_total),
        ];
        let summary =
            format!("the monthly cost changes by {increase:+.2} to {total:.2} {currency}");
        Ok(hold_for(findings.into_iter().flatten()).with_findings([Finding::info(summary)]))
    }
}

/// Both tools write an amount as a string.
fn amount(estimate: &Value, names: [&str; 2]) -> Result<f64, String> {
    let read = |name: &&str| {
        let value = &estimate[*name];
        value.as_f64().or_else(|| value.as_str()?.parse().ok())
    };
    let amount = names
        .iter()
        .find_map(read)
        .filter(|it: &f64| it.is_finite());
    amount.ok_or_else(|| format!("has no amount in {}", names.join(" or ")))
}
