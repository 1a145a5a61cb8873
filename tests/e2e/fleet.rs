//! What a policy knows of the other objects, and of its object's past.

use std::time::Duration;

use runwarden_tests::eventually_within;
use runwarden_tests::prelude::*;

use crate::common::*;

const CAP: usize = 3;

#[test]
fn a_cap_holds_when_all_ask_at_once_and_across_a_restart() -> Result<()> {
    let world = World::start();
    world.apply(Policy::builtin("cap", "circuit-breaker").settings(json!({"maxRunning": CAP})));
    let create = |n| world.apply(automatic(&format!("w{n}"), "retain").with_policies("cap"));
    let all = Vec::from_iter((0..12).map(create));
    for object in &all {
        object.wait_ready();
        (world.hcp).upload(object.name(), Configuration::resources(1))?;
        let script = Script::default().hold(Phase::Plan);
        let script = script.take(Phase::Apply, Duration::from_millis(200));
        world.hcp.script(object.name(), [script]);
    }
    let runs = || Vec::from_iter(all.iter().flat_map(|it| runs_of(&world, it)));
    let waiting = || {
        let is_waiting = |it: &&Object| it.get().message("Ready").contains("runs are at work");
        all.iter().filter(is_waiting).count()
    };

    world.operator.kill();
    all.iter().for_each(|object| request_run(object, "1"));
    world.operator.restart();
    // A restart between an intent and its request would hold that run back until the deadline.
    eventually("the first have begun and the rest wait", || {
        runs().len() >= CAP && waiting() == all.len() - CAP
    });
    world.operator.restart();
    world.settle();
    assert_eq!(runs().len(), CAP);

    // No timer is this quick, so each run that begins was woken by the end of another.
    eventually_within(Duration::from_secs(50), "all have applied", || {
        let mut planning = runs();
        planning.retain(|run| run.status == RunStatus::Planning);
        planning
            .iter()
            .for_each(|run| drop(world.hcp.release_run(&run.id)));
        let applied = |run: &runwarden_tests::hcp::Run| run.status == RunStatus::Applied;
        runs().iter().filter(|run| applied(run)).count() == all.len()
    });
    let spans = runs().into_iter().map(|run| {
        let at = |status| run.entered(status).unwrap();
        at(RunStatus::Pending)..at(RunStatus::Applied)
    });
    let spans = Vec::from_iter(spans);
    let at_work = |at| spans.iter().filter(|span| span.contains(at)).count();
    assert_eq!(spans.iter().map(|it| at_work(&it.start)).max(), Some(CAP));
    Ok(())
}

#[test]
fn a_module_fetches_its_history_and_counts_which_are_recorded_with_commits() -> Result<()> {
    let world = World::start();
    let module = std::fs::read(runwarden_tests::tools::stock_module("retry-budget"))?;
    let settings = json!({"budgets": {"throttled": 1}, "delay": "1s"});
    world.apply(Policy::wasm("budget", module).settings(settings));
    let vcs = json!({"versionControl": {"repository": "acme/net", "oAuthTokenID": "ot-1"}});
    let manifest = automatic("demo", "retain").with_spec(vcs);
    let demo = ready(&world, manifest.with_policies("budget"));
    world.hcp.upload("demo", Configuration::resources(1))?;
    let throttled = "api error ThrottlingException: retry after 2 seconds";
    let errors = [throttled, "connection refused", throttled];
    let scripts = errors.map(|error| Script::default().fail(Phase::Plan, error));
    world.hcp.script("demo", scripts);

    request_run(&demo, "1");
    nth_run(&world, &demo, 2, RunStatus::Errored);
    world.operator.restart();
    let message = demo.wait_stalled("RunFailed").message("Stalled");
    world.settle();

    assert_says(&message, "the budget of 1 for throttled errors is spent");
    let last = decisions(&world, &demo).pop().unwrap();
    let (input, runs) = (&last["input"], &last["input"]["runs"]);
    let history = runs["history"].as_array().unwrap();
    let classes = Vec::from_iter(history.iter().map(|run| &run["error"]["class"]));
    assert_eq!(classes, ["throttled", "network", "throttled"]);
    assert_eq!(history[0]["error"]["code"], "ThrottlingException");
    assert_eq!(history[0]["error"]["retryAfterSeconds"], 2);
    assert_eq!(history[0]["commit"]["author"], "octocat");
    assert_eq!(history[0]["commit"], input["inputs"]["commit"]);
    assert_eq!(runs["failures"], input["fleet"]["namespace"]["failures"]);
    assert_eq!(runs["failures"]["throttled"], 2);
    Ok(())
}
