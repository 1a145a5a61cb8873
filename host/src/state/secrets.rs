//! The Secrets of one state: their names, their finalizer, and single requests for them.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ListParams, ObjectMeta, PartialObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::Version;
use crate::api::stack::names::{self, LONGEST_LABEL};
use crate::cluster::{Error, Patience, patch_error, same_uid, status_code};

/// The label of each of a state's Secrets. Its value is the state's name.
pub const LABEL: &str = "runwarden.io/state";
/// Keeps a Secret readable after someone has deleted it, or its namespace.
const FINALIZER: &str = "runwarden.io/state";

/// A Secret without its data.
pub type Listed = PartialObjectMeta<Secret>;

/// The Secrets of one state.
#[derive(Clone)]
pub struct Secrets {
    pub(super) api: Api<Secret>,
    pub(super) patience: Patience,
    namespace: String,
    stack: String,
    /// The state's name, cut to fit a label.
    name: String,
}

impl Secrets {
    /// The Secrets of the state with this name, which this Stack of this namespace uses.
    pub fn new(
        client: &Client,
        namespace: &str,
        stack: &str,
        state: &str,
        patience: Patience,
    ) -> Self {
        Self {
            api: Api::namespaced(client.clone(), &names::state_namespace(namespace)),
            patience,
            namespace: namespace.to_owned(),
            stack: stack.to_owned(),
            name: names::fit(state, LONGEST_LABEL),
        }
    }

    /// The Secrets of the state with this value of [`LABEL`], whichever Stack uses it.
    pub fn labelled(client: &Client, namespace: &str, label: &str) -> Self {
        let name = label.to_owned();
        Self {
            name,
            ..Self::new(client, namespace, label, label, Patience::default())
        }
    }

    /// The name of the Secret that holds the history.
    pub fn head(&self) -> String {
        format!("state-{}", self.name)
    }

    /// The namespace and name of the Secret that holds the history.
    pub fn address(&self) -> String {
        format!(
            "{}/{}",
            names::state_namespace(&self.namespace),
            self.head()
        )
    }

    /// The name of the Secret that holds one chunk.
    pub fn chunk(&self, id: &str, index: usize) -> String {
        format!("chunk-{id}-{index}-{}", self.name)
    }

    /// The names of a version's chunks.
    pub fn chunks(&self, version: &Version) -> Vec<String> {
        Vec::from_iter((0..version.chunks.len()).map(|index| self.chunk(&version.id, index)))
    }

