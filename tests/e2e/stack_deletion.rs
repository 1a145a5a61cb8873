//! Deleting a Stack ends, whatever has been deleted before it or with it.

use runwarden_tests::git::GitServer;
use runwarden_tests::prelude::*;

use crate::common::{assert_says, request_run};
use crate::stack_common::*;

#[test]
fn a_foreground_deletion_ends_in_a_destroy_when_idle_and_in_mid_apply() {
    let world = with_node(World::builder());
    let (idle_thing, busy_thing) = (Thing::named(&world, "idle"), Thing::named(&world, "busy"));
    busy_thing.hold("create");
    let (idle, busy) = (world.apply(stack("idle")), world.apply(stack("busy")));
    run_in(&idle, "succeeded", "");
    busy_thing.wait_for("create a");

    world
        .kubectl(&[
            "delete",
            "stacks",
            "--all",
            "--cascade=foreground",
            "--wait=false",
        ])
        .success();
    busy.wait_for("has been through the garbage collector", |seen| {
        seen.finalizers() == ["runwarden.io/stack"]
    });
    assert!(pod_of(&world, &busy).is_running());
    busy_thing.allow("create");

    for (stack, thing) in [(idle, idle_thing), (busy, busy_thing)] {
        leaves_nothing(&world, &stack);
        assert_eq!(thing.log(), ["create a", "destroy a"]);
    }
}

#[test]
fn a_destroy_runs_from_kept_copies_when_its_source_variables_and_credentials_are_gone() {
    let world = with_node(World::builder());
    let code = module("demo")
        .replace(r#"{ default = "a" }"#, "{}")
        .replace("sh /cloud", "$RUN /cloud");
    let inputs = [
        world.apply(config_map("code", &[("main.tf", &code)])),
        world.apply(config_map("values", &[("v", "c")])),
        world.apply(secret("keys", &[("RUN", "sh")])),
    ];
    let demo = world.apply(stack("demo").with_spec(json!({
        "source": {"inline": null, "configMap": {"name": "code"}},
        "variables": [{"name": "v", "valueFrom": {"configMapKeyRef": {"name": "values", "key": "v"}}}],
        "envFrom": [{"secretRef": {"name": "keys"}}],
    })));
    run_in(&demo, "succeeded", "");

    inputs.iter().for_each(Object::delete);
    demo.wait_stalled("SourceUnavailable");
    demo.delete();

    leaves_nothing(&world, &demo);
    assert_eq!(
        Thing::named(&world, "demo").log(),
        ["create c", "destroy c"]
    );
}

#[test]
fn new_commits_are_applied_and_the_destroy_needs_no_branch() {
    let world = with_node(World::builder());
    let git = GitServer::start();
    git.commit("main", &[("README", "")]);
    git.commit("preview", &[("infra/main.tf", &module("demo"))]);
    git.require_token("open-sesame");
    world.apply(secret("git", &[("token", "open-sesame")]));
    let token = json!({"secretKeyRef": {"name": "git", "key": "token"}});
    let repository =
        json!({"url": git.url(), "branch": "preview", "interval": "2s", "token": token});
    let source = json!({"inline": null, "git": repository, "path": "infra"});
    let demo = world.apply(stack("demo").with_spec(json!({"source": source})));
    let first = run_in(&demo, "succeeded", "");

    let commit = git.commit(
        "preview",
        &[("infra/main.tf", &module("demo").replace("\"a\"", "\"b\""))],
    );
    let second = run_in(&demo, "succeeded", &first);
    assert_eq!(
        world.object("Run", &second).get().text("/status/commit"),
        commit
    );

    git.delete_branch("preview");
    assert_says(
        &demo.wait_stalled("SourceUnavailable").message("Stalled"),
        "preview",
    );
    demo.delete();
    leaves_nothing(&world, &demo);
    let log = Thing::named(&world, "demo").log();
    assert_eq!(log, ["create a", "destroy a", "create b", "destroy b"]);
}

#[test]
fn a_job_finds_the_commit_where_the_operator_does_not_ask_and_retain_keeps_the_state_for_a_successor()
 {
    let world = with_node(World::builder().flag("--poll-git-in-jobs"));
    let git = GitServer::start();
    let commit = git.commit("main", &[("main.tf", &module("demo"))]);
    git.tag("v1", &commit);
    let source = json!({"inline": null, "git": {"url": git.url(), "tag": "v1"}});
    let demo =
        world.apply(stack("demo").with_spec(json!({"source": source, "deletionPolicy": "retain"})));
    demo.wait_text("/status/source/commit", &commit);
    assert_says(world.node().pods()[0].manifest().name(), "-poll-");
    run_in(&demo, "succeeded", "");

    demo.delete();
    leaves_nothing(&world, &demo);
    demo.wait_event("ResourcesRetained");

    let successor = world.apply(stack("demo"));
    let run = world.object("Run", &run_in(&successor, "succeeded", ""));
    assert_eq!(run.get().text("/status/changes"), "none");
    assert_eq!(Thing::named(&world, "demo").log(), ["create a"]);
}

#[test]
fn a_destroy_that_cannot_read_a_data_source_can_be_abandoned_with_its_state_kept() {
    let world = with_node(World::builder());
    let target = world.node().cloud().join("other.tfstate");
    let other =
        json!({"version": 4, "serial": 1, "lineage": "other", "outputs": {}, "resources": []});
    std::fs::write(&target, other.to_string()).unwrap();
    let data = r#"data "terraform_remote_state" "other" {
  backend = "local"
  config  = { path = "/cloud/other.tfstate" }
}"#;
    let demo =
        world.apply(stack("demo").with_spec(json!({"source": {"inline": {"data.tf": data}}})));
    let applied = run_in(&demo, "succeeded", "");

    std::fs::remove_file(target).unwrap();
    demo.delete();
    let failed = world
        .object("Run", &run_in(&demo, "failed", &applied))
        .get();
    assert_eq!(
        (failed.text("/spec/operation"), &failed["status"]["number"]),
        ("destroy", &json!(2))
    );

    demo.annotate("runwarden.io/abandon", "true");
    leaves_nothing(&world, &demo);
    assert!(state_of(&world, "demo").exists());
}

