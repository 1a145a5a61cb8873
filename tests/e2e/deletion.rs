//! The four deletion policies, and every way in which Kubernetes deletes an object.

mod proof;

use runwarden_tests::TOKEN_SECRET;
use runwarden_tests::prelude::*;

use crate::common::*;

#[test]
fn by_default_the_workspace_and_its_resources_are_retained() {
    let world = World::start();
    let demo = provisioned(&world, workspace("demo"));
    world.hcp.clear_requests();

    demo.delete();

    demo.wait_gone();
    assert_eq!(world.hcp.workspace("demo").unwrap().resources, 3);
    assert_eq!(world.hcp.traffic().writes, 0);
}

#[test]
fn soft_waits_for_an_empty_state_and_never_destroys() -> Result<()> {
    let world = World::start();
    let demo = provisioned(&world, automatic("demo", "soft"));

    demo.delete();
    demo.wait_reason("DeletionWaiting");
    world.settle();
    assert_intact(&world, &demo);

    world.hcp.empty_state("demo")?;
    ends_safely(&world, &demo);
    assert!(runs_of(&world, &demo).is_empty());
    Ok(())
}

#[test]
fn destroy_runs_one_destroy_and_then_safe_deletes() {
    let world = World::start();
    let demo = provisioned(&world, automatic("demo", "destroy"));

    demo.delete();

    ends_safely(&world, &demo);
    let [run] = &runs_of(&world, &demo)[..] else {
        panic!("there was not exactly one run");
    };
    assert!(run.asked.is_destroy && !run.auto_apply);
    assert_eq!(run.commands, ["apply"]);
}

#[test]
fn force_deletes_the_workspace_whatever_it_holds() {
    let world = World::start();
    let demo = provisioned(&world, automatic("demo", "force"));

    demo.delete();

    demo.wait_gone();
    let (erased, runs) = &world.hcp.erased()[0];
    assert_eq!((erased.resources, runs.len()), (3, 0));
}

#[test]
fn an_empty_workspace_needs_no_destroy() {
    let world = World::start();
    let demo = ready(&world, automatic("demo", "destroy"));

    demo.delete();

    ends_safely(&world, &demo);
    assert!(runs_of(&world, &demo).is_empty());
}

#[test]
fn resources_that_hcp_has_not_yet_counted_are_destroyed_too() -> Result<()> {
    let world = World::start();
    let demo = ready(&world, automatic("demo", "destroy"));
    world.hcp.hold_processing("demo")?;
    world.hcp.set_state("demo", Configuration::resources(3))?;

    demo.delete();
    world.settle();
    assert!(demo.exists());
    world.hcp.release_processing("demo")?;

    ends_safely(&world, &demo);
    Ok(())
}

#[test]
fn a_destroy_that_succeeds_but_leaves_resources_has_failed() {
    let world = World::start();
    let demo = provisioned(&world, automatic("demo", "destroy"));
    world.hcp.script("demo", [Script::default().leave(3)]);

    demo.delete();

    nth_run(&world, &demo, 1, RunStatus::Applied);
    demo.wait_reason("RetryScheduled");
    assert_intact(&world, &demo);
}

#[test]
fn a_manual_destroy_waits_for_approval() {
    let world = World::start();
    let demo = provisioned(
        &world,
        workspace("demo").with_spec(json!({"deletionPolicy": "destroy"})),
    );

    demo.delete();
    let run = nth_run(&world, &demo, 1, RunStatus::Planned);
    assert!(!demo.wait_reason("AwaitingApproval").is("Stalled"));
    world.settle();
    assert_intact(&world, &demo);

    demo.annotate("runwarden.io/approve", &*run.id);
    ends_safely(&world, &demo);
}

#[test]
fn an_unconfirmed_plan_in_the_destroys_way_is_discarded() -> Result<()> {
    let world = World::start();
    let demo = provisioned(&world, automatic("demo", "destroy"));
    world.hcp.upload("demo", Configuration::resources(4))?;
    world
        .hcp
        .start_run("demo", NewRun::apply().auto_apply(false))?;
    nth_run(&world, &demo, 1, RunStatus::Planned);

    demo.delete();

    ends_safely(&world, &demo);
    let statuses: Vec<_> = runs_of(&world, &demo)
        .iter()
        .map(|run| run.status)
        .collect();
    assert_eq!(statuses, [RunStatus::Discarded, RunStatus::Applied]);
    Ok(())
}

#[test]
fn a_deletion_in_mid_apply_lets_the_apply_finish_first() -> Result<()> {
    let world = World::start();
    let demo = ready(&world, automatic("demo", "destroy"));
    world
        .hcp
        .script("demo", [Script::default().hold(Phase::Apply)]);
    request_run(&demo, "1");
    let apply = nth_run(&world, &demo, 1, RunStatus::Applying);

    demo.delete();
    world.settle();
    assert!(demo.exists());
    world.hcp.release_run(&apply.id)?;

    ends_safely(&world, &demo);
    let statuses: Vec<_> = runs_of(&world, &demo)
        .iter()
        .map(|run| run.status)
        .collect();
    assert_eq!(statuses, [RunStatus::Applied; 2]);
    Ok(())
}

