//! What hangs on a workspace: each field's life, failures that stay local, and adoption.

mod adoption;
mod failures;
mod organization_listing;
mod stages;
mod upstream;
mod variables;

use runwarden_tests::prelude::*;
use serde_json::Value;

use self::stages::{Catalog, stages};
use crate::common::{assert_says, ready};

/// A world whose operator checks for outside edits all the time.
fn watchful() -> World {
    World::builder()
        .flag("--workspace-sync-period=300ms")
        .start()
}

/// Waits until two whole periodic checks have passed. Each ends with team access.
#[track_caller]
fn checked_twice(world: &World) {
    let checks = || world.hcp.count("GET", "/team-workspaces");
    let before = checks();
    eventually("two more periodic checks", || checks() >= before + 3);
}

/// The remote state of the workspace `demo`.
#[track_caller]
fn remote(world: &World) -> Json {
    Json(world.hcp.snapshot("demo").expect("the workspace exists"))
}

/// Waits until the workspace `demo` shows these parts. Of a record, only the given attributes count.
#[track_caller]
fn wait_remote(world: &World, what: &str, parts: &Value) {
    eventually(&format!("the workspace is {what}"), || {
        let remote = remote(world);
        for (part, expected) in parts.as_object().into_iter().flatten() {
            let found = &remote[part];
            anyhow::ensure!(shows(found, expected), "{part}: {found}, not {expected}");
        }
        Ok(())
    });
}

fn shows(found: &Value, expected: &Value) -> bool {
    let (Some(found), Some(expected)) = (found.as_object(), expected.as_object()) else {
        return found == expected;
    };
    let has = |(name, attributes): (&String, &Value)| {
        let mut attributes = attributes.as_object().into_iter().flatten();
        let record = found.get(name);
        record.is_some_and(|record| attributes.all(|(key, value)| record[key] == *value))
    };
    found.len() == expected.len() && expected.iter().all(has)
}

#[test]
fn every_field_is_created_changed_repaired_and_removed_and_then_nothing_is_written() -> Result<()> {
    let world = watchful();
    let catalog = Catalog::add_to(&world.hcp)?;
    for stage in stages(&catalog) {
        let demo = ready(&world, stage.manifest.clone());
        (stage.by_hand)(&world.hcp, &catalog)?;
        wait_remote(&world, stage.name, &stage.remote);

        checked_twice(&world);
        demo.wait_ready();
        let writes = || (world.hcp.writes().len(), world.operator_writes());
        let settled = writes();
        checked_twice(&world);
        assert_eq!(writes(), settled, "once {}", stage.name);
    }
    assert!(world.hcp.runs("demo").is_empty());
    let status = world.object("Workspace", "demo").get();
    for field in [
        "variables",
        "variableSet",
        "notifications",
        "sshKeyID",
        "synced",
    ] {
        assert_eq!(status["status"][field], Value::Null, "{field}");
    }
    Ok(())
}

#[test]
fn a_new_workspace_needs_no_listing_and_neither_does_a_restart() -> Result<()> {
    let world = World::start();
    let catalog = Catalog::add_to(&world.hcp)?;
    let [created, ..] = stages(&catalog);
    let demo = ready(&world, created.manifest);
    wait_remote(&world, created.name, &created.remote);
    let seen = demo.wait_text("/status/sshKeyID", &catalog.keys[0]);
    assert_eq!(
        seen["status"]["variableSet"],
        json!([{"id": catalog.sets[0], "name": "set-a"}])
    );
    let password = world.hcp.variable("demo", "env", "PASSWORD").unwrap();
    let receipt = &seen.items("/status/variables")[0];
    assert_eq!(
        ["/name", "/category", "/id", "/versionID"].map(|field| receipt.text(field)),
        ["PASSWORD", "env", &password.id, password.text("version-id")]
    );

    world.settle();
    let writes = (world.hcp.writes().len(), world.operator_writes());
    world.operator.restart();
    world.settle();
    assert_eq!((world.hcp.writes().len(), world.operator_writes()), writes);
    for list in [
        "/team-workspaces",
        "/workspaces/*/vars",
        "/workspaces/*/varsets",
        "/workspaces/*/tasks",
        "/workspaces/*/run-triggers",
        "/workspaces/*/notification-configurations",
        "/workspaces/*/relationships/*",
    ] {
        assert_eq!(world.hcp.count("GET", list), 0, "{list}");
    }
    Ok(())
}

#[test]
fn a_periodic_check_that_hangs_holds_no_worker() -> Result<()> {
    let world = World::builder()
        .flag("--workspace-sync-period=300ms")
        .flag("--tfe-request-timeout=10m")
        .flag("--workers=1")
        .start();
    let demo = ready(&world, workspace("demo"));
    let hang = Fault::on("GET", "/workspaces/*/vars").gate_before();
    world.hcp.inject(hang).arrived()?;

    let run = world.hcp.start_run("demo", NewRun::apply())?;
    demo.wait_text("/status/runStatus/id", &run);
    Ok(())
}

#[test]
fn periodic_checks_stretch_rather_than_take_the_whole_budget() {
    let builder = World::builder().hcp(|options| options.rate_limits = None);
    let world = builder.flag("--workspace-sync-period=100ms").start();
    let began = std::time::Instant::now();
    let fleet: Vec<_> = (0..8)
        .map(|number| world.apply(workspace(&format!("w{number}"))))
        .collect();
    for one in fleet {
        let vars = format!(
            "/workspaces/{}/vars",
            one.wait_ready().text("/status/workspaceID")
        );
        eventually("it has been checked twice", || {
            world.hcp.count("GET", &vars) >= 2
        });
    }
    let listings =
        world.hcp.count("GET", "/workspaces/*/*") + world.hcp.count("GET", "/team-workspaces");
    let allowed = 3.0 + 12.0 * began.elapsed().as_secs_f64();
    assert!(listings as f64 <= allowed, "{listings} of {allowed}");
}

#[test]
fn objects_share_their_lookups_and_a_missing_project_is_waited_for() {
    let world = World::builder()
        .flag("--poll-interval=5s")
        .stopped()
        .start();
    let in_project =
        |name, project| workspace(name).with_spec(json!({"project": {"name": project}}));
    world.hcp.add_project("shared");
    let fleet = ["a", "b", "c", "d"].map(|name| world.apply(in_project(name, "shared")));
    world.operator.restart();
    fleet.iter().for_each(|one| drop(one.wait_ready()));
    let lookups = world.hcp.count("GET", "/organizations/acme/projects");
    assert!(lookups < fleet.len(), "{lookups} lookups");

    let demo = world.apply(in_project("demo", "later"));
    let seen = demo.wait_stalled("ReferenceNotFound");
    assert_says(&seen.message("Stalled"), "project: ");
    assert!(world.hcp.workspace("demo").is_none());
    world.hcp.add_project("later");
    demo.wait_ready();
    assert_eq!(remote(&world)["project"], "later");
}
