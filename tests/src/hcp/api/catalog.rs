//! What an organization offers its workspaces: projects, teams, agent pools and so on.

use serde_json::json;

use super::document::{Call, Outcome, Resource, found, permit};
use super::records::find;
use super::{agents, organization, projects};
use crate::hcp::model::{Organization, Record, Role, World, links};

pub fn list(world: &World, call: &Call, name: &str, kind: &str) -> Outcome {
    let organization = organization(world, call, name)?;
    check_access(organization, call, kind)?;
    let page = call.page(
        organization
            .all(kind)
            .filter(|record| matches(call, record) && is_visible(call, organization, record)),
    );
    let users = page
        .items
        .iter()
        .filter(|_| call.list("include").any(|include| include == "user"));
    let mut included: Vec<_> = users
        .map(|member| {
            Resource::new(
                "users",
                member.related("user"),
                json!({"email": member.text("email")}),
                json!({}),
            )
        })
        .collect();
    if call.list("include").any(|name| name == "workspace_tasks") {
        let uses = page
            .items
            .iter()
            .flat_map(|task| uses(world, organization, task));
        included.extend(uses.map(Resource::from));
    }
    Ok(page.reply_with(included, |record| show(world, organization, record)))
}

pub fn read(world: &World, call: &Call, kind: &str, id: &str) -> Outcome {
    let (name, record) = find(world, call, kind, id)?;
    let organization = &world.organizations[&name];
    check_access(organization, call, kind)?;
    permit(is_visible(call, organization, &record))?;
    Ok(show(world, organization, &record).reply(200))
}

pub fn list_set_variables(world: &World, call: &Call, set: &str) -> Outcome {
    let organization = organization(world, call, &call.caller.organization)?;
    found(organization.get("varsets", set))?;
    let variables = organization
        .all("vars")
        .filter(|it| it.related("varset") == set);
    Ok(call.page(variables).reply(Resource::from))
}

pub fn show(world: &World, organization: &Organization, record: &Record) -> Resource {
    if record.kind == "projects" {
        return projects::show(world, organization, record);
    }
    if record.kind == "agent-pools" {
        return agents::show(world, organization, record);
    }
    let mut record = record.clone();
    if record.kind == "varsets" {
        let users = organization
            .workspace_ids
            .iter()
            .filter(|id| world.workspaces[*id].variable_sets.contains(&record.id));
        record.relationships["workspaces"] = links("workspaces", users);
    }
    if record.kind == "tasks" {
        let ids: Vec<_> = uses(world, organization, &record)
            .map(|link| link.id.clone())
            .collect();
        record.relationships["workspace-tasks"] = links("workspace-tasks", ids);
    }
    Resource::from(&record)
}

/// The links from workspaces to a run task.
fn uses<'w>(
    world: &'w World,
    organization: &'w Organization,
    task: &'w Record,
) -> impl Iterator<Item = &'w Record> {
    let workspaces = organization.workspace_ids.iter();
    workspaces
        .flat_map(|id| world.workspaces[id].all("workspace-tasks"))
        .filter(|link| link.related("task") == task.id)
}

fn check_access(organization: &Organization, call: &Call, kind: &str) -> Outcome<()> {
    permit(match kind {
        "projects" | "varsets" | "organization-memberships" => true,
        "teams" => organization.is_entitled_to(Some("teams")),
        "tasks" => organization.is_entitled_to(Some("run-tasks")),
        "agent-pools" => organization.is_entitled_to(Some("agents")),
        "ssh-keys" => call.caller.role != Role::Organization,
        _ => false,
    })
}

fn is_visible(call: &Call, organization: &Organization, record: &Record) -> bool {
    record.kind != "projects" || projects::is_visible(call, organization, &record.id)
}

fn matches(call: &Call, record: &Record) -> bool {
    let among = |filter, attribute| {
        call.parameter(filter).is_none()
            || call
                .list(filter)
                .any(|wanted| wanted.eq_ignore_ascii_case(record.text(attribute)))
    };
    let found_by = |part: &str| {
        record
            .text("name")
            .to_lowercase()
            .contains(&part.to_lowercase())
    };
    among("filter[names]", "name")
        && among("filter[email]", "email")
        && call.parameter("q").is_none_or(found_by)
}
