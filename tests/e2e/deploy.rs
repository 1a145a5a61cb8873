//! The Helm chart, the plain manifests and the kustomize example, on a real API server.

use axum::http::Method;
use runwarden_tests::chart::{RELEASE, helm, operator_flags, render};
use runwarden_tests::cluster::{Cluster, ControlPlane};
use runwarden_tests::operator::crds;
use runwarden_tests::prelude::*;
use runwarden_tests::process::Scope;
use runwarden_tests::tools::{Output, build_guest, isolated, repo_path, run, runwarden_bin};

use crate::common::*;

pub const SYSTEM: &str = "runwarden-system";
const WORKSPACES: &str = "workspaces.app.terraform.io";

/// Runs `helm` on the chart, for the release in [`SYSTEM`].
pub fn helm_on(cluster: &Cluster, verb: &str, args: &[&str]) -> Output {
    let home = tempfile::tempdir().unwrap();
    run(cluster
        .aim(helm(verb, SYSTEM))
        .env("HOME", home.path())
        .args(args))
}

/// Whether the operator's account may do this, as `kubectl auth can-i` puts it.
fn may(cluster: &Cluster, what: &str) -> bool {
    let account = format!("--as=system:serviceaccount:{SYSTEM}:{RELEASE}");
    let answer = run(cluster
        .kubectl()
        .args(["auth", "can-i", &account])
        .args(what.split(' ')))
    .stdout;
    assert!(
        answer.starts_with("yes") || answer.starts_with("no"),
        "{answer}"
    );
    answer.starts_with("yes")
}

/// Has the API server admit the Deployment's Pod under the restricted Pod Security level.
fn assert_restricted(cluster: &Cluster) -> Result<()> {
    let system = cluster.namespace(SYSTEM);
    system.itself().patch(
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}),
    );
    let template = system.object("Deployment", RELEASE).get()["spec"]["template"].clone();
    let pod = Json::from(template)
        .with(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}}));
    let admit = |pod: &Json| {
        cluster.request(
            Method::POST,
            &format!("/api/v1/namespaces/{SYSTEM}/pods?dryRun=All"),
            Some(pod),
        )
    };
    admit(&pod)?;
    assert!(
        admit(&pod.with_spec(json!({"hostPID": true}))).is_err(),
        "the level is not enforced"
    );
    Ok(())
}

/// Starts the operator as the Deployment would, and waits until it has loaded these policies.
fn assert_loads(cluster: &Cluster, policies: &[&str]) -> Result<()> {
    let (system, scope) = (cluster.namespace(SYSTEM), Scope::new());
    let kubeconfig = scope.dir().join("kubeconfig");
    std::fs::write(&kubeconfig, system.kubeconfig_of(RELEASE))?;
    let mut command = isolated(runwarden_bin());
    command
        .arg("operator")
        .args(operator_flags(&system.object("Deployment", RELEASE).get()));
    command
        .args([
            "--http-addr=127.0.0.1:0",
            "--tfe-address=http://127.0.0.1:1",
        ])
        .env("KUBECONFIG", kubeconfig);
    let operator = scope.spawn("operator", &mut command);
    eventually("it leads", || operator.log().contains("\"leading\""));
    for policy in policies {
        let loaded = |line: &str| line.contains("loaded a policy") && line.contains(policy);
        eventually(&format!("it has loaded {policy}"), || {
            operator.log().lines().any(loaded)
        });
    }
    Ok(())
}

