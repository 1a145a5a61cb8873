//! One Job's use of its state in the store.

use std::path::Path;

use axum::body::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::cluster::Patience;
use crate::runner::account::{self, Account};
use crate::size::Size;
use crate::state::{Draft, Error, History, Lock, Origin, Packed, Secrets, Store, Version};

/// What the operator lets a Job do with a state.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Grant {
    /// The service account that has the rights.
    pub account: Account,
    /// The state's name.
    pub state: String,
    /// The number of the version that the operator has checked, or 0. The Job works on no other.
    pub version: u64,
    /// The Job's name, if the history has a [`Draft`] for it.
    pub writer: Option<String>,
    /// The Run that the Job serves. A Job that writes without one moves the state in.
    pub run: Option<String>,
    /// How many gzipped bytes a version may have.
    pub limit: usize,
}

/// The state as the engine sees it.
pub struct Session {
    store: Store,
    grant: Grant,
    /// The state as it was first read, or last saved. Nobody else may change it under the Job, and
    /// an engine that cannot read it leaves a rescued state without a lineage.
    loaded: tokio::sync::Mutex<Option<Option<Bytes>>>,
    /// Why the last request failed. The engine prints only the status code.
    failure: Mutex<Option<String>>,
}

impl Session {
    /// Connects to the state of a Stack in `namespace`. The token is kept in `folder`.
    pub fn new(grant: &Grant, namespace: &str, folder: &Path) -> anyhow::Result<Self> {
        let (client, state) = (account::connect(&grant.account, folder)?, &grant.state);
        let secrets = Secrets::new(&client, namespace, state, state, Patience::JOB);
        Ok(Self {
            store: Store { secrets },
            grant: grant.clone(),
            loaded: tokio::sync::Mutex::default(),
            failure: Mutex::default(),
        })
    }

    /// The current version, if there is one.
    pub async fn get(&self) -> Result<Option<Bytes>, Error> {
        let mut loaded = self.loaded.lock().await;
        if loaded.is_none() {
            let history = self.store.update(|history| self.check(history)).await?;
            *loaded = Some(match history.current() {
                Some(version) => Some(self.store.load(&history, version).await?.into()),
                None => None,
            });
        }
        Ok(loaded.clone().flatten())
    }

    /// Takes the lock, or returns the one that someone else holds.
    pub async fn lock(&self, lock: &Lock) -> Result<Option<Lock>, Error> {
        let take = |history: &mut History| {
            self.check(history)?;
            history.lock.get_or_insert_with(|| lock.clone());
            Ok(())
        };
        Ok(self
            .store
            .update(take)
            .await?
            .lock
            .filter(|held| held.id != lock.id))
    }

    /// Releases the lock if it has this id.
    pub async fn unlock(&self, id: &str) -> Result<(), Error> {
        self.store.unlock(id).await
    }

    /// Makes this state the current version. All of a Job's saves become one version.
    pub async fn save(&self, json: Bytes, lock: Option<&str>) -> Result<(), Error> {
        // Two saves at once would write the same chunks.
        let mut loaded = self.loaded.lock().await;
        let (content, limit) = (json.clone(), Size(self.grant.limit));
        let packed = tokio::task::spawn_blocking(move || Packed::new(&content, limit)).await;
        let packed = packed.unwrap_or_else(|error| Err(error.to_string()));
        let packed =
            packed.map_err(|why| Error::Refused(format!("The state cannot be stored: {why}.")))?;
        let origin = self
            .grant
            .run
            .as_ref()
            .map_or(Origin::Move, |_| Origin::Apply);
        let check = |history: &History| {
            self.check(history)?;
            history.check_lock(lock)?;
            match origin {
                Origin::Apply => history.check_successor(&packed.facts),
                // The Job has compared the two states before it moves one over the other.
                _ => Ok(()),
            }
        };

        let mut version = Version::new(self.grant.version + 1, &packed, origin);
        let history = self.request_chunks(version.chunks.len()).await?;
        check(&history)?;
        let [first, second] = &self.draft(&history)?.ids;
        let is_current = history
            .current()
            .is_some_and(|current| current.id == *first);
        version
            .id
            .clone_from(if is_current { second } else { first });
        version.run.clone_from(&self.grant.run);
        self.store.fill(&version, &packed).await?;
        let commit = |history: &mut History| check(history).map(|()| history.add(&version));
        self.store.update(commit).await?;
        *loaded = Some(Some(json));
        Ok(())
    }

    /// Waits until there are this many chunks to write to. An apply calls it before it changes
    /// anything, so that its saves do not depend on the operator.
    pub async fn reserve(&self, chunks: usize) -> Result<(), Error> {
        let history = self.request_chunks(chunks).await?;
        let (secrets, draft) = (&self.store.secrets, self.draft(&history)?);
        Ok(secrets
            .wait_for(&secrets.chunk(&draft.ids[1], chunks - 1))
            .await?)
    }

    /// Records how many resources the current version holds, if it is encrypted and has this serial.
    pub async fn count(&self, serial: Option<u64>, resources: u64) -> Result<(), Error> {
        let record = |history: &mut History| {
            self.check(history)?;
            if let Some(current) = history
                .versions
                .last_mut()
                .filter(|it| Some(it.serial) == serial)
            {
                current.resources.get_or_insert(resources);
            }
            Ok(())
        };
        self.store.update(record).await.map(drop)
    }

    /// Remembers why a request has failed.
    pub fn note(&self, error: &Error) {
        *self.failure.lock() = Some(error.to_string());
    }

    /// Why the last request that failed did so.
    pub fn failure(&self) -> Option<String> {
        self.failure.lock().clone()
    }

    async fn request_chunks(&self, chunks: usize) -> Result<History, Error> {
        let request = |history: &mut History| {
            self.draft(history)?;
            history
                .draft
                .iter_mut()
                .for_each(|draft| draft.chunks = draft.chunks.max(chunks));
            Ok(())
        };
        self.store.update(request).await
    }

    /// Fails if anyone else has changed the state since the operator launched the Job.
    fn check(&self, history: &History) -> Result<(), Error> {
        if history.moved.is_some() && self.grant.run.is_some() {
            return Err(Error::Refused(
                "The state has been moved away since the Job began.".to_owned(),
            ));
        }
        let is_own =
            self.grant.writer.is_some() && self.draft(history).map(|_| history.is_drafted())?;
        match history.number() {
            number if number == self.grant.version || is_own => Ok(()),
            number => Err(Error::Refused(format!(
                "The state has changed from version {} to {number} since the Job began. Run it again.",
                self.grant.version
            ))),
        }
    }

    fn draft<'a>(&self, history: &'a History) -> Result<&'a Draft, Error> {
        let draft = history
            .draft
            .as_ref()
            .filter(|it| Some(&it.job) == self.grant.writer.as_ref());
        draft.ok_or_else(|| Error::Refused("This Job may not write the state.".to_owned()))
    }
}
