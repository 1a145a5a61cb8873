//! Brings the memory up to date with an observation, before anything is decided.

use runwarden_sdk::time::Timestamp;
use runwarden_sdk::{Actor, Drift, Operation, Phase, Trigger};

use super::annotations::{ACKNOWLEDGE, UNLOCK};
use super::memory::{Attempts, Ending, Suspect};
use super::{Memory, Observation, ObservedRun, Subject, Want};

/// How many given-up nonces are remembered.
const MAX_LAPSED: usize = 8;

impl Memory {
    pub(super) fn absorb(&mut self, subject: &Subject, seen: &Observation, now: Timestamp) {
        self.inherit(seen);
        self.resolve_intent(seen, now);
        self.follow_tracked(seen, now);
        self.note_inputs(subject, seen, now);
        self.note_result(subject, seen);
        self.note_suspicion(subject, seen);
        self.expire_unlock_request(subject, seen);
    }

    /// Makes someone else's run the tracked one.
    pub(super) fn attach(&mut self, run: ObservedRun) {
        // Their run takes the place of the one that we would have repeated.
        self.owed
            .retain(|owed| !(owed.is_a_policys() && owed.operation == run.operation));
        self.tracked = Some(run);
    }

    /// If we were ending this run in favour of another, gives that up.
    pub(super) fn stop_replacing(&mut self, run: &ObservedRun) {
        let replacing = |ending: &mut Ending| ending.run == run.id && ending.superseded;
        if self.ending.take_if(replacing).is_some() {
            self.forgive(Want::repeating(run, Trigger::Unknown));
        }
    }

    /// A run as the backend saw it, corrected by what only we know of it.
    pub(super) fn know(&self, seen: &ObservedRun) -> ObservedRun {
        let mut run = seen.clone();
        match self.tracked.as_ref().filter(|tracked| tracked.id == run.id) {
            Some(tracked) => {
                run.started_by = tracked.started_by;
                run.trigger = tracked.trigger;
                run.on_behalf_of = tracked.on_behalf_of;
                run.input_digest = tracked.input_digest.clone().or(run.input_digest);
                run.error = run.error.or_else(|| tracked.error.clone());
            }
            None if run.is_ours() && self.speculative.as_ref() != Some(&run.id) => {
                run.started_by = Actor::Unknown
            }
            None => {}
        }
        if matches!(run.phase, Phase::Cancelled | Phase::Discarded) {
            let ending = self.ending.as_ref().filter(|ending| ending.run == run.id);
            run.ended_by = ending
                .map(|ending| ending.by)
                .or(run.ended_by)
                .or(Some(Actor::Person));
            if ending.is_some_and(|ending| ending.superseded) {
                run.phase = Phase::Superseded;
            }
        }
        run
    }

    /// Whether the run came of an intent that we had given up on.
    pub(super) fn is_duplicate(&self, run: &ObservedRun) -> bool {
        let tracked = self
            .tracked
            .as_ref()
            .is_some_and(|tracked| tracked.id == run.id);
        !tracked
            && run
                .nonce
                .as_ref()
                .is_some_and(|nonce| self.lapsed.contains(nonce))
    }

    fn inherit(&mut self, seen: &Observation) {
        let Some(run) = seen.inherited.as_ref().and_then(|id| seen.run(id)) else {
            return;
        };
        if self
            .tracked
            .as_ref()
            .is_none_or(|tracked| tracked.place() < run.place())
        {
            self.track_ours(run.clone());
        }
    }

    fn resolve_intent(&mut self, seen: &Observation, now: Timestamp) {
        let Some(intent) = self.intent.clone() else {
            return;
        };
        // The oldest, because anyone who has seen our run can copy its nonce.
        let answering = seen
            .runs
            .iter()
            .filter(|run| run.nonce.as_ref() == Some(&intent.nonce));
        match answering.min_by(|a, b| a.place().cmp(&b.place())) {
            Some(run) if intent.want.plan_only => self.speculative = Some(run.id.clone()),
            Some(run) => self.track_ours(ObservedRun {
                trigger: Some(self.first_trigger(intent.want)),
                input_digest: intent.input_digest,
                on_behalf_of: intent.want.on_behalf_of,
                ..run.clone()
            }),
            None if seen.searched && now > intent.deadline => {
                self.lapsed.insert(0, intent.nonce);
                self.lapsed.truncate(MAX_LAPSED);
                self.withdraw_intent();
            }
            None => return,
        }
        self.intent = None;
    }

    /// A drift check that is retried is still one, or a policy that only reports would miss it.
    fn first_trigger(&self, want: Want) -> Trigger {
        match (
            want.trigger,
            self.tracked.as_ref().and_then(|run| run.trigger),
        ) {
            (Trigger::Retry, Some(Trigger::Drift)) => Trigger::Drift,
            (trigger, _) => trigger,
        }
    }

    fn track_ours(&mut self, run: ObservedRun) {
        let earlier = self.attempts.take().filter(|attempts| {
            (attempts.operation, &attempts.input_digest) == (run.operation, &run.input_digest)
        });
        self.attempts = Some(Attempts {
            operation: run.operation,
            input_digest: run.input_digest.clone(),
            count: earlier.map_or(1, |attempts| attempts.count.saturating_add(1)),
        });
        self.tracked = Some(ObservedRun {
            started_by: Actor::Operator,
            ..run
        });
    }

