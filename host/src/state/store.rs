//! Reads and writes one state's history and versions.

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::PostParams;
use serde::Serialize;

use super::packed::unpack;
use super::secrets::{Secrets, holding};
use super::{Error, History, Moved, Packed, Version};
use crate::cluster::{self, patch_error, secret_key, status_code};
use crate::lifecycle::sha256;

/// The key that holds the history.
const HISTORY: &str = "history";
/// The key that holds a chunk.
const DATA: &str = "data";
/// The key, in a version's first chunk, that repeats its entry in the history.
const VERSION: &str = "version";

/// One state in the store.
#[derive(Clone)]
pub struct Store {
    /// Its Secrets.
    pub secrets: Secrets,
}

impl Store {
    /// The history, or `None` if its Secret does not exist.
    pub async fn history(&self) -> Result<Option<History>, Error> {
        let head = self.secrets.get(&self.secrets.head()).await?;
        head.map(|head| parse(&head)).transpose()
    }

    /// Changes the history by compare-and-swap, and returns the result.
    ///
    /// After a conflict or a lost reply, `change` runs again on what is stored by then.
    pub async fn update(
        &self,
        change: impl Fn(&mut History) -> Result<(), Error>,
    ) -> Result<History, Error> {
        let (api, name, params) = (
            &self.secrets.api,
            self.secrets.head(),
            PostParams::default(),
        );
        // The outer error is the API server's. The inner one is never retried.
        let attempt = || async {
            let head = api.get(&name).await?;
            let changed = parse(&head).and_then(|before| {
                let mut after = before.clone();
                change(&mut after).map(|()| (after != before, after))
            });
            if let Ok((true, history)) = &changed {
                let head = Secret {
                    metadata: head.metadata,
                    ..holding([(HISTORY, json(history))])
                };
                api.replace(&name, &params, &head).await?;
            }
            Ok(changed.map(|(_, history)| history))
        };
        let written = self.secrets.patience.retry(&[409], attempt).await;
        written.map_err(|error| match status_code(&error) {
            Some(404) => Error::Damaged(format!("The Secret {} is gone.", self.secrets.address())),
            _ => patch_error(error, format!("write Secret {name}")).into(),
        })?
    }

    /// Like [`Self::update`], but fails with [`cluster::Error::Stale`] unless the history is still `seen`.
    pub async fn update_from(
        &self,
        seen: &History,
        change: impl Fn(&mut History),
    ) -> Result<History, Error> {
        let change = |history: &mut History| {
            let is_unchanged = history == seen;
            change(history);
            is_unchanged
                .then_some(())
                .ok_or(cluster::Error::Stale.into())
        };
        self.update(change).await
    }

    /// Releases the lock if it has this id.
    pub async fn unlock(&self, id: &str) -> Result<(), Error> {
        let release = |history: &mut History| {
            history.release_lock(id);
            Ok(())
        };
        self.update(release).await.map(drop)
    }

    /// Stores a history, unless one that can be read is there already.
    pub async fn initialize(&self, history: &History) -> Result<(), Error> {
        let stored = self.history().await;
        if !matches!(stored, Ok(None) | Err(Error::Damaged(_))) {
            return stored.map(drop);
        }
        let (name, mut head) = (self.secrets.head(), holding([(HISTORY, json(history))]));
        head.metadata = self.secrets.metadata(&name, history.holds_resources());
        Ok(match stored {
            Ok(_) => self.secrets.create(&head).await.map(drop),
            Err(_) => self.secrets.overwrite(&name, &head).await,
        }?)
    }

    /// Rebuilds a lost history from the first chunk of each version.
    pub async fn salvage(&self) -> Result<History, Error> {
        let mut versions = Vec::new();
        for secret in self.secrets.list().await? {
            let name = secret.name_any();
            if let Some((id, 0)) = self.secrets.parse_chunk(&name)
                && let Some(chunk) = self.secrets.get(&name).await?
                && let Some(entry) = secret_key(&chunk, VERSION)
            {
                let version = serde_json::from_slice::<Version>(entry).ok();
                versions.extend(version.filter(|it| it.id == id && it.is_sound()));
            }
        }
        versions.sort_by_key(|version| (version.number, version.serial));
        let mut history = History::default();
        versions.iter().for_each(|version| history.add(version));
        Ok(history)
    }

