//! Against HashiCorp's operator: the examples and CRDs of its other kinds, and taking each over.

use runwarden_tests::prelude::*;
use runwarden_tests::upstream::{self, Upstream};
use runwarden_tests::{agent_token, runs_collector};
use serde_json::Value;

use crate::agents::{stored_tokens, valid_tokens, with_agents};
use crate::common::*;
use crate::modules::{destroying, vacant};
use crate::upstream_common::*;

const KINDS: [&str; 4] = ["Module", "AgentPool", "AgentToken", "RunsCollector"];
const QUICKLY: [&str; 5] = [
    "--module-sync-period=1s",
    "--project-sync-period=1s",
    "--agent-pool-sync-period=1s",
    "--agent-token-sync-period=1s",
    "--runs-collector-sync-period=5s",
];

#[test]
#[ignore = "needs HashiCorp's source: ./dev test upstream -- --ignored"]
fn each_crd_keeps_every_field_default_and_rule_of_upstreams() -> Result<()> {
    (KINDS.iter())
        .try_for_each(|kind| assert_superset_of_upstreams(&format!("{}s", kind.to_lowercase())))
}

#[test]
#[ignore = "needs HashiCorp's source: ./dev test upstream -- --ignored"]
fn upstreams_examples_become_ready_unchanged() -> Result<()> {
    let mut count = 0;
    for file in std::fs::read_dir(upstream::source("docs/examples"))? {
        let path = file?.path();
        let text = std::fs::read_to_string(&path)?;
        if !KINDS
            .iter()
            .any(|kind| text.contains(&format!("\nkind: {kind}\n")))
        {
            continue;
        }
        let (world, example) = (with_every_kind(), Json::from_yaml(&text).remove(0));
        provide_token(&world, &example);
        if let Some(id) = example["spec"]["workspace"]["id"].as_str() {
            world.hcp.reserve_id(id);
            vacant(&world);
        }
        if let Some(pool) = example["spec"]["agentPool"]["name"].as_str() {
            world.hcp.add_agent_pool(pool);
        }

        (world.kubectl(&["apply", "--validate=strict", "-f", path.to_str().unwrap()])).success();

        world
            .object(example.text("/kind"), example.name())
            .wait_ready();
        count += 1;
    }
    assert!(count >= 7, "only {count} examples");
    Ok(())
}

/// Everything that a takeover must leave as it is.
fn at_stake(world: &World) -> Value {
    let pods = world
        .tenant
        .list("Pod")
        .into_iter()
        .map(|pod| pod["metadata"]["uid"].clone());
    json!({
        "runs": world.hcp.runs("demo").len(),
        "uploads": world.hcp.uploads().len(),
        "tokens": valid_tokens(world),
        "stored": stored_tokens(world, &["demo-agent-pool", "extra", "demo-module-outputs"]),
        "outputs": world.object("ConfigMap", "demo-module-outputs").get()["data"],
        "projects": world.hcp.projects().len(),
        "pools": world.hcp.agent_pools(),
        "template": world.object("Deployment", "agents-of-demo").get()["spec"]["template"],
        "pods": pods.collect::<Value>(),
    })
}

/// An object of each kind, which the running operator has settled.
fn settled_objects(world: &World, wait: fn(&Object)) -> Vec<Object> {
    vacant(world);
    // HashiCorp's operator revokes an AgentToken's tokens in a pool that an AgentPool has.
    world.hcp.add_agent_pool("shared");
    let agents = json!({"agentTokens": [{"name": "white"}, {"name": "blue"}], "agentDeployment": {"replicas": 2}});
    let manifests = [
        destroying(),
        project("demo"),
        with_agents(agents),
        agent_token("extra", "shared"),
        runs_collector("demo", "shared"),
    ];
    let objects = Vec::from(manifests.map(|it| world.apply(it)));
    objects.iter().for_each(wait);
    world
        .object("ConfigMap", "demo-module-outputs")
        .wait_text("/data/address", "address-1.0.0");
    objects[0].wait_for("has published", |seen| seen["status"]["output"].is_object());
    eventually("the agents have started", || {
        world.tenant.list("Pod").len() == 2
    });
    objects
}

