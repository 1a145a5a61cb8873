//! One Stack's state in the state store, as the operator sees it and lends it to a Job.

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::ResourceExt;

use crate::api::run::Run;
use crate::api::stack::{ActiveJob, JobStep, RecordedLock, Stack};
use crate::cluster::{self, Handle, Patience};
use crate::kinds::stack::error::StepError;
use crate::kinds::stack::requests::rule;
use crate::lifecycle::errors::printable;
use crate::runner::engine::Location;
use crate::state::{Draft, Error, History, Lock, MAX_CHUNKS, Moved, Secrets, Store, chunks_for};

/// A Stack's state, as it was when this reconcile read it.
pub struct StateStore {
    pub store: Store,
    pub history: History,
    /// Whether the state has yet to be migrated. The history then has nothing but its lock.
    pub is_unmigrated: bool,
}

impl StateStore {
    /// The lock, if anyone holds it.
    pub fn lock(&self) -> Option<RecordedLock> {
        let Lock { id, who, created } = self.history.lock.as_ref()?;
        Some(RecordedLock {
            id: printable(id, 100),
            holder: printable(who, 200),
            since: created.map(|at| cluster::timestamp(at).to_string()),
        })
    }

    /// The number of the current version, or 0, as status has it.
    pub fn version(&self) -> i64 {
        self.history.number().cast_signed()
    }

    /// A digest of where the state is, as Stacks claim it.
    pub fn location(&self) -> String {
        Location::Remote(vec![self.store.secrets.address()]).digest("", &Default::default())
    }

    /// The Runs that wait to apply a plan of a version that a person has since replaced.
    pub fn outdated_plans(&self, runs: &[Run]) -> Vec<String> {
        let is_outdated = |run: &&Run| {
            let planned = run
                .status
                .as_ref()
                .filter(|status| status.plan.is_some() && run.is_waiting());
            planned.is_some_and(|it| {
                it.state_version.unwrap_or(0) < self.history.replaced.cast_signed()
            })
        };
        runs.iter()
            .filter(is_outdated)
            .map(ResourceExt::name_any)
            .collect()
    }

    /// Makes the store ready for a Job, and returns the rights that the Job needs in the state
    /// namespace. Call it only after the state has been checked against the pin.
    pub async fn prepare(
        &self,
        handle: &Handle<Stack>,
        job: &ActiveJob,
    ) -> Result<Vec<PolicyRule>, Error> {
        let secrets = &self.store.secrets;
        if self.history.versions.is_empty() {
            self.store.initialize(&self.history).await?;
        }
        let mut writable = vec![secrets.head()];
        if writes(handle, job) {
            let size = self.history.current().map_or(0, |current| current.bytes);
            let draft = Draft::new(&job.name, chunks_for(size));
            let lend = |history: &mut History| history.draft = Some(draft.clone());
            self.store.update_from(&self.history, lend).await?;
            let head = secrets.find(&secrets.head()).await?;
            let head = head.ok_or(cluster::Error::Stale)?;
            secrets.protect(&head, true).await?;
            create_chunks(secrets, &draft).await?;
            let set = |id| (0..MAX_CHUNKS).map(move |index| secrets.chunk(id, index));
            writable.extend(draft.ids.iter().map(String::as_str).flat_map(set));
        }
        let readable = self
            .history
            .versions
            .iter()
            .flat_map(|it| secrets.chunks(it));
        // A rule that names nothing would cover every Secret.
        let readable = readable.chain([secrets.head()]).collect();
        let write = (!job.preview).then(|| rule("secrets", &["get", "update"], writable));
        let read = rule("secrets", &["get"], readable);
        Ok([read].into_iter().chain(write).collect())
    }

    /// Deletes the state, unless it or its lock has changed since it was read.
    pub async fn delete(&self) -> Result<(), Error> {
        let secrets = &self.store.secrets;
        let mut listed = secrets.list().await?;
        let Some(head) = listed
            .iter()
            .position(|it| it.metadata.name == Some(secrets.head()))
        else {
            return Ok(());
        };
        listed.remove(head);
        // The history is emptied first and deleted last, so that a crash leaves an empty state
        // and not a damaged one.
        let empty = |history: &mut History| *history = History::default();
        self.store.update_from(&self.history, empty).await?;
        listed.extend(secrets.find(&secrets.head()).await?);
        for secret in &listed {
            secrets.delete(secret).await?;
        }
        Ok(())
    }
}

/// The state with this name in the Stack's state namespace.
pub fn named(handle: &Handle<Stack>, state: &str) -> Store {
    let (client, key) = (&handle.cluster.client, &handle.key);
    Store {
        secrets: Secrets::new(
            client,
            &key.namespace,
            &key.name,
            state,
            Patience::default(),
        ),
    }
}

/// Whether a Job that is lent the store may add a version.
pub fn writes(handle: &Handle<Stack>, job: &ActiveJob) -> bool {
    job.step == JobStep::Apply
        || (job.step == JobStep::Move && handle.object().spec.backend.is_none())
}

/// Creates the further chunks that a running Job has asked for.
pub async fn supply(handle: &Handle<Stack>, job: &ActiveJob) -> Result<(), StepError> {
    let Some(state) = job.state.as_ref().filter(|_| writes(handle, job)) else {
        return Ok(());
    };
    let store = named(handle, state);
    let draft = store.history().await?.and_then(|history| history.draft);
    if let Some(draft) = draft.filter(|draft| draft.job == job.name) {
        let last = store
            .secrets
            .chunk(&draft.ids[1], draft.chunks.saturating_sub(1));
        if store.secrets.find(&last).await?.is_none() {
            create_chunks(&store.secrets, &draft).await?;
        }
    }
    Ok(())
}

/// Records in the store whether the state has left it, after a Job that has moved the state.
pub async fn leave(handle: &Handle<Stack>, job: &ActiveJob) -> Result<(), StepError> {
    let Some(store) = job.state.as_ref().map(|state| named(handle, state)) else {
        return Ok(());
    };
    if !writes(handle, job) {
        return Ok(store.leave(&Moved::Backend, "").await?);
    }
    // A state that comes back unchanged is not saved again, which would have cleared the mark.
    let arrive = |history: &mut History| {
        history.moved.take_if(|it| *it == Moved::Backend);
        Ok(())
    };
    store.update(arrive).await?;
    Ok(())
}

/// The last chunk is created last, so it stands for them all.
async fn create_chunks(secrets: &Secrets, draft: &Draft) -> Result<(), cluster::Error> {
    for index in 0..draft.chunks {
        for id in &draft.ids {
            let metadata = secrets.metadata(&secrets.chunk(id, index), true);
            secrets
                .create(&Secret {
                    metadata,
                    ..Secret::default()
                })
                .await?;
        }
    }
    Ok(())
}
