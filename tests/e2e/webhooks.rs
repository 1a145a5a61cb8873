//! Webhooks, sent to a replica that does not lead, while polling is too slow to notice anything.

use runwarden_tests::git::GitServer;
use runwarden_tests::prelude::*;
use runwarden_tests::webhook::{notify_of_push, notify_of_run};

use crate::common::{automatic, ready};
use crate::stack_common::{applied, from_git, module, stack, with_node};

const KEY: &str = "made-up-key";

#[test]
fn a_signed_delivery_to_any_replica_makes_the_leader_look() -> Result<()> {
    let flags = [
        "--webhook-addr=127.0.0.1:0",
        "--webhook-key-file=key",
        "--poll-interval=1h",
    ];
    let world = with_node(
        flags
            .into_iter()
            .fold(World::builder(), |it, flag| it.flag(flag)),
    );
    let git = GitServer::start();
    git.commit("main", &[("main.tf", &module("net"))]);
    let net = world.apply(stack("net").with_spec(from_git(&git, ".")));
    let demo = ready(&world, automatic("demo", "retain"));
    let (id, first) = (
        demo.get().text("/status/workspaceID").to_owned(),
        applied(&net, ""),
    );
    let standby = world.add_operator(&[]);

    assert_eq!(notify_of_run(&standby, KEY, &id, "run-1"), 503);
    std::fs::write(world.dir().join("key"), format!("{KEY}\n"))?;
    assert_eq!(notify_of_run(&standby, "another", &id, "run-1"), 401);
    assert_eq!(notify_of_push(&standby, "another", &git.url(), "0"), 401);
    assert_eq!(
        notify_of_run(&standby, KEY, "ws-unknown/../..", "run-1"),
        200
    );

    for replica in [&*standby, &world.operator] {
        let run = world.hcp.start_run("demo", NewRun::apply())?;
        world.hcp.wait_for("the run has ended", |hcp| {
            let run = hcp.run(&run)?;
            run.entered(RunStatus::Applied)
                .or(run.entered(RunStatus::PlannedAndFinished))
        })?;
        // What it claims is not believed.
        assert_eq!(notify_of_run(replica, KEY, &id, &format!("not-{run}")), 200);
        demo.wait_text("/status/runStatus/id", &run);
    }

    let commit = git.commit(
        "main",
        &[("main.tf", &module("net").replace("\"a\"", "\"b\""))],
    );
    assert_eq!(
        notify_of_push(&standby, KEY, &format!("{}.git", git.url()), "0"),
        200
    );
    let second = applied(&net, &first);
    assert_eq!(
        world.object("Run", &second).get().text("/status/commit"),
        commit
    );
    Ok(())
}
