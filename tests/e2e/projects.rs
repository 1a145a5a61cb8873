//! The Project kind: its name, its team access and its share of the token.

mod deletion;
mod link;
mod serving;
mod upstream;

use runwarden_tests::hcp::{RateLimits, TOKEN};
use runwarden_tests::prelude::*;

use crate::common::{apply_example, assert_says, ready, set_token};

const FINALIZER: &str = "project.app.terraform.io/finalizer";
const CRD: &str = "projects.app.terraform.io";
const CREATE: &str = "/organizations/acme/projects";

/// A world in which Projects are checked often enough for [`World::settle`].
fn watchful() -> runwarden_tests::Builder {
    World::builder().flag("--project-sync-period=200ms")
}

fn soft(name: &str) -> Json {
    project(name).with_spec(json!({"deletionPolicy": "soft"}))
}

fn id_of(object: &Object) -> String {
    object.get().text("/status/id").to_owned()
}

/// Each team with access to the project, as `name=level`.
fn levels(world: &World, project: &str) -> Vec<String> {
    let access = world.hcp.project_access(project).into_iter();
    Vec::from_iter(access.map(|(team, it)| format!("{team}={}", Json(it).text("/access"))))
}

#[test]
fn the_example_becomes_ready_and_is_deleted_workspace_first() {
    let world = World::start();
    world.hcp.add_team("sre");
    world.hcp.add_team("developers");
    let (networking, dns) = (
        world.object("Project", "networking"),
        world.object("Workspace", "dns"),
    );
    let create = world.hcp.inject(Fault::on("POST", CREATE).gate_before());

    apply_example(&world, "project");
    dns.wait_stalled("ReferenceNotFound");
    create.release();

    let (seen, id) = (networking.wait_ready(), id_of(&networking));
    dns.wait_ready();
    assert_eq!(seen.finalizers(), [FINALIZER]);
    assert_eq!(seen.text("/status/name"), "Networking");
    assert_eq!(world.hcp.workspace("dns").unwrap().project, id);
    assert_eq!(levels(&world, &id), ["developers=custom", "sre=admin"]);
    assert_says(&world.kubectl(&["get", "projects"]).success(), &id);
    assert_says(&world.runwarden(&["status"]).stdout, "networking");

    networking.delete();
    let waiting = networking.wait_reason("DeletionWaiting");
    assert_says(&waiting.message("Reconciling"), "holds 1 workspace.");
    assert_says(
        &world.runwarden(&["explain", "networking"]).stdout,
        "retain",
    );
    assert_eq!(world.hcp.count("DELETE", "/projects/*"), 0);
    dns.delete();
    networking.wait_gone();
    assert!(world.hcp.projects().is_empty());
}

