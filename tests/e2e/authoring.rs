//! The commands with which a policy's author evaluates, packs and inspects a module.

use std::fs;
use std::path::Path;

use runwarden_tests::prelude::*;
use runwarden_tests::tools::{
    Output, guest_builder, isolated, repo_path, run, run_with_input, runwarden_bin,
};

use crate::common::PATIENT_RETRY;

const THROTTLED: &str = "{step: retry, runs: {attempts: 2, tracked: {error: {class: throttled}}}}";

/// Runs `runwarden policy` in `dir`, with `input` on its standard input.
pub fn policy(dir: &Path, args: &[&str], input: &str) -> Output {
    let mut command = guest_builder(runwarden_bin());
    run_with_input(command.arg("policy").args(args).current_dir(dir), input)
}

#[track_caller]
fn assert_fails(output: &Output, code: i32, message: &str) {
    assert_eq!(output.code, Some(code), "{output:?}");
    assert!(output.stderr.contains(message), "{output:?}");
    assert_eq!(output.stdout, "");
}

/// Writes a module that answers `pass`, padded with so many KiB that gzip cannot shrink.
fn write_padded_module(path: &Path, kib: usize) {
    let mut random = fastrand::Rng::with_seed(1);
    let noise = (0..kib << 10).map(|_| format!("\\{:02x}", random.u8(..)));
    let noise = String::from_iter(noise);
    let text = format!(
        r#"(module
          (import "wasi_snapshot_preview1" "fd_write" (func $w (param i32 i32 i32 i32) (result i32)))
          (memory (export "memory") 1)
          (data (i32.const 0) "\08\00\00\00\11\00\00\00{{\"action\":\"pass\"}}")
          (func (export "_start")
            (drop (call $w (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 64))))
          (@custom "padding" "{noise}"))"#
    );
    fs::write(path, wat::parse_str(text).unwrap()).unwrap();
}

#[test]
fn a_packed_project_answers_and_inspects_as_the_project_does() -> Result<()> {
    let (project, dir) = (repo_path(PATIENT_RETRY), tempfile::tempdir()?);
    let packed = policy(&project, &["pack"], "").success();
    fs::write(dir.path().join("packed.yaml"), packed)?;

    let expected = "{\"action\":\"retry\",\"after\":\"2m\",\"reason\":\"throttled\"}\n";
    assert_eq!(policy(&project, &["eval"], THROTTLED).success(), expected);
    let answer = policy(dir.path(), &["eval", "packed.yaml"], THROTTLED);
    assert_eq!(answer.success(), expected);

    let report = policy(&project, &["inspect"], "").success();
    assert!(report.contains("Imports:  fd_read, fd_write\n"), "{report}");
    let of_manifest = policy(dir.path(), &["inspect", "packed.yaml"], "");
    assert_eq!(of_manifest.success(), report);
    Ok(())
}

#[test]
fn pack_says_exactly_when_the_api_server_needs_server_side_apply() -> Result<()> {
    let world = World::builder().stopped().start();
    let manifest = world.dir().join("manifest.yaml");
    let apply = |flags: &[&str]| {
        let args = [&["apply", "-f", manifest.to_str().unwrap()], flags].concat();
        world.kubectl(&args)
    };
    let pack = |kib: usize| {
        let file = format!("padded-{kib}.wasm");
        write_padded_module(&world.dir().join(&file), kib);
        let output = policy(world.dir(), &["pack", &file], "");
        fs::write(&manifest, &output.stdout).unwrap();
        output
    };

    let small = pack(190);
    assert!(small.stdout.contains("policy.wasm:") && small.stderr.is_empty());
    apply(&[]).success();

    for kib in [193, 1020] {
        let large = pack(kib);
        assert!(large.stdout.contains("policy.wasm.gz:"));
        assert!(large.stderr.contains("kubectl apply --server-side"));
        assert_ne!(apply(&[]).code, Some(0));
        apply(&["--server-side"]).success();
    }

    assert_fails(&pack(1025), 2, "a ConfigMap holds 1 MiB");
    Ok(())
}

#[test]
fn pack_refuses_settings_that_the_policy_rejects_and_a_mistyped_key() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let project = repo_path(PATIENT_RETRY);
    let pack = |module: &str, config: &str| {
        fs::write(dir.path().join("mine.yaml"), config).unwrap();
        policy(dir.path(), &["pack", module, "--config", "mine.yaml"], "")
    };

    let rejected = pack(
        project.to_str().unwrap(),
        "settings: {limit: 1, delay: soon}",
    );
    assert_fails(&rejected, 2, "`soon` is not a duration");
    let mistyped = pack("builtin:standard", "\nstep: [retry]");
    let message = "mine.yaml:2:1: unknown key `step`; did you mean `steps`?";
    assert_fails(&mistyped, 2, message);
    let packed = pack("builtin:standard", "{mode: shadow}").success();
    assert!(packed.contains("builtin: standard") && packed.contains("mode: shadow"));
    Ok(())
}

