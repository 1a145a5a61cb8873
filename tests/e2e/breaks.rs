//! Breaks every step of the real binary: each lifecycle, with each fault at each of its writes in
//! turn, must end as it does undisturbed, and then stay quiet. See docs/contributing/fault-testing.md.

mod case;
mod end;
mod other_kinds;
mod stacks;
mod states;
mod store;
mod workspaces;

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use runwarden_tests::eventually_within;
use runwarden_tests::prelude::*;
use runwarden_tests::proxy::Mishap;
use sha2::{Digest, Sha256};

use self::case::{Case, FAULTS, Lifecycle, Undisturbed};
use crate::common::{automatic, number_from, ready, seed};

/// Cases that have failed, and so come first in every sample.
const REGRESSIONS: [&str; 4] = [
    "agenttoken/destroy/hcp-delete-authentication-tokens-1/crash",
    "workspace/force/k8s-delete-configmaps-1/lost-request",
    "stack/create/k8s-post-jobs-1/lost-request",
    "stack/force/k8s-delete-secrets-state-1/lost-reply",
];

/// How much of one kind's matrix runs by default.
struct Sample {
    lifecycles: usize,
    cases: usize,
    at_once: usize,
}

#[test]
fn no_fault_at_any_write_changes_how_a_workspace_ends() {
    let sample = Sample {
        lifecycles: 8,
        cases: 24,
        at_once: 8,
    };
    break_steps(&workspaces::LIFECYCLES, &sample);
}

#[test]
fn no_fault_at_any_write_changes_how_a_stack_ends() {
    let sample = Sample {
        lifecycles: 6,
        cases: 7,
        at_once: 4,
    };
    break_steps(&stacks::LIFECYCLES, &sample);
}

#[test]
fn no_fault_at_any_write_changes_how_a_module_ends() {
    let sample = Sample {
        lifecycles: 2,
        cases: 6,
        at_once: 6,
    };
    break_steps(&other_kinds::MODULES, &sample);
}

#[test]
fn no_fault_at_any_write_changes_how_agents_end() {
    let sample = Sample {
        lifecycles: 8,
        cases: 12,
        at_once: 8,
    };
    break_steps(&other_kinds::AGENTS, &sample);
}

#[test]
fn a_kept_copy_that_could_not_be_deleted_does_not_wait_for_the_next_sweep() {
    let world = World::builder().proxied().start();
    let demo = ready(&world, automatic("demo", "force"));
    let proxy = world.proxy();
    proxy.break_write("k8s-delete-secrets-1", Mishap::LostRequest);

    demo.delete();

    eventually("the request is lost", || proxy.strikes() == 1);
    // Sweeps are a minute apart.
    eventually_within(Duration::from_secs(40), "only the token is left", || {
        world.tenant.list("Secret").len() == 1
    });
}

