//! Reading and writing test files, and comparing what they expect.

use runwarden_sdk::time::hours;
use runwarden_sdk::{Input, Step};

use super::{Answering, parse, scenario};
use crate::lifecycle::NoPolicies;
use crate::sim::format::{Given, write};
use crate::sim::search::Generator;
use crate::sim::{ask, play};

const SAMPLE: &str = "\
cases:
  - name: a case
    step: retry
    given:
      object: {labels: {tier: 1}}
      runs: {attempts: 2, tracked: {phaseSeconds: 90s, error: {class: throttled}}}
    expect: {action: retry, after: 90s}
scenarios:
  - name: a scenario
    outcomes:
      - {fail: throttled, times: 2}
    timeline:
      - request: apply
      - wait: 90s
      - delete
    expect: {status: Gone}
";

fn input(step: Step, facts: &str) -> Input {
    let text = format!("cases: [{{name: a, step: {step}, given: {facts}, expect: pass}}]");
    parse(&text).unwrap()[0].cases[0].given.input(step).unwrap()
}

#[test]
fn a_file_means_the_same_however_it_was_saved() {
    let meaning = |text: &str| {
        let documents = parse(text).unwrap();
        let cases = documents.iter().flat_map(|document| &document.cases);
        let cases = cases.map(|case| format!("{:?} {:?}", case.given, case.expect));
        let scenarios = documents.iter().flat_map(|document| &document.scenarios);
        cases
            .chain(scenarios.map(write::scenario))
            .collect::<Vec<_>>()
    };
    let anchored = SAMPLE
        .replace("{fail: throttled, times: 2}", "{<<: *failure, times: 2}")
        .replace("{tier: 1}", "*labels")
        .replace("request: apply", "*request");
    for variant in [
        SAMPLE.replace('\n', "\r\n"),
        format!("\u{feff}{SAMPLE}"),
        SAMPLE.replace('\n', "  # why\n\n"),
        format!(
            "---\n{}...\n",
            SAMPLE.replace("scenarios:", "---\nscenarios:")
        ),
        format!(
            "shared: [&failure {{fail: throttled}}, &labels {{tier: 1}}, &request {{request: apply}}]\n{anchored}"
        ),
        SAMPLE.replace("90s", "1m30s"),
        SAMPLE.replace("90s", "1m 30s"),
        SAMPLE.replace("phaseSeconds: 90s", "phaseSeconds: 90"),
    ] {
        assert_eq!(meaning(&variant), meaning(SAMPLE), "{variant}");
    }
}

#[test]
fn a_mistake_is_shown_with_its_line_and_the_likely_fix() {
    for (right, wrong, line, fix) in [
        ("cases:", "case:", 1, "did you mean `cases`?"),
        ("step: retry", "step: rety", 3, "did you mean `retry`?"),
        ("step: retry", "step:", 3, "the value is missing"),
        ("{status: Gone}", "{runs: '3'}", 16, "no quotes"),
        ("object:", "settings:", 5, "unknown key `settings`"),
        ("attempts:", "atempts:", 6, "did you mean `attempts`?"),
        (
            "class: throttled",
            "class: Throttle",
            6,
            "did you mean `throttled`?",
        ),
        ("after: 90s", "after: 90", 7, "write it like 90s"),
        ("after: 90s", "after: 2m..1m", 7, "as 1m..2m"),
        ("times: 2", "times: twice", 11, "or `always`"),
        ("times: 2", "hang: queued", 9, "ends in two ways"),
        ("request: apply", "change", 13, "write `change: ...`"),
        ("wait: 90s", "wait: 90", 14, "write it like 90s"),
        ("wait: 90s", "wait: 9999d", 9, "limit of 400 days"),
        ("wait: 90s", "{wait: 1s, drift: }", 14, "a `- ` of its own"),
        ("- delete", "- delet", 15, "did you mean `delete`?"),
        ("Gone", "gone", 16, "did you mean `Gone`?"),
        ("{status: Gone}", "{}", 9, "checks nothing"),
    ] {
        let error = parse(&SAMPLE.replace(right, wrong)).unwrap_err();
        let placed = error.starts_with(&format!("f.yaml:{line}:"));
        assert!(placed && error.contains(fix), "{wrong}: {error}");
    }
}

