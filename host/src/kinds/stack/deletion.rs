//! Says when a deletion needs a Job to read a backend of the user's own.
//!
//! A deletion may treat such a state as empty only if a Job has seen it empty since the deletion began.

use runwarden_sdk::DeletionPolicy;

use super::state;
use crate::api::Runnable;
use crate::api::stack::{JobStep, Stack};
use crate::cluster::Handle;
use crate::lifecycle::annotations::ABANDON;
use crate::lifecycle::errors::printable;
use crate::lifecycle::{Condition, Health, Reason};

/// Whether a Job should read the state now.
pub fn needs_read(handle: &Handle<Stack>) -> bool {
    let (stack, known) = (handle.object(), state::current(handle));
    let is_wanted = match stack.deletion_policy() {
        // Otherwise the destroy's plan reads it anyway.
        DeletionPolicy::Destroy => may_be_empty(handle),
        DeletionPolicy::Soft => true,
        _ => false,
    };
    is_wanted
        && handle.is_deleting()
        && stack.spec.backend.is_some()
        && !known.is_some_and(|known| known.read_in_deletion && known.resources == Some(0))
        && handle.annotation(ABANDON) != Some("true")
        && handle.status.job.iter().all(|it| it.step == JobStep::Read)
}

/// Whether the state is neither known to hold resources nor lost. The deletion then waits for the read.
pub fn may_be_empty(handle: &Handle<Stack>) -> bool {
    let holds_resources = state::current(handle).is_some_and(|known| known.resources > Some(0));
    !holds_resources && state::mismatch(&handle.status).is_none()
}

/// The condition of a Stack that waits for the read, given what blocks the Job and why the last failed.
pub fn waiting(obstacle: Option<Condition>, failure: Option<String>) -> Condition {
    let lasts =
        |why: &Condition| why.health == Health::Stalled || why.reason == Reason::OutputMissing;
    match (obstacle.filter(lasts), failure) {
        (Some(why), _) if why.reason == Reason::NamespaceTerminating => why,
        (Some(Condition { message: why, .. }), _) | (None, Some(why)) => {
            let why = printable(&why, 600);
            let message = format!("The state cannot be read: {}.", why.trim_end_matches('.'));
            Condition::stalled(Reason::StateUnreadable, message).with_exit()
        }
        (None, None) => Condition::reconciling(Reason::Deleting, "A Job is reading the state."),
    }
}
