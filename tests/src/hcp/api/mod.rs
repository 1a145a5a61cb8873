//! The routes under `/api/v2`, and the checks of access that they share.

mod accounts;
pub mod blobs;
pub mod document;
mod runs;
mod settings;
mod states;
mod workspace_views;
mod workspaces;

use document::{Call, Outcome, Refusal, Reply, found, permit};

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
        (_, ["workspaces", id, rest @ ..]) => route_workspace(world, method, id, rest, call),
        ("POST", ["runs"]) => runs::create(world, call),
        ("GET", ["runs", id]) => runs::read(world, call, id),
        ("POST", ["runs", id, "actions", action]) => runs::act(world, call, id, action),
        ("GET", ["plans", id]) => runs::read_phase(world, call, id, Phase::Plan),
        ("GET", ["applies", id]) => runs::read_phase(world, call, id, Phase::Apply),
        ("GET", ["plans", id, "json-output"] | ["runs", id, "plan", "json-output"]) => {
            runs::json_plan(world, call, id)
        }
        ("GET", ["applies", id, "errored-state"]) => runs::errored_state(world, call, id),
        ("GET", ["state-versions", id]) => states::read(world, call, id),
        ("GET", ["state-versions", id, "outputs"]) => states::outputs(world, call, id),
        ("GET", ["state-version-outputs", id]) => states::output(world, call, id),
        _ => Err(Refusal::bare(404)),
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
        ("GET", ["current-state-version"]) => states::current(world, call, id),
        ("GET", ["current-state-version-outputs"]) => states::current_outputs(world, call, id),
        _ => Err(Refusal::bare(404)),
    }
}

fn organization<'w>(world: &'w World, call: &Call, name: &str) -> Outcome<&'w Organization> {
    permit(call.caller.belongs_to(name))?;
    found(world.organizations.get(name))
}

fn visible<'w>(world: &'w World, call: &Call, id: &str) -> Outcome<(&'w Workspace, Rights)> {
    let workspace = found(world.workspaces.get(id))?;
    Ok((workspace, found(world.rights(&call.caller, workspace))?))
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
