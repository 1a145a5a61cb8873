//! What is checked on the real node. Each Job is slow there, so one Stack often shows several things.

use axum::http::Method;
use runwarden_tests::chart::RELEASE;
use runwarden_tests::git::GitServer;
use runwarden_tests::prelude::*;
use runwarden_tests::stack;
use runwarden_tests::tools::repo_path;

use super::SYSTEM;
use super::network::expose_url;
use super::tenant::{Tenant, until, until_applied, until_stalled};
use crate::narrator::{follow, say};

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum Step {
    /// Apply examples/stack unchanged, and destroy it
    Examples,
    /// Plan a folder of a private repository, approve the plan and apply it
    Quickstart,
    /// Let a wasm policy approve a plan, whose provisioner leaves a child to be reaped
    Policy,
    /// Time a run whose plan's Pod applies, against one whose apply gets a Job
    Handover,
    /// Evict a Pod in mid-apply
    Eviction,
    /// Exceed a Pod's memory limit in mid-apply
    Oom,
    /// Take the operator's Lease away, and see the kubelet restart it
    Lease,
}

impl Step {
    pub fn run(self, tenant: &Tenant) {
        match self {
            Self::Examples => examples(tenant),
            Self::Quickstart => quickstart(tenant),
            Self::Policy => policy(tenant),
            Self::Handover => handover(tenant),
            Self::Eviction => eviction(tenant),
            Self::Oom => oom(tenant),
            Self::Lease => lease(tenant),
        }
    }
}

fn examples(tenant: &Tenant) {
    let folder = repo_path("examples/stack").display().to_string();
    say(&tenant.kubectl(&["apply", "-f", &folder]).success());
    let [bucket, site] = ["bucket", "site"].map(|name| tenant.object("Stack", name));
    until_applied(&bucket);
    until_applied(&site);
    assert_eq!(
        output(tenant, &site, "url"),
        "https://photos.example.com/index.html"
    );

    say(&tenant
        .kubectl(&["delete", "--wait=false", "-f", &folder])
        .success());
    for stack in [site, bucket] {
        follow(&stack, &format!("{stack} is gone"), |seen| seen.is_none());
    }
}

fn quickstart(tenant: &Tenant) {
    let server = GitServer::start();
    server.require_token("the-token");
    let root = r#"
        variable "cidr" {}
        module "subnet" {
          source = "../modules/subnet"
          cidr   = var.cidr
        }
        output "subnet" { value = module.subnet.first }"#;
    let module = r#"
        variable "cidr" {}
        resource "terraform_data" "first" { input = cidrsubnet(var.cidr, 8, 0) }
        output "first" { value = terraform_data.first.output }"#;
    server.commit(
        "main",
        &[
            ("network/main.tf", root),
            ("env/prod.tfvars", "cidr = \"10.1.0.0/16\"\n"),
            ("modules/subnet/main.tf", module),
        ],
    );
    tenant.apply(secret("git", &[("token", "the-token")]));
    let git = json!({
        "url": expose_url(&server.url()),
        "branch": "main",
        "token": {"secretKeyRef": {"name": "git", "key": "token"}},
    });
    let network = tenant.apply(stack(
        "network",
        json!({"source": {"git": git, "path": "network"}, "varFiles": ["../env/prod.tfvars"]}),
    ));

    until(&network, "awaits approval", |seen| {
        seen.reason("Ready") == "AwaitingApproval"
    });
    assert_says(&tenant.runwarden("plan network"), "10.1.0.0/24");
    tenant.runwarden("approve network --yes");
    until_applied(&network);
    assert_eq!(output(tenant, &network, "subnet"), "10.1.0.0/24");
}

fn policy(tenant: &Tenant) {
    // The child outlives its parent, so it falls to process 1. A zombie would stay in /proc.
    let script = "child=$(sh -c 'sleep 1 >/dev/null 2>&1 & echo $!'); \
        for try in $(seq 60); do [ -e /proc/$child ] || exit 0; sleep 1; done; \
        grep State /proc/$child/status; exit 1";
    tenant.apply(Policy::answering("go", json!({"action": "approve"})).steps(&["review"]));
    // With no policy, a manual Stack would wait for a person.
    let manifest = provisioning("reviewed", script).with_spec(json!({"applyMethod": "manual"}));
    let reviewed = tenant.apply(manifest.with_policies("go"));

    until_applied(&reviewed);
    assert_says(&tenant.runwarden("explain reviewed"), "approve");
}

