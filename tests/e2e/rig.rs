//! The rig's own promises, on which the other tests rest.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use runwarden_tests::git::{GitServer, Submodule};
use runwarden_tests::prelude::*;
use runwarden_tests::process::Scope;
use runwarden_tests::tools::{isolated, run};

use crate::common::kubeconfig_file;

#[test]
fn a_killed_test_process_leaves_no_child_and_no_folder() -> Result<()> {
    const ROLE: &str = "RUNWARDEN_TEST_VICTIM";
    if std::env::var_os(ROLE).is_some() {
        let scope = Scope::new();
        let child = scope.spawn("sleep", Command::new("sleep").arg("600"));
        eprintln!("{} {}", child.id(), scope.dir().display());
        panic!("nobody killed this process: {}", child.wait());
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
fn a_service_account_has_only_the_rights_that_it_is_given() {
    let world = World::builder().stopped().start();
    let kubeconfig = kubeconfig_file(&world, "default");

    let mut kubectl = world.cluster.kubectl();
    let output = run(kubectl
        .env("KUBECONFIG", kubeconfig)
        .args(["get", "secrets"]));

    assert!(output.stderr.contains("Forbidden"), "{output:?}");
    assert!(world.kubectl(&["get", "secrets"]).success().contains("tfc"));
}

#[test]
fn git_itself_clones_the_submodules_of_a_branch_that_was_reset() -> Result<()> {
    let git = GitServer::start();
    let pages = git.repository("pages");
    let commit = &pages.commit("main", &[("index.html", "pinned")]);
    pages.commit("main", &[("index.html", "later")]);
    let absolute = pages.url();
    let submodules = [("a/near", "../pages"), ("far", &absolute)];
    let submodules = submodules.map(|(path, url)| Submodule { path, url, commit });
    let whole = git.commit_with("main", &[("main.tf", "")], &submodules);
    git.commit("main", &[("far/index.html", "withdrawn")]);
    git.reset("main", &whole);

    let scope = Scope::new();
    let clone = ["clone", "--recurse-submodules", &git.url()];
    run(isolated("git").args(clone).arg(scope.dir().join("clone"))).success();

    for Submodule { path, .. } in submodules {
        let page = scope.dir().join(format!("clone/{path}/index.html"));
        assert_eq!(std::fs::read_to_string(page)?, "pinned");
    }
    Ok(())
}

#[cfg(target_os = "linux")]
#[test]
fn each_engines_image_has_the_real_providers() {
    const MODULE: &str = r#"resource "random_id" "name" { byte_length = 4 }
resource "tls_private_key" "key" { algorithm = "ED25519" }
resource "local_file" "key" {
  filename = "/cloud/${random_id.name.hex}.pub"
  content  = tls_private_key.key.public_key_openssh
}
resource "archive_file" "key" {
  type        = "zip"
  source_file = local_file.key.filename
  output_path = "/cloud/${random_id.name.hex}.zip"
}
output "name" { value = random_id.name.hex }
"#;
    let world = World::builder().node().start();
    let stacks = ["opentofu", "terraform"].map(|engine| {
        let spec = json!({"engine": engine, "source": {"inline": {"main.tf": MODULE}}});
        world.apply(crate::stack_common::stack(engine).with_spec(spec))
    });

    for stack in stacks {
        stack.wait_ready();
        let outputs = world.object("ConfigMap", &format!("{}-outputs", stack.name()));
        let archive = format!("{}.zip", outputs.get().text("/data/name"));
        assert!(world.node().cloud().join(archive).is_file());
    }
}
