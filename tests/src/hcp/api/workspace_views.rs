//! Reading and listing workspaces, with what can be sideloaded.

use serde_json::{Value, json};

use super::document::{Call, Outcome, Resource};
use super::{accounts, organization, runs, states, visible};
use crate::hcp::model::{
    Lock, Record, Rights, Run, Workspace, World, link, links, sibling_id, timestamp,
};

const INCLUDES: &[&str] = &[
    "current_configuration_version",
    "current_configuration_version.ingress_attributes",
    "current_run",
    "current_run.configuration_version",
    "current_run.configuration_version.ingress_attributes",
    "current_run.plan",
    "locked_by",
    "organization",
    "outputs",
    "project",
    "readme",
];
const NEWER_INCLUDES: &[&str] = &[
    "agent_pool",
    "current_assessment_result",
    "current_run.apply",
    "current_state_version",
    "effective_tag_bindings",
    "latest_run",
    "latest_run.plan",
    "vars",
];

pub fn read(world: &World, call: &Call, id: &str, status: u16) -> Outcome {
    let (workspace, rights) = visible(world, call, id)?;
    let included = sideload(world, call, &[(workspace, rights)])?;
    Ok(show(world, workspace, rights).reply_with(status, included))
}

pub fn list(world: &World, call: &Call, name: &str) -> Outcome {
    let mut ids: Vec<_> = organization(world, call, name)?
        .workspace_ids
        .iter()
        .collect();
    // A plain listing of a large organization looks at nothing but its own page.
    let searching = call
        .query
        .keys()
        .any(|key| key.starts_with("search[") || key.starts_with("filter["));
    if searching || !call.caller.manages_organization() {
        ids.retain(|id| {
            visible(world, call, id).is_ok_and(|(workspace, _)| matches(world, call, workspace))
        });
    }
    if let Some(order) = call.parameter("sort") {
        ids.sort_by_cached_key(|id| {
            sort_key(world, &world.workspaces[*id], order.trim_start_matches('-'))
        });
        if order.starts_with('-') {
            ids.reverse();
        }
    }
    let page = call.page(ids).try_map(|id| visible(world, call, id))?;
    let included = sideload(world, call, &page.items)?;
    Ok(page.reply_with(included, |(workspace, rights)| {
        show(world, workspace, rights)
    }))
}

pub fn show(world: &World, workspace: &Workspace, rights: Rights) -> Resource {
    let mut attributes = workspace.settings.clone();
    attributes["created-at"] = timestamp(workspace.created_at).into();
    attributes["updated-at"] = timestamp(workspace.updated_at).into();
    attributes["latest-change-at"] = sort_key(world, workspace, "latest-change-at").into();
    attributes["locked"] = workspace.lock.is_some().into();
    attributes["operations"] = (workspace.settings["execution-mode"] != "local").into();
    let quirks = world.options.quirks;
    let count = if quirks.never_counts {
        0
    } else {
        workspace.reported_resources
    };
    attributes["resource-count"] = count.into();
    attributes["source"] = "tfe-api".into();
    attributes["tag-names"] = json!(workspace.tags);
    attributes["permissions"] = permissions(world, rights);

    let state = world.current_state(&workspace.id);
    let outputs = state
        .filter(|_| rights.read_outputs)
        .into_iter()
        .flat_map(states::output_ids);
    let configuration = workspace.configuration.as_ref().map(|(id, _)| id.as_str());
    let assessment = world.assessment(workspace).map(|result| result.id.as_str());
    let mut relationships = json!({
        "organization": link("organizations", Some(&workspace.organization)),
        "project": link("projects", Some(&workspace.project)),
        "agent-pool": link("agent-pools", workspace.agent_pool.as_deref()),
        "current-run": link("runs", workspace.current_run.as_deref()),
        "latest-run": link("runs", workspace.current_run.as_deref()),
        "current-configuration-version": link("configuration-versions", configuration),
        "current-assessment-result": link("assessment-results", assessment),
        "outputs": links("workspace-outputs", outputs),
        "vars": links("vars", variables(workspace, rights).map(|var| &var.id)),
    });
    if !quirks.no_state_relationship {
        relationships["current-state-version"] =
            link("state-versions", state.map(|state| state.id.as_str()));
    }
    if quirks.few_routes {
        attributes["agent-pool-id"] = relationships["agent-pool"]["data"]["id"].take();
        relationships["agent-pool"] = link("agent-pools", None);
    }
    if let Some(key) = &workspace.ssh_key {
        relationships["ssh-key"] = link("ssh-keys", Some(key));
    }
    if let Some((kind, id)) = (workspace.lock.as_ref().map(holder)).filter(|_| !quirks.few_routes) {
        relationships["locked-by"] = link(kind, Some(id));
    }
    Resource::new("workspaces", &workspace.id, attributes, relationships)
}

fn permissions(world: &World, rights: Rights) -> Value {
    let mut permissions = json!({
        "can-update": rights.admin,
        "can-destroy": rights.admin,
        "can-queue-run": rights.plan,
        "can-queue-apply": rights.apply,
        "can-queue-destroy": rights.apply,
        "can-read-settings": true,
        "can-read-variable": rights.read_variables,
        "can-update-variable": rights.write_variables,
        "can-read-state-versions": rights.read_state,
        "can-read-state-outputs": rights.read_outputs,
        "can-lock": rights.lock,
        "can-unlock": rights.lock,
        "can-force-unlock": rights.admin,
        "can-manage-tags": rights.admin,
        "can-manage-run-tasks": rights.run_tasks,
    });
    if world.options.has_safe_delete() {
        permissions["can-force-delete"] = rights.force_delete.into();
    }
    permissions
}

