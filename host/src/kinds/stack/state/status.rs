//! Keeps `status.state`: what is known of the state.
//!
//! The state store is read on every reconcile. Any other backend is known only from the last Job.

use std::time::Duration;

use runwarden_sdk::{PendingOperation, State};

use super::pin::{current, first_seen, lost, now, pin};
use super::store::StateStore;
use crate::api::stack::{ActiveJob, JobStep, RecordedLock, Stack, StateStatus};
use crate::cluster::Handle;
use crate::lifecycle::errors::printable;
use crate::lifecycle::{Condition, Reason};
use crate::runner::engine::HeldLock;
use crate::runner::input::{Outcome, StateFacts};
use crate::state::Moved;

/// How often a lost state is looked for. A backup may lack the labels that would requeue the Stack.
pub const WHILE_LOST: Duration = Duration::from_secs(10);
/// How many of the locks that a Job ran into are recorded.
const MAX_LOCKS: usize = 20;

/// Shows where the state belongs in the store. The commands write only to an address that status
/// shows, since only the operator can tell that the state namespace is to be trusted.
pub fn show_address(handle: &mut Handle<Stack>, address: Option<String>) {
    if address.is_some() && handle.status.state.is_none() {
        handle.status.state = Some(first_seen(&handle.object().backend_digest()));
    }
    if let Some(known) = &mut handle.status.state {
        known.secret = address;
    }
}

/// Updates `status.state` from the state store. Fails if the state does not match the pin.
pub fn refresh(handle: &mut Handle<Stack>, state: &StateStore) -> Result<(), Condition> {
    let (history, secrets) = (&state.history, &state.store.secrets);
    if state.is_unmigrated {
        return Ok(());
    }
    if history.moved == Some(Moved::Backend) {
        let message = format!(
            "This state was moved to another backend. Name that in spec.backend, or in spec.previousBackend to move the state back. \
             To begin a new state, delete the Secrets with the label {} in its state namespace.",
            secrets.selector()
        );
        return Err(Condition::stalled(Reason::StateLost, message));
    }
    let version = history.current();
    let facts = StateFacts {
        lineage: version.map(|it| printable(&it.lineage, 100)),
        serial: version.map(|it| it.serial),
        ..StateFacts::default()
    };
    let seen = handle.status.state.as_ref().and_then(|known| known.version);
    // Version numbers mean nothing once the spec names another state.
    let is_replaced =
        current(handle).is_some() && history.replaced.cast_signed() > seen.unwrap_or(0);
    if let Some(Err(why)) = pin(&handle.status)
        .filter(|_| !is_replaced)
        .map(|pin| pin.check(&facts))
    {
        handle.requeue_after(WHILE_LOST);
        return Err(lost(&handle.status, &why));
    }
    let backend = handle.object().backend_digest();
    let known = (handle.status.state).get_or_insert_with(|| first_seen(""));
    record(known, &backend, &facts, Some(&state.location()));
    known.resources = version.map_or(Some(0), |it| it.resources?.try_into().ok());
    (known.version, known.locks) = (version.map(|_| state.version()), Vec::new());
    known.notice.take_if(|_| known.version != seen);
    Ok(())
}

/// Describes the state to the lifecycle. The locks that the last Job ran into are returned apart.
///
/// `has_applied` says whether any Run in the history has applied successfully.
pub fn describe(handle: &Handle<Stack>, has_applied: bool) -> (State, &[RecordedLock]) {
    let mut state = State::default();
    let Some(known) = current(handle).filter(|known| known.mismatch.is_none()) else {
        return (state, &[]);
    };
    // State can be moved into a user's backend at any time, and only a Job would see that.
    let may_be_outdated =
        handle.is_deleting() && handle.object().spec.backend.is_some() && !known.read_in_deletion;
    let resources = (known.resources).filter(|count| *count > 0 || !may_be_outdated);
    state.resources = resources.and_then(|count| count.try_into().ok());
    state.ever_applied = match (&known.lineage, known.serial) {
        (None, _) => Some(false),
        // Some backends store an empty state at the first plan.
        (_, Some(..=1)) if !has_applied => known.resources.map(|count| count > 0),
        _ => Some(true),
    };
    let operations = known.pending_operations.iter();
    state.pending_operations = operations.map(|text| pending(text)).collect();
    (state, &known.locks)
}

