//! What a person does to agent pools, and sees of them.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Value, json};

use super::Hcp;
use crate::hcp::Record;
use crate::hcp::model::link;

impl Hcp {
    /// The id of each agent pool, by its name.
    pub fn agent_pools(&self) -> BTreeMap<String, String> {
        self.with(|world| {
            let pools = world.organizations[&world.home].all("agent-pools");
            pools
                .map(|it| (it.text("name").to_owned(), it.id.clone()))
                .collect()
        })
    }

    /// The valid tokens of every pool, by `description`. `token` has each one's value.
    pub fn agent_tokens(&self) -> Vec<Record> {
        let mut tokens: Vec<_> = self.with(|world| {
            let all = world.organizations[&world.home].all("authentication-tokens");
            all.cloned().collect()
        });
        tokens.sort_by(|a, b| a.text("description").cmp(b.text("description")));
        tokens
    }

    /// Creates a token for the pool with this id, and returns its id.
    pub fn add_agent_token(&self, pool: &str, description: &str) -> Result<String> {
        let data =
            json!({"type": "authentication-tokens", "attributes": {"description": description}});
        self.create(&format!("/agent-pools/{pool}/authentication-tokens"), data)
    }

    /// Revokes the agent token with this id.
    pub fn revoke_agent_token(&self, id: &str) -> Result<()> {
        (self.call(
            "DELETE",
            &format!("/authentication-tokens/{id}"),
            Value::Null,
        ))
        .map(drop)
    }

    /// Registers an agent with a pool, or changes its status: `idle`, `busy` or `exited`.
    pub fn set_agent(&self, pool: &str, name: &str, status: &str) {
        let agent = Record {
            kind: "agents",
            id: format!("agent-{name}"),
            attributes: json!({"name": name, "status": status}),
            relationships: json!({"agent-pool": link("agent-pools", Some(pool))}),
        };
        self.with_organization(|organization| {
            drop(organization.catalog.insert(agent.id.clone(), agent))
        });
    }
}
