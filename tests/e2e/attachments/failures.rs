//! One feature's failure is named, prunes nothing, and stops no other.

use runwarden_tests::prelude::*;

use super::stages::Catalog;
use super::{checked_twice, remote, wait_remote, watchful};
use crate::common::{assert_says, automatic, nth_run, ready, request_run, set_token};

/// Waits until a feature's own condition gives this reason, and returns its message.
#[track_caller]
fn fails(object: &Object, condition: &str, reason: &str) -> String {
    let what = format!("has {condition} false for {reason}");
    let seen = object.wait_for(&what, |seen| seen.reason(condition) == reason);
    assert_eq!(seen.condition(condition)["status"], "False");
    seen.message(condition)
}

#[test]
fn a_missing_entitlement_matters_only_to_a_spec_that_uses_it() -> Result<()> {
    let world = watchful();
    let catalog = Catalog::add_to(&world.hcp)?;
    let entitle = |on| ["teams", "run-tasks"].map(|feature| world.hcp.set_entitlement(feature, on));
    entitle(false);
    let demo = ready(&world, automatic("demo", "retain"));
    checked_twice(&world);
    let writes = world.operator_writes();
    checked_twice(&world);
    assert!(demo.get().is("Ready"));
    assert_eq!(world.operator_writes(), writes);

    demo.patch_spec(json!({
        "teamAccess": [{"team": {"id": catalog.teams[0]}, "access": "read"}],
        "runTasks": [{"name": "task-a"}],
        "runTriggers": [{"name": "other-a"}],
        "tags": ["Mixed-Case"],
    }));
    assert_says(
        &fails(&demo, "TeamAccessSynced", "FeatureUnavailable"),
        "includes teams",
    );
    assert_says(
        &fails(&demo, "RunTasksSynced", "FeatureUnavailable"),
        "includes run tasks",
    );
    demo.wait_stalled("FeatureUnavailable");
    let rest = json!({"run-triggers": ["other-a"], "tags": ["mixed-case"]});
    wait_remote(&world, "written but for those", &rest);
    request_run(&demo, "1");
    nth_run(&world, &demo, 1, RunStatus::Applied);

    // A mandatory task is different: no run may go without it.
    demo.patch_spec(json!({"runTasks": [{"name": "task-a", "enforcementLevel": "mandatory"}]}));
    request_run(&demo, "2");
    checked_twice(&world);
    assert_eq!(world.hcp.runs("demo").len(), 1);

    entitle(true);
    nth_run(&world, &demo, 2, RunStatus::Planning);
    let seen = demo.wait_ready();
    assert!(
        seen.condition("TeamAccessSynced").is_null() && seen.condition("RunTasksSynced").is_null()
    );
    assert_eq!(remote(&world)["team-access"]["team-a"]["access"], "read");
    assert_eq!(world.hcp.count("*", "/workspaces/*/relationships/tags"), 1);
    Ok(())
}

#[test]
fn nothing_is_pruned_while_a_name_or_an_id_leads_nowhere() -> Result<()> {
    let world = watchful();
    Catalog::add_to(&world.hcp)?;
    let with = |source: &str, team, key: &str| {
        workspace("demo").with_spec(json!({
            "runTriggers": [{"name": source}, {"name": "other-b"}],
            "teamAccess": [{"team": team, "access": "read"}],
            "sshKey": {"name": key},
        }))
    };
    ready(&world, with("other-a", json!({"name": "team-a"}), "key-a"));

    let demo = world.apply(with("later", json!({"id": "team-typo"}), "later"));
    assert_says(
        &fails(&demo, "RunTriggersSynced", "ReferenceNotFound"),
        "\"later\"",
    );
    assert_says(
        &fails(&demo, "SshKeySynced", "ReferenceNotFound"),
        "SSH key",
    );
    assert_says(
        &fails(&demo, "TeamAccessSynced", "FeatureUnavailable"),
        "team-typo exists",
    );
    checked_twice(&world);
    assert_eq!(world.hcp.count("DELETE", "/**"), 0);
    assert_eq!(remote(&world)["ssh-key"], "key-a");

    world.hcp.create_workspace("later")?;
    world.hcp.add_ssh_key("later");
    let found = json!({"run-triggers": ["later", "other-b"], "ssh-key": "later", "team-access": {"team-a": {}}});
    wait_remote(&world, "linked to what has come", &found);
    Ok(())
}

