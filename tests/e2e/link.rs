//! Which workspace is an object's: adoption, and workspaces that move or disappear.

mod owners;

use runwarden_tests::hcp::{Hcp, TOKEN};
use runwarden_tests::prelude::*;

use crate::common::*;

fn id_of(object: &Object) -> String {
    object.get().text("/status/workspaceID").to_owned()
}

#[test]
fn an_existing_workspace_is_adopted_by_its_id() -> Result<()> {
    let world = World::start();
    let id = world.hcp.create_workspace("demo")?;
    let demo = world.apply(workspace("demo"));
    assert_says(&demo.wait_stalled("NameTaken").message("Stalled"), &id);

    demo.annotate(ADOPT, "ws-mistyped");
    demo.wait_stalled("AdoptionRefused");
    demo.annotate(ADOPT, id.as_str());

    assert_eq!(demo.wait_ready().text("/status/workspaceID"), id);
    assert_eq!(world.hcp.workspace_count(), 1);
    Ok(())
}

#[test]
fn a_workspace_that_was_created_for_another_object_is_not_adopted() {
    let world = World::start();
    let first = ready(&world, workspace("first"));

    let second = world.apply(automatic("second", "force").with_annotation(ADOPT, &id_of(&first)));

    assert_says(
        &second.wait_stalled("AdoptionRefused").message("Stalled"),
        "/first",
    );
    second.delete();
    second.wait_gone();
    assert!(world.hcp.workspace("first").is_some());
}

#[test]
fn a_manifest_copied_from_a_live_object_gets_a_workspace_of_its_own() {
    let world = World::start();
    let first = ready(&world, workspace("first"));
    let annotations = first.get()["metadata"]["annotations"].clone();
    assert!(annotations["runwarden.io/workspace"].is_string());

    let copy = ready(
        &world,
        workspace("copy").with(json!({"metadata": {"annotations": annotations}})),
    );

    assert_ne!(id_of(&copy), id_of(&first));
}

#[test]
fn another_installation_gets_the_workspace_only_by_adopting_it() {
    let world = World::start();
    let demo = ready(&world, workspace("demo"));
    let id = id_of(&demo);
    demo.delete();
    demo.wait_gone();
    world.operator.kill();
    let _other = world.add_operator(&["--installation-id=other", "--leader-elect=false"]);

    let demo = world.apply(workspace("demo"));

    demo.wait_stalled("NameTaken");
    demo.annotate(ADOPT, id.as_str());
    assert_eq!(demo.wait_ready().text("/status/workspaceID"), id);
}

#[test]
fn an_empty_workspace_that_was_deleted_by_hand_is_created_again() -> Result<()> {
    let world = World::start();
    let demo = ready(&world, workspace("demo"));
    let old = id_of(&demo);

    world.hcp.delete_workspace("demo")?;

    demo.wait_event("WorkspaceGone");
    demo.wait_for("has a new workspace", |seen| {
        seen.is("Ready") && !["", &old].contains(&seen.text("/status/workspaceID"))
    });
    Ok(())
}

#[test]
fn a_workspace_that_was_deleted_with_its_resources_is_replaced_only_on_a_persons_word() -> Result<()>
{
    let world = World::start();
    let demo = provisioned(&world, workspace("demo"));
    let old = id_of(&demo);

    world.hcp.delete_workspace("demo")?;

    demo.wait_stalled("WorkspaceLost");
    assert_eq!(world.hcp.workspace_count(), 0);
    demo.annotate(ACKNOWLEDGE, old.as_str());
    assert_ne!(demo.wait_ready().text("/status/workspaceID"), old);
    Ok(())
}

#[test]
fn a_changed_organization_neither_makes_a_twin_nor_passes_for_an_empty_state() {
    let world = World::start();
    let demo = provisioned(&world, automatic("demo", "destroy"));
    set_token(&world, &world.hcp.add_organization("other"));

    demo.patch_spec(json!({"organization": "other"}));
    demo.wait_stalled("LocationChanged");
    demo.delete();

    demo.wait_stalled("LocationChanged");
    assert_eq!(world.hcp.workspace_count(), 1);
    assert_intact(&world, &demo);
    set_token(&world, TOKEN);
    demo.patch_spec(json!({"organization": "acme"}));
    ends_safely(&world, &demo);
}

#[test]
fn another_server_is_not_even_asked() -> Result<()> {
    let world = World::start();
    let demo = provisioned(&world, automatic("demo", "destroy"));
    world.operator.kill();
    demo.delete();
    let other = Hcp::start()?;

    let address = format!("--tfe-address={}", other.address());
    let _misdirected = world.add_operator(&[&address, "--leader-elect=false"]);

    demo.wait_stalled("LocationChanged");
    assert!(other.requests().is_empty());
    assert_intact(&world, &demo);
    Ok(())
}