fn break_steps(lifecycles: &'static [Lifecycle], sample: &Sample) {
    let asked = std::env::var("RUNWARDEN_BREAK").ok();
    let names_any =
        |asked: &str, lifecycles: &[Lifecycle]| lifecycles.iter().any(|it| overlap(asked, it.name));
    let kinds = [
        &workspaces::LIFECYCLES[..],
        &stacks::LIFECYCLES,
        &other_kinds::MODULES,
        &other_kinds::AGENTS,
    ];
    assert!(
        asked
            .as_ref()
            .is_none_or(|asked| kinds.iter().any(|kind| names_any(asked, kind))),
        "RUNWARDEN_BREAK names no lifecycle"
    );
    // A kind that is not asked for runs its sample, so that its test does not pass empty.
    let asked = asked.filter(|asked| names_any(asked, lifecycles));
    let is_asked = |name: &str| asked.as_deref().is_none_or(|asked| overlap(asked, name));
    let limit = |sampled| if asked.is_some() { usize::MAX } else { sampled };

    let mut lifecycles: Vec<_> = lifecycles.iter().filter(|it| is_asked(it.name)).collect();
    lifecycles.sort_by_cached_key(|it| (!it.is_about_state(), rank(it.name)));
    lifecycles.truncate(limit(sample.lifecycles));
    let undisturbed: Vec<_> = each(&lifecycles, sample.at_once, |it| it.run_undisturbed())
        .into_iter()
        .map(|run| run.expect("a lifecycle failed with no fault"))
        .collect();

    if asked.is_some() {
        undisturbed.iter().for_each(|run| println!("{run}"));
    }

    let mut cases: Vec<_> = match asked
        .as_deref()
        .and_then(|name| Case::named(name, &undisturbed))
    {
        Some(case) => vec![case],
        None => in_turns(undisturbed.iter().map(cases_of)),
    };
    cases.retain(|case| case.can_be_judged() && is_asked(&case.to_string()));
    let matrix = cases.len();
    if let Some(file) = std::env::var_os("RUNWARDEN_BREAK_RESUME") {
        let earlier = std::fs::read_to_string(file).expect("read an earlier run's output");
        let held = BTreeSet::from_iter(earlier.lines().filter_map(Case::passed_in));
        cases.retain(|case| !held.contains(&*case.to_string()));
    }
    let most = number_from("RUNWARDEN_BREAK_CASES");
    cases.truncate(most.map_or(limit(sample.cases), |most| most as usize));

    // With no other test beside it, there is room for more.
    let at_once = sample.at_once * if asked.is_some() { 2 } else { 1 };
    let outcomes = each(&cases, at_once, Case::run);
    let count = |outcome| outcomes.iter().filter(|it| **it == outcome).count();
    let (held, unreached) = (count(Some(true)), count(Some(false)));
    println!(
        "Of {matrix} cases {} ran: {held} held, {} failed, and {unreached} never came to their write.",
        cases.len(),
        count(None),
    );
    let failed = cases.iter().zip(&outcomes).filter(|(_, it)| it.is_none());
    let test = thread::current().name().unwrap_or_default().to_owned();
    let reruns: String = failed
        .map(|(case, _)| format!("\n  RUNWARDEN_BREAK={case} ./dev test --test e2e {test}"))
        .collect();
    assert!(reruns.is_empty(), "to run a failed case again:{reruns}");
    assert!(held > 0, "no fault struck");
}

fn cases_of(undisturbed: &Undisturbed) -> Vec<Case<'_>> {
    let writes = undisturbed.writes.iter();
    let cases = writes.flat_map(|write| FAULTS.map(|fault| Case::new(undisturbed, write, fault)));
    let mut cases: Vec<_> = cases.collect();
    cases.sort_by_cached_key(|case| rank(&case.to_string()));
    cases
}

/// The first item of each list, then the second of each, and so on.
fn in_turns<T>(lists: impl Iterator<Item = Vec<T>>) -> Vec<T> {
    let mut items: Vec<_> = lists.flat_map(|it| it.into_iter().enumerate()).collect();
    items.sort_by_key(|(turn, _)| *turn);
    items.into_iter().map(|(_, item)| item).collect()
}

/// Whether one of two paths, such as `stack` and `stack/retry`, leads to the other.
fn overlap(asked: &str, name: &str) -> bool {
    let mut parts = asked.split('/').zip(name.split('/'));
    asked == "all" || parts.all(|(asked, part)| asked == part)
}

/// A place in the seed's order. Unlike a shuffle, it does not move when timing adds a write.
/// Regressions come first, and then the writes that carry a state or make a token.
fn rank(name: &str) -> impl Ord + use<> {
    let has_failed = REGRESSIONS.iter().any(|case| overlap(case, name));
    (
        !has_failed,
        !["state-", "chunk-", "post-agent-pools-authentication-tokens"]
            .iter()
            .any(|part| name.contains(part)),
        Sha256::digest(format!("{} {name}", seed())).to_vec(),
    )
}

/// Does the work for each item, so many at a time. `None` stands for a panic.
fn each<T: Sync, R: Send>(
    items: &[T],
    at_once: usize,
    work: impl Fn(&T) -> R + Sync,
) -> Vec<Option<R>> {
    let mut results: Vec<_> = items.iter().map(|_| None).collect();
    let queue = Mutex::new(items.iter().zip(&mut results));
    let next = || queue.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..at_once {
            scope.spawn(|| {
                while let Some((item, result)) = next() {
                    *result = thread::scope(|one| one.spawn(|| work(item)).join().ok());
                }
            });
        }
    });
    results
}

/// Deletes the object of a lifecycle, and waits until it is gone.
fn delete(_: &World, demo: &Object) -> Result<()> {
    demo.delete();
    demo.wait_gone();
    Ok(())
}
