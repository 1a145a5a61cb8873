//! What a Stack reports while its state has yet to come from `previousBackend`.

use runwarden_sdk::DeletionPolicy;

use crate::api::Runnable;
use crate::api::stack::Stack;
use crate::cluster::Handle;
use crate::lifecycle::annotations::ABANDON;
use crate::lifecycle::{Condition, Reason};
use crate::state::Lock;

/// Whether the Stack is about to go, and to leave its state wherever that is.
pub fn is_pointless(handle: &Handle<Stack>) -> bool {
    let retains = handle.object().deletion_policy() == DeletionPolicy::Retain;
    handle.is_deleting() && (retains || handle.annotation(ABANDON) == Some("true"))
}

/// The condition of a Stack whose state is locked in the store.
pub fn locked(lock: &Lock) -> Condition {
    Condition::reconciling(
        Reason::Locked,
        format!("The state's move waits for {lock}."),
    )
}

/// The condition of a Stack that waits for the Job, given what blocks that and why the last failed.
pub fn waiting(obstacle: Option<Condition>, failure: Option<String>) -> Condition {
    match (obstacle, failure) {
        (Some(why), _) => why,
        (None, Some(why)) => {
            let message = format!("The state cannot be moved from previousBackend: {why}");
            Condition::stalled(Reason::StateMoveFailed, message)
        }
        (None, None) => Condition::reconciling(Reason::MovingState, "A Job is moving the state."),
    }
}
