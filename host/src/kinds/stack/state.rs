//! What is known of the state and its locks, and the pin by which lost state is told from empty.
//!
//! The default backend is read afresh on each pass. Any other is known by what the last Job saw.

use kube::ResourceExt;
use runwarden_sdk::{Lock, LockHolder, PendingOperation, Phase, State};

use super::home::Site;
use super::liveness::Life;
use super::owners::{self, Claim as StateClaim};
use super::vault::{Content, Vault};
use super::{Pass, Snag};
use crate::api::run::{Claim, Run};
use crate::api::stack::{ACCEPT_STATE, ActiveJob, JobStep, RecordedLock, StateStatus};
use crate::cluster::Error;
use crate::lifecycle::annotations::ACKNOWLEDGE;
use crate::lifecycle::errors::printable;
use crate::lifecycle::{Condition, Reason, annotations, digest};
use crate::runner::engine::{HeldLock, Location};
use crate::runner::input::{Outcome, Pin, StateFacts};

/// How many of the locks that a Job ran into are recorded.
const MAX_LOCKS: usize = 20;

impl Pass<'_> {
    /// A digest of where the spec says that the state is.
    pub(super) fn backend_digest(&self) -> String {
        let spec = self.spec();
        let stack = spec.pulumi.as_ref().map(|pulumi| &pulumi.stack);
        let renamed = (spec.state_name.as_ref()).filter(|name| **name != *self.handle.key.name);
        let place = serde_json::json!([spec.backend, spec.workspace, stack.or(renamed)]);
        digest([place.to_string()])[..24].to_owned()
    }

    /// The state that must be found. One that is empty or another's binds nothing, since nothing is lost with it.
    pub(super) fn pin(&self) -> Option<Pin> {
        let known = self
            .handle
            .status
            .state
            .as_ref()
            .filter(|known| known.owned_by.is_none())?;
        Some(Pin {
            lineage: known
                .lineage
                .clone()
                .filter(|_| known.resources != Some(0))?,
            serial: known.serial.and_then(|serial| serial.try_into().ok()),
        })
    }

    /// The state's facts, with the default backend's objects if that is the one in use.
    pub(super) async fn read_state(&mut self) -> Result<(State, Option<Vault>), Snag> {
        let accepted = self.handle.annotation(ACCEPT_STATE);
        if accepted.is_some() && accepted == self.consent().as_deref() {
            let status = &mut self.handle.status;
            status.accepted_losses = status.accepted_losses.saturating_add(1);
            status.state = None;
        }
        let vault = match self.spec().backend {
            None => Some(self.open_vault().await?),
            Some(_) => None,
        };
        if let Some(vault) = &vault {
            self.take_in(vault.content().await?)?;
        }
        let backend = self.backend_digest();
        let known = self.handle.status.state.clone().unwrap_or_default();
        if let Some(why) = &known.mismatch {
            self.degraded = Some(self.lost(why));
        }

        let mut state = State::default();
        let mut locks = Vec::from_iter(vault.as_ref().and_then(Vault::lock));
        if known.backend == backend && known.mismatch.is_none() {
            // State can be moved into a backend at any time, and only a Job would see it.
            let may_be_outdated =
                self.handle.is_deleting() && vault.is_none() && !known.read_in_deletion;
            let resources = known
                .resources
                .filter(|count| *count > 0 || !may_be_outdated);
            state.resources = resources.and_then(|count| count.try_into().ok());
            state.ever_applied = self.ever_applied(&known);
            state.pending_operations = known
                .pending_operations
                .iter()
                .map(|text| pending(text))
                .collect();
            locks.extend(known.locks);
        }
        for lock in locks {
            state.locks.push(self.describe_lock(lock).await?);
        }
        Ok((state, vault))
    }

    /// Takes in what a Job saw of the state. `changed` says whether it may have changed it.
    pub(super) fn learn_state(
        &mut self,
        job: &ActiveJob,
        outcome: Option<&Outcome>,
        changed: bool,
    ) {
        let (default, pin) = (self.spec().backend.is_none(), self.pin());
        let is_deleting = self.handle.is_deleting();
        let known = self.handle.status.state.get_or_insert_with(|| StateStatus {
            backend: job.subject.clone(),
            since: Some(now()),
            ..StateStatus::default()
        });
        let facts = outcome.and_then(|outcome| outcome.state.as_ref());
        if default {
            // The operator's own reading rules. Only a state that it cannot open needs the Job's count.
            let believed =
                |facts: &&StateFacts| pin.as_ref().is_none_or(|pin| pin.check(facts).is_ok());
            if let Some(facts) = facts.filter(believed) {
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
        // Reading takes no lock, and so meets none.
        if job.step != JobStep::Read && (job.step != JobStep::Unlock || outcome.error.is_none()) {
            known.locks = outcome.locks.iter().take(MAX_LOCKS).map(recorded).collect();
        }
    }

    /// Fails if the state is another Stack's. Otherwise returns any Stack that waits for it.
    pub(super) fn claim_state(&mut self) -> Result<Option<String>, Condition> {
        let (key, stack) = (self.handle.key.clone(), self.handle.object().clone());
        let mut all = self.jobs.watched.owners.lock();
        let Some(known) = &mut self.handle.status.state else {
            all.find(&key, StateClaim::of(&stack, None));
            return Ok(None);
        };
        let acknowledged = annotations::value(stack.annotations(), ACKNOWLEDGE);
        if acknowledged.is_some() && acknowledged == known.owned_by.as_deref() {
            known.separate_from.clone_from(&known.owned_by);
        }
        let claim = StateClaim::of(&stack, Some(known));
        all.find(&key, claim.clone());
        let owner = all.owner(&key, &claim);
        // A copy that is deleted along with its original must not take over just to destroy.
        let is_leaving =
            stack.metadata.deletion_timestamp.is_some() && known.separate_from != known.owned_by;
        let earlier = known.owned_by.take().filter(|_| is_leaving);
        known.owned_by = owner
            .as_ref()
            .map(|owner| owners::name(&owner.key))
            .or(earlier);
        let Some(name) = known.owned_by.clone() else {
            let successor = all.successor(&key, &claim);
            return Ok(successor.map(|key| format!("The Stack {}", owners::name(key))));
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

    /// Whether an apply has written the state. Some backends store an empty one at the first plan.
    fn ever_applied(&self, known: &StateStatus) -> Option<bool> {
        let applied = |run: &Run| {
            run.status
                .as_ref()
                .is_some_and(|it| it.apply.is_some() && it.phase == Phase::Succeeded)
        };
        match (&known.lineage, known.serial) {
            (None, _) => Some(false),
            (_, Some(..=1)) if !self.runs.iter().any(applied) => {
                known.resources.map(|count| count > 0)
            }
            _ => Some(true),
        }
    }

    /// Checks what the default backend holds against the pin, and moves the pin on.
    fn take_in(&mut self, content: Content) -> Result<(), Condition> {
        if let Some(Err(why)) = self.pin().map(|pin| pin.check(&content.facts)) {
            return Err(self.lost(&why));
        }
        let before = self
            .handle
            .status
            .state
            .take()
            .unwrap_or_else(|| StateStatus {
                since: Some(now()),
                ..StateStatus::default()
            });
        let secret = format!("{}/{}", self.name_of(Site::Home), self.state_secret());
        let location = Location::Remote(vec![secret.clone()]).digest("", &Default::default());
        let mut known = StateStatus {
            secret: Some(secret),
            locks: Vec::new(),
            ..before.clone()
        };
        record(
            &mut known,
            &self.backend_digest(),
            &content.facts,
            Some(&location),
        );
        if content.encrypted {
            let same = (&before.lineage, before.serial) == (&known.lineage, known.serial);
            known.resources = before.resources.filter(|_| same);
        }
        self.handle.status.state = Some(known);
        Ok(())
    }

    /// What accepts the loss of the pinned state. The same pin can come back, and the count cannot.
    fn consent(&self) -> Option<String> {
        let earlier = self.handle.status.accepted_losses;
        self.pin().map(|pin| format!("{pin}/{earlier}"))
    }

    fn lost(&self, why: &str) -> Condition {
        let consent = self.consent();
        let word = consent.as_deref().unwrap_or_default();
        let message = format!(
            "{why} Restore it or the backend that held it, or to go on with the state as it is now, \
             set the annotation {ACCEPT_STATE} to \"{word}\"."
        );
        Condition::stalled(Reason::StateLost, message).asking_for(consent)
    }

    async fn describe_lock(&self, held: RecordedLock) -> Result<Lock, Error> {
        let mut lock = Lock::default();
        lock.since = held.since.and_then(|since| since.parse().ok());
        let host = held.holder.rsplit('@').next().unwrap_or_default();
        if let Some((pod, site, stopped)) = self.pod_named(host) {
            lock.holder_kind = LockHolder::Pod;
            lock.ours = true;
            lock.alive = if stopped {
                Some(false)
            } else {
                Life::is_alive(&self.life(pod, site).await?)
            };
        }
        lock.id = held.id;
        lock.holder = held.holder;
        Ok(lock)
    }

    /// One of the Stack's own Pods: its claim, its site, and whether it is proven to have stopped.
    fn pod_named(&self, name: &str) -> Option<(&Claim, Site, bool)> {
        let status = &self.handle.status;
        let of_runs = self.runs.iter().filter_map(|run| {
            let (status, site) = (run.status.as_ref()?, self.site_of(run));
            let jobs = status.plan.iter().chain(&status.apply);
            Some(jobs.map(move |job| (&job.pod, site, job.stopped)))
        });
        let active = status
            .job
            .iter()
            .map(|job| (&job.pod, Site::of(job), false));
        let interrupted = (status.interrupted.iter())
            .map(|ended| (&ended.job.pod, Site::of(&ended.job), ended.stopped));
        (active.chain(interrupted).chain(of_runs.flatten()))
            .filter_map(|(pod, site, stopped)| Some((pod.as_ref()?, site, stopped)))
            .find(|(pod, ..)| pod.name == name)
    }
}

/// A tenant's code can write what a Job reports, so none of it enters status unbounded.
fn record(known: &mut StateStatus, backend: &str, facts: &StateFacts, location: Option<&str>) {
    let lineage = facts
        .lineage
        .as_ref()
        .map(|lineage| printable(lineage, 100));
    let location = location.map(|location| printable(location, 64));
    let differ =
        |old: &Option<String>, new: &Option<String>| old.is_some() && new.is_some() && old != new;
    let has_moved = differ(&known.location, &location) || known.backend != backend;
    // Coming to another state, the Stack is the newcomer there.
    if differ(&known.lineage, &lineage)
        || (has_moved && (lineage.is_none() || known.lineage != lineage))
    {
        known.since = Some(now());
    }
    known.location = location.or(known.location.take().filter(|_| !has_moved));
    backend.clone_into(&mut known.backend);
    known.lineage = lineage;
    known.serial = facts.serial.and_then(|serial| serial.try_into().ok());
    known.resources = facts.resources.try_into().ok();
    known.pending_operations = (facts
        .pending_operations
        .iter()
        .take(StateFacts::MAX_PENDING))
    .map(|pending| printable(&format!("{} {}", pending.operation, pending.address), 500))
    .collect();
    known.mismatch = None;
}

/// Finer than a second, since two Stacks are often applied together.
fn now() -> String {
    jiff::Timestamp::now().to_string()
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
