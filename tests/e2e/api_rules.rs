//! Rules of the API that are easy to miss.

use runwarden_tests::prelude::*;

use crate::common::*;

#[test]
fn a_sensitive_variable_is_replaced_when_more_than_its_value_changes() {
    let world = World::start();
    let variables = |description, value| json!({"terraformVariables": [{"name": "key", "value": value, "sensitive": true, "description": description}]});
    let demo = ready(&world, workspace("demo").with_spec(variables("old", "1")));
    let stored = || world.hcp.variable("demo", "terraform", "key").unwrap();
    let first = stored().id;

    demo.patch_spec(variables("old", "2"));
    demo.wait_ready();
    assert_eq!((stored().id, stored().text("value")), (first, "2"));

    demo.patch_spec(variables("new", "2"));
    demo.wait_ready();
    assert_eq!(
        (stored().text("description"), stored().text("value")),
        ("new", "2")
    );
}

#[test]
fn a_project_reads_the_state_only_if_the_spec_says_so() -> Result<()> {
    let world = World::start();
    let demo = ready(&world, workspace("demo"));
    let is_shared =
        || world.hcp.workspace("demo").unwrap().settings["project-remote-state"] == true;

    world
        .hcp
        .update_workspace("demo", json!({"project-remote-state": true}))?;
    eventually("the sharing is undone", || !is_shared());

    demo.patch_spec(json!({"remoteStateSharing": {"sameProject": true}}));
    eventually("the state is shared", is_shared);
    Ok(())
}

#[test]
fn a_state_with_only_data_sources_is_empty() -> Result<()> {
    let world = World::start();
    let demo = ready(&world, automatic("demo", "soft"));
    world.hcp.provision(
        "demo",
        Configuration::addresses(["data.aws_region.current"]),
    )?;

    demo.delete();

    ends_safely(&world, &demo);
    Ok(())
}

#[test]
fn a_hard_policy_failure_is_a_denial_and_is_not_retried() {
    let world = World::start();
    let demo = ready(&world, automatic("demo", "retain"));
    world
        .hcp
        .script("demo", [Script::default().hard_fail_policy()]);

    request_run(&demo, "1");

    assert_says(
        &demo.wait_stalled("RunFailed").message("Stalled"),
        "Sentinel",
    );
}

#[test]
fn a_soft_policy_failure_waits_for_a_person_in_hcp() {
    let world = World::start();
    let demo = ready(&world, automatic("demo", "retain"));
    (world.hcp).script("demo", [Script::default().soft_fail_policy()]);

    request_run(&demo, "1");

    demo.wait_reason("AwaitingOverride");
    let run = world.hcp.runs("demo").pop().unwrap();
    assert_eq!(
        (run.status, run.commands),
        (RunStatus::PolicyOverride, vec![])
    );
}

#[test]
fn a_saved_plan_that_is_applied_after_a_later_run_is_shown() -> Result<()> {
    let world = World::start();
    let demo = ready(&world, workspace("demo"));
    let saved = world.hcp.start_run(
        "demo",
        NewRun {
            save_plan: true,
            ..NewRun::apply()
        },
    )?;
    world.hcp.wait_for_run(&saved, RunStatus::PlannedAndSaved)?;
    world.hcp.script(
        "demo",
        [Script::default().fail(Phase::Plan, "Unsupported argument")],
    );
    let later = world.hcp.start_run("demo", NewRun::apply())?;
    shows_run(&demo, &later, "errored");

    world.hcp.confirm(&saved)?;

    demo.wait_text("/status/run/id", &saved);
    demo.wait_ready();
    Ok(())
}

#[test]
fn a_page_that_is_too_heavy_with_its_states_is_read_without_them() -> Result<()> {
    let world = World::start();
    let [demo, _, _] = ["demo", "two", "three"].map(|name| ready(&world, workspace(name)));
    let heavy = Fault::on("GET", "/organizations/*/workspaces").including("current_state_version");
    world.hcp.inject(heavy.always().status(504)).arrived()?;

    world
        .hcp
        .provision("demo", Configuration::resources(3).output("address", "a"))?;

    world
        .object("ConfigMap", "demo-outputs")
        .wait_text("/data/address", "a");
    demo.wait_ready();
    world.hcp.clear_requests();
    eventually("a page is read again", || {
        let mut requests = world.hcp.requests().into_iter();
        requests.any(|it| it.is("GET", "/organizations/*/workspaces") && it.status == Some(200))
    });
    Ok(())
}

#[test]
fn the_placeholder_of_an_encrypted_output_is_never_published() -> Result<()> {
    let world = World::start();
    let demo = ready(&world, workspace("demo"));
    world
        .hcp
        .update_workspace("demo", json!({"hyok-enabled": true}))?;

    let state = Configuration::resources(1).output("address", "a");
    world
        .hcp
        .provision("demo", state.sensitive_output("password", "p"))?;

    world
        .object("ConfigMap", "demo-outputs")
        .wait_text("/data/address", "a");
    demo.wait_for("says why", |seen| {
        seen.message("SensitiveOutputsPublished")
            .contains("password")
    });
    let secret = world
        .object("Secret", "demo-outputs")
        .find()?
        .unwrap_or_default();
    assert_eq!(secret.secret("password"), None);
    Ok(())
}

#[test]
fn a_token_that_is_not_an_admins_reviews_the_redacted_plan() -> Result<()> {
    let world = World::builder()
        .hcp(|hcp| hcp.quirks.redacted_plans = true)
        .start();
    let demo = ready(&world, workspace("demo"));
    let team = world.hcp.add_team("robots");
    world.hcp.grant("demo", &team, "write")?;
    set_token(&world, &world.hcp.team_token(&team));

    request_run(&demo, "1");

    demo.wait_reason("AwaitingApproval");
    assert_says(
        &world.runwarden(&["plan", "demo"]).stdout,
        "terraform_data.r2",
    );
    assert!(world.hcp.count("GET", "/plans/*/json-output-redacted") > 0);
    Ok(())
}
