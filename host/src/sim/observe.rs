//! What the simulated executor reports: the least that an [`Observation`] must hold.

use runwarden_sdk::{Drift, Kind, Phase, Plan};

use super::world::{Run, World};
use crate::lifecycle::{
    Condition, DriftCheck, EndedPlanOnly, Memory, Observation, ObservedRun, Reason, summarize,
};

/// How many runs an executor lists at once.
const PAGE: usize = 25;

fn unreadable() -> Condition {
    Condition::stalled(Reason::StateUnreadable, "The state cannot be read.").with_exit()
}

/// Only a `fresh` observation proves that a run is not there.
pub fn observe(world: &World, memory: &Memory, fresh: bool) -> Observation {
    if !world.state.exists {
        return Observation::absent();
    }
    if world.state.unreadable && world.state.kind == Kind::Stack {
        return Observation::unknown(unreadable());
    }
    let head = match world.state.kind {
        Kind::Stack => world.first_open_run(),
        _ => world.head(),
    };
    let tracked = memory.tracked.as_ref();
    let followed = tracked.filter(|run| !run.phase.has_ended());
    let followed = followed.and_then(|run| world.run(&run.id));
    let nonce = memory.intent.as_ref().map(|intent| &intent.nonce);
    let is_newer = |run: &&Run| tracked.is_none_or(|tracked| tracked.order < run.seen.order);
    let newer = world.runs.iter().rev().take_while(is_newer).enumerate();
    let listed =
        newer.filter(|(n, run)| *n < PAGE || nonce.is_some() && run.seen.nonce.as_ref() == nonce);
    let unsaved = world.state.unsaved.map(|index| &world.runs[index]);

    let mut runs: Vec<_> = listed.map(|(_, run)| run).collect();
    runs.extend([followed, head, unsaved].into_iter().flatten());
    runs.retain(|run| run.seen.phase != Phase::Vanished);
    runs.retain(|run| match world.state.kind {
        Kind::Stack => !run.disowned,
        // HCP shows a plan-only run only to those who search for it.
        _ => !run.seen.plan_only || nonce.is_some() && run.seen.nonce.as_ref() == nonce,
    });
    runs.sort_by_key(|run| std::cmp::Reverse(run.index));
    runs.dedup_by_key(|run| run.index);

    let waiting = head.filter(|run| run.awaits_confirmation());
    let mut seen = Observation {
        first_inputs_want_run: world.state.kind != Kind::Workspace,
        state_stays: world.state.kind == Kind::Module,
        runs: runs.into_iter().map(|run| show(world, run)).collect(),
        head: head.map(|run| run.seen.id.clone()),
        plan: waiting.map(plan),
        ended_plan_only: ended_plan_only(world, memory),
        tracked_vanished: followed.is_some_and(|run| run.seen.phase == Phase::Vanished),
        searched: fresh,
        commit: world.commit.clone(),
        state_unreadable: world.state.unreadable.then(unreadable),
        ..Observation::default()
    };
    // A Stack learns a commit's author, and which commit a run has, from that run's plan.
    if let (Kind::Stack, Some(commit)) = (world.state.kind, &mut seen.commit) {
        commit.author = None;
    }
    if !world.state.unreadable {
        seen.state.resources = world
            .state
            .processed_at
            .is_none()
            .then_some(world.state.resources);
        seen.state.ever_applied = Some(world.state.ever_applied);
    }
    seen.state.locks.extend(world.state.lock.clone());
    if let Some((number, at)) = world
        .state
        .drift
        .filter(|_| world.state.kind != Kind::Stack)
    {
        let mut drift = Drift::default();
        (drift.drifted, drift.resources, drift.checked_at) = (true, Some(1), Some(at));
        seen.state.drift = Some(drift);
        seen.drift = DriftCheck::Found(format!("assessment-{number}"));
    }
    seen
}

fn ended_plan_only(world: &World, memory: &Memory) -> Option<EndedPlanOnly> {
    let mut due = memory.unreviewed.iter().filter_map(|id| world.run(id));
    let run = due.find(|run| run.seen.phase.has_ended())?;
    Some(EndedPlanOnly {
        run: show(world, run),
        plan: Some(plan(run)),
        is_preview: false,
    })
}

/// The plan with all its details, which the host takes out before it asks any policy.
fn plan(run: &Run) -> Plan {
    let mut plan = summarize(run.changes.clone());
    plan.configuration.clone_from(&run.outcome.configuration);
    plan.reports.clone_from(&run.outcome.reports);
    plan
}

fn show(world: &World, run: &Run) -> ObservedRun {
    let mut seen = run.seen.clone();
    (seen.trigger, seen.ended_by) = (None, None);
    let has_plan = run.phases.contains(&Phase::Planning);
    (seen.input_digest).take_if(|_| world.state.kind != Kind::Stack || !has_plan);
    let has_reported = has_plan && seen.phase != Phase::Planning;
    (seen.commit).take_if(|_| world.state.kind == Kind::Stack && !has_reported);
    seen
}
