//! What a Stack may and may not do to others: the reach of its code, the cap on Jobs, and its git server.

use runwarden_tests::git::GitServer;
use runwarden_tests::prelude::*;

use crate::common::{assert_says, ready};
use crate::stack_common::*;

#[test]
fn a_jobs_accounts_reach_only_its_own_report_and_state_and_only_while_it_works() {
    let world = with_node(World::builder());
    let (demo, thing) = applying(
        &world,
        stack("demo").with_label("app.kubernetes.io/instance", "gitops"),
    );
    let pod = pod_of(&world, &demo);
    let run = world.object("Run", &run_in(&demo, "applying", "")).get();
    let (tenant, home) = (world.tenant.name(), home(&world));
    let job = run.text("/status/apply/name");
    let pods = format!(
        "{tenant}:{}",
        pod.manifest().text("/spec/serviceAccountName")
    );
    let accounts = [
        format!("{tenant}:{job}"),
        format!("{}:{job}-state", home.name()),
        pods,
    ];
    let account_may = |account: &str, namespace: &str, what: &str| {
        let user = format!("--as=system:serviceaccount:{account}");
        let mut command = vec!["auth", "can-i", &user, "-n", namespace];
        command.extend(what.split(' '));
        world.kubectl(&command).stdout.trim() == "yes"
    };
    let may =
        |namespace: &str, what: &str| accounts.iter().any(|it| account_may(it, namespace, what));

    let own_report = format!("update secret/{}", run.text("/status/apply/name"));
    let own_state = "update secret/state-demo";
    assert!(may(tenant, &own_report) && may(home.name(), own_state));
    assert!(!account_may(&accounts[2], tenant, &own_report));
    for (namespace, what) in [
        (
            tenant,
            &*format!("update secret/{}", run.text("/status/plan/name")),
        ),
        (tenant, "get secret/tfc"),
        (tenant, "create secrets"),
        (tenant, "patch stack/demo"),
        (tenant, "create runs"),
        (tenant, "update runs --subresource=status"),
        (home.name(), "get secret/state-other"),
        (home.name(), "list secrets"),
        (home.name(), "create secrets"),
        ("runwarden-state-other", "list secrets"),
    ] {
        assert!(!may(namespace, what), "it may {what} in {namespace}");
    }
    for kind in ["Run", "Job", "Secret"] {
        for object in world.tenant.list(kind) {
            assert_eq!(
                object["metadata"]["ownerReferences"],
                json!(null),
                "{object}"
            );
            assert_eq!(
                object["metadata"]["labels"]["app.kubernetes.io/instance"],
                json!(null)
            );
        }
    }

    thing.allow("create");
    run_in(&demo, "succeeded", "");
    eventually("its rights have ended", || {
        !may(tenant, &own_report) && !may(home.name(), own_state)
    });
    assert!(
        !world
            .tenant
            .list("Secret")
            .iter()
            .any(|secret| secret.name().ends_with("-order"))
    );
}

#[test]
fn a_jobs_rights_to_the_state_store_end_although_the_backend_has_changed() {
    let world = World::builder().stacks().start();
    let demo = world.apply(stack("demo"));
    let run = run_in(&demo, "planning", "");
    let bindings = || home(&world).list("RoleBinding").into_iter();
    let granted = || bindings().any(|binding| binding.name().starts_with("demo-plan-"));
    eventually("the Job has its rights", granted);

    demo.patch_spec(json!({"backend": {"fromSource": true}}));
    demo.annotate("runwarden.io/cancel", &*run);

    eventually("its rights have ended", || !granted());
}

#[test]
fn jobs_that_work_at_once_share_no_folder_that_an_engine_writes_to() {
    let world = with_node(World::builder());
    let names = ["one", "two", "three"];
    let stacks = names.map(|name| {
        let marks = ".terraform/mark $HOME/mark /tmp/mark";
        let command = format!(
            "echo {name} | tee -a {marks}; sh /cloud/act create {name} a; sort -u {marks} > /cloud/{name}"
        );
        let code = format!(
            "resource \"terraform_data\" \"x\" {{\n  provisioner \"local-exec\" {{ command = {command:?} }}\n}}"
        );
        Thing::named(&world, name).hold("create");
        world.apply(stack(name).with_spec(json!({"source": {"inline": {"main.tf": code}}})))
    });
    let things = names.map(|name| Thing::named(&world, name));
    things.iter().for_each(|thing| thing.wait_for("create a"));

    for (stack, thing) in stacks.iter().zip(things) {
        thing.allow("create");
        run_in(stack, "succeeded", "");
        assert_eq!(thing.content().unwrap().trim(), stack.name());
    }
}

