//! What the lifecycle remembers between reconciles. It is stored in `status.lifecycle`.

use std::collections::BTreeMap;

use runwarden_sdk::time::Timestamp;
use runwarden_sdk::{Actor, Drift, Operation, Phase, Step, Trigger};
use runwarden_sdk::{Commit, ErrorClass, Failures};
use serde::{Deserialize, Serialize};

use super::Activity;
use super::annotations::{self, Request};
use super::arrangements::Arrangements;
use super::effect_history::EffectHistory;
use super::history::History;
use super::{Effect, Failure, InputDigests, Intent, ObservedRun, Protections, Subject, WantedRun};

/// How many plan-only runs may await their review.
const MAX_UNREVIEWED: usize = 8;

/// The lifecycle's whole state. Fields are only ever added, and each has a default.
///
/// No field changes just because time passes, so an idle reconcile writes nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Memory {
    /// The run that status follows.
    pub tracked: Option<ObservedRun>,
    /// The run that we may have asked for and have not yet seen.
    pub intent: Option<Intent>,
    /// The id of the last plan-only run that we started. Our plan-only runs are never tracked.
    pub speculative: Option<String>,
    /// The ids of the plan-only runs whose plans the policies have yet to see, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unreviewed: Vec<String>,
    /// What policies have arranged at the `idle` step.
    #[serde(skip_serializing_if = "Arrangements::is_empty")]
    pub idle: Arrangements,
    /// For each request annotation, the last value that was acted on.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub served: BTreeMap<String, String>,
    /// The digest of the inputs of the last successful apply.
    pub applied: Option<String>,
    /// The commit of that apply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub applied_commit: Option<Commit>,
    /// For a Stack with nothing to apply, the newest commit that it has seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub up_to_date_with: Option<String>,
    /// What the object adds to the fleet's counts.
    #[serde(skip_serializing_if = "Activity::is_empty")]
    pub activity: Activity,
    /// What our own last drift check found.
    pub drift: Option<Drift>,
    /// Whether the executor has confirmed that it deleted the state.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub remote_deleted: bool,
    /// The platform policies that guard this object's irreversible actions.
    #[serde(skip_serializing_if = "Protections::is_empty")]
    pub protections: Protections,

    pub(super) attempts: Option<Attempts>,
    #[serde(skip_serializing_if = "History::is_empty")]
    pub(super) history: History,
    /// Runs that must still start, because a policy scheduled them, or because the one that we
    /// asked for never appeared or was superseded.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) owed: Vec<WantedRun>,
    pub(super) inputs: SeenInputs,
    /// Nonces of intents that we gave up on. A run that appears with one is a duplicate.
    #[serde(rename = "lapsed", skip_serializing_if = "Vec::is_empty")]
    pub(super) expired_nonces: Vec<String>,
    /// When the runs of the last hour were started.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) starts: Vec<Timestamp>,
    #[serde(rename = "sent", skip_serializing_if = "EffectHistory::is_empty")]
    pub(super) effects: EffectHistory,
    ending: Option<Ending>,
    pub(super) suspect: Option<Suspect>,
    /// The last run that left the spec unapplied. A successful full apply clears it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) unapplied: Option<String>,
    /// The run whose retry a policy skipped.
    pub(super) retry_skipped: Option<String>,
    /// The run that had already failed when it was inherited from another controller.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) inherited_failure: Option<String>,
    /// The id of the last drift finding that was acted on or skipped.
    pub(super) drift_handled: Option<String>,
    pub(super) drift_skipped_at: Option<Timestamp>,
    /// Whether the deletion's first destroy has begun or was skipped. Another needs a retry or a request.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) destroy_begun: bool,
    /// A fingerprint of each applicable step's last decision, to tell when it changes.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) decided: BTreeMap<Step, String>,
}

