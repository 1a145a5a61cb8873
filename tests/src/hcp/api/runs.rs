//! Runs, their plans and their applies.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::document::{Call, Outcome, Refusal, Reply, Resource, found, permit, require};
use super::{blobs, organization, visible, workspace_views};
use crate::hcp::model::{
    Command, NewRun, Phase, Rights, Role, Run, RunStatus, Upload, World, link, sibling_id,
    timestamp,
};

const DEFAULT_MESSAGE: &str = "Queued manually via the Terraform Enterprise API";
const INCLUDES: &[&str] = &[
    "apply",
    "configuration_version",
    "configuration_version.ingress_attributes",
    "cost_estimate",
    "created_by",
    "plan",
    "task_stages",
    "workspace",
];

pub fn create(world: &mut World, call: &Call) -> Outcome {
    let mut asked = Option::<NewRun>::deserialize(call.attributes("runs")?)
        .map_err(|error| Refusal::new(422, &error.to_string()))?
        .unwrap_or_default();
    asked.refresh_only &= !world.options.quirks.no_refresh_only;
    let id = found(call.related("workspace"))?;
    let (workspace, rights) = visible(world, call, id)?;
    permit(if asked.is_destroy && !asked.plan_only {
        rights.apply
    } else {
        rights.plan
    })?;
    require(
        !(asked.is_destroy && asked.refresh_only),
        "refresh-only",
        "A destroy cannot be refresh-only",
    )?;
    let may_destroy = workspace.settings["allow-destroy-plan"] == true;
    require(
        !asked.is_destroy || may_destroy,
        "is-destroy",
        "Destroy plans are not allowed in this workspace",
    )?;
    let version_allowed =
        asked.terraform_version.as_deref().is_none_or(str::is_empty) || asked.plan_only;
    require(
        version_allowed,
        "terraform-version",
        "Terraform version can only be set for plan-only runs",
    )?;
    if workspace.settings["execution-mode"] == "local" {
        return Err(Refusal::new(
            422,
            "Runs are not allowed in a workspace with local execution mode",
        ));
    }
    let named = call.related("configuration-version");
    let upload = named.and_then(|id| world.find_upload(id)).cloned();
    let is_usable = |it: &Upload| it.workspace == id && it.configuration.is_some();
    require(
        upload.iter().all(is_usable),
        "configuration-version",
        "Configuration version is not uploaded",
    )?;
    let run = world
        .create_run(id, asked, &call.caller)
        .ok_or_else(|| Refusal::new(422, "Configuration version is missing"))?;
    let created = found(world.runs.get_mut(&run))?;
    created.named_configuration = named.map(Into::into);
    if let Some(upload) = upload {
        (created.configuration_version, created.configuration) =
            (upload.id, found(upload.configuration)?);
    }
    Ok(show(world, &world.runs[&run], rights).reply(201))
}

pub fn read(world: &World, call: &Call, id: &str) -> Outcome {
    let (run, rights) = visible_run(world, call, id)?;
    Ok(show(world, run, rights).reply_with(200, sideload(world, call, &[(run, rights)])?))
}

pub fn list(world: &World, call: &Call, workspace: &str) -> Outcome {
    listing(world, call, &visible(world, call, workspace)?.0.runs, true)
}

pub fn list_organization(world: &World, call: &Call, name: &str) -> Outcome {
    permit(!world.options.older_enterprise && !world.options.quirks.few_routes)?;
    listing(world, call, &organization(world, call, name)?.runs, false)
}

pub fn act(world: &mut World, call: &Call, id: &str, action: &str) -> Outcome {
    let (run, rights) = visible_run(world, call, id)?;
    permit(rights.apply)?;
    let command = match action {
        "apply" => Command::Apply,
        "discard" => Command::Discard,
        "cancel" => Command::Cancel,
        _ => return Err(Refusal::bare(404)),
    };
    if !run.allows(command) {
        let detail = format!("Transition not allowed: the run is {}", run.status);
        return Err(Refusal::new(409, &detail));
    }
    world.accept(id, command);
    found(world.runs.get_mut(id))?.commands.push(action.into());
    Ok(Reply::empty(202))
}

pub fn read_phase(world: &World, call: &Call, id: &str, phase: Phase) -> Outcome {
    let (run, _) = visible_run(world, call, &sibling_id("run", id))?;
    permit(id == phase_id(run, phase))?;
    Ok(show_phase(world, run, phase).reply(200))
}

pub fn read_cost_estimate(world: &World, call: &Call, id: &str) -> Outcome {
    let (run, _) = visible_run(world, call, &sibling_id("run", id))?;
    let attributes = match found(run.script.cost)? {
        _ if !run.planned => json!({"status": "pending"}),
        Err(message) => json!({"status": "errored", "error-message": message}),
        Ok((prior, proposed)) => json!({
            "status": "finished",
            "error-message": null,
            "prior-monthly-cost": prior.to_string(),
            "proposed-monthly-cost": proposed.to_string(),
            "delta-monthly-cost": (proposed - prior).to_string(),
        }),
    };
    Ok(Resource::new("cost-estimates", id, attributes, json!({})).reply(200))
}

