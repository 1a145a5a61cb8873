//! A Workspace's lifecycles on a server that leaves out all that a compatible one is known to lack.

use runwarden_tests::Builder;
use runwarden_tests::hcp::Quirks;
use runwarden_tests::prelude::*;

use crate::common::*;
use crate::modules::{applied, destroying, vacant};

fn sparse() -> Builder {
    World::builder().hcp(|hcp| hcp.quirks = Quirks::SPARSE)
}

fn in_use(world: &World, deletion_policy: &str) -> Result<Object> {
    let demo = ready(world, automatic("demo", deletion_policy));
    world.hcp.provision("demo", Configuration::resources(3))?;
    Ok(demo)
}

#[test]
fn one_request_makes_one_run_with_its_plan_and_its_outputs() -> Result<()> {
    let world = sparse().start();
    let demo = ready(&world, workspace("demo"));
    let configuration = Configuration::resources(3).output("address", "a");
    world
        .hcp
        .upload("demo", configuration.sensitive_output("password", "p"))?;
    world.hcp.inject(Fault::on("POST", "/runs").drop_reply());

    request_run(&demo, "1");

    demo.wait_reason("AwaitingApproval");
    assert_says(
        &world.runwarden(&["plan", "demo"]).stdout,
        "terraform_data.r2",
    );
    world.hcp.confirm(&world.hcp.runs("demo")[0].id)?;
    world
        .object("ConfigMap", "demo-outputs")
        .wait_text("/data/address", "a");
    wait_secret(&world.object("Secret", "demo-outputs"), "password", "p");
    demo.wait_ready();
    assert_settles(&world);
    assert_eq!(world.hcp.runs("demo").len(), 1);
    Ok(())
}

#[test]
fn an_error_has_its_text_and_its_class() {
    let world = sparse().start();
    let demo = ready(&world, automatic("demo", "retain"));
    let failures = [
        (Phase::Apply, "Throttling: Rate exceeded"),
        (Phase::Plan, "Unsupported argument"),
    ];
    world.hcp.script(
        "demo",
        failures.map(|(phase, text)| Script::default().fail(phase, text)),
    );

    request_run(&demo, "1");
    assert_says(
        &demo.wait_reason("RetryScheduled").message("Reconciling"),
        "Rate exceeded",
    );
    request_run(&demo, "2");
    assert_says(
        &demo.wait_stalled("RunFailed").message("Stalled"),
        "Unsupported argument",
    );
}

#[test]
fn a_refresh_that_the_server_makes_an_apply_waits_for_a_person() {
    let world = sparse().start();
    let demo = ready(&world, automatic("demo", "retain"));

    world
        .runwarden(&["run", "demo", "--type=refresh"])
        .success();

    demo.wait_reason("AwaitingApproval");
    world.settle();
    assert_eq!(
        Vec::from_iter(world.hcp.runs("demo").iter().map(|run| run.status)),
        [RunStatus::Planned]
    );
}

#[test]
fn a_name_that_is_taken_and_an_agent_pool_are_understood() -> Result<()> {
    let world = sparse().start();
    world.hcp.create_workspace("taken")?;
    world.hcp.add_agent_pool("pool");

    world.apply(workspace("taken")).wait_stalled("NameTaken");
    ready(
        &world,
        workspace("demo")
            .with_spec(json!({"executionMode": "agent", "agentPool": {"name": "pool"}})),
    );
    Ok(())
}

/// `left` is how many resources the workspace has when it is deleted.
fn is_deleted(deletion_policy: &str, left: Option<usize>) -> Result<()> {
    let world = sparse().start();
    let demo = in_use(&world, deletion_policy)?;

    demo.delete();
    if deletion_policy == "soft" {
        demo.wait_for("waits", |seen| {
            seen.message("Ready").contains("3 resources")
        });
        world.hcp.empty_state("demo")?;
    }

    demo.wait_gone();
    assert_eq!(world.hcp.erased().first().map(|it| it.0.resources), left);
    Ok(())
}

variants! {
    retain_leaves_the_workspace: is_deleted("retain", None);
    soft_waits_for_an_empty_state: is_deleted("soft", Some(0));
    destroy_empties_it_first: is_deleted("destroy", Some(0));
    force_deletes_it_as_it_is: is_deleted("force", Some(3));
}

#[test]
fn a_state_that_is_written_just_before_the_lock_stops_the_deletion() -> Result<()> {
    let world = sparse().start();
    let demo = ready(&world, automatic("demo", "soft"));
    let locking = world
        .hcp
        .inject(Fault::on("POST", "/workspaces/*/actions/lock").gate_before());
    demo.delete();
    locking.arrived()?;

    world.hcp.provision("demo", Configuration::resources(3))?;
    locking.release();

    demo.wait_for("waits", |seen| {
        seen.message("Ready").contains("3 resources")
    });
    assert_intact(&world, &demo);
    assert_eq!(world.hcp.workspace("demo").unwrap().lock, None);
    Ok(())
}

#[test]
fn a_module_is_applied_and_destroyed() {
    let world = sparse().every_hcp_kind().start();
    vacant(&world);
    let demo = applied(&world, destroying());
    world
        .object("ConfigMap", "demo-module-outputs")
        .wait_text("/data/address", "address-1.0.0");

    demo.delete();

    demo.wait_gone();
    assert_eq!(
        (
            world.hcp.workspace("demo").unwrap().resources,
            world.hcp.runs("demo").len()
        ),
        (0, 2)
    );
}