/// How many runs we have started for one operation and one set of inputs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Attempts {
    pub operation: Operation,
    pub input_digest: Option<String>,
    pub count: u32,
    /// How those before the tracked run failed. How that one ended can still change.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub failures: BTreeMap<ErrorClass, u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct SeenInputs {
    /// The inputs for which a run was last started or skipped.
    pub handled: Option<InputDigests>,
    pub latest: Option<String>,
    pub changed_at: Option<Timestamp>,
}

/// A run that we asked to have ended. The executor cannot tell our request from a person's.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Ending {
    run: String,
    by: Actor,
    superseded: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    objection: Option<Objection>,
}

/// The policy that ended a run, and the reason that it gave.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Objection {
    pub policy: String,
    pub reason: Option<String>,
}

/// The last run that may have changed resources without recording them in the state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Suspect {
    pub run: String,
    pub order: u64,
    pub acknowledged: bool,
}

impl Memory {
    /// How many runs we have started for the current operation and inputs.
    pub fn attempts(&self) -> u32 {
        self.attempts.as_ref().map_or(0, |attempts| attempts.count)
    }

    /// How those runs failed. `tracked` is the tracked run as policies see it.
    pub(super) fn failures(&self, tracked: Option<&ObservedRun>) -> Failures {
        let Some(attempts) = &self.attempts else {
            return Failures::default();
        };
        let last = tracked
            .filter(|run| run.is_ours())
            .and_then(ObservedRun::failure);
        let earlier = attempts.failures.iter().map(|(class, n)| (*class, *n));
        earlier.chain(last.zip(Some(1))).collect()
    }

    /// Whether nothing is intended, and the tracked run, if there is one, has ended.
    pub fn is_idle(&self) -> bool {
        self.intent.is_none() && self.tracked.iter().all(|run| run.phase.has_ended())
    }

    /// The tracked run and those before it, the latest first.
    pub fn runs(&self) -> impl Iterator<Item = &ObservedRun> {
        self.tracked.iter().chain(self.history.runs.iter().rev())
    }

    /// The run that left the state suspect, until a person acknowledges it.
    pub fn suspect_run(&self) -> Option<&str> {
        let suspect = self.suspect.as_ref()?;
        (!suspect.acknowledged).then_some(&suspect.run)
    }

    /// Ends the suspicion of this run, because the state that it could not save is now in place.
    pub fn state_was_recovered(&mut self, run: &str) {
        if let Some(suspect) = self.suspect.as_mut().filter(|it| it.run == run) {
            suspect.acknowledged = true;
        }
    }

    /// Whether a run has been started, or skipped, with this content of one input.
    pub fn has_handled(&self, name: &str, content: &str) -> bool {
        let mut input = InputDigests::default();
        input.insert(name, [content]);
        (self.inputs.handled.as_ref()).is_some_and(|handled| handled.get(name) == input.get(name))
    }

    /// Whether a run has been started, or skipped, for exactly these inputs.
    pub fn has_handled_all(&self, inputs: &InputDigests) -> bool {
        self.inputs.handled.as_ref() == Some(inputs)
    }

    /// Records that another controller has started a run for these inputs.
    pub fn inherit_inputs(&mut self, inputs: InputDigests) {
        self.inputs.handled.get_or_insert(inputs);
    }

    /// Forgets the runs of a workspace that the object no longer has.
    pub fn forget_runs(&mut self) {
        (self.tracked, self.speculative, self.applied) = (None, None, None);
    }

    /// Like [`Memory::forget_runs`], so that the same inputs count as new in another workspace.
    pub fn start_afresh(&mut self) {
        self.forget_runs();
        (self.inputs.handled, self.unapplied, self.attempts) = (None, None, None);
    }

    /// Stops following someone else's run, which has turned out to be another object's business.
    pub fn detach(&mut self) {
        let run = self.tracked.take().map(|run| run.id);
        self.unapplied.take_if(|id| Some(&*id) == run.as_ref());
    }

