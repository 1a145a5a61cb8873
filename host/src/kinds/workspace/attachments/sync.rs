//! Syncs every type of attachment: decides which are due, writes them, and retries after a failure.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use super::definition::{AttachmentType, Source};
use super::records::{PENDING, Records};
use super::resync::{Resync, Resyncs};
use super::resync_cache::{Listing, SyncResult};
use super::types::{self, VARIABLES};
use crate::api::Managed;
use crate::api::workspace::annotations::RUN_NEW;
use crate::api::workspace::{DeletionPolicy, Workspace};
use crate::cluster::{self, Cause, Handle, Severity};
use crate::hcp::attachments::{Found, Plan, Pruning, Wanted, fingerprint};
use crate::hcp::names::Lookup;
use crate::hcp::runs::Observed;
use crate::kinds::workspace::inputs::Inputs;
use crate::lifecycle::annotations::RUN;
use crate::lifecycle::{Condition, Health, Reason};

/// After this many quick tries, a refused write is tried again only at each resync.
const QUICK_TRIES: u32 = 5;
/// If no poll shows this many writes in a row, the server is assumed to ignore them.
const UNSEEN_WRITES: u32 = 3;

/// What is remembered of one workspace's attachments between reconciles.
#[derive(Default)]
pub struct Cache {
    /// Whether the workspace has just been created, and so has nothing to list.
    is_new: bool,
    records: Option<Box<Records>>,
    retries: BTreeMap<&'static str, Retry>,
    resync: Option<Resync>,
    /// The request for a run that the variables were last checked for.
    checked_for: Option<String>,
}

impl Cache {
    pub fn for_new_workspace() -> Self {
        Self {
            is_new: true,
            ..Self::default()
        }
    }
}

/// The worst failures of a sync.
#[derive(Default)]
pub struct Report {
    /// Of the attachments that a run depends on, such as variables.
    pub blocks_runs: Option<Condition>,
    /// Of the others.
    pub degraded: Option<Condition>,
}

/// Makes the attachments match the spec, which must be valid. A deletion calls this too.
pub async fn sync(
    handle: &mut Handle<Workspace>,
    cache: &mut Cache,
    resyncs: &Resyncs,
    observed: &Observed,
    inputs: &Inputs,
) -> Report {
    if handle.is_deleting() {
        cache.resync = None;
    } else if cache.resync.is_none() {
        let (cluster, key) = (Arc::clone(&handle.cluster), handle.key.clone());
        let requeue = move || cluster.queue.requeue(&key, Cause::Routine);
        cache.resync = Some(resyncs.start(observed, requeue));
    }
    let request = run_request(handle).map(str::to_owned);
    let mut syncer = Syncer {
        lookup: (observed.session.names).lookup(handle.cause, observed.periods.sync),
        is_new: std::mem::take(&mut cache.is_new),
        run_requested: request.is_some() && request != cache.checked_for,
        records: (cache.records.take()).map_or_else(|| Records::read(&handle.status), |it| *it),
        report: Report::default(),
        changes: Vec::new(),
        snapshot_changed: false,
        handle,
        observed,
        cache,
    };
    syncer.cache.checked_for = request;
    for attachment in types::ALL {
        let wanted = (attachment.wanted)(&syncer.handle.object().spec, inputs);
        let fingerprint = fingerprint(&wanted);
        syncer
            .sync(&Desired {
                attachment,
                wanted,
                fingerprint,
            })
            .await;
    }
    syncer.finish().await
}

/// A type of attachment that is not known to match the spec.
struct Retry {
    /// The fingerprint of the spec that was tried.
    fingerprint: Option<String>,
    /// How many tries in a row did not make it match.
    tries: u32,
    /// How many of the latest tries were writes that the server accepted.
    accepted: u32,
    /// `None` while an accepted write has yet to show in a poll.
    why: Option<Condition>,
    /// `None` leaves the next try to the resync.
    again_at: Option<Instant>,
}

struct Syncer<'a> {
    handle: &'a mut Handle<Workspace>,
    observed: &'a Observed,
    cache: &'a mut Cache,
    records: Records,
    lookup: Lookup<'a>,
    is_new: bool,
    run_requested: bool,
    report: Report,
    /// What was written, for the Event.
    changes: Vec<String>,
    /// Whether anything that a snapshot shows was written.
    snapshot_changed: bool,
}

/// What the spec says about one type of attachment.
struct Desired {
    attachment: &'static AttachmentType,
    wanted: Vec<Wanted>,
    fingerprint: Option<String>,
}

enum Outcome {
    /// This listing needed no write.
    InSync(Vec<Found>),
    Written,
}

