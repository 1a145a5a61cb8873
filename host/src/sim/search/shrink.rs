//! Makes a failing scenario as short as possible while it still fails.

use crate::sim::format::{Given, Outcome, Scenario};

/// Removes one event, outcome or setting at a time, as long as the scenario still `fails`.
pub fn shrink(mut scenario: Scenario, mut fails: impl FnMut(&Scenario) -> bool) -> Scenario {
    while let Some(less) = smaller(&scenario).into_iter().find(&mut fails) {
        scenario = less;
    }
    scenario
}

/// Every variant of the scenario with one thing removed, largest reduction first.
fn smaller(scenario: &Scenario) -> Vec<Scenario> {
    let mut all = Vec::new();
    let mut with = |change: &dyn Fn(&mut Scenario)| {
        let mut less = scenario.clone();
        change(&mut less);
        let parts = |of: &Scenario| (of.given.clone(), of.outcomes.clone(), of.timeline.len());
        if parts(&less) != parts(scenario) {
            all.push(less);
        }
    };

    let events = scenario.timeline.len();
    for length in [8, 4, 2, 1].into_iter().filter(|&length| length <= events) {
        for first in 0..=events - length {
            with(&|less| drop(less.timeline.drain(first..first + length)));
        }
    }
    let plainer: [fn(&mut Outcome); 5] = [
        |outcome| *outcome = Outcome::default(),
        |outcome| outcome.times = None,
        |outcome| outcome.during = None,
        |outcome| outcome.leave = None,
        |outcome| outcome.queue = None,
    ];
    for index in 0..scenario.outcomes.len() {
        with(&|less| drop(less.outcomes.remove(index)));
        for plain in plainer {
            with(&|less| plain(&mut less.outcomes[index]));
        }
    }
    let usual: [fn(&mut Given); 6] = [
        |given| (given.kind, given.drift_interval) = (None, None),
        |given| given.drift_interval = None,
        |given| given.deletion_policy = None,
        |given| given.apply_method = None,
        |given| given.resources = None,
        |given| given.now = None,
    ];
    for unset in usual {
        with(&|less| unset(&mut less.given));
    }
    all.retain(|less| {
        less.given.kind.is_some() || less.outcomes.iter().all(|it| it.queue.is_none())
    });
    all
}
