//! The `idle` step: schedules and expiry.

use runwarden_sdk::prelude::*;
use runwarden_sdk::{Answer, Step};

use super::{check, native, scenario};
use crate::policy::Policy;
use crate::sim::format::Fault;
use crate::sim::search::Search;
use crate::sim::{Pace, Policies, Simulation};

const IDLE: &str = "steps: [idle]";

/// Applies at 02:30 in Berlin, and is up to two hours late.
fn nightly() -> Policy {
    native(
        "nightly",
        "steps: [idle], timeZones: [Europe/Berlin]",
        |input| {
            let zone = input.zone("Europe/Berlin");
            let slot = zone.previous(input.now, 2, 30);
            Answer::from(match input.now.since(slot) < hours(2) {
                true => Idle::run(RunType::Apply, slot),
                false => Idle::wait(zone.next(input.now, 2, 30).since(input.now)),
            })
        },
    )
}

/// Expires an object after three days, unless it has the label `keep`.
fn preview() -> Policy {
    native("preview", IDLE, |input| {
        let (object, left) = (&input.object, hours(72) - seconds(input.object.age_seconds));
        Answer::from(match left.as_secs() {
            _ if !object.allow_expiry || object.label("keep").is_some() => Idle::pass(),
            0 => Idle::expire(),
            _ => Idle::wait(left),
        })
    })
}

fn hourly(name: &str) -> Policy {
    native(name, IDLE, |input| {
        Idle::run(RunType::Plan, input.now.unix() / 3600).into()
    })
}

#[test]
fn a_schedule_runs_once_a_night_across_a_change_of_the_clocks() {
    // Berlin has no 02:30 on 28 March.
    check(
        "given: {now: 2027-03-26T12:00:00Z}, timeline: [{wait: 14h}, restart], settle: 58h,
         expect: {status: Ready, runs: [
           {at: 13h30m, trigger: scheduled, phase: succeeded}, {at: 37h}, {at: 60h30m}]}",
        [nightly()],
    );
}

#[test]
fn a_slot_gets_one_run_whatever_goes_wrong() {
    for fault in Fault::ALL
        .into_iter()
        .filter(|it| *it != Fault::OverdueRequest)
    {
        let keys = format!("timeline: [{{fault: {fault}}}], expect: {{runs: 1, status: Ready}}");
        check(&keys, [nightly()]);
    }
}

#[test]
fn a_slot_that_start_skips_is_not_asked_for_again() {
    let skip = native("frozen", "steps: [start]", |_| Start::skip().into());
    let report = check("expect: {runs: 0, status: Ready}", [nightly(), skip]);
    let skips = (report.decisions.iter()).filter(|it| it.input.step == Step::Start);
    assert_eq!(skips.count(), 1);
}

#[test]
fn a_slot_that_always_changes_cannot_loop() {
    let restless = native("restless", IDLE, |it| {
        Idle::run(RunType::Refresh, it.now).into()
    });
    check("settle: 59m, expect: {runs: 12, status: Ready}", [restless]);
}

#[test]
fn a_long_wait_leaves_the_object_ready_and_alone() {
    let (given, mut policies) = (
        scenario("given: {allowExpiry: true}").given,
        Policies::new([preview()]),
    );
    let mut simulation = Simulation::new(&given, &[], &mut policies, Pace::Exact);
    let before = (
        simulation.env.operator.writes,
        simulation.env.operator.status.clone(),
    );

    simulation.wait(hours(71));

    let operator = &simulation.env.operator;
    assert_eq!((operator.writes, operator.status.clone()), before);
    assert_eq!(operator.reconciles, 3);
    assert_eq!(
        simulation.follow(&scenario("settle: 0s, expect: {reason: Settled}")),
        []
    );
}

#[test]
fn a_policy_that_does_not_list_the_step_is_not_asked() {
    let old = native("old", "settings: {}", |input| match input.step {
        Step::Idle => Answer::new(Action::Hold),
        _ => Answer::default(),
    });
    check("expect: {reason: Settled}", [old, nightly()]);
}

