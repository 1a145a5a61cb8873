//! Reaching HCP Terraform: tokens, older servers, proxies and TLS.

use k8s_openapi::ByteString;
use runwarden_tests::hcp::Hcp;
use runwarden_tests::prelude::*;

use crate::common::*;

fn as_windows_saves(text: &str) -> String {
    format!("\u{feff}{}\n", text.trim()).replace('\n', "\r\n")
}

#[test]
fn a_token_from_a_file_saved_on_windows_works() {
    let world = World::start();
    set_token(&world, &as_windows_saves(&world.hcp.owner_token()));

    ready(&world, workspace("demo"));
}

#[test]
fn an_organization_token_manages_the_workspace_and_says_that_it_cannot_run() {
    let world = World::start();
    set_token(&world, &world.hcp.organization_token());
    let demo = ready(&world, automatic("demo", "retain"));

    request_run(&demo, "1");

    assert_says(
        &demo.wait_stalled("BackendRefused").message("Stalled"),
        "an organization token cannot",
    );
    set_token(&world, &world.hcp.owner_token());
    nth_run(&world, &demo, 1, RunStatus::Applied);
}

#[test]
fn an_older_server_destroys_and_then_deletes_under_the_lock() {
    let world = World::builder()
        .hcp(|hcp| hcp.older_enterprise = true)
        .start();
    let demo = provisioned(&world, automatic("demo", "destroy"));

    demo.delete();

    demo.wait_gone();
    let (deleted, _) = world.hcp.erased().remove(0);
    assert!(deleted.resources == 0 && deleted.lock.is_some());
}

#[test]
fn upstreams_flags_and_variables_are_accepted() {
    let builder = World::builder()
        .env("TF_LOG_OPERATOR", "debug")
        .env("TFC_TLS_SKIP_VERIFY", "false");
    let flags = [
        "--workspace-workers=2",
        "--workspace-sync-period=5m0s",
        "--sync-period=1h",
        "--module-workers=1",
    ];
    let world = flags
        .into_iter()
        .fold(builder, |builder, flag| builder.flag(flag))
        .start();

    ready(&world, workspace("demo"));

    assert_says(&world.operator.log(), "--workspace-workers is ignored");
    assert_says(&world.operator.log(), "HCP request");
}

#[test]
fn requests_go_through_the_proxy_that_the_environment_names() -> Result<()> {
    // A stand-in answers a proxy request as if it were addressed to itself.
    let proxy = Hcp::start()?;
    let world = World::builder().env("HTTP_PROXY", proxy.address()).start();

    ready(&world, workspace("demo"));

    assert_eq!(
        (proxy.workspace_count(), world.hcp.traffic().requests),
        (1, 0)
    );
    Ok(())
}

/// The world's API server stands in for a server with a private authority: it answers 401 to any
/// HCP token, which shows that the handshake succeeded.
#[test]
fn a_private_authority_is_trusted_only_when_asked() -> Result<()> {
    let world = World::builder().stopped().start();
    let kubeconfig = Json::from_yaml(&world.cluster.admin_kubeconfig("default")).remove(0);
    let server = &kubeconfig["clusters"][0]["cluster"];
    let authority: ByteString =
        serde_json::from_value(server["certificate-authority-data"].clone())?;
    let file = world.dir().join("authority.pem");
    std::fs::write(&file, as_windows_saves(str::from_utf8(&authority.0)?))?;
    let address = format!("--tfe-address={}", server["server"].as_str().unwrap());

    for (name, flag, expected) in [
        ("plain", "--tfe-rate-limit=5".to_owned(), "certificate"),
        (
            "trusting",
            format!("--tfe-ca-file={}", file.display()),
            "HTTP 401",
        ),
        ("careless", "--tfe-skip-tls-verify".to_owned(), "HTTP 401"),
    ] {
        let object = world.apply(workspace(name));
        let operator = world.add_operator(&[&address, &flag, "--leader-elect=false"]);
        object.wait_for(&format!("says {expected}"), |seen| {
            seen.message("Ready").contains(expected)
        });
        operator.kill();
    }
    Ok(())
}
