//! Thousands of Stacks with nothing to do. The sleep in this file is a measurement period.

use std::io::Write;
use std::time::Duration;

use flate2::write::GzEncoder;
use k8s_openapi::ByteString;
use runwarden_tests::eventually_within;
use runwarden_tests::git::GitServer;
use runwarden_tests::prelude::*;
use runwarden_tests::tools::hex;
use sha2::{Digest, Sha256};

use super::report::Figures;
use super::workspaces::megabytes;
use super::{PATIENCE, Trial, for_each, wait_ready};

const IN_A_NAMESPACE: usize = 20;
const IN_A_REPOSITORY: usize = 100;
/// The default of a git source's `interval`.
const INTERVAL: Duration = Duration::from_mins(1);
const INTERVALS: u32 = 2;
/// The length of a version's id.
const ID_LENGTH: usize = 10;

/// Each Stack follows a branch and has a state. A policy skips its first run, since thousands would take hours.
pub fn run(trial: Trial, size: usize) -> Result<Figures> {
    let world = World::builder().all_namespaces().stacks().start();
    let skip = Policy::answering("skip", json!({"action": "skip"})).steps(&["start"]);
    world.platform.apply(skip);
    let (git, size) = (GitServer::start(), trial.scaled(size));
    let urls = Vec::from_iter((0..size.div_ceil(IN_A_REPOSITORY)).map(|number| {
        let repository = git.repository(&format!("r{number}"));
        repository.commit("main", &[("main.tf", "")]);
        repository.url()
    }));
    let teams = Vec::from_iter((0..size).step_by(IN_A_NAMESPACE));
    for_each(&teams, |&first| {
        let team = world.cluster.create_namespace(&format!("t{first}"));
        let home = (world.cluster).namespace(&format!("runwarden-state-{}", team.name()));
        for number in first..size.min(first + IN_A_NAMESPACE) {
            let name = format!("s{number}");
            // The first Stack has the operator create the state namespace.
            let early = (number == first).then(|| team.apply(stack(&name, &urls[0])));
            early.iter().for_each(|it| drop(it.wait_ready()));
            for secret in state(team.name(), &name)? {
                home.try_apply(secret)?;
            }
            team.try_apply(stack(&name, &urls[number % urls.len()]))?;
        }
        Ok(())
    })?;
    wait_ready(&world, size);
    eventually_within(PATIENCE, "nothing is left to reconcile", || {
        (world.operator.http_get("/metrics")).contains("\nrunwarden_queue_depth 0\n")
    });
    trial.line_up()?;

    let operator = world.operator.process();
    let (writes, looks) = (world.operator_writes().len(), git.requests());
    let cpu = operator.cpu_time();
    std::thread::sleep(INTERVAL * INTERVALS);
    Ok(Figures {
        looks: (git.requests() - looks) as f64 / urls.len() as f64 / f64::from(INTERVALS),
        idle_cpu_seconds: (operator.cpu_time() - cpu).as_secs_f64(),
        requests: world.operator_writes().len() - writes,
        peak_megabytes: megabytes(operator.peak_memory()),
        ..Figures::default()
    })
}

fn stack(name: &str, url: &str) -> Json {
    runwarden_tests::stack(name, json!({"source": {"git": {"url": url}}}))
}

/// The Secrets of a state with one version, as docs/guides/state.md describes them.
fn state(namespace: &str, name: &str) -> Result<[Json; 2]> {
    let lineage = format!("{namespace}-{name}");
    let resource =
        json!({"mode": "managed", "type": "terraform_data", "name": "x", "instances": [{}]});
    let file = json!({"version": 4, "serial": 1, "lineage": lineage, "resources": [resource]});
    let mut packed = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(file.to_string().as_bytes())?;
    let packed = packed.finish()?;
    let checksum = hex(&Sha256::digest(&packed));
    let version = json!({
        "number": 1, "id": checksum[..ID_LENGTH], "chunks": [checksum], "bytes": packed.len(),
        "time": jiff::Timestamp::now(), "lineage": lineage, "serial": 1, "resources": 1, "origin": "push",
    });
    let history = json!({"format": 1, "versions": [version]}).to_string();
    let secret = |secret: String, key: &str, value: Vec<u8>| {
        Json(json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {
                "name": secret,
                "labels": {"runwarden.io/state": name, "runwarden.io/stack": name},
                "annotations": {"runwarden.io/for": format!("{namespace}/{name}")},
                "finalizers": ["runwarden.io/state"],
            },
            "data": {key: ByteString(value)},
        }))
    };
    let chunk = format!("chunk-{}-0-{name}", &checksum[..ID_LENGTH]);
    Ok([
        secret(chunk, "data", packed),
        secret(format!("state-{name}"), "history", history.into()),
    ])
}