    /// Whether this object asked for the run, as far as it remembers.
    pub fn has_started(&self, run: &ObservedRun) -> bool {
        let nonces = self.intent.iter().map(|intent| &intent.nonce);
        (nonces.chain(&self.expired_nonces)).any(|nonce| run.nonce.as_ref() == Some(nonce))
            || self.runs().any(|it| it.id == run.id && it.is_ours())
            || self.speculative.as_ref() == Some(&run.id)
    }

    /// Whether these inputs differ from those for which a run was last started or skipped.
    pub fn has_new_inputs(&self, inputs: &InputDigests) -> bool {
        self.inputs.handled.iter().any(|handled| handled != inputs)
    }

    /// Whether the drift finding with this id has been acted on, or skipped.
    pub fn has_handled_drift(&self, id: &str) -> bool {
        self.drift_handled.as_deref() == Some(id)
    }

    /// The policy that discarded the tracked run's plan, if one did.
    pub fn discarded_by(&self) -> Option<&str> {
        let run = (self.tracked.as_ref()).filter(|run| run.phase == Phase::Discarded)?;
        Some(&self.objection_to(run)?.policy)
    }

    /// Has each step that still applies record its decision again.
    pub fn forget_decisions(&mut self) {
        self.decided.clear();
    }

    /// Whether a step still applies whose decision is recorded only if it changes.
    pub fn has_standing_decisions(&self) -> bool {
        !self.decided.is_empty()
    }

    /// Whether a run must still start, because the one asked for never appeared or was superseded.
    pub fn owes_a_run(&self) -> bool {
        !self.owed.is_empty()
    }

    /// Whether this value of a request annotation has been acted on.
    pub fn has_served(&self, annotation: &str, token: &str) -> bool {
        self.served.get(annotation).is_some_and(|it| it == token)
    }

    /// Whether our request to delete the state may have been carried out. If so, a 404 means gone.
    pub fn may_have_deleted(&self) -> bool {
        let may_have_happened = |effect| self.effects.may_have_happened(effect);
        may_have_happened(&Effect::SafeDelete) || may_have_happened(&Effect::ForceDelete)
    }

    /// Records the result of the effect that the last decision returned.
    pub fn record(&mut self, effect: &Effect, result: Result<(), Failure>) {
        if !self.effects.finish(effect, &result) {
            return;
        }
        match (effect, result) {
            (Effect::SafeDelete | Effect::ForceDelete, Ok(())) => self.remote_deleted = true,
            (Effect::Start(_), Err(Failure::Busy(_) | Failure::Refused(_))) => {
                self.starts.pop();
                self.withdraw_intent();
            }
            _ => {}
        }
    }

