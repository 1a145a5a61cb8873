//! Steps and checks that many tests share.

use std::path::{Path, PathBuf};

use runwarden_tests::TOKEN_SECRET;
use runwarden_tests::cluster::Namespace;
use runwarden_tests::hcp::Run;
use runwarden_tests::prelude::*;
use runwarden_tests::tools::{Output, isolated, repo_path, run_with_input, runwarden_bin};

pub const ACKNOWLEDGE: &str = "runwarden.io/acknowledge";
pub const ADOPT: &str = "runwarden.io/adopt";
pub const PAUSED: &str = "app.terraform.io/paused";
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

/// A policy named `never` that retries no failure.
pub fn never_retry() -> Policy {
    Policy::answering("never", json!({"action": "hold"})).steps(&["retry"])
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

/// Runs `kubectl` with the words of `line`. It must succeed.
#[track_caller]
pub fn kubectl(namespace: &Namespace, line: &str) -> String {
    let words: Vec<_> = line.split(' ').collect();
    namespace.kubectl(&words).success()
}

/// Creates a service account in the tenant's namespace, with one rule as `kubectl create role` takes it.
#[track_caller]
pub fn add_account(world: &World, name: &str, rule: &str) {
    let account = format!("{}:{name}", world.tenant.name());
    for line in [
        format!("create serviceaccount {name}"),
        format!("create role {name} {rule}"),
        format!("create rolebinding {name} --role={name} --serviceaccount={account}"),
    ] {
        kubectl(&world.tenant, &line);
    }
}

/// Writes a kubeconfig that acts as a service account of the tenant's.
#[track_caller]
pub fn kubeconfig_file(world: &World, account: &str) -> PathBuf {
    let file = world.dir().join(format!("{account}.kubeconfig"));
    std::fs::write(&file, world.tenant.kubeconfig_of(account)).unwrap();
    file
}

/// Runs `runwarden policy` in `dir` with no cluster and no compiler, and `input` on its standard input.
#[track_caller]
pub fn offline_policy(dir: impl AsRef<Path>, args: &[&str], input: &str) -> Output {
    let mut command = isolated(runwarden_bin());
    run_with_input(command.current_dir(dir).arg("policy").args(args), input)
}

/// The ConfigMap that records the decisions about an object of the tenant's.
pub fn decision_record(world: &World, object: &Object) -> Object {
    let name = format!(
        "{}-{}-decisions",
        object.name(),
        object.kind().to_lowercase()
    );
    world.object("ConfigMap", &name)
}

/// The decisions about an object of the tenant's, oldest first.
#[track_caller]
pub fn decisions(world: &World, object: &Object) -> Vec<Json> {
    let record = decision_record(world, object)
        .find()
        .unwrap()
        .unwrap_or_default();
    let stored = record["data"].as_object().into_iter().flatten();
    Vec::from_iter(stored.map(|(_, json)| serde_json::from_str(json.as_str().unwrap()).unwrap()))
}

/// Removes an object's status, which a backup does not hold.
#[track_caller]
pub fn erase_status(object: &Object) {
    object.patch_status(json!(null));
}

/// The names of the kept copies in the tenant's namespace.
pub fn kept_copies(world: &World) -> Vec<String> {
    let secrets = world.tenant.list("Secret");
    let names = secrets.iter().map(|secret| secret.name().to_owned());
    Vec::from_iter(names.filter(|name| name.starts_with("runwarden-kept-")))
}

/// Checks that no Workspace, ConfigMap or Event has this text, and nor has the operator's log.
#[track_caller]
pub fn assert_nowhere(world: &World, part: &str) {
    let stored = world.kubectl(&["get", "workspaces,configmaps,events", "-o=json"]);
    let everything = stored.success() + &world.operator.log();
    assert!(!everything.contains(part), "{part} has leaked");
}

/// Runs a shell's `line`, in which `$RUNWARDEN` is the program, on the terminal that util-linux's
/// `script` provides.
#[cfg(target_os = "linux")]
pub fn terminal_command(world: &World, line: &str) -> std::process::Command {
    let settings = world.runwarden_command();
    let mut script = runwarden_tests::tools::tool("script");
    script.envs((settings.get_envs()).filter_map(|(name, value)| Some((name, value?))));
    script.env("RUNWARDEN", runwarden_bin());
    script.args(["-qec", line, "/dev/null"]);
    script
}
