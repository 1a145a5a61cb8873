//! The routes under `/api/v2`, and the checks of access that they share.

mod accounts;
mod agents;
mod attached;
pub mod blobs;
mod catalog;
pub mod document;
mod kinds;
mod projects;
mod records;
mod relationships;
mod runs;
mod settings;
mod states;
pub mod uploads;
mod workspace_views;
mod workspaces;

use document::{Call, Outcome, Refusal, Reply, found, permit};
use kinds::{NOTIFICATIONS, RUN_TASKS, RUN_TRIGGERS, TEAM_ACCESS, VARIABLES};

use super::model::{Organization, Phase, Rights, Workspace, World};

pub fn route(world: &mut World, method: &str, path: &str, call: &Call) -> Outcome {
    let path: Vec<_> = path.trim_matches('/').split('/').collect();
    match (method, path.as_slice()) {
        ("GET", ["account", "details"]) => Ok(accounts::details(call)),
        ("GET", ["organizations", name]) => accounts::read(world, call, name),
        ("GET", ["organizations", name, "entitlement-set"]) => {
            accounts::entitlements(world, call, name)
        }
        ("GET", ["organizations", name, "runs"]) => runs::list_organization(world, call, name),
        ("GET", ["organizations", name, "workspaces"]) => workspace_views::list(world, call, name),
        ("POST", ["organizations", name, "workspaces"]) => settings::create(world, call, name),
        (_, ["organizations", name, "workspaces", workspace, rest @ ..]) => {
            permit(matches!(rest, [] | ["actions", "safe-delete"]))?;
            let id = found(
                organization(world, call, name)?
                    .workspace_names
                    .get(*workspace),
            )?
            .clone();
            route_workspace(world, method, &id, rest, call)
        }
        ("POST", ["organizations", name, "projects"]) => projects::create(world, call, name),
        ("POST", ["organizations", name, "agent-pools"]) => agents::create(world, call, name),
        ("GET", ["organizations", name, kind]) => catalog::list(world, call, name, kind),
        (_, ["workspaces", id, rest @ ..]) => route_workspace(world, method, id, rest, call),
        ("POST", ["runs"]) => runs::create(world, call),
        ("GET", ["runs", id]) => runs::read(world, call, id),
        ("POST", ["runs", id, "actions", action]) => runs::act(world, call, id, action),
        ("GET", ["cost-estimates", id]) => runs::read_cost_estimate(world, call, id),
        ("GET", ["plans", id]) => runs::read_phase(world, call, id, Phase::Plan),
        ("GET", ["applies", id]) => runs::read_phase(world, call, id, Phase::Apply),
        ("GET", ["plans", id, "json-output"]) => runs::json_plan(world, call, id, false),
        ("GET", ["plans", id, "json-output-redacted"]) if world.options.quirks.redacted_plans => {
            runs::json_plan(world, call, id, true)
        }
        ("GET", ["runs", id, "plan", "json-output"]) if !world.options.quirks.few_routes => {
            runs::json_plan(world, call, id, false)
        }
        ("GET", ["runs", id, "policy-checks"]) => runs::policy_checks(world, call, id),
        ("GET", ["configuration-versions", id]) => uploads::read(world, call, id),
        ("GET", ["applies", id, "errored-state"]) => runs::errored_state(world, call, id),
        ("GET", ["state-versions", id]) => states::read(world, call, id),
        ("GET", ["state-versions", id, "hosted_state"]) => states::download(world, call, id),
        ("GET", ["state-versions", id, "outputs"]) => states::outputs(world, call, id),
        ("GET", ["state-version-outputs", id]) => states::output(world, call, id),
        _ => route_record(world, method, &path, call),
    }
}

/// `GET /ping`, which needs no token.
pub fn ping(world: &World) -> Reply {
    let mut reply = Reply::empty(204);
    reply.headers.push(("tfp-api-version", "2.6".into()));
    reply.headers.push(if world.options.older_enterprise {
        ("x-tfe-version", "v202209-1".into())
    } else {
        ("tfp-appname", "HCP Terraform".into())
    });
    reply
}

