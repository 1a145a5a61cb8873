//! Calls a policy with the details of a plan that it asks for.

use runwarden_sdk::{Answer, Input, Step};

use super::{Outcome, Policy};
use crate::lifecycle::{Needs, PlanDetails, Unavailable};

/// Calls the policy's code, unless what it asks for is unavailable. The details are in `input` only
/// during the call, so no other policy and no record gets them.
pub fn ask(
    policy: &Policy,
    input: &mut Input,
    details: Option<&PlanDetails>,
) -> Result<Outcome<Answer>, Unavailable> {
    if input.step != Step::Review || policy.needs() == Needs::Summary {
        return Ok(policy.code.ask(input));
    }
    let summary = input.plan.as_ref().filter(|plan| plan.counts.is_some());
    let summary = summary.ok_or_else(Unavailable::unreadable)?;
    let details = details.ok_or_else(Unavailable::unread)?;
    let terraform_plan = policy.code.reads_terraform_plan().then(|| details.masked());
    let terraform_plan = terraform_plan.transpose()?.map(|plan| plan.json());
    let detailed = details.add_to(summary, &policy.include())?;
    let summary = input.plan.replace(detailed);
    let outcome = policy.code.ask_with(input, terraform_plan);
    input.plan = summary;
    Ok(outcome)
}
