//! Each apply adds a version, any version can be restored, and old ones are pruned.

use runwarden_tests::prelude::*;

use super::steps::*;
use crate::common::{assert_says, exits, request_run};
use crate::stack_common::*;

#[test]
fn each_apply_is_a_version_and_restoring_one_changes_nothing_else() {
    let world = with_node(World::builder());
    let demo = world.apply(stack("demo"));
    let first = applied(&demo, "");
    demo.patch_spec(v("b"));
    let second = applied(&demo, &first);

    let entries = history(&world, "demo");
    assert_eq!(entries.len(), 2, "{entries:?}");
    for (entry, (number, run, value)) in entries.iter().zip([(2, &second, "b"), (1, &first, "a")]) {
        let pulled = pull(&world, &format!("demo --version {number}"));
        assert_eq!(pulled["outputs"]["o"]["value"], value);
        let expected = json!({
            "version": number,
            "current": number == 2,
            "time": entry["time"],
            "serial": pulled["serial"],
            "lineage": pulled["lineage"],
            "resources": 1,
            "bytes": entry["bytes"],
            "origin": "apply",
            "run": run,
        });
        assert_eq!(**entry, expected);
        assert!(entry.text("/time").parse::<jiff::Timestamp>().is_ok());
        assert!(entry["bytes"].as_u64() > Some(0));
    }
    let table = state(&world, "history demo").success();
    let rows: Vec<_> = table.lines().collect();
    assert!(rows[0].starts_with("VERSION") && rows[1].starts_with("2 (current)"));
    assert!(rows[2].ends_with(&format!("run {first}")), "{table}");
    assert_says(&exits(2, state(&world, "pull demo --version 7")), "7");
    assert_says(&exits(2, state(&world, "history dmeo")), "dmeo");

    let shown = exits(0, state(&world, "restore demo --version 1 --yes"));
    assert_says(&shown, "terraform_data.x");
    assert_eq!(versions(&world, "demo"), [3, 2, 1]);
    assert_eq!(history(&world, "demo")[0]["origin"], "restore");
    let restored = pull(&world, "demo");
    assert_eq!(restored["outputs"]["o"]["value"], "a");
    assert_ready(&demo.wait_for("has seen the restore", |seen| {
        seen.is("Stalled") || seen["status"]["state"]["serial"] == restored["serial"]
    }));
    assert_ne!(plan(&world.tenant, "demo"), "none");
    assert_eq!(world.tenant.list("Run").len(), 3);
    let outputs = world.object("ConfigMap", "demo-outputs").get();
    assert_eq!(outputs.text("/data/o"), "b");

    demo.patch_spec(manual());
    request_run(&demo, "1");
    let stale = run_in(&demo, "awaiting-confirmation", "");
    state(&world, "restore demo --version 2 --yes").success();
    let again = world.object("Run", &run_in(&demo, "succeeded", &stale));
    assert_eq!(again.get().text("/status/changes"), "none");
    let log = Thing::named(&world, "demo").log();
    assert_eq!(log, ["create a", "destroy a", "create b"]);
}

#[test]
fn versions_are_pruned_by_number_and_by_size_but_never_the_last_two() {
    let builder = World::builder().flag("--state-history=3");
    let world = with_node(builder.flag("--state-history-size=1Mi"));
    applied(&world.apply(stack("demo")), "");
    let add = |padding: &str| {
        let current = pull(&world, "demo");
        let serial = current["serial"].as_u64().unwrap() + 1;
        let output = json!({"value": format!("{serial}{padding}"), "type": "string"});
        let next = current.with(json!({"serial": serial, "outputs": {"padding": output}}));
        push(&world, "demo --yes", next.to_string()).success();
    };
    let keeps = |numbers: &[u64], chunks: usize| {
        eventually(&format!("only {numbers:?} are kept"), || {
            let kept = (versions(&world, "demo"), secrets_of(&world, "demo").len());
            anyhow::ensure!(kept == (numbers.to_vec(), chunks + 1), "{kept:?}");
            Ok(())
        });
    };

    (0..4).for_each(|_| add(""));
    keeps(&[5, 4, 3], 3);

    // Each of these is over the limit by itself, and takes two chunks.
    let padding = noise(3 << 19);
    (0..3).for_each(|_| add(&padding));
    keeps(&[8, 7], 4);
    let before_last = pull(&world, "demo --version 7");
    let kept = before_last.text("/outputs/padding/value");
    assert!(kept.ends_with(&padding));
    exits(2, state(&world, "restore demo --version 6 --yes"));
}
