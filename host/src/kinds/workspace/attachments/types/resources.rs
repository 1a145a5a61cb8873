//! Links that are resources of their own: run triggers, run tasks and team access.

use serde_json::{Value, json};

use super::links::links;
use crate::api::workspace::{RunTask, TeamAccess};
use crate::hcp::attachments::{Found, Wanted, Write};
use crate::hcp::client::{Request, link};
use crate::hcp::names::Catalog;
use crate::kinds::workspace::attachments::definition::{
    AttachmentType, OrganizationListing, Parent, Rules, Source,
};

pub const RUN_TRIGGERS: AttachmentType = AttachmentType {
    name: "runTriggers",
    needs: "a token with admin access to this workspace and read access to the source",
    wanted: |spec, _| links(Catalog::Workspaces, &spec.run_triggers),
    source: Source::Listed {
        request: |workspace| {
            Request::get(&["workspaces", workspace, "run-triggers"])
                .query("filter[run-trigger][type]", "inbound")
        },
        read: |_, entry| Found::keyed_by(entry, "sourceable"),
    },
    request: |workspace, write| match write {
        // With no attributes, a trigger never needs an update.
        Write::Create(wanted) | Write::Update(_, wanted) => {
            let relationships = json!({"sourceable": link("workspaces", &wanted.key)});
            Request::post(&["workspaces", workspace, "run-triggers"])
                .body(json!({"data": {"type": "run-triggers", "relationships": relationships}}))
        }
        Write::Remove(found) => Request::delete(&["run-triggers", &found.id]),
    },
    rules: Rules {
        capacity: 20,
        ..Rules::DEFAULT
    },
};

pub const RUN_TASKS: AttachmentType = AttachmentType {
    name: "runTasks",
    needs: "a plan that includes run tasks, which older Terraform Enterprise lacks, and a token that may manage the workspace's tasks",
    wanted: |spec, _| spec.run_tasks.iter().map(task).collect(),
    source: Source::Listed {
        request: |workspace| Request::get(&["workspaces", workspace, "tasks"]),
        read: |_, entry| Found::keyed_by(entry, "task"),
    },
    request: |workspace, write| match write {
        Write::Create(wanted) => {
            let mut body = task_body(wanted, STAGES);
            body["data"]["relationships"] = json!({"task": link("tasks", &wanted.key)});
            Request::post(&["workspaces", workspace, "tasks"]).body(body)
        }
        Write::Update(found, wanted) => {
            let request = Request::patch(&["workspaces", workspace, "tasks", &found.id]);
            let is_newer = found.attributes.contains_key(STAGES);
            let body = task_body(wanted, if is_newer { STAGE } else { STAGES });
            request.body(body).repeatable()
        }
        Write::Remove(found) => Request::delete(&["workspaces", workspace, "tasks", &found.id]),
    },
    rules: Rules {
        // A run must not start without a task that the spec makes mandatory.
        blocks_runs: |tasks| {
            let mut levels = tasks.iter().flat_map(|task| task.attributes.get(LEVEL));
            levels.any(|level| level == "mandatory")
        },
        organization_listing: Some(OrganizationListing {
            request: |organization| {
                Request::get(&["organizations", organization, "tasks"])
                    .query("include", "workspace_tasks")
            },
            relationship: "workspace-tasks",
            parent: Parent::Other,
        }),
        ..Rules::DEFAULT
    },
};

pub const TEAM_ACCESS: AttachmentType = AttachmentType {
    name: "teamAccess",
    needs: "a plan that includes teams, and a token with admin access to the workspace",
    wanted: |spec, _| spec.team_access.iter().map(grant).collect(),
    source: Source::Listed {
        request: |workspace| {
            Request::get(&["team-workspaces"]).query("filter[workspace][id]", workspace)
        },
        read: |_, entry| Found::keyed_by(entry, "team"),
    },
    request: |workspace, write| match write {
        Write::Create(wanted) => {
            let mut body = wanted.body("team-workspaces");
            body["data"]["relationships"] = json!({
                "team": link("teams", &wanted.key),
                "workspace": link("workspaces", workspace),
            });
            Request::post(&["team-workspaces"]).body(body)
        }
        Write::Update(found, wanted) => {
            let request = Request::patch(&["team-workspaces", &found.id]);
            request.body(wanted.body("team-workspaces")).repeatable()
        }
        Write::Remove(found) => Request::delete(&["team-workspaces", &found.id]),
    },
    rules: Rules {
        is_team_access: true,
        ..Rules::DEFAULT
    },
};

const LEVEL: &str = "enforcement-level";

const STAGE: &str = "stage";
const STAGES: &str = "stages";

/// A request may have only one of the two. Every server knows `stage`, but only `stages` takes a
/// task out of its other stages.
fn task_body(wanted: &Wanted, left_out: &str) -> Value {
    let mut wanted = wanted.clone();
    wanted.attributes.remove(left_out);
    wanted.body("workspace-tasks")
}

fn task(task: &RunTask) -> Wanted {
    let attributes =
        json!({LEVEL: task.enforcement_level, STAGE: task.stage, STAGES: [task.stage]});
    Wanted::link(Catalog::RunTasks, &task.task, attributes)
}

/// Any other level implies the single permissions, which must then be neither sent nor compared.
fn grant(grant: &TeamAccess) -> Wanted {
    let attributes = if grant.access == "custom" {
        let custom = grant.custom.clone().unwrap_or_default();
        json!({
            "access": grant.access,
            "runs": custom.runs,
            "variables": custom.variables,
            "state-versions": custom.state_versions,
            "sentinel-mocks": custom.sentinel,
            "run-tasks": custom.run_tasks.unwrap_or_default(),
            "workspace-locking": custom.workspace_locking,
        })
    } else {
        json!({"access": grant.access})
    };
    Wanted::link(Catalog::Teams, &grant.team, attributes)
}
