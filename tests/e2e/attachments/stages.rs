//! One workspace's life with every kind of attachment: what is asked, and what must come of it.

use runwarden_tests::hcp::Hcp;
use runwarden_tests::prelude::*;
use serde_json::Value;

/// The ids of two of everything, named `…-a` and `…-b`.
pub struct Catalog {
    pub keys: [String; 2],
    pub sets: [String; 2],
    pub teams: [String; 2],
    tasks: [String; 2],
    pools: [String; 2],
    projects: [String; 2],
    others: [String; 2],
    /// A variable set that no spec names.
    foreign_set: String,
}

pub struct Stage {
    pub name: &'static str,
    pub manifest: Json,
    /// What a person does once the manifest has been carried out.
    pub by_hand: fn(&Hcp, &Catalog) -> Result<()>,
    /// Parts of [`Hcp::snapshot`].
    pub remote: Value,
}

impl Catalog {
    pub fn add_to(hcp: &Hcp) -> Result<Self> {
        let two = |kind, add: fn(&Hcp, &str) -> String| {
            ["a", "b"].map(|which| add(hcp, &format!("{kind}-{which}")))
        };
        hcp.add_global_variable_set("everywhere");
        hcp.add_member("a+ops@example.com");
        hcp.add_member("b@example.com");
        Ok(Self {
            keys: two("key", Hcp::add_ssh_key),
            sets: two("set", Hcp::add_variable_set),
            teams: two("team", Hcp::add_team),
            tasks: two("task", Hcp::add_run_task),
            pools: two("pool", Hcp::add_agent_pool),
            projects: two("project", Hcp::add_project),
            others: [
                hcp.create_workspace("other-a")?,
                hcp.create_workspace("other-b")?,
            ],
            foreign_set: hcp.add_variable_set("foreign"),
        })
    }
}

pub fn stages(catalog: &Catalog) -> [Stage; 4] {
    let stage = |name, (spec, remote), by_hand| Stage {
        name,
        manifest: workspace("demo").with_spec(spec),
        by_hand,
        remote,
    };
    let (spec, mut repaired) = changed(catalog);
    repaired["variable-sets"] = json!(["foreign", "set-b"]);
    let nothing: fn(&Hcp, &Catalog) -> Result<()> = |_, _| Ok(());
    [
        stage("created", created(), nothing),
        stage("changed", changed(catalog), nothing),
        stage("repaired", (spec, repaired), meddle),
        stage("emptied", emptied(), nothing),
    ]
}

/// Everything by name.
fn created() -> (Value, Value) {
    let spec = json!({
        "project": {"name": "project-a"},
        "executionMode": "agent",
        "agentPool": {"name": "pool-a"},
        "sshKey": {"name": "key-a"},
        "tags": ["env:prod", "old"],
        "versionControl": {"repository": "acme/network", "oAuthTokenID": "ot-1", "branch": "main"},
        "terraformVariables": [
            {"name": "size", "value": "1"},
            {"name": "zones", "value": "[1]", "hcl": true, "description": "Where"},
            {"name": "unveiled", "value": "x", "sensitive": true},
        ],
        "environmentVariables": [
            {"name": "size", "value": "large"},
            {"name": "PASSWORD", "value": "first", "sensitive": true},
        ],
        "variableSets": [{"name": "set-a"}, {"name": "everywhere"}],
        "remoteStateSharing": {"workspaces": [{"name": "other-a"}]},
        "runTriggers": [{"name": "other-a"}],
        "runTasks": [{"name": "task-a"}],
        "teamAccess": [{"team": {"name": "team-a"}, "access": "write"}],
        "notifications": [
            {"name": "hook", "type": "generic", "url": "https://hook.invalid/1", "token": "t1"},
            {"name": "mail", "type": "email", "emailUsers": ["a+ops@example.com"], "triggers": ["run:errored"]},
            {"name": "chat", "type": "slack", "url": "https://chat.invalid", "enabled": false},
        ],
    });
    let remote = json!({
        "project": "project-a",
        "agent-pool": "pool-a",
        "ssh-key": "key-a",
        "tags": ["env:prod", "old"],
        "variables": {
            "terraform/size": {"value": "1", "hcl": false, "sensitive": false},
            "terraform/zones": {"value": "[1]", "hcl": true, "description": "Where"},
            "terraform/unveiled": {"value": "x", "sensitive": true},
            "env/size": {"value": "large"},
            "env/PASSWORD": {"value": "first", "sensitive": true},
        },
        "variable-sets": ["set-a"],
        "state-consumers": ["other-a"],
        "run-triggers": ["other-a"],
        "run-tasks": {"task-a": {"enforcement-level": "advisory", "stages": ["post_plan"]}},
        "team-access": {"team-a": {"access": "write"}},
        "notifications": {
            "hook": {"url": "https://hook.invalid/1", "token": "t1", "enabled": true},
            "mail": {"users": ["a+ops@example.com"], "triggers": ["run:errored"]},
            "chat": {"destination-type": "slack", "enabled": false},
        },
    });
    (spec, remote)
}

