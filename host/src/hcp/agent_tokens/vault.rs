//! The Secret that holds an object's tokens. An annotation says which token each value belongs to.

use std::collections::BTreeMap;

use backon::{ConstantBuilder, Retryable};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, Patch, PostParams};
use kube::{Api, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::api::Managed;
use crate::api::agents::TokenEntry;
use crate::cluster::{self, Error, Handle, children, secret_key, status_code};
use crate::lifecycle::digest;

/// The annotation that holds the [`Record`] of each key, as JSON.
const RECORDS: &str = "runwarden.io/agent-tokens";

/// Where an object keeps its tokens.
pub struct Place {
    /// The Secret's name.
    pub secret: String,
    /// The id of the pool that the tokens belong in.
    pub pool: String,
    /// The labels and annotations that name that pool, as HashiCorp's operator sets them.
    pub marks: ObjectMeta,
}

/// An object's Secret, as it was last read or written.
pub struct Vault {
    api: Api<Secret>,
    secret: Secret,
    pub(super) records: BTreeMap<String, Record>,
}

/// Which token a key's value belongs to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Record {
    pub id: String,
    pub pool: String,
    pub created_at: Option<i64>,
    /// Of the value. It shows that someone has replaced it.
    digest: String,
}

impl Vault {
    /// The object's own Secret of this name, if it has one. The object is requeued when it changes.
    pub async fn read(handle: &Handle<impl Managed>, name: &str) -> Result<Option<Self>, Error> {
        let found = read(handle, name).await?;
        let own = found.filter(|secret| children::owns(handle, secret));
        Ok(own.map(|secret| Self::new(handle, secret)))
    }

    /// Whether the Secret of this name, whoever owns it, holds one of these tokens.
    pub async fn holds_any(
        handle: &Handle<impl Managed>,
        name: &str,
        tokens: &[TokenEntry],
    ) -> Result<bool, Error> {
        let records = read(handle, name).await?.as_ref().map(records_of);
        let mut records = records.iter().flat_map(BTreeMap::values);
        Ok(records.any(|record| tokens.iter().any(|it| it.id == record.id)))
    }

    /// Reads the Secret, adopts one that an earlier object left for the same pool, or creates it.
    /// A new one starts with the content of `earlier`.
    pub async fn open(
        handle: &mut Handle<impl Managed>,
        place: &Place,
        earlier: Option<&Self>,
    ) -> Result<Self, Error> {
        let Some(secret) = read(handle, &place.secret).await? else {
            // If a foreground deletion took the Secret, an empty one would hide that its values are gone.
            handle.save_as_precondition().await?;
            let mut new = earlier.map(Self::copy).unwrap_or_default();
            new.metadata.name = Some(place.secret.clone());
            new.metadata.owner_references = Some(children::owners(handle));
            (new.labels_mut()).extend(place.marks.labels.clone().unwrap_or_default());
            (new.annotations_mut()).extend(place.marks.annotations.clone().unwrap_or_default());
            return Ok(Self::new(handle, create(handle, &new).await?));
        };
        let names_pool = |marks: &BTreeMap<_, String>| marks.values().any(|it| *it == place.pool);
        let is_for_pool = names_pool(secret.labels()) || names_pool(secret.annotations());
        let mut vault = Self::new(handle, secret);
        if !children::owns(handle, &vault.secret) {
            if !(is_for_pool && children::is_orphan(handle, &vault.secret)) {
                return Err(Error::Foreign(format!("Secret {}", place.secret)));
            }
            let (owners, version) = (children::owners(handle), vault.secret.resource_version());
            let adopt =
                json!({"metadata": {"ownerReferences": owners, "resourceVersion": version}});
            vault.patch(adopt).await?;
        }
        Ok(vault)
    }

    /// A Secret with the same name, marks and content, and no owner.
    pub fn copy(&self) -> Secret {
        let ObjectMeta {
            name,
            labels,
            annotations,
            ..
        } = self.secret.metadata.clone();
        Secret {
            metadata: ObjectMeta {
                name,
                labels,
                annotations,
                ..ObjectMeta::default()
            },
            data: self.secret.data.clone(),
            ..Secret::default()
        }
    }

    /// Leaves the Secret without an owner, so that it outlasts the object.
    pub async fn disown(mut self) -> Result<(), Error> {
        (self.patch(json!({"metadata": {"ownerReferences": null}}))).await
    }

    /// Creates a Secret that [`Vault::copy`] returned, unless its name is taken or its namespace is going.
    pub async fn restore(handle: &Handle<impl Managed>, copy: &Secret) -> Result<(), Error> {
        match handle.api().create(&PostParams::default(), copy).await {
            Err(error) if !matches!(status_code(&error), Some(403 | 409)) => Err(
                Error::attempting(format!("restore Secret {}", copy.name_any()))(error),
            ),
            _ => Ok(()),
        }
    }

