//! More than one operator: leader election, and shards.

use std::sync::Arc;

use runwarden_tests::hcp::Injected;
use runwarden_tests::operator::Operator;
use runwarden_tests::prelude::*;

use crate::common::*;

/// Short enough to wait out, and long enough for a leader on a loaded machine.
const LEASE: &str = "--lease-duration=15s";

variants! {
    a_leader_killed_as_it_starts_the_destroy_is_relieved: killed_at("/runs");
    a_leader_killed_as_it_approves_the_destroy_is_relieved: killed_at("/runs/*/actions/apply");
    a_leader_frozen_as_it_starts_the_destroy_stops_on_waking: frozen_at("/runs");
    a_leader_frozen_as_it_approves_the_destroy_stops_on_waking: frozen_at("/runs/*/actions/apply");
}

fn leads(operator: &Operator) -> bool {
    operator.http_get("/metrics").contains("runwarden_leader 1")
}

/// Two replicas, whose leader has sent a POST to `path` for a deletion and has no reply yet.
fn in_mid_destroy(path: &str) -> Result<(World, Arc<Operator>, Object, Injected)> {
    let world = World::builder().flag(LEASE).start();
    let demo = provisioned(&world, automatic("demo", "destroy"));
    let standby = world.add_operator(&[]);
    standby.http_get("/readyz");
    assert!(leads(&world.operator) && !leads(&standby));

    world
        .hcp
        .script("demo", [Script::default().hold(Phase::Apply)]);
    let request = world.hcp.inject(Fault::on("POST", path).gate_after());
    demo.delete();
    request.arrived()?;
    Ok((world, standby, demo, request))
}

fn finishes_with_one_destroy(world: &World, demo: &Object) -> Result<()> {
    world
        .hcp
        .release_run(&nth_run(world, demo, 1, RunStatus::Applying).id)?;
    ends_safely(world, demo);
    assert_eq!(world.hcp.count("POST", "/runs"), 1);
    assert_eq!(world.hcp.count("POST", "/runs/*/actions/apply"), 1);
    Ok(())
}

fn killed_at(path: &str) -> Result<()> {
    let (world, standby, demo, request) = in_mid_destroy(path)?;
    world.operator.kill();
    request.release();

    finishes_with_one_destroy(&world, &demo)?;
    assert!(leads(&standby));
    Ok(())
}

fn frozen_at(path: &str) -> Result<()> {
    let (world, standby, demo, request) = in_mid_destroy(path)?;
    world.operator.freeze();
    request.release();
    eventually("the standby leads", || leads(&standby));
    demo.wait_text("/status/run/phase", "applying");
    let (old, said) = (world.operator.process(), world.operator.log().len());
    old.allow_exit();

    world.operator.thaw();

    assert_ne!(old.wait().code(), Some(0));
    let since_waking = old.log().split_off(said);
    assert_says(&since_waking, "lost the Lease");
    assert!(
        !since_waking.contains("pass{"),
        "it went on with a pass: {since_waking}"
    );
    finishes_with_one_destroy(&world, &demo)
}

#[test]
fn a_leader_that_shuts_down_frees_the_lease() {
    let world = World::start();
    ready(&world, workspace("first"));
    let standby = world.add_operator(&[LEASE]);
    standby.http_get("/readyz");

    // Its own Lease would last an hour.
    assert_eq!(world.operator.terminate().code(), Some(0));

    ready(&world, workspace("second"));
}

#[test]
fn each_shard_serves_its_own_objects_and_a_new_label_moves_one() {
    let world = World::builder().flag("--selector=shard=a").start();
    let ours = ready(&world, automatic("ours", "soft").with_label("shard", "a"));
    let moved = ready(&world, automatic("moved", "soft").with_label("shard", "a"));
    let theirs = world.apply(workspace("theirs").with_label("shard", "b"));
    moved.patch(json!({"metadata": {"labels": {"shard": "b"}}}));
    moved.delete();
    ours.delete();
    ours.wait_gone();
    assert!(theirs.get().finalizers().is_empty());
    assert!(moved.exists());

    // The copy of the token is shared, and must have outlasted the first shard's last use of it.
    world.object("Secret", "tfc").delete();
    world.add_operator(&["--selector=shard=b", "--lease-name=shard-b"]);

    ends_safely(&world, &moved);
    theirs.wait_stalled("TokenMissing");
}
