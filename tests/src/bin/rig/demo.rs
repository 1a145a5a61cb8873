//! `./dev demo`: a destroy is throttled, retried by a user's policy, cancelled, and redone by hand.
//! Then OpenTofu really makes a website from git, and the same policy retries a run of that.

mod stacks;

use std::time::Duration;

use anyhow::{Context, ensure};
use runwarden_tests::prelude::*;
use runwarden_tests::tools::{guest_builder, repo_path, run as execute, runwarden_bin};

use crate::narrator::{follow, heading, kubectl, say, typed};

const POLICY: &str = "examples/policies/patient-retry";
const MANIFEST: &str = "examples/workspace/network.yaml";
/// The stand-in that runs Pods needs Linux.
const HAS_NODE: bool = cfg!(target_os = "linux");

pub fn run() -> Result<()> {
    std::env::set_current_dir(repo_path(""))?;
    heading("Starting etcd, kube-apiserver, a stand-in for HCP Terraform and the operator");
    let mut builder = World::builder()
        .private()
        .namespaces("default", "runwarden-system")
        .hcp(|options| {
            options.timing.plan = Duration::from_millis(1500);
            options.timing.apply = Duration::from_millis(1500);
        });
    if HAS_NODE {
        builder = builder.node();
    }
    let world = builder.start();

    ship_policy(&world)?;
    let network = create(&world);
    delete(&world, &network)?;
    finish_by_hand(&world, &network)?;
    if HAS_NODE {
        stacks::run(&world)?;
    }

    heading("Done. To try it yourself: ./dev up");
    Ok(())
}

fn ship_policy(world: &World) -> Result<()> {
    heading("A policy is a few lines of Rust, compiled to WebAssembly and shipped in a ConfigMap");
    let source = std::fs::read_to_string(format!("{POLICY}/src/lib.rs"))?;
    let from_impl = source.lines().skip_while(|line| !line.starts_with("impl"));
    from_impl
        .take_while(|line| !line.starts_with("export!"))
        .for_each(say);

    let config = world.dir().join("policy.yaml");
    std::fs::write(&config, "steps: [retry]\nsettings: {limit: 5, delay: 4s}\n")?;
    println!();
    typed(&format!(
        "runwarden policy pack {POLICY} --config policy.yaml | kubectl apply -f -"
    ));
    let mut pack = guest_builder(runwarden_bin());
    let packed = execute(
        pack.args(["policy", "pack", POLICY, "--config"])
            .arg(config),
    )
    .success();
    let manifest = world.dir().join("configmap.yaml");
    std::fs::write(&manifest, packed)?;
    say(&world
        .kubectl(&["apply", "-f", &manifest.to_string_lossy()])
        .success());
    Ok(())
}

fn create(world: &World) -> Object {
    heading("A Workspace names that policy, and asks for a run");
    kubectl(world, &format!("apply -f {MANIFEST}"));
    let network = world.object("Workspace", "network");
    follow(&network, "the first run is applied", |seen| {
        seen.is_some_and(|seen| {
            seen.is("Ready") && seen["status"]["runStatus"]["status"] == "applied"
        })
    });
    network
}

fn delete(world: &World, network: &Object) -> Result<()> {
    heading("It is deleted. The cloud throttles the destroy, so the policy retries it");
    let throttled = Script::default().fail(Phase::Plan, "ThrottlingException: Rate exceeded");
    world
        .hcp
        .script("network", [throttled, Script::default().hold(Phase::Plan)]);
    kubectl(world, "delete workspace network --wait=false");
    let retry = || world.hcp.runs("network").into_iter().nth(2);
    follow(network, "the retry is planning", |seen| {
        seen.zip(retry()).is_some_and(|(seen, retry)| {
            let shown = &seen["status"]["runStatus"];
            shown["id"] == retry.id && shown["status"] == "planning"
        })
    });

    heading("Someone cancels the retry in HCP. The policy holds, and status says why");
    world
        .hcp
        .cancel(&retry().context("the retry has vanished")?.id)?;
    follow(network, "the Workspace is Stalled", |seen| {
        seen.is_some_and(|seen| seen.is("Stalled"))
    });
    kubectl(world, "get workspaces");
    Ok(())
}

fn finish_by_hand(world: &World, network: &Object) -> Result<()> {
    heading(
        "They start another destroy by hand. The operator follows it, and finishes the deletion",
    );
    world.hcp.start_run("network", NewRun::destroy())?;
    follow(network, "the Workspace is gone", |seen| seen.is_none());

    let (workspace, runs) = world
        .hcp
        .erased()
        .pop()
        .context("the HCP workspace is still there")?;
    ensure!(workspace.resources == 0, "resources were left behind");
    ensure!(
        world.hcp.count("DELETE", "/workspaces/*") == 0,
        "it was deleted by force"
    );
    say(&format!(
        "HCP safe-deleted {} with no resources left, after {} runs.",
        workspace.id,
        runs.len()
    ));
    Ok(())
}
