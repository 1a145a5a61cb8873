//! The node stand-in behaves as a kubelet does, shown with plain shell Jobs.

use runwarden_tests::node::Pod;
use runwarden_tests::prelude::*;
use serde_json::Value;

/// Prints `ready`, then runs until it is stopped. A child would print if it got the signal too.
const LINGER: &str = "(trap 'echo child got TERM' TERM; while :; do sleep 0.1; done) & \
    echo ready; until [ -e /cloud/go ]; do sleep 0.1; done";

fn world() -> World {
    World::builder().node().stopped().start()
}

/// A Job of one attempt, with `container` and `pod` merged into a container that runs `script`.
fn job(name: &str, script: &str, container: Value, pod: Value) -> Json {
    let shell = json!({"name": "main", "image": "busybox", "command": ["sh", "-ec", script]});
    let spec = json!({"restartPolicy": "Never", "containers": [Json(shell).with(container)]});
    Json(json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name},
        "spec": {
            "backoffLimit": 0,
            "template": {"metadata": {"labels": {"app": name}}, "spec": Json(spec).with(pod)},
        },
    }))
}

fn plain_job(name: &str, script: &str) -> Json {
    job(name, script, json!({}), json!({}))
}

#[track_caller]
fn pod_of(world: &World, job: &Object) -> Pod {
    eventually("the Job has a Pod", || {
        let mut pods = world.node().pods().into_iter();
        pods.find(|pod| pod.manifest()["metadata"]["labels"]["app"] == job.name())
    })
}

#[track_caller]
fn completes(world: &World, job: Json) -> Pod {
    let job = world.apply(job);
    let ended = job.wait_for("has ended", |job| job.is("Complete") || job.is("Failed"));
    assert!(ended.is("Complete"));
    pod_of(world, &job)
}

#[track_caller]
fn lingering(world: &World, job: Json) -> Pod {
    let pod = pod_of(world, &world.apply(job));
    eventually("the script is ready", || pod.logs().contains("ready"));
    pod.object().wait_text("/status/phase", "Running");
    pod
}

fn state(pod: &Json) -> Json {
    Json(pod["status"]["containerStatuses"][0]["state"].clone())
}

#[test]
fn a_container_gets_its_environment_and_no_other() {
    let world = world();
    world.apply(secret("keys", &[("a", "from secret")]));
    world.apply(config_map("settings", &[("B", "from map")]));
    let container = json!({
        "envFrom": [{"prefix": "ALL_", "configMapRef": {"name": "settings"}}],
        "env": [
            {"name": "A", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "a"}}},
            {"name": "NONE", "valueFrom": {"secretKeyRef": {"name": "absent", "key": "a", "optional": true}}},
            {"name": "APP", "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['app']"}}},
            {"name": "UID_", "valueFrom": {"fieldRef": {"fieldPath": "metadata.uid"}}},
            {"name": "MIX", "value": "$(APP) $$(APP) $(LATER) $5"},
            {"name": "LATER", "value": "late"},
        ],
        "args": ["$(LATER)"],
        "workingDir": "/work",
    });
    let script = r#"printf '%s\n' "$A" "$ALL_B" "${NONE-unset}" "$MIX" "$0" "$PWD" "${KUBECONFIG-unset}" "$UID_"; uname -n"#;

    let pod = completes(&world, job("env", script, container, json!({})));

    let expected = [
        "from secret",
        "from map",
        "unset",
        "env $(APP) $(LATER) $5",
        "late",
        "/work",
        "unset",
        pod.manifest().text("/metadata/uid"),
        pod.manifest().name(),
    ];
    assert_eq!(pod.logs().lines().collect::<Vec<_>>(), expected);
    assert_eq!(world.kubectl(&["logs", "job/env"]).success(), pod.logs());
    let last = world.kubectl(&["logs", "job/env", "--tail=1"]).success();
    assert_eq!(last.trim(), pod.manifest().name());
}

