//! The life of an object that nobody makes a mistake with. It works under either release.

use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use runwarden_tests::prelude::*;

use super::audit::Life;
use super::patience::{apply, delete, wait, wait_gone};
use super::stage::{STACK, WORKSPACE};
use crate::common::automatic;
use crate::stack_common::{self, Thing, v};

/// Between two steps, to keep the soak to about half a core.
const PAUSE: Duration = Duration::from_secs(2);

pub fn workspace(world: &World, name: String, rng: &mut Rng) -> Life {
    let life = Life {
        kind: WORKSPACE,
        name,
        deletion_policy: ["retain", "soft", "destroy", "destroy", "force"][rng.usize(..5)],
        applies: rng.usize(1..=3),
    };
    let (name, hcp) = (&*life.name, &world.hcp);
    let manifest = automatic(name, life.deletion_policy).with_policies("eager");
    sleep(PAUSE);
    let object = apply(&world.tenant, manifest.clone());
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
        sleep(PAUSE);
        apply(
            &world.tenant,
            manifest.with_annotation("runwarden.io/run", &token),
        );
        wait(&object, "has been applied", |seen| {
            seen.is("Ready") && seen["status"]["resources"] == turn
        });
    }
    sleep(PAUSE);
    delete(&object);
    if life.deletion_policy == "soft" {
        hcp.empty_state(name).unwrap();
    }
    wait_gone(&object);
    life
}

pub fn stack(world: &World, name: String) -> Life {
    let manifest = stack_common::stack(&name).with_spec(v("a"));
    sleep(PAUSE);
    let object = apply(&world.tenant, manifest.with_policies("eager"));
    wait(&object, "has been applied", |seen| {
        seen.is("Ready") && Thing::named(world, &name).content().is_some()
    });
    sleep(PAUSE * 6);
    delete(&object);
    wait_gone(&object);
    Life::applied_and_destroyed(STACK, &name)
}
