//! What the tests of Stacks share: a module that makes a real file, and ways to steer and follow it.

use std::path::PathBuf;

use runwarden_tests::Builder;
use runwarden_tests::cluster::Namespace;
use runwarden_tests::git::Repository;
use runwarden_tests::node::Pod;
use runwarden_tests::prelude::*;

/// Run by the module as `sh /cloud/act create|destroy NAME VALUE`.
const ACT: &str = r#"cd /cloud
echo "$1 $3" >> "$2.log"
while [ -e "$2.hold-$1" ]; do sleep 0.2; done
if [ -e "$2.fail-$1" ]; then cat "$2.fail-$1" >&2; exit 1; fi
if [ "$1" = create ]; then printf %s "$3" > "$2"; else rm -f "$2"; fi
"#;

/// The file that a Stack of [`module`] makes.
pub struct Thing(PathBuf);

/// A world with a node, whose tenant enforces the restricted Pod Security level.
pub fn with_node(builder: Builder) -> World {
    let world = builder.node().start();
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    world
        .tenant
        .itself()
        .patch(json!({"metadata": {"labels": labels}}));
    std::fs::write(world.node().cloud().join("act"), ACT).unwrap();
    world
}

/// A module with the variable `v`, whose one resource is a [`Thing`] that holds it.
pub fn module(name: &str) -> String {
    format!(
        r#"variable "v" {{ default = "a" }}
resource "terraform_data" "x" {{
  input            = var.v
  triggers_replace = var.v
  provisioner "local-exec" {{ command = "sh /cloud/act create {name} ${{self.input}}" }}
  provisioner "local-exec" {{
    when    = destroy
    command = "sh /cloud/act destroy {name} ${{self.input}}"
  }}
}}
output "o" {{ value = var.v }}
"#
    )
}

/// A Stack of [`module`] that applies by itself and destroys on deletion.
pub fn stack(name: &str) -> Json {
    Json(json!({
        "apiVersion": "runwarden.io/v1alpha1",
        "kind": "Stack",
        "metadata": {"name": name},
        "spec": {
            "source": {"inline": {"main.tf": module(name)}},
            "applyMethod": "auto",
            "deletionPolicy": "destroy",
        },
    }))
}

/// A Run as a person would write it.
pub fn run_by_hand(name: &str, stack: &str) -> Json {
    Json(json!({
        "apiVersion": "runwarden.io/v1alpha1",
        "kind": "Run",
        "metadata": {"name": name},
        "spec": {"stack": stack},
    }))
}

/// The spec that sets the variable `v`.
pub fn v(value: &str) -> serde_json::Value {
    json!({"variables": [{"name": "v", "value": value}]})
}

/// The namespace that keeps the tenant's state.
pub fn home(world: &World) -> Namespace {
    home_of(&world.tenant)
}

/// The namespace that keeps this one's state.
pub fn home_of(namespace: &Namespace) -> Namespace {
    let name = format!("runwarden-state-{}", namespace.name());
    namespace.cluster().namespace(&name)
}

/// The Secret that lists the versions of a Stack's state in the state store.
pub fn state_of(world: &World, stack: &str) -> Object {
    home(world).object("Secret", &format!("state-{stack}"))
}

/// The versions and the lock in that Secret.
pub fn history_in(state: &Json) -> Json {
    serde_json::from_str(&state.secret("history").unwrap()).unwrap()
}

/// Deletes a Stack's state for good, in spite of its finalizers.
pub fn lose_state(world: &World, stack: &str) {
    world.operator.kill();
    for secret in home(world).list("Secret") {
        if secret["metadata"]["labels"]["runwarden.io/state"] == stack {
            let secret = home(world).object("Secret", secret.name());
            secret.patch(json!({"metadata": {"finalizers": null}}));
            secret.delete();
        }
    }
    world.operator.restart();
}

