//! When HCP cannot be reached or believed, no finalizer goes and no second workspace is made.

use runwarden_tests::prelude::*;
use runwarden_tests::{TOKEN_SECRET, hcp};

use crate::common::*;

const CREATE: &str = "/organizations/*/workspaces";

#[derive(Clone, Copy)]
enum Outage {
    InvalidToken,
    /// A valid token of another organization: everything is 404.
    ForeignToken,
    /// A team's token that sees the organization but not the workspace.
    NarrowToken,
    Status(u16),
    Down,
}

variants! {
    an_invalid_token_changes_nothing: changes_nothing(Outage::InvalidToken);
    another_organizations_token_changes_nothing: changes_nothing(Outage::ForeignToken);
    a_token_that_cannot_see_the_workspace_changes_nothing: changes_nothing(Outage::NarrowToken);
    a_404_for_everything_changes_nothing: changes_nothing(Outage::Status(404));
    a_500_changes_nothing: changes_nothing(Outage::Status(500));
    a_503_changes_nothing: changes_nothing(Outage::Status(503));
    hcp_being_down_changes_nothing: changes_nothing(Outage::Down);

    a_workspace_is_made_once_the_token_is_valid: is_made_afterwards(Outage::InvalidToken);
    a_workspace_is_made_once_the_404s_end: is_made_afterwards(Outage::Status(404));
    a_workspace_is_made_once_hcp_is_up: is_made_afterwards(Outage::Down);

    a_404_from_safe_delete_is_not_a_deletion: is_not_deleted_by("soft", "POST", 404);
    a_500_from_safe_delete_is_not_a_deletion: is_not_deleted_by("soft", "POST", 500);
    a_404_from_force_delete_is_not_a_deletion: is_not_deleted_by("force", "DELETE", 404);
    a_403_from_force_delete_is_not_a_deletion: is_not_deleted_by("force", "DELETE", 403);
}

impl Outage {
    fn begin(self, world: &World) {
        let hcp = &world.hcp;
        match self {
            Self::InvalidToken => set_token(world, "revoked"),
            Self::ForeignToken => set_token(world, &hcp.add_organization("other")),
            Self::NarrowToken => set_token(world, &hcp.team_token(&hcp.add_team("interns"))),
            Self::Status(code) => drop(hcp.inject(Fault::any().always().status(code))),
            Self::Down => drop(hcp.outage()),
        }
    }

    fn end(world: &World) {
        world.hcp.clear_faults();
        set_token(world, hcp::TOKEN);
    }
}

/// Waits until the object says that something is wrong with HCP.
#[track_caller]
fn reports_error(object: &Object) {
    let healthy = ["Settled", "Deleting", "StartingRun", "DeletionWaiting", ""];
    object.wait_for("reports the outage", |seen| {
        (seen.is("Stalled") || seen.is("Reconciling")) && !healthy.contains(&&*seen.reason("Ready"))
    });
}

/// Covers an object that lives on and one for each deletion policy that needs HCP.
fn changes_nothing(outage: Outage) -> Result<()> {
    let world = World::start();
    let living = provisioned(&world, workspace("living"));
    let id = living.get().text("/status/workspaceID").to_owned();
    let soft = ready(&world, automatic("soft", "soft"));
    let destroy = provisioned(&world, automatic("destroy", "destroy"));
    let force = provisioned(&world, automatic("force", "force"));
    let retain = ready(&world, workspace("retain"));

    outage.begin(&world);
    reports_error(&living);
    for object in [&soft, &destroy, &force, &retain] {
        object.delete();
    }
    retain.wait_gone();
    // Once with what the operator remembers, and once with nothing.
    for _ in 0..2 {
        world.hcp.clear_requests();
        living.patch_spec(json!({"description": world.operator.process().id().to_string()}));
        for object in [&living, &soft, &destroy, &force] {
            reports_error(object);
            assert!(object.get().finalizers().contains(&FINALIZER));
        }
        assert_eq!(world.hcp.count("POST", CREATE), 0);
        world.operator.restart();
    }
    assert_eq!(world.hcp.workspaces().len(), 5);

    Outage::end(&world);
    assert_eq!(living.wait_ready()["status"]["workspaceID"], id);
    ends_safely(&world, &soft);
    ends_safely(&world, &destroy);
    force.wait_gone();
    assert_eq!(world.hcp.count("POST", CREATE), 0);
    assert_eq!(world.hcp.workspaces().len(), 2);
    Ok(())
}

fn is_made_afterwards(outage: Outage) -> Result<()> {
    let world = World::start();
    outage.begin(&world);
    let demo = world.apply(workspace("demo"));
    reports_error(&demo);

    Outage::end(&world);
    // A refused create is otherwise tried again only once a minute.
    demo.annotate("example.com/poke", "1");

    demo.wait_ready();
    assert_eq!(world.hcp.workspaces().len(), 1);
    Ok(())
}

fn is_not_deleted_by(deletion_policy: &str, method: &str, status: u16) -> Result<()> {
    let world = World::start();
    let demo = ready(&world, automatic("demo", deletion_policy));
    if deletion_policy == "force" {
        world.hcp.provision("demo", Configuration::resources(3))?;
        world.settle();
    }
    let fault = world
        .hcp
        .inject(Fault::on(method, "/workspaces/**").always().status(status));

    demo.delete();
    eventually("the delete has been tried twice", || fault.hits() >= 2);
    assert!(demo.get().finalizers().contains(&FINALIZER));
    assert!(world.hcp.workspace("demo").is_some());

    fault.release();
    demo.wait_gone();
    assert!(world.hcp.workspaces().is_empty());
    Ok(())
}

#[test]
fn a_missing_token_secret_stalls_with_its_name_until_it_appears() {
    let world = World::start();
    let token = json!({"token": {"secretKeyRef": {"name": "late"}}});
    let demo = world.apply(workspace("demo").with_spec(token));

    let seen = demo.wait_for("is Stalled", |seen| seen.is("Stalled"));
    assert_says(&seen.message("Stalled"), "late");

    world.apply(secret("late", &[("token", &format!("{}\n", hcp::TOKEN))]));
    demo.wait_ready();
}

#[test]
fn an_object_that_never_had_a_token_can_be_deleted() {
    let world = World::start();
    world.object("Secret", TOKEN_SECRET).delete();
    let demo = world.apply(automatic("demo", "destroy"));
    demo.wait_for("is Stalled", |seen| seen.is("Stalled"));

    demo.delete();

    demo.wait_gone();
    assert_eq!(world.hcp.traffic().requests, 0);
}

#[test]
fn a_workspace_that_an_owners_token_proves_gone_releases_the_object() -> Result<()> {
    let world = World::start();
    let demo = ready(&world, automatic("demo", "destroy"));
    world.operator.kill();
    world.hcp.delete_workspace("demo")?;
    demo.delete();

    world.operator.restart();

    demo.wait_gone();
    assert_eq!(world.hcp.count("POST", CREATE), 1);
    Ok(())
}

#[test]
fn being_rate_limited_only_delays_a_deletion() {
    let world = World::start();
    let demo = provisioned(&world, automatic("demo", "destroy"));
    let fault = world.hcp.inject(Fault::writes().times(3).status(429));

    demo.delete();

    ends_safely(&world, &demo);
    assert_eq!((fault.hits(), runs_of(&world, &demo).len()), (3, 1));
}
