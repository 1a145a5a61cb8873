//! A plan that is approved at once is applied by the Pod that made it.

use std::fs::File;

use runwarden_tests::prelude::*;
use runwarden_tests::proxy::Mishap;
use runwarden_tests::tools::{isolated, run};
use rustix::fs::{Mode, OFlags};

use crate::stack_common::*;

fn jobs_that_applied(world: &World) -> usize {
    let jobs = world.tenant.list("Job").into_iter();
    jobs.filter(|job| job.name().contains("-apply-")).count()
}

#[test]
fn the_plans_pod_applies_with_no_second_init_and_no_second_slot() {
    let world = with_node(World::builder().flag("--max-jobs=1"));
    let source = inline(&[("main.tf", r#"resource "random_pet" "x" {}"#)]);

    let demo = world.apply(stack("demo").with_spec(source));

    let run = world.object("Run", &applied(&demo, "")).get();
    assert_eq!(
        run["status"]["apply"]["runsIn"],
        run["status"]["plan"]["name"]
    );
    assert_eq!(world.node().pods().len(), 1);
    let log = world.runwarden(&["logs", "demo"]).success();
    for once in ["Initializing the backend", "Apply complete"] {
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
fn a_stack_with_a_report_tool_applies_in_a_pod_that_the_tool_has_never_been_in() {
    let world = with_node(World::builder());
    let tools = json!({"reports": [{"name": "any", "command": ["sh", "-c", "echo '{}'"]}]});

    applied(&world.apply(stack("demo").with_spec(tools)), "");

    assert_eq!(jobs_that_applied(&world), 1);
}

/// A Stack whose plan reads a pipe, and so goes on only once that is dropped.
fn in_mid_plan(world: &World) -> (Object, File) {
    let gate = world.node().cloud().join("gate");
    run(isolated("mkfifo").arg(&gate)).success();
    let code = module("demo") + r#"data "local_file" "gate" { filename = "/cloud/gate" }"#;
    let spec = Json(inline(&[("main.tf", &code)])).with(retain());
    let demo = world.apply(stack("demo").with_spec(spec.0));
    let open = || {
        rustix::fs::open(
            &gate,
            OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC,
            Mode::empty(),
        )
        .ok()
    };
    (demo, eventually("the plan reads the pipe", open).into())
}

#[test]
fn a_new_job_applies_if_the_plans_pod_ends_before_it_claims_the_apply() {
    let world = with_node(World::builder().proxied());
    let (demo, gate) = in_mid_plan(&world);
    // The Pod's first write from here is the plan's result. It never learns that this has arrived.
    world.proxy().forget_writes();
    world
        .proxy()
        .break_write("pod-put-secrets-1", Mishap::NoReply);
    drop(gate);
    demo.wait_for("has left the apply to the Pod", |seen| {
        seen["status"]["job"]["runsIn"].is_string()
    });

    world.node().pods()[0].kill();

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
    let (demo, gate) = in_mid_plan(&world);

    demo.patch_spec(json!({"pod": {"labels": {"team": "new"}}}));
    drop(gate);

    let run = world.object("Run", &applied(&demo, "")).get();
    let pod = world
        .object("Pod", run.text("/status/apply/pod/name"))
        .get();
    assert_eq!(pod["metadata"]["labels"]["team"], "new");
}
