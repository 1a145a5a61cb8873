//! How a lifecycle has ended, without the names, ids and times that differ from run to run.

use anyhow::ensure;
use runwarden_tests::cluster::Namespace;
use runwarden_tests::prelude::*;
use serde_json::Value;

use super::store::Store;
use crate::agents::{stored_tokens, valid_tokens};
use crate::common::runs_of;
use crate::stack_common::{Thing, home};

const KINDS: [&str; 7] = [
    "ConfigMap",
    "Job",
    "Lease",
    "Role",
    "RoleBinding",
    "Secret",
    "ServiceAccount",
];

/// The object, what was made for it, its runs, and what they have done.
pub fn observe(world: &World, demo: &Object) -> Value {
    let object = demo.find().unwrap();
    let name = if demo.kind() == "Module" {
        "demo-module-outputs"
    } else {
        "demo-outputs"
    };
    let outputs = ["ConfigMap", "Secret"].map(|kind| world.object(kind, name).find());
    let (backend, kinds) = match demo.kind() {
        "Stack" => (jobs(world), &KINDS[..]),
        "Workspace" | "Module" => (hcp(world, demo), &["ConfigMap", "Secret"][..]),
        _ => (agents(world), &["Secret"][..]),
    };
    let end = Json(json!({
        "made": made(&world.tenant, kinds, object.is_some()),
        "object": object.as_ref().map_or("gone".into(), describe),
        "outputs": outputs.map(|found| found.unwrap().map(|it| it["data"].clone())),
    }));
    end.with(backend).0
}

/// Succeeds if the state, where there is one, has whole versions, no lock and nothing left over.
pub fn is_tidy(end: &Value) -> Result<()> {
    let tidy =
        json!({"state": {"broken": [], "stray": [], "lent": false, "locked": false}, "leases": 0});
    if end["state"].is_object() {
        includes(end, &tidy)
    } else {
        Ok(())
    }
}

pub fn equals(seen: &Value, wanted: &Value) -> Result<()> {
    includes(seen, wanted)?;
    ensure!(seen == wanted, "{seen} has more than {wanted}");
    Ok(())
}

/// Succeeds if `seen` has every key of `part`, with the same value.
pub fn includes(seen: &Value, part: &Value) -> Result<()> {
    match part {
        Value::Object(keys) => keys.iter().try_for_each(|(key, part)| {
            includes(&seen[key], part).map_err(|error| error.context(key.clone()))
        }),
        _ if seen == part => Ok(()),
        _ => anyhow::bail!("{seen}, not {part}"),
    }
}

fn describe(object: &Json) -> Value {
    let status = &object["status"];
    let conditions = object.items("/status/conditions").into_iter().map(|it| {
        let standing = format!("{} {}", it.text("/status"), it.text("/reason"));
        (it.text("/type").to_owned(), standing)
    });
    let keys = |map: &Value| {
        Vec::from_iter(
            map.as_object()
                .into_iter()
                .flat_map(|it| it.keys().cloned()),
        )
    };
    json!({
        "finalizers": object.finalizers(),
        "ready": object.is("Ready"),
        "conditions": conditions.collect::<Value>(),
        "fields": keys(status),
        "kept": keys(&status["kept"]),
        "intent": status["lifecycle"]["intent"],
        "resources": status["resources"],
        "run": status["run"]["phase"],
    })
}

/// What the operator has made in a namespace, without the random parts of names.
fn made(namespace: &Namespace, kinds: &[&str], exists: bool) -> Vec<String> {
    let mut made = Vec::new();
    for kind in kinds {
        for object in namespace.list(kind) {
            let labels = &object["metadata"]["labels"];
            // A decision that cannot be recorded is only logged, so a record may be missing.
            let is_optional = exists && !labels["runwarden.io/decisions"].is_null()
                || !labels["runwarden.io/deleted-from"].is_null();
            let is_ours = labels["app.kubernetes.io/managed-by"] == "runwarden";
            // After a fault, an apply may get a Job where it would have been left to its plan's Pod.
            let is_apply = *kind == "Job" && object.name().contains("-apply-");
            if is_ours && !is_optional && !is_apply {
                let words = object.name().split('-').filter(|word| WORDS.contains(word));
                made.push(format!("{kind} {}", words.collect::<Vec<_>>().join("-")));
            }
        }
    }
    made.sort();
    made
}

const WORDS: [&str; 10] = [
    "apply",
    "decisions",
    "demo",
    "kept",
    "lock",
    "order",
    "outputs",
    "plan",
    "rescued",
    "state",
];

fn hcp(world: &World, demo: &Object) -> Value {
    let runs = runs_of(world, demo).into_iter().map(|run| {
        let what = if run.asked.is_destroy {
            "destroy"
        } else {
            "apply"
        };
        let by = if run.by_hand { " by hand" } else { "" };
        format!("{what}{by}: {}", run.status)
    });
    let settings = world.hcp.snapshot("demo").unwrap_or_default().to_string();
    let settings = settings.replace(world.tenant.name(), "tenant");
    json!({
        "runs": runs.collect::<Value>(),
        "settings": serde_json::from_str::<Value>(&settings).unwrap(),
        "resourcesOfLiving": Vec::from_iter(world.hcp.workspaces().iter().map(|it| it.resources)),
        "resourcesOfDeleted": Vec::from_iter(world.hcp.erased().iter().map(|it| it.0.resources)),
    })
}

/// A Deployment's revision counts the times that its agents have started.
fn agents(world: &World) -> Value {
    let tokens = world.hcp.agent_tokens();
    let deployment = world.object("Deployment", "agents-of-demo").find().unwrap();
    json!({
        "pools": world.hcp.agent_pools().len(),
        "tokens": Vec::from_iter(tokens.iter().map(|it| it.text("description"))),
        "inStep": valid_tokens(world) == stored_tokens(world, &["demo", "demo-agent-pool"]),
        "revision": deployment.as_ref().map(|it| it.annotation("deployment.kubernetes.io/revision")),
    })
}

fn jobs(world: &World) -> Value {
    let mut runs = world.tenant.list("Run");
    runs.sort_by_key(|run| run["status"]["number"].as_i64());
    let runs = runs.iter().map(|run| {
        format!(
            "{}: {}",
            run.text("/spec/operation"),
            run.text("/status/phase")
        )
    });
    let home = home(world);
    let but_secrets = Vec::from_iter(KINDS.into_iter().filter(|kind| *kind != "Secret"));
    json!({
        "runs": runs.collect::<Value>(),
        "engineDid": Thing::named(world, "demo").log(),
        "state": Store::read(world).describe(),
        "leases": home.list("Lease").len(),
        "madeBesideState": made(&home, &but_secrets, true),
    })
}
