//! One object's life, as a person leads it who knows that the API server may be down.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, ensure};
use axum::http::Method;
use fastrand::Rng;
use runwarden_tests::eventually_within;
use runwarden_tests::prelude::*;

use super::audit::Life;
use crate::common::automatic;
use crate::stack_common::{self, Thing, v};

/// Several times the operator's longest backoff. What takes longer is stuck.
const PATIENCE: Duration = Duration::from_mins(4);
/// Between two steps, to keep the soak to about half a core.
const PAUSE: Duration = Duration::from_secs(2);

pub fn workspace(world: &World, name: String, rng: &mut Rng) -> Life {
    let life = Life {
        kind: "Workspace",
        name,
        deletion_policy: ["retain", "soft", "destroy", "destroy", "force"][rng.usize(..5)],
        applies: rng.usize(1..=3),
    };
    let (name, hcp) = (&*life.name, &world.hcp);
    let manifest = automatic(name, life.deletion_policy).with_policies("eager");
    let object = apply(world, manifest.clone());
    wait(&object, "is Ready", |seen| seen.is("Ready"));
    for turn in 1..=life.applies {
        let configuration = Configuration::resources(turn).output("turn", turn);
        hcp.upload(name, configuration).unwrap();
        if rng.u8(..4) == 0 {
            hcp.script(name, [Script::default().fail(Phase::Plan, "Rate exceeded")]);
        }
        let token = turn.to_string();
        let variables = json!({"terraformVariables": [{"name": "turn", "value": token}]});
        let manifest = manifest.clone().with_spec(variables);
        apply(world, manifest.with_annotation("runwarden.io/run", &token));
        wait(&object, "has been applied", |seen| {
            seen.is("Ready") && seen["status"]["resources"] == turn
        });
    }
    delete(&object);
    if life.deletion_policy == "soft" {
        hcp.empty_state(name).unwrap();
    }
    wait_gone(&object);
    life
}

pub fn stack(world: &World, name: String, _: &mut Rng) -> Life {
    let manifest = stack_common::stack(&name).with_spec(v("a"));
    let object = apply(world, manifest.with_policies("eager"));
    wait(&object, "has been applied", |seen| {
        seen.is("Ready") && Thing::named(world, &name).content().is_some()
    });
    std::thread::sleep(PAUSE * 5);
    delete(&object);
    wait_gone(&object);
    Life {
        kind: "Stack",
        name,
        deletion_policy: "destroy",
        applies: 1,
    }
}

fn apply(world: &World, manifest: Json) -> Object {
    std::thread::sleep(PAUSE);
    eventually_within(PATIENCE, "the manifest is taken", || {
        world.tenant.try_apply(manifest.clone())
    })
}

fn delete(object: &Object) {
    std::thread::sleep(PAUSE);
    eventually_within(PATIENCE, "the deletion is taken", || {
        match object.find()? {
            Some(_) => object.request(Method::DELETE, "", None).map(drop),
            None => Ok(()),
        }
    });
}

fn wait(object: &Object, what: &str, check: impl Fn(&Json) -> bool) {
    follow(object, what, |seen| seen.is_some_and(&check));
}

fn wait_gone(object: &Object) {
    follow(object, "is gone", |seen| seen.is_none());
}

/// Among so many faults a whole run may be slow, so each new phase of it renews the patience.
fn follow(object: &Object, what: &str, is_done: impl Fn(Option<&Json>) -> bool) {
    let mut phases = BTreeSet::new();
    let mut advance = || {
        let seen = object.find()?;
        if is_done(seen.as_ref()) {
            return Ok(true);
        }
        let seen = seen.context("it does not exist")?;
        let phase = seen.text("/status/run/phase").to_owned();
        ensure!(phases.insert(phase), "{seen}");
        Ok(false)
    };
    while !eventually_within(PATIENCE, &format!("{object} {what}"), &mut advance) {}
}
