//! One workspace for an object and one run for an intent, whatever interrupts their creation.

use runwarden_tests::prelude::*;

use crate::common::*;

const FOREIGN: &str = "example.com/backup";

/// What goes wrong with the request.
#[derive(Clone, Copy)]
enum Mishap {
    /// Another controller writes to the object while the request is in flight.
    FinalizerAdded,
    ReplyLost,
    /// HCP does the work and a gateway answers 504.
    GatewayTimeout,
    RequestLost,
    /// The operator dies after HCP has done the work.
    KilledAfter,
    /// The operator dies, and its request reaches HCP only once its successor is at work.
    KilledBefore,
}

variants! {
    one_workspace_when_a_finalizer_is_added_meanwhile: one_workspace(Mishap::FinalizerAdded);
    one_workspace_when_the_reply_is_lost: one_workspace(Mishap::ReplyLost);
    one_workspace_when_a_gateway_times_out: one_workspace(Mishap::GatewayTimeout);
    one_workspace_when_the_request_is_lost: one_workspace(Mishap::RequestLost);
    one_workspace_when_the_operator_is_killed: one_workspace(Mishap::KilledAfter);
    one_workspace_when_the_request_outlives_the_operator: one_workspace(Mishap::KilledBefore);

    one_run_when_a_finalizer_is_added_meanwhile: one_run(Mishap::FinalizerAdded);
    one_run_when_the_reply_is_lost: one_run(Mishap::ReplyLost);
    one_run_when_a_gateway_times_out: one_run(Mishap::GatewayTimeout);
    one_run_when_the_request_is_lost: one_run(Mishap::RequestLost);
    one_run_when_the_operator_is_killed: one_run(Mishap::KilledAfter);
    one_run_when_the_request_outlives_the_operator: one_run(Mishap::KilledBefore);

    one_destroy_when_the_reply_is_lost: one_destroy(Mishap::ReplyLost);
    one_destroy_when_the_operator_is_killed: one_destroy(Mishap::KilledAfter);

    the_object_goes_when_safe_deletes_reply_is_lost: one_deletion(Mishap::ReplyLost);
    the_object_goes_when_the_operator_is_killed_in_safe_delete: one_deletion(Mishap::KilledAfter);
}

impl Mishap {
    fn world(self) -> World {
        match self {
            // The operator lets a request's deadline pass before it sends another.
            Self::RequestLost => World::builder().flag("--request-deadline=5s").start(),
            _ => World::start(),
        }
    }

    /// Befalls the next `POST` to `path`, which `cause` brings about for the Workspace `demo`.
    fn befall(self, world: &World, path: &str, cause: impl FnOnce()) {
        let fault = Fault::on("POST", path);
        let fault = world.hcp.inject(match self {
            Self::FinalizerAdded | Self::KilledAfter => fault.gate_after(),
            Self::ReplyLost => fault.drop_reply(),
            Self::GatewayTimeout => fault.status_after(504),
            Self::RequestLost => fault.disconnect(),
            Self::KilledBefore => fault.gate_before(),
        });
        cause();
        eventually("the request has been sent", || fault.hits() > 0);
        match self {
            Self::FinalizerAdded => world.object("Workspace", "demo").add_finalizer(FOREIGN),
            Self::KilledAfter | Self::KilledBefore => {
                world.operator.kill();
                world.hcp.clear_requests();
                world.operator.restart();
                eventually("the successor is at work", || {
                    world.hcp.traffic().requests > 2
                });
            }
            _ => {}
        }
        fault.release();
    }
}

fn one_workspace(mishap: Mishap) -> Result<()> {
    let world = mishap.world();
    let demo = world.object("Workspace", "demo");
    let mut manifest = automatic("demo", "soft");
    if !matches!(mishap, Mishap::FinalizerAdded) {
        manifest = manifest.with(json!({"metadata": {"finalizers": [FOREIGN]}}));
    }

    mishap.befall(&world, "/organizations/*/workspaces", || {
        drop(world.apply(manifest))
    });

    let seen = demo.wait_ready();
    let ids: Vec<_> = world
        .hcp
        .workspaces()
        .into_iter()
        .map(|found| found.id)
        .collect();
    assert_eq!(ids, [seen.text("/status/workspaceID")]);
    let mut finalizers = seen.finalizers();
    finalizers.sort_unstable();
    assert_eq!(finalizers, [FOREIGN, FINALIZER]);

    demo.delete();
    demo.wait_for("has only the other finalizer", |seen| {
        seen.finalizers() == [FOREIGN]
    });
    assert!(world.hcp.workspaces().is_empty());
    Ok(())
}

