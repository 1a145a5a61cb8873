//! The rules of each kind of record that is attached to a workspace.

use serde_json::{Value, json};

use super::document::{Call, Outcome, Refusal, found, overlay, require};
use super::visible;
use crate::hcp::model::{Organization, Record, Rights, Workspace, World, link, links};

pub struct Kind {
    /// The JSON:API type.
    pub name: &'static str,
    pub prefix: &'static str,
    /// The relationship that points at the workspace.
    pub home: &'static str,
    pub entitlement: Option<&'static str>,
    pub limit: usize,
    /// The status of a successful create.
    pub created: u16,
    pub may_read: fn(Rights) -> bool,
    pub may_write: fn(Rights) -> bool,
    pub defaults: fn() -> Value,
    /// Validates a record after the request's attributes are merged into it, and fills in the rest.
    pub complete: fn(&Draft, &mut Record) -> Outcome<()>,
}

/// The circumstances of a create or an update.
pub struct Draft<'a> {
    pub world: &'a World,
    pub workspace: &'a Workspace,
    pub call: &'a Call,
    pub sent: &'a Value,
    pub old: Option<&'a Record>,
    /// A value that no earlier save has had.
    pub version: String,
}

pub const VARIABLES: Kind = Kind {
    name: "vars",
    prefix: "var",
    home: "configurable",
    entitlement: None,
    limit: usize::MAX,
    created: 201,
    may_read: |rights| rights.read_variables,
    may_write: |rights| rights.write_variables,
    defaults: || json!({"key": "", "value": "", "description": null, "category": "", "hcl": false, "sensitive": false}),
    complete: variable,
};

pub const TEAM_ACCESS: Kind = Kind {
    name: "team-workspaces",
    prefix: "tws",
    home: "workspace",
    entitlement: Some("teams"),
    limit: usize::MAX,
    created: 200,
    may_read: |_| true,
    may_write: |rights| rights.admin,
    defaults: || {
        json!({
            "access": "", "runs": "read", "variables": "none", "state-versions": "none",
            "sentinel-mocks": "none", "workspace-locking": false, "run-tasks": false,
        })
    },
    complete: team_access,
};

pub const NOTIFICATIONS: Kind = Kind {
    name: "notification-configurations",
    prefix: "nc",
    home: "subscribable",
    entitlement: None,
    limit: 20,
    created: 201,
    may_read: |rights| rights.admin,
    may_write: |rights| rights.admin,
    defaults: || {
        json!({
            "name": "", "destination-type": "", "enabled": false, "url": null, "token": null,
            "triggers": [], "email-addresses": [],
        })
    },
    complete: notification,
};

pub const RUN_TASKS: Kind = Kind {
    name: "workspace-tasks",
    prefix: "wstask",
    home: "workspace",
    entitlement: Some("run-tasks"),
    limit: usize::MAX,
    created: 201,
    may_read: |_| true,
    may_write: |rights| rights.run_tasks,
    defaults: || json!({"enforcement-level": "", "stage": "post_plan", "stages": ["post_plan"]}),
    complete: run_task,
};

pub const RUN_TRIGGERS: Kind = Kind {
    name: "run-triggers",
    prefix: "rt",
    home: "workspace",
    entitlement: None,
    limit: 20,
    created: 201,
    may_read: |_| true,
    may_write: |rights| rights.admin,
    defaults: || json!({}),
    complete: run_trigger,
};

const TRIGGERS: &[&str] = &[
    "assessment:check_failure",
    "assessment:drifted",
    "assessment:failed",
    "run:applying",
    "run:completed",
    "run:created",
    "run:errored",
    "run:needs_attention",
    "run:planning",
    "workspace:auto_destroy_reminder",
    "workspace:auto_destroy_run_results",
];

impl Draft<'_> {
    fn organization(&self) -> &Organization {
        &self.world.organizations[&self.workspace.organization]
    }

    fn require_unique(
        &self,
        record: &Record,
        attribute: &str,
        same: impl Fn(&Record) -> bool,
    ) -> Outcome<()> {
        let taken = self
            .workspace
            .all(record.kind)
            .any(|other| other.id != record.id && same(other));
        require(
            !taken,
            attribute,
            &format!("The {attribute} has already been taken"),
        )
    }

    /// At creation, links the record to something of the organization's, at most once.
    fn link_to_catalog(&self, record: &mut Record, relationship: &str, kind: &str) -> Outcome<()> {
        if self.old.is_some() {
            return Ok(());
        }
        let id = &found(
            self.organization()
                .get(kind, found(self.call.related(relationship))?),
        )?
        .id;
        record.relationships[relationship] = link(kind, Some(id));
        self.require_unique(record, relationship, |other| {
            other.related(relationship) == id
        })
    }
}

/// Requires an attribute, or each of its items, to be among the allowed values.
fn one_of(record: &Record, attribute: &str, allowed: &[&str]) -> Outcome<()> {
    let value = &record.attributes[attribute];
    let values = value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice);
    let valid = values
        .iter()
        .all(|value| allowed.iter().any(|allowed| value == allowed));
    require(
        valid,
        attribute,
        &format!("The {attribute} is not included in the list"),
    )
}

