//! What policies are told of an object's past: its runs, their failures and their commits.

use runwarden_sdk::{ErrorClass, Input, Phase, Step};

use super::scenario;
use crate::lifecycle::{MAX_HISTORY, NoPolicies};
use crate::policy::{Code, Config, Policy};
use crate::sim::{Pace, Policies, Simulation, play};

/// The inputs of the decisions at one step of a scenario, in which nothing else is bound.
fn inputs(step: Step, keys: &str) -> Vec<Input> {
    let report = play(&scenario(keys), &mut NoPolicies);
    assert_eq!(report.failures, []);
    let inputs = report.decisions.into_iter().map(|it| it.input);
    inputs.filter(|input| input.step == step).collect()
}

#[test]
fn the_history_has_everyones_runs_in_order_and_a_success_resets_only_the_counts() {
    let input = inputs(
        Step::Retry,
        "outcomes: [{fail: quota}, {}, {}, {error: 'Error: api error SlowDown: wait 5s'}, {fail: denied}],
         timeline: [request: apply, wait: 1h, outage: 1h, start: refresh, wait: 2h, restart, request: apply],
         expect: {runs: 5}",
    );
    let runs = &input.last().unwrap().runs;

    let ids = Vec::from_iter(runs.history.iter().map(|run| run.id.as_str()));
    assert_eq!(ids, ["run-1", "run-2", "run-3", "run-4", "run-5"]);
    assert!(!runs.history[2].is_ours() && runs.history[2].phase == Phase::Succeeded);
    let error = runs.history[3].error.as_ref().unwrap();
    assert_eq!(error.text.as_deref(), Some("api error SlowDown: wait 5s"));
    assert_eq!(error.code.as_deref(), Some("SlowDown"));
    assert_eq!(
        (error.retry_after_seconds, error.truncated),
        (Some(5), false)
    );
    let expected = [(ErrorClass::Throttled, 1), (ErrorClass::Denied, 1)];
    assert_eq!(*runs.failures, expected.into_iter().collect());
}

#[test]
fn runs_that_ended_unseen_are_in_the_history() {
    let input = inputs(
        Step::Start,
        "timeline: [outage: 1h, start: apply, start: refresh, wait: 2h, request: apply], expect: {runs: 3}",
    );
    let ids = Vec::from_iter(input[0].runs.history.iter().map(|run| &run.id));
    assert_eq!(ids, ["run-1", "run-2"]);
}

#[test]
fn a_long_life_of_long_errors_keeps_the_memory_small_and_then_still() {
    let error = format!("Error: api error AccessDenied: {}\\n\\n", "no ".repeat(200)).repeat(20);
    let keys = format!(r#"outcomes: [{{error: "{error}", times: always}}]"#);
    let scenario = scenario(&keys);
    let config = Config::parse("policy.yaml", b"settings: {budgets: {auth: 29}}").unwrap();
    let policy = Policy::new("budget", config, Code::builtin("retry-budget").unwrap());
    let mut policies = Policies::new([policy.unwrap()]);
    let (given, outcomes) = (&scenario.given, &scenario.outcomes);
    let mut simulation = Simulation::new(given, outcomes, &mut policies, Pace::Hurried);

    let request = serde_json::from_str(r#"{"request": "apply"}"#).unwrap();
    simulation.perform(&request).unwrap();
    assert!(simulation.wait_until(runwarden_sdk::time::hours(48), |it| {
        it.summary().message.unwrap().contains("is spent")
    }));
    let memory = simulation.env.object.memory.clone();
    simulation.wait(runwarden_sdk::time::hours(1));

    assert_eq!(simulation.env.object.memory, memory);
    let stored = serde_json::to_value(memory).unwrap();
    let history = &stored["history"]["runs"];
    assert_eq!(history.as_array().unwrap().len(), MAX_HISTORY - 1);
    assert_eq!(history[18]["id"], "run-29");
    assert_eq!(history[0]["error"]["truncated"], true);
    assert_eq!(history[0]["error"]["diagnostics"][0]["forbidden"], true);
    assert!(history.to_string().len() < 16 << 10, "{history}");
}

#[test]
fn a_stack_knows_a_commit_when_it_starts_and_its_author_once_it_has_planned() {
    let scenario =
        "given: {kind: Stack, commit: abc, dependencies: {net: true}, appliedCommits: {net: abc}},
        timeline: [wait: 1h, commit: {id: def, author: ada@example.com}], expect: {runs: 2}";
    let start = inputs(Step::Start, scenario).pop().unwrap();
    let review = inputs(Step::Review, scenario).pop().unwrap();

    let wanted = start.inputs.commit.unwrap();
    assert_eq!((wanted.id.as_str(), wanted.author), ("def", None));
    let planned = review.runs.head.unwrap().commit.unwrap();
    assert_eq!(planned.author.as_deref(), Some("ada@example.com"));
    assert_eq!(review.inputs.commit, Some(planned));
    assert_eq!(
        review.runs.history[0].commit,
        start.object.dependencies[0].commit
    );
}