#[test]
fn a_locked_workspace_goes_once_it_is_unlocked() -> Result<()> {
    let world = World::start();
    let demo = ready(&world, automatic("demo", "soft"));
    world.hcp.lock("demo")?;

    demo.delete();
    world.settle();
    assert!(demo.exists() && world.hcp.workspace("demo").unwrap().lock.is_some());

    world.hcp.unlock("demo")?;
    ends_safely(&world, &demo);
    Ok(())
}

#[test]
fn a_late_edit_to_retain_stops_the_destroy() -> Result<()> {
    let world = World::start();
    let demo = provisioned(&world, automatic("demo", "destroy"));
    world
        .hcp
        .script("demo", [Script::default().hold(Phase::Plan)]);
    demo.delete();
    let destroy = nth_run(&world, &demo, 1, RunStatus::Planning);

    demo.patch_spec(json!({"deletionPolicy": "retain"}));
    world.hcp.release_run(&destroy.id)?;

    demo.wait_gone();
    assert_eq!(world.hcp.count("POST", "/runs/*/actions/apply"), 0);
    assert_eq!(world.hcp.workspace("demo").unwrap().resources, 3);
    Ok(())
}

#[test]
fn abandoning_releases_the_object_keeps_the_state_and_says_so() {
    let world = World::start();
    let demo = provisioned(&world, automatic("demo", "soft"));
    demo.delete();
    demo.wait_reason("DeletionWaiting");

    demo.annotate("runwarden.io/abandon", "true");

    demo.wait_gone();
    assert_eq!(world.hcp.workspace("demo").unwrap().resources, 3);
    assert_eq!(demo.wait_event("ResourcesRetained")["type"], "Warning");
}

variants! {
    a_foreground_cascade_ends_in_a_destroy: cascades("foreground");
    a_background_cascade_ends_in_a_destroy: cascades("background");
    an_orphan_cascade_ends_in_a_destroy: cascades("orphan");
}

fn cascades(cascade: &str) -> Result<()> {
    let world = World::start();
    let demo = provisioned(&world, automatic("demo", "destroy"));
    let owner = json!({
        "apiVersion": "app.terraform.io/v1alpha2",
        "kind": "Workspace",
        "name": "demo",
        "uid": demo.get()["metadata"]["uid"],
        "blockOwnerDeletion": true,
    });
    let dependent =
        config_map("dependent", &[]).with(json!({"metadata": {"ownerReferences": [owner]}}));
    let dependent = world.apply(dependent);

    let cascade_flag = format!("--cascade={cascade}");
    world
        .kubectl(&["delete", "workspace/demo", &cascade_flag, "--wait=false"])
        .success();

    ends_safely(&world, &demo);
    assert_eq!(runs_of(&world, &demo).len(), 1);
    if cascade == "orphan" {
        assert!(dependent.get()["metadata"]["ownerReferences"].is_null());
    } else {
        dependent.wait_gone();
    }
    Ok(())
}

#[test]
fn deleting_the_namespace_carries_out_each_objects_deletion_policy() {
    let world = World::builder().cluster_wide_rights().start();
    let kept = provisioned(&world, workspace("kept"));
    let destroyed = provisioned(&world, automatic("destroyed", "destroy"));
    let empty = ready(&world, automatic("empty", "soft"));

    world.tenant.itself().delete();

    ends_safely(&world, &destroyed);
    ends_safely(&world, &empty);
    kept.wait_gone();
    assert_eq!(world.hcp.workspace("kept").unwrap().resources, 3);
    world.tenant.itself().wait_gone();
}

#[test]
fn a_namespace_emptied_while_the_operator_was_down_still_uses_its_token_and_policy() {
    let world = World::builder().cluster_wide_rights().start();
    let at_once = Policy::answering("eager", json!({"action": "retry"})).steps(&["retry"]);
    let policy = world.apply(at_once);
    let demo = provisioned(&world, automatic("demo", "destroy").with_policies("eager"));
    world.hcp.script(
        "demo",
        vec![Script::default().fail(Phase::Plan, "timeout"); 4],
    );
    world.operator.kill();

    world.tenant.itself().delete();
    world.object("Secret", TOKEN_SECRET).wait_gone();
    policy.wait_gone();
    world.operator.restart();

    ends_safely(&world, &demo);
    // `standard` would have given up after three retries.
    assert_eq!(runs_of(&world, &demo).len(), 5);
    world.tenant.itself().wait_gone();
}

#[test]
fn no_copy_of_the_token_outlives_the_object() {
    let world = World::start();
    let demo = provisioned(&world, automatic("demo", "destroy"));

    world.object("Secret", TOKEN_SECRET).delete();
    demo.delete();

    ends_safely(&world, &demo);
    eventually("no Secret is left", || {
        let mut secrets = [world.tenant.list("Secret"), world.platform.list("Secret")].concat();
        secrets.retain(|it| it["metadata"]["labels"]["runwarden.io/decisions"].is_null());
        let names: Vec<_> = secrets.iter().map(Json::name).collect();
        if names.is_empty() {
            Ok(())
        } else {
            Err(names.join(", "))
        }
    });
}
