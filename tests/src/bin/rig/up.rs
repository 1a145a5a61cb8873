//! `./dev up`: a whole world, left running.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use runwarden_tests::tools::runwarden_bin;
use runwarden_tests::{TOKEN_SECRET, World, block_on, eventually, hcp};
use tokio::signal::unix::{SignalKind, signal};

use crate::person;

pub fn run(dir: &Path) -> Result<()> {
    let mut terminate = block_on(async { signal(SignalKind::terminate()) })?;
    let mut builder = World::builder()
        .all_namespaces()
        .namespaces("default", "runwarden-system")
        .flag("--poll-interval=1s")
        .hcp(|options| {
            options.keep_requests = false;
            options.timing.plan = Duration::from_secs(3);
            options.timing.apply = Duration::from_secs(3);
        });
    if cfg!(target_os = "linux") {
        builder = builder.node();
    }
    let world = builder.start();
    eventually("the operator has started", || {
        !world.operator.log().is_empty()
    });

    std::fs::create_dir_all(dir.join("bin"))?;
    symlink(world.cluster.kubeconfig(), dir.join("kubeconfig"))?;
    symlink(
        world.operator.process().log_path(),
        dir.join("operator.log"),
    )?;
    symlink(runwarden_bin(), dir.join("bin/runwarden"))?;
    if let Some(kubectl) = runwarden_tests::tools::find("kubectl") {
        symlink(kubectl, dir.join("bin/kubectl"))?;
    }
    if cfg!(target_os = "linux") {
        symlink(world.node().cloud(), dir.join("cloud"))?;
    }
    person::serve(dir, world.hcp.clone())?;
    // `./dev` waits for this file, so it comes last and all at once.
    std::fs::write(dir.join("usage.part"), usage(&world, dir))?;
    std::fs::rename(dir.join("usage.part"), dir.join("usage.txt"))?;

    block_on(terminate.recv());
    Ok(())
}

fn usage(world: &World, dir: &Path) -> String {
    let (dir, address, token) = (dir.display(), world.hcp.address(), hcp::TOKEN);
    format!(
        r#"A cluster, an HCP stand-in and the operator are running. To use them in this shell:

  export KUBECONFIG="{dir}/kubeconfig" PATH="{dir}/bin:$PATH"

Then, for example:

  ./dev exec runwarden policy pack examples/policies/patient-retry | kubectl apply -f -
  kubectl apply -f examples/workspace
  kubectl get workspaces --watch

On Linux, Stacks run real OpenTofu, with the providers random, local, tls and archive.
What their code writes to /cloud appears in .dev/cloud. Try the examples:

  kubectl apply -f examples/stack
  kubectl get stacks,runs

To see it all in a browser, open the link that this prints:

  runwarden ui -A

Act as a person in HCP (./dev hcp --help has the rest):

  ./dev hcp list                            workspaces and their runs
  ./dev hcp fail network 'Rate exceeded'    make its next run fail
  ./dev hcp destroy network                 start a destroy by hand
  ./dev hcp cancel network                  cancel its current run

The stand-in's API is at {address}, with the token {token}, which
the Secret {TOKEN_SECRET} holds. It runs no Terraform: each workspace has three pretend resources.
The operator logs to .dev/operator.log. ./dev down ends it all.
"#
    )
}
