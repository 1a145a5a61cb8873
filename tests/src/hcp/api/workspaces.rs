//! Locking and deleting workspaces.

use super::document::{Call, Outcome, Refusal, Reply, permit};
use super::{editable, permitted, visible, workspace_views};
use crate::hcp::model::{Lock, Role, World};

pub fn safe_delete(world: &mut World, call: &Call, id: &str) -> Outcome {
    permit(world.options.has_safe_delete())?;
    let workspace = permitted(world, call, id, |rights| rights.admin)?;
    let obstacle = if workspace.lock.is_some() {
        "Workspace is currently locked. Workspace must be unlocked before it can be safely deleted"
    } else if world
        .current_state(id)
        .is_some_and(|state| !state.processed)
    {
        "Latest workspace state is being processed to discover resources, please try again later"
    } else if workspace.resources > 0 && !world.options.quirks.unchecked_safe_delete {
        "Workspace cannot be safely deleted because it is still managing resources"
    } else {
        world.erase_workspace(id);
        return Ok(Reply::empty(204));
    };
    Err(Refusal::new(409, obstacle))
}

pub fn force_delete(world: &mut World, call: &Call, id: &str) -> Outcome {
    let (_, rights) = visible(world, call, id)?;
    permit(rights.admin)?;
    if !rights.force_delete && world.options.has_safe_delete() {
        return Err(Refusal::new(
            403,
            "Only organization owners may force delete a workspace",
        ));
    }
    world.erase_workspace(id);
    Ok(Reply::empty(204))
}

pub fn lock(world: &mut World, call: &Call, id: &str) -> Outcome {
    let workspace = editable(world, call, id, |rights| rights.lock)?;
    if workspace.lock.is_some() {
        return Err(Refusal::new(
            409,
            "Unable to lock workspace. The workspace is already locked.",
        ));
    }
    workspace.lock = Some(own_lock(call));
    workspace_views::read(world, call, id, 200)
}

pub fn unlock(world: &mut World, call: &Call, id: &str, force: bool) -> Outcome {
    let workspace = permitted(world, call, id, |rights| {
        if force { rights.admin } else { rights.lock }
    })?;
    let obstacle = match &workspace.lock {
        None => "already unlocked".into(),
        Some(lock) if force || *lock == own_lock(call) => {
            world.unlock(id);
            return workspace_views::read(world, call, id, 200);
        }
        Some(Lock::Run(run)) => format!("locked by Run {run}"),
        Some(Lock::User(user)) => format!("locked by User {user}"),
        Some(Lock::Team(team)) => format!("locked by Team {team}"),
    };
    Err(Refusal::new(
        409,
        &format!("Unable to unlock workspace. The workspace is {obstacle}."),
    ))
}

fn own_lock(call: &Call) -> Lock {
    match &call.caller.role {
        Role::Team(team) => Lock::Team(team.clone()),
        _ => Lock::User(call.caller.user.clone()),
    }
}