#[test]
fn eval_exits_with_1_for_a_fault_and_2_for_bad_input() {
    let project = repo_path(PATIENT_RETRY);
    let eval = |args: &[&str], input| policy(&project, &[&["eval"], args].concat(), input);

    let starved = eval(&["--policy-fuel=99", "--policy-fuel-per-byte=0"], THROTTLED);
    assert_fails(&starved, 1, "used up its 99 units of fuel");
    assert_fails(
        &eval(&["builtin:standard"], "{}"),
        2,
        "`step` must be one of",
    );
    assert_fails(&eval(&["builtin:standard"], "{"), 2, "standard input:1:");
    assert_fails(
        &eval(&["nowhere.wasm"], THROTTLED),
        2,
        "cannot read nowhere.wasm",
    );
}

#[cfg(target_os = "linux")]
#[test]
fn eval_works_where_address_space_is_limited() -> Result<()> {
    let dir = tempfile::tempdir()?;
    write_padded_module(&dir.path().join("p.wasm"), 0);
    let mut shell = isolated("bash");
    shell.args(["-c", r#"ulimit -v 2000000 && exec "$0" policy eval p.wasm"#]);
    let output = run_with_input(shell.arg(runwarden_bin()).current_dir(&dir), THROTTLED);
    assert_eq!(output.success(), "{\"action\":\"pass\"}\n");
    Ok(())
}

#[test]
fn a_new_project_is_tidy_and_small_and_its_panics_reach_the_author() -> Result<()> {
    let dir = tempfile::tempdir()?;
    policy(dir.path(), &["new", "fresh"], "").success();
    let project = dir.path().join("fresh");
    let cargo = |args: &[&str]| run(guest_builder("cargo").args(args).current_dir(&project));
    cargo(&["fmt", "--check"]).success();

    let built = policy(&project, &["build"], "");
    assert!(!built.stderr.contains("warning"), "{}", built.stderr);
    let size = fs::metadata(built.success().trim())?.len();
    assert!(size < 190 << 10, "the module has {size} bytes");

    let source = project.join("src/lib.rs");
    let panics = r#"_ => panic!("no plan for attempt {attempts}"),"#;
    let text = fs::read_to_string(&source)?.replace("_ => Retry::pass(),", panics);
    fs::write(source, text)?;
    let output = policy(&project, &["eval"], "{step: retry, runs: {attempts: 7}}");
    assert_fails(&output, 1, "policy fresh trapped: panicked at src/lib.rs:");
    assert!(output.stderr.ends_with(": no plan for attempt 7\n"));
    Ok(())
}

#[test]
fn new_overwrites_nothing_and_refuses_a_name_that_kubernetes_would() -> Result<()> {
    let dir = tempfile::tempdir()?;
    fs::create_dir_all(dir.path().join("taken/src"))?;
    let new = |name| policy(dir.path(), &["new", name], "");

    assert_fails(&new("taken"), 2, "already exists");
    assert_fails(&new("My_Policy"), 2, "cannot name a policy");
    assert_fails(
        &policy(dir.path(), &["build"], ""),
        2,
        "not a policy project",
    );
    assert_eq!(fs::read_dir(&dir)?.count(), 1);
    Ok(())
}

#[cfg(unix)]
#[test]
fn a_missing_wasm_target_gets_the_command_to_type() -> Result<()> {
    use std::os::unix::fs::PermissionsExt;

    // The real compiler, with a sysroot that has no targets.
    let dir = tempfile::tempdir()?;
    let rustc = dir.path().join("rustc");
    let script = format!(
        "#!/bin/sh\nexec rustc --sysroot '{}' \"$@\"\n",
        dir.path().display()
    );
    fs::write(&rustc, script)?;
    fs::set_permissions(&rustc, fs::Permissions::from_mode(0o755))?;

    let mut command = guest_builder(runwarden_bin());
    command.args(["policy", "build"]).env("RUSTC", rustc);
    let output = run(command.current_dir(repo_path(PATIENT_RETRY)));
    assert_fails(&output, 2, "rustup target add wasm32-unknown-unknown");
    Ok(())
}
