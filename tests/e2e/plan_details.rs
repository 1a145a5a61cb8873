//! A plan's values reach the policies that ask for them, on every engine, and its secrets do not.

use std::fs;

use runwarden_tests::prelude::*;
use runwarden_tests::tools::{provider_mirror, run, tool};

use crate::common::*;
use crate::pulumi;
use crate::stack_common::*;

/// Every planted secret has the word `canary`. These are that word reversed, in base64, in hex, and
/// the MD5s of the passwords; and the password that the engine makes.
const PLANTED: &str = "(?i)canary|yranac|Y2FuYXJ5|63616e617279|116a711daacb|0b524ddf58ea|@{20}";

const CODE: &str = r#"
variable "document" {}
variable "key" {}
variable "literal" {
  sensitive = true
  default   = "canary-in-a-default"
}
locals { password = jsondecode(var.document).password }

resource "random_password" "made" {
  length           = 20
  override_special = "@"
  lower            = false
  upper            = false
  numeric          = false
}
resource "terraform_data" "marked" {
  input = {
    whole    = var.document
    field    = local.password
    encoded  = base64encode(local.password)
    reversed = strrev(local.password)
    hashed   = md5(local.password)
    url      = "db://app:${urlencode(local.password)}@host"
    made     = random_password.made.result
    literal  = var.literal
  }
  provisioner "local-exec" { command = "true canary-in-a-command ${random_password.made.result}" }
}
resource "terraform_data" "copy" { input = terraform_data.marked.output }
resource "terraform_data" "keyed" { for_each = toset([var.key]) }
resource "terraform_data" "plain" {
  input            = "shown-in-clear"
  triggers_replace = terraform_data.marked.output
}
output "copied" { value = terraform_data.marked.output.field }
"#;

const PROGRAM: &str = r#"
name: demo
runtime: yaml
config:
  document: {type: string}
  key: {type: string}
resources:
  whole:
    type: files:index:File
    properties: {path: /cloud/whole, content: "before ${document} after"}
  encoded:
    type: files:index:File
    properties: {path: /cloud/encoded, content: {fn::toBase64: "${key}"}}
  copy:
    type: files:index:File
    properties: {path: /cloud/shown-copy, content: "${whole.content}"}
  named:
    type: files:index:File
    name: canary-as-a-key
    properties: {path: /cloud/named, content: a}
  literal:
    type: files:index:File
    properties: {path: /cloud/literal, content: {fn::secret: canary-in-the-program}}
outputs:
  copied: ${copy.content}
"#;

variants! {
    no_planted_secret_reaches_a_policy_under_opentofu: on_a_stack("opentofu");
    no_planted_secret_reaches_a_policy_under_terraform: on_a_stack("terraform");
}

/// A policy of each dialect, which reports each planted secret that it sees and one plain value.
fn spies() -> [Json; 2] {
    let seen = format!("regex.find_n(`.{{0,60}}(?:{PLANTED})|shown-`, json.marshal(input), -1)");
    let ours = format!(
        r#"package runwarden
        found contains {{"severity": "info", "message": it}} if some it in {seen}
        answer := {{"action": "pass", "findings": found}}"#
    );
    let theirs = format!("package main\nwarn contains it if some it in {seen}");
    let include = json!({"include": ["values", "configuration"]});
    let ours = Policy::rego("ours", &ours).steps(&["review"]).with(include);
    [ours, Policy::rego("theirs", &theirs)].map(Json::from)
}

fn document(password: &str) -> String {
    json!({"user": "app", "password": password}).to_string()
}

fn plant(world: &World, password: &str) {
    let keys = [
        ("document", &*document(password)),
        ("key", "canary-as-a-key"),
    ];
    world.apply(secret("planted", &keys));
}

#[track_caller]
fn assert_sees_only_the_plain_value(world: &World, run: &str) {
    let findings = eventually(&format!("policies have seen the plan of {run}"), || {
        let shown = world.runwarden(&["plan", "demo", "--summary", "--run", run, "-o", "json"]);
        let shown = Json(serde_json::from_str(&shown.stdout).ok()?);
        Some(shown.items("/findings")).filter(|all| !all.is_empty())
    });
    let said = findings
        .iter()
        .map(|it| [it.text("/policy"), it.text("/message")]);
    let mut said = Vec::from_iter(said);
    said.sort_unstable();
    assert_eq!(said, [["ours", "shown-"], ["theirs", "shown-"]]);
}

/// The second plan has the state's unmarked copies, and a secret that has been rotated away.
fn plans_twice(world: &World, manifest: Json) -> Object {
    spies().into_iter().for_each(|spy| drop(world.apply(spy)));
    plant(world, "canary one of two");
    let variables = ["document", "key"].map(|name| from_secret(name, "planted", name));
    let manifest = manifest.with_spec(json!({"variables": variables}));
    let demo = world.apply(manifest.with_policies("ours,theirs"));
    assert_sees_only_the_plain_value(world, run_is(world, 1, "succeeded").name());

    demo.patch_spec(manual());
    plant(world, "canary number two of two");
    let second = run_is(world, 2, "awaiting-confirmation");
    assert_sees_only_the_plain_value(world, second.name());
    demo
}

