//! What a person does to projects, and sees of them.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Value, json};

use super::Hcp;
use crate::hcp::Record;
use crate::hcp::model::link;

impl Hcp {
    /// Every project but the default one, by name.
    pub fn projects(&self) -> BTreeMap<String, Record> {
        self.with(|world| {
            let organization = &world.organizations[&world.home];
            (organization.all("projects"))
                .filter(|project| project.id != organization.default_project)
                .map(|project| (project.text("name").to_owned(), project.clone()))
                .collect()
        })
    }

    /// The attributes of each team's access to the project with this id, by the team's name.
    pub fn project_access(&self, project: &str) -> BTreeMap<String, Value> {
        self.with(|world| {
            let organization = &world.organizations[&world.home];
            let team = |grant: &Record| organization.catalog[grant.related("team")].text("name");
            (organization.all("team-projects"))
                .filter(|grant| grant.related("project") == project)
                .map(|grant| (team(grant).to_owned(), grant.attributes.clone()))
                .collect()
        })
    }

    /// Gives a team a fixed level of access to a project, and returns the id of that access.
    pub fn grant_project(&self, project: &str, team: &str, access: &str) -> Result<String> {
        let data = json!({
            "type": "team-projects",
            "attributes": {"access": access},
            "relationships": {
                "project": link("projects", Some(project)),
                "team": link("teams", Some(team)),
            },
        });
        self.create("/team-projects", data)
    }

    /// Deletes the project with this id.
    pub fn delete_project(&self, project: &str) -> Result<()> {
        (self.call("DELETE", &format!("/projects/{project}"), Value::Null)).map(drop)
    }
}
