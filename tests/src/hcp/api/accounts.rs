//! Who the caller is, and what its organization has.

use serde_json::json;

use super::document::{Call, Outcome, Reply, Resource};
use super::organization;
use crate::hcp::model::{Organization, Role, World, link};

pub fn details(call: &Call) -> Reply {
    let caller = &call.caller;
    let (kind, id) = match &caller.role {
        Role::Person | Role::Owner => ("users", &caller.user),
        Role::Organization => ("organizations", &caller.organization),
        Role::Team(team) => ("teams", team),
    };
    let attributes = json!({"username": caller.user, "is-service-account": kind != "users"});
    let relationships = json!({"authenticated-resource": link(kind, Some(id))});
    Resource::new("users", &caller.user, attributes, relationships).reply(200)
}

pub fn read(world: &World, call: &Call, name: &str) -> Outcome {
    Ok(show(call, name, organization(world, call, name)?).reply(200))
}

pub fn entitlements(world: &World, call: &Call, name: &str) -> Outcome {
    let entitlements = organization(world, call, name)?.entitlements.clone();
    Ok(Resource::new(
        "entitlement-sets",
        &format!("org-{name}"),
        entitlements,
        json!({}),
    )
    .reply(200))
}

pub fn show(call: &Call, name: &str, organization: &Organization) -> Resource {
    let owner = call.caller.manages_organization();
    let mut attributes = organization.attributes.clone();
    attributes["permissions"] = json!({
        "can-update": owner,
        "can-destroy": owner,
        "can-create-team": owner,
        "can-create-project": owner,
        "can-create-workspace": owner,
        "can-traverse": true, "can-update-agent-pools": owner,
    });
    let relationships =
        json!({"default-project": link("projects", Some(&organization.default_project))});
    Resource::new("organizations", name, attributes, relationships)
}
