//! Stacks from creation to deletion, with the real OpenTofu and Terraform in real Jobs.

mod flux;
mod handover;
mod inputs;
mod modules;
mod monorepo;
mod outputs;
mod owners;
mod polls;
mod proof;
mod secrets;
mod sources;

use runwarden_tests::prelude::*;

use crate::common::{assert_says, never_retry};
use crate::stack_common::*;

const APPROVE: &str = "runwarden.io/approve";

#[test]
fn a_manual_stack_applies_only_the_plan_that_was_approved_and_is_destroyed_long_after() {
    let world = with_node(World::builder());
    let thing = Thing::named(&world, "demo");
    let demo = world.apply(stack("demo").with_spec(manual()));
    let stale = run_in(&demo, "awaiting-confirmation", "");
    assert_says(
        &report(&world, &stale, "plan", "plan"),
        "terraform_data.x will be created",
    );
    wait_until_no_pod_runs(&world);

    let approval = json!({"annotations": {APPROVE: stale}});
    demo.patch(json!({"metadata": approval, "spec": v("b")}));
    let fresh = run_in(&demo, "awaiting-confirmation", &stale);
    assert_says(
        &demo.wait_reason("AwaitingApproval").message("Ready"),
        "is for another plan",
    );
    assert_eq!(thing.log(), [""; 0]);

    demo.annotate(APPROVE, &*fresh);
    run_in(&demo, "succeeded", "");
    world
        .kubectl(&["wait", "--for=condition=Ready", "stack/demo"])
        .success();
    assert_eq!(thing.log(), ["create b"]);
    assert_eq!(demo.get()["status"]["resources"], 1);
    assert_eq!(
        world
            .object("ConfigMap", "demo-outputs")
            .get()
            .text("/data/o"),
        "b"
    );

    let jobs = world.tenant.list("Job").len();
    wait_until_no_pod_runs(&world);
    world.kubectl(&["delete", "pods", "--all"]).success();
    demo.delete();
    let destroy = run_in(&demo, "awaiting-confirmation", "");
    assert_eq!(world.tenant.list("Job").len(), jobs + 1);
    assert_says(&report(&world, &fresh, "plan", "plan"), "will be created");
    assert_says(&report(&world, &fresh, "apply", "log"), "Apply complete");

    demo.annotate(APPROVE, &*destroy);
    leaves_nothing(&world, &demo);
    assert_eq!(thing.content(), None);
    assert!(!state_of(&world, "demo").exists());
}

#[test]
fn terraform_creates_updates_and_destroys_by_itself() {
    let world = with_node(World::builder());
    let thing = Thing::named(&world, "demo");
    let demo = world.apply(stack("demo").with_spec(json!({"engine": "terraform"})));
    let first = run_in(&demo, "succeeded", "");

    demo.patch_spec(v("b"));
    run_in(&demo, "succeeded", &first);
    assert_eq!(thing.content().unwrap(), "b");

    demo.delete();
    leaves_nothing(&world, &demo);
    assert_eq!(
        thing.log(),
        ["create a", "destroy a", "create b", "destroy b"]
    );
}

#[test]
fn a_failed_apply_shows_its_error_and_a_persons_run_is_followed_within_the_history_limit() {
    let world = with_node(World::builder());
    let thing = Thing::named(&world, "demo");
    thing.fail("create", "the cloud says no");
    world.apply(never_retry());
    let demo = world.apply(
        stack("demo")
            .with_policies("never")
            .with_spec(json!({"historyLimit": 1})),
    );

    assert_says(
        &demo.wait_stalled("RunFailed").message("Stalled"),
        "the cloud says no",
    );
    let failed = world.object("Run", &run_in(&demo, "failed", ""));
    let job = job_of(&world, failed.get().text("/status/apply/pod/name"));
    job.wait_for("has failed", |job| job.is("Failed"));

    thing.allow("create");
    let mine = world.apply(run_by_hand("mine", "demo"));
    assert_eq!(run_in(&demo, "awaiting-confirmation", ""), "mine");
    assert_eq!(demo.get().text("/status/run/startedBy"), "person");
    let edited = run_by_hand("mine", "demo").with_spec(json!({"operation": "destroy"}));
    let refusal = world.tenant.try_apply(edited).err().unwrap();
    assert_says(&format!("{refusal:#}"), "cannot be changed");

    demo.annotate(APPROVE, "mine");
    mine.wait_text("/status/phase", "succeeded");
    demo.wait_ready();
    assert_eq!(thing.content().unwrap(), "a");
    failed.wait_gone();
    job.wait_gone();
}