    /// The requests for a run that have not been acted on.
    pub(super) fn open_requests<'a>(&self, of: &'a Subject) -> impl Iterator<Item = Request<'a>> {
        annotations::requests(&of.object.annotations)
            .filter(|request| !self.has_served(request.annotation, request.token))
    }

    /// A run as the executor saw it, corrected by what only the memory knows.
    pub(super) fn corrected(&self, seen: &ObservedRun) -> ObservedRun {
        let mut run = seen.clone();
        if let Some(tracked) = self.tracked.as_ref().filter(|it| it.id == run.id) {
            run.started_by = tracked.started_by;
            run.trigger = tracked.trigger;
            run.on_behalf_of = tracked.on_behalf_of;
            run.input_digest = tracked.input_digest.clone().or(run.input_digest);
            run.commit = run.commit.or_else(|| tracked.commit.clone());
            run.error = run.error.or_else(|| tracked.error.clone());
        } else if run.is_ours() && self.speculative.as_ref() != Some(&run.id) {
            run.started_by = Actor::Unknown;
        }
        if matches!(run.phase, Phase::Cancelled | Phase::Discarded) {
            let ending = self.ending.as_ref().filter(|ending| ending.run == run.id);
            run.ended_by = (ending.map(|it| it.by).or(run.ended_by)).or(Some(Actor::Person));
            if self.is_replacing(&run) {
                run.phase = Phase::Superseded;
            }
        }
        run
    }

    /// Whether the run was created for an intent that we had given up on.
    pub(super) fn is_duplicate(&self, run: &ObservedRun) -> bool {
        self.tracked.as_ref().is_none_or(|it| it.id != run.id)
            && run.nonce.iter().any(|it| self.expired_nonces.contains(it))
    }

    /// Makes someone else's run the tracked one.
    pub(super) fn attach(&mut self, run: ObservedRun) {
        // Their run replaces the one that we would have repeated.
        (self.owed).retain(|owed| !(owed.is_from_policy() && owed.operation == run.operation));
        self.track(run);
    }

    /// Makes a run the tracked one, and moves the one before it to the history.
    pub(super) fn track(&mut self, run: ObservedRun) {
        let before = self.tracked.take().filter(|before| before.id != run.id);
        self.tracked = Some(run);
        let is_attempt = before.as_ref().is_some_and(ObservedRun::is_ours);
        if let Some(class) = before.and_then(|before| self.history.push(before))
            && let Some(attempts) = self.attempts.as_mut().filter(|_| is_attempt)
        {
            let count = attempts.failures.entry(class).or_default();
            *count = count.saturating_add(1);
        }
    }

    /// Records who is ending a run, and which run should replace it.
    pub(super) fn begin_ending(
        &mut self,
        run: &ObservedRun,
        by: Actor,
        next: Option<WantedRun>,
        objection: Option<Objection>,
    ) {
        let ending = Some(Ending {
            run: run.id.clone(),
            by,
            superseded: next.is_some(),
            objection,
        });
        if self.ending != ending {
            self.stop_replacing(run);
            self.ending = ending;
            next.into_iter().for_each(|want| self.owe(want));
        }
    }

    /// Why a policy ended this run, if one did.
    pub(super) fn objection_to(&self, run: &ObservedRun) -> Option<&Objection> {
        let has_ended = matches!(run.phase, Phase::Cancelled | Phase::Discarded);
        let ending = (self.ending.as_ref()).filter(|it| has_ended && it.run == run.id);
        ending?.objection.as_ref()
    }

    /// Whether we asked to end this run so that another can replace it.
    pub(super) fn is_replacing(&self, run: &ObservedRun) -> bool {
        (self.ending.iter()).any(|ending| ending.run == run.id && ending.superseded)
    }

    /// Gives up replacing this run, if we were.
    pub(super) fn stop_replacing(&mut self, run: &ObservedRun) {
        if self.is_replacing(run) {
            self.ending = None;
            self.drop_owed(WantedRun::repeating(run, Trigger::Unknown));
        }
    }

    /// Drops an intent that created no run. The run is then wanted again.
    pub(super) fn withdraw_intent(&mut self) {
        // `retry` and `delete` ask for their run again, unless it replaces a superseded run.
        let replaces = (self.tracked.iter()).any(|run| run.phase == Phase::Superseded);
        if let Some(intent) = self.intent.take()
            && (replaces || !intent.want.is_from_policy())
        {
            self.owe(intent.want);
        }
    }

    /// Drops every owed run that does the same as `want`, whatever its trigger.
    pub(super) fn drop_owed(&mut self, want: WantedRun) {
        (self.owed).retain(|it| (it.operation, it.plan_only) != (want.operation, want.plan_only));
    }

    /// Has the policies see this plan-only run's plan, once it has one.
    pub fn expect_plan(&mut self, run: &str) {
        if self.unreviewed.len() < MAX_UNREVIEWED && !self.unreviewed.iter().any(|id| id == run) {
            self.unreviewed.push(run.to_owned());
        }
    }

    /// Wants this run, until it is started or skipped.
    pub(super) fn owe(&mut self, want: WantedRun) {
        self.drop_owed(want);
        self.owed.push(want);
    }
}
