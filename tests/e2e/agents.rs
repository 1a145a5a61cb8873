//! AgentPools, AgentTokens and RunsCollectors.

mod scaling;
mod tokens;

use runwarden_tests::agent_pool;
use runwarden_tests::prelude::*;

use crate::common::*;

/// The AgentPool `demo` with a Deployment, and these further fields.
pub fn with_agents(fields: serde_json::Value) -> Json {
    agent_pool("demo")
        .with_spec(json!({"agentDeployment": {}}))
        .with_spec(fields)
}

/// Each valid token as `name=value`, by name.
pub fn valid_tokens(world: &World) -> Vec<String> {
    let tokens = world.hcp.agent_tokens().into_iter();
    Vec::from_iter(tokens.map(|it| format!("{}={}", it.text("description"), it.text("token"))))
}

/// Each key of these Secrets as `name=value`, by name.
pub fn stored_tokens(world: &World, secrets: &[&str]) -> Vec<String> {
    let mut stored = Vec::new();
    for secret in secrets
        .iter()
        .filter_map(|name| world.object("Secret", name).find().unwrap())
    {
        let keys = secret["data"]
            .as_object()
            .into_iter()
            .flat_map(|it| it.keys());
        stored.extend(keys.map(|key| format!("{key}={}", secret.secret(key).unwrap())));
    }
    stored.sort();
    stored
}

/// Waits until these Secrets hold this many tokens, and the server has no others.
#[track_caller]
fn wait_in_step(world: &World, secrets: &[&str], count: usize) -> Vec<String> {
    eventually("the Secrets hold exactly the valid tokens", || {
        let (valid, stored) = (valid_tokens(world), stored_tokens(world, secrets));
        anyhow::ensure!(
            valid == stored && valid.len() == count,
            "{valid:?} and {stored:?}"
        );
        Ok(valid)
    })
}

fn deployment(world: &World) -> Object {
    world.object("Deployment", "agents-of-demo")
}

/// Creates a workspace that runs in the pool with this name.
fn use_pool(world: &World, workspace: &str, pool: &str) {
    let pool = &world.hcp.agent_pools()[pool];
    let attributes = json!({"name": workspace, "execution-mode": "agent", "agent-pool-id": pool});
    world.hcp.create_workspace_with(attributes).unwrap();
}

/// Starts a run that keeps an agent at work until it is released.
fn start_work(world: &World, workspace: &str, run: NewRun) -> String {
    world
        .hcp
        .script(workspace, [Script::default().hold(Phase::Plan)]);
    world.hcp.start_run(workspace, run).unwrap()
}

#[test]
fn the_example_becomes_ready_writes_nothing_more_and_leaves_nothing_behind() {
    let world = World::builder()
        .every_hcp_kind()
        .env("RUST_LOG", "runwarden=trace")
        .start();
    let objects = [
        ("AgentPool", "private"),
        ("AgentToken", "datacenter"),
        ("RunsCollector", "private"),
    ];
    let objects = objects.map(|(kind, name)| world.object(kind, name));

    apply_example(&world, "agents");

    objects.iter().for_each(|object| drop(object.wait_ready()));
    wait_in_step(&world, &["private-agent-pool", "datacenter-agents"], 3);
    assert_settles(&world);
    let status = world.runwarden(&["status"]).stdout;
    for object in &objects {
        let name = format!("{}/{}", object.kind().to_lowercase(), object.name());
        assert_says(&status, &name);
        assert_says(&world.runwarden(&["explain", &name]).stdout, "apool-");
    }
    let visible =
        ["AgentPool", "AgentToken", "Deployment", "Event"].map(|kind| world.tenant.list(kind));
    assert!(!format!("{visible:?}{}", world.operator.log()).contains("agent.secret"));

    let has_series = || world.operator.http_get("/metrics").contains("hcp_tf_runs{");
    eventually("the pool has its series", has_series);
    objects.iter().for_each(Object::delete);
    objects.iter().for_each(Object::wait_gone);
    world.object("Deployment", "agents-of-private").wait_gone();
    wait_in_step(&world, &["private-agent-pool", "datacenter-agents"], 0);
    assert!(world.hcp.agent_pools().is_empty());
    eventually("the pool's series are gone", || !has_series());
}

#[test]
fn only_the_agent_gets_the_token_and_a_mistyped_field_changes_nothing() {
    let world = with_every_kind();
    let containers = json!([{"name": "agent", "image": "hashicorp/tfc-agent:1"}, {"name": "logs", "image": "shipper"}]);
    let demo = ready(
        &world,
        with_agents(json!({"agentDeployment": {"spec": {"containers": containers}}})),
    );
    let before = deployment(&world).get();
    let containers = before.items("/spec/template/spec/containers");
    assert_says(&containers[0].to_string(), "demo-agent-pool");
    assert!(containers[1]["env"].is_null());

    demo.patch_spec(json!({"agentDeployment": {"spec": {"nodeSelecter": {"a": "b"}}}}));

    assert_says(
        &demo.wait_stalled("InvalidSpec").message("Stalled"),
        "nodeSelecter",
    );
    assert_eq!(deployment(&world).get()["spec"], before["spec"]);
    demo.patch_spec(json!({"agentDeployment": null}));
    deployment(&world).wait_gone();
}

#[test]
fn a_restore_without_status_makes_no_token_and_restarts_no_agent() {
    let world = with_every_kind();
    let demo = ready(
        &world,
        with_agents(json!({"agentTokens": [{"name": "white"}, {"name": "blue"}]})),
    );
    let before = deployment(&world).get()["spec"].clone();
    world.operator.kill();
    erase_status(&demo);
    world.hcp.clear_requests();

    world.operator.restart();

    demo.wait_ready();
    assert_eq!(
        (
            &deployment(&world).get()["spec"],
            world.hcp.traffic().writes
        ),
        (&before, 0)
    );
}

#[test]
fn a_pool_that_is_pruned_with_its_workspaces_keeps_agents_for_their_destroys() -> Result<()> {
    let world = with_every_kind();
    let demo = ready(&world, with_agents(json!({"deletionPolicy": "destroy"})));
    use_pool(&world, "user", "demo");
    let first = deployment(&world).get()["metadata"]["uid"].clone();

    delete_in_foreground(&demo);

    demo.wait_reason("DeletionWaiting");
    eventually("the agents are back", || {
        deployment(&world)
            .find()
            .unwrap()
            .is_some_and(|it| it["metadata"]["uid"] != first)
    });
    wait_in_step(&world, &["demo-agent-pool"], 1);
    world.hcp.delete_workspace("user")?;
    demo.wait_gone();
    assert!(world.hcp.agent_pools().is_empty());
    Ok(())
}
