//! Reaching HCP Terraform: tokens, older servers, proxies and TLS, and what a fleet costs in requests.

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
    world.apply(secret(
        "tfc",
        &[("token", &as_windows_saves(&world.hcp.owner_token()))],
    ));

    ready(&world, workspace("demo"));
}

#[test]
fn an_organization_token_manages_the_workspace_and_says_that_it_cannot_run() {
    let world = World::start();
    world.apply(secret("tfc", &[("token", &world.hcp.organization_token())]));
    let demo = ready(&world, automatic("demo", "retain"));

    request_run(&demo, "1");

    assert_says(
        &demo.wait_stalled("BackendRefused").message("Stalled"),
        "an organization token cannot",
    );
    world.apply(secret("tfc", &[("token", &world.hcp.owner_token())]));
    nth_run(&world, &demo, 1, RunStatus::Applied);
}

#[test]
fn an_older_server_destroys_and_then_deletes_under_the_lock() {
    let world = World::builder()
        .hcp(|hcp| hcp.older_enterprise = true)
        .start();
    let demo = provisioned(&world, automatic("demo", "destroy"));
    demo.wait_for("counts its resources", |seen| {
        seen["status"]["resources"] == 3
    });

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

#[test]
fn a_fleet_is_polled_by_the_page_and_following_its_runs_costs_nothing_more() -> Result<()> {
    let world = World::start();
    for n in 0..150 {
        world.hcp.create_workspace(&format!("unmanaged-{n}"))?;
    }
    let fleet: Vec<_> = (0..8)
        .map(|n| world.apply(workspace(&format!("w{n}"))))
        .collect();
    fleet.iter().for_each(|object| drop(object.wait_ready()));
    world.settle();
    world.hcp.clear_requests();

    for object in &fleet {
        world
            .hcp
            .script(object.name(), [Script::default().hold(Phase::Plan)]);
        let run = world.hcp.start_run(object.name(), NewRun::apply())?;
        shows_run(object, &run, "planning");
    }

    let requests = world.hcp.requests();
    assert!(requests.iter().any(|request| {
        request
            .query
            .get("page[number]")
            .is_some_and(|page| page == "2")
    }));
    assert!(
        !requests
            .iter()
            .any(|request| request.path.contains("/runs")),
        "{requests:?}"
    );
    assert_eq!(world.hcp.traffic().rate_limited, 0);
    Ok(())
}

#[test]
fn a_deletion_that_goes_well_makes_three_writes_and_lists_no_runs() {
    let world = World::start();
    let demo = provisioned(&world, automatic("demo", "destroy"));
    world.hcp.clear_requests();

    demo.delete();

    ends_safely(&world, &demo);
    let traffic = world.hcp.traffic();
    assert_eq!(
        (traffic.writes, traffic.run_lists, traffic.leaked_tokens),
        (3, 0, 0)
    );
    assert_eq!(
        world
            .hcp
            .count("GET", "/workspaces/*/current-state-version"),
        0
    );
}

#[test]
fn deletions_that_queue_together_share_the_polls() -> Result<()> {
    let builder = World::builder().flag("--poll-interval=3s");
    let world = builder.flag("--workers=1").start();
    let fleet: Vec<_> = (0..10)
        .map(|n| ready(&world, automatic(&format!("w{n}"), "destroy")))
        .collect();
    // Two stay, so that a listing is always cheaper than reads by id.
    let doomed = &fleet[2..];
    for object in doomed {
        (world.hcp).provision(object.name(), Configuration::resources(1))?;
    }
    for object in doomed {
        object.wait_for("has a resource", |seen| seen["status"]["resources"] == 1);
    }
    let first_run = world.hcp.inject(Fault::on("POST", "/runs").gate_before());

    doomed.iter().for_each(Object::delete);
    first_run.arrived()?;
    world.hcp.clear_requests();
    eventually("a whole poll has followed", || {
        world.hcp.count("GET", "/organizations/acme/workspaces") >= 2
    });
    first_run.release();

    doomed.iter().for_each(Object::wait_gone);
    assert_eq!(world.hcp.workspace_count(), 2);
    let reads = world.hcp.count("GET", "/workspaces/*");
    assert!(reads < doomed.len() / 2, "{reads} reads by id");
    Ok(())
}
