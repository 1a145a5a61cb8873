//! Calls a policy with the details of a plan that it asks for.

use runwarden_policies::{Standard, applied_plan};
use runwarden_sdk::{Action, Answer, Input, Kind, Step};

use super::{Code, Outcome, Policy};
use crate::lifecycle::{Needs, PlanDetails, Unavailable};

/// Calls the policy's code, unless what it asks for is unavailable. The details are in `input` only
/// during the call, so no other policy and no record gets them.
pub fn ask(
    policy: &Policy,
    input: &mut Input,
    details: Option<&PlanDetails>,
) -> Result<Outcome<Answer>, Unavailable> {
    // The stock policies that need details judge only what is built.
    let ignores_the_plan = matches!(policy.code, Code::Builtin(_)) && applied_plan(input).is_none();
    if input.step != Step::Review || policy.needs() == Needs::Summary || ignores_the_plan {
        return Ok(policy.code.ask(input));
    }
    let mut asked = ask_with_details(policy, input, details);
    // To hold a plan that nobody wants any more would hold the object's deletion with it.
    if input.object.is_deleting()
        && let unwanted = standard_answer(policy, input)
        && unwanted.action == Action::Discard
    {
        match &mut asked {
            Ok(Outcome { answer: Ok(it), .. }) if it.action == Action::Hold => *it = unwanted,
            Ok(_) => {}
            Err(_) => asked = Ok(Outcome::unmetered(Ok(unwanted))),
        }
    }
    asked
}

/// What `standard` answers. A person's approval counts only if it can override this policy.
fn standard_answer(policy: &Policy, input: &Input) -> Answer {
    let mut input = input.clone();
    if let Some(plan) = &mut input.plan {
        plan.approved &= !policy.config.enforcement.is_mandatory();
    }
    runwarden_sdk::decide(&Standard {}, &input)
}

fn ask_with_details(
    policy: &Policy,
    input: &mut Input,
    details: Option<&PlanDetails>,
) -> Result<Outcome<Answer>, Unavailable> {
    let summary = input.plan.as_ref().filter(|plan| plan.counts.is_some());
    let summary = summary.ok_or_else(Unavailable::unreadable)?;
    let details = details.ok_or_else(Unavailable::unread)?;
    let terraform_plan = policy.code.reads_terraform_plan().then(|| details.masked());
    let terraform_plan = terraform_plan.transpose()?.map(|plan| plan.json());
    let detailed = details.add_to(summary, &policy.include())?;
    let summary = input.plan.replace(detailed);
    let mut outcome = policy.code.ask_with(input, terraform_plan);
    if let Ok(answer) = &mut outcome.answer {
        hold_without_reports(answer, input);
    }
    input.plan = summary;
    Ok(outcome)
}

/// A rule that looks for findings sees none in a report that failed. So a policy cannot let a plan
/// through unless each report that it was given has a result.
fn hold_without_reports(answer: &mut Answer, input: &Input) {
    let reports = applied_plan(input).and_then(|plan| plan.reports.as_ref());
    let Some(reports) = reports.filter(|_| matches!(answer.action, Action::Pass | Action::Approve))
    else {
        return;
    };
    let way_out = match input.object.kind {
        Kind::Workspace | Kind::Module => {
            "a run in HCP has only `cost`, once its organization turns on cost estimation"
        }
        _ => "add it to the Stack's spec.reports",
    };
    let reason = match reports.iter().find(|(_, report)| report.result().is_none()) {
        Some((name, report)) => match &report.error {
            Some(error) => format!("the report {name} failed: {error}"),
            None => format!("the report {name} is missing; {way_out}"),
        },
        None if reports.is_empty() => format!("it needs a report, and there is none; {way_out}"),
        None => return,
    };
    (answer.action, answer.reason) = (Action::Hold, Some(reason));
}
