//! Records a Stack's claim on its state, and finds out whether another Stack came first.

use std::time::Duration;

use super::owners::{Claim, Owners};
use super::store::StateStore;
use crate::api::stack::Stack;
use crate::cluster::Handle;
use crate::kinds::stack::names;
use crate::lifecycle::annotations::ACKNOWLEDGE;
use crate::lifecycle::{Condition, Reason};

/// A Stack that has made no claim yet is not requeued when another one goes.
const WHILE_SHARED: Duration = Duration::from_secs(10);

/// Fails if another Stack owns the state. Otherwise returns any Stack that waits for the state.
pub fn claim(handle: &mut Handle<Stack>, all: &mut Owners) -> Result<Option<String>, Condition> {
    let (key, stack) = (&handle.key, handle.object().clone());
    let acknowledged = handle.annotation(ACKNOWLEDGE).map(str::to_owned);
    let Some(known) = &mut handle.status.state else {
        all.record(key, Claim::of(&stack, None));
        return Ok(None);
    };
    if acknowledged.is_some() && acknowledged == known.owned_by {
        known.separate_from = acknowledged;
    }
    let claim = Claim::of(&stack, Some(known));
    all.record(key, claim.clone());
    let owner = all.owner(key, &claim);
    // A copy that is deleted together with its original must not take over only to destroy.
    let is_leaving =
        stack.metadata.deletion_timestamp.is_some() && known.separate_from != known.owned_by;
    if known.owned_by.is_some() && owner.is_none() {
        // The owner may have written to the previous backend since the state was copied from there.
        handle.status.state_moved_to = None;
    }
    let earlier = known.owned_by.take().filter(|_| is_leaving);
    known.owned_by = (owner.as_ref().map(|it| names::qualified(&it.key))).or(earlier);
    let Some(name) = known.owned_by.clone() else {
        let successor = all.successor(key, &claim);
        return Ok(successor.map(|key| format!("The Stack {}", names::qualified(key))));
    };
    let message = format!("The Stack {name} already manages this state.");
    let mut why = Condition::stalled(Reason::AlreadyOwned, message).with_exit();
    if owner.is_some_and(|owner| owner.may_be_separate) {
        why.message += &format!(
            " If the two are separate states, as after one was split, set the annotation {ACKNOWLEDGE} to \"{name}\"."
        );
        why.consent = Some(name);
    }
    Err(why)
}

/// Fails if another Stack uses this state, which must then be neither moved away nor overwritten.
pub fn check_unshared(
    handle: &Handle<Stack>,
    state: &StateStore,
    all: &Owners,
) -> Result<(), Condition> {
    all.user_of(state.location(), &handle.key)
        .map_or(Ok(()), |other| {
            handle.requeue_after(WHILE_SHARED);
            let message = format!(
                "The state is not moved while the Stack {} names it too.",
                names::qualified(other)
            );
            Err(Condition::stalled(Reason::AlreadyOwned, message).with_exit())
        })
}