    /// Deletes the Secret.
    pub async fn delete(self) -> Result<(), Error> {
        let (name, same) = (self.secret.name_any(), cluster::same_uid(&self.secret));
        let deleted = self.api.delete(&name, &same).await.map(drop);
        deleted.map_err(|error| cluster::patch_error(error, format!("delete Secret {name}")))
    }

    /// The id of the pool that its tokens are in.
    pub fn pool(&self) -> Option<String> {
        Some(self.records.values().next()?.pool.clone())
    }

    /// The record of this name, if the Secret still has that token's value.
    pub(super) fn held(&self, name: &str) -> Option<&Record> {
        let value = secret_key(&self.secret, name)?;
        (self.records.get(name)).filter(|record| record.digest == digest_of(value))
    }

    /// Whether this key has a value of which no record says anything.
    pub(super) fn has_unrecorded(&self, name: &str) -> bool {
        secret_key(&self.secret, name).is_some() && !self.records.contains_key(name)
    }

    /// Records the values that HashiCorp's operator wrote, whose ids only status has.
    pub(super) fn inherit(&mut self, tokens: &[TokenEntry], pool: &str) {
        for token in tokens {
            let is_known = self
                .records
                .get(&token.name)
                .is_some_and(|it| it.id == token.id);
            if let Some(value) = secret_key(&self.secret, &token.name)
                && !is_known
                && self.held(&token.name).is_none()
            {
                let record = Record::new(&token.id, pool, token.created_at, value);
                self.records.insert(token.name.clone(), record);
            }
        }
    }

    /// Writes the records and the marks, if they differ.
    pub async fn save(&mut self, place: &Place) -> Result<(), Error> {
        let has = |wanted: &Option<BTreeMap<_, _>>, found: &BTreeMap<String, String>| {
            (wanted.iter().flatten()).all(|(key, value)| found.get(key) == Some(value))
        };
        if records_of(&self.secret) == self.records
            && has(&place.marks.labels, self.secret.labels())
            && has(&place.marks.annotations, self.secret.annotations())
        {
            return Ok(());
        }
        self.patch_with_records(json!({"metadata": place.marks}))
            .await
    }

    /// Stores a new token's value with its record.
    pub(super) async fn insert(
        &mut self,
        token: &TokenEntry,
        pool: &str,
        value: &str,
    ) -> Result<(), Error> {
        let record = Record::new(&token.id, pool, token.created_at, value.as_bytes());
        self.records.insert(token.name.clone(), record);
        let data = json!({"data": {&token.name: ByteString(value.into())}});
        self.patch_with_records(data).await
    }

    pub(super) async fn remove(&mut self, name: &str) -> Result<(), Error> {
        self.records.remove(name);
        self.patch_with_records(json!({"data": {name: null}})).await
    }

    fn new(handle: &Handle<impl Managed>, secret: Secret) -> Self {
        Self {
            api: handle.api(),
            records: records_of(&secret),
            secret,
        }
    }

    async fn patch_with_records(&mut self, mut patch: Value) -> Result<(), Error> {
        patch["metadata"]["annotations"][RECORDS] = json!(self.records).to_string().into();
        self.patch(patch).await
    }

    /// It is tried several times, because it may carry a value that exists nowhere else.
    async fn patch(&mut self, mut patch: Value) -> Result<(), Error> {
        patch["metadata"]["uid"] = json!(self.secret.uid());
        let (name, params) = (self.secret.name_any(), cluster::patch_params());
        let patch = Patch::Merge(patch);
        let send = || self.api.patch(&name, &params, &patch);
        let is_brief = |error: &kube::Error| status_code(error).is_none_or(|it| it >= 429);
        let written = send.retry(ConstantBuilder::new()).when(is_brief).await;
        self.secret =
            written.map_err(|error| cluster::patch_error(error, format!("write Secret {name}")))?;
        Ok(())
    }
}

impl Record {
    fn new(id: &str, pool: &str, created_at: Option<i64>, value: &[u8]) -> Self {
        Self {
            id: id.to_owned(),
            pool: pool.to_owned(),
            created_at,
            digest: digest_of(value),
        }
    }
}

/// A cached Secret could be older than status, which would make a good token look replaced.
async fn read(handle: &Handle<impl Managed>, name: &str) -> Result<Option<Secret>, Error> {
    match handle.secret(name).await? {
        None if !crate::api::names::is_name(name) => Ok(None),
        _ => cluster::get(&handle.api(), name).await,
    }
}

async fn create(handle: &Handle<impl Managed>, secret: &Secret) -> Result<Secret, Error> {
    let created = handle.api().create(&PostParams::default(), secret).await;
    let attempt = format!("create Secret {}", secret.name_any());
    created.map_err(|error| cluster::patch_error(error, attempt))
}

fn records_of(secret: &Secret) -> BTreeMap<String, Record> {
    let text = secret.annotations().get(RECORDS);
    (text.and_then(|text| serde_json::from_str(text).ok())).unwrap_or_default()
}

fn digest_of(value: &[u8]) -> String {
    format!("{:.16}", digest([value]))
}
