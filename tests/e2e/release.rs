//! The ways in which the binary reaches users. Each builds it anew, so they run by `./dev release-check`.

use std::path::Path;
use std::process::Command;

use runwarden_tests::Builder;
use runwarden_tests::prelude::*;
use runwarden_tests::tools::{Output, isolated, outside_cargo, repo_path, run, target_dir};

use crate::common::*;

const CASE: &str =
    "policy: builtin:standard\ncases:\n  - {name: starts, step: start, expect: start}\n";

/// A command whose builds share one folder with the other checks here, and not with the tests'.
fn building(program: impl AsRef<std::ffi::OsStr>, dir: &Path) -> Command {
    let mut command = outside_cargo(program);
    command.env("CARGO_TARGET_DIR", target_dir().join("release-check"));
    command
        .env("CARGO_INCREMENTAL", "0")
        .env("CARGO_PROFILE_DEV_DEBUG", "false")
        .current_dir(dir);
    command
}

fn install(dir: &Path) -> Command {
    let mut cargo = building("cargo", dir);
    cargo.args(["install", "--debug", "--root", "."]);
    cargo
}

/// Runs a wasm policy in the operator, from creation to deletion.
fn assert_operates(builder: Builder) {
    let world = builder.start();
    world.apply(Policy::answering("go", json!({"action": "approve"})).steps(&["review"]));
    let demo = provisioned(
        &world,
        workspace("demo")
            .with_spec(json!({"deletionPolicy": "destroy"}))
            .with_policies("go"),
    );
    demo.delete();
    ends_safely(&world, &demo);
}

fn assert_installed_works(dir: &Path) -> Result<()> {
    let binary = dir.join("bin/runwarden");
    std::fs::write(dir.join("case.yaml"), CASE)?;
    let tested = run(isolated(&binary)
        .args(["policy", "test", "case.yaml"])
        .current_dir(dir));
    assert_says(&tested.success(), "1 passed");
    run(isolated(&binary)
        .args(["policy", "new", "mine"])
        .current_dir(dir))
    .success();
    assert_operates(World::builder().program(&[&binary.display().to_string()]));
    Ok(())
}

/// Has the installed binary test a policy in Rego.
fn test_rego(dir: &Path) -> Output {
    let policy = repo_path("examples/cookbook/no-provisioners");
    run(isolated(dir.join("bin/runwarden"))
        .args(["policy", "test"])
        .arg(policy))
}

#[test]
#[ignore = "builds the binary anew: ./dev release-check"]
fn the_static_binary_runs_the_operator_in_an_empty_root() {
    let dir = tempfile::tempdir().unwrap();
    let binary = dir.path().join("runwarden").display().to_string();
    run(building(repo_path("deploy/build-static.sh"), &repo_path("")).arg(&binary)).success();

    // What the image has, and the kubeconfig in place of a Pod's token.
    let enter = r#"exec bwrap --unshare-user --uid 65532 --gid 65532 --die-with-parent --chdir / \
        --ro-bind "$0" /runwarden --ro-bind "$KUBECONFIG" /kubeconfig --setenv KUBECONFIG /kubeconfig \
        --ro-bind /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt --remount-ro / /runwarden "$@""#;
    assert_operates(World::builder().program(&["sh", "-c", enter, &binary]));
}

#[test]
#[ignore = "builds the binary anew: ./dev release-check"]
fn cargo_install_from_a_git_url_gives_a_working_binary() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let url = format!("file://{}", repo_path("").display());
    run(install(dir.path()).args(["--locked", "--git", &url, "runwarden"])).success();
    test_rego(dir.path()).success();
    assert_installed_works(dir.path())
}

#[test]
#[ignore = "builds the binary anew: ./dev release-check"]
fn cargo_install_from_the_packaged_crates_gives_a_working_binary_without_rego() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let package = [
        "package",
        "--workspace",
        "--exclude=runwarden-tests",
        "--no-verify",
        "--allow-dirty",
    ];
    run(building("cargo", &repo_path("")).args(package)).success();
    let mut cargo = install(dir.path());
    for name in ["runwarden-sdk", "runwarden-policies", "runwarden"] {
        let folder = format!("{name}-{}", env!("CARGO_PKG_VERSION"));
        let packaged = target_dir().join(format!("release-check/package/{folder}.crate"));
        run(isolated("tar")
            .arg("-xzf")
            .arg(packaged)
            .current_dir(dir.path()))
        .success();
        let path = dir.path().join(folder).display().to_string();
        match name {
            "runwarden" => cargo.args(["--path", &path]),
            // They are on no registry, so say where they are.
            _ => cargo.args(["--config", &format!("patch.crates-io.{name}.path={path:?}")]),
        };
    }
    // A crate cannot hold the Rego engine, which is a crate too. Only `./dev` insists on it.
    let installed = run(cargo.env_remove("RUNWARDEN_REQUIRE_REGO"));
    assert_says(&installed.stderr, "will not run Rego policies");
    installed.success();
    let tested = test_rego(dir.path());
    assert_says(&(tested.stdout + &tested.stderr), "built without Rego");
    assert_installed_works(dir.path())
}
