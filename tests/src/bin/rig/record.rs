//! `./dev record`: runs a release against a set of objects, and saves what it stored.

use std::path::Path;

use anyhow::ensure;
use runwarden_tests::confined;
use runwarden_tests::prelude::*;
use runwarden_tests::recording::{FIXTURES, Stage};
use runwarden_tests::tools::repo_path;

pub fn run(name: &str, module: &Path) -> Result<()> {
    if !confined::is_inside() {
        let status = confined::this_program()
            .args(std::env::args_os().skip(1))
            .status()?;
        ensure!(status.success(), "nothing was recorded");
        return Ok(());
    }
    let stage = Stage::start()?;
    let world = &stage.world;
    stage
        .git
        .commit_folder("main", repo_path(FIXTURES).join("repository"), &[]);
    std::fs::write(
        world.node().cloud().join("refusal"),
        "AccessDenied: not authorized\n",
    )?;
    let patient = Policy::wasm("patient-retry", std::fs::read(module)?).gzipped();
    world.apply(
        patient
            .steps(&["retry"])
            .settings(json!({"limit": 3, "delay": "1s"})),
    );
    world
        .platform
        .apply(Policy::builtin("protection", "deletion-protection"));
    for manifest in Json::from_file(&format!("{FIXTURES}/manifests.yaml")) {
        world.apply(manifest);
    }

    world.operator.restart();

    for (kind, name) in [("Stack", "network"), ("Stack", "app"), ("Workspace", "dns")] {
        let outputs = world.object("ConfigMap", &format!("{name}-outputs"));
        outputs.wait_for("exists", |_| true);
        world.object(kind, name).wait_ready();
    }
    world.object("Stack", "queue").wait_stalled("RunFailed");
    world
        .object("Stack", "function")
        .wait_reason("AwaitingApproval");
    world
        .object("Workspace", "cdn")
        .wait_reason("AwaitingApproval");
    eventually("every Job has ended", || {
        let jobs = world.tenant.list("Job");
        jobs.iter()
            .all(|job| job.is("Complete") || job.is("Failed"))
    });
    world.settle();
    world.operator.terminate();
    stage.save(name)?;
    println!("Recorded {FIXTURES}/{name}");
    Ok(())
}
