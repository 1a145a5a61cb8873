//! Gives a policy the details that it asks for, and no others.

use std::collections::BTreeMap;
use std::sync::Arc;

use runwarden_policies::Include;
use runwarden_sdk::{Plan, Report};

use super::{MaskedPlan, Unavailable};

/// The details of the plans under review, by their runs' ids. One reconcile can review two: the plan
/// that awaits confirmation, and that of a plan-only run.
pub type DetailsByRun = BTreeMap<String, Arc<PlanDetails>>;

/// The details of one plan.
#[derive(Clone, Debug, PartialEq)]
pub struct PlanDetails {
    /// The plan with its secrets masked, or why there is none.
    pub plan: Result<MaskedPlan, Unavailable>,
    /// What tools said about the plan, by the report's name.
    pub reports: BTreeMap<String, Report>,
    /// Why nothing could be read, not even the reports.
    pub failure: Option<Unavailable>,
}

/// How much of a plan must be read for a policy. Each level includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Needs {
    /// No details.
    #[default]
    Summary,
    /// The reports.
    Reports,
    /// The masked plan.
    MaskedPlan,
}

impl PlanDetails {
    /// Details with no reports.
    pub fn new(plan: Result<MaskedPlan, Unavailable>) -> Self {
        let reports = BTreeMap::new();
        Self {
            plan,
            reports,
            failure: None,
        }
    }

    /// Details of which nothing could be read.
    pub fn failed(why: Unavailable) -> Self {
        Self {
            failure: Some(why.clone()),
            ..Self::new(Err(why))
        }
    }

    /// The masked plan, or why there is none.
    pub fn masked(&self) -> Result<&MaskedPlan, Unavailable> {
        self.plan.as_ref().map_err(Clone::clone)
    }

    /// The plan's summary with all that `include` asks for. It never gives only a part of that.
    pub fn add_to(&self, summary: &Plan, include: &Include) -> Result<Plan, Unavailable> {
        self.failure.clone().map_or(Ok(()), Err)?;
        let mut plan = summary.clone();
        if !include.values.is_empty() {
            self.masked()?.add_values(&mut plan, &include.types())?;
        }
        if include.configuration {
            plan.configuration = Some(self.masked()?.configuration().clone());
        }
        if include.reports {
            let named = include.named_reports.iter().map(|name| {
                let report = self.reports.get(name).cloned();
                (name.clone(), report.unwrap_or_else(Report::missing))
            });
            plan.reports = Some(match include.named_reports.is_empty() {
                true => self.reports.clone(),
                false => named.collect(),
            });
        }
        Ok(plan)
    }
}