    /// Creates a version's chunks. [`History::add`] then makes it current.
    pub async fn create(&self, version: &Version, packed: &Packed) -> Result<(), Error> {
        for (name, mut chunk) in self.cut(version, packed) {
            (chunk.metadata, chunk.immutable) = (self.secrets.metadata(&name, true), Some(true));
            self.secrets.create(&chunk).await?;
        }
        Ok(())
    }

    /// Like [`Self::create`], for the empty chunks of a [`super::Draft`].
    pub async fn fill(&self, version: &Version, packed: &Packed) -> Result<(), Error> {
        for (name, chunk) in self.cut(version, packed) {
            self.secrets.overwrite(&name, &chunk).await?;
        }
        Ok(())
    }

    /// Checks a version's chunks, and holds one at a time. The error names the last good version.
    pub async fn verify(&self, history: &History, version: &Version) -> Result<(), Error> {
        self.read(history, version, |_| {}).await
    }

    /// A version, gzipped. The error names the last good version.
    pub async fn load_packed(
        &self,
        history: &History,
        version: &Version,
    ) -> Result<Vec<u8>, Error> {
        let mut packed = Vec::new();
        self.read(history, version, |chunk| packed.extend_from_slice(chunk))
            .await?;
        Ok(packed)
    }

    /// A version as a state file. The error names the last good version.
    pub async fn load(&self, history: &History, version: &Version) -> Result<Vec<u8>, Error> {
        let unpacked = unpack(&self.load_packed(history, version).await?);
        unpacked.map_err(|error| {
            Error::Damaged(format!(
                "Version {} cannot be unpacked: {error}.",
                version.number
            ))
        })
    }

    /// A sentence that names the newest version that is whole.
    pub async fn last_good(&self, history: &History) -> Result<String, Error> {
        for version in history.versions.iter().rev() {
            if self.fault(version, |_| {}).await?.is_none() {
                return Ok(format!("The last good version is {}.", version.number));
            }
        }
        Ok("The store has no good version of the state.".to_owned())
    }

    /// Records that the state has left, and releases the lock with this id. The Secrets stay,
    /// without their finalizers.
    pub async fn leave(&self, to: &Moved, lock: &str) -> Result<(), Error> {
        let leave = |history: &mut History| {
            history.release_lock(lock);
            history.moved = Some(to.clone());
            Ok(())
        };
        self.update(leave).await?;
        for secret in self.secrets.list().await? {
            self.secrets.protect(&secret, false).await?;
        }
        Ok(())
    }

    /// The first chunk comes last, so that an entry in it stands for a whole version.
    fn cut<'a>(
        &'a self,
        version: &'a Version,
        packed: &'a Packed,
    ) -> impl Iterator<Item = (String, Secret)> + Send + 'a {
        packed.chunks().enumerate().rev().map(|(index, bytes)| {
            let entry = (index == 0).then(|| (VERSION, json(version)));
            let keys = [(DATA, bytes.to_vec())].into_iter().chain(entry);
            (self.secrets.chunk(&version.id, index), holding(keys))
        })
    }

    async fn read(
        &self,
        history: &History,
        version: &Version,
        take: impl FnMut(&[u8]),
    ) -> Result<(), Error> {
        let Some(fault) = self.fault(version, take).await? else {
            return Ok(());
        };
        let (number, last_good) = (version.number, self.last_good(history).await?);
        Err(Error::Damaged(format!(
            "Version {number} of the state is damaged: {fault}. {last_good}"
        )))
    }

    /// Passes each chunk to `take`, and stops at the first that is missing or corrupt.
    async fn fault(
        &self,
        version: &Version,
        mut take: impl FnMut(&[u8]),
    ) -> Result<Option<String>, Error> {
        for (name, expected) in self.secrets.chunks(version).iter().zip(&version.chunks) {
            let Some(chunk) = self.secrets.get(name).await? else {
                return Ok(Some(format!("the Secret {name} is missing")));
            };
            match secret_key(&chunk, DATA).filter(|bytes| sha256(bytes) == *expected) {
                Some(bytes) => take(bytes),
                None => return Ok(Some(format!("the Secret {name} is corrupt"))),
            }
        }
        Ok(None)
    }
}

fn parse(head: &Secret) -> Result<History, Error> {
    History::parse(
        &head.name_any(),
        secret_key(head, HISTORY).unwrap_or_default(),
    )
}

fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("the store's types have only string keys")
}