pub fn policy_checks(world: &World, call: &Call, id: &str) -> Outcome {
    let (run, _) = visible_run(world, call, id)?;
    let failed = (run.script.hard_fails_policy && run.planned).then(|| sibling_id("polchk", id));
    let attributes = json!({"status": "hard_failed", "scope": "organization"});
    Ok(call
        .page(failed)
        .reply(|id| Resource::new("policy-checks", &id, attributes.clone(), json!({}))))
}

pub fn json_plan(world: &World, call: &Call, id: &str, is_redacted: bool) -> Outcome {
    let (run, rights) = visible_run(world, call, &sibling_id("run", id))?;
    permit((rights.admin || is_redacted) && call.caller.role != Role::Organization)?;
    let kind = if is_redacted { "redacted-plan" } else { "plan" };
    Ok(if run.planned {
        Reply::redirect(blobs::url(world, kind, &run.id))
    } else {
        Reply::empty(204)
    })
}

pub fn errored_state(world: &World, call: &Call, id: &str) -> Outcome {
    let (run, rights) = visible_run(world, call, &sibling_id("run", id))?;
    permit(rights.read_state && run.errored_state.is_some())?;
    Ok(Reply::redirect(blobs::url(world, "errored-state", &run.id)))
}

pub fn show(world: &World, run: &Run, rights: Rights) -> Resource {
    let asked = &run.asked;
    let timestamps = run.history.iter().map(|(status, at)| {
        let name = match status {
            RunStatus::Pending => "plan-queueable".into(),
            other => other.to_string().replace('_', "-"),
        };
        (
            format!("{name}-at"),
            at.strftime("%Y-%m-%dT%H:%M:%S+00:00").to_string().into(),
        )
    });
    let workspace_version = &world.workspaces[&run.workspace].settings["terraform-version"];
    let mut attributes = json!({
        "status": run.status,
        "status-timestamps": timestamps.collect::<Map<_, _>>(),
        "created-at": timestamp(run.history[0].1),
        "message": if world.options.quirks.no_run_messages { "" } else { message(run) },
        "source": source(run),
        "trigger-reason": if run.triggered { "run-trigger" } else { "manual" },
        "has-changes": run.has_changes,
        "auto-apply": run.auto_apply,
        "is-destroy": asked.is_destroy,
        "plan-only": asked.plan_only,
        "save-plan": asked.save_plan,
        "refresh": asked.refresh.unwrap_or(true),
        "refresh-only": asked.refresh_only,
        "allow-empty-apply": asked.allow_empty_apply,
        "target-addrs": asked.target_addrs,
        "replace-addrs": asked.replace_addrs,
        "invoke-action-addrs": asked.invoke_action_addrs,
        "terraform-version": asked.terraform_version.as_deref().filter(|v| !v.is_empty()).or(workspace_version.as_str()),
    });
    attributes["actions"] = json!({
        "is-confirmable": run.allows(Command::Apply),
        "is-discardable": run.allows(Command::Discard),
        "is-cancelable": run.allows(Command::Cancel),
    });
    attributes["permissions"] = json!({
        "can-apply": rights.apply,
        "can-cancel": rights.apply,
        "can-discard": rights.apply,
    });
    let mut relationships = json!({
        "workspace": link("workspaces", Some(&run.workspace)),
        "plan": link("plans", Some(&phase_id(run, Phase::Plan))),
        "apply": link("applies", Some(&phase_id(run, Phase::Apply))),
        "configuration-version": link("configuration-versions", Some(&run.configuration_version)),
        "created-by": link("users", Some(&run.creator)),
    });
    if run.script.cost.is_some() {
        relationships["cost-estimate"] = link("cost-estimates", Some(&sibling_id("ce", &run.id)));
    }
    Resource::new("runs", &run.id, attributes, relationships)
}

/// What one `include` value adds for a run.
pub fn related(world: &World, run: &Run, rights: Rights, include: &str) -> Option<Resource> {
    Some(match include.split('.').next()? {
        "plan" | "apply" if world.options.quirks.few_routes => return None,
        "plan" => show_phase(world, run, Phase::Plan),
        "apply" => show_phase(world, run, Phase::Apply),
        "workspace" => workspace_views::show(world, &world.workspaces[&run.workspace], rights),
        "created_by" => show_user(&run.creator),
        "configuration_version" => show_configuration(&run.configuration_version),
        _ => return None,
    })
}

pub fn show_user(id: &str) -> Resource {
    Resource::new("users", id, json!({"username": id}), json!({}))
}

pub fn show_configuration(id: &str) -> Resource {
    let attributes = json!({"status": "uploaded", "source": "tfe-api", "speculative": false});
    Resource::new("configuration-versions", id, attributes, json!({}))
}