#[test]
fn volumes_appear_at_their_paths_after_the_init_containers() -> Result<()> {
    let world = world();
    world.apply(secret("keys", &[("a", "secret\n"), ("b", "not listed")]));
    world.apply(config_map("settings", &[("main.tf", "map\n")]));
    let mount = |name: &str| json!({"name": name, "mountPath": format!("/mnt/{name}")});
    let container = json!({
        "volumeMounts": (["shared", "keys", "settings", "host", "claim"].map(mount)),
        "securityContext": {"readOnlyRootFilesystem": true, "runAsNonRoot": true, "runAsUser": 1000},
    });
    let pod = json!({
        "initContainers": [{
            "name": "first",
            "image": "busybox",
            "command": ["sh", "-c", "echo init > /mnt/shared/file"],
            "volumeMounts": [mount("shared")],
        }],
        "volumes": [
            {"name": "shared", "emptyDir": {}},
            {"name": "keys", "secret": {"secretName": "keys", "items": [{"key": "a", "path": "x/a", "mode": 0o400}]}},
            {"name": "settings", "configMap": {"name": "settings"}},
            {"name": "host", "hostPath": {"path": "/data"}},
            {"name": "claim", "persistentVolumeClaim": {"claimName": "disk"}},
        ],
    });
    let script =
        "cd /mnt; cat shared/file keys/x/a settings/main.tf; ls keys; stat -Lc %a keys/x/a; id -u
        for file in /tmp/f keys/f; do touch $file 2>/dev/null || echo $file is read-only; done
        touch host/h claim/c /cloud/made";

    let pod = completes(&world, job("volumes", script, container, pod));

    let expected = "init\nsecret\nmap\nx\n400\n1000\n/tmp/f is read-only\nkeys/f is read-only\n";
    assert_eq!(pod.logs(), expected);
    let node = world.node();
    assert!(node.host_path("/data").join("h").try_exists()?);
    assert!(
        node.claim(world.tenant.name(), "disk")
            .join("c")
            .try_exists()?
    );
    assert!(node.cloud().join("made").try_exists()?);
    Ok(())
}

#[test]
fn opentofu_reaches_the_api_server_with_the_rights_of_its_service_account() {
    let world = world();
    let script = r#"cd /tmp
        printf 'terraform {\nbackend "kubernetes" {\nsecret_suffix = "s"\nin_cluster_config = true\n}\n}\n' > main.tf
        export KUBE_NAMESPACE=`cat /var/run/secrets/kubernetes.io/serviceaccount/namespace`
        echo 'resource "terraform_data" "x" {}' >> main.tf
        tofu init -no-color; tofu apply -no-color -auto-approve"#;
    let tofu = |name| {
        job(
            name,
            script,
            json!({"image": "ghcr.io/opentofu/opentofu:1.11"}),
            json!({}),
        )
    };

    let refused = world.apply(tofu("refused"));
    refused.wait_for("has failed", |job| job.is("Failed"));
    let account = format!("system:serviceaccount:{}:default", world.tenant.name());
    assert!(pod_of(&world, &refused).logs().contains(&account));

    let binding = [
        "create",
        "rolebinding",
        "admin",
        "--clusterrole=cluster-admin",
        "--user",
        &account,
    ];
    world.kubectl(&binding).success();
    completes(&world, tofu("allowed"));
    assert!(world.object("Secret", "tfstate-default-s").exists());
}

#[test]
fn our_image_holds_the_binary_and_no_shell() {
    let world = world();
    let image = "example.com/runwarden:1";

    let help = json!({"image": image, "command": null, "args": ["--help"]});
    let pod = completes(&world, job("help", "", help, json!({})));
    assert_eq!(pod.logs(), world.runwarden(&["--help"]).success());

    let shell = world.apply(job("shell", "true", json!({"image": image}), json!({})));
    let ended = pod_of(&world, &shell)
        .object()
        .wait_text("/status/phase", "Failed");
    assert_eq!(state(&ended)["terminated"]["reason"], "StartError");
}

#[test]
fn a_failure_is_reported_with_its_exit_code_and_message() {
    let world = world();
    let job = world.apply(plain_job(
        "fails",
        "printf why > /dev/termination-log; exit 3",
    ));

    job.wait_for("has failed", |job| job.is("Failed"));

    let ended = state(&pod_of(&world, &job).object().get());
    assert_eq!(ended["terminated"]["exitCode"], 3);
    assert_eq!(ended["terminated"]["reason"], "Error");
    assert_eq!(ended["terminated"]["message"], "why");
}

#[test]
fn a_failed_init_container_fails_the_pod_before_the_main_one_starts() {
    let world = world();
    let init =
        json!({"initContainers": [{"name": "first", "image": "busybox", "command": ["false"]}]});
    let job = world.apply(job("init", "echo started", json!({}), init));

    job.wait_for("has failed", |job| job.is("Failed"));

    let pod = pod_of(&world, &job);
    assert_eq!(
        state(&pod.object().get())["waiting"]["reason"],
        "PodInitializing"
    );
    assert_eq!(pod.logs(), "");
}

