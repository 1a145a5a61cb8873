//! The rig's own promises, on which the other tests rest.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use runwarden_tests::prelude::*;
use runwarden_tests::process::Scope;
use runwarden_tests::tools::run;

#[test]
fn a_killed_test_process_leaves_no_child_and_no_folder() -> Result<()> {
    const ROLE: &str = "RUNWARDEN_TEST_VICTIM";
    if std::env::var_os(ROLE).is_some() {
        let scope = Scope::new();
        let child = scope.spawn("sleep", Command::new("sleep").arg("600"));
        eprintln!("{} {}", child.id(), scope.dir().display());
        child.wait();
        return Ok(());
    }

    let mut victim = Command::new(std::env::current_exe()?)
        .args(["a_killed_test_process", "--nocapture"])
        .env(ROLE, "1")
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()?;
    let mut line = String::new();
    BufReader::new(victim.stderr.take().unwrap()).read_line(&mut line)?;
    let (pid, dir) = line.trim().split_once(' ').unwrap();
    let lives = || {
        let state = run(Command::new("ps").args(["-o", "stat=", "-p", pid])).stdout;
        !state.is_empty() && !state.contains('Z')
    };
    assert!(lives() && Path::new(dir).exists());

    victim.kill()?;
    victim.wait()?;

    eventually("the child is gone", || !lives());
    eventually("the folder is gone", || !Path::new(dir).exists());
    Ok(())
}

#[test]
fn a_service_account_has_only_the_rights_that_it_is_given() -> Result<()> {
    let world = World::builder().stopped().start();
    let kubeconfig = world.dir().join("default.kubeconfig");
    std::fs::write(&kubeconfig, world.tenant.kubeconfig_of("default"))?;

    let mut kubectl = world.cluster.kubectl();
    let output = run(kubectl
        .env("KUBECONFIG", kubeconfig)
        .args(["get", "secrets"]));

    assert!(output.stderr.contains("Forbidden"), "{output:?}");
    assert!(world.kubectl(&["get", "secrets"]).success().contains("tfc"));
    Ok(())
}