#[test]
fn a_cycle_is_named_and_a_dependent_that_was_forced_away_blocks_nothing() {
    let world = with_node(World::builder());
    let on = |name: &str| json!({"dependsOn": [{"name": name}]});
    let vpc = world.apply(stack("vpc").with_spec(on("db")));
    let db = world.apply(stack("db").with_spec(on("vpc")).with_spec(manual()));
    assert_says(
        &vpc.wait_stalled("DependencyCycle").message("Stalled"),
        "vpc -> db -> vpc",
    );

    vpc.patch_spec(json!({"dependsOn": null}));
    run_in(&vpc, "succeeded", "");
    run_in(&db, "awaiting-confirmation", "");
    db.patch_spec(json!({"suspend": true}));
    db.delete();
    vpc.delete();
    assert_says(
        &vpc.wait_reason("DeletionWaiting").message("Ready"),
        "db must be deleted first",
    );

    db.remove_finalizer("runwarden.io/stack");
    leaves_nothing(&world, &vpc);
    leaves_nothing(&world, &db);
    assert_eq!(Thing::named(&world, "vpc").content(), None);
}

#[test]
fn deleting_the_namespace_keeps_the_state_until_an_administrator_lets_the_destroy_run_elsewhere() {
    let world = with_node(World::builder().cluster_wide_rights());
    let thing = Thing::named(&world, "demo");
    world.apply(secret("keys", &[("RUN", "sh")]));
    let demo = world.apply(stack("demo").with_spec(json!({
        "source": {"inline": {"main.tf": module("demo").replace("sh /cloud", "$RUN /cloud")}},
        "envFrom": [{"secretRef": {"name": "keys"}}],
    })));
    run_in(&demo, "succeeded", "");

    world.tenant.itself().delete();
    let message = demo.wait_stalled("NamespaceTerminating").message("Stalled");
    world.object("Secret", "keys").wait_gone();
    assert!(state_of(&world, "demo").exists() && thing.content().is_some());

    let command = message.split('`').nth(1).unwrap();
    world
        .kubectl(&command.split(' ').skip(1).collect::<Vec<_>>())
        .success();
    demo.wait_gone();
    world.tenant.itself().wait_gone();
    assert_eq!(thing.log(), ["create a", "destroy a"]);
    assert_eq!(home(&world).list("Secret").len(), 0);
}

