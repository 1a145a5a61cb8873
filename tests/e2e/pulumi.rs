//! Stacks that run the real Pulumi, with the provider in `tests/pulumi`.

use std::fs;
use std::path::PathBuf;

use runwarden_tests::git::GitServer;
use runwarden_tests::prelude::*;
use runwarden_tests::tools::{PULUMI, require};

use crate::common::{assert_says, delete_in_foreground, request_run};
use crate::stack_common::{self, goes, job_by_job, run_is, wait_until_no_pod_runs, with_node};

pub const PROGRAM: &str = r#"
name: demo
runtime: yaml
config:
  v: {type: string, default: a}
resources:
  x:
    type: files:index:File
    properties: {path: /cloud/x, content: "${v}"}
"#;

/// A Stack that applies and destroys by itself, with its state on a volume.
pub fn stack(name: &str, program: &str) -> Json {
    stack_common::stack(name).with_spec(json!({
        "engine": "pulumi",
        "pulumi": {"stack": "dev"},
        "source": {"inline": {"main.tf": null, "Pulumi.yaml": program}},
        "env": [{"name": "PULUMI_CONFIG_PASSPHRASE", "value": "open sesame"}],
        "backend": {"url": "file:///state"},
        "pod": {
            "volumes": [{"name": "state", "persistentVolumeClaim": {"claimName": "state"}}],
            "volumeMounts": [{"name": "state", "mountPath": "/state"}],
        },
    }))
}

pub fn world() -> World {
    require(&PULUMI);
    with_node(World::builder())
}

fn cloud(world: &World, name: &str) -> PathBuf {
    world.node().cloud().join(name)
}

fn state(world: &World, path: &str) -> PathBuf {
    world
        .node()
        .claim(world.tenant.name(), "state")
        .join(".pulumi")
        .join(path)
}

pub fn content(world: &World) -> Option<String> {
    fs::read_to_string(cloud(world, "x")).ok()
}

#[track_caller]
fn applied(world: &World, manifest: Json) -> Object {
    let demo = world.apply(manifest);
    run_is(world, 1, "succeeded");
    demo.wait_ready();
    demo
}

/// Starts the first update, and waits until the provider has made the file and is held.
#[track_caller]
fn in_mid_update(world: &World) -> Object {
    fs::write(cloud(world, "x.hold"), "").unwrap();
    let demo = world.apply(stack("demo", PROGRAM));
    run_is(world, 1, "applying");
    eventually("the provider is held", || {
        cloud(world, "x.waiting").exists()
    });
    demo
}

#[test]
#[ignore = "needs Pulumi: ./dev test pulumi -- --ignored"]
fn a_stack_is_approved_updated_and_destroyed_in_the_foreground_after_its_branch_is_gone() {
    let world = world();
    let git = GitServer::start();
    git.commit("preview", &[("infra/Pulumi.yaml", PROGRAM)]);
    let source =
        json!({"inline": null, "path": "infra", "git": {"url": git.url(), "branch": "preview"}});
    let demo = world
        .apply(stack("demo", "").with_spec(json!({"source": source, "applyMethod": "manual"})));

    let first = run_is(&world, 1, "awaiting-confirmation");
    assert_eq!(
        (first.text("/status/changes"), content(&world)),
        ("create 1", None)
    );
    wait_until_no_pod_runs(&world);
    demo.annotate("runwarden.io/approve", first.name());
    assert_eq!(demo.wait_ready()["status"]["resources"], 1);
    assert_eq!(content(&world).as_deref(), Some("a"));

    demo.patch_spec(json!({"applyMethod": "auto", "variables": [{"name": "v", "value": "b"}]}));
    assert_eq!(
        run_is(&world, 2, "succeeded").text("/status/changes"),
        "update 1"
    );
    assert_eq!(content(&world).as_deref(), Some("b"));

    git.delete_branch("preview");
    delete_in_foreground(&demo);
    goes(&world, &demo);
    assert_eq!(content(&world), None);
}