fn on_a_stack(engine: &str) -> Result<()> {
    let world = with_node(World::builder());
    let manifest = stack("demo").with_spec(inline(&[("main.tf", CODE)]));
    plans_twice(&world, manifest.with_spec(json!({"engine": engine})));
    Ok(())
}

#[test]
#[ignore = "needs Pulumi: ./dev test pulumi -- --ignored"]
fn no_planted_secret_reaches_a_policy_under_pulumi() {
    plans_twice(&pulumi::world(), pulumi::stack("demo", PROGRAM));
}

/// The stand-in serves a plan that the real Terraform has made. Only the operator knows that `key` is a secret.
#[test]
fn no_planted_secret_reaches_a_policy_from_a_workspaces_plan_only_run() -> Result<()> {
    let world = World::start();
    let dir = world.dir().join("module");
    fs::create_dir(&dir)?;
    let marked = CODE.replace(r#""document" {}"#, r#""document" { sensitive = true }"#);
    fs::write(dir.join("main.tf"), marked)?;
    let terraform = |args: &str, password: &str| {
        let mut command = tool("terraform");
        command.env("TF_CLI_CONFIG_FILE", provider_mirror());
        command.env("TF_VAR_document", document(password));
        command.env("TF_VAR_key", "canary-as-a-key");
        run(command.args(args.split(' ')).current_dir(&dir)).success()
    };
    terraform("init", "");
    terraform("apply -auto-approve", "canary one of two");
    terraform("plan -out=saved", "canary number two of two");
    let plan: serde_json::Map<_, _> = serde_json::from_str(&terraform("show -json saved", ""))?;

    spies().into_iter().for_each(|spy| drop(world.apply(spy)));
    plant(&world, "canary number two of two");
    let variable = |name| json!({"name": name, "valueFrom": {"secretKeyRef": {"name": "planted", "key": name}}});
    let variables = json!({"terraformVariables": [variable("document"), variable("key")]});
    let manifest = automatic("demo", "retain").with_spec(variables);
    ready(&world, manifest.with_policies("ours,theirs"));
    let script = (plan.into_iter()).fold(Script::default(), |script, (name, value)| {
        script.plan_field(&name, value)
    });
    world.hcp.script("demo", [script]);

    let request = ["run", "demo", "--type=plan", "--wait"];
    world.runwarden(&request).success();
    let demo = world.object("Workspace", "demo").get();
    assert_sees_only_the_plain_value(&world, demo.text("/status/plan/id"));
    Ok(())
}

#[test]
fn values_stay_out_of_config_maps_and_a_replay_reads_them_from_the_stored_plan() -> Result<()> {
    let world = with_node(World::builder());
    let limit = |most: u32| {
        let rego = format!(
            r#"package main
            deny contains "too large" if input.resource_changes[_].change.after.input > {most}"#
        );
        Json::from(Policy::rego("limit", &rego))
    };
    world.apply(limit(100));
    let code = r#"resource "terraform_data" "a" { input = 987654321 }"#;
    let manifest = stack("demo").with_spec(inline(&[("main.tf", code)]));
    let demo = world.apply(manifest.with_policies("limit"));
    let held = demo.wait_stalled("PolicyHold");
    assert_says(&held.message("Stalled"), "too large");

    // A plan-only run is reviewed beside the plan that waits.
    let only_plans = run_by_hand("look", "demo").with_spec(json!({"planOnly": true}));
    world.apply(only_plans);
    eventually("its findings are shown", || {
        let shown = world.runwarden(&["plan", "demo", "--run=look"]).stdout;
        shown.contains("too large (limit)")
    });
    let public = ["ConfigMap", "Run", "Event"].map(|kind| world.tenant.list(kind));
    let public = json!([public, demo.get()["status"]]).to_string();
    assert!(!public.contains("987654321"), "{public}");

    let file = world.dir().join("limit.yaml");
    let replay = |most| {
        fs::write(&file, limit(most).0.to_string()).unwrap();
        let policy = format!("--policy={}", file.display());
        world.runwarden(&["policy", "replay", "--cluster", "--check", &policy])
    };
    assert_says(&replay(200).success(), "0 of ");
    assert_says(&exits(1, replay(999_999_999)), "now  standard: approve");
    world.object("Run", "look").delete();
    world.object("Run", "look").wait_gone();
    let partly = exits(1, replay(200));
    assert_says(&partly, "not judged: Run look has been deleted");
    Ok(())
}
