//! Organizations, tokens, and the things that an organization offers its workspaces.

use serde_json::{Value, json};

use super::Hcp;
use crate::hcp::Record;
use crate::hcp::model::{Organization, Role, link};

impl Hcp {
    /// Adds another organization, and returns the token of its owner, who sees nothing else.
    pub fn add_organization(&self, name: &str) -> String {
        self.with(|world| {
            let token = world.new_id("token");
            world.add_organization(name, &token);
            token
        })
    }

    /// The same, and from now on every method of this handle acts there.
    pub fn work_in_new_organization(&self, name: &str) -> String {
        let token = self.add_organization(name);
        self.with(|world| world.home = name.into());
        token
    }

    /// Gives this id to the next thing of its kind, for manifests that name one.
    pub fn reserve_id(&self, id: &str) {
        self.with(|world| world.reserved_id = Some(id.into()));
    }

    /// A token for another owner, who has rate limits of their own.
    pub fn owner_token(&self) -> String {
        self.token(Role::Owner)
    }

    /// An organization token: it sees everything, but cannot start or act on runs.
    pub fn organization_token(&self) -> String {
        self.token(Role::Organization)
    }

    /// A token for the team with this id. It sees only what the team has been granted.
    pub fn team_token(&self, team: &str) -> String {
        self.token(Role::Team(team.into()))
    }

    /// Makes a token invalid.
    pub fn revoke_token(&self, token: &str) {
        self.with(|world| world.tokens.remove(token));
    }

    /// Adds a team with no access to anything, and returns its id, as do the other `add_` methods.
    pub fn add_team(&self, name: &str) -> String {
        let attributes = json!({"name": name, "organization-access": {"manage-workspaces": false}});
        self.offer("teams", "team", attributes, json!({}))
    }

    /// Adds a project.
    pub fn add_project(&self, name: &str) -> String {
        let attributes = json!({"name": name, "description": null});
        self.offer("projects", "prj", attributes, json!({}))
    }

    /// Adds an agent pool.
    pub fn add_agent_pool(&self, name: &str) -> String {
        self.offer(
            "agent-pools",
            "apool",
            json!({"name": name, "organization-scoped": true}),
            json!({}),
        )
    }

    /// Adds an SSH key.
    pub fn add_ssh_key(&self, name: &str) -> String {
        self.offer("ssh-keys", "sshkey", json!({"name": name}), json!({}))
    }

    /// Adds a run task. Attaching it has no effect on runs.
    pub fn add_run_task(&self, name: &str) -> String {
        self.offer(
            "tasks",
            "task",
            json!({"name": name, "category": "task", "enabled": true}),
            json!({}),
        )
    }

    /// Adds a variable set that applies only where it is attached.
    pub fn add_variable_set(&self, name: &str) -> String {
        self.offer(
            "varsets",
            "varset",
            json!({"name": name, "global": false}),
            json!({}),
        )
    }

    /// Adds a variable set that applies everywhere.
    pub fn add_global_variable_set(&self, name: &str) -> String {
        self.offer(
            "varsets",
            "varset",
            json!({"name": name, "global": true}),
            json!({}),
        )
    }

    /// Adds a sensitive variable to the variable set with this id. Nobody can read its value.
    pub fn add_sensitive_variable(&self, set: &str, key: &str) {
        let attributes =
            json!({"key": key, "category": "terraform", "sensitive": true, "value": null});
        self.offer(
            "vars",
            "var",
            attributes,
            json!({"varset": link("varsets", Some(set))}),
        );
    }

    /// Adds a member, and returns their user id.
    pub fn add_member(&self, email: &str) -> String {
        let user = self.with(|world| world.new_id("user"));
        let relationships = json!({"user": link("users", Some(&user))});
        self.offer(
            "organization-memberships",
            "ou",
            json!({"email": email, "status": "active"}),
            relationships,
        );
        user
    }

    /// Turns a feature of the plan on or off: `teams`, `run-tasks`, `agents` or `assessments`.
    pub fn set_entitlement(&self, feature: &str, on: bool) {
        self.with_organization(|organization| organization.entitlements[feature] = on.into());
    }

    fn token(&self, role: Role) -> String {
        self.with(|world| {
            let token = world.new_id("token");
            world.add_token(&token, &world.home.clone(), role);
            token
        })
    }

    fn offer(
        &self,
        kind: &'static str,
        prefix: &str,
        attributes: Value,
        relationships: Value,
    ) -> String {
        let id = self.with(|world| world.new_id(prefix));
        let record = Record {
            kind,
            id: id.clone(),
            attributes,
            relationships,
        };
        self.with_organization(|organization| {
            organization.catalog.insert(id.clone(), record);
        });
        id
    }

    pub(super) fn with_organization(&self, change: impl FnOnce(&mut Organization)) {
        self.with(|world| world.organizations.get_mut(&world.home).map(change));
    }
}
