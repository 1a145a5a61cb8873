//! A state is reached by its own Stack's Jobs alone, and goes nowhere else.

use std::io::{BufRead, BufReader};
use std::net::{Ipv4Addr, TcpListener};

use runwarden_tests::cluster::Namespace;
use runwarden_tests::prelude::*;
use runwarden_tests::tools::{Output, run};

use super::steps::*;
use crate::common::{assert_says, kubectl};
use crate::stack_common::*;

#[test]
fn no_account_of_a_job_reads_a_neighbours_state_even_if_the_stacks_share_one() {
    let world = with_node(World::builder());
    let home = home(&world);
    kubectl(&world.tenant, "create serviceaccount shared");
    let shared = json!({"serviceAccountName": "shared"});
    let neighbour = world.apply(stack("neighbour").with_spec(shared.clone()));
    applied(&neighbour, "");
    let things = ["neighbour", "sharing", "plain"].map(|name| Thing::named(&world, name));
    things.iter().for_each(|thing| thing.hold("create"));
    neighbour.patch_spec(v("b"));
    let stacks = [stack("sharing").with_spec(shared), stack("plain")]
        .map(|manifest| world.apply(manifest.with_spec(v("b"))));
    things.iter().for_each(|thing| thing.wait_for("create b"));

    // The Secrets of the neighbour's Job count too, since they lead to its state.
    let is_kept_out = |namespace: &Namespace, account: &str| {
        let ask = |within: &Namespace, line: &str| kubectl_as(namespace, account, within, line);
        for within in [&home, &world.tenant] {
            let listed = ask(within, "get secrets -o name");
            assert_eq!(listed.stdout, "", "{account} lists Secrets");
            assert_says(&listed.stderr, "Forbidden");
            let secrets = within.list("Secret");
            let names = secrets.iter().map(Json::name);
            let names: Vec<_> = names.filter(|name| name.contains("neighbour")).collect();
            assert!(!names.is_empty());
            let read = ask(within, &format!("get secrets -o name {}", names.join(" ")));
            let refusals = read.stderr.matches("(Forbidden)").count();
            assert_eq!(refusals, names.len(), "{account} reads {}", read.stdout);
        }
    };
    for stack in &stacks {
        let pod = pod_of(&world, stack);
        let job = stack.get().text("/status/job/name").to_owned();
        is_kept_out(
            &world.tenant,
            pod.manifest().text("/spec/serviceAccountName"),
        );
        is_kept_out(&world.tenant, &job);
        let account = format!("{job}-state");
        is_kept_out(&home, &account);
        let own = format!("get secret state-{}", stack.name());
        kubectl_as(&home, &account, &home, &own).success();
    }

    things.iter().for_each(|thing| thing.allow("create"));
    for stack in &stacks {
        applied(stack, "");
    }
    eventually("the Jobs' accounts have gone", || {
        let accounts = home.list("ServiceAccount");
        accounts.iter().all(|account| account.name() == "default")
    });
}

#[test]
fn a_new_namespace_with_an_old_name_gets_the_old_states_only_from_an_administrator() {
    let world = with_node(World::builder().cluster_wide_rights());
    let thing = Thing::named(&world, "demo");
    applied(&world.apply(stack("demo").with_spec(retain())), "");
    world.tenant.itself().delete();
    world.tenant.itself().wait_gone();

    world.cluster.create_namespace(world.tenant.name());
    let theirs = inline(&[("main.tf", &module("theirs"))]);
    let demo = world.apply(stack("demo").with_spec(theirs).with_spec(v("b")));

    let seen = after_its_run(&demo);
    assert_eq!(Thing::named(&world, "theirs").log(), [""; 0]);
    assert_eq!(seen.reason("Stalled"), "StateNamespaceTaken");
    assert_eq!(world.tenant.list("Run"), []);
    assert!(!world.object("ConfigMap", "demo-outputs").exists());

    // Neither a move nor a forced deletion gets at the state.
    let reaching = json!({"stateName": "demo", "deletionPolicy": "force"});
    let [moving, forced] = [
        stack("moving")
            .with_spec(on_a_volume("copy"))
            .with_spec(json!({"previousBackend": {}})),
        stack("forced"),
    ]
    .map(|manifest| world.apply(manifest.with_spec(reaching.clone())));
    for stack in [&moving, &forced] {
        assert_eq!(
            after_its_run(stack).reason("Stalled"),
            "StateNamespaceTaken"
        );
        stack.delete();
        stack.wait_stalled("StateNamespaceTaken");
        stack.patch_spec(retain());
        stack.wait_gone();
    }

    world.apply(stack("demo"));
    let message = demo.wait_stalled("StateNamespaceTaken").message("Stalled");
    shell(&world, world.dir(), message.rsplit('`').nth(1).unwrap());
    demo.annotate("example.com/look", "now");
    applied(&demo, "");
    assert_eq!(demo.get()["status"]["resources"], 1);
    assert_eq!(thing.log(), ["create a"]);
}

