//! What an apply has done is saved, however large it is and whatever goes away in the meantime.

use runwarden_tests::prelude::*;
use runwarden_tests::tools::{run, tool};

use super::steps::*;
use crate::common::{assert_says, kubeconfig_file, kubectl};
use crate::stack_common::*;

#[test]
fn a_state_that_outgrows_one_secret_during_the_apply_is_saved_by_both_engines() {
    let world = with_node(World::builder());
    let large = unforeseeably_large(&world);
    let stacks = ENGINES.map(|engine| world.apply(stack_on(engine).with_spec(large.clone())));

    for stack in &stacks {
        let seen = after_its_run(stack);
        assert_ready(&seen);
        assert_eq!(seen["status"]["resources"], 2);
        let saved = state(&world, &format!("pull {}", stack.name())).success();
        assert!(saved.contains(&noise(2 << 20)));
        assert_eq!(plan(&world.tenant, stack.name()), "none");
    }
}

#[test]
fn an_apply_is_saved_when_its_stack_and_service_account_are_pruned_under_it() {
    let world = with_node(World::builder());
    let thing = Thing::named(&world, "demo");
    thing.hold("create");
    kubectl(&world.tenant, "create serviceaccount deployer");
    let named = json!({"serviceAccountName": "deployer"});
    let demo = world.apply(stack("demo").with_spec(retain()).with_spec(named));
    thing.wait_for("create a");
    let kubeconfig = kubeconfig_file(&world, "deployer");
    let is_known = || {
        let mut kubectl = tool("kubectl");
        kubectl.env("KUBECONFIG", &kubeconfig);
        run(kubectl.args(["get", "--raw", "/api"])).code == Some(0)
    };
    assert!(is_known());

    demo.delete();
    world.object("ServiceAccount", "deployer").delete();
    // The API server remembers a token for some seconds.
    eventually("the account's tokens are refused", || !is_known());
    thing.allow("create");
    demo.wait_gone();

    let seen = after_its_run(&world.apply(stack("demo")));
    assert_ready(&seen);
    assert_eq!(thing.log(), ["create a"]);
    assert_eq!(seen["status"]["resources"], 1);
}

#[test]
fn an_apply_that_ends_while_the_api_server_is_away_is_saved_once_it_is_back() {
    let world = with_node(World::builder().private());
    // This Stack's engine talks to the API server itself, and so shows when an engine gives up.
    let alone = world.apply(stack("alone").with_spec(in_own_secrets(&world, "own")));
    let things = ["alone", "opentofu", "terraform"].map(|name| Thing::named(&world, name));
    things.iter().for_each(|thing| thing.hold("create"));
    let stacks = ENGINES.map(|engine| world.apply(stack_on(engine)));
    things.iter().for_each(|thing| thing.wait_for("create a"));
    let witness = pod_of(&world, &alone);

    world.control_plane.stop_api_server();
    for thing in things.iter().rev() {
        thing.allow("create");
        eventually("the resource is made", || thing.content());
    }
    eventually("an engine has given up", || {
        witness.logs().contains("connection refused")
    });
    world.control_plane.restart_api_server();

    for stack in &stacks {
        let seen = after_its_run(stack);
        assert_ready(&seen);
        assert_eq!(seen["status"]["resources"], 1);
        assert_eq!(plan(&world.tenant, stack.name()), "none");
        assert_eq!(Thing::named(&world, stack.name()).log(), ["create a"]);
    }
    alone.wait_stalled("StateSuspect");
    let rescued = pull(&world, "alone --rescued");
    assert_eq!(rescued["outputs"]["o"]["value"], "a");
}

#[test]
fn a_state_past_the_limit_is_refused_beforehand_or_rescued_and_then_put_in_place() {
    let world = with_node(World::builder().flag("--max-state-size=1Mi"));
    let large = unforeseeably_large(&world);
    let code = r#"resource "terraform_data" "x" { input = sensitive(file("/cloud/noise")) }"#;
    let foreseen = world.apply(stack("foreseen").with_spec(inline(&[("main.tf", code)])));
    let [pushed, recovered] =
        ["pushed", "recovered"].map(|name| world.apply(stack(name).with_spec(large.clone())));

    let refused = world.object("Run", &run_in(&foreseen, "failed", "")).get();
    assert_says(
        refused.text("/status/message"),
        "the state store holds 1 MiB",
    );
    assert_eq!(refused["status"]["apply"], json!(null));
    foreseen.patch_spec(json!({"suspend": true}));

    let message = pushed.wait_stalled("StateSuspect").message("Stalled");
    let rescued = pull(&world, "pushed --rescued");
    assert_eq!(rescued.items("/resources").len(), 2);
    state(&world, "push pushed --rescued --yes").success();
    assert!(pull(&world, "pushed")["resources"] == rescued["resources"]);
    pushed.wait_for("believes its state", |seen| {
        seen["status"]["resources"] == 2 && seen.reason("Stalled") != "StateSuspect"
    });

    recovered.wait_stalled("StateSuspect");
    world.operator.terminate();
    world.add_operator(&["--max-state-size=4Mi"]);
    recovered.wait_event("StateRecovered");
    assert_eq!(history(&world, "recovered")[0]["origin"], "rescue");
    for name in ["pushed", "recovered"] {
        assert_eq!(plan(&world.tenant, name), "none");
    }
    assert_says(&message, "runwarden state push pushed --rescued");
}
