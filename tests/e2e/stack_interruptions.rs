//! A Stack's runs when the operator, the runner or the node dies, and when the state is lost or too large.

use runwarden_tests::git::noise;
use runwarden_tests::prelude::*;

use crate::common::{ACKNOWLEDGE, add_account, assert_says, never_retry, request_run};
use crate::stack_common::*;

#[test]
fn killing_the_operator_in_mid_apply_is_invisible_and_its_slots_are_counted_again() {
    let world = with_node(World::builder().flag("--max-jobs=2"));
    let things = ["one", "two", "three"].map(|name| Thing::named(&world, name));
    things[..2].iter().for_each(|thing| thing.hold("create"));
    let mut stacks = vec![world.apply(stack("one")), world.apply(stack("two"))];
    things[..2]
        .iter()
        .for_each(|thing| thing.wait_for("create a"));

    world.operator.restart();
    stacks.push(world.apply(stack("three")));
    let waiting = world.object("Run", &run_in(&stacks[2], "queued", ""));
    waiting.wait_for("waits for a slot", |run| {
        run.text("/status/message").contains("one of the 2 Jobs")
    });

    world.operator.kill();
    things[0].allow("create");
    eventually("the apply has ended with no operator", || {
        things[0].content()
    });
    world.operator.restart();
    things[1].allow("create");
    for (stack, thing) in stacks.iter().zip(&things) {
        run_in(stack, "succeeded", "");
        assert_eq!(thing.log(), ["create a"]);
    }
    assert_eq!(world.tenant.list("Run").len(), 3);
}

#[test]
fn an_evicted_or_cancelled_apply_saves_its_state_and_releases_its_lock() {
    let world = with_node(World::builder());
    let thing = Thing::named(&world, "demo");
    thing.hold("create");
    world.apply(never_retry());
    let demo = world.apply(stack("demo").with_policies("never"));
    thing.wait_for("create a");

    pod_of(&world, &demo).evict();
    let evicted = run_in(&demo, "failed", "");
    let seen = demo.wait_stalled("RunFailed");
    assert_eq!(seen.text("/status/run/errorClass"), "interrupted");
    assert_eq!(
        (&seen["status"]["resources"], &seen["status"]["locks"]),
        (&json!(1), &json!(null))
    );

    demo.patch_spec(v("b"));
    thing.wait_for("create b");
    demo.annotate("runwarden.io/cancel", &*run_in(&demo, "applying", &evicted));
    let cancelled = run_in(&demo, "cancelled", "");
    assert_says(
        &report(&world, &cancelled, "apply", "log"),
        "the engine is saving its state",
    );
    assert_eq!(
        demo.wait_stalled("RunFailed")["status"]["locks"],
        json!(null)
    );
}

#[test]
fn a_killed_apply_is_never_repeated_and_its_empty_looking_state_is_not_believed() {
    let world = with_node(World::builder());
    let (demo, thing) = applying(&world, stack("demo"));
    let pod = pod_of(&world, &demo);
    let lock = demo.wait_for("shows a living holder", |seen| {
        seen["status"]["locks"][0]["alive"] == true
    });
    assert_says(lock.text("/status/locks/0/holder"), pod.manifest().name());

    // The same Pod again, as a Job controller might make it.
    let mut twin = Json(
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "twin"}, "spec": pod.manifest()["spec"]}),
    );
    twin = twin.with_spec(json!({"nodeName": null}));
    let ended = world.apply(twin).wait_text("/status/phase", "Failed");
    assert_says(
        ended.text("/status/containerStatuses/0/state/terminated/message"),
        "has claimed it already",
    );

    pod.kill();
    let killed = run_in(&demo, "vanished", "");
    assert_says(
        demo.wait_event("Unlocked").text("/message"),
        lock.text("/status/locks/0/id"),
    );
    assert_eq!(demo.wait_stalled("StateSuspect")["status"]["resources"], 0);
    demo.delete();
    demo.wait_for("holds its deletion", |seen| {
        seen.text("/status/lastDecision/step") == "delete"
    });
    assert!(demo.get().is("Stalled") && state_of(&world, "demo").exists());

    demo.annotate(ACKNOWLEDGE, &*killed);
    leaves_nothing(&world, &demo);
    assert_eq!(thing.log(), ["create a"]);
}

