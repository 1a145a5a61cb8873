//! Findings, levels of enforcement and fallbacks, with policies that are bound as the operator's are.

use runwarden_sdk::testing::given;
use runwarden_sdk::{Action, Answer, Finding, Input, Step};
use serde_json::json;

use super::{check, native};
use crate::lifecycle::{self, Decision, had_it_counted, is_plan_only};
use crate::policy::Policy;
use crate::sim::{Policies, replay};

/// A policy that gives the answer in its settings.
fn saying(name: &str, keys: &str, answer: &str) -> Policy {
    let keys = format!("{keys}, settings: {{action: {answer}}}");
    native(name, &keys, |input| match input.step {
        Step::Validate => Answer::default(),
        _ => serde_json::from_value(input.settings.clone()).unwrap(),
    })
}

fn reviewer(name: &str, enforcement: &str, answer: &str) -> Policy {
    let keys = format!("steps: [review], enforcement: {enforcement}");
    saying(name, &keys, answer)
}

const OPEN: &str = "findings: [{severity: error, address: aws_vpc.main, message: it is open}]";

#[test]
fn every_policy_has_its_findings_shown_whatever_it_answers() {
    let noting = "pass, findings: [{severity: info, message: \"a\\e[2J\\nnote\"}]";
    check(
        "timeline: [{request: apply}], settle: 5m, expect: {reason: PolicyHold, findings: [
           {}, {severity: error, address: aws_vpc.main, policy: strict}, {message: a note}]}",
        [
            reviewer("noting", "mandatory", noting),
            reviewer("strict", "mandatory", &format!("hold, {OPEN}")),
            saying(
                "trial",
                "steps: [review], mode: shadow",
                &format!("pass, {OPEN}"),
            ),
        ],
    );
}

#[test]
fn an_advisory_policy_neither_blocks_nor_permits() {
    for (answer, found) in [
        ("hold, reason: too dear", "answered hold: too dear"),
        ("discard", "answered discard"),
        ("wait", "answered wait"),
        ("retry", "the policy failed"),
    ] {
        check(
            &format!(
                "timeline: [{{request: apply}}], settle: 5m, allow: [faults], expect: {{
                   runs: [{{phase: succeeded}}], findings: [{{severity: warning, message: '{found}'}}]}}"
            ),
            [reviewer("advice", "advisory", answer)],
        );
    }
    check(
        "given: {applyMethod: manual}, timeline: [{request: apply}], settle: 5m,
         expect: {reason: AwaitingApproval, findings: 0}",
        [reviewer("advice", "advisory", "approve")],
    );
}

#[test]
fn the_removal_of_an_advisory_policy_blocks_nothing() {
    let keys = "timeline: [remove-policy, {request: apply}], settle: 5m";
    for (enforcement, reason) in [("advisory", "Settled"), ("overridable", "PolicyMissing")] {
        check(
            &format!("{keys}, expect: {{reason: {reason}}}"),
            [reviewer("gone", enforcement, "pass")],
        );
    }
}

#[test]
fn an_override_is_for_one_plan_and_an_approval_is_none() {
    for answer in ["hold", "discard"] {
        let report = check(
            "timeline: [{request: apply}, approve, {wait: 5m},
               {expect: {reason: PolicyHold, message: runwarden.io/override to run-1}},
               override, {wait: 5m},
               {expect: {status: Ready, findings: [{message: a person overrode it}]}},
               {request: apply}],
             settle: 5m, expect: {runs: [{phase: succeeded}, {phase: awaiting-confirmation}]}",
            [reviewer("cost", "overridable", answer)],
        );
        let overridden = |it: &&Decision| it.votes[0].overridden;
        let approval = report.decisions.iter().find(overridden).unwrap();
        assert_eq!(approval.answer.action, Action::Approve);
    }
}

#[test]
fn an_override_is_no_approval_and_moves_no_mandatory_policy() {
    check(
        "given: {applyMethod: manual}, timeline: [{request: apply}, override], settle: 5m,
         expect: {reason: AwaitingApproval, policy: standard}",
        [reviewer("cost", "overridable", "hold")],
    );
    check(
        "given: {annotations: {runwarden.io/override: run-1}}, timeline: [{request: apply}],
         settle: 5m, expect: {reason: PolicyHold, policy: law}",
        [reviewer("law", "mandatory", "hold")],
    );
    check(
        "timeline: [{request: apply}], settle: 5m, expect: {reason: PolicyHold, policy: law}",
        [
            reviewer("cost", "overridable", "hold"),
            reviewer("law", "mandatory", "hold"),
        ],
    );
}