/// Waits until the Stack follows a run, other than `other`, in this phase. Returns that run's name.
#[track_caller]
pub fn run_in(stack: &Object, phase: &str, other: &str) -> String {
    let seen = stack.wait_for(&format!("has a new run that is {phase}"), |seen| {
        seen.text("/status/run/phase") == phase && seen.text("/status/run/id") != other
    });
    seen.text("/status/run/id").to_owned()
}

/// One key of the report of a Run's `plan` or `apply` Job.
#[track_caller]
pub fn report(world: &World, run: &str, step: &str, key: &str) -> String {
    let run = world.object("Run", run).get();
    let secret = world.object("Secret", run.text(&format!("/status/{step}/name")));
    secret.get().secret(key).unwrap_or_default()
}

/// The Pod that does the Stack's work now.
#[track_caller]
pub fn pod_of(world: &World, stack: &Object) -> Pod {
    eventually(&format!("{stack} has a Pod at work"), || {
        let seen = stack.get();
        let mut pods = world.node().pods().into_iter();
        pods.find(|pod| pod.manifest().name() == seen.text("/status/job/pod/name"))
    })
}

/// The Job that a Pod belongs to. An apply's Pod may be its plan's.
pub fn job_of(world: &World, pod: &str) -> Object {
    let pod = world.object("Pod", pod).get();
    world.object("Job", pod.text("/metadata/labels/runwarden.io~1job"))
}

/// Waits until the Stack is gone, and with it all that was made for it in its namespace.
#[track_caller]
pub fn leaves_nothing(world: &World, stack: &Object) {
    stack.wait_gone();
    eventually("nothing of the Stack's is left", || {
        let kinds = [
            "Run",
            "Job",
            "Secret",
            "Role",
            "RoleBinding",
            "ServiceAccount",
        ];
        let all = kinds.into_iter().flat_map(|kind| world.tenant.list(kind));
        let left: Vec<_> = all
            .filter(|object| object["metadata"]["labels"]["runwarden.io/stack"] == stack.name())
            .map(|object| object.name().to_owned())
            .filter(|name| !name.contains("-rescued"))
            .collect();
        anyhow::ensure!(left.is_empty(), "{left:?}");
        Ok(())
    });
}

impl Thing {
    pub fn named(world: &World, name: &str) -> Self {
        Self(world.node().cloud().join(name))
    }

    /// What it holds, if it exists.
    pub fn content(&self) -> Option<String> {
        std::fs::read_to_string(&self.0).ok()
    }

    /// Each time that the engine has begun to create or destroy it, as `create a`.
    pub fn log(&self) -> Vec<String> {
        let log = std::fs::read_to_string(self.0.with_extension("log")).unwrap_or_default();
        log.lines().map(String::from).collect()
    }

    /// Keeps each `create` or `destroy` from ending.
    pub fn hold(&self, action: &str) {
        std::fs::write(self.0.with_extension(format!("hold-{action}")), "").unwrap();
    }

    /// Makes each `create` or `destroy` fail with this text.
    pub fn fail(&self, action: &str, text: &str) {
        std::fs::write(self.0.with_extension(format!("fail-{action}")), text).unwrap();
    }

    /// Undoes [`Self::hold`] and [`Self::fail`].
    pub fn allow(&self, action: &str) {
        for how in ["fail", "hold"] {
            let _ = std::fs::remove_file(self.0.with_extension(format!("{how}-{action}")));
        }
    }

    /// Waits until this is the last thing that the engine has begun.
    #[track_caller]
    pub fn wait_for(&self, entry: &str) {
        eventually(&format!("the engine has begun to {entry}"), || {
            self.log().last().is_some_and(|last| last == entry)
        });
    }
}

/// The spec of a source with these files, and no others.
pub fn inline(files: &[(&str, &str)]) -> serde_json::Value {
    let files = files
        .iter()
        .map(|(path, text)| (path.to_string(), json!(text)));
    let mut inline = serde_json::Map::from_iter([("main.tf".to_owned(), json!(null))]);
    inline.extend(files);
    json!({"source": {"inline": inline}})
}