fn holder(lock: &Lock) -> (&'static str, &str) {
    match lock {
        Lock::Run(id) => ("runs", id),
        Lock::User(id) => ("users", id),
        Lock::Team(id) => ("teams", id),
    }
}

fn variables(workspace: &Workspace, rights: Rights) -> impl Iterator<Item = &Record> {
    workspace.all("vars").filter(move |_| rights.read_variables)
}

fn current_run<'w>(world: &'w World, workspace: &Workspace) -> Option<&'w Run> {
    world.runs.get(workspace.current_run.as_ref()?)
}

fn sideload(
    world: &World,
    call: &Call,
    workspaces: &[(&Workspace, Rights)],
) -> Outcome<Vec<Resource>> {
    let newer = !world.options.older_enterprise;
    let includes = call
        .includes(|name| INCLUDES.contains(&name) || (newer && NEWER_INCLUDES.contains(&name)))?;
    let mut included = Vec::new();
    for (workspace, rights) in workspaces {
        for include in &includes {
            included.extend(
                related(world, call, workspace, *rights, include)
                    .into_iter()
                    .flatten(),
            );
        }
    }
    Ok(included)
}

fn related(
    world: &World,
    call: &Call,
    workspace: &Workspace,
    rights: Rights,
    include: &str,
) -> Option<Vec<Resource>> {
    let organization = &world.organizations[&workspace.organization];
    let state = || world.current_state(&workspace.id);
    let (first, rest) = include.split_once('.').unwrap_or((include, ""));
    Some(match first {
        "current_run" | "latest_run" => {
            let run = current_run(world, workspace)?;
            let nested = runs::related(world, run, rights, rest);
            nested
                .into_iter()
                .chain([runs::show(world, run, rights)])
                .collect()
        }
        "locked_by" if !world.options.quirks.few_routes => {
            vec![match holder(workspace.lock.as_ref()?) {
                ("runs", id) => runs::show(world, world.runs.get(id)?, rights),
                ("teams", id) => organization.get("teams", id)?.into(),
                (_, id) => runs::show_user(id),
            }]
        }
        "outputs" if rights.read_outputs => states::workspace_outputs(state()?),
        "current_state_version"
            if rights.read_state && !world.options.quirks.no_state_relationship =>
        {
            vec![states::show(world, state()?)]
        }
        "current_configuration_version" => current_configuration(world, workspace, rest)?,
        "current_assessment_result" => vec![world.assessment(workspace)?.into()],
        "vars" => variables(workspace, rights).map(Into::into).collect(),
        "organization" => vec![accounts::show(call, &workspace.organization, organization)],
        "project" => vec![organization.get("projects", &workspace.project)?.into()],
        "agent_pool" => vec![
            organization
                .get("agent-pools", workspace.agent_pool.as_ref()?)?
                .into(),
        ],
        _ => return None,
    })
}

fn current_configuration(
    world: &World,
    workspace: &Workspace,
    nested: &str,
) -> Option<Vec<Resource>> {
    let id = &workspace.configuration.as_ref()?.0;
    let repository = &workspace.fetched_from;
    if repository.is_null() || world.options.quirks.no_ingress_attributes {
        return Some(vec![runs::show_configuration(id)]);
    }
    let ingress = sibling_id("ia", id);
    let attributes = json!({"status": "uploaded", "source": "github", "speculative": false});
    let relationships = json!({"ingress-attributes": link("ingress-attributes", Some(&ingress))});
    let mut shown = vec![Resource::new(
        "configuration-versions",
        id,
        attributes,
        relationships,
    )];
    if nested == "ingress_attributes" {
        let branch = repository["branch"]
            .as_str()
            .filter(|it| !it.is_empty())
            .unwrap_or("main");
        let attributes = json!({
            "identifier": repository["identifier"], "branch": branch, "on-default-branch": branch == "main",
        });
        shown.push(Resource::new(
            "ingress-attributes",
            &ingress,
            attributes,
            json!({}),
        ));
    }
    Some(shown)
}

fn matches(world: &World, call: &Call, workspace: &Workspace) -> bool {
    let name = workspace.name().to_lowercase();
    let status = current_run(world, workspace).map(|run| run.status.to_string());
    call.parameter("search[name]")
        .is_none_or(|part| name.contains(&part.to_lowercase()))
        && call
            .parameter("search[wildcard-name]")
            .is_none_or(|pattern| wildcard(&pattern.to_lowercase(), &name))
        && call
            .list("search[tags]")
            .all(|tag| workspace.tags.contains(tag))
        && !call
            .list("search[exclude-tags]")
            .any(|tag| workspace.tags.contains(tag))
        && call.admits("filter[project][id]", &workspace.project)
        && call.admits("filter[current-run][status]", &status.unwrap_or_default())
}

fn wildcard(pattern: &str, name: &str) -> bool {
    let text = pattern.trim_matches('*');
    match (pattern.starts_with('*'), pattern.ends_with('*')) {
        (true, true) => name.contains(text),
        (true, false) => name.ends_with(text),
        (false, true) => name.starts_with(text),
        (false, false) => name == text,
    }
}

fn sort_key(world: &World, workspace: &Workspace, order: &str) -> String {
    let at = match order {
        "latest-change-at" => world
            .current_state(&workspace.id)
            .map(|state| state.created_at),
        "current-run.created-at" => current_run(world, workspace).map(|run| run.history[0].1),
        _ => return workspace.name().into(),
    };
    timestamp(at.unwrap_or(workspace.created_at))
}
