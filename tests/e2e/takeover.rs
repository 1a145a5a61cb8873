//! Taking Workspaces over from HashiCorp's operator, running beside it, and handing them back.

use runwarden_tests::prelude::*;
use runwarden_tests::upstream::Upstream;

use crate::common::*;
use crate::upstream_common::wait_reconciled_by_upstream;

const TAKE_OVER: &str = "runwarden.io/take-over";
const QUICKLY: [&str; 1] = ["--workspace-sync-period=1s"];

fn with_outputs() -> Configuration {
    Configuration::resources(3)
        .output("url", "https://a?b&c")
        .output("map", json!({"b": [1], "a": "<x>"}))
        .sensitive_output("key", "canary")
}

/// An object as HashiCorp's operator leaves it, on a workspace with three resources.
fn inherited(world: &World, manifest: Json) -> Result<Object> {
    let object = world.apply(manifest.with(json!({"metadata": {"finalizers": [FINALIZER]}})));
    let auto = object.get().text("/spec/applyMethod") == "auto";
    let id = world
        .hcp
        .create_workspace_with(json!({"name": object.name(), "auto-apply": auto}))?;
    world.hcp.provision(&id, Configuration::resources(3))?;
    object.patch_status(
        json!({"workspaceID": id, "observedGeneration": 1, "terraformVersion": "1.15.5"}),
    );
    Ok(object)
}

/// The same, deleted, with a destroy that follows this script.
fn inherited_in_mid_destroy(world: &World, script: Script) -> Result<(Object, String)> {
    let demo = inherited(world, automatic("demo", "destroy"))?;
    demo.delete();
    world.hcp.script("demo", [script]);
    let run = world.hcp.start_run("demo", NewRun::destroy())?;
    demo.patch_status(json!({"destroyRunID": run, "runStatus": {"id": run, "status": "pending"}}));
    Ok((demo, run))
}

/// The user agent of each write that HCP has had.
fn writers(world: &World) -> Vec<String> {
    let agents = world
        .hcp
        .writes()
        .into_iter()
        .filter_map(|write| write.user_agent);
    agents
        .map(|agent| agent.split('/').next().unwrap().to_owned())
        .collect()
}

#[test]
fn an_inherited_workspace_is_trusted_and_nothing_is_written_to_it() -> Result<()> {
    let world = World::builder().stopped().start();
    let demo = inherited(&world, automatic("demo", "destroy"))?;

    world.operator.restart();

    demo.wait_ready();
    world.settle();
    assert_eq!(writers(&world), [""; 0]);
    assert_intact(&world, &demo);
    Ok(())
}

#[test]
fn an_inherited_destroy_in_progress_is_followed_and_not_repeated() -> Result<()> {
    let world = World::builder().stopped().start();
    let (demo, run) = inherited_in_mid_destroy(&world, Script::default().hold(Phase::Apply))?;

    world.operator.restart();
    shows_run(&demo, &run, "applying");
    world.hcp.release_run(&run)?;

    ends_safely(&world, &demo);
    assert_eq!(runs_of(&world, &demo).len(), 1);
    Ok(())
}

#[test]
fn an_inherited_destroy_that_failed_is_retried_as_our_own() -> Result<()> {
    let world = World::builder().stopped().start();
    let (demo, run) = inherited_in_mid_destroy(
        &world,
        Script::default().fail(Phase::Apply, "Throttling: Rate exceeded"),
    )?;
    world.hcp.wait_for_run(&run, RunStatus::Errored)?;

    world.operator.restart();

    let seen = demo.wait_reason("RetryScheduled");
    assert_eq!(seen.text("/status/run/id"), run);
    assert_eq!(seen.text("/status/runStatus/status"), "errored");
    request_run(&demo, "now");
    ends_safely(&world, &demo);
    Ok(())
}

#[test]
fn an_inherited_deletion_whose_workspace_was_deleted_by_hand_finishes() -> Result<()> {
    let world = World::builder().stopped().start();
    let (demo, _) =
        inherited_in_mid_destroy(&world, Script::default().fail(Phase::Plan, "denied"))?;
    world.hcp.delete_workspace("demo")?;

    world.operator.restart();

    demo.wait_gone();
    assert_eq!(writers(&world), [""; 0]);
    Ok(())
}

#[test]
fn beside_the_other_operator_only_paused_objects_that_opt_in_are_served() {
    let world = World::builder().flag("--beside-hcp-operator").start();
    let others = [
        workspace("plain"),
        workspace("paused").with_annotation(PAUSED, "true"),
        workspace("unpaused").with_annotation(TAKE_OVER, "true"),
    ]
    .map(|manifest| world.apply(manifest));

    ready(
        &world,
        workspace("ours")
            .with_annotation(PAUSED, "true")
            .with_annotation(TAKE_OVER, "true"),
    );

    world.settle();
    assert_eq!(world.hcp.workspace_count(), 1);
    for other in others {
        assert!(
            other.get().finalizers().is_empty() && other.get()["status"].is_null(),
            "{other} was touched"
        );
    }
}

