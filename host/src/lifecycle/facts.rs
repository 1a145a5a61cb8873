//! Turns the object, an observation and the memory into the facts that policies get.

use runwarden_sdk::time::Timestamp;
use runwarden_sdk::{ABI, Commit, Fleet, Input, Phase, Plan, Run, Step};

use super::annotations::{ABANDON, APPROVE, UNLOCK};
use super::{
    DriftCheck, InputDigests, Memory, Observation, ObservedApproval, ObservedRun, Subject,
};
use super::{approvals, digest, errors, history_entry};

/// How many newer runs a policy is shown.
const MAX_NEWER: usize = 20;

/// Annotations in which tools keep a copy of the manifest, inline variable values included.
const MANIFEST_COPIES: [&str; 3] = [
    "kubectl.kubernetes.io/last-applied-configuration",
    "kapp.k14s.io/original",
    "objectset.rio.cattle.io/applied",
];

/// The runs that the steps are about, corrected by the memory.
#[derive(Debug, Default)]
pub(super) struct Runs {
    pub tracked: Option<ObservedRun>,
    pub head: Option<ObservedRun>,
    pub newer: Vec<ObservedRun>,
}

impl Runs {
    pub fn new(subject: &Subject, seen: &Observation, memory: &Memory) -> Self {
        let tracked = memory
            .tracked
            .clone()
            .map(|run| fail_if_leftovers(run, subject, seen));
        let head = seen.head.as_ref().and_then(|id| match &tracked {
            Some(tracked) if tracked.id == *id => Some(tracked.clone()),
            _ => seen.run(id).map(|run| memory.corrected(run)),
        });
        let mut newer: Vec<_> = (seen.runs.iter())
            .filter(|run| {
                tracked.as_ref().is_none_or(|tracked| {
                    run.id != tracked.id && tracked.sort_key() < run.sort_key()
                })
            })
            .filter(|run| !memory.is_duplicate(run) && memory.speculative.as_ref() != Some(&run.id))
            .map(|run| memory.corrected(run))
            .collect();
        newer.sort_by(|a, b| a.sort_key().cmp(&b.sort_key()));
        newer.dedup_by(|a, b| a.id == b.id);
        newer.drain(..newer.len().saturating_sub(MAX_NEWER));
        Self {
            tracked,
            head: head.filter(|run| !run.phase.has_ended()),
            newer,
        }
    }

    /// The tracked run, if it has not ended.
    pub fn unfinished(&self) -> Option<&ObservedRun> {
        self.tracked.as_ref().filter(|run| !run.phase.has_ended())
    }

    /// Whether the object has a run at work, or has asked for one. A plan that waits is not at work,
    /// and neither are the runs in the queue behind it.
    pub fn is_at_work(&self, memory: &Memory) -> bool {
        let mut runs = self.head.iter().chain(self.unfinished());
        let works = |run: &ObservedRun| run.phase == Phase::Queued || run.phase.is_executing();
        runs.find(|run| !run.plan_only).is_some_and(works)
            || memory.intent.iter().any(|intent| !intent.want.plan_only)
    }
}

/// The facts that every step shares.
pub(super) fn input(
    subject: &Subject,
    seen: &Observation,
    memory: &Memory,
    runs: &Runs,
    now: Timestamp,
) -> Input {
    let mut input = Input::default();
    input.abi = ABI;
    input.now = now;
    input.settings = serde_json::Map::new().into();

    input.object = subject.object.clone();
    let object = &mut input.object;
    object
        .annotations
        .retain(|key, _| !MANIFEST_COPIES.contains(&key.as_str()));
    object.age_seconds = now.since(subject.created_at).as_secs();
    object.deleting_seconds = subject
        .deleting_since
        .map(|began| now.since(began).as_secs());
    object.abandoned = subject.is_annotated(ABANDON, "true");
    object.dependents.clone_from(&seen.dependents);
    object.dependencies.clone_from(&seen.dependencies);

    input.inputs.applied.clone_from(&memory.applied);
    input.inputs.changed_seconds = memory.inputs.changed_at.map(|at| now.since(at).as_secs());
    if let Some(inputs) = &seen.inputs {
        input.inputs.desired = Some(inputs.digest());
        let handled = memory.inputs.handled.as_ref();
        input.inputs.changed = inputs.changed_since(handled.unwrap_or(&InputDigests::default()));
    }

    input.state = seen.state.clone();
    input.state.suspect = memory.suspect_run().is_some();
    if matches!(seen.drift, DriftCheck::Every(_)) {
        input.state.drift.clone_from(&memory.drift);
    }
    for lock in &mut input.state.locks {
        lock.unlock_requested =
            subject.is_annotated(UNLOCK, &lock.id) && !memory.has_served(UNLOCK, &lock.id);
    }

    input.runs.tracked = runs.tracked.as_ref().map(|tracked| run(tracked, now));
    input.runs.head = runs.head.as_ref().map(|head| run(head, now));
    input.runs.newer = runs.newer.iter().map(|newer| run(newer, now)).collect();
    input.runs.attempts = memory.attempts();
    input.runs.failures = memory.failures(runs.tracked.as_ref()).into();
    errors::add_diagnostics(&mut input);
    let earlier = memory.history.runs.iter().map(|earlier| run(earlier, now));
    let tracked = input.runs.tracked.iter().map(history_entry);
    input.runs.history = Vec::from_iter(earlier.chain(tracked)).into();
    errors::add_diagnostics(&mut input);
    input.inputs.commit = commit(seen, memory);
    input.fleet = fleet(seen, memory, runs, now).into();
    input
}