#[test]
fn a_pod_on_an_unreachable_node_is_unknown_and_a_deleted_job_frees_its_slot() {
    let world = with_node(World::builder().flag("--max-jobs=1"));
    let (demo, _) = applying(&world, stack("demo"));
    let pod = pod_of(&world, &demo);

    world.node().set_reachable(false);
    demo.annotate("example.com/look", "now");
    let seen = demo.wait_stalled("RunnerUnreachable");
    assert_eq!(seen.text("/status/run/phase"), "applying");
    assert_eq!(seen["status"]["locks"][0]["alive"], json!(null));

    pod.kill();
    job_of(&world, seen.text("/status/job/pod/name")).delete();
    pod.object().delete_with(json!({"gracePeriodSeconds": 0}));
    run_in(&demo, "vanished", "");
    let other = world.apply(stack("other").with_spec(manual()));
    other.wait_for("has the slot", |seen| {
        seen.text("/status/job/step") == "plan"
    });
    assert_eq!(demo.get().items("/status/locks").len(), 1);

    world.node().set_reachable(true);
    demo.annotate("example.com/look", "again");
    demo.wait_event("Unlocked");
}

#[test]
fn a_deleted_or_rolled_back_state_holds_everything_until_it_is_restored_or_accepted() {
    let world = with_node(World::builder());
    let thing = Thing::named(&world, "demo");
    let (demo, state) = (world.apply(stack("demo")), state_of(&world, "demo"));
    let first = applied(&demo, "");
    let old = state.get()["data"].clone();
    demo.patch_spec(v("b"));
    applied(&demo, &first);
    let new = state.get()["data"].clone();

    state.patch(json!({"data": old}));
    assert_says(
        &demo.wait_stalled("StateLost").message("Stalled"),
        "rolled back",
    );
    state.patch(json!({"data": new}));
    demo.wait_ready();

    lose_state(&world, "demo");
    demo.delete();
    let lost = demo.wait_for("holds its deletion", |seen| {
        seen.text("/status/lastDecision/step") == "delete"
    });
    assert_eq!(lost.reason("Stalled"), "StateLost");
    assert_eq!(world.tenant.list("Run").len(), 2);

    demo.annotate(
        "runwarden.io/accept-state",
        lost.message("Stalled").split('"').nth(1),
    );
    leaves_nothing(&world, &demo);
    assert_eq!(thing.log(), ["create a", "destroy a", "create b"]);
}

#[test]
fn accepting_one_loss_of_the_state_does_not_accept_the_next() {
    let world = with_node(World::builder());
    let demo = world.apply(stack("demo"));
    run_in(&demo, "succeeded", "");
    let saved = world.dir().join("saved.tfstate");
    std::fs::write(
        &saved,
        world.runwarden(&["state", "pull", "demo"]).success(),
    )
    .unwrap();
    let holds = |count: u32| {
        demo.wait_for(&format!("holds {count} resources"), |seen| {
            seen.is("Ready") && seen["status"]["resources"] == count
        })
    };

    lose_state(&world, "demo");
    let message = demo.wait_stalled("StateLost").message("Stalled");
    demo.annotate("runwarden.io/accept-state", message.split('"').nth(1));
    holds(0);
    world
        .runwarden(&["state", "push", "demo", saved.to_str().unwrap(), "--yes"])
        .success();
    holds(1);

    lose_state(&world, "demo");
    let seen = demo.wait_for("has seen that", |seen| {
        !seen.is("Ready") || seen["status"]["resources"] == 0
    });
    assert_eq!(seen.reason("Stalled"), "StateLost");
}