#[test]
fn an_expiry_warns_survives_a_restart_and_ends_in_the_ordinary_deletion() {
    for (policy, state) in [("destroy", "deleted"), ("retain", "kept")] {
        check(
            &format!(
                "given: {{allowExpiry: true, deletionPolicy: {policy}}},
                 timeline: [{{wait: 72h30m}}, restart, {{wait: 29m}},
                   {{expect: {{status: Ready, reason: Expiring, message: 2027-01-07T13:00:00Z}}}}],
                 settle: 5m, expect: {{status: Gone, state: {state}}}"
            ),
            [preview()],
        );
    }
}

#[test]
fn an_expiry_happens_whatever_goes_wrong() {
    for fault in Fault::ALL {
        let timeline = format!("[{{wait: 72h30m}}, {{fault: {fault}}}]");
        let keys =
            format!("given: {{allowExpiry: true}}, timeline: {timeline}, expect: {{status: Gone}}");
        check(&keys, [preview()]);
    }
}

#[test]
fn an_expiry_is_called_off_and_a_later_one_warns_afresh() {
    for (event, then) in [
        ("{edit: {allowExpiry: false}}", "Settled"),
        ("{edit: {labels: {keep: please}}}", "Settled"),
        ("remove-policy", "Settled"),
        ("{edit: {dependents: [shop]}}", "ExpiryBlocked"),
        ("{request: apply}", "Expiring"),
        ("{request: plan}", "Expiring"),
        ("{start: apply}", "Expiring"),
        ("{change: source}", "Expiring"),
    ] {
        check(
            &format!(
                "given: {{allowExpiry: true}}, timeline: [{{wait: 72h50m}}, {event}], settle: 55m,
                 expect: {{status: Ready, reason: {then}}}"
            ),
            [preview()],
        );
    }
}

#[test]
fn without_consent_the_guard_refuses_and_the_object_stays_ready() {
    check(
        "allow: [refusals], expect: {status: Ready, reason: ExpiryBlocked, message: spec.allowExpiry}",
        [native("reaper", IDLE, |_| Idle::expire().into())],
    );
}

#[test]
fn routine_runs_and_an_expiry_do_not_get_in_each_others_way() {
    check(
        "given: {kind: Stack, allowExpiry: true, driftInterval: 20m},
         timeline: [{wait: 72h59m}, {expect: {status: Ready}}], settle: 10m, expect: {status: Gone}",
        [preview(), hourly("hourly")],
    );
    check(
        "settle: 150m, expect: {runs: 3}",
        [preview(), hourly("hourly")],
    );
}

#[test]
fn a_refusal_beats_a_run_and_an_expiry() {
    let keys = "given: {allowExpiry: true}, settle: 80h, allow: [faults]";
    type Refusal = fn(&Input) -> Answer;
    let refusals: [(Refusal, _); 3] = [
        (|_| Idle::skip().into(), "Settled"),
        (|_| Idle::hold("no").into(), "PolicyHold"),
        (|_| Answer::new(Action::Run), "PolicyFault"),
    ];
    for (refusal, reason) in refusals {
        check(
            &format!("{keys}, expect: {{runs: 0, reason: {reason}}}"),
            [preview(), nightly(), native("veto", IDLE, refusal)],
        );
    }
}

#[test]
fn an_objects_own_schedule_replaces_the_fallback() {
    let mut default = hourly("default");
    default.config.mode = crate::policy::Mode::Fallback;
    check("settle: 150m, expect: {runs: 3}", [default.clone()]);
    check("expect: {runs: [{planOnly: false}]}", [default, nightly()]);
}

#[test]
fn a_failed_run_is_not_idleness() {
    let keys =
        "outcomes: [{fail: configuration}], settle: 100h, expect: {runs: 1, reason: RunFailed}";
    check(keys, [nightly()]);
}

#[test]
fn random_lifecycles_with_a_schedule_and_an_expiry_keep_every_guarantee() {
    let search = Search {
        may_expire: true,
        patience: hours(100),
        ..Search::default()
    };
    let mut policies = Policies::new([preview(), nightly()]);
    for number in 0..300 {
        let finding = search.try_lifecycle(number, &mut policies);
        assert!(finding.is_none(), "{finding:#?}");
    }
}
