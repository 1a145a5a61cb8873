//! Projects are not served while HashiCorp's operator may still be serving them.

use runwarden_tests::chart::{RELEASE, operator_flags};
use runwarden_tests::cluster::{Cluster, ControlPlane};
use runwarden_tests::operator::crds;
use runwarden_tests::prelude::*;
use runwarden_tests::tools::{repo_path, run};
use runwarden_tests::upstream::any_fields;

use super::{CRD, FINALIZER, soft, watchful};
use crate::common::{assert_says, automatic, kept_copies, ready};
use crate::deploy::{SYSTEM, helm_on};

#[track_caller]
fn assert_untouched(object: &Object) {
    let seen = object.get();
    assert!(
        seen.finalizers().is_empty() && seen["status"].is_null(),
        "{seen}"
    );
}

/// Restarts the operator, and checks that it serves Workspaces but for this reason no Projects.
#[track_caller]
fn assert_not_served(world: &World, demo: &Object, why: &str) {
    world.operator.restart();
    let probe = ready(world, automatic("probe", "soft"));
    probe.delete();
    probe.wait_gone();
    assert_says(&world.operator.log(), why);
    assert_untouched(demo);
    assert_eq!(world.hcp.count("*", "/organizations/*/projects"), 0);
}

#[test]
fn a_trace_of_hashicorps_operator_keeps_projects_unserved_until_they_are_asked_for() {
    let mut installed = crds();
    installed.retain(|crd| crd.name() != "modules.app.terraform.io");
    installed.push(any_fields("Module"));
    let builder = World::builder().private_with_crds(installed.clone());
    let world = builder.without_flag("--kinds").without_flag("--auto-kinds");
    let world = world.stopped().start();
    let crd = |name| world.cluster.object("CustomResourceDefinition", name);
    let demo = world.apply(project("demo"));

    assert_not_served(&world, &demo, "its Module CRD is installed");

    crd("modules.app.terraform.io").delete();
    crd("modules.app.terraform.io").wait_gone();
    let kept = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/kept";
    crd(CRD).patch(json!([{"op": "remove", "path": kept}]));
    assert_not_served(&world, &demo, "is not Runwarden's");

    world.cluster.install_crds(&installed);
    world.add_operator(&["--kinds=project", "--leader-elect=false"]);
    demo.wait_ready();
}

#[test]
fn an_operator_without_rights_to_projects_leaves_them_alone_and_still_sweeps() {
    let world = World::builder().without_flag("--kinds").start();
    ready(&world, soft("served-elsewhere"));
    let copies = kept_copies(&world);
    assert_eq!(copies.len(), 1);
    world.operator.terminate();
    let role = format!("{RELEASE}:{}:tenant", world.platform.name());
    let role = world.object("Role", &role);
    let mut rules = role.get().items("/rules");
    rules.retain(|rule| !rule.text("/resources/0").starts_with("projects"));
    role.patch(json!({"rules": rules}));
    let demo = world.apply(project("demo"));
    world.hcp.clear_requests();

    assert_not_served(&world, &demo, "the operator's RBAC");

    eventually("only the Project's copy is left", || {
        kept_copies(&world) == copies
    });
}

#[test]
fn beside_hashicorps_operator_only_a_project_that_is_handed_over_is_served() {
    let builder = watchful().flag("--beside-hcp-operator");
    let world = builder.flag("--kinds=workspace,project").start();
    let paused = |name| project(name).with_annotation("app.terraform.io/paused", "true");
    let others = [project("plain"), paused("paused")].map(|it| world.apply(it));
    let id = world.hcp.add_project("ours");
    let ours = world.apply(paused("ours").with(json!({"metadata": {"finalizers": [FINALIZER]}})));
    ours.patch_status(json!({"id": id, "name": "ours", "observedGeneration": 1}));

    ours.annotate("runwarden.io/take-over", "true");

    ours.wait_ready();
    world.settle();
    assert_eq!(world.hcp.traffic().writes, 0);
    others.iter().for_each(assert_untouched);
}

/// Installs or upgrades the chart, and returns the flags of its operator.
#[track_caller]
fn helm_upgrade(cluster: &Cluster, args: &[&str]) -> String {
    let args = [&["--install", "--create-namespace"], args].concat();
    helm_on(cluster, "upgrade", &args).success();
    let deployment = cluster.namespace(SYSTEM).object("Deployment", RELEASE);
    operator_flags(&deployment.get()).join(" ")
}

#[test]
fn the_chart_and_the_plain_manifests_leave_a_project_crd_that_is_not_theirs() {
    let control_plane = ControlPlane::start(&["Module", "Project"].map(any_fields));
    let cluster = control_plane.cluster();
    let [crd, modules] = [CRD, "modules.app.terraform.io"]
        .map(|name| cluster.object("CustomResourceDefinition", name));
    let is_ours = || crd.get().to_string().contains("teamAccess");
    let edit = cluster.object("ClusterRole", &format!("{RELEASE}:{SYSTEM}:edit"));

    assert_says(
        &helm_upgrade(cluster, &[]),
        "--kinds=workspace,stack --auto",
    );
    assert!(!is_ours() && !edit.get().to_string().contains("projects"));
    let mut plain = cluster.kubectl();
    let plain = run(plain.arg("kustomize").arg(repo_path("deploy"))).success();
    let mut plain = Json::from_yaml(&plain);
    plain.retain(|it| it.name().ends_with(".app.terraform.io"));
    assert_eq!(
        Vec::from_iter(plain.iter().map(Json::name)),
        ["workspaces.app.terraform.io"]
    );
    let pools = cluster.object("CustomResourceDefinition", "agentpools.app.terraform.io");
    let tenant = cluster.object("ClusterRole", &format!("{RELEASE}:{SYSTEM}:tenant"));
    let serves_pools = || pools.exists() || tenant.get().to_string().contains("deployments");
    assert!(!serves_pools());

    modules.delete();
    modules.wait_gone();
    helm_upgrade(cluster, &[]);
    assert!(!is_ours() && !serves_pools());

    let explicit = [
        "--set=projects.enabled=true",
        "--take-ownership",
        "--force-conflicts",
    ];
    assert_says(
        &helm_upgrade(cluster, &explicit),
        "--kinds=workspace,stack,project",
    );
    assert!(is_ours());

    // With no trace of HashiCorp's operator, the chart installs the CRDs by itself.
    crd.delete();
    crd.wait_gone();
    for _ in ["installs", "keeps"] {
        let flags = helm_upgrade(cluster, &["--reset-values"]);
        assert_says(
            &flags,
            "--auto-kinds=project,module,agentpool,agenttoken,runscollector ",
        );
        assert!(is_ours() && edit.get().to_string().contains("projects"));
        assert!(pools.exists() && modules.exists());
    }
}
