//! Which state a Stack must find. Without this *pin*, a lost state would look like an empty one.

use crate::api::stack::{ACCEPT_STATE, LINEAGE, Stack, StackStatus, StateStatus};
use crate::cluster::{Error, Handle};
use crate::lifecycle::errors::printable;
use crate::lifecycle::{Condition, Reason};
use crate::runner::input::Pin;

/// `status.state`, if it describes the backend that the spec now names.
pub fn current(handle: &Handle<Stack>) -> Option<&StateStatus> {
    (handle.status.state.as_ref()).filter(|known| known.backend == handle.object().backend_digest())
}

/// Whether the state has yet to be brought from `previousBackend`.
pub fn needs_move(handle: &Handle<Stack>) -> bool {
    let stack = handle.object();
    stack.spec.previous_backend.is_some()
        && handle.status.state_moved_to != Some(stack.backend_digest())
}

/// The lineage and serial that the state must still have.
///
/// A state that is empty or another Stack's is not pinned, because losing it loses nothing.
pub fn pin(status: &StackStatus) -> Option<Pin> {
    let known = status.state.as_ref()?;
    let is_pinned = known.owned_by.is_none() && known.resources != Some(0);
    Some(Pin {
        lineage: known.lineage.clone().filter(|_| is_pinned)?,
        serial: known.serial.and_then(|serial| serial.try_into().ok()),
    })
}

/// Settles which state the Stack must find: none if a person has accepted its loss, or else the one
/// in status, or else the one in the annotation.
pub async fn recall(handle: &mut Handle<Stack>) -> Result<(), Error> {
    let accepted = handle.annotation(ACCEPT_STATE);
    if accepted.is_some() && accepted == consent(&handle.status).as_deref() {
        handle.status.accepted_losses = handle.status.accepted_losses.saturating_add(1);
        return forget(handle).await;
    }
    let backend = handle.object().backend_digest();
    let names_previous = handle.object().spec.previous_backend.is_some();
    handle
        .status
        .state_moved_to
        .take_if(|it| *it != backend || !names_previous);
    let stack = handle.object();
    if let (None, Some(lineage)) = (&handle.status.state, stack.annotated_lineage()) {
        let lineage = Some(printable(lineage, 100));
        // The state has been in this backend, so what the previous one holds is out of date.
        handle.status.state_moved_to = names_previous.then(|| backend.clone());
        handle.status.state = Some(StateStatus {
            lineage,
            ..first_seen(&backend)
        });
    }
    Ok(())
}

/// Drops all that is known of the state.
pub async fn forget(handle: &mut Handle<Stack>) -> Result<(), Error> {
    handle.status.state = None;
    handle.annotate(&[(LINEAGE, None)]).await
}

/// Copies the pin's lineage to the annotation.
pub async fn annotate(handle: &mut Handle<Stack>) -> Result<(), Error> {
    // Until a Job has read a new backend, the annotation of the old one stays.
    if handle.status.state.is_some() && current(handle).is_none() {
        return Ok(());
    }
    let value = pin(&handle.status).map(|pin| handle.object().lineage_annotation(&pin.lineage));
    handle.annotate(&[(LINEAGE, value.as_deref())]).await
}

/// The condition to report if the last Job found a state that does not match the pin.
pub fn mismatch(status: &StackStatus) -> Option<Condition> {
    Some(lost(status, status.state.as_ref()?.mismatch.as_ref()?))
}

/// The annotation value that accepts a lost state. The same pin can recur, but the count cannot.
fn consent(status: &StackStatus) -> Option<String> {
    pin(status).map(|pin| format!("{pin}/{}", status.accepted_losses))
}

pub(super) fn lost(status: &StackStatus, why: &str) -> Condition {
    let consent = consent(status);
    let word = consent.as_deref().unwrap_or_default();
    let message = format!(
        "{why} Restore it or the backend that held it, or to go on with the state as it is now, \
             set the annotation {ACCEPT_STATE} to \"{word}\"."
    );
    Condition::stalled(Reason::StateLost, message).asking_for(consent)
}

pub(super) fn first_seen(backend: &str) -> StateStatus {
    StateStatus {
        backend: backend.to_owned(),
        since: Some(now()),
        ..StateStatus::default()
    }
}

/// The time, with fractions of a second, because two Stacks are often applied together.
pub(super) fn now() -> String {
    jiff::Timestamp::now().to_string()
}
