//! The Module kind: its runs, its workspace and its deletion.

mod owners;

use runwarden_tests::module;
use runwarden_tests::prelude::*;

use crate::common::*;

/// Creates the empty workspace `demo`, which applies by itself, and returns its id.
pub fn vacant(world: &World) -> String {
    let attributes = json!({"name": "demo", "auto-apply": true});
    world.hcp.create_workspace_with(attributes).unwrap()
}

/// The Module `demo`, with two outputs and `deletionPolicy: destroy`.
pub fn destroying() -> Json {
    let outputs = json!([{"name": "address"}, {"name": "password", "sensitive": true}]);
    module("demo").with_spec(json!({"outputs": outputs, "deletionPolicy": "destroy"}))
}

/// Applies a Module, and waits until it is Ready with its three resources.
#[track_caller]
pub fn applied(world: &World, manifest: Json) -> Object {
    let object = world.apply(manifest);
    object.wait_for("is applied", |seen| {
        seen.is("Ready") && seen["status"]["resources"] == 3
    });
    object
}

fn statuses(world: &World) -> Vec<RunStatus> {
    Vec::from_iter(world.hcp.runs("demo").iter().map(|run| run.status))
}

fn resources(world: &World) -> usize {
    world.hcp.workspace("demo").unwrap().resources
}

#[test]
fn it_runs_when_its_code_changes_and_for_no_other_edit() {
    let world = with_every_kind();
    vacant(&world);
    let outputs = |kind| world.object(kind, "demo-module-outputs");

    let demo = applied(
        &world,
        destroying().with_spec(json!({"variables": [{"name": "size"}]})),
    );

    let uploads = world.hcp.uploads();
    assert_says(
        &uploads[0].files.as_ref().unwrap()["main.tf"],
        "size = var.size",
    );
    assert_eq!(
        world.hcp.runs("demo")[0].configuration_version,
        uploads[0].id
    );
    outputs("ConfigMap").wait_text("/data/address", "address-1.0.0");
    wait_secret(&outputs("Secret"), "password", "password-1.0.0");
    assert_says(&world.runwarden(&["status"]).stdout, "module/demo");
    assert_says(
        &world.runwarden(&["explain", "module/demo"]).stdout,
        "/workspaces/demo",
    );

    demo.patch_spec(json!({"deletionPolicy": "retain"}));
    demo.wait_ready();
    assert_settles(&world);
    assert_eq!((world.hcp.uploads().len(), statuses(&world).len()), (1, 1));

    demo.patch_spec(json!({"module": {"version": "2.0.0"}}));
    outputs("ConfigMap").wait_text("/data/address", "address-2.0.0");
    demo.patch_spec(json!({"restartedAt": "now"}));
    nth_run(&world, &demo, 3, RunStatus::PlannedAndFinished);

    demo.delete();
    demo.wait_gone();
    assert_eq!((resources(&world), statuses(&world).len()), (3, 3));
    assert_eq!(world.hcp.traffic().leaked_tokens, 0);
}

#[test]
fn a_policy_retries_its_failed_apply_and_its_failed_destroy() {
    let world = with_every_kind();
    vacant(&world);
    world.apply(eager_retry());
    let failure = || {
        Script::default()
            .fail(Phase::Apply, "Rate exceeded")
            .leave(1)
    };
    world
        .hcp
        .script("demo", [failure(), Script::default(), failure()]);

    let demo = applied(&world, destroying().with_policies("eager"));
    demo.delete();

    demo.wait_gone();
    let (failed, done) = (RunStatus::Errored, RunStatus::Applied);
    assert_eq!(statuses(&world), [failed, done, failed, done]);
    assert_eq!(resources(&world), 0);
}

#[test]
fn a_plan_waits_for_a_person_without_auto_apply_or_if_it_removes_what_is_not_the_modules()
-> Result<()> {
    let world = with_every_kind();
    world.hcp.create_workspace("demo")?;
    let demo = world.apply(destroying());
    demo.wait_reason("AwaitingApproval");
    assert_says(
        &world.runwarden(&["plan", "demo"]).stdout,
        "module.this.terraform_data.r0",
    );
    world.hcp.confirm(&world.hcp.runs("demo")[0].id)?;
    demo.wait_ready();
    world
        .hcp
        .update_workspace("demo", json!({"auto-apply": true}))?;
    demo.wait_for("knows the setting", |seen| {
        seen["status"]["autoApply"] == true
    });

    demo.patch_spec(json!({"name": "renamed"}));

    demo.wait_for("holds the plan", |seen| {
        seen.message("Ready").contains("not in module.renamed")
    });
    assert_eq!(statuses(&world), [RunStatus::Applied, RunStatus::Planned]);
    Ok(())
}

#[test]
fn a_takeover_does_not_repeat_a_run_that_failed_before_it() -> Result<()> {
    let world = World::builder().every_hcp_kind().stopped().start();
    let id = vacant(&world);
    world.apply(eager_retry());
    world.hcp.script(
        "demo",
        [Script::default().fail(Phase::Apply, "Rate exceeded")],
    );
    let run = world.hcp.start_run("demo", NewRun::apply())?;
    let version = world
        .hcp
        .wait_for_run(&run, RunStatus::Errored)?
        .configuration_version;
    let demo = world.apply(destroying().with_policies("eager"));
    demo.patch_status(json!({
        "observedGeneration": 1,
        "workspaceID": id,
        "configurationVersion": {"id": version, "status": "uploaded"},
        "run": {"id": run, "status": "errored", "configurationVersion": version},
    }));

    world.operator.restart();

    assert_says(
        &demo.wait_stalled("RunFailed").message("Stalled"),
        "is not retried",
    );
    assert_eq!(world.hcp.traffic().writes, 0);
    request_run(&demo, "1");
    nth_run(&world, &demo, 2, RunStatus::Applied);
    Ok(())
}
