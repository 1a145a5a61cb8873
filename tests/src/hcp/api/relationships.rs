//! A workspace's plain links: tags, SSH key, state consumers and variable sets.

use serde_json::{Value, json};

use super::document::{Call, Outcome, Refusal, Reply, Resource, found, permit, require};
use super::{catalog, editable, permitted, visible, workspace_views};
use crate::hcp::model::World;

pub fn list_tags(world: &World, call: &Call, id: &str) -> Outcome {
    let show = |name: &String| {
        Resource::new(
            "tags",
            &format!("tag-{name}"),
            json!({"name": name}),
            json!({}),
        )
    };
    Ok(call.page(&visible(world, call, id)?.0.tags).reply(show))
}

pub fn change_tags(world: &mut World, call: &Call, id: &str, add: bool) -> Outcome {
    let workspace = editable(world, call, id, |rights| rights.admin)?;
    let mut names = Vec::new();
    for tag in items(call, "tags")? {
        let by_id = || tag["id"].as_str()?.strip_prefix("tag-");
        let name = tag["attributes"]["name"]
            .as_str()
            .or_else(by_id)
            .unwrap_or_default();
        let legal = name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || ":-_".contains(c));
        require(
            legal && !name.is_empty(),
            "name",
            "Name can only include letters, numbers, :, - and _",
        )?;
        names.push(name.to_lowercase());
    }
    if add {
        workspace.tags.extend(names);
    } else {
        workspace.tags.retain(|tag| !names.contains(tag));
    }
    Ok(Reply::empty(204))
}

pub fn assign_ssh_key(world: &mut World, call: &Call, id: &str) -> Outcome {
    let organization = &world.organizations[&visible(world, call, id)?.0.organization];
    let key = call.attributes("workspaces")?["id"].as_str();
    permit(key.is_none_or(|key| organization.get("ssh-keys", key).is_some()))?;
    editable(world, call, id, |rights| rights.admin)?.ssh_key = key.map(Into::into);
    workspace_views::read(world, call, id, 200)
}

pub fn list_consumers(world: &World, call: &Call, id: &str) -> Outcome {
    let (workspace, _) = visible(world, call, id)?;
    let ids = if workspace.settings["global-remote-state"] == true {
        &world.organizations[&workspace.organization].workspace_ids
    } else {
        &workspace.consumers
    };
    let readable = ids
        .iter()
        .filter(|other| *other != id)
        .filter_map(|id| visible(world, call, id).ok());
    Ok(call
        .page(readable)
        .reply(|(workspace, rights)| workspace_views::show(world, workspace, rights)))
}

pub fn change_consumers(world: &mut World, method: &str, call: &Call, id: &str) -> Outcome {
    permit(method != "PATCH" || call.caller.manages_organization())?;
    let ids = workspace_ids(call)?;
    for consumer in ids.iter().filter(|_| method != "DELETE") {
        visible(world, call, consumer)?;
    }
    let workspace = editable(world, call, id, |rights| rights.admin)?;
    let shared_with_all = workspace.settings["global-remote-state"] == true;
    require(
        !shared_with_all,
        "global-remote-state",
        "State is shared with the whole organization",
    )?;
    match method {
        "POST" => workspace.consumers.extend(ids),
        "PATCH" => workspace.consumers = ids.into_iter().collect(),
        _ => workspace
            .consumers
            .retain(|consumer| !ids.contains(consumer)),
    }
    Ok(Reply::empty(204))
}

/// The sets that apply to a workspace, so the global ones too.
pub fn list_variable_sets(world: &World, call: &Call, id: &str) -> Outcome {
    let workspace = permitted(world, call, id, |rights| rights.read_variables)?;
    let organization = &world.organizations[&workspace.organization];
    let sets = organization.all("varsets").filter(|set| {
        set.attributes["global"] == true || workspace.variable_sets.contains(&set.id)
    });
    Ok(call
        .page(sets)
        .reply(|set| catalog::show(world, organization, set)))
}

pub fn change_variable_set(world: &mut World, call: &Call, set: &str, attach: bool) -> Outcome {
    let ids = workspace_ids(call)?;
    for id in &ids {
        let workspace = permitted(world, call, id, |rights| rights.write_variables)?;
        let set = found(world.organizations[&workspace.organization].get("varsets", set))?;
        require(
            set.attributes["global"] != true,
            "global",
            "A global variable set applies to every workspace",
        )?;
    }
    for id in &ids {
        let sets = &mut found(world.workspaces.get_mut(id))?.variable_sets;
        if attach {
            sets.insert(set.into());
        } else {
            sets.remove(set);
        }
    }
    Ok(Reply::empty(204))
}

fn items<'c>(call: &'c Call, kind: &str) -> Outcome<&'c Vec<Value>> {
    (call.body["data"].as_array())
        .filter(|items| items.iter().all(|item| item["type"] == kind))
        .ok_or_else(|| Refusal::new(422, &format!("The body must hold a list of {kind}")))
}

fn workspace_ids(call: &Call) -> Outcome<Vec<String>> {
    items(call, "workspaces")?
        .iter()
        .map(|item| found(item["id"].as_str().map(Into::into)))
        .collect()
}
