//! A Workspace's outputs, in the ConfigMap and the Secret named `<name>-outputs`.

mod secrets;

use runwarden_tests::prelude::*;

use crate::common::*;

fn state(version: &str) -> Configuration {
    Configuration::resources(1)
        .output("version", version)
        .sensitive_output("password", format!("canary-{version}"))
}

fn pair(world: &World) -> [Object; 2] {
    ["ConfigMap", "Secret"].map(|kind| world.object(kind, "demo-outputs"))
}

#[track_caller]
fn wait_published(world: &World, version: &str) {
    let [map, secret] = pair(world);
    map.wait_for("holds the outputs", |seen| {
        seen["data"] == json!({"version": version})
    });
    secret.wait_for("holds the outputs", |seen| {
        seen.secret("password") == Some(format!("canary-{version}"))
    });
}

fn published(world: &World) -> Result<Object> {
    let demo = ready(world, automatic("demo", "retain"));
    world.hcp.set_state("demo", state("1"))?;
    wait_published(world, "1");
    demo.wait_ready();
    Ok(demo)
}

#[test]
fn an_applys_outputs_are_exact_and_the_sensitive_ones_show_only_in_the_secret() -> Result<()> {
    let world = World::start();
    let demo = ready(&world, automatic("demo", "retain"));
    let configuration = Configuration::resources(1)
        .output("million", 1_000_000)
        .exact_output("big", "123456789012345678901234567890.5")?
        .output("list", json!(["a", {"z": true, "b": 1.5}]))
        .output("größe", "odd name")
        .sensitive_output("nested", json!({"inner": "canary"}));
    world.hcp.upload("demo", configuration)?;

    request_run(&demo, "1");

    let run = nth_run(&world, &demo, 1, RunStatus::Applied);
    let seen = demo.wait_text("/status/runStatus/outputRunID", &run.id);
    let [map, secret] = pair(&world).map(|object| object.get());
    assert_eq!(map.text("/data/million"), "1000000");
    assert_eq!(map.text("/data/big"), "123456789012345678901234567890.5");
    assert_eq!(map.text("/data/list"), r#"["a",{"b":1.5,"z":true}]"#);
    assert!(
        map["data"]
            .as_object()
            .unwrap()
            .values()
            .any(|value| value == "odd name")
    );
    assert_eq!(secret.secret("nested").unwrap(), r#"{"inner":"canary"}"#);
    assert_eq!(
        secret.text("/metadata/labels/workspaceID"),
        seen.text("/status/workspaceID")
    );
    assert_nowhere(&world, "canary");
    Ok(())
}

#[test]
fn outputs_follow_a_state_that_changed_with_no_run_but_only_once_it_is_processed() -> Result<()> {
    let world = World::start();
    let demo = published(&world)?;

    world.hcp.hold_processing("demo")?;
    world.hcp.set_state("demo", state("2"))?;

    demo.wait_reason("OutputsPending");
    wait_published(&world, "1");
    world.hcp.release_processing("demo")?;
    wait_published(&world, "2");
    Ok(())
}

#[test]
fn edited_or_deleted_outputs_are_restored_and_other_peoples_labels_stay() -> Result<()> {
    let world = World::start();
    published(&world)?;
    let [map, secret] = pair(&world);

    map.patch(
        json!({"metadata": {"labels": {"team": "a"}}, "data": {"version": "edited", "extra": "x"}}),
    );
    secret.delete();

    wait_published(&world, "1");
    assert_eq!(map.get().text("/metadata/labels/team"), "a");
    Ok(())
}

#[test]
fn an_output_that_becomes_sensitive_leaves_the_config_map() -> Result<()> {
    let world = World::start();
    published(&world)?;

    world.hcp.set_state(
        "demo",
        Configuration::resources(1).sensitive_output("version", "1"),
    )?;

    let [map, secret] = pair(&world);
    let moved = secret.wait_for("holds the output", |seen| seen.secret("version").is_some());
    assert_eq!(moved.secret("password"), None);
    assert!(map.get()["data"].is_null());
    Ok(())
}

#[test]
fn all_outputs_take_one_request_where_the_token_may_read_state() -> Result<()> {
    let world = World::start();
    published(&world)?;

    let reads = world.hcp.requests().into_iter().map(|request| request.path);
    assert_eq!(reads.filter(|path| path.contains("outputs")).count(), 1);
    Ok(())
}

#[test]
fn a_failed_read_of_one_value_replaces_none() -> Result<()> {
    let world = World::start();
    let forbidden = Fault::on("GET", "/state-versions/*/outputs");
    world.hcp.inject(forbidden.always().status(404));
    let demo = published(&world)?;

    let fault = world.hcp.inject(
        Fault::on("GET", "/state-version-outputs/*")
            .always()
            .status(500),
    );
    world.hcp.set_state("demo", state("2"))?;

    demo.wait_reason("BackendBusy");
    wait_published(&world, "1");
    fault.release();
    wait_published(&world, "2");
    Ok(())
}

#[test]
fn someone_elses_config_map_of_that_name_is_left_alone() -> Result<()> {
    let world = World::start();
    let theirs = world.apply(config_map("demo-outputs", &[("theirs", "x")]));
    let demo = ready(&world, workspace("demo"));

    world.hcp.set_state("demo", state("1"))?;

    assert_says(
        &demo.wait_stalled("KubernetesError").message("Stalled"),
        "ConfigMap demo-outputs",
    );
    assert_eq!(theirs.get()["data"], json!({"theirs": "x"}));
    theirs.delete();
    wait_published(&world, "1");
    Ok(())
}

#[test]
fn outputs_go_with_their_object_and_orphaned_ones_serve_its_successor() -> Result<()> {
    let world = World::start();
    let demo = published(&world)?;
    demo.delete_with(json!({"propagationPolicy": "Orphan"}));
    demo.wait_gone();
    world.hcp.set_state("demo", state("2"))?;

    let demo = ready(&world, workspace("demo"));

    wait_published(&world, "2");
    demo.delete();
    pair(&world).iter().for_each(Object::wait_gone);
    Ok(())
}

#[test]
fn a_settled_workspace_causes_no_write_even_across_restarts_and_periodic_checks() -> Result<()> {
    let world = World::builder()
        .flag("--workspace-sync-period=300ms")
        .start();
    world.apply(secret("values", &[("key", "x")]));
    let demo = ready(&world, automatic("demo", "destroy").with_spec(json!({
        "description": "settled",
        "tags": ["Mixed-Case"],
        "terraformVariables": [{"name": "key", "sensitive": true, "valueFrom": {"secretKeyRef": {"name": "values", "key": "key"}}}],
        "notifications": [{"name": "hook", "type": "generic", "url": "https://hooks.invalid/a", "token": "t"}],
    })));
    world.hcp.upload("demo", state("1"))?;
    request_run(&demo, "1");
    wait_published(&world, "1");
    demo.wait_ready();
    world.settle();
    let before = world.operator_writes();
    world.hcp.clear_requests();

    world.settle();
    world.operator.restart();
    world.settle();
    world.settle();

    assert_eq!(world.operator_writes()[before.len()..], [""; 0]);
    assert_eq!(world.hcp.traffic().writes, 0);
    assert!(
        !world
            .hcp
            .requests()
            .iter()
            .any(|request| request.path.contains("outputs"))
    );
    Ok(())
}
