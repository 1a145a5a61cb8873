//! A Workspace's drift.

use runwarden_tests::hcp::{Action, Change};
use runwarden_tests::prelude::*;

use crate::common::*;

#[test]
fn drift_is_reported_and_starts_no_run_by_default() -> Result<()> {
    let world = World::start();
    let demo = provisioned(&world, automatic("demo", "retain"));

    world.hcp.assess("demo", 2)?;

    demo.wait_for("has drifted", |seen| seen.is("Drifted") && seen.is("Ready"));
    world.settle();
    assert!(world.hcp.runs("demo").is_empty());
    world.hcp.assess("demo", 0)?;
    demo.wait_reason("NoDrift");
    Ok(())
}

#[test]
fn a_policy_can_turn_drift_into_one_approvable_run() -> Result<()> {
    let world = World::start();
    world.apply(Policy::answering("repair", json!({"action": "start"})).steps(&["start"]));
    let demo = provisioned(&world, workspace("demo").with_policies("repair"));
    world.hcp.script(
        "demo",
        [Script::default().changes([Change::new(Action::Update, "thing.a")])],
    );

    world.hcp.assess("demo", 1)?;

    let seen = demo.wait_reason("AwaitingApproval");
    assert_eq!(seen.text("/status/run/trigger"), "drift");
    demo.annotate("runwarden.io/approve", seen.text("/status/run/id"));
    demo.wait_for("no longer shows drift", |seen| {
        seen.is("Ready") && !seen.is("Drifted")
    });
    world.settle();
    assert_eq!(world.hcp.runs("demo").len(), 1);
    Ok(())
}
