//! A Secret's value, however a Workspace's run shows it, stays in Secrets.

use runwarden_tests::prelude::*;

use crate::common::*;

fn with_secret(world: &World, value: &str) -> Object {
    set_value(world, value);
    let from = json!({"secretKeyRef": {"name": "db", "key": "value"}});
    let spec = json!({"terraformVariables": [{"name": "db", "valueFrom": from}]});
    ready(world, workspace("demo").with_spec(spec))
}

fn set_value(world: &World, value: &str) {
    world.apply(secret("db", &[("value", value)]));
}

fn is_blanked(value: &str, shown_as: &str) -> Result<()> {
    let world = World::start();
    let demo = with_secret(&world, value);
    let error = format!("Invalid value\nIt was {shown_as} today.");
    world
        .hcp
        .script_always("demo", Script::default().fail(Phase::Plan, &error));

    request_run(&demo, "1");

    demo.wait_for("shows the error", |seen| {
        seen.message("Ready").contains("today")
    });
    assert_nowhere(&world, shown_as.split_whitespace().last().unwrap());
    Ok(())
}

variants! {
    a_wrapped_value_is_blanked: is_blanked("one two canary", "one two\ncanary");
    a_field_of_a_json_value_is_blanked: is_blanked(r#"{"password": "canary-1"}"#, "canary-1");
    an_encoded_value_is_blanked: is_blanked("canary-1", "Y2FuYXJ5LTE=");
}

#[test]
fn a_value_is_blanked_in_addresses_moves_and_warnings() {
    let world = World::start();
    let demo = with_secret(&world, "canary-1");
    let changes = json!([{
        "address": "a.new[\"canary-1\"]", "previous_address": "a.old[\"canary-1\"]", "type": "a",
        "change": {"actions": ["update"], "before": {"tags": {}}, "after": {"tags": {"canary-1": 1}}},
    }]);
    let script = Script::default().plan_field("resource_changes", changes);
    world
        .hcp
        .script("demo", [script.warn("Check failed\nIt was canary-1.")]);

    request_run(&demo, "1");

    demo.wait_reason("AwaitingApproval");
    assert_says(&world.runwarden(&["plan", "demo"]).success(), "a.new[");
    assert_nowhere(&world, "canary");
}

fn outlasts_a_rotation(restart: bool) -> Result<()> {
    let world = World::start();
    let demo = with_secret(&world, "canary-1");
    let script = Script::default().hold(Phase::Plan);
    world
        .hcp
        .script("demo", [script.fail(Phase::Plan, "It was canary-1.")]);
    request_run(&demo, "1");
    let run = nth_run(&world, &demo, 1, RunStatus::Planning);
    demo.wait_text("/status/run/id", &run.id);
    set_value(&world, "rotated-2");
    eventually("the new value is written", || {
        (world.hcp.variable("demo", "terraform", "db"))
            .is_some_and(|it| it.text("value") == "rotated-2")
    });
    if restart {
        world.operator.restart();
    }

    world.hcp.release_run(&run.id)?;

    let seen = demo.wait_text("/status/run/phase", "failed");
    assert_eq!(
        seen.message("Ready").contains("It was [redacted]"),
        !restart
    );
    assert_nowhere(&world, "canary");
    Ok(())
}

variants! {
    a_value_that_was_rotated_during_the_run_is_blanked: outlasts_a_rotation(false);
    text_is_withheld_once_the_values_of_its_run_are_forgotten: outlasts_a_rotation(true);
}

#[test]
fn text_is_withheld_where_a_variable_set_has_a_sensitive_value() {
    let world = World::start();
    let set = world.hcp.add_global_variable_set("credentials");
    world.hcp.add_sensitive_variable(&set, "password");
    let demo = ready(&world, workspace("demo"));
    world.hcp.script_always(
        "demo",
        Script::default().fail(Phase::Plan, "Rate exceeded for canary"),
    );

    request_run(&demo, "1");

    let seen = demo.wait_text("/status/run/errorClass", "throttled");
    assert_nowhere(&world, "canary");
    assert_says(&seen.message("Ready"), "variable set credentials");
    demo.annotate("runwarden.io/show-log-text", "true");
    request_run(&demo, "2");
    demo.wait_for("shows the error", |seen| {
        seen.message("Ready").contains("canary")
    });
}

#[test]
fn a_denial_is_not_retried_although_its_text_is_withheld() {
    let world = World::start();
    let set = world.hcp.add_global_variable_set("credentials");
    world.hcp.add_sensitive_variable(&set, "password");
    let demo = ready(&world, workspace("demo"));
    let denied = Script::default().fail(Phase::Plan, "api error AccessDenied: canary may not");
    world.hcp.script_always("demo", denied);

    request_run(&demo, "1");

    assert_eq!(
        demo.wait_stalled("RunFailed")["status"]["run"]["attempts"],
        1
    );
    assert_nowhere(&world, "canary");
}

#[test]
fn an_output_stays_in_the_secret_after_its_value_is_rotated_and_forgotten() -> Result<()> {
    let world = World::start();
    let demo = with_secret(&world, "canary-1");
    let state = Configuration::resources(1).output("url", "postgres://app:canary-1@db");
    world.hcp.set_state("demo", state.clone())?;
    demo.wait_for("has noted the output", |seen| {
        seen["status"]["secretOutputs"] == json!(["url"])
    });

    world.operator.kill();
    set_value(&world, "rotated-2");
    world.hcp.set_state("demo", state.output("zone", "a"))?;
    world.operator.restart();

    world
        .object("ConfigMap", "demo-outputs")
        .wait_text("/data/zone", "a");
    assert_nowhere(&world, "canary");
    Ok(())
}

/// A backup has no status, and is restored when the Secret is `later`, or is not there yet.
fn stays_secret_after_a_restore(later: Option<&str>) -> Result<()> {
    let world = World::start();
    let demo = with_secret(&world, "canary-1");
    let state = Configuration::resources(1).output("url", "postgres://app:canary-1@db");
    world.hcp.set_state("demo", state.clone())?;
    demo.wait_text("/status/secretOutputs/0", "url");

    world.operator.kill();
    world.object("Secret", "db").delete();
    later.into_iter().for_each(|it| set_value(&world, it));
    erase_status(&demo);
    let state = state.output("zone", "a");
    match later {
        Some(_) => world.hcp.set_state("demo", state)?,
        None => world
            .hcp
            .set_state("demo", state.output("new", "canary-1"))?,
    }
    world.operator.restart();

    if later.is_none() {
        demo.wait_stalled("VariableMissing");
        assert_nowhere(&world, "canary");
        set_value(&world, "canary-1");
    }
    (world.object("ConfigMap", "demo-outputs")).wait_text("/data/zone", "a");
    assert_nowhere(&world, "canary");
    Ok(())
}

variants! {
    no_output_leaks_if_a_restore_brings_the_secret_last: stays_secret_after_a_restore(None);
    no_output_leaks_if_a_restore_follows_a_rotation: stays_secret_after_a_restore(Some("rotated-2"));
}

#[test]
fn an_output_that_holds_a_secrets_value_goes_to_the_secret() -> Result<()> {
    let world = World::start();
    with_secret(&world, "canary-1");
    let state = Configuration::resources(1)
        .output("url", "postgres://app:canary-1@db")
        .output("nested", json!({"users": [{"password": "canary-1"}]}))
        .output("zone", "a");

    world.hcp.set_state("demo", state)?;

    let map = world
        .object("ConfigMap", "demo-outputs")
        .wait_text("/data/zone", "a");
    assert_eq!(map["data"], json!({"zone": "a"}));
    world
        .object("Secret", "demo-outputs")
        .wait_for("has the URL", |seen| {
            seen.secret("url").as_deref() == Some("postgres://app:canary-1@db")
        });
    Ok(())
}