#[test]
fn helm_installs_over_another_operators_crd_upgrades_and_uninstalls() -> Result<()> {
    let mut theirs = crds()
        .into_iter()
        .find(|crd| crd.name() == WORKSPACES)
        .unwrap();
    theirs.0["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"] =
        json!({"type": "object"});
    let control_plane = ControlPlane::start(&[theirs]);
    let cluster = control_plane.cluster();
    let demo = cluster.create_namespace("team").apply(workspace("demo"));
    let crd = cluster.object("CustomResourceDefinition", WORKSPACES);
    let dir = tempfile::tempdir()?;
    let module = dir.path().join("policy.wasm");
    std::fs::write(&module, build_guest(PATIENT_RETRY))?;

    assert_says(
        &helm_on(cluster, "install", &["--create-namespace"]).stderr,
        WORKSPACES,
    );
    let recipe = |file| (repo_path("examples/cookbook").join(file).display()).to_string();
    let policies = [
        "--set=policies.protect.builtin=deletion-protection",
        "--set=policies.patient.settings.limit=5,policies.patient.settings.delay=30s",
        &format!("--set-file=policies.patient.module={}", module.display()),
        &format!(
            "--set-file=policies.open.rego={}",
            recipe("no-open-ingress/policy.rego")
        ),
        "--set=policies.open.include={values},policies.open.enforcement=advisory",
        &format!(
            r"--set-file=policies.types.rego.a\.rego={}",
            recipe("instance-types/policy.rego")
        ),
        &format!(
            r"--set-file=policies.types.rego.b\.yaml={}",
            recipe("instance-types/types.yaml")
        ),
    ];
    let install = [
        "--create-namespace",
        "--take-ownership",
        "--force-conflicts",
    ];
    helm_on(cluster, "install", &[&install[..], &policies].concat()).success();

    assert!(
        crd.get().to_string().contains("lastDecision"),
        "the CRD is still theirs"
    );
    assert_eq!(
        cluster
            .namespace(SYSTEM)
            .object("Deployment", RELEASE)
            .get()["spec"]["replicas"],
        2
    );
    assert_restricted(cluster)?;
    assert_loads(cluster, &["protect", "patient", "open", "types"])?;
    assert!(may(cluster, "create jobs -n team") && may(cluster, "get secrets -n default"));
    assert!(!may(cluster, "escalate roles -n team") && !may(cluster, "create clusterrolebindings"));

    // Helm stores values as JSON, which would break the module without a word.
    assert_says(
        &helm_on(cluster, "upgrade", &["--reuse-values"]).stderr,
        "--set-file",
    );

    let smaller = [
        "--set=namespaces={team},stacks.enabled=false,monitoring.dashboard=true",
        policies[0],
    ];
    helm_on(cluster, "upgrade", &smaller).success();
    eventually("its rights have shrunk", || {
        !may(cluster, "get secrets -n default")
    });
    assert!(may(cluster, "get secrets -n team") && !may(cluster, "create jobs -n team"));
    assert!(
        !cluster
            .namespace(SYSTEM)
            .object("ConfigMap", "patient")
            .exists()
    );

    helm_on(cluster, "uninstall", &[]).success();
    assert!(
        !cluster
            .namespace(SYSTEM)
            .object("ServiceAccount", RELEASE)
            .exists()
    );
    for crd in crds() {
        let stored = cluster.object("CustomResourceDefinition", crd.name()).get();
        assert_eq!(stored.text("/metadata/deletionTimestamp"), "");
    }
    assert!(demo.exists());
    Ok(())
}

#[test]
fn the_kustomize_example_installs_the_plain_manifests_and_two_policies() -> Result<()> {
    let control_plane = ControlPlane::start(&[]);
    let (cluster, copy) = (control_plane.cluster(), tempfile::tempdir()?);
    let example = copy.path().join("examples/kustomize");
    std::fs::create_dir(copy.path().join("examples"))?;
    for folder in ["deploy", "examples/kustomize"] {
        run(isolated("cp")
            .arg("-R")
            .arg(repo_path(folder))
            .arg(copy.path().join(folder)))
        .success();
    }
    std::fs::write(example.join("policy.wasm"), build_guest(PATIENT_RETRY))?;

    run(cluster
        .kubectl()
        .args(["apply", "--server-side", "-k"])
        .arg(example))
    .success();

    assert_restricted(cluster)?;
    assert_loads(cluster, &["protect", "patient-retry"])
}

#[test]
fn the_generated_manifests_are_current() {
    let current = |file: &str, manifests: Vec<Json>| {
        assert!(
            Json::from_file(file) == manifests,
            "{file} is out of date: run ./dev generate"
        )
    };
    current("deploy/chart/files/crds.yaml", crds());
    current(
        "deploy/manifests/operator.yaml",
        render(SYSTEM, &["crds.install=false"]),
    );
}

