//! The details of a plan in a test. They reach a policy as the operator's do: only if it asks.

use runwarden_sdk::{Input, Plan, ReportStatus};

use crate::files::{self, yaml};
use crate::lifecycle::{
    DetailsByRun, MaskedPlan, Needs, PlanDetails, PolicyChain, Redactor, Unavailable,
    terraform_plan,
};

/// A file that `terraform show -json` has printed, with its secrets masked.
pub struct PlanFile {
    summary: Plan,
    masked: MaskedPlan,
}

/// What `terraform show -json` prints when it is given no file. Every rule would pass it.
#[derive(serde::Deserialize)]
struct State {
    #[serde(rename = "values")]
    _values: serde::de::IgnoredAny,
}

impl PlanFile {
    /// Reads the file's bytes. `file` is only for messages.
    pub fn parse(file: impl std::fmt::Display, bytes: &[u8]) -> Result<Self, yaml::Error> {
        let wrong = |at: String| {
            let why = format!("this is not a plan's JSON{at}; make it with `terraform show -json`");
            yaml::Error::new(&file, why)
        };
        let json = files::text(bytes).map_err(|_| wrong(String::new()))?;
        let mut summary = terraform_plan::summarize(&mut json.as_bytes())
            .map_err(|error| wrong(format!(" at line {}", error.line())))?;
        if serde_json::from_str::<State>(&json).is_ok() {
            let why = "this is a state's JSON; give `terraform show -json` the plan's file";
            return Err(yaml::Error::new(&file, why));
        }
        let mut secrets = Redactor::default();
        let masked = MaskedPlan::from_terraform(json.as_bytes(), &mut secrets, &|_| false)
            .map_err(|_| wrong(String::new()))?;
        secrets.plan(&mut summary);
        Ok(Self { summary, masked })
    }
}

/// Prepares a case's question. A `file` takes the place of the changes that the case states.
pub fn supply(policies: &mut dyn PolicyChain, input: &mut Input, file: Option<PlanFile>) {
    let Some(plan) = &mut input.plan else {
        return;
    };
    let mut details = take(plan, policies.needs());
    if let Some(PlanFile { summary, masked }) = file {
        (plan.changes, plan.moves, plan.counts) = (summary.changes, summary.moves, summary.counts);
        plan.truncated = summary.truncated;
        plan.warnings.extend(summary.warnings);
        details.plan = Ok(masked);
    }
    policies.set_details(of_head(input, details));
}

/// These details, for the run that `input` is about.
pub(super) fn of_head(input: &Input, details: PlanDetails) -> DetailsByRun {
    let run = input.runs.head.as_ref().map(|run| run.id.clone());
    [(run.unwrap_or_default(), details.into())].into()
}

/// Takes the values, the configuration and the reports out of a plan that a test states.
pub(super) fn take(plan: &mut Plan, needs: Needs) -> PlanDetails {
    let configuration = plan.configuration.take().unwrap_or_default();
    let mut details = PlanDetails::new(match needs {
        Needs::MaskedPlan => Ok(MaskedPlan::from_changes(&plan.changes, configuration)),
        _ => Err(Unavailable::unread()),
    });
    for change in &mut plan.changes {
        (change.before, change.after) = (None, None);
    }
    details.reports = plan.reports.take().unwrap_or_default();
    for report in details.reports.values_mut() {
        report.status = match (report.status, &report.data, &report.error) {
            (ReportStatus::Unknown, _, Some(_)) => ReportStatus::Failed,
            (ReportStatus::Unknown, Some(_), _) => ReportStatus::Ok,
            (ReportStatus::Unknown, ..) => ReportStatus::Missing,
            (stated, ..) => stated,
        };
    }
    details
}
