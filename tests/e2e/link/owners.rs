//! One workspace has one owner, however a second object comes to name it.

use runwarden_tests::prelude::*;

use super::id_of;
use crate::common::*;

const LINK: &str = "runwarden.io/workspace";

/// An object named `original` under `destroy`, which has adopted a workspace with three resources.
fn original(world: &World) -> Result<(Object, String)> {
    let id = world.hcp.create_workspace("original")?;
    let manifest = automatic("original", "destroy").with_annotation(ADOPT, &id);
    Ok((provisioned(world, manifest), id))
}

fn copy() -> Json {
    automatic("copy", "destroy")
}

fn link_renamed(original: &Object) -> String {
    let link = original.get().annotation(LINK).to_owned();
    link.replace(&format!("/{}", original.name()), "/copy")
}

#[track_caller]
fn is_kept_out(world: &World, copy: &Object, original: &Object) {
    let stalled = copy.wait_stalled("AlreadyOwned");
    assert_says(&stalled.message("Stalled"), "/original");
    copy.delete();
    copy.wait_gone();
    world.settle();
    assert_intact(world, original);
    assert!(world.hcp.runs("original").is_empty());
    original.wait_ready();
}

#[test]
fn a_copy_that_still_adopts_is_kept_out() -> Result<()> {
    let world = World::start();
    let (original, id) = original(&world)?;

    let copy = world.apply(copy().with_annotation(ADOPT, &id));

    is_kept_out(&world, &copy, &original);
    Ok(())
}

#[test]
fn a_copy_with_its_name_replaced_in_the_link_is_kept_out() {
    let world = World::start();
    let original = provisioned(&world, automatic("original", "destroy"));

    let copy = world.apply(copy().with_annotation(LINK, &link_renamed(&original)));

    is_kept_out(&world, &copy, &original);
}

#[test]
fn an_older_object_that_is_given_the_id_in_its_status_is_kept_out() -> Result<()> {
    let world = World::start();
    let copy = ready(&world, copy());
    let (original, id) = original(&world)?;

    copy.patch_status(json!({"workspaceID": id}));
    copy.annotate("example.com/edited", "1");

    is_kept_out(&world, &copy, &original);
    Ok(())
}

#[test]
fn of_a_pair_that_both_had_the_workspace_it_stays_with_the_one_that_it_was_created_for() {
    let world = World::start();
    let copy = ready(&world, copy());
    let original = provisioned(&world, automatic("original", "destroy"));
    world.operator.kill();
    copy.patch_status(json!({"workspaceID": id_of(&original)}));
    copy.annotate(LINK, link_renamed(&original).as_str());

    world.operator.restart();

    is_kept_out(&world, &copy, &original);
}

#[test]
fn of_two_that_adopt_at_once_in_two_shards_one_gets_the_workspace() -> Result<()> {
    let world = World::builder().flag("--selector=shard=a").start();
    world.add_operator(&["--selector=shard=b", "--lease-name=shard-b"]);
    let id = world.hcp.create_workspace("shared")?;
    let read = Fault::on("GET", &format!("/workspaces/{id}"));
    let reads = world.hcp.inject(read.always().gate_before());
    let pair = ["a", "b"].map(|name| {
        world.apply(
            workspace(name)
                .with_label("shard", name)
                .with_annotation(ADOPT, &id),
        )
    });
    eventually("both are adopting", || reads.hits() >= 2);

    reads.release();

    pair[0].wait_ready();
    assert_says(
        &pair[1].wait_stalled("AlreadyOwned").message("Stalled"),
        "/a",
    );
    assert_eq!(world.hcp.workspace(&id).unwrap().name(), "a");
    Ok(())
}

#[test]
fn a_copy_of_an_object_that_this_operator_cannot_see_waits_for_a_persons_word() -> Result<()> {
    let world = World::builder().flag("--installation-id=here").start();
    let marker = "https://runwarden.invalid/here/elsewhere/original";
    let id =
        (world.hcp).create_workspace_with(json!({"name": "original", "source-url": marker}))?;
    let host = world.hcp.address().replace("http://", "");
    let link = format!("{host}/acme/{id} for here/{}/copy", world.tenant.name());

    let copy = world.apply(copy().with_annotation(LINK, &link));

    assert_says(
        &copy.wait_stalled("AlreadyOwned").message("Stalled"),
        "elsewhere/original",
    );
    copy.annotate(ACKNOWLEDGE, "elsewhere/original");
    assert_eq!(copy.wait_ready().text("/status/workspaceID"), id);
    Ok(())
}

#[test]
fn a_copy_that_is_deleted_together_with_a_retained_original_destroys_nothing() {
    let world = World::start();
    let original = provisioned(&world, automatic("original", "retain"));
    let copy = world.apply(copy().with_annotation(LINK, &link_renamed(&original)));
    copy.wait_stalled("AlreadyOwned");
    world.operator.kill();
    original.delete();
    original.remove_finalizer(FINALIZER);
    copy.delete();

    world.operator.restart();

    copy.wait_gone();
    assert_eq!(world.hcp.workspace("original").unwrap().resources, 3);
}

#[test]
fn a_rename_under_destroy_destroys_nothing_and_can_be_finished() {
    let world = World::start();
    let old = provisioned(&world, automatic("old", "destroy"));
    let id = id_of(&old);

    let new = world.apply(automatic("new", "destroy").with_spec(json!({"name": "old"})));
    old.delete();

    assert_says(
        &old.wait_stalled("SuccessorWaiting").message("Stalled"),
        "/new",
    );
    world.settle();
    assert_intact(&world, &old);
    new.annotate(ADOPT, id.as_str());
    new.wait_stalled("AdoptionRefused");
    old.patch_spec(json!({"deletionPolicy": "retain"}));
    old.wait_gone();
    assert_eq!(new.wait_ready().text("/status/workspaceID"), id);
    assert!(world.hcp.runs("old").is_empty());
}

#[test]
fn an_object_restored_without_its_status_serves_only_a_new_request() {
    let world = World::start();
    let manifest = || automatic("demo", "retain");
    let demo = world.apply(manifest().with_annotation("runwarden.io/run", "1"));
    shows_run(
        &demo,
        &nth_run(&world, &demo, 1, RunStatus::Applied).id,
        "applied",
    );
    world.settle();
    let backup = manifest()
        .with(json!({"metadata": {"annotations": demo.get()["metadata"]["annotations"]}}));
    let restore = |manifest: Json| {
        demo.delete();
        demo.wait_gone();
        ready(&world, manifest);
        world.settle();
    };

    restore(backup.clone());
    assert_eq!(world.hcp.runs("demo").len(), 1);
    restore(
        backup
            .clone()
            .with(json!({"metadata": {"annotations": {"runwarden.io/served": null}}})),
    );
    assert_eq!(world.hcp.runs("demo").len(), 1);
    restore(backup.with_annotation("runwarden.io/run", "2"));
    assert_eq!(world.hcp.runs("demo").len(), 2);
}
