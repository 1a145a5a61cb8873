//! A state is taken to be empty, or saved, only on proof.

use runwarden_tests::hcp::Quirks;
use runwarden_tests::prelude::*;

use crate::common::*;

fn world_with(change: impl FnOnce(&mut Quirks)) -> World {
    let quirks = |hcp: &mut runwarden_tests::hcp::Options| {
        hcp.quirks.never_counts = true;
        change(&mut hcp.quirks);
    };
    World::builder().hcp(quirks).start()
}

/// A Workspace whose state holds three resources, whatever the server says of them.
fn with_resources(world: &World, deletion_policy: &str) -> Result<Object> {
    let demo = ready(world, automatic("demo", deletion_policy));
    world
        .hcp
        .provision("demo", Configuration::resources(3).output("zone", "a"))?;
    Ok(demo)
}

#[test]
fn a_server_that_neither_counts_nor_names_the_state_has_it_read() -> Result<()> {
    let world = world_with(|quirks| {
        quirks.no_state_relationship = true;
        quirks.unchecked_safe_delete = true;
    });
    let demo = with_resources(&world, "destroy")?;

    demo.wait_for("counts three", |seen| seen["status"]["resources"] == 3);
    (world.object("ConfigMap", "demo-outputs")).wait_text("/data/zone", "a");
    demo.delete();

    ends_safely(&world, &demo);
    Ok(())
}

#[test]
fn on_such_a_server_a_workspace_that_never_had_state_is_still_deleted() {
    let world = world_with(|quirks| quirks.no_state_relationship = true);
    let demo = ready(&world, automatic("demo", "soft"));

    demo.delete();

    ends_safely(&world, &demo);
}

fn is_destroyed_first(change: impl FnOnce(&mut Quirks)) -> Result<()> {
    let world = world_with(change);
    let demo = with_resources(&world, "destroy")?;

    demo.delete();

    ends_safely(&world, &demo);
    Ok(())
}

variants! {
    a_count_of_zero_is_confirmed_before_anything_is_deleted: is_destroyed_first(|quirks| quirks.unchecked_safe_delete = true);
    a_refused_safe_delete_shows_that_there_is_something_to_destroy: is_destroyed_first(|quirks| quirks.no_state_download = true);
}

#[test]
fn a_state_that_cannot_be_read_is_not_deleted() -> Result<()> {
    let world = world_with(|quirks| {
        quirks.no_state_relationship = true;
        quirks.no_state_download = true;
        quirks.unchecked_safe_delete = true;
    });
    let demo = with_resources(&world, "soft")?;

    demo.delete();

    assert!(demo.wait_stalled("StateUnreadable")["status"]["resources"].is_null());
    assert_intact(&world, &demo);
    Ok(())
}

#[test]
fn force_deletes_an_empty_workspace_on_a_server_without_safe_delete() {
    let world = World::builder()
        .hcp(|hcp| hcp.older_enterprise = true)
        .start();
    let demo = ready(&world, automatic("demo", "force"));

    demo.delete();

    demo.wait_gone();
    assert_eq!(world.hcp.workspace_count(), 0);
}

#[test]
fn a_failed_apply_is_not_taken_as_saved_when_the_token_may_not_read_state() -> Result<()> {
    let world = World::start();
    world.apply(eager_retry());
    let team = world.hcp.add_team("deployers");
    let access = json!({"team": {"id": team}, "access": "custom", "custom": {"runs": "apply", "variables": "write"}});
    let manifest = automatic("demo", "retain").with_spec(json!({"teamAccess": [access]}));
    let demo = ready(&world, manifest.with_policies("eager"));
    set_token(&world, &world.hcp.team_token(&team));
    world.hcp.script(
        "demo",
        [Script::default()
            .lose_state()
            .fail(Phase::Apply, "connection reset")],
    );

    request_run(&demo, "1");

    demo.wait_stalled("StateSuspect");
    world.settle();
    assert_eq!(world.hcp.runs("demo").len(), 1);
    Ok(())
}

#[test]
fn a_cancelled_apply_that_could_not_save_its_state_is_suspect() -> Result<()> {
    let world = World::start();
    let demo = ready(&world, automatic("demo", "retain"));
    (world.hcp).script("demo", [Script::default().lose_state().hold(Phase::Apply)]);
    request_run(&demo, "1");
    let run = nth_run(&world, &demo, 1, RunStatus::Applying);

    world.hcp.cancel(&run.id)?;

    demo.wait_stalled("StateSuspect");
    Ok(())
}
