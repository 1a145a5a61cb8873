//! What deleting a Project does, and what it never does.

use runwarden_tests::TOKEN_SECRET;
use runwarden_tests::prelude::*;

use super::{CRD, CREATE, id_of, soft, watchful};
use crate::common::{assert_says, ready, set_token};

#[test]
fn an_invalid_spec_blocks_no_deletion_and_retain_needs_no_token() {
    let world = World::start();
    let objects = [project("retained"), soft("soft")].map(|it| ready(&world, it));
    let teams = |list| json!({"teamAccess": list});
    for refused in [
        json!([{"team": {}, "access": "read"}]),
        json!([{"team": {"name": "a"}, "access": "custom"}]),
        json!([{"team": {"name": "a"}, "access": "read", "custom": {}}]),
    ] {
        let manifest = project("refused").with_spec(teams(refused));
        assert!(world.tenant.try_apply(manifest).is_err());
    }
    let grant = json!({"team": {"name": "a"}, "access": "read"});
    for object in &objects {
        object.patch_spec(teams(json!([grant, grant])));
        object.wait_stalled("InvalidSpec");
    }

    world.object("Secret", TOKEN_SECRET).delete();
    for object in &objects {
        object.wait_stalled("TokenMissing");
        object.delete();
        object.wait_gone();
    }

    assert_eq!(Vec::from_iter(world.hcp.projects().keys()), ["retained"]);
}

#[test]
fn a_namespace_that_was_emptied_while_the_operator_was_down_finishes() {
    let world = World::builder().cluster_wide_rights().start();
    ready(&world, soft("demo"));
    world.operator.kill();

    world.tenant.itself().delete();
    world.object("Secret", TOKEN_SECRET).wait_gone();
    world.operator.restart();

    world.tenant.itself().wait_gone();
    assert!(world.hcp.projects().is_empty());
}

#[test]
fn a_waiting_deletion_writes_nothing_and_can_be_abandoned() -> Result<()> {
    let world = watchful().start();
    let demo = ready(&world, soft("demo"));
    world.hcp.create_workspace("inside")?;
    world.hcp.set_project("inside", &id_of(&demo))?;
    world.hcp.clear_requests();

    // As after a rename of the object in git.
    let successor = world.apply(soft("new").with_spec(json!({"name": "demo"})));
    successor.wait_stalled("AlreadyOwned");
    demo.delete();
    demo.wait_stalled("SuccessorWaiting");
    successor.delete();
    demo.wait_reason("DeletionWaiting");
    world.settle();
    let before = world.operator_writes().len();
    world.settle();
    assert_eq!(world.operator_writes()[before..], [""; 0]);

    demo.annotate("runwarden.io/abandon", "true");
    demo.wait_gone();
    assert_eq!(world.hcp.traffic().writes, 0);
    Ok(())
}

#[test]
fn lost_replies_leave_neither_a_project_nor_a_stuck_object() -> Result<()> {
    let world = World::start();
    let create = world.hcp.inject(Fault::on("POST", CREATE).gate_after());
    let unknown = world.apply(soft("unknown"));
    create.arrived()?;
    world.operator.kill();
    unknown.delete();
    world.operator.restart();
    unknown.wait_gone();

    // This token cannot tell a deleted project from a hidden one.
    let team = world.hcp.add_team("admins");
    let teams = json!({"teamAccess": [{"team": {"id": team}, "access": "admin"}]});
    let demo = ready(&world, soft("demo").with_spec(teams));
    set_token(&world, &world.hcp.team_token(&team));
    (world.hcp).inject(Fault::on("DELETE", "/projects/*").drop_reply());
    demo.delete();
    demo.wait_gone();

    assert!(world.hcp.projects().is_empty());
    Ok(())
}

#[test]
fn deleting_the_crd_deletes_no_project() {
    let world = World::builder().private().start();
    let demo = ready(&world, soft("demo"));
    let crd = world.cluster.object("CustomResourceDefinition", CRD);

    crd.delete();

    assert_says(&demo.wait_stalled("GuardRefused").message("Stalled"), "CRD");
    demo.patch_spec(json!({"deletionPolicy": "retain"}));
    crd.wait_gone();
    assert_eq!(world.hcp.projects().len(), 1);
}