#[test]
fn a_mangled_file_is_refused_or_run_and_never_panics() {
    let pieces: Vec<_> = SAMPLE.split_inclusive([' ', '\n', '{', '}']).collect();
    let odd = [
        "null",
        "[]",
        "{}",
        "-1",
        "0",
        "1e99",
        "18446744073709551615",
        "*x",
        "é",
        "..",
    ];
    let mut read = 0;
    for number in 0..1000 {
        let (mut generator, mut mangled) = (Generator::new(4, number), pieces.clone());
        let (place, words) = (generator.below(pieces.len() as u64), [&pieces[..], &odd]);
        let words = generator.pick(&words);
        mangled[place as usize] = generator.pick(words);
        for mut document in parse(&mangled.concat()).unwrap_or_default() {
            read += 1;
            document
                .cases
                .iter()
                .for_each(|case| drop(ask(case, None, &mut NoPolicies)));
            for scenario in &mut document.scenarios {
                scenario.settle = Some(hours(0));
                play(scenario, &mut NoPolicies);
            }
        }
    }
    assert!(read > 0);
}

#[test]
fn partial_facts_are_merged_into_the_plainest_ones() {
    let retry = input(
        Step::Retry,
        "{runs: {tracked: {phaseSeconds: 1h 30m}}, state: {resources: null}}",
    );
    let tracked = retry.runs.tracked.unwrap();
    assert_eq!(
        (tracked.phase_seconds, tracked.is_ours()),
        (Some(5400), true)
    );
    assert_eq!((retry.state.resources, retry.runs.attempts), (None, 1));

    let now = |time| input(Step::Start, &format!("{{now: {time}}}")).now;
    assert_eq!(
        now("2027-03-01T05:30:00+05:30"),
        now("2027-03-01T00:00:00Z")
    );

    let changes = "changes: [{action: delete, address: module.m.aws_vpc.main}]";
    let plan = input(Step::Review, &format!("{{plan: {{{changes}}}}}"))
        .plan
        .unwrap();
    assert_eq!(
        (plan.changes[0].r#type.as_str(), plan.counts.unwrap().delete),
        ("aws_vpc", 1)
    );
    let unread = input(
        Step::Review,
        &format!("{{plan: {{counts: null, {changes}}}}}"),
    );
    assert_eq!(unread.plan.unwrap().counts, None);
}

#[test]
fn a_cases_plan_is_counted_as_the_operator_counts_it() {
    let facts = "{plan: {moves: [{from: t.old, to: t.a}], changes: [\
        {action: update, address: t.a, detail: import-first}, \
        {action: unknown, address: action.t.b, detail: invoke}]}}";
    let plan = input(Step::Review, facts).plan.unwrap();
    assert_eq!(
        plan.counts.unwrap().to_string(),
        "update 1, import 1, move 1, invoke 1 action"
    );
}

#[test]
fn a_written_scenario_reads_back_as_it_was() {
    for number in 0..200 {
        let mut generator = Generator::new(5, number);
        let mut written = generator.opening(&Given::default());
        (written.timeline, written.expect.locked) = (generator.timeline(hours(2)), Some(false));
        written.name.text = "null".into();
        let text = write::scenario(&written);
        let read = parse(&text).unwrap().remove(0).scenarios.remove(0);
        assert_eq!(
            (read.name.text, read.given, read.outcomes, read.timeline),
            (
                written.name.text,
                written.given,
                written.outcomes,
                written.timeline
            ),
            "{text}"
        );
    }
}

#[test]
fn every_expectation_can_fail() {
    let report = play(
        &scenario(
            "timeline: [{request: apply}], expect: {maxAttempts: 0, status: Gone, reason: Locked, \
             message: x, policy: x, state: deleted, resources: 9, locked: true, runs: [{operation: \
             destroy, phase: failed, startedBy: person, endedBy: person, trigger: drift, planOnly: \
             true, mode: no-refresh, error: auth, at: 1s.., after: 0s, endedAt: ..40s}, {}]}",
        ),
        &mut NoPolicies,
    );
    assert_eq!(report.failures.len(), 20, "{:#?}", report.failures);

    let report = play(
        &scenario("timeline: [{wait: 1s}, approve]"),
        &mut NoPolicies,
    );
    let failure = &report.failures[0];
    assert_eq!(
        [&failure.what, &failure.expected, &failure.actual],
        ["event 2", "approve", "no plan awaits confirmation in 24h"]
    );
}

#[test]
fn a_fault_does_not_pass_for_the_hold_that_a_case_expects() {
    let file = parse("cases: [{name: a, step: retry, expect: hold}]").unwrap();
    let report = ask(
        &file[0].cases[0],
        None,
        &mut Answering(|_: &Input| Err("it trapped".into())),
    );
    assert_eq!(report.failures[0].actual, "p failed: it trapped");
}
