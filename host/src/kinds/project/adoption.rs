//! Asks for consent before the adoption of a project removes a team's access.

use super::team_access::Teams;
use crate::api::project::Project;
use crate::cluster::Handle;
use crate::hcp::Error;
use crate::hcp::attachments::Plan;
use crate::lifecycle::annotations::ACKNOWLEDGE;
use crate::lifecycle::errors::printable;
use crate::lifecycle::{Condition, Reason, digest};

/// Succeeds if adopting the project removes no access, or exactly what a person has acknowledged.
pub async fn require_consent(handle: &Handle<Project>, teams: &Teams<'_>) -> Result<(), Error> {
    let (id, plan) = (
        teams.project,
        teams.plan(&handle.object().spec.team_access).await?,
    );
    let (removes, remedy) = match plan.as_ref().map(removed_teams) {
        Some(teams) if teams.is_empty() => return Ok(()),
        Some(teams) => (
            format!("the access of {teams}"),
            "Add the teams that should stay to spec.teamAccess",
        ),
        None => (
            "any team's access, as soon as the token can read it".to_owned(),
            "Use a token that may read the project's teams",
        ),
    };
    // Never the project's id, because acknowledging that says that the project is gone.
    let consent = format!("adopt-{:.10}", digest([id, &removes]));
    if handle.annotation(ACKNOWLEDGE) == Some(&consent) {
        return Ok(());
    }
    let message = format!(
        "Adopting project {id} would remove {}. {remedy}, or set the annotation `{ACKNOWLEDGE}` to `{consent}` to go ahead.",
        printable(&removes, 1000)
    );
    let pending = Condition::stalled(Reason::AdoptionPending, message);
    Err(pending.asking_for(Some(consent)).into())
}

fn removed_teams(plan: &Plan) -> String {
    let mut teams = Vec::from_iter(plan.removed().map(|it| it.label.as_str()));
    teams.sort_unstable();
    teams.join(", ")
}