#[test]
fn the_name_and_team_access_follow_the_spec_and_an_idle_reconcile_writes_nothing() -> Result<()> {
    let world = watchful().env("RUST_LOG", "runwarden=trace").start();
    let [_, ops, guests, owners] =
        ["sre", "ops", "guests", "owners"].map(|it| world.hcp.add_team(it));
    let everything = json!({
        "projectAccess": "update", "teamManagement": "manage", "runs": "apply", "variables": "write",
        "stateVersions": "read-outputs", "sentinelMocks": "read", "createWorkspace": true,
        "deleteWorkspace": false, "moveWorkspace": true, "lockWorkspace": false, "runTasks": true,
    });
    let teams = json!([
        {"team": {"name": "sre"}, "access": "maintain"},
        {"team": {"id": ops}, "access": "custom", "custom": everything},
    ]);
    let demo = ready(&world, soft("demo").with_spec(json!({"teamAccess": teams})));
    let id = id_of(&demo);
    let custom = json!({
        "access": "custom",
        "project-access": {"settings": "update", "teams": "manage", "variable-sets": "none"},
        "workspace-access": {
            "runs": "apply", "variables": "write", "state-versions": "read-outputs",
            "sentinel-mocks": "read", "create": true, "delete": false, "move": true,
            "locking": false, "run-tasks": true,
        },
    });
    assert_eq!(world.hcp.project_access(&id)["ops"], custom);

    world.settle();
    world.hcp.clear_requests();
    let before = world.operator_writes().len();
    world.settle();
    assert_eq!(world.operator_writes()[before..], [""; 0]);
    assert_eq!(world.hcp.traffic().writes, 0);

    world.hcp.grant_project(&id, &owners, "admin")?;
    world.hcp.grant_project(&id, &guests, "read")?;
    let renamed = json!({"data": {"type": "projects", "attributes": {"name": "by hand"}}});
    world
        .hcp
        .call("PATCH", &format!("/projects/{id}"), renamed)?;
    eventually("the changes made by hand are undone", || {
        world.hcp.projects().contains_key("demo")
            && levels(&world, &id) == ["ops=custom", "owners=admin", "sre=maintain"]
    });

    // A refused name delays no change of access.
    world.hcp.add_project("taken");
    let teams = json!([{"team": {"name": "ops"}, "access": "custom", "custom": {"runs": "plan"}}]);
    demo.patch_spec(json!({"name": "Taken", "teamAccess": teams}));
    demo.wait_stalled("NameTaken");
    assert_eq!(levels(&world, &id), ["ops=custom", "owners=admin"]);
    let ops = Json(world.hcp.project_access(&id)["ops"].clone());
    assert_eq!(ops["workspace-access"]["runs"], "plan");
    assert_eq!(ops["workspace-access"]["run-tasks"], false);

    demo.patch_spec(json!({"name": "New name"}));
    assert_eq!(demo.wait_ready().text("/status/name"), "New name");
    assert_eq!(world.hcp.projects()["New name"].id, id);
    let visible = ["Project", "Event"].map(|kind| world.tenant.list(kind));
    assert!(!format!("{visible:?}{}", world.operator.log()).contains(TOKEN));
    Ok(())
}

#[test]
fn no_access_is_removed_from_the_tokens_own_team_or_while_a_team_is_unknown() -> Result<()> {
    let world = watchful().start();
    let [robots, sre] = ["robots", "sre"].map(|name| world.hcp.add_team(name));
    let only = |team| json!({"teamAccess": [{"team": {"name": team}, "access": "admin"}]});
    let demo = ready(&world, project("demo").with_spec(only("robots")));
    let id = id_of(&demo);
    set_token(&world, &world.hcp.team_token(&robots));

    demo.patch_spec(json!({"teamAccess": [{"team": {"id": sre}, "access": "read"}]}));
    demo.wait_ready();
    assert_eq!(levels(&world, &id), ["robots=admin", "sre=read"]);

    demo.patch_spec(only("later"));
    demo.wait_stalled("ReferenceNotFound");
    assert_eq!(levels(&world, &id), ["robots=admin", "sre=read"]);
    world.hcp.add_team("later");
    demo.wait_ready();
    assert_eq!(levels(&world, &id), ["later=admin", "robots=admin"]);

    world.hcp.set_entitlement("teams", false);
    demo.wait_stalled("FeatureUnavailable");
    demo.patch_spec(json!({"teamAccess": null}));
    demo.wait_ready();
    Ok(())
}

#[test]
fn projects_and_workspaces_share_their_tokens_budget_and_lookups() {
    let limits = RateLimits {
        per_second: 15,
        ..RateLimits::default()
    };
    let builder = World::builder().hcp(|hcp| hcp.rate_limits = Some(limits));
    let builder = builder
        .flag("--tfe-rate-limit=10")
        .flag("--poll-interval=30s");
    let world = builder.stopped().start();
    world.hcp.add_team("sre");
    let teams = json!({"teamAccess": [{"team": {"name": "sre"}, "access": "read"}]});
    let projects = (0..10).map(|n| project(&format!("project-{n}")));
    let workspaces = (0..10).map(|n| workspace(&format!("workspace-{n}")));
    let all = projects.chain(workspaces);
    let all = Vec::from_iter(all.map(|it| world.apply(it.with_spec(teams.clone()))));

    world.operator.restart();

    all.iter().for_each(|object| drop(object.wait_ready()));
    // With a budget of 10 each, the two kinds would exceed the server's 15.
    assert_eq!(world.hcp.traffic().rate_limited, 0);
    assert_eq!(world.hcp.count("GET", "/organizations/acme/teams"), 1);
}
