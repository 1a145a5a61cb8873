//! Variables: where their values come from, and how they stand to runs and to deletion.

use runwarden_tests::prelude::*;
use serde_json::Value;

use super::{checked_twice, wait_remote, watchful};
use crate::common::{
    assert_says, automatic, ends_safely, nth_run, provisioned, ready, request_run,
};

fn from_secret(name: &str) -> Value {
    json!({"name": name, "sensitive": true, "valueFrom": {"secretKeyRef": {"name": "cloud", "key": name}}})
}

#[test]
fn values_follow_their_sources_and_a_missing_one_stops_all_pruning() -> Result<()> {
    let world = watchful();
    let cloud = world.apply(secret("cloud", &[("KEY", " canary-one\n")]));
    world.apply(config_map("net", &[("cidr", "10.0.0.0/8\n")]));
    let cidr =
        json!({"name": "cidr", "valueFrom": {"configMapKeyRef": {"name": "net", "key": "cidr"}}});
    let spec = json!({"terraformVariables": [cidr], "environmentVariables": [from_secret("KEY")]});
    let demo = ready(&world, workspace("demo").with_spec(spec));
    let values = |key, cidr| json!({"variables": {"env/KEY": {"value": key}, "terraform/cidr": {"value": cidr}}});
    wait_remote(&world, "written", &values("canary-one", "10.0.0.0/8\n"));

    cloud.delete();
    demo.wait_stalled("VariableMissing");
    world.hcp.set_variable("demo", "env", "stray", "1")?;
    world.apply(config_map("net", &[("cidr", "10.1.0.0/16")]));
    let mut meanwhile = values("canary-one", "10.1.0.0/16");
    meanwhile["variables"]["env/stray"] = json!({});
    wait_remote(&world, "written as far as it can be", &meanwhile);
    checked_twice(&world);
    wait_remote(&world, "not pruned", &meanwhile);

    world.apply(secret("cloud", &[("KEY", "canary-two")]));
    wait_remote(&world, "rotated", &values("canary-two", "10.1.0.0/16"));
    let seen = format!(
        "{} {:?} {}",
        demo.wait_ready(),
        demo.events(),
        world.operator.log()
    );
    assert!(!seen.contains("canary"), "{seen}");
    Ok(())
}

#[test]
fn a_run_waits_for_its_variables_even_those_edited_outside() -> Result<()> {
    let world = World::start();
    let spec = json!({"terraformVariables": [{"name": "size", "value": "1"}]});
    let demo = ready(&world, automatic("demo", "retain").with_spec(spec));
    world.hcp.set_variable("demo", "terraform", "size", "99")?;
    let refusal = Fault::on("PATCH", "/workspaces/*/vars/*")
        .always()
        .status(503);
    let refusal = world.hcp.inject(refusal);

    request_run(&demo, "1");
    refusal.struck(3)?;
    let seen = demo.wait_reason("BackendBusy");
    assert_says(&seen.message("VariablesSynced"), "terraform/size");
    assert!(world.hcp.runs("demo").is_empty());

    refusal.release();
    nth_run(&world, &demo, 1, RunStatus::Applied);
    let last = world.hcp.writes().into_iter().rev();
    let before_run = last
        .skip_while(|write| !write.is("POST", "/runs"))
        .nth(1)
        .unwrap();
    assert_eq!(before_run.body["data"]["attributes"]["value"], "1");
    assert_eq!(before_run.status, Some(200));
    Ok(())
}

#[test]
fn a_create_whose_reply_is_lost_leaves_one_of_each() {
    let world = World::start();
    for path in [
        "/workspaces/*/vars",
        "/workspaces/*/notification-configurations",
    ] {
        world.hcp.inject(Fault::on("POST", path).drop_reply());
    }
    let spec = json!({
        "environmentVariables": [{"name": "KEY", "value": "k", "sensitive": true}],
        "notifications": [{"name": "hook", "type": "generic", "url": "https://hook.invalid", "token": "t"}],
    });
    ready(&world, workspace("demo").with_spec(spec));
    let one_each = json!({"variables": {"env/KEY": {"value": "k"}}, "notifications": {"hook": {"token": "t"}}});
    wait_remote(&world, "whole", &one_each);
}

#[test]
fn a_deletion_takes_new_credentials_and_prunes_nothing() -> Result<()> {
    let world = World::start();
    world.apply(secret("cloud", &[("KEY", "old"), ("GONE", "kept")]));
    let spec = json!({"tags": ["kept"], "environmentVariables": [from_secret("KEY"), from_secret("GONE")]});
    let demo = provisioned(
        &world,
        workspace("demo")
            .with_spec(spec)
            .with_spec(json!({"deletionPolicy": "destroy"})),
    );
    demo.wait_ready();
    demo.delete();
    let destroy = nth_run(&world, &demo, 1, RunStatus::Planned);

    world.hcp.set_variable("demo", "env", "BY_HAND", "1")?;
    demo.patch_spec(json!({"tags": null}));
    world.apply(secret("cloud", &[("KEY", "new")]));
    let all = json!({
        "tags": ["kept"],
        "variables": {"env/KEY": {"value": "new"}, "env/GONE": {"value": "kept"}, "env/BY_HAND": {}},
    });
    wait_remote(&world, "given the new key", &all);
    world.hcp.confirm(&destroy.id)?;
    ends_safely(&world, &demo);
    assert_eq!(world.hcp.count("DELETE", "/**"), 0);
    Ok(())
}

#[test]
fn a_destroy_waits_for_a_variable_that_is_delayed_and_not_for_one_that_is_refused() -> Result<()> {
    let world = World::start();
    let key = |value| json!({"environmentVariables": [{"name": "KEY", "value": value}]});
    let demo = provisioned(&world, automatic("demo", "destroy").with_spec(key("old")));
    demo.wait_ready();
    let update = || Fault::on("PATCH", "/workspaces/*/vars/*").always();
    let busy = world.hcp.inject(update().status(503));
    demo.patch_spec(key("new"));
    demo.delete();
    busy.struck(busy.hits() + 3)?;
    world.settle();
    assert!(world.hcp.runs("demo").is_empty());

    world.hcp.inject(update().status(422));
    busy.release();
    ends_safely(&world, &demo);
    Ok(())
}
