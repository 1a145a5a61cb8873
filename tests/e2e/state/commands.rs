//! What `state push` takes and refuses, and the rights that the commands need.

use runwarden_tests::prelude::*;
use runwarden_tests::tools::{Output, run, run_with_input};

use super::steps::*;
use crate::common::{assert_says, exits, kubeconfig_file, kubectl, terminal_command};
use crate::stack_common::*;

#[test]
fn a_push_takes_only_a_newer_state_of_the_same_lineage_unless_it_is_forced() {
    let world = with_node(World::builder());
    let demo = world.apply(stack("demo").with_spec(json!({"suspend": true})));
    demo.wait_reason("Suspended");
    let file = |lineage, serial| state_file(lineage, serial).to_string();
    let shown = exits(0, push(&world, "demo --yes", file("ours", 5)));
    assert_says(&shown, "terraform_data.x");
    demo.patch_spec(json!({"suspend": false}));
    assert_ready(&after_its_run(&demo));
    let before = versions(&world, "demo");

    let last_good = format!("The last good version is {}", before[0]);
    for (content, reason) in [
        (&*file("ours", 4), "serial"),
        (&file("theirs", 9), "lineage"),
        (&file("ours", 5).replace("\"x\"", "\"y\""), "other content"),
        (&file("ours", 9)[..200], &last_good),
        (r#"{"format_version": "1.0", "values": {}}"#, &last_good),
        ("resource \"terraform_data\" \"x\" {}", &last_good),
        ("", &last_good),
    ] {
        assert_says(&refusal(push(&world, "demo --yes", content)), reason);
    }
    assert_says(&refusal(push(&world, "demo -y --force", "{}")), &last_good);
    assert_says(&refusal(push(&world, "demo", file("ours", 9))), "--yes");
    let declined = on_a_terminal(&world, "state push demo pushed.tfstate", "n");
    assert_says(&exits(1, declined), "[y/N]");
    assert_eq!(versions(&world, "demo"), before);
    on_a_terminal(&world, "state push demo pushed.tfstate", "y").success();
    assert_eq!(pull(&world, "demo"), state_file("ours", 9));

    // As editors and shells on Windows save it.
    let windows = |serial| format!("\u{feff}{}\n", file("ours", serial)).replace('\n', "\r\n");
    let utf16 = Vec::from_iter(windows(11).encode_utf16().flat_map(u16::to_le_bytes));
    for (serial, content) in [(10, windows(10).into_bytes()), (11, utf16)] {
        push(&world, "demo --yes", content).success();
        assert_eq!(pull(&world, "demo"), state_file("ours", serial));
    }

    for (lineage, serial) in [("ours", 2), ("theirs", 1)] {
        push(&world, "demo --yes --force", file(lineage, serial)).success();
        let pushed = pull(&world, "demo");
        assert_eq!(pushed["lineage"], lineage);
        assert_ready(&demo.wait_for("has seen the push", |seen| {
            let keys = ["lineage", "serial"];
            let pinned = &seen["status"]["state"];
            seen.is("Stalled") || keys.iter().all(|key| pinned[key] == pushed[key])
        }));
    }
    assert_eq!(history(&world, "demo")[0]["origin"], "push");
    assert_eq!(plan(&world.tenant, "demo"), "none");
    assert_eq!(Thing::named(&world, "demo").log(), [""; 0]);
}

#[test]
fn the_commands_need_the_rights_that_the_guide_lists_and_respect_a_held_lock() {
    let world = with_node(World::builder());
    let (home, thing) = (home(&world), Thing::named(&world, "demo"));
    let demo = world.apply(stack("demo"));
    let first = applied(&demo, "");
    kubectl(&world.tenant, "create serviceaccount person");
    let kubeconfig = kubeconfig_file(&world, "person");
    let person = |line: &str| {
        let mut command = world.runwarden_command();
        command.env("KUBECONFIG", &kubeconfig).arg("state");
        run(command.args(line.split(' ')))
    };
    let grant = |namespace, name: &str, rule: &str| {
        let subject = format!("--serviceaccount={}:person", world.tenant.name());
        kubectl(namespace, &format!("create role {name} {rule}"));
        let bind = format!("create rolebinding {name} --role={name} {subject}");
        kubectl(namespace, &bind);
    };
    let restore = "restore demo --version 1 --yes";

    grant(&world.tenant, "see", "--verb=get,list --resource=stacks");
    for line in ["history demo", "pull demo", restore] {
        let refused = exits(2, person(line));
        assert_says(&refused, home.name());
        assert_says(&refused.to_lowercase(), "secrets");
    }
    grant(&home, "read", "--verb=get,list --resource=secrets");
    assert_says(&person("history demo").success(), "1 (current)");
    assert_says(&person("pull demo").success(), "terraform_data");
    assert_says(&exits(2, person(restore)), home.name());
    grant(&home, "write", "--verb=create,update --resource=secrets");

    thing.hold("create");
    demo.patch_spec(v("b"));
    thing.wait_for("create b");
    let holder = pod_of(&world, &demo).manifest().name().to_owned();
    assert_says(&refusal(person(restore)), &holder);
    let forced = state_file("theirs", 9).to_string();
    assert_says(&refusal(push(&world, "demo -y --force", forced)), &holder);
    thing.allow("create");
    applied(&demo, &first);

    person(restore).success();
    assert_eq!(versions(&world, "demo"), [3, 2, 1]);
    assert_ne!(plan(&world.tenant, "demo"), "none");
}

/// What a command printed that must have been refused.
#[track_caller]
fn refusal(output: Output) -> String {
    assert!(matches!(output.code, Some(1 | 2)), "{output:?}");
    output.stderr
}

/// Runs `runwarden` on a terminal, and types one line.
fn on_a_terminal(world: &World, line: &str, answer: &str) -> Output {
    let mut script = terminal_command(world, &format!("$RUNWARDEN {line}"));
    run_with_input(script.current_dir(world.dir()), &format!("{answer}\n"))
}