    /// The id and index in the name of one of this state's chunks.
    pub fn parse_chunk<'a>(&self, name: &'a str) -> Option<(&'a str, usize)> {
        let (id, rest) = name.strip_prefix("chunk-")?.split_once('-')?;
        let (index, state) = rest.split_once('-')?;
        Some((id, index.parse().ok()?)).filter(|_| state == self.name)
    }

    /// The metadata of a new Secret of this state.
    pub fn metadata(&self, name: &str, is_protected: bool) -> ObjectMeta {
        let mut metadata = names::unowned_metadata(&self.namespace, &self.stack, name);
        let labels = metadata.labels.get_or_insert_default();
        labels.insert(LABEL.to_owned(), self.name.clone());
        metadata.finalizers = is_protected.then(|| vec![FINALIZER.to_owned()]);
        metadata
    }

    /// The label selector of this state's Secrets.
    pub fn selector(&self) -> String {
        format!("{LABEL}={}", self.name)
    }

    /// The Secrets that have this state's label.
    pub async fn list(&self) -> Result<Vec<Listed>, Error> {
        let ours = ListParams::default().labels(&self.selector());
        let listed = self
            .patience
            .retry(&[], || self.api.list_metadata(&ours))
            .await;
        Ok(listed
            .map_err(Error::attempting("list the state's Secrets"))?
            .items)
    }

    /// Reads a Secret, if it exists.
    pub async fn get(&self, name: &str) -> Result<Option<Secret>, Error> {
        let found = self.patience.retry(&[], || self.api.get_opt(name)).await;
        found.map_err(Error::attempting(format!("read Secret {name}")))
    }

    /// Reads a Secret without its data, if it exists.
    pub async fn find(&self, name: &str) -> Result<Option<Listed>, Error> {
        let found = self
            .patience
            .retry(&[], || self.api.get_metadata_opt(name))
            .await;
        found.map_err(Error::attempting(format!("read Secret {name}")))
    }

    /// Waits for the operator to create a Secret.
    pub async fn wait_for(&self, name: &str) -> Result<(), Error> {
        let found = self
            .patience
            .retry(&[404], || self.api.get_metadata(name))
            .await;
        found
            .map(drop)
            .map_err(Error::attempting(format!("read Secret {name}")))
    }

    /// Creates a Secret. Returns `false` if its name is taken, as it is after a lost reply.
    pub async fn create(&self, secret: &Secret) -> Result<bool, Error> {
        let params = PostParams::default();
        match self
            .patience
            .retry(&[], || self.api.create(&params, secret))
            .await
        {
            Ok(_) => Ok(true),
            Err(error) if status_code(&error) == Some(409) => Ok(false),
            Err(error) => Err(Error::attempting(format!(
                "create Secret {}",
                secret.name_any()
            ))(error)),
        }
    }

    /// Gives an existing Secret this data. If it is missing, waits for the operator to create it.
    pub async fn overwrite(&self, name: &str, content: &Secret) -> Result<(), Error> {
        let params = PostParams::default();
        let write = || async {
            let metadata = self.api.get_metadata(name).await?.metadata;
            let secret = Secret {
                metadata,
                ..content.clone()
            };
            self.api.replace(name, &params, &secret).await
        };
        let written = self.patience.retry(&[404, 409], write).await;
        written
            .map(drop)
            .map_err(Error::attempting(format!("write Secret {name}")))
    }

    /// Adds or removes the finalizer, and marks the Secret as this Stack's. Fails with
    /// [`Error::Stale`] if the Secret has changed since it was read.
    pub async fn protect(&self, secret: &Listed, is_protected: bool) -> Result<(), Error> {
        let (name, found) = (secret.name_any(), &secret.metadata);
        let ours = self.metadata(&name, is_protected);
        let mut finalizers = secret.finalizers().to_vec();
        finalizers.retain(|it| it != FINALIZER);
        finalizers.extend(ours.finalizers.into_iter().flatten());
        let is_marked = (ours.annotations.iter().flatten())
            .all(|(key, value)| secret.annotations().get(key) == Some(value));
        if is_marked && finalizers.len() == secret.finalizers().len() {
            return Ok(());
        }
        let metadata = json!({
            "resourceVersion": found.resource_version,
            "finalizers": finalizers,
            "labels": ours.labels,
            "annotations": ours.annotations,
        });
        self.patch(&name, json!({"metadata": metadata})).await
    }

    /// Makes a Secret immutable.
    pub async fn seal(&self, name: &str) -> Result<(), Error> {
        self.patch(name, json!({"immutable": true})).await
    }

    /// Deletes a Secret in spite of its finalizer.
    pub async fn delete(&self, secret: &Listed) -> Result<(), Error> {
        self.protect(secret, false).await?;
        let name = secret.name_any();
        match self.api.delete(&name, &same_uid(secret)).await {
            Err(error) if status_code(&error) != Some(404) => {
                Err(patch_error(error, format!("delete Secret {name}")))
            }
            _ => Ok(()),
        }
    }

    async fn patch(&self, name: &str, patch: Value) -> Result<(), Error> {
        let (params, patch) = (PatchParams::default(), Patch::Merge(patch));
        let written = self.api.patch_metadata(name, &params, &patch).await;
        written
            .map(drop)
            .map_err(|error| patch_error(error, format!("write Secret {name}")))
    }
}

/// A Secret with these keys and no metadata.
pub(super) fn holding<'a>(keys: impl IntoIterator<Item = (&'a str, Vec<u8>)>) -> Secret {
    let data = keys
        .into_iter()
        .map(|(key, bytes)| (key.to_owned(), ByteString(bytes)));
    Secret {
        data: Some(data.collect()),
        ..Secret::default()
    }
}
