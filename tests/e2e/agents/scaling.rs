//! How many agents a pool has, and which of them go.

use runwarden_tests::hcp::Quirks;
use runwarden_tests::prelude::*;
use runwarden_tests::{agent_pool, runs_collector};

use super::{deployment, start_work, use_pool, with_agents};
use crate::common::*;

fn autoscaled() -> serde_json::Value {
    json!({"agentDeployment": {}, "autoscaling": {"minReplicas": 0, "maxReplicas": 5, "cooldownPeriodSeconds": 0}})
}

#[track_caller]
fn wait_replicas(deployment: &Object, count: u32) {
    deployment.wait_for(&format!("asks for {count}"), |seen| {
        seen["spec"]["replicas"] == count
    });
}

fn follows_the_work(quirks: Quirks, agents: u32) -> Result<()> {
    let world = World::builder()
        .every_hcp_kind()
        .hcp(|hcp| hcp.quirks = quirks)
        .start();
    ready(&world, with_agents(autoscaled()));
    world.apply(runs_collector("demo", "demo"));
    ["one", "two"]
        .iter()
        .for_each(|name| use_pool(&world, name, "demo"));
    world.hcp.create_workspace("elsewhere")?;
    start_work(&world, "elsewhere", NewRun::apply());

    let runs = [
        ("one", NewRun::apply()),
        ("one", NewRun::plan()),
        ("two", NewRun::apply()),
    ];
    let runs = runs.map(|(workspace, run)| start_work(&world, workspace, run));

    wait_replicas(&deployment(&world), agents);
    eventually("the runs are counted", || {
        let metrics = world.operator.http_get("/metrics");
        let mut totals = metrics
            .lines()
            .filter(|line| line.starts_with("hcp_tf_runs_total{"));
        totals.any(|line| {
            line.contains(r#"agent_pool_name="demo""#) && line.ends_with(&format!(" {agents}"))
        })
    });
    // Two of them then wait for a person, which takes no agent.
    runs.iter().try_for_each(|run| world.hcp.release_run(run))?;
    wait_replicas(&deployment(&world), 0);
    Ok(())
}

variants! {
    the_agents_follow_the_runs_that_need_one: follows_the_work(Quirks::default(), 3);
    on_a_sparse_server_they_follow_each_workspaces_current_run: follows_the_work(Quirks::SPARSE, 2);
}

#[test]
fn scaling_down_never_removes_a_busy_agent() {
    let world = with_every_kind();
    let demo = ready(
        &world,
        with_agents(json!({"agentDeployment": {"replicas": 5}})),
    );
    let pool = &world.hcp.agent_pools()["demo"];
    let pods = || {
        Vec::from_iter(
            world
                .tenant
                .list("Pod")
                .iter()
                .map(|pod| pod.name().to_owned()),
        )
    };
    let all = eventually("there are five agents", || {
        Some(pods()).filter(|all| all.len() == 5)
    });
    for name in &all {
        let running =
            json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        world.object("Pod", name).patch_status(running);
        world.hcp.set_agent(pool, name, "idle");
    }
    let busy = [all[1].clone(), all[3].clone()];
    busy.iter()
        .for_each(|name| world.hcp.set_agent(pool, name, "busy"));

    demo.patch_spec(json!({"agentDeployment": {"replicas": 1}}));

    eventually("the idle agents have gone", || pods().len() <= 2);
    world.settle();
    assert_eq!(pods(), busy);
    world.hcp.set_agent(pool, &busy[0], "idle");
    eventually("the next has gone", || pods().len() <= 1);
    assert_eq!(pods(), busy[1..]);
}

#[test]
fn fifty_autoscaled_pools_on_one_token_share_one_listing_and_draw_no_429() {
    let builder = World::builder().every_hcp_kind();
    let world = builder.flag("--agent-pool-sync-period=5s").start();
    let names = Vec::from_iter((0..50).map(|n| format!("pool-{n}")));
    let pools = Vec::from_iter(
        names
            .iter()
            .map(|it| world.apply(agent_pool(it).with_spec(autoscaled()))),
    );
    pools.iter().for_each(|pool| drop(pool.wait_ready()));

    for name in &names {
        use_pool(&world, name, name);
        start_work(&world, name, NewRun::apply());
    }

    for name in &names {
        wait_replicas(&world.object("Deployment", &format!("agents-of-{name}")), 1);
    }
    let traffic = world.hcp.traffic();
    assert_eq!(traffic.rate_limited, 0);
    assert!(traffic.run_lists < names.len(), "{traffic:?}");
}