/// Everything by id.
fn changed(catalog: &Catalog) -> (Value, Value) {
    let spec = json!({
        "project": {"id": catalog.projects[1]},
        "executionMode": "agent",
        "agentPool": {"id": catalog.pools[1]},
        "sshKey": {"id": catalog.keys[1]},
        "tags": ["env:prod", "new"],
        "applyMethod": "auto",
        "description": "Changed",
        "terraformVariables": [
            {"name": "size", "value": "2", "sensitive": true},
            {"name": "zones", "value": "[1]"},
            {"name": "unveiled", "value": "x"},
        ],
        "environmentVariables": [{"name": "PASSWORD", "value": "second", "sensitive": true}],
        "variableSets": [{"id": catalog.sets[1]}],
        "remoteStateSharing": {"workspaces": [{"id": catalog.others[1]}]},
        "runTriggers": [{"id": catalog.others[1]}],
        "runTasks": [{"id": catalog.tasks[0], "enforcementLevel": "mandatory", "stage": "pre_apply"}],
        "teamAccess": [{
            "team": {"id": catalog.teams[0]},
            "access": "custom",
            "custom": {"runs": "plan", "stateVersions": "read-outputs", "runTasks": true},
        }],
        "notifications": [
            {"name": "hook", "type": "generic", "url": "https://hook.invalid/1", "token": "t2"},
            {"name": "mail", "type": "email", "emailUsers": ["b@example.com"], "triggers": ["run:errored", "run:created"]},
            {"name": "chat", "type": "microsoft-teams", "url": "https://chat.invalid"},
        ],
    });
    let remote = json!({
        "project": "project-b",
        "agent-pool": "pool-b",
        "ssh-key": "key-b",
        "tags": ["env:prod", "new"],
        "variables": {
            "terraform/size": {"value": "2", "sensitive": true},
            "terraform/zones": {"value": "[1]", "hcl": false, "description": null},
            "terraform/unveiled": {"value": "x", "sensitive": false},
            "env/PASSWORD": {"value": "second", "sensitive": true},
        },
        "variable-sets": ["set-b"],
        "state-consumers": ["other-b"],
        "run-triggers": ["other-b"],
        "run-tasks": {"task-a": {"enforcement-level": "mandatory", "stages": ["pre_apply"]}},
        "team-access": {"team-a": {
            "access": "custom", "runs": "plan", "variables": "none", "state-versions": "read-outputs",
            "sentinel-mocks": "none", "run-tasks": true, "workspace-locking": false,
        }},
        "notifications": {
            "hook": {"token": "t2"},
            "mail": {"users": ["b@example.com"], "triggers": ["run:created", "run:errored"]},
            "chat": {"destination-type": "microsoft-teams", "enabled": true},
        },
    });
    (spec, remote)
}

/// State consumers, and sets that others attached, are not the object's to remove.
fn emptied() -> (Value, Value) {
    let remote = json!({
        "project": "Default Project",
        "agent-pool": null,
        "ssh-key": null,
        "tags": [],
        "variables": {},
        "variable-sets": ["foreign"],
        "state-consumers": ["other-b"],
        "run-triggers": [],
        "run-tasks": {},
        "team-access": {},
        "notifications": {},
    });
    (json!({}), remote)
}

/// Edits, removes or adds to every kind of attachment.
fn meddle(hcp: &Hcp, catalog: &Catalog) -> Result<()> {
    let demo = hcp.workspace("demo").expect("the workspace exists");
    for record in &demo.attached {
        let edit = |path: String, attributes: Value| {
            let body = json!({"data": {"type": record.kind, "attributes": attributes}});
            hcp.call("PATCH", &format!("{path}/{}", record.id), body)
        };
        match (record.kind, record.text("key"), record.text("name")) {
            ("run-triggers", ..) | (_, "zones", _) | (_, _, "chat") => hcp.detach(&record.id)?,
            ("team-workspaces", ..) => {
                _ = edit("/team-workspaces".into(), json!({"runs": "apply"}))?
            }
            ("workspace-tasks", ..) => {
                let tasks = format!("/workspaces/{}/tasks", demo.id);
                edit(tasks, json!({"enforcement-level": "advisory"}))?;
            }
            (_, _, "mail") => _ = edit(format!("/{}", record.kind), json!({"triggers": []}))?,
            _ => {}
        }
    }
    hcp.set_variable("demo", "env", "PASSWORD", "meddled")?;
    hcp.set_variable("demo", "terraform", "unveiled", "meddled")?;
    hcp.set_variable("demo", "terraform", "stray", "1")?;
    hcp.set_tag("demo", "new", false)?;
    hcp.set_tag("demo", "stray", true)?;
    hcp.set_variable_set("demo", &catalog.sets[1], false)?;
    hcp.set_variable_set("demo", &catalog.foreign_set, true)?;
    hcp.set_consumer("demo", "other-b", false)?;
    hcp.set_consumer("demo", "other-a", true)?;
    hcp.add_run_trigger("demo", "other-a")?;
    hcp.attach_run_task("demo", &catalog.tasks[1], "advisory")?;
    hcp.grant("demo", &catalog.teams[1], "admin")?;
    let stray = json!({"name": "stray", "destination-type": "email"});
    hcp.add_notification("demo", stray)?;
    hcp.set_ssh_key("demo", None)?;
    let pool = json!({"execution-mode": "agent", "agent-pool-id": catalog.pools[0]});
    hcp.update_workspace("demo", pool)?;
    hcp.set_project("demo", &catalog.projects[0])
}