#[test]
fn nothing_is_pruned_from_a_listing_whose_second_page_fails() -> Result<()> {
    let world = World::start();
    let demo = ready(&world, workspace("demo"));
    for number in 0..101 {
        let team = world.hcp.add_team(&format!("team-{number}"));
        world.hcp.grant("demo", &team, "read")?;
    }
    // A 503 is not retried within a reconcile, so the next request is the first of another
    // reconcile.
    let list = || Fault::on("GET", "/team-workspaces");
    let next_try = world.hcp.inject(list().nth(3).gate_before());
    world.hcp.inject(list().nth(2).status(503));

    demo.patch_spec(json!({"teamAccess": [{"team": {"name": "team-100"}, "access": "read"}]}));
    next_try.arrived()?;
    assert_says(&fails(&demo, "TeamAccessSynced", "BackendBusy"), "503");
    assert_eq!(world.hcp.count("*", "/team-workspaces/*"), 0);

    next_try.release();
    wait_remote(&world, "pruned", &json!({"team-access": {"team-100": {}}}));
    Ok(())
}

#[test]
fn a_refused_notification_stops_no_other_and_its_url_stays_out_of_status() {
    let world = World::start();
    let dead = "https://chat.invalid/canary";
    world.hcp.set_url_answers(dead, false);
    let chat = |name, url| json!({"name": name, "type": "slack", "url": url});
    let spec = json!({"notifications": [chat("dead", dead), chat("live", "https://chat.invalid")]});
    let demo = world.apply(workspace("demo").with_spec(spec));

    let message = fails(&demo, "NotificationsSynced", "BackendRefused");
    assert_says(&message, "Cannot add dead");
    assert_says(&message, "Verification failed");
    assert!(!demo.get()["status"].to_string().contains("canary"));
    wait_remote(
        &world,
        "written but for that",
        &json!({"notifications": {"live": {}}}),
    );
}

#[test]
fn an_organization_token_is_told_to_give_an_ssh_key_by_id() {
    let world = World::start();
    let key = world.hcp.add_ssh_key("deploy");
    set_token(&world, &world.hcp.organization_token());
    let demo = world.apply(workspace("demo").with_spec(json!({"sshKey": {"name": "deploy"}})));
    let message = fails(&demo, "SshKeySynced", "FeatureUnavailable");
    assert_says(&message, "An organization token cannot: give the key's id");

    demo.patch_spec(json!({"sshKey": {"name": null, "id": key}}));
    demo.wait_ready();
    assert_eq!(remote(&world)["ssh-key"], "deploy");
}

#[test]
fn a_server_without_projects_matters_only_to_a_spec_that_names_one() {
    let older = World::builder().hcp(|options| options.older_enterprise = true);
    let world = older.start();
    for path in ["/organizations/*/projects", "/organizations/*"] {
        world
            .hcp
            .inject(Fault::on("GET", path).always().status(404));
    }
    let demo = ready(&world, workspace("demo"));

    demo.patch_spec(json!({"project": {"name": "network"}, "tags": ["a"]}));
    let seen = demo.wait_stalled("FeatureUnavailable");
    assert_says(&seen.message("Stalled"), "older Terraform Enterprise");
    assert_eq!(remote(&world)["tags"], json!(["a"]));
}

#[test]
fn a_team_token_never_removes_its_own_access() -> Result<()> {
    let world = watchful();
    let [own, other] = ["own", "other"].map(|name| world.hcp.add_team(name));
    let id = world.hcp.create_workspace("demo")?;
    world.hcp.grant("demo", &own, "admin")?;
    set_token(&world, &world.hcp.team_token(&own));
    let demo = ready(
        &world,
        workspace("demo").with_annotation("runwarden.io/adopt", &id),
    );

    world.hcp.grant("demo", &other, "read")?;
    let only_own = json!({"team-access": {"own": {"access": "admin"}}});
    wait_remote(&world, "pruned", &only_own);
    checked_twice(&world);
    wait_remote(&world, "still reachable", &only_own);
    assert!(demo.get().is("Ready"));
    Ok(())
}

#[test]
fn a_write_that_the_server_ignores_is_reported_and_not_hammered() {
    let world = World::start();
    let ignored = Fault::on("POST", "/workspaces/*/relationships/tags")
        .always()
        .status(204);
    let ignored = world.hcp.inject(ignored);
    let demo = world.apply(workspace("demo").with_spec(json!({"tags": ["a"]})));
    assert_says(
        &fails(&demo, "TagsSynced", "BackendRefused"),
        "does not keep it",
    );
    let tries = ignored.hits();
    world.settle();
    world.settle();
    assert!(ignored.hits() < tries + 5, "{} tries", ignored.hits());

    ignored.release();
    demo.wait_ready();
    assert_eq!(remote(&world)["tags"], json!(["a"]));
}
