//! Asking for runs, approving them and pausing, by HashiCorp's annotations and by ours.

mod inputs;
mod plans;
mod source;

use runwarden_tests::prelude::*;

use crate::common::*;

const RUN_NEW: &str = "workspace.app.terraform.io/run-new";
const RUN_TYPE: &str = "workspace.app.terraform.io/run-type";

fn run_new(object: &Object, run_type: Option<&str>) {
    object.patch(json!({"metadata": {"annotations": {RUN_NEW: "true", RUN_TYPE: run_type}}}));
}

#[track_caller]
fn wait_acknowledged(object: &Object) {
    object.wait_for("has run-new reset", |seen| {
        seen.annotation(RUN_NEW) == "false"
    });
}

/// A manual Workspace whose first run awaits approval, and that run's id.
fn awaiting_approval(world: &World) -> (Object, String) {
    let demo = ready(world, workspace("demo"));
    run_new(&demo, Some("apply"));
    let run = nth_run(world, &demo, 1, RunStatus::Planned).id;
    demo.wait_reason("AwaitingApproval");
    (demo, run)
}

#[test]
fn creating_or_editing_a_workspace_starts_no_run() {
    let world = World::start();
    let demo = ready(&world, automatic("demo", "retain"));

    demo.patch_spec(json!({"description": "edited", "name": "renamed"}));
    demo.wait_ready();
    world.settle();

    assert_eq!(
        world.hcp.workspace("renamed").unwrap().settings["description"],
        "edited"
    );
    assert_eq!(world.hcp.workspaces().len(), 1);
    assert_eq!(world.hcp.count("POST", "/runs"), 0);
}

#[test]
fn run_new_starts_a_plan_only_run_by_default() {
    let world = World::start();
    let demo = ready(&world, automatic("demo", "retain"));
    demo.annotate("workspace.app.terraform.io/run-terraform-version", "1.9.8");

    run_new(&demo, None);

    let run = nth_run(&world, &demo, 1, RunStatus::PlannedAndFinished);
    assert!(run.asked.plan_only);
    assert_eq!(run.asked.terraform_version.as_deref(), Some("1.9.8"));
    wait_acknowledged(&demo);
    let seen = demo.wait_text("/status/plan/status", "planned_and_finished");
    assert_eq!(seen["status"]["plan"]["id"], run.id);
    assert_eq!(world.hcp.workspace("demo").unwrap().resources, 0);
}

#[test]
fn run_new_starts_one_run_of_the_asked_type_each_time_it_is_set() {
    let world = World::start();
    let demo = ready(&world, automatic("demo", "retain"));

    for (index, run_type) in ["apply", "refresh", "apply"].into_iter().enumerate() {
        run_new(&demo, Some(run_type));
        let run = nth_run(&world, &demo, index + 1, RunStatus::Planning);
        assert_eq!(run.asked.refresh_only, run_type == "refresh");
        assert!(!run.asked.plan_only && !run.auto_apply);
        wait_acknowledged(&demo);
        demo.wait_ready();
    }

    world.settle();
    assert_eq!(runs_of(&world, &demo).len(), 3);
    assert_eq!(world.hcp.workspace("demo").unwrap().resources, 3);
}

#[test]
fn run_new_starts_one_run_though_the_operator_dies_before_resetting_it() {
    let world = World::start();
    let demo = ready(&world, automatic("demo", "retain"));
    let create = world.hcp.inject(Fault::on("POST", "/runs").gate_after());
    run_new(&demo, Some("apply"));
    eventually("the run has been made", || create.hits() > 0);

    world.operator.restart();

    nth_run(&world, &demo, 1, RunStatus::Applied);
    wait_acknowledged(&demo);
    world.settle();
    assert_eq!(runs_of(&world, &demo).len(), 1);
}

#[test]
fn an_unknown_run_type_stalls_until_it_is_corrected() {
    let world = World::start();
    let demo = ready(&world, automatic("demo", "retain"));

    run_new(&demo, Some("destroy"));
    assert_says(
        &demo.wait_stalled("InvalidRequest").message("Stalled"),
        "destroy",
    );
    assert!(runs_of(&world, &demo).is_empty());

    demo.annotate(RUN_TYPE, "apply");
    nth_run(&world, &demo, 1, RunStatus::Applied);
}