#[test]
fn an_override_of_a_deletion_covers_that_step_alone() {
    let keys = "steps: [delete, start], enforcement: overridable";
    check(
        "timeline: [delete, override, {wait: 5m}, {expect: {runs: 0, message: holds the start step}}],
         settle: 0s",
        [saying("careful", keys, "hold")],
    );
    check(
        "timeline: [delete, {wait: 1h}, {expect: {reason: PolicyHold}}, override],
         expect: {status: Gone}",
        [saying(
            "careful",
            "steps: [delete], enforcement: overridable",
            "hold",
        )],
    );
}

#[test]
fn a_fallback_counts_only_where_the_others_pass() {
    for (default, own, winner) in [
        ("hold", "approve", "own"),
        ("retry", "approve", "own"),
        ("hold", "pass", "default"),
        ("retry", "pass", "default"),
        ("pass", "pass", "standard"),
    ] {
        let mut policies = Policies::new([
            saying("default", "mode: fallback", default),
            reviewer("own", "mandatory", own),
        ]);
        let ruling = lifecycle::consult(&mut policies, &mut given(Step::Review));
        assert_eq!(ruling.chosen.policy, winner, "{default} beside {own}");
    }
}

#[test]
fn a_shadow_records_what_it_would_have_changed() {
    for (mode, own, changed) in [
        ("shadow-fallback", "pass", true),
        ("shadow-fallback", "approve", false),
        ("shadow", "approve", true),
    ] {
        let mut policies = Policies::new([
            saying("trial", &format!("mode: {mode}"), "hold"),
            reviewer("own", "mandatory", own),
        ]);
        let mut input = Input::from(given(Step::Review));
        let ruling = lifecycle::consult(&mut policies, &mut input);

        assert_eq!(ruling.chosen.answer.action, Action::Approve);
        let recorded = json!(ruling.votes[0])["wouldDecide"]["action"] == "hold";
        assert_eq!(recorded, changed, "{mode} beside {own}");
        assert_eq!(
            had_it_counted(&ruling.votes, 0, &input).policy == "trial",
            changed
        );
    }
}

#[test]
fn a_plan_only_run_is_reviewed_once_and_nothing_is_acted_on() {
    for (kind, earlier) in [("Workspace", ""), ("Stack", "{}, ")] {
        for answer in ["approve", "discard", "replan", "hold", "retry"] {
            let policy = native(
                "eager",
                &format!("steps: [review], settings: {answer}"),
                |it| {
                    let action = serde_json::from_value(it.settings.clone()).unwrap();
                    let answer = Answer::new(action).with_findings([Finding::info("seen")]);
                    if is_plan_only(it) {
                        answer
                    } else {
                        Answer::default()
                    }
                },
            );
            let report = check(
                &format!(
                    "given: {{kind: {kind}}}, allow: [faults],
                     timeline: [{{wait: 5m}}, {{request: plan}}, {{wait: 5m}}, restart],
                     expect: {{runs: [{earlier}{{planOnly: true, phase: succeeded}}], reason: Settled}}"
                ),
                [policy.clone()],
            );
            let reviews = report.decisions.iter().filter(|it| is_plan_only(&it.input));
            let [review] = Vec::from_iter(reviews)[..] else {
                panic!("{:#?}", report.timeline);
            };
            assert_eq!(review.answer.action, Action::Pass);
            assert_eq!(review.input.plan.as_ref().unwrap().changes.len(), 1);
            let found = if matches!(answer, "discard" | "hold") {
                2
            } else {
                1
            };
            assert_eq!(review.findings().list.len(), found, "{answer}");
            assert!(!replay(&[review], &policy, &|_| unreachable!())[0].changed);
        }
    }
}

#[test]
fn a_persons_own_plan_only_run_of_a_stack_is_reviewed_too() {
    check(
        "given: {kind: Stack}, outcomes: [{plan: []}],
         timeline: [{wait: 5m}, {expect: {findings: 0}}, {start: {operation: apply, planOnly: true}}],
         settle: 5m, expect: {findings: [{address: aws_vpc.main}]}",
        [reviewer("strict", "mandatory", &format!("pass, {OPEN}"))],
    );
}
