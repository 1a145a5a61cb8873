//! A run uses the code that the spec names, although HCP takes a while to fetch it.

use runwarden_tests::prelude::*;
use serde_json::Value;

use crate::common::*;

fn waits_for_new_code(change: Value, server_says_whence: bool) -> Result<()> {
    let builder =
        World::builder().hcp(|hcp| hcp.quirks.no_ingress_attributes = !server_says_whence);
    let world = builder.start();
    let vcs = json!({"oAuthTokenID": "ot-1", "repository": "acme/net", "branch": "old"});
    let demo = ready(
        &world,
        automatic("demo", "retain").with_spec(json!({"versionControl": vcs})),
    );

    demo.patch(json!({
        "metadata": {"annotations": {"runwarden.io/run": "1"}},
        "spec": {"versionControl": change},
    }));

    let waits = |seen: &Json| seen.message("Ready").contains("configuration version");
    demo.wait_for("waits for the new code", waits);
    world.operator.restart();
    world.settle();
    assert!(world.hcp.runs("demo").is_empty());
    world.hcp.upload("demo", Configuration::resources(1))?;
    let run = nth_run(&world, &demo, 1, RunStatus::Applied);
    assert_eq!(run.changes.len(), 1);
    assert_eq!(run.named_configuration, Some(run.configuration_version));
    Ok(())
}

variants! {
    a_run_waits_for_a_new_branch: waits_for_new_code(json!({"branch": "new"}), true);
    a_run_waits_for_the_default_branch: waits_for_new_code(json!({"branch": null}), true);
    a_run_waits_for_a_new_repository: waits_for_new_code(json!({"repository": "acme/other"}), true);
    a_run_waits_for_an_upload_once_the_repository_is_disconnected: waits_for_new_code(Value::Null, true);
    a_run_waits_on_a_server_that_names_no_branch: waits_for_new_code(json!({"branch": "new"}), false);
}

#[test]
fn a_new_working_directory_is_written_first_and_needs_no_new_version() {
    let world = World::start();
    let vcs = json!({"oAuthTokenID": "ot-1", "repository": "acme/net"});
    let demo = ready(
        &world,
        automatic("demo", "retain").with_spec(json!({"versionControl": vcs})),
    );
    world.hcp.clear_requests();

    demo.patch(json!({
        "metadata": {"annotations": {"runwarden.io/run": "1"}},
        "spec": {"workingDirectory": "envs/prod"},
    }));

    assert!(
        nth_run(&world, &demo, 1, RunStatus::Applied)
            .named_configuration
            .is_some()
    );
    assert!(world.hcp.writes()[0].is("PATCH", "/workspaces/*"));
}
