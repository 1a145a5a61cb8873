//! Organizations, tokens, and what a token may do to a workspace.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{Record, Workspace, World};

pub struct Organization {
    pub attributes: Value,
    pub entitlements: Value,
    pub default_project: String,
    /// Projects, teams, agent pools and the other things that workspaces refer to, by id.
    pub catalog: BTreeMap<String, Record>,
    pub workspace_ids: BTreeSet<String>,
    pub workspace_names: BTreeMap<String, String>,
    /// Run ids, oldest first.
    pub runs: Vec<String>,
}

/// The identity behind a token.
#[derive(Clone, Debug)]
pub struct Caller {
    /// Rate limits are counted by this.
    pub user: String,
    pub organization: String,
    pub role: Role,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    /// The test itself, acting by hand. It owns every organization.
    Person,
    /// A user in the owners team.
    Owner,
    Organization,
    Team(String),
}

#[derive(Clone, Copy)]
pub struct Rights {
    pub admin: bool,
    pub force_delete: bool,
    pub plan: bool,
    pub apply: bool,
    pub read_variables: bool,
    pub write_variables: bool,
    pub read_outputs: bool,
    pub read_state: bool,
    pub lock: bool,
    pub run_tasks: bool,
}

impl Organization {
    pub fn all(&self, kind: &str) -> impl Iterator<Item = &Record> {
        self.catalog
            .values()
            .filter(move |record| record.kind == kind)
    }

    pub fn member(&self, user: &str) -> Option<&Record> {
        self.all("organization-memberships")
            .find(|member| member.related("user") == user)
    }

    pub fn is_entitled_to(&self, feature: Option<&str>) -> bool {
        feature.is_none_or(|feature| self.entitlements[feature] == true)
    }

    pub fn get(&self, kind: &str, id: &str) -> Option<&Record> {
        self.catalog.get(id).filter(|record| record.kind == kind)
    }
}

impl Caller {
    pub fn person() -> Self {
        Self {
            user: "user-person".into(),
            organization: String::new(),
            role: Role::Person,
        }
    }

    pub fn belongs_to(&self, organization: &str) -> bool {
        self.role == Role::Person || self.organization == organization
    }

    /// Whether it sees and administers all of its organization. A team has only what it is granted.
    pub fn manages_organization(&self) -> bool {
        !matches!(self.role, Role::Team(_))
    }

    /// `None` when the workspace is hidden from it.
    pub fn rights(&self, workspace: &Workspace) -> Option<Rights> {
        if !self.belongs_to(&workspace.organization) {
            return None;
        }
        Some(match &self.role {
            Role::Team(team) => {
                let mut grants = workspace.all("team-workspaces");
                Rights::granted(grants.find(|grant| grant.related("team") == team)?)
            }
            Role::Organization => Rights {
                plan: false,
                apply: false,
                ..Rights::ALL
            },
            _ => Rights::ALL,
        })
    }
}

impl World {
    pub fn add_organization(&mut self, name: &str, owner_token: &str) {
        let project = Record {
            kind: "projects",
            id: self.new_id("prj"),
            attributes: json!({"name": "Default Project"}),
            relationships: json!({}),
        };
        let organization = Organization {
            attributes: json!({
                "name": name, "allow-force-delete-workspaces": false, "assessments-enforced": false,
            }),
            entitlements: json!({
                "agents": true, "assessments": true, "operations": true, "run-tasks": true,
                "state-storage": true, "teams": true, "vcs-integrations": true,
            }),
            default_project: project.id.clone(),
            catalog: BTreeMap::from([(project.id.clone(), project)]),
            workspace_ids: BTreeSet::new(),
            workspace_names: BTreeMap::new(),
            runs: Vec::new(),
        };
        self.organizations.insert(name.into(), organization);
        self.add_token(owner_token, name, Role::Owner);
    }

    pub fn add_token(&mut self, token: &str, organization: &str, role: Role) {
        let caller = Caller {
            user: self.new_id("user"),
            organization: organization.into(),
            role,
        };
        self.tokens.insert(token.into(), caller);
    }
}

impl Rights {
    const ALL: Self = Self {
        admin: true,
        force_delete: true,
        plan: true,
        apply: true,
        read_variables: true,
        write_variables: true,
        read_outputs: true,
        read_state: true,
        lock: true,
        run_tasks: true,
    };

    fn granted(grant: &Record) -> Self {
        Self {
            admin: grant.text("access") == "admin",
            force_delete: false,
            plan: grant.text("runs") != "read",
            apply: grant.text("runs") == "apply",
            read_variables: grant.text("variables") != "none",
            write_variables: grant.text("variables") == "write",
            read_outputs: grant.text("state-versions") != "none",
            read_state: matches!(grant.text("state-versions"), "read" | "write"),
            lock: grant.attributes["workspace-locking"] == true,
            run_tasks: grant.attributes["run-tasks"] == true,
        }
    }
}