#[test]
fn a_backend_of_ones_own_is_unlocked_by_a_job_and_pinned_like_the_default_one() {
    let world = with_node(World::builder());
    let rule = "--verb=get,list,create,update --resource=secrets,leases";
    add_account(&world, "own", rule);
    let thing = Thing::named(&world, "demo");
    thing.hold("create");
    let config = json!({"namespace": world.tenant.name(), "secret_suffix": "own", "in_cluster_config": true});
    let demo = world.apply(stack("demo").with_spec(json!({
        "serviceAccountName": "own",
        "backend": {"type": "kubernetes", "config": config},
    })));
    thing.wait_for("create a");
    pod_of(&world, &demo).kill();
    let killed = run_in(&demo, "vanished", "");
    assert_eq!(demo.get()["status"]["resources"], json!(null));

    thing.allow("create");
    demo.patch(
        json!({"metadata": {"annotations": {ACKNOWLEDGE: killed, "runwarden.io/run": "1"}}}),
    );
    demo.wait_event("Unlocked");
    demo.wait_for("is unlocked", |seen| seen.items("/status/locks").is_empty());
    request_run(&demo, "2");
    run_in(&demo, "succeeded", "");

    world.object("Secret", "tfstate-default-own").delete();
    demo.delete();
    let refused = world.object("Run", &run_in(&demo, "failed", "")).get();
    assert_says(refused.text("/status/message"), "has been replaced");
    assert_eq!(demo.get()["status"]["resources"], json!(null));
    assert!(thing.content().is_some());
}

#[test]
fn a_plan_of_several_secrets_is_applied_and_state_too_large_to_save_is_refused_or_rescued() {
    let world = with_node(World::builder().flag("--max-state-size=1Mi"));
    std::fs::write(world.node().cloud().join("noise"), noise(2 << 20)).unwrap();
    let source = |input: &str| {
        let code = format!(
            "resource \"terraform_data\" \"first\" {{}}\nresource \"terraform_data\" \"x\" {{ triggers_replace = sensitive({input}) }}"
        );
        json!({"source": {"inline": {"main.tf": code}}})
    };
    let foreseen = world.apply(stack("foreseen").with_spec(source(r#"file("/cloud/noise")"#)));
    let refused = world.object("Run", &run_in(&foreseen, "failed", "")).get();
    assert_says(
        refused.text("/status/message"),
        "the state store holds 1 MiB",
    );
    assert_eq!(refused["status"]["apply"], json!(null));

    foreseen.patch_spec(on_a_volume("big.tfstate"));
    let large = run_in(&foreseen, "succeeded", "");
    assert!(
        report(&world, &large, "plan", "attached")
            .parse::<u32>()
            .unwrap()
            > 1
    );
    assert_eq!(foreseen.get()["status"]["resources"], 2);
    eventually("the saved plan has gone with the end of its Run", || {
        !world
            .tenant
            .list("Secret")
            .iter()
            .any(|it| it.name().contains("-attachment"))
    });

    let unforeseen = source(r#"file("/cloud/noise${substr(terraform_data.first.id, 0, 0)}")"#);
    let demo = world.apply(stack("demo").with_spec(unforeseen));
    let unsaved = world.object("Run", &run_in(&demo, "failed", "")).get();
    demo.wait_stalled("StateSuspect");
    demo.annotate("runwarden.io/run", "again");
    demo.wait_text("/status/lastDecision/step", "start");
    assert_eq!(demo.get().text("/status/lastDecision/action"), "hold");
    assert_says(
        &world.runwarden(&["explain", "demo"]).stdout,
        unsaved.text("/status/rescuedState"),
    );
    demo.patch_spec(retain());
    demo.delete();
    leaves_nothing(&world, &demo);
    let rescued = world
        .object("Secret", unsaved.text("/status/rescuedState"))
        .get();
    assert_eq!(rescued.secret("parts").unwrap(), "3");
}
