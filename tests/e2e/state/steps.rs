//! Steps and checks that the tests of the state store share.

use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use flate2::Compression;
use flate2::write::GzEncoder;
use k8s_openapi::ByteString;
use runwarden_tests::cluster::Namespace;
use runwarden_tests::prelude::*;
use runwarden_tests::tools::{Output, isolated, repo_path, run};

use crate::common::add_account;
use crate::stack_common::*;

pub const ENGINES: [&str; 2] = ["opentofu", "terraform"];
/// Where the engines' `kubernetes` backend kept the state of the Stack `demo`.
pub const OLD_SECRET: &str = "tfstate-default-demo-state";

/// A [`stack`] that is named after the engine that runs it.
pub fn stack_on(engine: &str) -> Json {
    stack(engine).with_spec(json!({"engine": engine}))
}

/// Runs `runwarden state` with the words of `line`, in the world's folder.
#[track_caller]
pub fn state(world: &World, line: &str) -> Output {
    let mut command = world.runwarden_command();
    command.current_dir(world.dir()).arg("state");
    run(command.args(line.split(' ')))
}

/// The lines of `state history -o json`, newest first. `line` names the Stack.
#[track_caller]
pub fn history(world: &World, line: &str) -> Vec<Json> {
    let text = state(world, &format!("history {line} -o json")).success();
    let parse = |line| serde_json::from_str(line).unwrap();
    text.lines().map(parse).collect()
}

/// The numbers in [`history`].
#[track_caller]
pub fn versions(world: &World, line: &str) -> Vec<u64> {
    let number = |entry: &Json| entry["version"].as_u64().unwrap();
    history(world, line).iter().map(number).collect()
}

/// What `state pull` prints.
#[track_caller]
pub fn pull(world: &World, line: &str) -> Json {
    serde_json::from_str(&state(world, &format!("pull {line}")).success()).unwrap()
}

/// Writes a file, and pushes it. `line` names the Stack, and may add flags.
#[track_caller]
pub fn push(world: &World, line: &str, content: impl AsRef<[u8]>) -> Output {
    std::fs::write(world.dir().join("pushed.tfstate"), content).unwrap();
    state(world, &format!("push {line} pushed.tfstate"))
}

/// The state that [`module`] leaves when it is applied with its default.
pub fn state_file(lineage: &str, serial: u64) -> Json {
    let a = json!({"value": "a", "type": "string"});
    let attributes = json!({"id": "1", "input": a, "output": a, "triggers_replace": a});
    Json(json!({
        "version": 4,
        "terraform_version": "1.5.0",
        "serial": serial,
        "lineage": lineage,
        "outputs": {"o": a},
        "resources": [{
            "mode": "managed",
            "type": "terraform_data",
            "name": "x",
            "provider": "provider[\"terraform.io/builtin/terraform\"]",
            "instances": [{"schema_version": 0, "attributes": attributes}],
        }],
    }))
}

/// Creates [`OLD_SECRET`] as a person would from a backup, with no labels.
pub fn put_old_secret(world: &World, state: &Json) -> Object {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::default());
    gzip.write_all(state.to_string().as_bytes()).unwrap();
    let data = json!({"tfstate": ByteString(gzip.finish().unwrap())});
    home(world).apply(secret(OLD_SECRET, &[]).with(json!({"data": data})))
}

/// Letters and digits, which gzip shrinks to three quarters.
pub fn noise(length: usize) -> String {
    let mut random = fastrand::Rng::with_seed(1);
    (0..length).map(|_| random.alphanumeric()).collect()
}

/// The spec of two resources whose state is 1.5 MiB once gzipped, though their plan does not show it.
pub fn unforeseeably_large(world: &World) -> serde_json::Value {
    std::fs::write(world.node().cloud().join("noise"), noise(2 << 20)).unwrap();
    let code = r#"resource "terraform_data" "first" {}
resource "terraform_data" "x" {
  triggers_replace = sensitive(file("/cloud/noise${substr(terraform_data.first.id, 0, 0)}"))
}"#;
    inline(&[("main.tf", code)])
}

/// Makes the service account `own`, and returns the spec of the engine's `kubernetes` backend,
/// which then keeps the state in the tenant's Secret `tfstate-default-<suffix>`.
pub fn in_own_secrets(world: &World, suffix: &str) -> serde_json::Value {
    let namespace = world.tenant.name();
    let rule = "--verb=get,list,create,update,delete --resource=secrets,leases";
    add_account(world, "own", rule);
    let config =
        json!({"namespace": namespace, "secret_suffix": suffix, "in_cluster_config": true});
    json!({"serviceAccountName": "own", "backend": {"type": "kubernetes", "config": config}})
}

/// The Secrets in the state namespace that are named after this Stack.
pub fn secrets_of(world: &World, stack: &str) -> Vec<Json> {
    let mut secrets = home(world).list("Secret");
    secrets.retain(|secret| secret.name().contains(stack));
    secrets
}

/// Deletes an object in spite of its finalizers. The operator must be down, or it would step in.
#[track_caller]
pub fn erase(object: &Object) {
    object.patch(json!({"metadata": {"finalizers": null}}));
    object.delete();
    object.wait_gone();
}

/// What a backup brings back of an object: no status, and nothing that the API server assigns.
pub fn as_restored(object: &Json) -> Json {
    let assigned = json!({
        "uid": null,
        "resourceVersion": null,
        "creationTimestamp": null,
        "generation": null,
        "managedFields": null,
    });
    (object.clone()).with(json!({"metadata": assigned, "status": null}))
}

/// Waits until the Stack's run has ended or the Stack stalls, and returns the Stack.
#[track_caller]
pub fn after_its_run(stack: &Object) -> Json {
    stack.wait_for("has ended a run, or is Stalled", |seen| {
        seen.is("Stalled") || seen.is("Ready") && seen.text("/status/run/phase") == "succeeded"
    })
}

/// Asks for a plan, and returns the `changes` that it found.
#[track_caller]
pub fn plan(namespace: &Namespace, stack: &str) -> String {
    static PLANS: AtomicUsize = AtomicUsize::new(1);
    let name = format!("plan-{}", PLANS.fetch_add(1, Ordering::Relaxed));
    let run = namespace.apply(run_by_hand(&name, stack).with_spec(json!({"planOnly": true})));
    let ended = run.wait_for("has ended", |seen| {
        ["succeeded", "failed"].contains(&seen.text("/status/phase"))
    });
    assert_eq!(ended.text("/status/phase"), "succeeded", "{ended}");
    ended.text("/status/changes").to_owned()
}

/// The first `sh` block under a heading of a guide.
#[track_caller]
pub fn block(guide: &str, heading: &str) -> String {
    let page = std::fs::read_to_string(repo_path("docs/guides").join(guide)).unwrap();
    let (_, section) = page.split_once(&format!("# {heading}\n")).unwrap();
    let (_, rest) = section.split_once("```sh\n").unwrap();
    rest.split_once("```").unwrap().0.to_owned()
}

/// Runs a script as the administrator. It must succeed within two minutes.
#[track_caller]
pub fn shell(world: &World, folder: &Path, script: &str) {
    let mut shell = world.cluster.aim(isolated("timeout"));
    run(shell.args(["120", "sh", "-ec", script]).current_dir(folder)).success();
}