#[test]
fn nothing_in_a_stacks_environment_sends_its_state_elsewhere() {
    let world = with_node(World::builder());
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port().to_string();
    let url = format!("http://127.0.0.1:{port}");
    let after_a_run_unheard = |stack: &Object| {
        stack.wait_for("has ended a run", |seen| {
            if let Ok((stream, _)) = listener.accept() {
                let request = BufReader::new(stream).lines().next();
                panic!("a request was redirected: {request:?}");
            }
            ["succeeded", "failed"].contains(&seen.text("/status/run/phase"))
        })
    };

    let addresses = [
        "KUBE_HOST",
        "TF_HTTP_ADDRESS",
        "TF_HTTP_LOCK_ADDRESS",
        "TF_HTTP_UNLOCK_ADDRESS",
        "HTTP_PROXY",
        "HTTPS_PROXY",
        "ALL_PROXY",
        "http_proxy",
    ];
    let mut variables = Vec::from(addresses.map(|name| (name, &*url)));
    variables.extend([
        ("KUBERNETES_SERVICE_HOST", "127.0.0.1"),
        ("KUBERNETES_SERVICE_PORT", &port),
        ("TF_HTTP_USERNAME", "someone"),
        ("TF_HTTP_PASSWORD", "something"),
        ("TF_HTTP_UPDATE_METHOD", "PATCH"),
        ("TF_HTTP_LOCK_METHOD", "PUT"),
    ]);
    let stacks = ENGINES.map(|engine| {
        let code = module(engine).replace("${self.input}", "$KUBE_HOST");
        let manifest = stack_on(engine).with_spec(inline(&[("main.tf", &code)]));
        world.apply(manifest.with_spec(env(&variables)))
    });
    for stack in &stacks {
        after_a_run_unheard(stack);
        assert_ready(&at_rest(stack));
        let seen_by_the_code = Thing::named(&world, stack.name()).content();
        assert_eq!(seen_by_the_code.as_ref(), Some(&url));
        assert_eq!(history(&world, stack.name())[0]["resources"], 1);
    }

    let arguments = format!("-backend-config=address={url} -backend-config=lock_address={url}");
    for (name, variable, value) in [
        ("configured", "TF_CLI_ARGS_init", &*arguments),
        ("workspace", "TF_WORKSPACE", "x"),
    ] {
        let refused = world.apply(stack(name).with_spec(env(&[(variable, value)])));
        let seen = after_a_run_unheard(&refused);
        let failed = world.object("Run", seen.text("/status/run/id")).get();
        assert_says(failed.text("/status/message"), variable);
        assert_eq!(Thing::named(&world, name).log(), [""; 0]);
    }
}

fn env(variables: &[(&str, &str)]) -> serde_json::Value {
    let entry = |(name, value): &(&str, &str)| json!({"name": name, "value": value});
    json!({"env": Vec::from_iter(variables.iter().map(entry))})
}

/// Runs `kubectl` in `within`, with the rights of a service account of `namespace`.
fn kubectl_as(namespace: &Namespace, account: &str, within: &Namespace, line: &str) -> Output {
    assert!(namespace.object("ServiceAccount", account).exists());
    let user = format!("system:serviceaccount:{}:{account}", namespace.name());
    let mut kubectl = namespace.cluster().kubectl();
    kubectl.args(["--as", &user, "-n", within.name()]);
    run(kubectl.args(line.split(' ')))
}
