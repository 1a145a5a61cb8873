//! What `./dev demo` and `./dev up` run.

use std::process::Command;

use runwarden_tests::prelude::*;
use runwarden_tests::process::{Scope, Signal};
use runwarden_tests::tools::{guest_builder, repo_path, run, runwarden_bin, tool};

use crate::common::assert_says;

fn rig() -> Command {
    let mut rig = guest_builder(env!("CARGO_BIN_EXE_rig"));
    rig.env("RUNWARDEN_BIN", runwarden_bin());
    rig
}

#[test]
fn the_demo_tells_its_story_to_the_end() {
    let story = run(rig().arg("demo")).success();
    let story = story.split_whitespace().collect::<Vec<_>>().join(" ");

    for part in [
        "RetryScheduled",
        "only throttling is retried",
        "Workspace network is gone",
    ] {
        assert_says(&story, part);
    }
    if cfg!(target_os = "linux") {
        for part in ["site/about.html", "monitor/check-1", "The cloud is empty"] {
            assert_says(&story, part);
        }
    }
}

#[test]
fn up_serves_kubectl_and_a_person_until_it_is_stopped() {
    let scope = Scope::new();
    let dir = scope.dir().join("state");
    let up = scope.spawn("up", rig().arg("up").arg(&dir));
    eventually("it is up", || dir.join("usage.txt").exists());
    let kubectl = |args: &[&str]| {
        let mut kubectl = tool("kubectl");
        kubectl
            .env("KUBECONFIG", dir.join("kubeconfig"))
            .env("HOME", scope.dir());
        run(kubectl.current_dir(repo_path("")).args(args)).success()
    };
    let person = |args: &[&str]| run(rig().arg("hcp").arg("--dir").arg(&dir).args(args));

    kubectl(&["apply", "-f", "examples/workspace/minimal.yaml"]);
    kubectl(&[
        "wait",
        "--for=condition=Ready",
        "workspace/minimal",
        "--timeout=90s",
    ]);
    person(&["apply", "minimal"]).success();
    eventually("the plan is confirmed", || {
        person(&["confirm", "minimal"]).code == Some(0)
    });
    eventually("it has been applied", || {
        person(&["list"]).success().contains("3 resources")
    });
    assert_says(
        &person(&["cancel", "nothing"]).stderr,
        "no workspace nothing",
    );

    up.signal(Signal::TERM);
    assert!(up.wait().success());
    assert!(!dir.join("kubeconfig").exists());
}