#[test]
#[ignore = "needs Pulumi: ./dev test pulumi -- --ignored"]
fn a_value_that_differs_each_time_is_applied_once_the_plan_is_not_enforced() {
    let world = world();
    let random = r#"{"fn::readFile": /proc/sys/kernel/random/uuid}"#;
    let program = PROGRAM.replace(r#""${v}""#, random);
    let demo = world.apply(stack("demo", &program).with_spec(json!({"applyMethod": "manual"})));
    let first = run_is(&world, 1, "awaiting-confirmation");
    demo.annotate("runwarden.io/approve", first.name());
    let failed = run_is(&world, 1, "failed");
    assert_says(failed.text("/status/message"), "pulumi.enforcePlan");
    assert_eq!(content(&world), None);

    demo.patch_spec(json!({"applyMethod": "auto", "pulumi": {"enforcePlan": false}}));

    job_by_job(&world, "the file is made", || content(&world));
    demo.wait_ready();
}

#[test]
#[ignore = "needs Pulumi: ./dev test pulumi -- --ignored"]
fn drift_is_reported_and_nothing_is_touched() -> Result<()> {
    let world = world();
    world.apply(Policy::builtin("report", "repair-drift"));
    let demo = applied(&world, stack("demo", PROGRAM).with_policies("report"));
    let before = fs::read(state(&world, "stacks/demo/dev.json"))?;

    fs::write(cloud(&world, "x"), "by hand")?;
    demo.patch_spec(json!({"driftInterval": "1s"}));

    demo.wait_for("has drifted", |seen| seen.is("Drifted"));
    demo.wait_event("DriftFound");
    assert_eq!(
        run_is(&world, 2, "discarded").text("/status/changes"),
        "update 1"
    );
    assert_eq!(content(&world).as_deref(), Some("by hand"));
    assert_eq!(fs::read(state(&world, "stacks/demo/dev.json"))?, before);
    Ok(())
}

#[test]
#[ignore = "needs Pulumi: ./dev test pulumi -- --ignored"]
fn after_a_killed_update_our_lock_is_released_and_a_person_settles_the_pending_creation()
-> Result<()> {
    let world = world();
    let demo = in_mid_update(&world);
    world.node().wait_running().kill();
    let killed = run_is(&world, 1, "vanished");
    // The provider outlives the signal by a moment, in which it could finish the creation.
    fs::remove_file(cloud(&world, "x.hold"))?;
    let is_locked = || {
        let locks = fs::read_dir(state(&world, "locks/organization/demo/dev"));
        locks.is_ok_and(|mut locks| locks.next().is_some())
    };
    assert!(is_locked());

    demo.annotate("runwarden.io/acknowledge", killed.name());
    assert_eq!(
        run_is(&world, 2, "failed").text("/status/errorClass"),
        "locked"
    );
    eventually("the dead Pod's lock is released", || !is_locked());
    let held = demo.wait_for("is held", |seen| {
        seen.message("Stalled").contains("operations pending")
    });
    assert_says(
        &held["status"]["state"]["pendingOperations"].to_string(),
        "File::x",
    );

    fs::remove_file(cloud(&world, "x"))?;
    demo.annotate("runwarden.io/run-request", "refresh:1");
    assert_eq!(
        run_is(&world, 3, "succeeded").text("/status/changes"),
        "forget 1"
    );
    request_run(&demo, "1");
    assert_eq!(
        run_is(&world, 4, "succeeded").text("/status/changes"),
        "create 1"
    );
    assert_eq!(content(&world).as_deref(), Some("a"));
    Ok(())
}

#[test]
#[ignore = "needs Pulumi: ./dev test pulumi -- --ignored"]
fn a_foreground_deletion_in_mid_update_lets_it_finish_and_destroys() -> Result<()> {
    let world = world();
    let demo = in_mid_update(&world);
    assert!(content(&world).is_some());

    delete_in_foreground(&demo);
    demo.wait_for("is past the garbage collector", |seen| {
        !seen.finalizers().contains(&"foregroundDeletion")
    });
    fs::remove_file(cloud(&world, "x.hold"))?;

    goes(&world, &demo);
    assert_eq!(content(&world), None);
    Ok(())
}

#[test]
#[ignore = "needs Pulumi: ./dev test pulumi -- --ignored"]
fn outputs_keep_awkward_names_apart_and_secrets_in_secrets() {
    let program = r#"
name: demo
runtime: yaml
config:
  password: {type: string, secret: true}
outputs:
  foo bar: baz
  foo_bar: qux
  list: [1, two]
  password: ${password}
  nested: {deep: "${password}"}
"#;
    let world = world();
    world.apply(secret("db", &[("password", "canary")]));
    let from = json!({"secretKeyRef": {"name": "db", "key": "password"}});
    let variables = json!({"variables": [{"name": "password", "valueFrom": from}]});
    applied(&world, stack("demo", program).with_spec(variables));

    let plain = world
        .tenant
        .object("ConfigMap", "demo-outputs")
        .wait_text("/data/foo_bar", "qux");
    assert_eq!(plain.text("/data/list"), r#"[1,"two"]"#);
    assert!(
        plain["data"]
            .as_object()
            .unwrap()
            .values()
            .any(|value| value == "baz")
    );
    let hidden = world.tenant.object("Secret", "demo-outputs").get();
    assert_eq!(hidden.secret("password").as_deref(), Some("canary"));
    assert_eq!(
        hidden.secret("nested").as_deref(),
        Some(r#"{"deep":"canary"}"#)
    );

    let kinds = "stacks,runs,configmaps,events,jobs,pods";
    let mut public = world.kubectl(&["get", kinds, "-o=json"]).success() + &world.operator.log();
    public.extend(world.node().pods().iter().map(|pod| pod.logs()));
    assert!(!public.contains("canary"));
}

#[test]
#[ignore = "needs Pulumi: ./dev test pulumi -- --ignored"]
fn a_lost_state_does_not_pass_for_an_empty_one() -> Result<()> {
    let world = world();
    let demo = applied(&world, stack("demo", PROGRAM));

    fs::remove_dir_all(state(&world, ""))?;
    demo.delete();

    assert_says(
        run_is(&world, 2, "failed").text("/status/message"),
        "is gone",
    );
    demo.wait_stalled("StateLost");
    assert!(demo.exists() && content(&world).is_some());
    Ok(())
}

#[test]
#[ignore = "needs Pulumi: ./dev test pulumi -- --ignored"]
fn a_state_that_was_rolled_back_is_noticed() -> Result<()> {
    let world = world();
    let demo = applied(&world, stack("demo", PROGRAM));
    let checkpoint = state(&world, "stacks/demo/dev.json");
    let earlier = fs::read(&checkpoint)?;
    demo.patch_spec(stack_common::v("b"));
    run_is(&world, 2, "succeeded");

    fs::write(checkpoint, earlier)?;
    request_run(&demo, "again");

    assert_says(
        &demo.wait_stalled("StateLost").message("Stalled"),
        "rolled back",
    );
    assert_eq!(run_is(&world, 3, "failed")["status"]["apply"], json!(null));
    Ok(())
}

#[test]
#[ignore = "needs Pulumi: ./dev test pulumi -- --ignored"]
fn state_on_a_volume_that_goes_with_the_pod_is_refused() {
    let world = world();
    let volumes = json!([{"name": "state", "emptyDir": {}}]);
    world.apply(stack("demo", PROGRAM).with_spec(json!({"pod": {"volumes": volumes}})));

    assert_says(
        run_is(&world, 1, "failed").text("/status/message"),
        "lost with the Pod",
    );
    assert_eq!(content(&world), None);
}

#[test]
#[ignore = "needs Pulumi: ./dev test pulumi -- --ignored"]
fn fifty_stacks_at_once_get_no_more_jobs_than_the_cap_each_with_requests() {
    // With no node no Job ends, so every Job that was ever started is still there to count.
    let world = World::builder().stacks().flag("--max-jobs=3").start();
    for number in 0..50 {
        world.apply(stack(&format!("p{number}"), PROGRAM));
    }

    eventually("three Runs plan and the others wait", || {
        let runs = world.tenant.list("Run");
        let count = |phase| {
            runs.iter()
                .filter(|run| run.text("/status/phase") == phase)
                .count()
        };
        (count("planning"), count("queued")) == (3, 47) && world.tenant.list("Job").len() >= 3
    });

    let jobs = world.tenant.list("Job");
    assert_eq!(jobs.len(), 3);
    for job in jobs {
        assert_ne!(
            job.text("/spec/template/spec/containers/0/resources/requests/memory"),
            ""
        );
    }
}

#[test]
#[ignore = "needs Pulumi: ./dev test pulumi -- --ignored"]
fn the_example_greets() {
    let world = world();
    world.apply(secret("greeting", &[("passphrase", "open sesame")]));
    for manifest in Json::from_file("examples/pulumi/greeting.yaml") {
        world.apply(manifest);
    }
    run_is(&world, 1, "succeeded");
    let outputs = world.tenant.object("ConfigMap", "greeting-outputs");
    outputs.wait_text("/data/greeting", "Hello, world");
}
