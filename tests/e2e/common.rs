//! Steps and checks that many tests share.

use runwarden_tests::TOKEN_SECRET;
use runwarden_tests::hcp::Run;
use runwarden_tests::prelude::*;
use runwarden_tests::tools::{Output, repo_path};

pub const FINALIZER: &str = "workspace.app.terraform.io/finalizer";
pub const PATIENT_RETRY: &str = "examples/policies/patient-retry";

/// Text that a browser, a chat or a forge would act on, if it read it as markup.
pub const MARKUP: &str = "<img src=x onerror=alert(1)><b>b</b> <!channel> @all *a* [a](b) &amp;";

/// An error with [`MARKUP`] in it, which `standard` does not retry.
pub fn lasting_error() -> String {
    format!("Unsupported argument {MARKUP}")
}

/// Makes each `name: call;` a test of its own, so that variants overlap and fail separately.
macro_rules! variants {
    ($($(#[$attribute:meta])* $name:ident: $call:expr;)+) => {
        $(#[test]
        $(#[$attribute])*
        fn $name() -> anyhow::Result<()> {
            $call
        })+
    };
}
pub(crate) use variants;

/// The number in an environment variable, if it is set.
#[track_caller]
pub fn number_from(variable: &str) -> Option<u64> {
    let number = std::env::var(variable).ok()?.parse();
    Some(number.unwrap_or_else(|_| panic!("{variable} must be a whole number")))
}

/// What the tests that choose faults at random start from.
pub fn seed() -> u64 {
    number_from("RUNWARDEN_SEED").unwrap_or(1)
}

/// A policy named `eager` that retries every failure after a second.
pub fn eager_retry() -> Policy {
    Policy::answering("eager", json!({"action": "retry", "after": "1s"})).steps(&["retry"])
}

/// A Workspace that applies its own runs, with this `deletionPolicy`.
pub fn automatic(name: &str, deletion_policy: &str) -> Json {
    workspace(name).with_spec(json!({"applyMethod": "auto", "deletionPolicy": deletion_policy}))
}

/// Applies a Workspace and waits until it is Ready.
#[track_caller]
pub fn ready(world: &World, manifest: Json) -> Object {
    let object = world.apply(manifest);
    object.wait_ready();
    object
}

/// Applies a Workspace, gives its state three resources, and lets the operator see them.
#[track_caller]
pub fn provisioned(world: &World, manifest: Json) -> Object {
    let object = world.apply(manifest);
    object.wait_for("has a workspace", |seen| {
        !seen.text("/status/workspaceID").is_empty()
    });
    world
        .hcp
        .provision(object.name(), Configuration::resources(3))
        .unwrap();
    object.wait_for("has counted them", |seen| seen["status"]["resources"] == 3);
    world.settle();
    object
}

/// An automatic Workspace named `demo`, and its first run, which is held in `planning`.
#[track_caller]
pub fn planning(world: &World) -> (Object, Run) {
    let demo = ready(world, automatic("demo", "retain"));
    world
        .hcp
        .script("demo", [Script::default().hold(Phase::Plan)]);
    request_run(&demo, "1");
    let run = nth_run(world, &demo, 1, RunStatus::Planning);
    (demo, run)
}

/// Asks for an apply. Each new `token` is a new request.
#[track_caller]
pub fn request_run(object: &Object, token: &str) {
    object.annotate("runwarden.io/run", token);
}

/// Waits until a workspace's `number`th run, counting from 1, has entered `status`.
#[track_caller]
pub fn nth_run(world: &World, object: &Object, number: usize, status: RunStatus) -> Run {
    eventually(
        &format!("run {number} of {object} has been {status}"),
        || {
            let run = runs_of(world, object).into_iter().nth(number - 1);
            run.filter(|run| run.entered(status).is_some())
        },
    )
}

/// A workspace's runs, oldest first, even if it has been deleted.
pub fn runs_of(world: &World, object: &Object) -> Vec<Run> {
    let live = world.hcp.runs(object.name());
    let mut erased = world.hcp.erased().into_iter();
    let erased = erased.find(|(workspace, _)| workspace.name() == object.name());
    erased.map_or(live, |(_, runs)| runs)
}

/// Waits until status shows this run with this HCP status.
#[track_caller]
pub fn shows_run(object: &Object, run: &str, status: &str) -> Json {
    object.wait_for(&format!("shows {run} as {status}"), |seen| {
        seen.text("/status/runStatus/id") == run && seen.text("/status/runStatus/status") == status
    })
}

/// Waits until the object goes, and checks that its workspace went empty and by safe-delete.
#[track_caller]
pub fn ends_safely(world: &World, object: &Object) {
    object.wait_gone();
    let mut erased = world.hcp.erased().into_iter();
    let (workspace, _) = erased
        .find(|(workspace, _)| workspace.name() == object.name())
        .expect("the workspace has been deleted");
    assert_eq!(workspace.resources, 0, "resources were left behind");
    assert_eq!(
        world
            .hcp
            .count("DELETE", &format!("/workspaces/{}", workspace.id)),
        0
    );
}

/// Checks that the object still has our finalizer and its workspace its three resources.
#[track_caller]
pub fn assert_intact(world: &World, object: &Object) {
    assert!(object.get().finalizers().contains(&FINALIZER));
    let resources = world
        .hcp
        .workspace(object.name())
        .map(|found| found.resources);
    assert_eq!(resources, Some(3));
}

/// What a command printed, which must have ended with this exit code.
#[track_caller]
pub fn exits(code: i32, output: Output) -> String {
    let text = output.stdout + &output.stderr;
    assert_eq!(output.code, Some(code), "{text}");
    text
}

/// Puts this token in the Secret that Workspaces read it from.
pub fn set_token(world: &World, token: &str) {
    world.apply(secret(TOKEN_SECRET, &[("token", token)]));
}

/// Checks that a text contains another, and shows both if not.
#[track_caller]
pub fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}

/// A world whose operator serves all of HashiCorp's kinds.
pub fn with_every_kind() -> World {
    World::builder().every_hcp_kind().start()
}

/// Applies a folder of `examples/`, as its reader would.
#[track_caller]
pub fn apply_example(world: &World, name: &str) {
    let folder = repo_path("examples").join(name);
    (world.kubectl(&["apply", "-f", folder.to_str().unwrap()])).success();
}

/// Waits until the operator has gone through several polls with no write to either server.
#[track_caller]
pub fn assert_settles(world: &World) {
    eventually("nothing more is written", || {
        let writes = || (world.operator_writes(), world.hcp.traffic().writes);
        let before = writes();
        world.settle();
        let after = writes();
        anyhow::ensure!(after == before, "it wrote {:?}", &after.0[before.0.len()..]);
        Ok(())
    });
}

/// Waits until a Secret has this value under this key.
#[track_caller]
pub fn wait_secret(secret: &Object, key: &str, value: &str) {
    secret.wait_for(&format!("has {key}"), |seen| {
        seen.secret(key).as_deref() == Some(value)
    });
}

/// Deletes an object as Argo CD does: what it owns goes first.
#[track_caller]
pub fn delete_in_foreground(object: &Object) {
    object.delete_with(json!({"propagationPolicy": "Foreground"}));
}

/// Waits until HashiCorp's operator has carried out the current spec.
#[track_caller]
pub fn wait_reconciled_by_upstream(object: &Object) -> Json {
    object.wait_for("is reconciled", |seen| {
        seen["status"]["observedGeneration"] == seen["metadata"]["generation"]
    })
}