#[test]
fn a_run_token_that_is_applied_again_starts_nothing() {
    let world = World::start();
    let manifest = automatic("demo", "retain").with_annotation("runwarden.io/run", "v1");
    let demo = world.apply(manifest.clone());
    nth_run(&world, &demo, 1, RunStatus::Applied);

    world.apply(manifest.with_label("synced", "again"));
    world.operator.restart();
    world.settle();

    assert_eq!(runs_of(&world, &demo).len(), 1);
}

#[test]
fn a_manual_plan_waits_for_the_approval_that_names_it() {
    let world = World::start();
    let (demo, run) = awaiting_approval(&world);

    demo.annotate("runwarden.io/approve", "run-AnotherOne");
    let seen = demo.wait_for("refuses the approval", |seen| {
        seen.message("Reconciling").contains("run-AnotherOne")
    });
    assert!(!seen.is("Stalled") && !seen.is("Ready"));
    assert_says(&seen.message("Reconciling"), "create 3");
    assert_eq!(world.hcp.run(&run).unwrap().status, RunStatus::Planned);

    demo.annotate("runwarden.io/approve", &*run);
    shows_run(&demo, &run, "applied");
    world
        .kubectl(&[
            "wait",
            "--for=condition=Ready",
            "workspace/demo",
            "--timeout=90s",
        ])
        .success();
}

#[test]
fn an_approval_does_not_carry_over_to_the_next_plan() -> Result<()> {
    let world = World::start();
    let (demo, first) = awaiting_approval(&world);
    demo.annotate("runwarden.io/approve", &*first);
    shows_run(&demo, &first, "applied");

    world.hcp.upload("demo", Configuration::resources(5))?;
    request_run(&demo, "2");

    let second = nth_run(&world, &demo, 2, RunStatus::Planned);
    demo.wait_reason("AwaitingApproval");
    world.settle();
    assert_eq!(
        world.hcp.run(&second.id).unwrap().status,
        RunStatus::Planned
    );
    Ok(())
}

#[test]
fn a_manual_plan_can_be_confirmed_in_hcp() -> Result<()> {
    let world = World::start();
    let (demo, run) = awaiting_approval(&world);

    world.hcp.confirm(&run)?;

    shows_run(&demo, &run, "applied");
    demo.wait_ready();
    assert_eq!(world.hcp.count("POST", "/runs/*/actions/apply"), 0);
    Ok(())
}

#[test]
fn a_discarded_plan_is_not_retried() {
    let world = World::start();
    let (demo, run) = awaiting_approval(&world);

    demo.annotate("runwarden.io/discard", &*run);

    shows_run(&demo, &run, "discarded");
    demo.wait_stalled("RunFailed");
    assert_eq!(runs_of(&world, &demo).len(), 1);
}

#[test]
fn a_policy_can_cancel_a_run_in_progress() {
    let world = World::start();
    let (demo, run) = planning(&world);

    let impatient = Policy::answering("impatient", json!({"action": "cancel"}));
    world.platform.apply(impatient.steps(&["progress"]));

    shows_run(&demo, &run.id, "canceled");
}

#[test]
fn someone_elses_plan_is_not_approved_under_auto() -> Result<()> {
    let world = World::start();
    let demo = ready(&world, automatic("demo", "retain"));

    let run = world
        .hcp
        .start_run("demo", NewRun::apply().auto_apply(false))?;

    shows_run(&demo, &run, "planned");
    demo.wait_reason("AwaitingApproval");
    world.settle();
    assert_eq!(world.hcp.run(&run).unwrap().status, RunStatus::Planned);
    Ok(())
}

#[test]
fn a_paused_workspace_is_neither_changed_nor_deleted_until_it_resumes() {
    let world = World::start();
    let demo = provisioned(&world, automatic("demo", "destroy"));
    let _polled = ready(&world, workspace("other"));
    demo.annotate(PAUSED, "true");
    world.settle();
    world.hcp.clear_requests();

    demo.patch_spec(json!({"description": "edited"}));
    run_new(&demo, Some("apply"));
    world.settle();
    demo.delete();
    world.settle();
    assert_eq!(world.hcp.traffic().writes, 0);
    assert_intact(&world, &demo);

    demo.annotate(PAUSED, None);
    ends_safely(&world, &demo);
}