#[test]
fn a_destroy_that_was_killed_is_unlocked_on_request_planned_again_and_finished() {
    let world = with_node(World::builder());
    let thing = Thing::named(&world, "demo");
    let demo = world.apply(stack("demo"));
    run_in(&demo, "succeeded", "");
    thing.hold("destroy");
    demo.delete();
    thing.wait_for("destroy a");

    // With its Pod gone from a node that does not answer, only a person can say that the holder is dead.
    let pod = pod_of(&world, &demo);
    world.node().set_reachable(false);
    pod.kill();
    pod.object().delete_with(json!({"gracePeriodSeconds": 0}));
    run_in(&demo, "vanished", "");
    let lock = demo.get()["status"]["locks"][0].clone();
    assert_eq!(lock["alive"], json!(null));

    thing.allow("destroy");
    demo.annotate("runwarden.io/unlock", lock["id"].as_str());
    assert_says(
        demo.wait_event("Unlocked").text("/message"),
        "a person asked for it",
    );
    world.node().set_reachable(true);
    request_run(&demo, "again");
    leaves_nothing(&world, &demo);
    assert_eq!(thing.content(), None);
}

#[test]
fn a_retained_stack_is_let_go_when_the_run_crd_has_gone_before_it() {
    let world = World::builder().private().stacks().start();
    let demo = world.apply(stack("demo").with_spec(retain()));
    run_in(&demo, "planning", "");

    world
        .kubectl(&["delete", "crd", "runs.runwarden.io"])
        .success();
    demo.delete();

    demo.wait_gone();
    assert_eq!(world.tenant.list("Job").len(), 0);
}

#[test]
fn a_destroy_whose_service_account_went_first_says_so() {
    let world = with_node(World::builder());
    let create = || {
        world
            .kubectl(&["create", "serviceaccount", "deployer"])
            .success()
    };
    create();
    let demo = world.apply(stack("demo").with_spec(json!({"serviceAccountName": "deployer"})));
    run_in(&demo, "succeeded", "");

    world.object("ServiceAccount", "deployer").delete();
    demo.delete();
    demo.wait_stalled("ServiceAccountMissing");

    create();
    demo.annotate("example.com/look", "now");
    leaves_nothing(&world, &demo);
    assert_eq!(Thing::named(&world, "demo").content(), None);
}

#[test]
fn sweeping_up_after_a_stack_that_was_forced_away_spares_the_identity_of_its_successor() {
    let world = World::builder().stacks().start();
    let demo = world.apply(stack("demo"));
    let left = world.object("Run", &run_in(&demo, "planning", ""));
    let job = || eventually("a Job exists", || world.tenant.list("Job").pop());
    let old = job();
    world.operator.terminate();
    world.object("Job", old.name()).delete();
    // So much is left that the sweep outlasts the start of the successor's Job.
    for number in 0..100 {
        let metadata = json!({"metadata": {"labels": old["metadata"]["labels"]}});
        world.apply(secret(&format!("left-{number}"), &[]).with(metadata));
    }
    demo.remove_finalizer("runwarden.io/stack");
    demo.delete();
    demo.wait_gone();
    world.object("Job", old.name()).wait_gone();

    world.apply(stack("demo"));
    world.operator.restart();

    let new = job();
    left.wait_gone();
    let account = new.text("/spec/template/spec/serviceAccountName");
    assert!(world.object("ServiceAccount", account).exists());
}
