//! Adopting a workspace that has more than the spec lists.

use runwarden_tests::prelude::*;

use super::remote;
use crate::common::{ACKNOWLEDGE, assert_says, automatic, nth_run};

/// Waits for the preview that mentions `part`, and returns it with the word that accepts it.
#[track_caller]
fn preview(object: &Object, part: &str) -> (String, String) {
    let seen = object.wait_for(&format!("previews {part}"), |seen| {
        seen.reason("Stalled") == "AdoptionPending" && seen.message("Stalled").contains(part)
    });
    let message = seen.message("Stalled");
    let consent = message.split('`').find(|word| word.starts_with("adopt-"));
    (message.clone(), consent.expect("a word to give").into())
}

#[test]
fn adoption_shows_what_it_would_remove_and_removes_only_what_was_shown() -> Result<()> {
    let world = World::start();
    let repository = json!({"identifier": "acme/network", "oauth-token-id": "ot-1"});
    let by_hand = json!({"name": "demo", "vcs-repo": repository});
    let id = world.hcp.create_workspace_with(by_hand)?;
    world.hcp.set_variable("demo", "terraform", "size", "1")?;
    world.hcp.set_variable("demo", "env", "KEY", "canary")?;
    world.hcp.set_tag("demo", "legacy", true)?;
    let manifest = automatic("demo", "retain")
        .with_annotation("runwarden.io/adopt", &id)
        .with_annotation("runwarden.io/run", "1");
    let demo = world.apply(manifest);

    let (message, first) = preview(&demo, "variables (env/KEY, terraform/size)");
    assert_says(&message, "versionControl (acme/network)");
    assert_says(&message, "tags (legacy)");
    assert_says(&message, "overwrite settings (auto-apply");
    assert!(!message.contains("canary"));

    world.hcp.set_variable("demo", "env", "LATE", "1")?;
    demo.annotate(ACKNOWLEDGE, first.as_str());
    let (_, second) = preview(&demo, "env/LATE");
    assert_ne!(first, second);
    assert!(world.hcp.writes().is_empty());
    assert_eq!(demo.get().text("/status/workspaceID"), "");

    demo.annotate(ACKNOWLEDGE, second.as_str());
    nth_run(&world, &demo, 1, RunStatus::Applied);
    assert_eq!(demo.wait_ready().text("/status/workspaceID"), id);
    let remote = remote(&world);
    assert_eq!(
        (&remote["variables"], &remote["tags"]),
        (&json!({}), &json!([]))
    );
    let writes = world.hcp.writes().into_iter();
    let mut after_run = writes.skip_while(|write| !write.is("POST", "/runs"));
    assert!(after_run.all(|write| write.method != "DELETE"));
    Ok(())
}

#[test]
fn adoption_goes_ahead_once_the_spec_lists_all_there_is() -> Result<()> {
    let world = World::start();
    let id = world.hcp.create_workspace("demo")?;
    world.hcp.set_variable("demo", "terraform", "size", "1")?;
    let demo = world.apply(workspace("demo").with_annotation("runwarden.io/adopt", &id));
    preview(&demo, "terraform/size");

    demo.patch_spec(json!({"terraformVariables": [{"name": "size", "value": "1"}]}));
    assert_eq!(demo.wait_ready().text("/status/variables/0/name"), "size");
    assert_eq!(world.hcp.count("*", "/workspaces/*/vars/*"), 0);
    Ok(())
}
