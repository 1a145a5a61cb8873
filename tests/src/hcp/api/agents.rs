//! Agent pools, with their tokens and their agents.

use serde_json::json;

use super::document::{Call, Outcome, Refusal, Reply, Resource, overlay, permit, require};
use super::organization;
use super::records::{find, remove, store};
use crate::hcp::model::{Organization, Record, World, link, links, timestamp};

const POOLS: &str = "agent-pools";
const TOKENS: &str = "authentication-tokens";

pub fn create(world: &mut World, call: &Call, name: &str) -> Outcome {
    permit(may_manage(call, organization(world, call, name)?))?;
    let pool = Record {
        kind: POOLS,
        id: world.new_id("apool"),
        attributes: json!({"name": "", "organization-scoped": true}),
        relationships: json!({}),
    };
    save(world, call, name, pool).map(|saved| saved.reply(201))
}

/// The routes under `/agent-pools/:id`, but for reading the pool.
pub fn route(world: &mut World, method: &str, call: &Call, id: &str, rest: &[&str]) -> Outcome {
    let (name, pool) = open(world, call, POOLS, id)?;
    let of_pool =
        |kind| (world.organizations[&name].all(kind)).filter(|it| it.related("agent-pool") == id);
    match (method, rest) {
        ("PATCH", []) => save(world, call, &name, pool).map(|saved| saved.reply(200)),
        ("DELETE", []) if users(world, id).next().is_some() => Err(Refusal::new(
            422,
            "Agent pool is still being used by workspaces",
        )),
        ("DELETE", []) => remove(world, &name, |it| {
            it.id == id || it.related("agent-pool") == id
        }),
        ("GET", [TOKENS]) => Ok(call.page(of_pool(TOKENS)).reply(Resource::from)),
        ("POST", [TOKENS]) => create_token(world, call, &name, id),
        ("GET", ["agents"]) if !world.options.quirks.few_routes => {
            Ok(call.page(of_pool("agents")).reply(Resource::from))
        }
        _ => Err(Refusal::bare(404)),
    }
}

/// `/authentication-tokens/:id`.
pub fn token(world: &mut World, method: &str, call: &Call, id: &str) -> Outcome {
    let (name, token) = open(world, call, TOKENS, id)?;
    match method {
        "GET" => Ok(Resource::from(&token).reply(200)),
        "DELETE" => remove(world, &name, |it| it.id == id),
        _ => Err(Refusal::bare(404)),
    }
}

pub fn show(world: &World, organization: &Organization, pool: &Record) -> Resource {
    let mut pool = pool.clone();
    pool.relationships["workspaces"] = links("workspaces", users(world, &pool.id));
    pool.relationships["organization"] =
        link("organizations", organization.attributes["name"].as_str());
    Resource::from(&pool)
}

/// Only this reply has the token's value.
fn create_token(world: &mut World, call: &Call, name: &str, pool: &str) -> Outcome<Reply> {
    // The documents give one type, and HashiCorp's client sends the other.
    let description = &call
        .attributes(TOKENS)
        .or_else(|_| call.attributes("agent-tokens"))?["description"];
    require(
        description.is_string(),
        "description",
        "Description can't be blank",
    )?;
    let token = Record {
        kind: TOKENS,
        id: world.new_id("at"),
        attributes: json!({
            "description": description,
            "created-at": timestamp(world.now),
            "last-used-at": null,
            "token": world.new_id("agent.secret"),
        }),
        relationships: json!({"agent-pool": link(POOLS, Some(pool))}),
    };
    let reply = Resource::new(TOKENS, &token.id, token.attributes.clone(), json!({})).reply(201);
    store(world, name, token)?;
    Ok(reply)
}

fn save(world: &mut World, call: &Call, name: &str, mut pool: Record) -> Outcome<Resource> {
    overlay(&mut pool.attributes, call.attributes(POOLS)?)?;
    let (organization, wanted) = (&world.organizations[name], pool.text("name"));
    require(!wanted.is_empty(), "name", "Name can't be blank")?;
    let is_taken = (organization.all(POOLS))
        .any(|it| it.id != pool.id && it.text("name").eq_ignore_ascii_case(wanted));
    require(!is_taken, "name", "Name has already been taken")?;
    let saved = show(world, organization, &pool);
    store(world, name, pool)?;
    Ok(saved)
}

fn open(world: &World, call: &Call, kind: &str, id: &str) -> Outcome<(String, Record)> {
    let (name, record) = find(world, call, kind, id)?;
    permit(may_manage(call, &world.organizations[&name]))?;
    Ok((name, record))
}

fn may_manage(call: &Call, organization: &Organization) -> bool {
    organization.is_entitled_to(Some("agents")) && call.caller.manages_organization()
}

fn users<'w>(world: &'w World, pool: &'w str) -> impl Iterator<Item = &'w String> {
    let all = world.workspaces.values();
    all.filter(move |it| it.agent_pool.as_deref() == Some(pool))
        .map(|it| &it.id)
}