fn variable(draft: &Draft, var: &mut Record) -> Outcome<()> {
    one_of(var, "category", &["terraform", "env"])?;
    require(
        (1..=128).contains(&var.text("key").chars().count()),
        "key",
        "Key must have 1 to 128 characters",
    )?;
    require(
        var.text("value").len() <= 256 * 1024,
        "value",
        "Value is too long",
    )?;
    require(
        var.text("description").chars().count() <= 512,
        "description",
        "Description is too long",
    )?;
    draft.require_unique(var, "key", |other| {
        (other.text("key"), other.text("category")) == (var.text("key"), var.text("category"))
    })?;
    if let Some(old) = draft.old.filter(|old| old.attributes["sensitive"] == true) {
        require(
            var.attributes["sensitive"] == true,
            "sensitive",
            "A sensitive variable must stay sensitive",
        )?;
        require(
            var.text("key") == old.text("key"),
            "key",
            "A sensitive variable cannot be renamed",
        )?;
        require(
            var.attributes["hcl"] == old.attributes["hcl"]
                && var.text("description") == old.text("description"),
            "base",
            "Only the value of a sensitive variable can be changed",
        )?;
    }
    var.attributes["version-id"] = draft.version.clone().into();
    Ok(())
}

fn team_access(draft: &Draft, grant: &mut Record) -> Outcome<()> {
    draft.link_to_catalog(grant, "team", "teams")?;
    one_of(
        grant,
        "access",
        &["read", "plan", "write", "admin", "custom"],
    )?;
    one_of(grant, "runs", &["read", "plan", "apply"])?;
    one_of(grant, "variables", &["none", "read", "write"])?;
    one_of(
        grant,
        "state-versions",
        &["none", "read-outputs", "read", "write"],
    )?;
    one_of(grant, "sentinel-mocks", &["none", "read"])?;
    let (runs, data, mocks) = match grant.text("access") {
        "custom" => return Ok(()),
        "read" => ("read", "read", "none"),
        "plan" => ("plan", "read", "none"),
        _ => ("apply", "write", "read"),
    };
    let implied = json!({
        "runs": runs, "variables": data, "state-versions": data, "sentinel-mocks": mocks,
        "workspace-locking": runs == "apply", "run-tasks": grant.text("access") == "admin",
    });
    for (name, _) in implied.as_object().into_iter().flatten() {
        require(
            draft.sent[name].is_null(),
            name,
            &format!("{name} can only be set with custom access"),
        )?;
    }
    overlay(&mut grant.attributes, &implied)
}

fn notification(draft: &Draft, record: &mut Record) -> Outcome<()> {
    if let Some(old) = draft.old {
        record.attributes["destination-type"] = old.text("destination-type").into();
    }
    one_of(
        record,
        "destination-type",
        &["generic", "email", "slack", "microsoft-teams"],
    )?;
    one_of(record, "triggers", TRIGGERS)?;
    require(
        !record.text("name").is_empty(),
        "name",
        "Name can't be blank",
    )?;
    let url = record.text("url");
    let is_url = url.starts_with("http://") || url.starts_with("https://");
    require(
        is_url || record.text("destination-type") == "email",
        "url",
        "Url is not valid",
    )?;
    // HCP would call the URL here. The stand-in never does: the test says which ones are dead.
    if record.attributes["enabled"] == true && draft.world.dead_urls.contains(url) {
        return Err(Refusal::new(
            400,
            "Verification failed: the URL did not answer with a 2xx status",
        ));
    }
    let users = draft.call.relationship("users").as_array();
    if users.is_some() || draft.old.is_none() {
        let ids: Vec<_> = users
            .into_iter()
            .flatten()
            .filter_map(|user| user["id"].as_str())
            .collect();
        let members = ids
            .iter()
            .all(|id| draft.organization().member(id).is_some());
        require(
            members,
            "users",
            "Users must be members of the organization",
        )?;
        record.relationships["users"] = links("users", ids);
    }
    Ok(())
}

fn run_task(draft: &Draft, task: &mut Record) -> Outcome<()> {
    draft.link_to_catalog(task, "task", "tasks")?;
    let has_both = draft.sent["stage"].is_string() && !draft.sent["stages"].is_null();
    require(!has_both, "stage", "Give either a stage or stages")?;
    if draft.sent["stage"].is_string() {
        task.attributes["stages"] = json!([draft.sent["stage"]]);
    }
    task.attributes["stage"] = task.attributes["stages"][0].clone();
    one_of(task, "enforcement-level", &["advisory", "mandatory"])?;
    require(
        task.attributes["stage"].is_string(),
        "stages",
        "Stages can't be blank",
    )?;
    one_of(
        task,
        "stages",
        &["pre_plan", "post_plan", "pre_apply", "post_apply"],
    )
}

fn run_trigger(draft: &Draft, trigger: &mut Record) -> Outcome<()> {
    let (source, _) = visible(
        draft.world,
        draft.call,
        found(draft.call.related("sourceable"))?,
    )?;
    require(
        source.id != draft.workspace.id,
        "sourceable",
        "A workspace cannot trigger itself",
    )?;
    trigger.relationships["sourceable"] = link("workspaces", Some(&source.id));
    draft.require_unique(trigger, "sourceable", |other| {
        other.related("sourceable") == source.id
    })
}
