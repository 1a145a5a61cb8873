//! What a fleet costs in requests to HCP Terraform.

use runwarden_tests::prelude::*;

use crate::common::*;

#[test]
fn a_fleet_is_polled_by_the_page_and_following_its_runs_costs_nothing_more() -> Result<()> {
    let world = World::start();
    for n in 0..150 {
        world.hcp.create_workspace(&format!("unmanaged-{n}"))?;
    }
    let fleet: Vec<_> = (0..8)
        .map(|n| world.apply(workspace(&format!("w{n}"))))
        .collect();
    fleet.iter().for_each(|object| drop(object.wait_ready()));
    world.settle();
    world.hcp.clear_requests();

    for object in &fleet {
        world
            .hcp
            .script(object.name(), [Script::default().hold(Phase::Plan)]);
        let run = world.hcp.start_run(object.name(), NewRun::apply())?;
        shows_run(object, &run, "planning");
    }

    let requests = world.hcp.requests();
    assert!(requests.iter().any(|request| {
        request
            .query
            .get("page[number]")
            .is_some_and(|page| page == "2")
    }));
    assert!(
        !requests
            .iter()
            .any(|request| request.path.contains("/runs")),
        "{requests:?}"
    );
    assert_eq!(world.hcp.traffic().rate_limited, 0);
    Ok(())
}

#[test]
fn a_deletion_that_goes_well_makes_three_writes_and_lists_no_runs() {
    let world = World::start();
    let demo = provisioned(&world, automatic("demo", "destroy"));
    world.hcp.clear_requests();

    demo.delete();

    ends_safely(&world, &demo);
    let traffic = world.hcp.traffic();
    assert_eq!(
        (traffic.writes, traffic.run_lists, traffic.leaked_tokens),
        (3, 0, 0)
    );
    assert_eq!(
        world
            .hcp
            .count("GET", "/workspaces/*/current-state-version"),
        0
    );
}

#[test]
fn deletions_that_queue_together_share_the_polls() -> Result<()> {
    let builder = World::builder().flag("--poll-interval=3s");
    let world = builder.flag("--workers=1").start();
    let fleet: Vec<_> = (0..10)
        .map(|n| ready(&world, automatic(&format!("w{n}"), "destroy")))
        .collect();
    // Two stay, so that a listing is always cheaper than reads by id.
    let doomed = &fleet[2..];
    for object in doomed {
        (world.hcp).provision(object.name(), Configuration::resources(1))?;
    }
    for object in doomed {
        object.wait_for("has a resource", |seen| seen["status"]["resources"] == 1);
    }
    let first_run = world.hcp.inject(Fault::on("POST", "/runs").gate_before());

    doomed.iter().for_each(Object::delete);
    first_run.arrived()?;
    world.hcp.clear_requests();
    eventually("a whole poll has followed", || {
        world.hcp.count("GET", "/organizations/acme/workspaces") >= 2
    });
    first_run.release();

    doomed.iter().for_each(Object::wait_gone);
    assert_eq!(world.hcp.workspace_count(), 2);
    let reads = world.hcp.count("GET", "/workspaces/*");
    assert!(reads < doomed.len() / 2, "{reads} reads by id");
    Ok(())
}
