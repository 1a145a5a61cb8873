//! What happens to the store while an engine is at work on it.

use runwarden_tests::prelude::*;

use super::steps::*;
use crate::common::{assert_says, kubectl};
use crate::stack_common::*;

#[test]
fn an_apply_is_recovered_when_the_state_namespace_is_deleted_under_it() {
    let builder = World::builder().all_namespaces();
    let world = with_node(builder.namespaces("team-a", "runwarden-system"));
    let (demo, thing) = applying(&world, stack("demo").with_spec(retain()));

    home(&world).itself().delete();
    eventually("the Job has lost its rights", || {
        home(&world).list("RoleBinding").is_empty()
    });
    thing.allow("create");
    demo.wait_event("StateRescued");
    shell(
        &world,
        world.dir(),
        &block("backup.md", "After the state namespace was deleted"),
    );

    demo.wait_event("StateRecovered");
    assert_eq!(plan(&world.tenant, "demo"), "none");
    assert_eq!(thing.log(), ["create a"]);
}

#[test]
fn an_apply_is_saved_when_its_own_namespace_is_deleted_under_it() {
    let world = with_node(World::builder().cluster_wide_rights());
    let (demo, _) = applying(&world, stack("demo").with_spec(retain()));

    world.tenant.itself().delete();

    demo.wait_gone();
    let saved = pull(&world, "demo");
    assert_eq!(
        saved["resources"][0]["instances"][0]["status"], "tainted",
        "{saved}"
    );
}

#[test]
fn secrets_that_are_deleted_under_an_apply_take_its_state_and_are_put_back() {
    let world = with_node(World::builder());
    let (demo, thing) = applying(&world, stack("demo").with_spec(retain()));

    kubectl(&home(&world), "delete secrets --all --wait=false");
    assert_says(
        &push(&world, "demo --yes", state_file("a", 1).to_string()).stderr,
        "lock",
    );
    thing.allow("create");

    demo.wait_event("StateRecreated");
    applied(&demo, "");
    assert_eq!(plan(&world.tenant, "demo"), "none");
    eventually("only the history and one chunk are left", || {
        secrets_of(&world, "demo").len() == 2
    });
}

#[test]
fn an_old_secret_is_not_migrated_while_someone_holds_its_lock() {
    let world = with_node(World::builder());
    let info = json!({"Who": "ada@laptop"}).to_string();
    let lease = home(&world).apply(json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": "lock-tfstate-default-demo-state", "annotations": {"app.terraform.io/lock-info": info}},
        "spec": {"holderIdentity": "theirs"},
    }));
    let old = put_old_secret(&world, &state_file("old", 3));
    let demo = world.apply(stack("demo"));

    demo.wait_text("/status/locks/0/holder", "ada@laptop");
    assert!(old.exists() && world.node().pods().is_empty());
    demo.annotate("runwarden.io/unlock", "theirs");

    applied(&demo, "");
    assert_eq!(Thing::named(&world, "demo").log(), [""; 0]);
    assert!(!old.exists() && !lease.exists());
}
