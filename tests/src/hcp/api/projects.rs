//! Projects, and the access that teams have to them.

use serde_json::{Value, json};

use super::document::{Call, Outcome, Refusal, Resource, found, overlay, permit, require};
use super::organization;
use super::records::{find, remove, store};
use crate::hcp::model::{Organization, Record, Role, World, link};

const PROJECTS: &str = "projects";
const GRANTS: &str = "team-projects";

/// Each custom permission: its group, its name, and its value under `read`, `write`, `maintain`
/// and `admin`. The last column has the values that `custom` may give it, default first.
const PERMISSIONS: [(&str, &str, &str, &str); 11] = [
    (
        PROJECT,
        "settings",
        "read read read delete",
        "read update delete",
    ),
    (
        PROJECT,
        "teams",
        "none none none manage",
        "none read manage",
    ),
    (
        WORKSPACE,
        "runs",
        "read apply apply apply",
        "read plan apply",
    ),
    (
        WORKSPACE,
        "sentinel-mocks",
        "none read read read",
        "none read",
    ),
    (
        WORKSPACE,
        "state-versions",
        "read write write write",
        "none read-outputs read write",
    ),
    (
        WORKSPACE,
        "variables",
        "read write write write",
        "none read write",
    ),
    (WORKSPACE, "create", "false false true true", "false true"),
    (WORKSPACE, "locking", "false true true true", "false true"),
    (WORKSPACE, "delete", "false false true true", "false true"),
    (WORKSPACE, "move", "false false false true", "false true"),
    (
        WORKSPACE,
        "run-tasks",
        "false false true true",
        "false true",
    ),
];
const PROJECT: &str = "project-access";
const WORKSPACE: &str = "workspace-access";
const LEVELS: [&str; 4] = ["read", "write", "maintain", "admin"];

pub fn create(world: &mut World, call: &Call, name: &str) -> Outcome {
    organization(world, call, name)?;
    permit(call.caller.manages_organization())?;
    let project = Record {
        kind: PROJECTS,
        id: world.new_id("prj"),
        attributes: json!({"name": "", "description": null}),
        relationships: json!({}),
    };
    save(world, call, name, project).map(|saved| saved.reply(201))
}

pub fn update(world: &mut World, call: &Call, id: &str) -> Outcome {
    let (name, project) = open(world, call, id, "settings", &["update", "delete"])?;
    save(world, call, &name, project).map(|saved| saved.reply(200))
}

/// The documents say that a project with workspaces cannot be deleted, but give no status for it.
pub fn delete(world: &mut World, call: &Call, id: &str) -> Outcome {
    let (name, _) = open(world, call, id, "settings", &["delete"])?;
    if workspace_count(world, id) > 0 || world.organizations[&name].default_project == id {
        return Err(Refusal::new(422, "This project cannot be deleted"));
    }
    remove(world, &name, |it| {
        it.id == id || it.related("project") == id
    })
}

pub fn show(world: &World, organization: &Organization, project: &Record) -> Resource {
    let mut project = project.clone();
    project.attributes["workspace-count"] = workspace_count(world, &project.id).into();
    let name = organization.attributes["name"].as_str();
    project.relationships["organization"] = link("organizations", name);
    Resource::from(&project)
}

/// A team sees only the projects to which it has access.
pub fn is_visible(call: &Call, organization: &Organization, id: &str) -> bool {
    call.caller.manages_organization() || own_grant(call, organization, id).is_some()
}

/// Without permission to read the project's teams, a team sees only its own access.
pub fn list_grants(world: &World, call: &Call) -> Outcome {
    let id = found(call.parameter("filter[project][id]"))?;
    let (name, _) = find(world, call, PROJECTS, id)?;
    let organization = &world.organizations[&name];
    permit(is_visible(call, organization, id))?;
    permit(organization.is_entitled_to(Some("teams")))?;
    let sees_all = open(world, call, id, "teams", &["read", "manage"]).is_ok();
    let own = own_grant(call, organization, id);
    let grants = (organization.all(GRANTS))
        .filter(|grant| grant.related("project") == id && (sees_all || own == Some(*grant)));
    Ok(call.page(grants).reply(Resource::from))
}