/// The time counts from the Run's approval, so the second Stack's wait for a person is left out.
fn handover(tenant: &Tenant) {
    for (name, method) in [("same-pod", "auto"), ("new-job", "manual")] {
        let manifest = provisioning(name, "true").with_spec(json!({"applyMethod": method}));
        let stack = tenant.apply(manifest);
        if method == "manual" {
            until(&stack, "awaits approval", |seen| {
                seen.reason("Ready") == "AwaitingApproval"
            });
            tenant.runwarden(&format!("approve {name} --yes"));
        }
        let run = until_applied(&stack).text("/status/run/id").to_owned();
        let runs_in = &tenant.object("Run", &run).get()["status"]["apply"]["runsIn"];
        assert_eq!(runs_in.is_string(), method == "auto");
        let [approved, succeeded]: [jiff::Timestamp; 2] = ["RunApproved", "RunSucceeded"]
            .map(|reason| stack.wait_event(reason))
            .map(|event| event.text("/firstTimestamp").parse().expect("a time"));
        let seconds = succeeded.duration_since(approved).as_secs();
        say(&format!("{name}: {seconds} s from approval to success"));
    }
}

fn eviction(tenant: &Tenant) {
    tenant.apply(Policy::answering("never", json!({"action": "hold"})).steps(&["retry"]));
    let manifest = provisioning("evicted", "touch /tmp/begun; exec sleep 3600");
    let evicted = tenant.apply(manifest.with_policies("never"));
    let pod = tenant.applying_pod(&evicted);
    eventually("the provisioner has begun", || {
        let wait = "for try in $(seq 30); do [ -e /tmp/begun ] && exit; sleep 1; done; exit 1";
        let exec = ["exec", pod.name(), "-c", "runner", "--", "sh", "-c", wait];
        tenant.kubectl(&exec).code == Some(0)
    });

    let request =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name()}});
    (pod.request(Method::POST, "/eviction", Some(&request))).expect("evict a Pod");

    let seen = until_stalled(&evicted, "RunFailed");
    assert_eq!(seen.text("/status/run/errorClass"), "interrupted");
    assert_eq!(seen["status"]["resources"], 1, "the state was saved");
    assert_eq!(seen.items("/status/locks"), []);
    pod.wait_gone();
}

fn oom(tenant: &Tenant) {
    let resources = json!({"requests": {"memory": "400Mi"}, "limits": {"memory": "400Mi"}});
    let manifest = provisioning("greedy", "tail /dev/zero");
    let greedy = tenant.apply(manifest.with_spec(json!({"pod": {"resources": resources}})));

    let seen = until_stalled(&greedy, "StateSuspect");
    assert_eq!(seen.text("/status/run/phase"), "vanished");
    greedy.wait_event("Unlocked");
    assert_says(&tenant.runwarden("explain greedy"), "OOMKilled");
}

fn lease(tenant: &Tenant) {
    let system = tenant.cluster().namespace(SYSTEM);
    let seen = system.list("Pod").remove(0);
    let restarts = |pod: &Json| pod["status"]["containerStatuses"][0]["restartCount"].clone();

    let lease = system.object("Lease", RELEASE);
    lease.patch_spec(json!({"holderIdentity": "another"}));
    let pod = system.object("Pod", seen.name());
    pod.wait_for("has restarted", |now| restarts(now) != restarts(&seen));
    lease.delete();

    let log = system
        .kubectl(&["logs", "--previous", pod.name()])
        .success();
    for line in log.lines() {
        assert!(
            serde_json::from_str::<Json>(line).is_ok(),
            "not JSON: {line}"
        );
    }
    assert_says(log.lines().last().unwrap_or_default(), "Lease");
    pod.wait_ready();
    lease.wait_for("is held again", |seen| {
        seen.text("/spec/holderIdentity").starts_with(pod.name())
    });
}

/// A Stack that applies by itself, and whose one resource runs this script.
fn provisioning(name: &str, script: &str) -> Json {
    let resource = json!({"provisioner": {"local-exec": {"command": script}}});
    let module = json!({"resource": {"terraform_data": {"x": resource}}});
    let source = json!({"inline": {"main.tf.json": module.to_string()}});
    stack(name, json!({"source": source, "applyMethod": "auto"}))
}

fn output(tenant: &Tenant, stack: &Object, key: &str) -> String {
    let outputs = tenant.object("ConfigMap", &format!("{}-outputs", stack.name()));
    let seen = outputs.wait_for("has the output", |seen| seen["data"][key].is_string());
    seen.text(&format!("/data/{key}")).to_owned()
}

#[track_caller]
fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}