#[test]
fn a_plan_that_was_swapped_after_its_review_is_not_applied() {
    let world = with_node(World::builder());
    let demo = world.apply(stack("demo").with_spec(manual()));
    let reviewed = world.object("Run", &run_in(&demo, "awaiting-confirmation", ""));
    let other = world.apply(run_by_hand("other", "demo").with_spec(json!({"planOnly": true})));
    let plan_of = |run: Json| world.object("Secret", run.text("/status/plan/name"));
    let (plan, substitute) = (
        plan_of(reviewed.get()),
        plan_of(other.wait_text("/status/phase", "succeeded")),
    );

    let labels = plan.get()["metadata"]["labels"].clone();
    plan.delete();
    world.apply(
        secret(plan.name(), &[])
            .with(json!({"metadata": {"labels": labels}, "data": substitute.get()["data"]})),
    );
    let shown = world.runwarden(&["plan", "demo", "--run", reviewed.name()]);
    assert_says(&shown.stderr, "has been altered");
    demo.annotate("runwarden.io/approve", reviewed.name());

    assert_says(
        reviewed
            .wait_text("/status/phase", "failed")
            .text("/status/message"),
        "has been altered",
    );
    assert_eq!(Thing::named(&world, "demo").log(), [""; 0]);
}

#[test]
fn a_state_namespace_that_someone_else_made_is_not_used_until_an_administrator_vouches_for_it() {
    let world = World::builder().all_namespaces().stacks().start();
    let squatted = world.cluster.create_namespace(home(&world).name());
    squatted.itself().patch(json!({"metadata": {
        "labels": {"app.kubernetes.io/managed-by": "runwarden", "runwarden.io/state-for": world.tenant.name()},
        "annotations": {"runwarden.io/claim": "guess"},
    }}));
    let demo = world.apply(stack("demo"));
    demo.wait_stalled("StateNamespaceTaken");
    assert_eq!(
        squatted.list("Secret").len() + world.tenant.list("Run").len(),
        0
    );

    world
        .platform
        .apply(config_map(squatted.name(), &[("claim", "guess")]));
    demo.annotate("example.com/look", "now");
    run_in(&demo, "planning", "");
    assert!(state_of(&world, "demo").exists());

    // Where nobody has the name, the operator makes the namespace itself.
    let other = world.cluster.create_namespace("other").apply(stack("demo"));
    run_in(&other, "planning", "");
    assert!(
        world
            .cluster
            .namespace("runwarden-state-other")
            .itself()
            .exists()
    );
}

/// With no node, each Job that is made stays at work.
#[test]
fn many_stacks_at_once_keep_to_the_cap_through_a_restart() {
    let builder = World::builder().stacks();
    let world = builder.flag("--max-jobs=3").flag("--kinds=stack").start();
    let stacks: Vec<_> = (0..20)
        .map(|number| world.apply(stack(&format!("s{number}"))))
        .collect();
    let all_have_had_their_turn = |count: usize| {
        eventually("each Run has a Job or waits for one", || {
            let runs = world.tenant.list("Run");
            let placed = |run: &&Json| {
                run["status"]["message"].is_string() || run["status"]["plan"].is_object()
            };
            runs.iter().filter(placed).count() == count
        });
    };
    all_have_had_their_turn(stacks.len());
    let jobs = eventually("three Jobs exist", || {
        Some(world.tenant.list("Job")).filter(|jobs| jobs.len() == 3)
    });
    let resources = &jobs[0]["spec"]["template"]["spec"]["containers"][0]["resources"];
    assert_eq!(resources["requests"]["memory"], "1Gi");

    world.operator.restart();
    world.apply(stack("late"));
    all_have_had_their_turn(stacks.len() + 1);
    let first = jobs[0]["metadata"]["labels"]["runwarden.io/stack"]
        .as_str()
        .unwrap();
    let first = world.object("Stack", first);
    first.patch_spec(retain());
    first.delete();
    first.wait_gone();
    eventually("its slot is used again", || {
        world.tenant.list("Job").len() == 3
    });

    let made = |write: &&String| write.starts_with("create") && write.contains("/jobs");
    assert_eq!(world.operator_writes().iter().filter(made).count(), 4);
}

#[test]
fn a_git_server_that_falls_silent_holds_up_no_other_object() {
    let world = World::builder().stacks().flag("--workers=1").start();
    let git = GitServer::start();
    let first = git.commit("main", &[("main.tf", &module("demo"))]);
    let source = json!({"inline": null, "git": {"url": git.url(), "interval": "2s"}});
    let demo = world.apply(stack("demo").with_spec(json!({"source": source})));
    demo.wait_text("/status/source/commit", &first);

    git.set_silent(true);
    let mut tries = 0;
    eventually("a Workspace is served while git is being asked", || {
        let request = eventually("git is asked", || git.open_request());
        tries += 1;
        ready(&world, workspace(&format!("other-{tries}")));
        git.open_request() == Some(request)
    });

    let second = git.commit("main", &[("main.tf", &module("other"))]);
    git.set_silent(false);
    demo.wait_text("/status/source/commit", &second);
}