fn one_run(mishap: Mishap) -> Result<()> {
    let world = mishap.world();
    let demo = ready(&world, automatic("demo", "retain"));

    mishap.befall(&world, "/runs", || request_run(&demo, "1"));

    let run = nth_run(&world, &demo, 1, RunStatus::Applied);
    shows_run(&demo, &run.id, "applied");
    let seen = demo.wait_ready();
    world.settle();
    assert_eq!(runs_of(&world, &demo).len(), 1);
    assert_eq!(
        seen.finalizers().contains(&FOREIGN),
        matches!(mishap, Mishap::FinalizerAdded)
    );
    Ok(())
}

fn one_destroy(mishap: Mishap) -> Result<()> {
    let world = mishap.world();
    let demo = provisioned(&world, automatic("demo", "destroy"));

    mishap.befall(&world, "/runs", || demo.delete());

    ends_safely(&world, &demo);
    assert_eq!(runs_of(&world, &demo).len(), 1);
    Ok(())
}

fn one_deletion(mishap: Mishap) -> Result<()> {
    let world = mishap.world();
    let demo = ready(&world, automatic("demo", "soft"));
    let _bystander = ready(&world, workspace("bystander"));

    mishap.befall(&world, "/workspaces/*/actions/safe-delete", || {
        demo.delete()
    });

    ends_safely(&world, &demo);
    assert_eq!(world.hcp.workspaces().len(), 1);
    Ok(())
}

#[test]
fn an_object_deleted_before_its_id_was_saved_leaves_no_workspace() {
    let world = World::start();
    let create = world
        .hcp
        .inject(Fault::on("POST", "/organizations/*/workspaces").gate_after());
    let demo = world.apply(automatic("demo", "soft"));
    eventually("the workspace has been made", || create.hits() > 0);
    world.operator.kill();
    assert_eq!(demo.get().text("/status/workspaceID"), "");

    demo.delete();
    world.operator.restart();

    ends_safely(&world, &demo);
}

#[test]
fn the_link_survives_the_loss_of_status() {
    let world = World::start();
    let demo = ready(&world, workspace("demo"));
    let id = demo.get().text("/status/workspaceID").to_owned();
    world.operator.kill();

    erase_status(&demo);
    world.operator.restart();

    assert_eq!(demo.wait_ready()["status"]["workspaceID"], id);
    assert_eq!(world.hcp.count("POST", "/organizations/*/workspaces"), 1);
}

#[test]
fn someone_elses_workspace_of_the_same_name_is_left_alone() -> Result<()> {
    let world = World::start();
    world.hcp.create_workspace("demo")?;
    let demo = world.apply(automatic("demo", "force"));

    let seen = demo.wait_for("is Stalled", |seen| seen.is("Stalled"));
    assert_says(&seen.message("Stalled"), "runwarden.io/adopt");
    assert_eq!(seen.text("/status/workspaceID"), "");

    demo.delete();
    demo.wait_gone();
    assert!(world.hcp.workspace("demo").is_some());
    Ok(())
}

#[test]
fn two_operators_at_once_start_one_run() {
    let world = World::start();
    let demo = ready(&world, automatic("demo", "retain"));
    world.add_operator(&["--leader-elect=false"]);

    for number in 1..=3 {
        request_run(&demo, &number.to_string());
        eventually("the run has ended", || {
            let runs = runs_of(&world, &demo);
            runs.get(number - 1)
                .is_some_and(|run| run.status.is_final())
        });
        demo.wait_ready();
    }

    world.settle();
    assert_eq!(runs_of(&world, &demo).len(), 3);
}
