//! No token's value is lost, and no token is left that nothing records.

use runwarden_tests::prelude::*;
use runwarden_tests::{agent_pool, agent_token};

use super::{deployment, valid_tokens, wait_in_step, with_agents};
use crate::common::*;

fn with_pool() -> (World, String) {
    let world = with_every_kind();
    let pool = world.hcp.add_agent_pool("pool");
    (world, pool)
}

fn names(world: &World) -> Vec<String> {
    Vec::from_iter(
        world
            .hcp
            .agent_tokens()
            .iter()
            .map(|it| it.text("description").to_owned()),
    )
}

#[test]
fn a_token_that_is_revoked_or_lost_is_replaced_and_one_that_moves_is_kept() -> Result<()> {
    let (world, _) = with_pool();
    let demo = ready(&world, agent_token("demo", "pool"));
    let first = wait_in_step(&world, &["demo"], 1);

    demo.patch_spec(json!({"secretName": "moved"}));
    world.object("Secret", "demo").wait_gone();
    assert_eq!(wait_in_step(&world, &["moved"], 1), first);

    world
        .hcp
        .revoke_agent_token(&world.hcp.agent_tokens()[0].id)?;
    let second = wait_in_step(&world, &["moved"], 1);
    world.object("Secret", "moved").delete();
    let third = wait_in_step(&world, &["moved"], 1);
    assert!(first != second && second != third);

    let other = world.hcp.add_agent_pool("other");
    demo.patch_spec(json!({"agentPool": {"name": "other"}}));
    demo.wait_ready();
    wait_in_step(&world, &["moved"], 1);
    assert_eq!(world.hcp.agent_tokens()[0].related("agent-pool"), other);
    Ok(())
}

#[test]
fn an_owner_revokes_strays_and_never_another_objects_token() -> Result<()> {
    let world = with_every_kind();
    ready(&world, agent_pool("pool"));
    let pool = &world.hcp.agent_pools()["pool"];
    // More than the API's default page.
    let many = Vec::from_iter((0..21).map(|n| json!({"name": format!("n{n:02}")})));
    ready(
        &world,
        agent_token("many", "pool").with_spec(json!({"agentTokens": many})),
    );
    world.hcp.add_agent_token(pool, "stray")?;
    world.settle();
    assert_eq!(names(&world).len(), 23);

    ready(
        &world,
        agent_token("owner", "pool").with_spec(json!({"managementPolicy": "owner"})),
    );

    wait_in_step(&world, &["pool-agent-pool", "many", "owner"], 23);
    assert_eq!(world.hcp.count("DELETE", "/authentication-tokens/*"), 1);
    Ok(())
}

#[test]
fn a_secret_that_is_someone_elses_is_refused_and_one_that_hashicorps_operator_left_is_adopted()
-> Result<()> {
    let (world, pool) = with_pool();
    world.hcp.add_agent_token(&pool, "demo")?;
    let value = world.hcp.agent_tokens()[0].text("token").to_owned();
    let secret = world.apply(secret("demo", &[("demo", &value)]));
    let demo = world.apply(agent_token("demo", "pool"));
    demo.wait_for("refuses the Secret", |seen| {
        seen.message("Stalled").contains("Secret demo")
    });

    secret.annotate("app.terraform.io/agent-pool-id", &*pool);

    demo.wait_ready();
    wait_in_step(&world, &["demo"], 1);
    assert_eq!(world.hcp.traffic().writes, 0);
    Ok(())
}

fn survives_a_rename(deletion_policy: &str, delete: fn(&Object)) -> Result<()> {
    let (world, _) = with_pool();
    let manifest =
        agent_token("demo", "pool").with_spec(json!({"deletionPolicy": deletion_policy}));
    let old = ready(&world, manifest.clone());
    let tokens = valid_tokens(&world);
    let new = world.apply(manifest.with(json!({"metadata": {"name": "renamed"}})));
    new.wait_for("has to wait", |seen| seen.is("Stalled"));

    delete(&old);

    old.wait_gone();
    new.wait_ready();
    assert_eq!(wait_in_step(&world, &["demo"], 1), tokens);
    Ok(())
}

#[test]
fn a_handover_that_is_interrupted_revokes_nothing() {
    let (world, _) = with_pool();
    let manifest = agent_token("demo", "pool").with_spec(json!({"deletionPolicy": "destroy"}));
    let old = ready(&world, manifest.clone());
    let tokens = valid_tokens(&world);
    world.operator.kill();
    let paused = json!({"name": "renamed", "annotations": {"app.terraform.io/paused": "true"}});
    world.apply(manifest.with(json!({"metadata": paused})));
    old.delete();
    (world.object("Secret", "demo")).patch(json!({"metadata": {"ownerReferences": null}}));

    world.operator.restart();

    old.wait_gone();
    assert_eq!(wait_in_step(&world, &["demo"], 1), tokens);
}

variants! {
    a_rename_under_destroy_revokes_nothing: survives_a_rename("destroy", Object::delete);
    a_rename_under_retain_survives_a_foreground_deletion: survives_a_rename("retain", delete_in_foreground);
}

#[test]
fn a_replaced_token_stays_valid_until_the_agents_that_have_it_have_stopped() {
    let world = with_every_kind();
    let demo = ready(
        &world,
        with_agents(json!({"agentTokens": [{"name": "old"}]})),
    );
    // It stands for an agent that is finishing its run. Without a node, one that is stopped ends at once.
    let pod = eventually("there is an agent", || world.tenant.list("Pod").pop());
    let metadata =
        json!({"name": "finishing", "labels": {"agentpool.app.terraform.io/pool-name": "demo"}});
    let pod = world.apply(Json(
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod["spec"]}),
    ));

    demo.patch_spec(json!({"agentTokens": [{"name": "new"}]}));

    demo.wait_ready();
    world.settle();
    assert_says(&deployment(&world).get().to_string(), r#""key": "new""#);
    assert_eq!(names(&world), ["new", "old"]);
    pod.delete();
    wait_in_step(&world, &["demo-agent-pool"], 1);
}
