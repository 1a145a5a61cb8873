//! The operator as a citizen of the cluster: its CRD, its writes and its namespaces.

use runwarden_tests::hcp::TOKEN;
use runwarden_tests::prelude::*;
use runwarden_tests::tools::{isolated, run, runwarden_bin};

use crate::common::*;

const CRD: &str = "workspaces.app.terraform.io";
const STATUS_SCHEMA: &str = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties";

#[test]
fn the_example_workspaces_become_ready() {
    let world = World::start();
    world.apply(
        Policy::rust("patient-retry", PATIENT_RETRY).settings(json!({"limit": 1, "delay": "1s"})),
    );

    apply_example(&world, "workspace");

    world
        .kubectl(&[
            "wait",
            "--for=condition=Ready",
            "workspaces",
            "--all",
            "--timeout=90s",
        ])
        .success();
    let names: Vec<_> = world
        .hcp
        .workspaces()
        .iter()
        .map(|found| found.name().to_owned())
        .collect();
    assert_eq!(names, ["minimal", "network"]);
}

#[test]
fn kubectl_shows_what_is_happening_and_which_policy_decided() {
    let world = World::start();
    let hold = json!({"action": "hold", "reason": "not on a Friday"});
    world.apply(Policy::answering("calendar", hold).steps(&["start"]));
    let demo = ready(&world, workspace("demo").with_policies("calendar"));
    request_run(&demo, "1");
    let seen = demo.wait_stalled("PolicyHold");

    let table = world.kubectl(&["get", "workspaces"]).success();

    for cell in [seen.text("/status/workspaceID"), "PolicyHold", "calendar"] {
        assert_says(&table, cell);
    }
    assert_eq!(
        seen["status"]["observedGeneration"],
        seen["metadata"]["generation"]
    );
    assert_says(
        demo.wait_event("PolicyHold").text("/message"),
        "not on a Friday",
    );
}

#[test]
fn an_idle_reconcile_writes_nothing() {
    let world = World::builder()
        .flag("--workspace-sync-period=300ms")
        .start();
    let demo = ready(&world, automatic("demo", "destroy"));
    request_run(&demo, "1");
    shows_run(
        &demo,
        &nth_run(&world, &demo, 1, RunStatus::Applied).id,
        "applied",
    );
    demo.wait_ready();
    world.settle();
    world.hcp.clear_requests();
    let before = world.operator_writes();
    assert!(!before.is_empty());

    demo.annotate("example.com/poke", "1");
    world.settle();
    world.settle();

    assert_eq!(world.operator_writes()[before.len()..], [""; 0]);
    assert_eq!(world.hcp.traffic().writes, 0);
}

#[test]
fn the_token_shows_nowhere_but_in_secrets() {
    let world = World::builder().env("RUST_LOG", "runwarden=trace").start();
    let demo = ready(&world, automatic("demo", "destroy"));
    let error = format!("provider: bad credentials {TOKEN}");
    world
        .hcp
        .script("demo", [Script::default().fail(Phase::Plan, &error)]);

    request_run(&demo, "1");
    assert_says(
        &demo.wait_reason("RetryScheduled").message("Reconciling"),
        "bad credentials",
    );

    let kinds = ["Workspace", "Event", "ConfigMap"];
    let objects = kinds.map(|kind| [world.tenant.list(kind), world.platform.list(kind)]);
    assert!(!format!("{objects:?}").contains(TOKEN));
    assert!(!world.operator.log().contains(TOKEN));
    assert_eq!(world.hcp.traffic().leaked_tokens, 0);
}

#[test]
fn crds_prints_only_the_kinds_that_are_named() {
    let crds = |kind| run(isolated(runwarden_bin()).args(["crds", kind]));

    let printed = Json::from_yaml(&crds("Stack").success());

    let kinds = Vec::from_iter(printed.iter().map(|crd| crd.text("/spec/names/kind")));
    assert_eq!(kinds, ["Stack", "Run", "Approval"]);
    assert_says(&crds("stak").stderr, "a similar value exists: 'stack'");
}

#[test]
fn a_crd_that_prunes_our_fields_stops_the_operator_from_acting() {
    let world = World::builder().private().stopped().start();
    let crd = world.cluster.object("CustomResourceDefinition", CRD);
    let ours = crd.get().pointer(STATUS_SCHEMA).cloned();
    let upstreams =
        json!({"workspaceID": {"type": "string"}, "observedGeneration": {"type": "integer"}});
    crd.patch(json!([{"op": "replace", "path": STATUS_SCHEMA, "value": upstreams}]));
    let demo = world.apply(automatic("demo", "retain").with_annotation("runwarden.io/run", "1"));

    world.operator.restart();

    assert_says(
        demo.wait_event("KubernetesError").text("/message"),
        "runwarden crds",
    );
    assert_eq!(world.hcp.count("POST", "/runs"), 0);
    crd.patch(json!([{"op": "replace", "path": STATUS_SCHEMA, "value": ours}]));
    nth_run(&world, &demo, 1, RunStatus::Applied);
    demo.wait_ready();
    assert_eq!(
        (world.hcp.workspaces().len(), runs_of(&world, &demo).len()),
        (1, 1)
    );
}

#[test]
fn deleting_the_crd_destroys_nothing() {
    let world = World::builder().private().start();
    let retain = provisioned(&world, workspace("retain"));
    let held = ["destroy", "force"].map(|policy| provisioned(&world, automatic(policy, policy)));
    world.hcp.clear_requests();
    let crd = world.cluster.object("CustomResourceDefinition", CRD);

    crd.delete();

    retain.wait_gone();
    for object in &held {
        assert_says(
            &object.wait_stalled("GuardRefused").message("Stalled"),
            "CRD",
        );
        assert_intact(&world, object);
    }
    for object in &held {
        object.patch_spec(json!({"deletionPolicy": "retain"}));
    }
    crd.wait_gone();
    assert_eq!(world.hcp.traffic().writes, 0);
}

#[test]
fn a_destroy_carries_on_after_the_api_server_restarts() -> Result<()> {
    let world = World::builder().all_namespaces().start();
    let demo = provisioned(&world, automatic("demo", "destroy"));
    world
        .hcp
        .script("demo", [Script::default().hold(Phase::Plan)]);
    demo.delete();
    let run = nth_run(&world, &demo, 1, RunStatus::Planning);

    world.control_plane.stop_api_server();
    world.hcp.release_run(&run.id)?;
    nth_run(&world, &demo, 1, RunStatus::Planned);
    world.settle();
    // Without the API server it cannot know that the object still says `destroy`.
    assert_eq!(world.hcp.count("POST", "/runs/*/actions/apply"), 0);
    world.control_plane.restart_api_server();

    ends_safely(&world, &demo);
    assert_eq!(runs_of(&world, &demo).len(), 1);
    Ok(())
}

#[test]
fn objects_in_other_namespaces_are_left_alone() {
    let (world, elsewhere) = (World::start(), World::builder().stopped().start());
    let foreign = elsewhere.apply(workspace("foreign"));

    ready(&world, workspace("demo"));
    world.settle();

    assert!(foreign.get().finalizers().is_empty());
    assert_eq!(world.hcp.workspaces().len(), 1);
}