/// The spec of a source in a repository, which is looked at only when there is a reason to.
pub fn from_git(repository: &Repository, path: &str) -> serde_json::Value {
    let git = json!({"url": repository.url(), "branch": "main", "interval": "1h"});
    json!({"source": {"inline": null, "git": git, "path": path}})
}

/// The spec of a backend of one's own: this file on the claim `state`.
pub fn on_a_volume(file: &str) -> serde_json::Value {
    json!({
        "backend": {"hcl": format!("terraform {{\n  backend \"local\" {{ path = \"/state/{file}\" }}\n}}")},
        "pod": {
            "volumes": [{"name": "state", "persistentVolumeClaim": {"claimName": "state"}}],
            "volumeMounts": [{"name": "state", "mountPath": "/state"}],
        },
    })
}

/// The spec under which a person approves.
pub fn manual() -> serde_json::Value {
    json!({"applyMethod": "manual"})
}

/// A variable whose value is a key of a Secret.
pub fn from_secret(variable: &str, secret: &str, key: &str) -> serde_json::Value {
    json!({"name": variable, "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}})
}

/// Waits until the Stack has applied a run other than `other` and is ready. Returns that run's name.
#[track_caller]
pub fn applied(stack: &Object, other: &str) -> String {
    let run = run_in(stack, "succeeded", other);
    stack.wait_ready();
    run
}

/// The spec under which a deleted Stack leaves its resources and its state.
pub fn retain() -> serde_json::Value {
    json!({"deletionPolicy": "retain"})
}

/// Waits until the Stack is ready or stalls, and returns it.
#[track_caller]
pub fn at_rest(stack: &Object) -> Json {
    stack.wait_for("is Ready or Stalled", |seen| {
        seen.is("Ready") || seen.is("Stalled")
    })
}

/// Checks that a Stack was ready, and shows why if not.
#[track_caller]
pub fn assert_ready(seen: &Json) {
    let (name, reason) = (seen.name(), seen.reason("Ready"));
    assert!(
        seen.is("Ready"),
        "{name} is {reason}: {}",
        seen.message("Ready")
    );
}

/// Applies a Stack of [`module`], and returns once its resource is being created and is held there.
#[track_caller]
pub fn applying(world: &World, manifest: Json) -> (Object, Thing) {
    let thing = Thing::named(world, manifest.name());
    thing.hold("create");
    let stack = world.apply(manifest);
    thing.wait_for("create a");
    (stack, thing)
}

#[track_caller]
pub fn wait_until_no_pod_runs(world: &World) {
    eventually("no Pod runs", || {
        !world.node().pods().iter().any(|pod| pod.is_running())
    });
}

/// Like [`eventually`], with the clock starting again at each plan or apply: Pulumi's take seconds each.
#[track_caller]
pub fn job_by_job<T>(world: &World, what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    const MOST_JOBS: usize = 8;
    let begun = || {
        let runs = world.tenant.list("Run").into_iter();
        let handed_over = runs.filter(|run| run["status"]["apply"]["runsIn"].is_string());
        world.node().pods().len() + handed_over.count()
    };
    for _ in 0..MOST_JOBS {
        let before = begun();
        let moved_on = || (begun() > before).then_some(None);
        if let Some(found) = eventually(what, || check().map(Some).or_else(moved_on)) {
            return found;
        }
    }
    panic!("after {MOST_JOBS} Jobs it is not yet so that {what}");
}

#[track_caller]
pub fn goes(world: &World, object: &Object) {
    job_by_job(world, &format!("{object} is gone"), || {
        (!object.exists()).then_some(())
    });
}

/// Waits until the Stack's `number`th Run, counting from 1, is in `phase`.
#[track_caller]
pub fn run_is(world: &World, number: u64, phase: &str) -> Json {
    job_by_job(world, &format!("Run {number} is {phase}"), || {
        let mut runs = world.tenant.list("Run").into_iter();
        runs.find(|run| run["status"]["number"] == number && run.text("/status/phase") == phase)
    })
}