#[test]
fn a_pod_that_cannot_start_waits_with_the_reason_until_it_can() {
    let world = world();
    let waits = |job: Json, reason: &str| {
        let job = world.apply(job);
        let pod = pod_of(&world, &job);
        let seen = pod
            .object()
            .wait_text("/status/containerStatuses/0/state/waiting/reason", reason);
        assert_eq!(seen["status"]["phase"], "Pending");
        (job, pod)
    };
    let from_secret = json!({"envFrom": [{"secretRef": {"name": "late"}}]});
    let volume = json!({"volumes": [{"name": "v", "secret": {"secretName": "late"}}]});
    let non_root = json!({"securityContext": {"runAsNonRoot": true}});

    let (_, unknown) = waits(
        job("image", "true", json!({"image": "nginx"}), json!({})),
        "ErrImagePull",
    );
    waits(
        job("root", "true", json!({}), non_root),
        "CreateContainerConfigError",
    );
    let (env, _) = waits(
        job("env", "true", from_secret, json!({})),
        "CreateContainerConfigError",
    );
    let (mount, pod) = waits(job("mount", "true", json!({}), volume), "ContainerCreating");
    pod.object().wait_event("FailedMount");

    world.apply(secret("late", &[("A", "1")]));
    env.wait_for("is complete", |job| job.is("Complete"));
    mount.wait_for("is complete", |job| job.is("Complete"));
    unknown.object().delete();
    unknown.object().wait_gone();
}

#[test]
fn eviction_signals_only_the_main_process_and_waits_for_it() -> Result<()> {
    let world = world();
    let script = format!("trap 'echo main got TERM' TERM; {LINGER}; echo saved");
    let pod = lingering(&world, plain_job("evicted", &script));

    pod.evict();
    eventually("the signal arrives", || {
        pod.logs().contains("main got TERM")
    });
    assert!(pod.object().get().is("DisruptionTarget"));
    std::fs::write(world.node().cloud().join("go"), "")?;

    pod.object().wait_gone();
    assert_eq!(pod.logs(), "ready\nmain got TERM\nsaved\n");
    Ok(())
}

#[test]
fn a_process_that_outstays_its_grace_period_is_killed() {
    let world = world();
    let grace = json!({"terminationGracePeriodSeconds": 2});
    let pod = lingering(&world, job("stubborn", LINGER, json!({}), grace));
    pod.object().add_finalizer("example.com/witness");

    pod.object().delete();

    let ended = pod.object().wait_text("/status/phase", "Failed");
    assert_eq!(state(&ended)["terminated"]["exitCode"], 137);
    pod.object().remove_finalizer("example.com/witness");
    pod.object().wait_gone();
}

#[test]
fn an_unreachable_node_reports_a_death_only_once_it_is_back() {
    let world = world();
    let pod = lingering(&world, plain_job("cut-off", LINGER));
    let node = world.cluster.object("Node", world.node().name());
    assert!(node.get().is("Ready"));

    world.node().set_reachable(false);
    pod.kill();
    eventually("the processes are gone", || !pod.is_running());
    // Time enough for a report: another world's node runs a whole Job meanwhile.
    completes(&self::world(), plain_job("clock", "true"));
    assert_eq!(node.get().condition("Ready")["status"], "Unknown");
    assert_eq!(pod.object().get()["status"]["phase"], "Running");

    world.node().set_reachable(true);
    let ended = pod.object().wait_text("/status/phase", "Failed");
    assert_eq!(state(&ended)["terminated"]["exitCode"], 137);
}

#[test]
fn a_node_serves_its_worlds_companion_namespaces_and_no_others() {
    let (world, other) = (world(), World::builder().stopped().start());
    let companion = world
        .cluster
        .create_namespace(&format!("state-of-{}", world.tenant.name()));

    other.apply(plain_job("foreign", "true"));
    eventually("the other Job has a Pod", || {
        !other.tenant.list("Pod").is_empty()
    });
    let job = companion.apply(plain_job("ours", "true"));

    job.wait_for("is complete", |job| job.is("Complete"));
    assert!(other.tenant.list("Pod")[0]["spec"]["nodeName"].is_null());
}