/// The status of a run's plan or apply.
pub fn phase_status(run: &Run, phase: Phase) -> &'static str {
    let (queued, running, finished) = match phase {
        Phase::Apply => (
            RunStatus::ApplyQueued,
            RunStatus::Applying,
            run.status == RunStatus::Applied,
        ),
        _ => (RunStatus::PlanQueued, RunStatus::Planning, run.planned),
    };
    let started = run.entered(running).is_some();
    match run.status {
        _ if finished => "finished",
        status if status == queued => "queued",
        status if status == running => "running",
        RunStatus::Errored if started => "errored",
        RunStatus::Canceled if started => "canceled",
        status if status.is_final() => "unreachable",
        _ => "pending",
    }
}

fn phase_id(run: &Run, phase: Phase) -> String {
    sibling_id(
        if phase == Phase::Apply {
            "apply"
        } else {
            "plan"
        },
        &run.id,
    )
}

fn show_phase(world: &World, run: &Run, phase: Phase) -> Resource {
    let status = phase_status(run, phase);
    let count = |step| {
        let changes = run
            .changes
            .iter()
            .filter(|change| change.action.steps().contains(&step));
        (status == "finished").then(|| changes.count())
    };
    let (kind, log) = if phase == Phase::Apply {
        ("applies", "apply-log")
    } else {
        ("plans", "plan-log")
    };
    let mut attributes = json!({
        "status": status,
        "resource-additions": count("create"),
        "resource-changes": count("update"),
        "resource-destructions": count("delete"),
        "resource-imports": count("import"),
        "log-read-url": blobs::url(world, log, &run.id),
    });
    if phase == Phase::Plan {
        attributes["has-changes"] = run.has_changes.into();
    }
    Resource::new(
        kind,
        &phase_id(run, phase),
        attributes,
        Value::Object(Map::new()),
    )
}

fn visible_run<'w>(world: &'w World, call: &Call, id: &str) -> Outcome<(&'w Run, Rights)> {
    let run = found(world.runs.get(id))?;
    Ok((run, visible(world, call, &run.workspace)?.1))
}

fn sideload(world: &World, call: &Call, runs: &[(&Run, Rights)]) -> Outcome<Vec<Resource>> {
    let includes = call.includes(|name| INCLUDES.contains(&name))?;
    let all = includes.iter().flat_map(|include| {
        runs.iter()
            .filter_map(|(run, rights)| related(world, run, *rights, include))
    });
    Ok(all.collect())
}

fn listing(world: &World, call: &Call, oldest_first: &[String], with_totals: bool) -> Outcome {
    let runs = oldest_first
        .iter()
        .rev()
        .filter_map(|id| visible_run(world, call, id).ok());
    let mut page = call.page(runs.filter(|(run, _)| matches(world, call, run)));
    if let Some(pagination) = page.meta["pagination"].as_object_mut() {
        pagination.retain(|key, _| with_totals || !key.starts_with("total-"));
    }
    let included = sideload(world, call, &page.items)?;
    Ok(page.reply_with(included, |(run, rights)| show(world, run, rights)))
}

fn matches(world: &World, call: &Call, run: &Run) -> bool {
    let in_group = |group| match group {
        "final" => run.status.is_final(),
        "non_final" => !run.status.is_final(),
        "discardable" => run.allows(Command::Discard),
        _ => false,
    };
    let found_by = |text: &str| {
        run.id == text
            || !world.options.quirks.no_run_messages
                && message(run).to_lowercase().contains(&text.to_lowercase())
    };
    let workspace = &world.workspaces[&run.workspace];
    let catalog = &world.organizations[&workspace.organization].catalog;
    let pool = workspace.agent_pool.as_ref().and_then(|id| catalog.get(id));
    (!run.asked.plan_only || call.parameter("filter[operation]").is_some())
        && call.admits("filter[operation]", operation(&run.asked))
        && call.admits("filter[status]", &run.status.to_string())
        && call.admits("filter[source]", source(run))
        && call.admits("filter[workspace_names]", workspace.name())
        && call.admits(
            "filter[agent_pool_names]",
            pool.map_or("", |it| it.text("name")),
        )
        && call.parameter("filter[status_group]").is_none_or(in_group)
        && match call.parameter("search[user]") {
            Some(user) => run.creator.contains(user),
            None => call.parameter("search[basic]").is_none_or(found_by),
        }
}

fn operation(asked: &NewRun) -> &'static str {
    [
        (asked.plan_only, "plan_only"),
        (asked.save_plan, "save_plan"),
        (asked.is_destroy, "destroy"),
        (asked.refresh_only, "refresh_only"),
        (asked.allow_empty_apply, "empty_apply"),
    ]
    .into_iter()
    .find_map(|(applies, name)| applies.then_some(name))
    .unwrap_or("plan_and_apply")
}

fn message(run: &Run) -> &str {
    run.asked.message.as_deref().unwrap_or(DEFAULT_MESSAGE)
}

fn source(run: &Run) -> &'static str {
    match (run.triggered, run.by_hand) {
        (true, _) => "tfe-run-trigger",
        (_, true) => "tfe-ui",
        _ => "tfe-api",
    }
}
