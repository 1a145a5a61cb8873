//! Against HashiCorp's operator: its examples, and the remote state that it leaves.

use std::collections::BTreeSet;

use runwarden_tests::hcp::Hcp;
use runwarden_tests::prelude::*;
use runwarden_tests::upstream::Upstream;
use serde_json::Value;

use super::stages::{Catalog, stages};
use super::{remote, wait_remote, watchful};
use crate::common::ready;
use crate::upstream_common::{examples_of, provide_token, wait_reconciled_by_upstream};

/// Where the two differ after every stage: the marker of who created the workspace.
const MARKER: [&str; 2] = ["/settings/source-name", "/settings/source-url"];
/// Where they differ after one stage.
const DIFFERENCES: [(&str, &str); 1] = [
    // It never switches from one SSH key to another.
    ("changed", "/ssh-key"),
];

#[test]
#[ignore = "needs HashiCorp's operator: ./dev test upstream -- --ignored"]
fn both_operators_leave_the_same_remote_state_but_for_the_listed_differences() -> Result<()> {
    Upstream::confine(|upstream| {
        let (ours, theirs) = (watchful(), World::builder().stopped().start());
        let _running = upstream.start(&theirs, &["--workspace-sync-period=2s"]);
        let catalogs = [Catalog::add_to(&ours.hcp)?, Catalog::add_to(&theirs.hcp)?];
        for (our, their) in stages(&catalogs[0]).into_iter().zip(stages(&catalogs[1])) {
            ready(&ours, our.manifest);
            wait_reconciled_by_upstream(&theirs.apply(their.manifest));
            (our.by_hand)(&ours.hcp, &catalogs[0])?;
            (their.by_hand)(&theirs.hcp, &catalogs[1])?;
            wait_remote(&ours, our.name, &our.remote);

            let of_stage = DIFFERENCES.iter().filter(|(stage, _)| *stage == our.name);
            let listed = of_stage.map(|(_, place)| *place).chain(MARKER);
            let listed: BTreeSet<_> = listed.map(str::to_owned).collect();
            eventually(&format!("both agree once {}", our.name), || {
                let (ours, theirs) = (remote(&ours), remote(&theirs));
                let found = differences("", &ours, &theirs);
                anyhow::ensure!(found == listed, "{found:?}\nours: {ours}\ntheirs: {theirs}");
                Ok(())
            });
        }
        Ok(())
    })
}

#[test]
#[ignore = "needs HashiCorp's source: ./dev test upstream -- --ignored"]
fn upstreams_example_workspaces_apply_unchanged() -> Result<()> {
    let examples = examples_of("Workspace")?;
    assert!(examples.len() >= 8, "only {} examples", examples.len());

    // They share their names, and each makes a new workspace.
    for example in examples {
        let world = World::start();
        provide_token(&world, &example);
        provide_for(&example, &world.hcp);

        ready(&world, example.clone());
        let remote = Json(world.hcp.snapshot(example.text("/spec/name")).unwrap());
        for (field, part) in [
            ("terraformVariables", "variables"),
            ("variableSets", "variable-sets"),
            ("runTriggers", "run-triggers"),
            ("runTasks", "run-tasks"),
            ("notifications", "notifications"),
        ] {
            assert_eq!(
                size(&remote[part]),
                size(&example["spec"][field]),
                "{example}"
            );
        }
        for (field, part) in [
            ("/spec/project/name", "/project"),
            ("/spec/terraformVersion", "/settings/terraform-version"),
        ] {
            assert!(
                ["", remote.text(part)].contains(&example.text(field)),
                "{example}"
            );
        }
    }
    Ok(())
}

/// Adds to the organization whatever a manifest refers to.
fn provide_for(manifest: &Json, hcp: &Hcp) {
    type Add = fn(&Hcp, &str) -> String;
    let workspace: Add = |hcp, name| hcp.create_workspace(name).unwrap();
    for (field, add) in [
        ("/spec/runTriggers", workspace),
        ("/spec/runTasks", Hcp::add_run_task),
        ("/spec/variableSets", Hcp::add_variable_set),
    ] {
        for reference in manifest.items(field) {
            match reference.text("/id") {
                "" => add(hcp, reference.text("/name")),
                id => {
                    hcp.reserve_id(id);
                    add(hcp, id)
                }
            };
        }
    }
    if let Some(project) = manifest["spec"]["project"]["name"].as_str() {
        hcp.add_project(project);
    }
    let notifications = manifest.items("/spec/notifications");
    for email in notifications
        .iter()
        .flat_map(|one| one.items("/emailUsers"))
    {
        hcp.add_member(email.text(""));
    }
}

fn size(collection: &Value) -> usize {
    match collection {
        Value::Array(items) => items.len(),
        Value::Object(entries) => entries.len(),
        _ => 0,
    }
}

/// JSON pointers to the places where two documents differ.
fn differences(at: &str, ours: &Value, theirs: &Value) -> BTreeSet<String> {
    match (ours, theirs) {
        (Value::Object(left), Value::Object(right)) => (left.keys().chain(right.keys()))
            .flat_map(|key| differences(&format!("{at}/{key}"), &ours[key], &theirs[key]))
            .collect(),
        _ if ours == theirs => BTreeSet::new(),
        _ => [at.to_owned()].into(),
    }
}
