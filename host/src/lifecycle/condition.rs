//! How an object stands: the one value from which `Ready`, `Reconciling` and `Stalled` are derived.

use runwarden_sdk::{Action, Counts, Phase, Plan, Step, Trigger};

use super::annotations::{APPROVE, UNLOCK};
use super::errors::printable;
use super::{ObservedRun, Reason, Subject, Vote};

/// How much of a run's error text goes into a condition.
const MAX_ERROR: usize = 600;
/// How many of a plan's warnings go into a condition.
const MAX_WARNINGS: usize = 3;

/// An object's health, with why.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Condition {
    /// Which condition is true.
    pub health: Health,
    /// Why, in a word.
    pub reason: Reason,
    /// Why, in sentences. It must not change with the mere passing of time, and holds no secret.
    pub message: String,
    /// The word by which a person agrees to what the message describes.
    pub consent: Option<String>,
}

/// Which of the three conditions is true.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Health {
    /// Nothing is left to do.
    Ready,
    /// Something is under way, or waits as it should.
    Reconciling,
    /// Nothing will happen until someone acts.
    Stalled,
}

impl Condition {
    /// Nothing is left to do.
    pub fn ready(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            health: Health::Ready,
            reason,
            message: message.into(),
            consent: None,
        }
    }

    /// Something is under way, or waits as it should.
    pub fn reconciling(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            health: Health::Reconciling,
            reason,
            message: message.into(),
            consent: None,
        }
    }

    /// Nothing will happen until someone acts.
    pub fn stalled(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            health: Health::Stalled,
            reason,
            message: message.into(),
            consent: None,
        }
    }

    /// The same, with its reason's way out added to the message.
    #[must_use]
    pub fn with_exit(mut self) -> Self {
        self.message = format!("{} {}", self.message, self.reason.exit());
        self
    }

    /// The same, until a person gives this word in the annotation that the message names.
    #[must_use]
    pub fn asking_for(self, consent: Option<String>) -> Self {
        Self { consent, ..self }
    }

    /// The same, with what was seen put before the message.
    pub(super) fn after(mut self, context: &str) -> Self {
        self.message = format!("{context} {}", self.message)
            .trim_start()
            .to_owned();
        self
    }

    /// How an object stands whose policy answered `wait` or `hold`, or was at fault.
    pub(super) fn of_vote(step: Step, vote: &Vote) -> Self {
        let policy = &vote.policy;
        let why = vote
            .answer
            .reason
            .as_deref()
            .unwrap_or("it gave no reason")
            .trim_end_matches('.');
        if vote.fault {
            return Self::stalled(
                Reason::PolicyFault,
                format!("Policy {policy} failed at the {step} step: {why}."),
            );
        }
        if vote.answer.action == Action::Hold {
            let reason = if step == Step::Retry {
                Reason::RunFailed
            } else {
                Reason::PolicyHold
            };
            return Self::stalled(
                reason,
                format!("Policy {policy} holds the {step} step: {why}."),
            );
        }
        let reason = match step {
            Step::Review => Reason::AwaitingApproval,
            Step::Lock => Reason::Locked,
            Step::Delete => Reason::DeletionWaiting,
            _ => Reason::PolicyWait,
        };
        Self::reconciling(
            reason,
            format!("Policy {policy} waits at the {step} step: {why}."),
        )
    }

    /// How an object stands that has this unfinished run, and nothing in its way.
    pub(super) fn of_run(run: &ObservedRun) -> Self {
        match run.phase {
            Phase::AwaitingOverride => {
                Self::reconciling(Reason::AwaitingOverride, describe_run(run)).with_exit()
            }
            Phase::Queued | Phase::Planning if run.trigger == Some(Trigger::Drift) => {
                Self::ready(Reason::CheckingDrift, describe_run(run))
            }
            _ => Self::reconciling(Reason::RunInProgress, describe_run(run)),
        }
    }
}

pub(super) fn describe_run(run: &ObservedRun) -> String {
    let how = match run.phase {
        Phase::Queued | Phase::Planning | Phase::Applying => format!("is {}", run.phase),
        Phase::AwaitingConfirmation => "awaits confirmation".to_owned(),
        Phase::AwaitingOverride => "awaits an override".to_owned(),
        Phase::Cancelled | Phase::Discarded | Phase::Superseded => format!("was {}", run.phase),
        Phase::Unknown => "is in a phase that the operator does not know".to_owned(),
        _ => run.phase.to_string(),
    };
    let error = run.error.as_ref().map_or_else(String::new, |error| {
        let text = printable(
            error.text.as_deref().unwrap_or("its log cannot be read"),
            MAX_ERROR,
        );
        format!(" ({}): {}", error.class, text.trim_end_matches('.'))
    });
    format!("The {} run {} {how}{error}.", run.operation, run.id)
}

pub(super) fn describe_plan(run: &ObservedRun, plan: &Plan, subject: &Subject) -> String {
    let mut text = describe_run(run);
    match &plan.counts {
        Some(counts) if *counts == Counts::default() => text += " It would change no resource.",
        Some(counts) => text += &format!(" It would {counts}."),
        None => {}
    }
    for warning in plan.warnings.iter().take(MAX_WARNINGS) {
        text += &format!(" Warning: {}.", warning.trim_end_matches('.'));
    }
    if let more @ 1.. = plan.warnings.len().saturating_sub(MAX_WARNINGS) {
        text += &format!(" `runwarden plan` shows {more} more.");
    }
    if let Some(approval) = subject.annotation(APPROVE).filter(|_| !plan.approved) {
        text += &format!(
            " The approval of {} is for another plan, and does not count.",
            printable(approval, 80)
        );
    }
    text
}

pub(super) fn describe_lock(lock: &runwarden_sdk::Lock, subject: &Subject) -> String {
    let life = match lock.alive {
        Some(true) => ", which is alive",
        Some(false) => ", which is dead",
        None => "",
    };
    let mut text = format!("Lock {} is held by {}{life}.", lock.id, lock.holder);
    if subject.names(UNLOCK, &lock.id) && !lock.unlock_requested {
        text += &format!(" {UNLOCK} was set for an earlier lock: remove it and set it again.");
    }
    text
}
