//! `runwarden check`.

use runwarden_tests::hcp::{Quirks, TOKEN};
use runwarden_tests::prelude::*;
use runwarden_tests::tools::run;
use runwarden_tests::{agent_pool, module};

use crate::common::*;

/// Each finding of `check -o json` as `verdict subject: message`.
#[track_caller]
fn findings(world: &World, code: i32) -> String {
    let output = world.runwarden(&["check", "-o", "json"]);
    assert_eq!(
        output.code,
        Some(code),
        "{}{}",
        output.stdout,
        output.stderr
    );
    let lines = output.stdout.lines().map(|line| {
        let it = Json(serde_json::from_str(line).unwrap());
        let subject = it.text("/subject");
        format!(
            "{} {subject}: {}\n",
            it.text("/verdict"),
            it.text("/message")
        )
    });
    String::from_iter(lines).replace(world.tenant.name(), "team")
}

/// An object as HashiCorp's operator leaves it.
fn inherited(world: &World, manifest: Json, status: serde_json::Value) -> Object {
    let finalizer = format!(
        "{}.app.terraform.io/finalizer",
        manifest.text("/kind").to_lowercase()
    );
    let object = world.apply(manifest.with(json!({"metadata": {"finalizers": [finalizer]}})));
    object.patch_status(Json(status).with(json!({"observedGeneration": 1})).0);
    object
}

#[test]
fn before_a_migration_it_says_what_a_takeover_would_do_and_changes_nothing() -> Result<()> {
    let world = World::builder().stopped().start();
    let in_use = |name| {
        let id = world.hcp.create_workspace(name).unwrap();
        world
            .hcp
            .provision(name, Configuration::resources(3))
            .unwrap();
        json!({"workspaceID": id})
    };
    inherited(&world, workspace("settled"), in_use("settled"));
    let twice = in_use("edited");
    inherited(&world, automatic("edited", "retain"), twice.clone());
    inherited(
        &world,
        workspace("copy").with_spec(json!({"name": "edited"})),
        twice,
    );
    inherited(&world, automatic("stuck", "destroy"), in_use("stuck")).delete();
    inherited(
        &world,
        module("net").with_spec(json!({"destroyOnDeletion": true})),
        Json(in_use("net"))
            .with(json!({"configurationVersion": {"id": "cv-1", "status": "uploaded"}}))
            .0,
    )
    .delete();
    let pool = world.hcp.add_agent_pool("pool");
    let tokens = json!([{"name": "agents", "id": world.hcp.add_agent_token(&pool, "agents")?}]);
    inherited(
        &world,
        agent_pool("pool"),
        json!({"agentPoolID": pool, "agentTokens": tokens}),
    );
    let stored =
        || ["Workspace", "Module", "AgentPool", "Secret"].map(|kind| world.tenant.list(kind));
    let before = stored();

    let found = findings(&world, 0);

    for finding in [
        "pass Kubernetes: It is v1.",
        "pass CRD modules.app.terraform.io: It has every field",
        "pass Secret team/tfc, key token: It can read organization acme, for 6 objects.",
        "pass acme: safe-delete",
        "pass workspace/settled in team: A takeover starts no run",
        "warn workspace/copy in team: workspace/edited in team manages the same thing",
        "AlreadyOwned. These settings differ from the spec, and are changed: auto-apply.",
        "warn workspace/stuck in team: Its deletion will now finish. A run destroys 3 resources, and",
        "warn module/net in team: Its deletion will now finish. A run destroys 3 resources. The workspace stays.",
        "warn agentpool/pool in team: These tokens are revoked or missing from its Secret, and are replaced: agents.",
    ] {
        assert_says(&found, finding);
    }
    assert!(stored() == before && world.hcp.traffic().writes == 0 && !found.contains(TOKEN));
    Ok(())
}

#[test]
fn it_fails_for_each_token_that_cannot_work_and_names_what_a_server_lacks() -> Result<()> {
    let world = World::builder()
        .hcp(|hcp| hcp.quirks = Quirks::SPARSE)
        .start();
    ready(&world, workspace("good"));
    let using = |secret| json!({"token": {"secretKeyRef": {"name": secret}}});
    world.apply(secret("stale", &[("token", "revoked")]));
    world.apply(secret(
        "wide",
        &[("token", &world.hcp.organization_token())],
    ));
    for secret in ["stale", "wide", "absent"] {
        world.apply(module(secret).with_spec(using(secret)));
    }
    world.apply(module("typo").with_spec(json!({"organization": "acne"})));

    let found = findings(&world, 1);

    for finding in [
        "fail Secret team/absent, key token: It does not exist.",
        "fail Secret team/stale, key token: The server rejects the token",
        "fail Secret team/wide, key token: It is an organization token",
        "fail Secret team/tfc, key token: It sees no organization acne.",
        "warn acme: safe-delete: It is not offered",
        "warn acme: run listing: It is not offered",
        "pass workspace/good in team: Runwarden serves it. Settled",
    ] {
        assert_says(&found, finding);
    }
    assert_says(&exits(1, world.runwarden(&["check"])), "4 checks failed");
    Ok(())
}

#[test]
fn a_token_goes_to_no_server_that_was_not_named() -> Result<()> {
    let world = World::builder().stopped().start();
    world.apply(workspace("demo"));
    // Whatever left for the default server would have to pass through here.
    let proxy = std::net::TcpListener::bind("127.0.0.1:0")?;
    proxy.set_nonblocking(true)?;
    let mut command = world.runwarden_command();
    command
        .env_remove("TFE_ADDRESS")
        .env("NO_PROXY", "127.0.0.1");
    command.env("HTTPS_PROXY", format!("http://{}", proxy.local_addr()?));

    let printed = exits(0, run(command.arg("check")));

    assert_says(&printed, "It was sent nowhere. Say which server");
    assert!(proxy.accept().is_err());
    Ok(())
}