impl Syncer<'_> {
    async fn sync(&mut self, desired: &Desired) {
        let (attachment, retries) = (desired.attachment, &mut self.cache.retries);
        let name = attachment.name;
        retries.retain(|of, retry| *of != name || retry.fingerprint == desired.fingerprint);
        if !self.may_write(attachment) {
            self.cache.retries.remove(name);
        } else if attachment.is_managed(&desired.wanted, &(attachment.rules.load)(&self.records)) {
            self.sync_if_needed(desired).await;
        } else {
            self.cache.retries.remove(name);
            self.records.set_synced(name, None);
            if let Some(resync) = &self.cache.resync {
                resync.cache.ignore(attachment);
            }
        }
        self.set_condition(desired);
    }

    /// A deletion writes only variables, and only if a destroy may still need them.
    fn may_write(&self, attachment: &AttachmentType) -> bool {
        let policy = self.handle.object().spec.deletion_policy;
        let may_destroy = matches!(policy, DeletionPolicy::Destroy | DeletionPolicy::Soft);
        !self.handle.is_deleting() || (may_destroy && attachment.name == VARIABLES.name)
    }

    async fn sync_if_needed(&mut self, desired: &Desired) {
        let attachment = desired.attachment;
        let listing = match (&attachment.source, &self.cache.resync) {
            (Source::Polled(read), _) => Some(Ok(read(&self.observed.snapshot))),
            (_, Some(resync)) => resync.cache.watch(attachment, !desired.wanted.is_empty()),
            (_, None) => None,
        };
        if !self.is_due(desired) {
            let Some(listing) = listing else {
                return;
            };
            if let Some(found) = self.if_in_sync(desired, listing).await {
                // An old listing cannot show that a failed write has since been made.
                let failing = self.cache.retries.contains_key(attachment.name);
                if attachment.is_polled() || !failing {
                    return self.record(desired, Ok(Outcome::InSync(found)));
                }
            } else if attachment.is_polled() {
                return;
            }
        }
        let outcome = self.write(desired).await;
        self.record(desired, outcome);
    }

    fn is_due(&self, desired: &Desired) -> bool {
        let (attachment, in_spec) = (desired.attachment, !desired.wanted.is_empty());
        if let Some(retry) = self.cache.retries.get(attachment.name) {
            let time_is_up = retry.again_at.is_some_and(|at| at <= Instant::now());
            return time_is_up || retry.why.is_none() || self.handle.cause == Cause::Edited;
        }
        // A run keeps the values that it starts with, so it cannot wait for the resync.
        let before_run = self.run_requested && attachment.name == VARIABLES.name && in_spec;
        let edited = self.records.synced.get(attachment.name) != desired.fingerprint.as_ref();
        // Check the receipts too: HashiCorp's operator leaves receipts in status, but no
        // fingerprint.
        let emptied = !in_spec && !(attachment.rules.load)(&self.records).is_empty();
        attachment.is_polled() || edited || emptied || before_run
    }

    /// Returns the listing if it needs no write. It may be old, so no write is ever planned from it.
    async fn if_in_sync(&self, desired: &Desired, listing: Listing) -> Option<Vec<Found>> {
        let found = listing.ok()?;
        let plan = self.plan(desired, self.lookup, &found).await.ok()?;
        (plan.steps.is_empty() && plan.unresolved.is_none()).then_some(found)
    }

    async fn write(&mut self, desired: &Desired) -> Result<Outcome, Condition> {
        let (client, snapshot) = (&self.observed.session.client, &self.observed.snapshot);
        let attachment = desired.attachment;
        let (found, lookup) = match attachment.source {
            Source::Polled(read) => (read(snapshot), self.lookup),
            Source::Listed { .. } if self.is_new => (Vec::new(), self.lookup.recent()),
            Source::Listed { .. } => {
                let listed = attachment.list(client, &snapshot.id, !desired.wanted.is_empty());
                let found = (listed.await).map_err(|it| it.condition_needing(attachment.needs))?;
                (found, self.lookup.recent())
            }
        };
        let plan = self.plan(desired, lookup, &found).await?;
        let (in_sync, collection) = (
            plan.steps.is_empty(),
            attachment.collection(client, &snapshot.id),
        );
        let applied = collection.apply(plan).await;
        (attachment.rules.store)(&mut self.records, applied.receipts);
        self.snapshot_changed |= attachment.is_polled() && !in_sync;
        if !applied.done.is_empty() {
            let done = applied.done.join(", ");
            self.changes.push(format!("{}: {done}.", attachment.name));
        }
        match applied.failure {
            Some(why) => Err(why),
            None if in_sync => Ok(Outcome::InSync(found)),
            None => Ok(Outcome::Written),
        }
    }

    async fn plan(
        &self,
        desired: &Desired,
        lookup: Lookup<'_>,
        found: &[Found],
    ) -> Result<Plan, Condition> {
        let (client, workspace) = (&self.observed.session.client, &self.observed.snapshot.id);
        let (attachment, wanted) = (desired.attachment, &desired.wanted);
        let pruning = match self.handle.is_deleting() {
            true => Pruning::Never,
            false => attachment.rules.pruning,
        };
        let receipts = (attachment.rules.load)(&self.records);
        let collection = attachment.collection(client, workspace);
        (collection.plan(lookup, wanted, found, &receipts, pruning)).await
    }

    /// Records the outcome for status and for the resync, and schedules a retry if one is needed.
    fn record(&mut self, desired: &Desired, outcome: Result<Outcome, Condition>) {
        let (attachment, name) = (desired.attachment, desired.attachment.name);
        if !attachment.is_polled() {
            let synced = match outcome {
                Ok(_) => desired.fingerprint.as_deref(),
                Err(_) => Some(PENDING),
            };
            self.records.set_synced(name, synced);
        }
        if let Some(resync) = &self.cache.resync {
            let result = match &outcome {
                Ok(Outcome::InSync(found)) => SyncResult::InSync(found),
                Ok(Outcome::Written) => SyncResult::Written,
                Err(_) => SyncResult::Failing,
            };
            resync.cache.expect(attachment, result);
        }
        let old = self.cache.retries.remove(name);
        let (earlier, accepted) = old.map_or((0, 0), |old| (old.tries, old.accepted));
        let accepted = outcome.as_ref().map_or(0, |_| accepted.saturating_add(1));
        let mut why = match outcome {
            Err(why) => Some(why),
            Ok(Outcome::Written) if attachment.is_polled() => {
                (accepted > UNSEEN_WRITES).then(|| {
                    let message = "The server accepts the change and does not keep it.";
                    Condition::stalled(Reason::BackendRefused, message)
                })
            }
            Ok(_) => return,
        };
        let resynced = self.cache.resync.is_some() && !attachment.is_polled();
        let delay = match &mut why {
            None => Some(self.observed.periods.poll),
            Some(why) => {
                why.message = format!("{name}: {}", why.message);
                let waits = why.health == Health::Stalled && resynced && earlier >= QUICK_TRIES;
                (!waits).then(|| self.observed.periods.backoff(why, earlier))
            }
        };
        let retry = Retry {
            fingerprint: desired.fingerprint.clone(),
            tries: earlier.saturating_add(1),
            accepted,
            why,
            again_at: delay.map(|delay| Instant::now() + delay),
        };
        self.cache.retries.insert(name, retry);
    }

    /// Each failing type has a condition of its own, so that no other error can hide it.
    fn set_condition(&mut self, desired: &Desired) {
        let (handle, condition) = (&mut *self.handle, desired.attachment.condition());
        let retry = self.cache.retries.get(desired.attachment.name);
        if let Some(at) = retry.and_then(|retry| retry.again_at) {
            handle.requeue_after(at.saturating_duration_since(Instant::now()));
        }
        let Some(why) = retry.and_then(|retry| retry.why.as_ref()) else {
            return handle.common().clear_condition(&condition);
        };
        let status = handle.common();
        status.set_condition(&condition, false, why.reason, &why.message, cluster::now());
        let worst = match (desired.attachment.rules.blocks_runs)(&desired.wanted) {
            true => &mut self.report.blocks_runs,
            false => &mut self.report.degraded,
        };
        if worst.as_ref().is_none_or(|worst| worst.health < why.health) {
            *worst = Some(why.clone());
        }
    }

    async fn finish(self) -> Report {
        self.records.write(&mut self.handle.status);
        let stored = self.handle.object().status().map(Records::read);
        self.cache.records = (stored.as_ref() != Some(&self.records)).then(|| self.records.into());
        if !self.changes.is_empty() && !self.is_new {
            let message = self.changes.join(" ");
            let event = (self.handle).event(Severity::Normal, "AttachmentsUpdated", &message);
            event.await;
        }
        if self.snapshot_changed {
            self.observed.subscription.written();
        }
        self.report
    }
}

/// A value that identifies the unserved request for a run, if there is one.
fn run_request(handle: &Handle<Workspace>) -> Option<&str> {
    let served = handle.status.lifecycle.run_token.as_deref();
    let token = handle.annotation(RUN).filter(|it| Some(*it) != served);
    token.or_else(|| handle.annotation(RUN_NEW).filter(|value| *value == "true"))
}
