//! Creating a workspace and changing its settings.

use serde_json::{Value, json};

use super::document::{Call, Outcome, Refusal, found, overlay, permit, require};
use super::{organization, permitted, workspace_views};
use crate::hcp::model::{Organization, Workspace, World};

const NEWEST_TERRAFORM: &str = "1.15.5";

pub fn create(world: &mut World, call: &Call, name: &str) -> Outcome {
    let id = world.new_id("ws");
    let organization = organization(world, call, name)?;
    permit(call.caller.manages_organization())?;
    let mut workspace = Workspace {
        id: id.clone(),
        organization: name.into(),
        settings: defaults(),
        project: organization.default_project.clone(),
        created_at: world.now,
        updated_at: world.now,
        ..Workspace::default()
    };
    let wanted = call.attributes("workspaces")?["name"]
        .as_str()
        .unwrap_or_default();
    if world.options.quirks.few_routes && organization.workspace_names.contains_key(wanted) {
        return Err(Refusal::new(409, "resource already exists"));
    }
    edit(&mut workspace, organization, call)?;
    for only_at_creation in ["source-name", "source-url"] {
        workspace.settings[only_at_creation] =
            call.attributes("workspaces")?[only_at_creation].clone();
    }
    world.save_workspace(workspace);
    if let Some(configuration) = world.options.configuration.clone() {
        world.upload(&id, configuration);
    }
    workspace_views::read(world, call, &id, 201)
}

pub fn update(world: &mut World, call: &Call, id: &str) -> Outcome {
    let old = permitted(world, call, id, |rights| rights.admin)?;
    let mut new = old.clone();
    edit(&mut new, &world.organizations[&old.organization], call)?;
    for only_at_creation in ["source-name", "source-url"] {
        new.settings[only_at_creation] = old.settings[only_at_creation].clone();
    }
    // Detaching VCS is known not to move `updated-at`.
    let mut before = old.settings.clone();
    if new.settings["vcs-repo"].is_null() {
        before["vcs-repo"] = Value::Null;
    }
    if (&before, &old.project, &old.agent_pool) != (&new.settings, &new.project, &new.agent_pool) {
        new.updated_at = world.now;
    }
    world.save_workspace(new);
    workspace_views::read(world, call, id, 200)
}

fn defaults() -> Value {
    json!({
        "name": "",
        "description": null,
        "allow-destroy-plan": true,
        "assessments-enabled": false,
        "auto-apply": false,
        "auto-apply-run-trigger": false,
        "execution-mode": "remote",
        "file-triggers-enabled": true,
        "global-remote-state": false,
        "hyok-enabled": false,
        "project-remote-state": false,
        "queue-all-runs": false,
        "speculative-enabled": true,
        "structured-run-output-enabled": true,
        "terraform-version": NEWEST_TERRAFORM,
        "trigger-patterns": [],
        "trigger-prefixes": [],
        "vcs-repo": null,
        "working-directory": null,
    })
}

fn edit(workspace: &mut Workspace, organization: &Organization, call: &Call) -> Outcome<()> {
    let mut sent = call.attributes("workspaces")?.clone();
    let vcs = sent
        .as_object_mut()
        .and_then(|sent| sent.remove("vcs-repo"));
    let settings = &mut workspace.settings;
    overlay(settings, &sent)?;
    if let Some(vcs) = vcs {
        settings["vcs-repo"] = vcs_repo(&settings["vcs-repo"], &vcs)?;
    }
    if settings["terraform-version"]
        .as_str()
        .is_none_or(str::is_empty)
    {
        settings["terraform-version"] = NEWEST_TERRAFORM.into();
    }
    require(
        settings["trigger-patterns"] == json!([]) || settings["trigger-prefixes"] == json!([]),
        "trigger-patterns",
        "Trigger patterns cannot be used together with trigger prefixes",
    )?;
    require(
        settings["global-remote-state"] == false || settings["project-remote-state"] == false,
        "project-remote-state",
        "State cannot be shared both globally and with the project",
    )?;
    if let Some(project) = call.related("project") {
        workspace.project = found(organization.get("projects", project))?.id.clone();
    }
    set_agent_pool(
        workspace,
        organization,
        sent["agent-pool-id"].as_str().filter(|id| !id.is_empty()),
    )?;

    let name = workspace.name();
    let legal = name
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    require(
        legal && !name.is_empty(),
        "name",
        "Name can only include letters, numbers, -, and _",
    )?;
    let holder = organization.workspace_names.get(name);
    require(
        holder.is_none_or(|holder| *holder == workspace.id),
        "name",
        "Name has already been taken",
    )
}

fn set_agent_pool(
    workspace: &mut Workspace,
    organization: &Organization,
    sent: Option<&str>,
) -> Outcome<()> {
    match workspace.settings["execution-mode"].as_str() {
        Some("agent") => {
            let pool = sent
                .or(workspace.agent_pool.as_deref())
                .and_then(|id| organization.get("agent-pools", id));
            workspace.agent_pool = pool.map(|pool| pool.id.clone());
            let entitled = organization.is_entitled_to(Some("agents"));
            require(
                pool.is_some() && entitled,
                "agent-pool-id",
                "Agent execution mode needs an agent pool",
            )
        }
        Some("remote" | "local") => {
            workspace.agent_pool = None;
            require(
                sent.is_none(),
                "agent-pool-id",
                "An agent pool needs agent execution mode",
            )
        }
        _ => require(
            false,
            "execution-mode",
            "Execution mode is not included in the list",
        ),
    }
}

fn vcs_repo(old: &Value, sent: &Value) -> Outcome<Value> {
    if sent.is_null() {
        return Ok(Value::Null);
    }
    let mut repo = json!({
        "identifier": null, "branch": "", "oauth-token-id": null,
        "github-app-installation-id": null, "ingress-submodules": false, "tags-regex": null,
    });
    overlay(&mut repo, old)?;
    overlay(&mut repo, sent)?;
    let has = |name: &str| repo[name].as_str().is_some_and(|text| !text.is_empty());
    let complete =
        has("identifier") && (has("oauth-token-id") || has("github-app-installation-id"));
    require(
        complete,
        "vcs-repo",
        "A repository needs an identifier and a VCS connection",
    )?;
    Ok(repo)
}
