//! Variables and run tasks are checked for a whole organization at once, where the server allows.

use super::*;

const FLEET: usize = 10;
const OWN_LISTS: [&str; 2] = ["/workspaces/*/vars", "/workspaces/*/tasks"];

/// `demo`, with a variable and the run task `wanted`, among enough other Workspaces to make an
/// organization listing worthwhile.
fn fleet() -> World {
    let world = World::builder().flag("--workspace-sync-period=3s").start();
    world.hcp.add_run_task("wanted");
    let others: Vec<_> = (1..FLEET)
        .map(|number| world.apply(workspace(&format!("w{number}"))))
        .collect();
    let spec = json!({
        "terraformVariables": [{"name": "size", "value": "3"}],
        "runTasks": [{"name": "wanted"}],
    });
    ready(&world, workspace("demo").with_spec(spec));
    others.iter().for_each(|one| drop(one.wait_ready()));
    world
}

#[track_caller]
fn wait_whole_round(world: &World) {
    let checks = || world.hcp.count("GET", "/team-workspaces");
    let before = checks();
    eventually("every workspace is checked", || checks() >= before + FLEET);
}

fn edit_by_hand_and_wait_undone(world: &World) -> Result<()> {
    let untouched = world.hcp.snapshot("w1");
    let stray = world.hcp.add_run_task("stray");
    world.hcp.attach_run_task("w1", &stray, "advisory")?;
    let edit = json!({"key": "size", "category": "terraform", "value": "4"});
    world.hcp.set_variable_with("demo", edit)?;

    eventually("the stray task is gone", || {
        world.hcp.snapshot("w1") == untouched
    });
    eventually("the variable is restored", || {
        let size = world.hcp.variable("demo", "terraform", "size");
        size.is_some_and(|size| size.text("value") == "3")
    });
    Ok(())
}

#[test]
fn a_quiet_fleet_lists_neither_by_workspace_and_outside_edits_are_still_undone() -> Result<()> {
    let world = fleet();
    eventually("the organization has been listed", || {
        world.hcp.count("GET", "/organizations/acme/tasks") >= 3
    });
    wait_whole_round(&world);

    world.hcp.clear_requests();
    wait_whole_round(&world);

    assert_eq!(OWN_LISTS.map(|list| world.hcp.count("GET", list)), [0, 0]);
    edit_by_hand_and_wait_undone(&world)
}

#[test]
fn each_workspace_is_checked_by_itself_once_the_server_refuses_the_listing() -> Result<()> {
    let world = fleet();
    wait_whole_round(&world);

    for list in [
        "/organizations/acme/tasks",
        "/organizations/acme/workspaces",
    ] {
        world
            .hcp
            .inject(Fault::on("GET", list).always().status(404));
    }

    edit_by_hand_and_wait_undone(&world)
}
