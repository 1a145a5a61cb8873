//! Stacks that follow one repository share its periodic polls.

use runwarden_tests::git::GitServer;
use runwarden_tests::prelude::*;

use crate::stack_common::*;

const STACKS: usize = 4;

/// Stacks that follow `main` every few seconds, and never run.
fn following(world: &World, git: &GitServer, more: &serde_json::Value) -> Vec<Object> {
    world.apply(Policy::answering("skip", json!({"action": "skip"})).steps(&["start"]));
    Vec::from_iter((0..STACKS).map(|number| {
        let manifest = stack(&format!("s{number}")).with_spec(from_git(git, ""));
        world.apply(
            manifest
                .with_spec(json!({"source": {"git": more}}))
                .with_policies("skip"),
        )
    }))
}

/// Such Stacks whose polls run in Jobs, once each has seen the first commit.
fn polling_in_jobs(interval: &str) -> (World, GitServer, Vec<Object>) {
    let world = with_node(World::builder().flag("--poll-git-in-jobs"));
    let git = GitServer::start();
    let first = git.commit("main", &[("main.tf", "# first")]);
    let stacks = following(&world, &git, &json!({"interval": interval}));
    all_see(&stacks, &first);
    (world, git, stacks)
}

fn all_see(stacks: &[Object], commit: &str) {
    for stack in stacks {
        stack.wait_text("/status/source/commit", commit);
    }
}

#[test]
fn one_request_tells_every_stack_of_a_commit_but_none_that_lacks_the_token() {
    let (world, git) = (World::builder().stacks().start(), GitServer::start());
    git.require_token("the-token");
    world.apply(secret("git", &[("token", "the-token")]));
    let first = git.commit("main", &[("main.tf", "# first")]);
    let token = json!({"secretKeyRef": {"name": "git", "key": "token"}});
    let stacks = following(&world, &git, &json!({"interval": "3s", "token": token}));
    all_see(&stacks, &first);

    let before = git.requests();
    let commit = git.commit("main", &[("main.tf", "# second")]);
    let began = std::time::Instant::now();
    all_see(&stacks, &commit);

    let (requests, intervals) = (git.requests() - before, began.elapsed().as_secs() / 3);
    assert!(requests as u64 <= intervals + 2, "{requests} requests");
    let spec = Json(from_git(&git, "")).with(json!({"source": {"git": {"interval": "3s"}}}));
    let stranger = world.apply(stack("stranger").with_spec(spec.0));
    stranger.wait_stalled("SourceUnavailable");
    all_see(&stacks, &git.commit("main", &[("main.tf", "# third")]));
    assert_eq!(stranger.get().text("/status/source/commit"), "");
}

#[test]
fn a_stack_that_can_launch_no_job_does_not_keep_the_turn_to_poll() {
    let (_world, git, stacks) = polling_in_jobs("4s");

    for broken in &stacks[1..] {
        broken.patch_spec(json!({"serviceAccountName": "pruned"}));
    }

    all_see(&stacks, &git.commit("main", &[("main.tf", "# second")]));
}

#[test]
fn one_stacks_job_tells_the_others_of_a_commit() {
    let (world, git, stacks) = polling_in_jobs("1h");
    eventually("every first poll has ended", || {
        stacks.iter().all(|it| it.get()["status"]["job"].is_null())
    });

    let commit = git.commit("main", &[("main.tf", "# second")]);
    world.apply(run_by_hand("mine", "s0").with_spec(json!({"planOnly": true})));

    all_see(&stacks, &commit);
}
