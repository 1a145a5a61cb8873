//! A plan that is approved at once is applied by the Pod that made it.

use runwarden_tests::prelude::*;
use runwarden_tests::proxy::Mishap;

use crate::stack_common::*;

fn jobs_that_applied(world: &World) -> usize {
    let jobs = world.tenant.list("Job").into_iter();
    jobs.filter(|job| job.name().contains("-apply-")).count()
}

#[test]
fn the_plans_pod_applies_with_no_second_init_and_with_nothing_that_a_tool_has_left() {
    let world = with_node(World::builder().flag("--max-jobs=1"));
    let code = r#"resource "random_pet" "x" {
  provisioner "local-exec" { command = "test ! -e left && test ! -e ~/left && test $(cat kept) = as-planned" }
}"#;
    let tool = "echo changed >kept; touch left ~/left; echo '{}'";
    let tools = json!({"reports": [{"name": "untidy", "command": ["sh", "-c", tool]}]});
    let source = inline(&[("main.tf", code), ("kept", "as-planned")]);

    let demo = world.apply(stack("demo").with_spec(source).with_spec(tools));

    let run = world.object("Run", &applied(&demo, "")).get();
    assert_eq!(
        run["status"]["apply"]["runsIn"],
        run["status"]["plan"]["name"]
    );
    assert_eq!(world.node().pods().len(), 1);
    let log = world.runwarden(&["logs", "demo"]).success();
    for once in [
        "Initializing the backend",
        "Making the report",
        "Apply complete",
    ] {
        assert_eq!(log.matches(once).count(), 1, "{once} in {log}");
    }
    eventually("the rights of both are gone", || {
        world
            .tenant
            .list("Role")
            .iter()
            .all(|it| !it.name().starts_with("demo-"))
    });
}

#[test]
fn no_pod_waits_for_a_person() {
    let world = with_node(World::builder().flag("--plan-pod-wait=1h"));
    let demo = world.apply(stack("demo").with_spec(manual()));
    let run = run_in(&demo, "awaiting-confirmation", "");

    world.node().pods()[0]
        .object()
        .wait_text("/status/phase", "Succeeded");

    demo.annotate("runwarden.io/approve", &*run);
    applied(&demo, "");
    assert_eq!(jobs_that_applied(&world), 1);
}

#[test]
fn a_new_job_applies_if_the_plans_pod_is_gone_before_it_claims_the_apply() {
    let world = with_node(World::builder().proxied());
    // The third Secret is the apply's report, which the operator creates before it hands over.
    world
        .proxy()
        .break_write("k8s-post-secrets-3", Mishap::NoReply);
    let demo = world.apply(stack("demo").with_spec(json!({"deletionPolicy": "retain"})));
    eventually("the handover is under way", || world.proxy().left_waiting());

    world.node().pods()[0].kill();
    world.operator.restart();

    applied(&demo, "");
    assert_eq!(Thing::named(&world, "demo").log(), ["create a"]);
    assert_eq!(
        (jobs_that_applied(&world), world.tenant.list("Run").len()),
        (1, 1)
    );
}

#[test]
fn a_plans_pod_does_not_apply_once_the_stack_asks_for_another_pod() {
    let world = with_node(World::builder());
    let wait = "touch /cloud/planned; until [ -e /cloud/edited ]; do sleep 0.1; done; echo '{}'";
    let tools = json!({"reports": [{"name": "wait", "command": ["sh", "-c", wait]}]});
    let (demo, cloud) = (
        world.apply(stack("demo").with_spec(tools)),
        world.node().cloud(),
    );
    eventually("the plan is made", || cloud.join("planned").exists());

    demo.patch_spec(json!({"pod": {"labels": {"team": "new"}}}));
    std::fs::write(cloud.join("edited"), "").unwrap();

    let run = world.object("Run", &applied(&demo, "")).get();
    let pod = world
        .object("Pod", run.text("/status/apply/pod/name"))
        .get();
    assert_eq!(pod["metadata"]["labels"]["team"], "new");
}
