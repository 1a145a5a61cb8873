//! The upgrade, and the objects whose runs are held in mid-flight for it.

use runwarden_tests::eventually_within;
use runwarden_tests::hcp::Run;
use runwarden_tests::prelude::*;

use super::audit::Life;
use super::patience::{PATIENCE, apply, delete, until, wait, wait_gone};
use super::stage::{Act, Pending, STACK, Soak, WORKSPACE};
use crate::common::automatic;
use crate::stack_common::{Thing, stack};

/// An object whose apply or destroy begins under the earlier release and ends under today's.
pub struct Flight<'a> {
    soak: &'a Soak,
    kind: &'static str,
    name: String,
    /// `create` or `destroy`.
    held: &'static str,
}

pub fn flights(soak: &Soak) -> impl Iterator<Item = Flight<'_>> {
    [WORKSPACE, STACK].into_iter().flat_map(move |kind| {
        ["create", "destroy"].map(|held| Flight {
            soak,
            kind,
            name: format!("upgraded-{}-{held}", kind.to_lowercase()),
            held,
        })
    })
}

/// Takes the changelog's steps. No fault may strike meanwhile.
pub fn carry_out(soak: &Soak) {
    let world = &soak.world;
    world.upgrade();
    world.operator.http_get("/healthz");
    soak.lookout.watch(world);
    soak.attempt("the last step of the upgrade", || {
        eventually("`runwarden check` passes", || {
            let checked = world.runwarden(&["check", "-A"]);
            let has_passed = checked.code == Some(0);
            has_passed
                .then_some(())
                .ok_or(checked.stdout + &checked.stderr)
        });
    });
    soak.note_upgrade();
}

impl Flight<'_> {
    /// The upgrade waits for `take_off`.
    pub fn live(&self, take_off: Pending) -> Option<Life> {
        self.soak.attempt(&self.name, || self.fly(take_off))
    }

    fn fly(&self, take_off: Pending) -> Life {
        let (soak, name) = (self.soak, &*self.name);
        eventually_within(soak.length, "the upgrade is due", || {
            soak.is_over() || soak.elapsed() > soak.length / 6
        });
        let manifest = match self.kind {
            STACK => stack(name),
            _ => automatic(name, "destroy").with_annotation("runwarden.io/run", "1"),
        };
        let create = || apply(&soak.world.tenant, manifest.with_policies("eager"));
        let (object, act) = if self.held == "create" {
            self.hold();
            let object = create();
            self.outlast_the_upgrade(take_off);
            self.wait_applied(&object);
            delete(&object);
            (object, Act::UpgradeDuringApply)
        } else {
            let object = create();
            self.wait_applied(&object);
            self.hold();
            delete(&object);
            self.outlast_the_upgrade(take_off);
            (object, Act::UpgradeDuringDestroy)
        };
        wait_gone(&object);
        soak.count(self.kind, act);
        Life::applied_and_destroyed(self.kind, name)
    }

    fn hold(&self) {
        match self.kind {
            STACK => self.thing().hold(self.held),
            _ => self.script(Script::default().hold(Phase::Apply)),
        }
    }

    fn outlast_the_upgrade(&self, take_off: Pending) {
        let (soak, entry) = (self.soak, format!("{} a", self.held));
        until(&format!("{} has begun to {}", self.name, self.held), || {
            self.thing().log().contains(&entry) || self.applying().is_some()
        });
        drop(take_off);
        eventually_within(PATIENCE * 4, "the operator is upgraded", || {
            soak.is_over() || soak.is_upgraded()
        });
        soak.endure();
        if self.kind == STACK {
            self.thing().allow(self.held);
        } else {
            self.script(Script::default());
            let run = self.applying().expect("the run has outlasted the upgrade");
            soak.world.hcp.release_run(&run.id).unwrap();
        }
    }

    fn wait_applied(&self, object: &Object) {
        wait(object, "has been applied", |seen| {
            let is_there = self.thing().content().is_some() || seen["status"]["resources"] == 3;
            seen.is("Ready") && is_there
        });
    }

    fn thing(&self) -> Thing {
        Thing::named(&self.soak.world, &self.name)
    }

    fn script(&self, script: Script) {
        self.soak.world.hcp.script_always(&self.name, script);
    }

    fn applying(&self) -> Option<Run> {
        let mut runs = self.soak.world.hcp.runs(&self.name).into_iter();
        runs.find(|run| run.status == RunStatus::Applying)
    }
}
