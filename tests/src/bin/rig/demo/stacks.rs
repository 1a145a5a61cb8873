//! The demo's second half: two Stacks, from their first plan to their destruction.

use anyhow::ensure;
use runwarden_tests::prelude::*;
use runwarden_tests::tools::read_folder;
use runwarden_tests::website::Website;

use crate::narrator::{follow, heading, kubectl, runwarden, say, typed};

pub fn run(world: &World) -> Result<()> {
    let (website, cloud) = (Website::serve(), world.node().cloud());
    let [site, monitor] = ["site", "monitor"].map(|name| world.object("Stack", name));
    std::fs::write(
        cloud.join("throttled"),
        "ThrottlingException: Rate exceeded",
    )?;

    heading("A Stack needs no HCP. OpenTofu runs in Jobs, from git, with a module and a submodule");
    say(&website.manifests);
    let file = world.dir().join("stacks.yaml");
    std::fs::write(&file, &website.manifests)?;
    println!();
    typed("kubectl apply -f stacks.yaml");
    say(&world
        .kubectl(&["apply", "-f", &file.to_string_lossy()])
        .success());
    until(&site, "AwaitingApproval");

    heading("A person reads the plan and approves it. Real providers make real files");
    typed("runwarden plan site | grep 'will be created'");
    let plan = world.runwarden(&["plan", "site"]).success();
    let created = plan.lines().filter(|line| line.contains("will be created"));
    created.for_each(say);
    runwarden(world, "approve site --yes");
    until_ready(&site);
    for name in read_folder(cloud.join("site")).keys() {
        say(&format!("/cloud/site/{name}"));
    }

    heading(
        "The monitor gets the site's list of URLs. It is throttled, and the same policy retries it",
    );
    until_ready(&monitor);
    let checks = read_folder(cloud.join("monitor"));
    ensure!(checks.len() == 2, "the list did not arrive whole");
    for (name, url) in checks {
        say(&format!("/cloud/monitor/{name} watches {url}"));
    }
    kubectl(world, "get runs --sort-by=.metadata.creationTimestamp");

    heading("Both are deleted. The monitor goes first, and the site's destroy needs approval too");
    kubectl(world, "delete stacks site monitor --wait=false");
    follow(&monitor, "the monitor is gone", |seen| seen.is_none());
    until(&site, "AwaitingApproval");
    runwarden(world, "approve site --yes");
    follow(&site, "the site is gone", |seen| seen.is_none());
    ensure!(read_folder(cloud).is_empty(), "files were left behind");
    say("The cloud is empty again.");
    Ok(())
}

fn until(stack: &Object, reason: &str) {
    follow(stack, &format!("{stack} shows {reason}"), |seen| {
        seen.is_some_and(|seen| seen.reason("Ready") == reason)
    });
}

fn until_ready(stack: &Object) {
    follow(stack, &format!("{stack} is Ready"), |seen| {
        seen.is_some_and(|seen| seen.is("Ready"))
    });
}