pub fn create_grant(world: &mut World, call: &Call) -> Outcome {
    call.attributes(GRANTS)?;
    let (project, team) = (
        found(call.related("project"))?,
        found(call.related("team"))?,
    );
    let name = open_grants(world, call, project)?;
    let organization = &world.organizations[&name];
    found(organization.get("teams", team))?;
    let is_new = !(organization.all(GRANTS))
        .any(|it| (it.related("project"), it.related("team")) == (project, team));
    require(is_new, "team", "The team has already been taken")?;
    let grant = Record {
        kind: GRANTS,
        id: world.new_id("tprj"),
        attributes: json!({"access": ""}),
        relationships: json!({
            "project": link(PROJECTS, Some(project)),
            "team": link("teams", Some(team)),
        }),
    };
    save_grant(world, call, &name, grant)
}

pub fn change_grant(world: &mut World, method: &str, call: &Call, id: &str) -> Outcome {
    let (_, grant) = find(world, call, GRANTS, id)?;
    let name = open_grants(world, call, grant.related("project"))?;
    if method == "PATCH" {
        return save_grant(world, call, &name, grant);
    }
    remove(world, &name, |it| it.id == id)
}

fn save(world: &mut World, call: &Call, name: &str, mut project: Record) -> Outcome<Resource> {
    overlay(&mut project.attributes, call.attributes(PROJECTS)?)?;
    let wanted = project.text("name");
    let is_valid = (3..=40).contains(&wanted.len())
        && wanted.trim() == wanted
        && (wanted.chars()).all(|c| c.is_ascii_alphanumeric() || " -_".contains(c));
    require(is_valid, "name", "Name is invalid")?;
    let is_short = project.text("description").chars().count() <= 256;
    require(is_short, "description", "Description is too long")?;
    let organization = &world.organizations[name];
    let is_taken = (organization.all(PROJECTS))
        .any(|other| other.id != project.id && other.text("name").eq_ignore_ascii_case(wanted));
    require(!is_taken, "name", "Name has already been taken")?;
    let saved = show(world, organization, &project);
    store(world, name, project)?;
    Ok(saved)
}

/// A permission that a `custom` update leaves out keeps its value.
fn save_grant(world: &mut World, call: &Call, name: &str, mut grant: Record) -> Outcome {
    let sent = &call.body["data"]["attributes"];
    if sent["access"].is_string() {
        grant.attributes["access"] = sent["access"].clone();
    }
    let level = LEVELS.iter().position(|it| *it == grant.text("access"));
    let is_known = level.is_some() || grant.text("access") == "custom";
    require(is_known, "access", "Access is not included in the list")?;
    // A newer permission, which the spec of a Project cannot set.
    grant.attributes[PROJECT]["variable-sets"] = "none".into();
    for (group, permission, implied, allowed) in PERMISSIONS {
        let (sent, stored) = (
            &sent[group][permission],
            &mut grant.attributes[group][permission],
        );
        let allowed = values(allowed);
        let is_valid = sent.is_null() || (level.is_none() && allowed.contains(sent));
        require(is_valid, permission, "Not valid for this level of access")?;
        *stored = match level {
            Some(level) => values(implied).swap_remove(level),
            None => found(
                [sent, stored, &allowed[0]]
                    .into_iter()
                    .find(|it| !it.is_null()),
            )?
            .clone(),
        };
    }
    let reply = Resource::from(&grant).reply(200);
    store(world, name, grant)?;
    Ok(reply)
}

fn values(words: &str) -> Vec<Value> {
    let value = |word: &str| word.parse().map_or(word.into(), Value::Bool);
    words.split(' ').map(value).collect()
}

/// The project, if the caller has one of these values of a `project-access` permission.
fn open(
    world: &World,
    call: &Call,
    id: &str,
    permission: &str,
    needed: &[&str],
) -> Outcome<(String, Record)> {
    let (name, project) = find(world, call, PROJECTS, id)?;
    let grant = own_grant(call, &world.organizations[&name], id);
    let held = grant.and_then(|grant| grant.attributes[PROJECT][permission].as_str());
    permit(call.caller.manages_organization() || held.is_some_and(|it| needed.contains(&it)))?;
    Ok((name, project))
}

/// The name of the project's organization, if the caller may change the project's team access.
fn open_grants(world: &World, call: &Call, project: &str) -> Outcome<String> {
    let (name, _) = open(world, call, project, "teams", &["manage"])?;
    permit(world.organizations[&name].is_entitled_to(Some("teams")))?;
    Ok(name)
}

fn own_grant<'w>(call: &Call, organization: &'w Organization, project: &str) -> Option<&'w Record> {
    let is_own = |grant: &Record| call.caller.role == Role::Team(grant.related("team").into());
    (organization.all(GRANTS)).find(|grant| grant.related("project") == project && is_own(grant))
}

fn workspace_count(world: &World, project: &str) -> usize {
    let all = world.workspaces.values();
    all.filter(|workspace| workspace.project == project).count()
}
