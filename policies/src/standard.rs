//! `standard`: the cautious default, which answers when every other policy passes.

use runwarden_sdk::prelude::*;
use runwarden_sdk::{Lock, Object, Plan, Run, RunError};
use serde::Deserialize;

const RETRIES: u32 = 3;
const FIRST_DELAY: Duration = seconds(30);
const JITTER_PERCENT: u32 = 20;

/// Only a fallback: the object is also requeued when the thing that it waits for changes.
const A_WHILE: Duration = minutes(1);

/// The policy that answers when every other policy passes. It has no settings.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Standard {}

impl Standard {
    /// The name under which its decisions are shown.
    pub const NAME: &str = "standard";
}

impl Policy for Standard {
    fn reattach(&self, input: &Input) -> Reattach {
        let deleting = input.object.is_deleting();
        let counts = |run: &&Run| {
            if deleting {
                run.is_full_destroy()
            } else {
                !run.plan_only
            }
        };
        let mut candidates = input.runs.newer.iter().filter(counts);
        let next_to_finish = candidates.clone().find(|run| !run.phase.has_ended());
        match next_to_finish.or_else(|| candidates.next_back()) {
            Some(run) => Reattach::attach(run).because("it is newer"),
            None if deleting => {
                Reattach::ignore().because("only a full destroy counts during deletion")
            }
            None => Reattach::ignore().because("a plan-only run changes nothing"),
        }
    }

    fn lock(&self, input: &Input) -> Locked {
        let ours_and_dead = |lock: &Lock| lock.ours && lock.alive == Some(false);
        let locks = &input.state.locks;
        if locks.iter().any(|lock| lock.alive == Some(true)) {
            Locked::wait(A_WHILE).because("the holder is alive")
        } else if locks.iter().all(ours_and_dead) {
            Locked::unlock().because("the holder is our own pod, and it is dead")
        } else if locks
            .iter()
            .all(|lock| ours_and_dead(lock) || lock.unlock_requested)
        {
            Locked::unlock().because("a person asked for it")
        } else {
            Locked::wait(A_WHILE).because("the holder may still be at work")
        }
    }

    fn review(&self, input: &Input) -> Review {
        let Some(run) = &input.runs.head else {
            return Review::pass();
        };
        let object = &input.object;
        let duplicates = input.state.suspect && run.operation == Operation::Apply;
        if !duplicates && input.plan.as_ref().is_some_and(|plan| plan.approved) {
            Review::approve().because("a person approved this plan")
        } else if object.is_deleting() && blocks_deletion(run, input) {
            Review::discard().because("it blocks the deletion")
        } else if let Some(rejection) = input.plan.as_ref().and_then(Plan::rejection) {
            let why = (rejection.comment.iter()).map(|comment| format!(" ({comment})"));
            let (user, why) = (&rejection.user, String::from_iter(why));
            Review::hold(format!(
                "{user} rejected it{why}; they must approve it, or someone must discard it"
            ))
        } else if duplicates {
            Review::hold(doubt(input).unwrap_or_default())
        } else if let Some(why) = input
            .plan
            .as_ref()
            .and_then(|plan| plan.needs_person.as_ref())
        {
            Review::hold(format!("{why}, so a person must approve it"))
        } else if !run.is_ours() || object.apply_method != ApplyMethod::Auto {
            Review::wait(A_WHILE).because("it needs a person's approval")
        } else if !object.is_deleting() {
            Review::approve().because("applyMethod is auto")
        } else if !object.dependents.is_empty() {
            Review::wait(A_WHILE).because(order(object))
        } else if run.is_full_destroy() {
            Review::approve().because("applyMethod is auto and deletionPolicy is destroy")
        } else {
            Review::wait(A_WHILE).because("the object is being deleted")
        }
    }

    fn progress(&self, input: &Input) -> Progress {
        // After the object is gone, this run's plan would hold the state's lock with nobody to
        // discard it.
        let unwanted = |run: &Run| {
            run.is_ours()
                && run.is_full_destroy()
                && matches!(run.phase, Phase::Queued | Phase::Planning)
        };
        if input.object.abandoned && input.runs.head.as_ref().is_some_and(unwanted) {
            Progress::cancel().because("a person abandoned the resources")
        } else {
            Progress::pass()
        }
    }

    fn delete(&self, input: &Input) -> Delete {
        let (object, state) = (&input.object, &input.state);
        match object.deletion_policy {
            DeletionPolicy::Retain => Delete::release().because("deletionPolicy is retain"),
            // This comes first, because abandoning is also the way out of a safe delete that is
            // refused.
            _ if object.abandoned => Delete::release().because("a person abandoned the resources"),
            _ if state.is_empty() => Delete::safe_delete().because("the state is empty"),
            _ if !object.dependents.is_empty() => Delete::wait(A_WHILE).because(order(object)),
            DeletionPolicy::Force => Delete::force_delete().because("deletionPolicy is force"),
            _ if state.resources == Some(0) => Delete::hold(doubt(input).unwrap_or_default()),
            DeletionPolicy::Destroy => Delete::destroy().because("deletionPolicy is destroy"),
            _ => Delete::wait(A_WHILE)
                .because("deletionPolicy is soft, and the state is not known to be empty"),
        }
    }

