//! How the operator's process ends.

use std::net::TcpListener;

use runwarden_tests::prelude::*;
use runwarden_tests::process::{Scope, Signal};
use runwarden_tests::tools::{isolated, runwarden_bin};

use crate::common::{assert_says, planning, runs_of, shows_run};

#[test]
fn sigterm_ends_an_operator_that_still_waits_for_the_api_server() -> Result<()> {
    let (silent, scope) = (TcpListener::bind("127.0.0.1:0")?, Scope::new());
    silent.set_nonblocking(true)?;
    let kubeconfig = json!({
        "clusters": [{"name": "a", "cluster": {"server": format!("http://{}", silent.local_addr()?)}}],
        "contexts": [{"name": "a", "context": {"cluster": "a"}}],
        "current-context": "a",
    });
    let file = scope.dir().join("kubeconfig");
    std::fs::write(&file, kubeconfig.to_string())?;
    let mut command = isolated(runwarden_bin());
    command.args(["operator", "--http-addr=127.0.0.1:0"]);
    let operator = scope.spawn("operator", command.env("KUBECONFIG", file));
    let _request = eventually("it calls the server", || silent.accept().ok());

    operator.allow_exit();
    operator.signal(Signal::TERM);

    assert_eq!(operator.wait().code(), Some(0));
    Ok(())
}

#[test]
fn a_lost_lease_is_logged_as_json() {
    let builder = World::builder().flag("--log-format=json");
    let world = builder.flag("--lease-duration=6s").start();
    let operator = world.operator.process();
    operator.allow_exit();
    eventually("it leads", || operator.log().contains("\"leading\""));

    let taken = json!({"holderIdentity": "another", "leaseDurationSeconds": 3600});
    world
        .platform
        .object("Lease", "runwarden")
        .patch_spec(taken);

    assert_eq!(operator.wait().code(), Some(2));
    let log = operator.log();
    assert_says(&log, "lost the Lease");
    for line in log.lines() {
        assert!(serde_json::from_str::<Json>(line).is_ok(), "{line}");
    }
}

#[test]
fn sigterm_lets_a_request_in_flight_be_recorded_and_exits_with_0() {
    let world = World::start();
    let create = world
        .hcp
        .inject(Fault::on("POST", "/organizations/*/workspaces").gate_after());
    let demo = world.apply(workspace("demo"));
    eventually("the workspace has been made", || create.hits() > 0);
    let operator = world.operator.process();
    operator.allow_exit();

    operator.signal(Signal::TERM);
    eventually("it is shutting down", || {
        operator.log().contains("stopping")
    });
    create.release();

    assert_eq!(operator.wait().code(), Some(0));
    assert_eq!(
        demo.get()["status"]["workspaceID"],
        world.hcp.workspaces()[0].id
    );
}

#[test]
fn a_run_outlives_a_clean_shutdown_and_is_picked_up_again() -> Result<()> {
    let world = World::start();
    let (demo, run) = planning(&world);

    assert_eq!(world.operator.terminate().code(), Some(0));
    world.hcp.release_run(&run.id)?;
    world.operator.restart();

    shows_run(&demo, &run.id, "applied");
    assert_eq!(runs_of(&world, &demo).len(), 1);
    Ok(())
}