/// The commit among the inputs. Only a run that has fetched a Stack's commit knows its author.
fn commit(seen: &Observation, memory: &Memory) -> Option<Commit> {
    let commit = seen.commit.as_ref()?;
    let runs = (seen.runs.iter().chain(&memory.tracked)).chain(&memory.history.runs);
    let mut known = runs.filter_map(|run| run.commit.as_ref());
    let with_author = known.find(|it| it.id == commit.id && it.author.is_some());
    Some(with_author.unwrap_or(commit).clone())
}

/// The counts of the other objects, with this one added as it is now.
fn fleet(seen: &Observation, memory: &Memory, runs: &Runs, now: Timestamp) -> Fleet {
    let (mut fleet, mut own) = (seen.fleet.clone(), memory.activity.clone());
    if seen.is_known() {
        own.set_running(runs.is_at_work(memory), now);
    }
    fleet.window_seconds = Fleet::WINDOW.as_secs();
    own.add_to(&mut fleet.namespace, now);
    (fleet.cluster.iter_mut()).for_each(|cluster| own.add_to(cluster, now));
    fleet
}

/// The plan of `head`. A plan that cannot be read has no counts and is marked `truncated`.
pub(super) fn plan(
    subject: &Subject,
    summary: Option<&Plan>,
    head: &ObservedRun,
    found: &[ObservedApproval],
) -> Plan {
    let mut plan = summary.cloned().unwrap_or_default();
    plan.truncated |= summary.is_none();
    plan.digest = super::reviewed_digest(&subject.uid, &head.id, &plan);
    plan.approvals = approvals::standing(found, &head.id, &plan.digest);
    plan.count_approvals(
        subject.is_annotated(APPROVE, &head.id) || subject.is_annotated(APPROVE, &plan.digest),
    );
    plan
}

/// A number that is fixed for one object, step and run, and small enough for JavaScript.
pub(super) fn seed(subject: &Subject, step: Step, run: Option<&str>) -> u64 {
    let hash = digest::hash([&subject.uid, step.as_str(), run.unwrap_or_default()]);
    u64::from_be_bytes(std::array::from_fn(|index| hash[index])) >> 12
}

pub(super) fn run(seen: &ObservedRun, now: Timestamp) -> Run {
    let mut run = Run::default();
    run.id.clone_from(&seen.id);
    run.operation = seen.operation;
    run.phase = seen.phase;
    run.phase_seconds = seen.phase_since.map(|since| now.since(since).as_secs());
    run.created_at = seen.created_at;
    // A policy that trusts the operator's runs must not trust a repeat of someone else's.
    run.started_by = seen.on_behalf_of.unwrap_or(seen.started_by);
    run.ended_by = seen.ended_by;
    run.trigger = seen.trigger;
    run.plan_only = seen.plan_only;
    run.targets.clone_from(&seen.targets);
    run.input_digest.clone_from(&seen.input_digest);
    run.commit.clone_from(&seen.commit);
    run.error.clone_from(&seen.error);
    run
}

/// Marks a destroy that left resources as failed. This is derived in each reconcile and never
/// stored, because a person may empty the state afterwards.
fn fail_if_leftovers(mut run: ObservedRun, subject: &Subject, seen: &Observation) -> ObservedRun {
    if let Some(count @ 1..) = run.leftovers(subject, seen) {
        run.fail_for_leftovers(count);
    }
    run
}