    fn retry(&self, input: &Input) -> Retry {
        let Some(run) = &input.runs.tracked else {
            return Retry::pass();
        };
        let attempts = input.runs.attempts;
        if let Some(doubt) = doubt(input) {
            Retry::hold(doubt)
        } else if !matches!(run.phase, Phase::Failed | Phase::Vanished) {
            let who = match run.ended_by {
                Some(Actor::Operator) => "a policy",
                Some(Actor::Backend) => "the backend",
                _ => "a person",
            };
            Retry::hold(format!("{who} ended it on purpose"))
        } else if !run.is_ours() {
            Retry::hold("someone else started it")
        } else if let Some(why) = run.error.as_ref().and_then(lasting) {
            Retry::hold(format!("{why}, which a retry cannot change"))
        } else if attempts > RETRIES {
            Retry::hold(format!("it has failed {attempts} times"))
        } else {
            let delay = FIRST_DELAY.doubled(attempts.saturating_sub(1));
            Retry::after(delay.jittered(JITTER_PERCENT, input.seed))
                .because(format!("retry {} of {RETRIES}", attempts.max(1)))
        }
    }

    fn start(&self, input: &Input) -> Start {
        let object = &input.object;
        let unasked = matches!(
            input.inputs.trigger,
            Some(Trigger::InputsChanged | Trigger::Drift)
        );
        let applies = input.inputs.operation == Some(Operation::Apply)
            && input.inputs.plan_only != Some(true);
        let scheduled = input.inputs.trigger == Some(Trigger::Scheduled);
        // Under HashiCorp's operator, too, a Module runs when its spec changes, and not for drift.
        let follows_spec = match object.kind {
            Kind::Workspace => false,
            Kind::Module => input.inputs.trigger == Some(Trigger::InputsChanged),
            _ => true,
        };
        let unready = object
            .dependencies
            .iter()
            .find(|dependency| dependency.ready != Some(true));
        match (doubt(input), unready) {
            _ if unasked && !follows_spec => Start::skip().because("nobody asked for a run"),
            (Some(doubt), _) if unasked || applies && (scheduled || input.state.suspect) => {
                Start::hold(doubt)
            }
            (_, Some(dependency)) if !object.is_deleting() => {
                Start::wait(A_WHILE).because(format!("{} is not ready", dependency.name))
            }
            _ => Start::now(),
        }
    }
}

/// Starts a run that no person requested, after the checks that `standard` makes for a Stack.
pub(crate) fn start_unasked(input: &Input, reason: impl Into<String>) -> Start {
    let mut as_stack = input.clone();
    as_stack.object.kind = Kind::Stack;
    match (Standard {}).start(&as_stack) {
        start if start == Start::now() => start.because(reason),
        precaution => precaution,
    }
}

/// Whether an unconfirmed plan blocks the deletion, and the operator may discard it.
fn blocks_deletion(plan: &Run, input: &Input) -> bool {
    let empty = input.state.is_empty();
    // After a failed destroy, a person's plan blocks nothing and may be the fix, so it is kept.
    let destroy_failed =
        (input.runs.tracked.iter()).any(|run| run.is_full_destroy() && run.phase.is_unsuccessful());
    match input.object.deletion_policy {
        DeletionPolicy::Retain => false,
        _ if input.object.abandoned => plan.is_ours(),
        DeletionPolicy::Destroy if empty => true,
        DeletionPolicy::Destroy => !plan.is_full_destroy() && (plan.is_ours() || !destroy_failed),
        DeletionPolicy::Soft | DeletionPolicy::Force => plan.is_ours(),
        _ => false,
    }
}

/// Why the same run would fail in the same way.
fn lasting(error: &RunError) -> Option<&'static str> {
    match error.class {
        ErrorClass::Configuration => Some("the configuration is wrong"),
        ErrorClass::Denied => Some("the change was refused"),
        _ => error.is_forbidden().then_some("a permission is lacking"),
    }
}

/// The reason that names the dependents, which must be deleted first.
fn order(object: &Object) -> String {
    format!("{} must be deleted first", object.dependents.join(", "))
}

/// Why the state may not record every resource.
pub(crate) fn doubt(input: &Input) -> Option<&'static str> {
    if input.state.suspect {
        Some("an interrupted apply may have made resources that the state does not record")
    } else if !input.state.pending_operations.is_empty() {
        Some("an interrupted run left operations pending")
    } else {
        None
    }
}
