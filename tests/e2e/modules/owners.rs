//! Who has a Module's workspace, when people mistype, copy, rename, restore and prune.

use runwarden_tests::prelude::*;

use super::{applied, destroying, resources, statuses, vacant};
use crate::common::*;

#[test]
fn a_mistyped_workspace_that_is_in_use_is_not_touched() -> Result<()> {
    let world = with_every_kind();
    let id = vacant(&world);
    world.hcp.provision(
        "demo",
        Configuration::addresses(["module.this.aws_db_instance.main"]),
    )?;

    let demo = world.apply(destroying());

    assert_says(
        &demo.wait_stalled("WorkspaceInUse").message("Stalled"),
        "already has resources",
    );
    assert_says(
        &world.runwarden(&["explain", "demo"]).stdout,
        &format!("{ACKNOWLEDGE}={id}"),
    );
    demo.delete();
    demo.wait_gone();
    assert_eq!(world.hcp.traffic().writes, 0);

    applied(&world, destroying().with_annotation(ACKNOWLEDGE, &id));
    Ok(())
}

#[test]
fn a_copy_owns_nothing_and_a_rename_destroys_nothing() {
    let world = with_every_kind();
    vacant(&world);
    let demo = applied(&world, destroying());
    let link = demo.get()["metadata"]["annotations"].clone();
    let named = |name| destroying().with(json!({"metadata": {"name": name, "annotations": link}}));

    let copy = world.apply(named("copy"));
    copy.wait_stalled("AlreadyOwned");
    copy.delete();
    copy.wait_gone();

    world.apply(named("renamed")).wait_stalled("AlreadyOwned");
    demo.delete();
    demo.wait_stalled("SuccessorWaiting");
    world.settle();
    assert_eq!((resources(&world), statuses(&world).len()), (3, 1));
}

#[test]
fn it_keeps_its_workspace_through_a_restore_and_a_changed_name() -> Result<()> {
    let world = with_every_kind();
    let id = vacant(&world);
    world.hcp.create_workspace("other")?;
    let demo = applied(&world, destroying());

    world.operator.kill();
    erase_status(&demo);
    demo.patch_spec(json!({"workspace": {"name": "other"}}));
    world.operator.restart();

    assert_eq!(
        demo.wait_stalled("WorkspaceChanged")
            .text("/status/workspaceID"),
        id
    );
    demo.delete();
    demo.wait_gone();
    assert_eq!(resources(&world), 0);
    assert!(world.hcp.runs("other").is_empty());
    Ok(())
}

#[test]
fn it_waits_for_the_variables_of_a_workspace_whose_create_has_no_reply_yet() {
    let world = with_every_kind();
    let module = world.object("Module", "subnets");
    let create = (world.hcp).inject(Fault::on("POST", "/organizations/*/workspaces").gate_after());
    (world.hcp).inject(Fault::on("POST", "/workspaces/*/vars").status(500));

    apply_example(&world, "module");

    module.wait_for("waits for the Workspace", |seen| {
        (seen["status"].to_string()).contains("to write its variables")
    });
    assert!(world.hcp.runs("subnets").is_empty());
    create.release();
    module.wait_for("is applied", |seen| {
        seen.is("Ready") && seen["status"]["resources"] == 3
    });
    let variables = &world.hcp.runs("subnets")[0].variables;
    assert!(variables.contains_key("terraform/base_cidr_block"));
    assert!(variables.contains_key("terraform/networks"));
}

#[test]
fn in_the_example_only_the_module_acts_on_its_runs_and_it_is_deleted_first() {
    let world = with_every_kind();
    let [workspace, module] = ["Workspace", "Module"].map(|kind| world.object(kind, "subnets"));
    let failure = Script::default().fail(Phase::Apply, "Rate exceeded");
    world.hcp.script("subnets", [failure]);
    world.apply(eager_retry().with(json!({"selector": {}})));

    apply_example(&world, "module");

    module.wait_for("is applied", |seen| {
        seen.is("Ready") && seen["status"]["resources"] == 3
    });
    let runs = world.hcp.runs("subnets");
    assert_eq!(
        Vec::from_iter(runs.iter().map(|run| run.commands.join(","))),
        ["apply", "apply"]
    );
    assert_eq!(
        runs[0].variables["terraform/base_cidr_block"],
        "10.20.0.0/16"
    );
    assert!(workspace.wait_ready()["status"]["run"].is_null());

    workspace.delete();
    module.delete();
    ends_safely(&world, &workspace);
    module.wait_gone();
    assert_eq!(runs_of(&world, &module).len(), 3);
}