#[test]
fn a_run_new_that_was_served_is_not_served_again_when_status_is_lost() {
    let world = World::start();
    let demo = ready(&world, workspace("demo"));
    demo.annotate("workspace.app.terraform.io/run-new", "true");
    demo.wait_text("/status/plan/status", "planned_and_finished");

    world.operator.kill();
    demo.patch_status(json!({"lifecycle": null, "conditions": null}));
    world.operator.restart();

    demo.wait_ready();
    world.settle();
    assert_eq!(world.hcp.runs("demo").len(), 1);
}

#[test]
#[ignore = "needs HashiCorp's operator: ./dev test upstream -- --ignored"]
fn upstreams_stuck_destroy_finishes_after_the_takeover() -> Result<()> {
    Upstream::confine(|upstream| {
        let world = World::builder().stopped().start();
        let theirs = upstream.start(&world, &QUICKLY);
        let demo = world.apply(automatic("demo", "destroy"));
        wait_reconciled_by_upstream(&demo);
        let apply = world.hcp.start_run("demo", NewRun::apply())?;
        world.hcp.wait_for_run(&apply, RunStatus::Applied)?;

        world
            .hcp
            .script("demo", [Script::default().hold(Phase::Plan)]);
        demo.delete();
        let cancelled = nth_run(&world, &demo, 2, RunStatus::Planning).id;
        demo.wait_text("/status/destroyRunID", &cancelled);
        world.hcp.cancel(&cancelled)?;
        let by_hand = world.hcp.start_run("demo", NewRun::destroy())?;
        world.hcp.wait_for_run(&by_hand, RunStatus::Applied)?;
        world.hcp.clear_requests();
        eventually("it has looked at the cancelled run again and again", || {
            world.hcp.count("GET", &format!("/runs/{cancelled}")) >= 2
        });
        assert!(
            demo.exists() && world.hcp.workspace("demo").is_some(),
            "it is stuck"
        );

        theirs.kill();
        world.operator.restart();

        ends_safely(&world, &demo);
        assert_eq!(runs_of(&world, &demo).len(), 3);
        Ok(())
    })
}

#[test]
#[ignore = "needs HashiCorp's operator: ./dev test upstream -- --ignored"]
fn an_object_that_upstream_settled_is_taken_over_with_no_run_and_no_change() -> Result<()> {
    Upstream::confine(|upstream| {
        let world = World::builder()
            .stopped()
            .hcp(|hcp| hcp.configuration = Some(with_outputs()))
            .start();
        let theirs = upstream.start(&world, &QUICKLY);
        let demo = world.apply(automatic("demo", "destroy").with_spec(json!({
        "description": "kept",
        "tags": ["a"],
        "terraformVariables": [{"name": "size", "value": "1"}, {"name": "key", "value": "x", "sensitive": true}],
    })));
        wait_reconciled_by_upstream(&demo);
        let apply = world.hcp.start_run("demo", NewRun::apply())?;
        demo.wait_text("/status/runStatus/outputRunID", &apply);
        theirs.kill();
        let outputs = || {
            ["ConfigMap", "Secret"]
                .map(|kind| world.object(kind, "demo-outputs").get()["data"].clone())
        };
        let before = (world.hcp.snapshot("demo"), outputs());
        world.hcp.clear_requests();

        world.operator.restart();

        demo.wait_ready();
        world.settle();
        assert_eq!((world.hcp.snapshot("demo"), outputs()), before);
        assert_eq!(world.hcp.runs("demo").len(), 1);
        let writes = world.hcp.writes();
        assert!(
            writes
                .iter()
                .all(|write| write.method == "PATCH" && write.path.contains("/vars/")),
            "{writes:?}"
        );
        Ok(())
    })
}

#[test]
#[ignore = "needs HashiCorp's operator: ./dev test upstream -- --ignored"]
fn an_object_moves_from_upstream_and_back_while_both_run() -> Result<()> {
    Upstream::confine(|upstream| {
        let world = World::builder().flag("--beside-hcp-operator").start();
        let _theirs = upstream.start(&world, &[]);
        let demo = world.apply(workspace("demo"));
        let id = wait_reconciled_by_upstream(&demo)
            .text("/status/workspaceID")
            .to_owned();
        let describe = |text: &str| {
            world.hcp.clear_requests();
            demo.patch_spec(json!({"description": text}));
            eventually("the description is written", || {
                world.hcp.workspace(&id).unwrap().settings["description"] == text
            });
            let mut writers = writers(&world);
            writers.dedup();
            writers
        };
        let mark = |value: Option<&str>| {
            demo.patch(json!({"metadata": {"annotations": {PAUSED: value, TAKE_OVER: value}}}))
        };

        mark(Some("true"));
        demo.wait_ready();
        assert_eq!(describe("ours"), ["runwarden"]);
        demo.wait_ready();

        mark(None);
        assert_eq!(describe("theirs"), ["HCPTerraformOperator"]);
        assert_eq!(
            wait_reconciled_by_upstream(&demo).text("/status/workspaceID"),
            id
        );

        mark(Some("true"));
        demo.wait_ready();
        assert_eq!(
            (world.hcp.workspace_count(), world.hcp.runs(&id).len()),
            (1, 0)
        );
        Ok(())
    })
}