    fn follow_tracked(&mut self, seen: &Observation, now: Timestamp) {
        let Some(tracked) = &self.tracked else {
            return;
        };
        let mut run = match seen.run(&tracked.id) {
            // A lagging read must not bring a finished run back to life.
            Some(run) if tracked.phase.has_ended() && tracked.phase != Phase::Vanished => {
                ObservedRun {
                    error: tracked.error.clone().or_else(|| run.error.clone()),
                    ..tracked.clone()
                }
            }
            Some(run) => self.know(run),
            None if seen.tracked_vanished && !tracked.phase.has_ended() => ObservedRun {
                phase: Phase::Vanished,
                phase_since: None,
                ..tracked.clone()
            },
            None => tracked.clone(),
        };
        if matches!(run.phase, Phase::Cancelled | Phase::Discarded) && run.ended_by.is_none() {
            run = self.know(&run);
        }
        let unchanged_since = tracked.phase_since.filter(|_| tracked.phase == run.phase);
        run.phase_since = unchanged_since.or(run.phase_since).or(Some(now));
        self.tracked = Some(run);
    }

    fn note_inputs(&mut self, subject: &Subject, seen: &Observation, now: Timestamp) {
        self.attempts
            .take_if(|attempts| subject.is_deleting() && attempts.operation != Operation::Destroy);
        let Some(inputs) = &seen.inputs else {
            return;
        };
        if self.inputs.handled.is_none() && !seen.first_inputs_want_run {
            self.inputs.handled = Some(inputs.clone());
        }
        let digest = Some(inputs.digest());
        if self.inputs.latest != digest {
            self.inputs.changed_at = Some(now);
            self.inputs.latest.clone_from(&digest);
        }
        if let Some(attempts) = self
            .attempts
            .as_mut()
            .filter(|attempts| attempts.input_digest.is_none())
        {
            attempts.input_digest.clone_from(&digest);
        }
        self.attempts
            .take_if(|attempts| attempts.input_digest != digest);
    }

    fn note_result(&mut self, subject: &Subject, seen: &Observation) {
        let Some(run) = self.tracked.clone().filter(|run| !run.plan_only) else {
            return;
        };
        self.destroy_begun |= run.serves_deletion(subject);
        if run.trigger == Some(Trigger::Drift) && run.phase == Phase::AwaitingConfirmation {
            let resources = seen
                .plan
                .as_ref()
                .and_then(|plan| plan.counts.as_ref())
                .map(|counts| counts.total());
            self.drift = Some(drift(true, resources, &run));
        }
        // A person confirmed the plan that we were replacing, so nothing need take its place.
        if matches!(run.phase, Phase::Applying | Phase::Succeeded) {
            self.stop_replacing(&run);
        }
        self.note_coverage(&run, seen);
        if run.phase != Phase::Succeeded || !run.targets.is_empty() {
            return;
        }
        match run.operation {
            Operation::Destroy if seen.state.resources != Some(0) => return,
            Operation::Destroy => self.applied = None,
            Operation::Apply => self.applied.clone_from(&run.input_digest),
            _ => {}
        }
        if !subject.is_deleting() || run.operation == Operation::Destroy {
            self.attempts = None;
        }
        if self.drift.is_some() || run.trigger == Some(Trigger::Drift) {
            self.drift = Some(drift(false, Some(0), &run));
        }
    }

    /// Remembers a run that left the spec unapplied, so that a lesser one after it does not hide that.
    fn note_coverage(&mut self, run: &ObservedRun, seen: &Observation) {
        let falls_short = match run.operation {
            // A drift check that is turned down was only a report.
            Operation::Apply if run.trigger == Some(Trigger::Drift) => false,
            Operation::Apply if run.is_full_apply() && run.phase.is_unsuccessful() => {
                // Someone else's failed run matters only if there was something new to apply.
                run.is_ours() || (run.input_digest.is_some() && run.input_digest != self.applied)
            }
            // Its successor may never start, as when the change is reverted first.
            Operation::Apply if run.phase == Phase::Superseded => {
                run.is_ours() && seen.first_inputs_want_run
            }
            // New inputs were used up by a run that a policy made refresh-only.
            Operation::Refresh if run.trigger == Some(Trigger::InputsChanged) => {
                seen.first_inputs_want_run
            }
            Operation::Destroy => run.phase == Phase::Succeeded && seen.first_inputs_want_run,
            _ => false,
        };
        if run.is_full_apply() && run.phase == Phase::Succeeded {
            self.unapplied = None;
        } else if falls_short {
            self.unapplied = Some(run.id.clone());
        }
    }

    fn note_suspicion(&mut self, subject: &Subject, seen: &Observation) {
        let latest = seen
            .runs
            .iter()
            .filter(|run| run.state_unsaved)
            .max_by(|a, b| a.place().cmp(&b.place()));
        if let Some(run) = latest
            && self
                .suspect
                .as_ref()
                .is_none_or(|suspect| (suspect.order, suspect.run.as_str()) < run.place())
        {
            self.suspect = Some(Suspect {
                run: run.id.clone(),
                order: run.order,
                acknowledged: false,
            });
        }
        if let Some(suspect) = &mut self.suspect {
            suspect.acknowledged |= subject.names(ACKNOWLEDGE, &suspect.run);
        }
    }

    /// A backend may give a later lock the same id, so a request dies with the lock that it named.
    fn expire_unlock_request(&mut self, subject: &Subject, seen: &Observation) {
        match subject.annotation(UNLOCK) {
            Some(id) if seen.state.locks.iter().any(|lock| lock.id == id) => {}
            Some(id) => drop(self.served.insert(UNLOCK.to_owned(), id.to_owned())),
            None => drop(self.served.remove(UNLOCK)),
        }
    }
}

fn drift(drifted: bool, resources: Option<u64>, run: &ObservedRun) -> Drift {
    let mut drift = Drift::default();
    drift.drifted = drifted;
    drift.resources = resources;
    drift.checked_at = run.phase_since;
    drift
}