/// Records what a Job saw of the state. `changed` says whether the Job may have changed it.
pub fn record_job(
    handle: &mut Handle<Stack>,
    job: &ActiveJob,
    outcome: Option<&Outcome>,
    changed: bool,
) {
    let uses_store = handle.object().spec.backend.is_none();
    let (is_deleting, pin) = (handle.is_deleting(), pin(&handle.status));
    let known = (handle.status.state).get_or_insert_with(|| first_seen(&job.subject));
    let facts = outcome.and_then(|outcome| outcome.state.as_ref());
    let has_moved = job.step == JobStep::Move && facts.is_some();
    if has_moved {
        handle.status.state_moved_to = Some(job.subject.clone());
    }
    if uses_store {
        // `refresh` overwrites this. It pins a state that is lost before the operator has seen it.
        let believed =
            |facts: &&StateFacts| pin.as_ref().is_none_or(|pin| pin.check(facts).is_ok());
        if let Some(facts) = facts.filter(believed).filter(|_| changed || has_moved) {
            record(known, &job.subject, facts, None);
        }
        return;
    }
    match facts {
        Some(facts) => {
            let location = outcome.and_then(|outcome| outcome.location.as_deref());
            record(known, &job.subject, facts, location);
            known.read_in_deletion = is_deleting;
        }
        None if changed => known.resources = None,
        None => {}
    }
    let Some(outcome) = outcome else { return };
    if let Some(why) = &outcome.mismatch {
        known.mismatch = Some(printable(why, 300));
    }
    // A read takes no lock, so it learns nothing about locks.
    if job.step != JobStep::Read && (job.step != JobStep::Unlock || outcome.error.is_none()) {
        known.locks = outcome.locks.iter().take(MAX_LOCKS).map(recorded).collect();
    }
}

/// A tenant's code can write what a Job reports, so every field is cut to a maximum length.
fn record(known: &mut StateStatus, backend: &str, facts: &StateFacts, location: Option<&str>) {
    let lineage = facts.lineage.as_ref().map(|it| printable(it, 100));
    let location = location.map(|location| printable(location, 64));
    let differ =
        |old: &Option<String>, new: &Option<String>| old.is_some() && new.is_some() && old != new;
    let has_moved = differ(&known.location, &location) || known.backend != backend;
    // A Stack that moves to another state loses its seniority.
    if differ(&known.lineage, &lineage)
        || (has_moved && (lineage.is_none() || known.lineage != lineage))
    {
        known.since = Some(now());
    }
    known.version.take_if(|_| known.backend != backend);
    known.location = location.or(known.location.take().filter(|_| !has_moved));
    backend.clone_into(&mut known.backend);
    known.lineage = lineage;
    known.serial = facts.serial.and_then(|serial| serial.try_into().ok());
    known.resources = facts.resources.try_into().ok();
    let operations = facts.pending_operations.iter();
    known.pending_operations = (operations.take(StateFacts::MAX_PENDING))
        .map(|pending| printable(&format!("{} {}", pending.operation, pending.address), 500))
        .collect();
    known.mismatch = None;
}

fn recorded(lock: &HeldLock) -> RecordedLock {
    RecordedLock {
        id: printable(&lock.id, 500),
        holder: printable(&lock.holder, 200),
        since: lock.since.map(|since| since.to_string()),
    }
}

fn pending(text: &str) -> PendingOperation {
    let (operation, address) = text.split_once(' ').unwrap_or((text, ""));
    let mut pending = PendingOperation::default();
    operation.clone_into(&mut pending.operation);
    address.clone_into(&mut pending.address);
    pending
}