#[test]
fn wrong_values_are_refused_by_name() {
    for (value, named) in [
        ("replica=3", "replica"),
        ("workspaces.pollInterval=often", "pollInterval"),
        ("policies.p.setings.a=1", "setings"),
        ("policies.p.mode=shadow", "policies.p needs exactly one"),
        ("policies.p.builtin=deletion-protect", "deletion-protection"),
        (
            "policies.p.builtin=standard,policies.p.selector.matchLabel.a=b",
            "matchLabel",
        ),
        (
            "policies.p.builtin=standard,policies.p.namespaceSelector.matchExpressions[0].key=a,policies.p.namespaceSelector.matchExpressions[0].operator=In",
            "values",
        ),
        (
            "policies.p.builtin=standard,retiredPolicies={p}",
            "p is in both",
        ),
        (
            "policies.p.builtin=deletion-protection,policies.p.settings.lables={a}",
            "lables",
        ),
        ("policies.p.builtin=change-window", "settings"),
        ("policies.p.module=hello", "not a WebAssembly module"),
        ("policies.p.rego=policy.rego", "--set-file"),
        (
            "workspaces.enabled=false,stacks.enabled=false",
            "nothing to serve",
        ),
    ] {
        assert_says(
            &run(helm("template", SYSTEM).args(["--set", value])).stderr,
            named,
        );
    }
}

/// A stock policy lists the settings that it knows when it rejects another.
fn settings_of(builtin: &str) -> Vec<String> {
    let input = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&input, "{step: validate, settings: {colour: 1}}").unwrap();
    let mut eval = isolated(runwarden_bin());
    eval.args(["policy", "eval", &format!("builtin:{builtin}")]);
    let output = eval.stdin(input.reopen().unwrap()).output().unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    let (_, known) = said.split_once("`colour`").expect(&said);
    known
        .split('`')
        .skip(1)
        .step_by(2)
        .map(String::from)
        .collect()
}

#[test]
fn the_chart_takes_every_stock_policy_with_its_settings_and_retires_a_name_after_it_has_made_the_others()
 {
    let listed = run(isolated(runwarden_bin()).args(["policy", "list"])).success();
    let names = listed.lines().filter_map(|line| line.split(' ').next());
    let names: Vec<_> = names
        .filter(|name| name.starts_with(char::is_lowercase))
        .collect();
    assert!(names.contains(&"deletion-protection"), "{listed}");
    let stock = names.iter().flat_map(|name| {
        let settings = settings_of(name).into_iter();
        let settings = settings.map(move |key| format!("policies.{name}.settings.{key}=x"));
        settings.chain([format!("policies.{name}.builtin={name}")])
    });
    let values = Vec::from_iter(stock).join(",");

    let manifests = render(SYSTEM, &[&values, "retiredPolicies={a}"]);

    let labels = (manifests.iter()).map(|it| it.text("/metadata/labels/runwarden.io~1policy"));
    assert_eq!(
        Vec::from_iter(labels.filter(|label| !label.is_empty())),
        [vec!["true"; names.len()], vec!["retired"]].concat()
    );
}

#[test]
fn the_chart_takes_a_canary_of_each_kind() {
    let values = [
        "policies.new.builtin=standard,policies.new.candidate=true,policies.p.builtin=standard",
        "policies.p.rollout.stage=canary,policies.p.rollout.candidate=new",
        "policies.p.rollout.objects={a,workspace/b,module/c,stack/d}",
    ];

    let manifests = render(SYSTEM, &values);

    let policy = manifests.iter().find(|it| it.name() == "p").unwrap();
    assert_says(policy.annotation("runwarden.io/rollout"), "module/c");
}

#[test]
fn each_shard_gets_a_deployment_and_a_lease_of_its_own() {
    let shards = "shards[0].name=a,shards[0].selector=shard=a,shards[1].name=rest,shards[1].selector=shard!=a";
    let manifests = render(
        SYSTEM,
        &[
            shards,
            "monitoring.alerts=true,monitoring.serviceMonitor=true",
        ],
    );
    let of_kind = |kind| {
        manifests
            .iter()
            .filter(move |manifest| manifest.text("/kind") == kind)
    };

    let flags: Vec<_> = of_kind("Deployment")
        .map(|deployment| operator_flags(deployment).join(" "))
        .collect();
    assert_says(
        &flags[0],
        "--selector=shard=a --leader-elect --lease-name=runwarden-a",
    );
    assert_says(
        &flags[1],
        "--selector=shard!=a --leader-elect --lease-name=runwarden-rest",
    );
    assert_eq!(
        ["PodDisruptionBudget", "PrometheusRule", "ServiceMonitor"]
            .map(|kind| of_kind(kind).count()),
        [2, 1, 1]
    );
}