/// Runs HashiCorp's operator until it has been through every object several times.
fn hand_back(upstream: &Upstream, world: &World) {
    world.operator.terminate();
    world.hcp.clear_requests();
    let theirs = upstream.start(world, &QUICKLY);
    let paths = [
        "/organizations/*/workspaces/demo",
        "/projects/*",
        "/agent-pools/*",
        "/organizations/*/runs",
    ];
    eventually("it has looked at everything", || {
        let pools = world.hcp.agent_pools().into_values();
        let tokens = pools.map(|id| format!("/agent-pools/{id}/authentication-tokens"));
        (tokens.chain(paths.map(str::to_owned))).all(|path| world.hcp.count("GET", &path) >= 2)
    });
    theirs.kill();
}

#[test]
#[ignore = "needs HashiCorp's operator: ./dev test upstream -- --ignored"]
fn each_kind_that_upstream_settled_is_taken_over_and_handed_back_with_nothing_disturbed()
-> Result<()> {
    Upstream::confine(|upstream| {
        let world = World::builder()
            .every_hcp_kind()
            .without_flag("--auto-kinds");
        let world = world
            .flag("--kinds=module,project,agentpool,agenttoken,runscollector")
            .stopped()
            .start();
        let theirs = upstream.start(&world, &QUICKLY);
        let objects = settled_objects(&world, |it| drop(wait_reconciled_by_upstream(it)));
        theirs.kill();
        let before = at_stake(&world);
        let forecast = world.runwarden(&["check"]).success();
        assert_eq!(
            forecast.matches("A takeover starts no run").count(),
            objects.len(),
            "{forecast}"
        );
        world.hcp.clear_requests();

        world.operator.restart();

        objects.iter().for_each(|it| drop(it.wait_ready()));
        assert_settles(&world);
        assert_eq!(
            (at_stake(&world), world.hcp.traffic().writes),
            (before.clone(), 0)
        );

        hand_back(&upstream, &world);
        assert_eq!(at_stake(&world), before);

        world.operator.restart();
        assert_settles(&world);
        objects.iter().for_each(|it| drop(it.wait_ready()));
        assert_eq!(at_stake(&world), before);
        Ok(())
    })
}

#[test]
#[ignore = "needs HashiCorp's operator: ./dev test upstream -- --ignored"]
fn each_kind_that_we_made_is_handed_to_upstream_with_nothing_disturbed() -> Result<()> {
    Upstream::confine(|upstream| {
        let world = with_every_kind();
        settled_objects(&world, |it| drop(it.wait_ready()));
        assert_settles(&world);
        let before = at_stake(&world);

        hand_back(&upstream, &world);

        assert_eq!(at_stake(&world), before);
        Ok(())
    })
}

#[test]
#[ignore = "needs HashiCorp's operator: ./dev test upstream -- --ignored"]
fn a_module_that_upstream_left_stuck_in_a_failed_destroy_is_finished() -> Result<()> {
    Upstream::confine(|upstream| {
        let world = World::builder().every_hcp_kind().stopped().start();
        let theirs = upstream.start(&world, &QUICKLY);
        vacant(&world);
        let failure = Script::default()
            .fail(Phase::Apply, "Rate exceeded")
            .leave(2);
        world.hcp.script("demo", [Script::default(), failure]);
        let demo = world.apply(destroying());
        demo.wait_for("has published", |seen| seen["status"]["output"].is_object());
        demo.delete();
        let destroy = nth_run(&world, &demo, 2, RunStatus::Errored).id;
        demo.wait_text("/status/destroyRunID", &destroy);
        demo.wait_text("/status/run/status", "errored");
        theirs.kill();
        assert_says(
            &world.runwarden(&["check"]).success(),
            "will now finish. A run destroys 2 resources",
        );

        world.operator.restart();

        demo.wait_gone();
        assert_eq!(
            (
                world.hcp.workspace("demo").unwrap().resources,
                world.hcp.runs("demo").len()
            ),
            (0, 3)
        );
        Ok(())
    })
}