#[test]
fn drift_is_an_ordinary_plan_and_a_policy_sees_replacements_and_deletions() {
    let world = with_node(World::builder());
    let setting = world.node().cloud().join("setting");
    std::fs::write(&setting, "a").unwrap();
    let code = module("demo").replace("var.v", r#"file("/cloud/setting")"#);
    world.apply(Policy::builtin("harmless", "approve-harmless"));
    let source = |code: &str| json!({"source": {"inline": {"main.tf": code}}});
    let demo = world.apply(
        stack("demo")
            .with_policies("harmless")
            .with_spec(source(&code)),
    );
    run_in(&demo, "succeeded", "");

    std::fs::write(&setting, "b").unwrap();
    demo.patch_spec(json!({"driftInterval": "1s"}));
    let drifted = demo.wait_stalled("PolicyHold");
    assert_says(&drifted.message("Stalled"), "replace terraform_data.x");
    assert_eq!(drifted.text("/status/run/trigger"), "drift");
    assert!(drifted.is("Drifted"));

    demo.patch_spec(source("# nothing"));
    demo.wait_for("holds the deletion of x", |seen| {
        seen.message("Stalled").contains("delete terraform_data.x")
    });
    assert_eq!(Thing::named(&world, "demo").log(), ["create a"]);
}

#[test]
fn a_stack_that_cannot_run_says_why_until_it_is_mended() {
    let world = with_node(World::builder().flag("--job-start-timeout=5s"));
    let host = json!({"volumes": [{"name": "root", "hostPath": {"path": "/"}}]});
    let demo = world.apply(stack("demo").with_spec(json!({"pod": host})));
    assert_says(
        &demo.wait_stalled("InvalidSpec").message("Stalled"),
        "hostPath",
    );

    let from = json!({"configMapKeyRef": {"name": "values", "key": "v"}});
    demo.patch_spec(json!({"pod": null, "variables": [{"name": "v", "valueFrom": from}]}));
    assert_says(
        &demo.wait_stalled("VariableMissing").message("Stalled"),
        "ConfigMap values",
    );

    demo.patch_spec(json!({"suspend": true, "variables": null, "serviceAccountName": "deployer"}));
    demo.wait_stalled("Suspended");
    assert_eq!(world.tenant.list("Run").len(), 0);

    demo.patch_spec(json!({"suspend": false, "image": "example.test/missing:1"}));
    demo.wait_stalled("ServiceAccountMissing");
    world.apply(Json(
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "deployer"}}),
    ));
    demo.annotate("example.com/look", "now");
    let run = world.object("Run", &run_in(&demo, "failed", "")).get();
    assert_says(run.text("/status/message"), "did not start within 5s");

    demo.delete();
    leaves_nothing(&world, &demo);
}

#[test]
fn the_example_stacks_are_accepted_and_the_second_takes_the_output_of_the_first() {
    let world = with_node(World::builder());
    let folder = runwarden_tests::tools::repo_path("examples/stack");
    world
        .kubectl(&[
            "apply",
            "--dry-run=server",
            "-R",
            "-f",
            &folder.to_string_lossy(),
        ])
        .success();
    world
        .kubectl(&["apply", "-f", &folder.to_string_lossy()])
        .success();
    let (bucket, site) = (
        world.object("Stack", "bucket"),
        world.object("Stack", "site"),
    );
    run_in(&bucket, "succeeded", "");
    run_in(&site, "succeeded", "");
    (world.object("ConfigMap", "site-outputs"))
        .wait_text("/data/url", "https://photos.example.com/index.html");

    bucket.delete();
    assert_says(
        &bucket.wait_reason("DeletionWaiting").message("Ready"),
        "site must be deleted first",
    );
    site.delete();
    leaves_nothing(&world, &site);
    leaves_nothing(&world, &bucket);
}