fn route_record(world: &mut World, method: &str, path: &[&str], call: &Call) -> Outcome {
    match (method, path) {
        ("PATCH", ["projects", id]) => projects::update(world, call, id),
        ("DELETE", ["projects", id]) => projects::delete(world, call, id),
        ("GET", ["team-projects"]) => projects::list_grants(world, call),
        ("POST", ["team-projects"]) => projects::create_grant(world, call),
        ("PATCH" | "DELETE", ["team-projects", id]) => {
            projects::change_grant(world, method, call, id)
        }
        ("GET", ["team-workspaces"]) => attached::list_team_access(world, call),
        ("POST", ["team-workspaces"]) => {
            attached::create(world, call, &TEAM_ACCESS, found(call.related("workspace"))?)
        }
        (_, ["team-workspaces", id]) => attached::one(world, method, call, &TEAM_ACCESS, None, id),
        (_, ["notification-configurations", id]) => {
            attached::one(world, method, call, &NOTIFICATIONS, None, id)
        }
        (_, ["run-triggers", id]) => attached::one(world, method, call, &RUN_TRIGGERS, None, id),
        ("GET", ["assessment-results", id]) => {
            attached::assessment(world, call, found(world.homes.get(*id))?, Some(id))
        }
        ("POST" | "DELETE", ["varsets", id, "relationships", "workspaces"]) => {
            relationships::change_variable_set(world, call, id, method == "POST")
        }
        ("GET", ["varsets", id, "relationships", "vars"]) => {
            catalog::list_set_variables(world, call, id)
        }
        (_, ["authentication-tokens", id]) => agents::token(world, method, call, id),
        ("GET", [kind, id]) => catalog::read(world, call, kind, id),
        (_, ["agent-pools", id, rest @ ..]) => agents::route(world, method, call, id, rest),
        _ => Err(Refusal::bare(404)),
    }
}

fn route_workspace(
    world: &mut World,
    method: &str,
    id: &str,
    rest: &[&str],
    call: &Call,
) -> Outcome {
    match (method, rest) {
        ("GET", []) => workspace_views::read(world, call, id, 200),
        ("PATCH", []) => settings::update(world, call, id),
        ("DELETE", []) => workspaces::force_delete(world, call, id),
        ("POST", ["actions", "safe-delete"]) => workspaces::safe_delete(world, call, id),
        ("POST", ["actions", "lock"]) => workspaces::lock(world, call, id),
        ("POST", ["actions", "unlock"]) => workspaces::unlock(world, call, id, false),
        ("POST", ["actions", "force-unlock"]) => workspaces::unlock(world, call, id, true),
        ("GET", ["runs"]) => runs::list(world, call, id),
        ("POST", ["configuration-versions"]) => uploads::create(world, call, id),
        ("GET", ["current-state-version"]) => states::current(world, call, id),
        ("GET", ["current-state-version-outputs"]) => states::current_outputs(world, call, id),
        ("GET", ["current-assessment-result"]) => attached::assessment(world, call, id, None),
        ("GET", ["vars"]) => attached::list(world, call, &VARIABLES, id),
        ("POST", ["vars"]) => attached::create(world, call, &VARIABLES, id),
        (_, ["vars", var]) => attached::one(world, method, call, &VARIABLES, Some(id), var),
        ("GET", ["tasks"]) => attached::list(world, call, &RUN_TASKS, id),
        ("POST", ["tasks"]) => attached::create(world, call, &RUN_TASKS, id),
        (_, ["tasks", task]) => attached::one(world, method, call, &RUN_TASKS, Some(id), task),
        ("GET", ["notification-configurations"]) => attached::list(world, call, &NOTIFICATIONS, id),
        ("POST", ["notification-configurations"]) => {
            attached::create(world, call, &NOTIFICATIONS, id)
        }
        ("GET", ["run-triggers"]) => attached::list_triggers(world, call, id),
        ("POST", ["run-triggers"]) => attached::create(world, call, &RUN_TRIGGERS, id),
        ("GET", ["varsets"]) => relationships::list_variable_sets(world, call, id),
        ("GET", ["relationships", "tags"]) => relationships::list_tags(world, call, id),
        ("POST" | "DELETE", ["relationships", "tags"]) => {
            relationships::change_tags(world, call, id, method == "POST")
        }
        ("PATCH", ["relationships", "ssh-key"]) => relationships::assign_ssh_key(world, call, id),
        ("GET", ["relationships", "remote-state-consumers"]) => {
            relationships::list_consumers(world, call, id)
        }
        ("POST" | "PATCH" | "DELETE", ["relationships", "remote-state-consumers"]) => {
            relationships::change_consumers(world, method, call, id)
        }
        _ => Err(Refusal::bare(404)),
    }
}

fn organization<'w>(world: &'w World, call: &Call, name: &str) -> Outcome<&'w Organization> {
    permit(call.caller.belongs_to(name))?;
    found(world.organizations.get(name))
}

fn visible<'w>(world: &'w World, call: &Call, id: &str) -> Outcome<(&'w Workspace, Rights)> {
    let workspace = found(world.workspaces.get(id))?;
    Ok((workspace, found(call.caller.rights(workspace))?))
}

/// The workspace, if the caller has the right that `needed` picks.
fn permitted<'w>(
    world: &'w World,
    call: &Call,
    id: &str,
    needed: impl Fn(Rights) -> bool,
) -> Outcome<&'w Workspace> {
    let (workspace, rights) = visible(world, call, id)?;
    permit(needed(rights))?;
    Ok(workspace)
}

fn editable<'w>(
    world: &'w mut World,
    call: &Call,
    id: &str,
    needed: impl Fn(Rights) -> bool,
) -> Outcome<&'w mut Workspace> {
    permitted(world, call, id, needed)?;
    found(world.workspaces.get_mut(id))
}
