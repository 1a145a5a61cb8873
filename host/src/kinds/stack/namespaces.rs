//! The two namespaces in which a Stack has objects: its own, and its state namespace.
//!
//! The state namespace keeps the default state, holds no credentials, and outlives the Stack's own
//! namespace. Anyone can predict its name and copy its labels, so neither proves who created it. The
//! proof is a random claim, which is written to the operator's namespace first.
//!
//! A namespace's name can be given to another team, so the state namespace also records its
//! *owner*: the UID of the namespace whose states it keeps.

use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use kube::api::{ListParams, ObjectMeta, PartialObjectMeta, Patch, PatchParams};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::json;

use super::error::StepError;
use super::requests::{Namespaced, conditional, create, create_once, listed};
use crate::api::stack::{Stack, names};
use crate::cluster::{Error, Handle, MANAGED_BY, MANAGER, get};
use crate::lifecycle::{Condition, Reason};

/// The annotation of a state namespace that must equal the key `claim` of its ConfigMap.
const CLAIM: &str = "runwarden.io/claim";
/// The label of a state namespace that names the namespace whose state it keeps.
pub const STATE_FOR: &str = "runwarden.io/state-for";
/// The ConfigMap in a state namespace whose key `uid` is its owner's.
const OWNER: &str = "runwarden-owner";
/// What an administrator does about a state namespace requeues no Stack.
const WHILE_UNUSABLE: Duration = Duration::from_secs(10);

/// A namespace without its spec and status.
pub type Metadata = PartialObjectMeta<Namespace>;

/// A Stack's namespaces, as they were when the reconcile began.
pub struct Namespaces {
    client: Client,
    pub own: String,
    pub state: String,
    /// Whether the Stack's own namespace is being deleted, and so accepts no new Run or Job.
    pub teardown: bool,
    found: Found,
}

/// What was found under the state namespace's name.
#[derive(Clone, Copy, PartialEq)]
enum Found {
    Missing,
    Ours,
    /// Someone else may have created it.
    Foreign,
    /// It keeps the states of an earlier namespace with the same name.
    Inherited,
    Terminating,
}

impl Namespaces {
    /// The namespaces of a Stack when nothing can be read of them.
    pub fn unread(handle: &Handle<Stack>) -> Self {
        Self {
            client: handle.cluster.client.clone(),
            own: handle.key.namespace.to_string(),
            state: names::state_namespace(&handle.key.namespace),
            teardown: false,
            found: Found::Missing,
        }
    }

    /// Reads the namespaces. `trusted` caches the UID of a state namespace whose claim has matched.
    pub async fn read(handle: &Handle<Stack>, trusted: &mut Option<String>) -> Result<Self, Error> {
        let mut this = Self::unread(handle);
        if handle.is_deleting() {
            let own = this.metadata(&this.own).await?;
            this.teardown = own.is_some_and(|own| own.metadata.deletion_timestamp.is_some());
        }
        // A Stack with its own backend needs this too: an earlier Job may have left a Role there.
        this.found = this.find_state(handle, trusted).await?;
        Ok(this)
    }

    /// Every namespace in which the Stack may have objects. Its own comes first.
    pub fn all(&self) -> Vec<&str> {
        let state = (self.found == Found::Ours).then_some(&*self.state);
        [&*self.own].into_iter().chain(state).collect()
    }

    /// Where a new Run or Job goes.
    pub fn for_work(&self) -> &str {
        if self.teardown {
            &self.state
        } else {
            &self.own
        }
    }

    /// The API of a kind in the state namespace.
    pub fn state_api<K: Namespaced>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.state)
    }

    /// Whether the state namespace exists. Fails if it must not be used.
    pub fn has_state_namespace(&self, handle: &Handle<Stack>) -> Result<bool, Condition> {
        self.trust(handle, self.found)
    }

    /// Creates the state namespace if it is missing. Fails if it must not be used.
    pub async fn ensure_state_namespace(&self, handle: &Handle<Stack>) -> Result<(), StepError> {
        if self.has_state_namespace(handle)? {
            return Ok(());
        }
        let mut record = ConfigMap {
            metadata: managed(&self.state),
            ..ConfigMap::default()
        };
        record.data = Some([("claim".to_owned(), names::random(32))].into());
        create(&claims(&self.client), &record).await?;

        let mut namespace = Namespace {
            metadata: managed(&self.state),
            ..Namespace::default()
        };
        // One that is tied to an earlier namespace is about to be deleted.
        let record = get(&claims(&self.client), &self.state).await?;
        let record = record.filter(|it| it.owner_references().is_empty());
        let claim = (record.and_then(|it| it.data?.remove("claim"))).ok_or(Error::Stale)?;
        namespace.annotations_mut().insert(CLAIM.into(), claim);
        let labels = namespace.labels_mut();
        labels.insert(STATE_FOR.into(), self.own.clone());
        labels.insert(
            "pod-security.kubernetes.io/enforce".into(),
            "restricted".into(),
        );
        create_once(&Api::all(self.client.clone()), &namespace).await?;
        self.trust(handle, self.find_state(handle, &mut None).await?)?;
        Ok(())
    }

    fn trust(&self, handle: &Handle<Stack>, found: Found) -> Result<bool, Condition> {
        let (name, own, operators) = (&self.state, &self.own, self.client.default_namespace());
        let uid =
            |name: &str| format!("$(kubectl get namespace {name} -o jsonpath={{.metadata.uid}})");
        let set = |namespace: &str, map: &str, entry: String| {
            format!(
                "kubectl -n {namespace} create configmap {map} --from-literal={entry} --dry-run=client -o yaml | kubectl apply -f -"
            )
        };
        let (reason, message) = match found {
            Found::Missing | Found::Ours => return Ok(found == Found::Ours),
            Found::Foreign => (
                Reason::StateNamespaceTaken,
                format!(
                    "Nothing proves that this operator made the namespace {name}, so no state is read from it or put in it. \
                 Its annotation {CLAIM} must equal the key `claim` of the ConfigMap {operators}/{name}, which a reinstall loses. \
                 An administrator who has checked who can write to that namespace vouches for it with \
                 `{} && kubectl annotate --overwrite namespace {name} {CLAIM}={}`.",
                    set(operators, name, format!("claim={}", uid(name))),
                    uid(name),
                ),
            ),
            Found::Inherited => (
                Reason::StateNamespaceTaken,
                format!(
                    "The namespace {name} keeps the states of an earlier namespace called {own}, so no state is read from it or put in it. \
                 An administrator who has checked that those states are this team's hands them over with `{}`.",
                    set(name, OWNER, format!("uid={}", uid(own))),
                ),
            ),
            Found::Terminating => (
                Reason::StateNamespaceTerminating,
                format!(
                    "The state namespace {name} has been deleted. Each state that holds resources is still there, and keeps it from going. \
                 No run starts until an administrator has put it back, as docs/guides/backup.md describes."
                ),
            ),
        };
        handle.requeue_after(WHILE_UNUSABLE);
        Err(Condition::stalled(reason, message))
    }

    async fn find_state(
        &self,
        handle: &Handle<Stack>,
        trusted: &mut Option<String>,
    ) -> Result<Found, Error> {
        let Some(state) = self.metadata(&self.state).await? else {
            return Ok(Found::Missing);
        };
        if state.metadata.deletion_timestamp.is_some() {
            return Ok(Found::Terminating);
        }
        if *trusted != state.uid() {
            if !is_claimed(&self.client, &state).await? {
                return Ok(Found::Foreign);
            }
            if !self.is_owner(handle, &state).await? {
                return Ok(Found::Inherited);
            }
            *trusted = state.uid();
        }
        Ok(Found::Ours)
    }

    /// Whether the Stack's namespace is the state namespace's owner. It becomes that if there is
    /// none, unless it may have come after the states.
    async fn is_owner(&self, handle: &Handle<Stack>, state: &Metadata) -> Result<bool, Error> {
        let own = self.metadata(&self.own).await?.ok_or(Error::Stale)?;
        if let Some(owner) = owner(&self.client, &self.state).await? {
            return Ok(own.uid() == Some(owner));
        }
        let came_first = own.creation_timestamp() <= state.creation_timestamp();
        let has_used =
            (handle.status.state.iter()).any(|it| it.secret.is_some() && it.serial.is_some());
        let (secrets, any) = (self.state_api::<Secret>(), ListParams::default().limit(1));
        if !came_first && !has_used && !listed(secrets.list_metadata(&any).await)?.is_empty() {
            return Ok(false);
        }
        let record = ConfigMap {
            metadata: managed(OWNER),
            data: Some([("uid".to_owned(), own.uid().unwrap_or_default())].into()),
            ..ConfigMap::default()
        };
        create(&self.state_api(), &record).await.map(|()| true)
    }

    async fn metadata(&self, name: &str) -> Result<Option<Metadata>, Error> {
        let found = Api::all(self.client.clone()).get_metadata_opt(name).await;
        found.map_err(Error::attempting(format!("read the namespace {name}")))
    }
}

/// Whether this operator has created the state namespace, or an administrator has vouched for it.
pub async fn is_claimed(client: &Client, state: &Metadata) -> Result<bool, Error> {
    let claim = entry(&claims(client), &state.name_any(), "claim").await?;
    Ok(claim.is_some() && claim.as_ref() == state.annotations().get(CLAIM))
}

/// Has Kubernetes delete a state namespace's claim once that namespace is gone.
///
/// Call it only just before the deletion. A tied claim would not survive a restore, which changes UIDs.
pub async fn tie_claim(client: &Client, state: &Metadata) -> Result<(), Error> {
    let (name, owners) = (state.name_any(), Vec::from_iter(state.owner_ref(&())));
    let patch = Patch::Merge(json!({"metadata": {"ownerReferences": owners}}));
    let tied = (claims(client).patch(&name, &PatchParams::default(), &patch)).await;
    conditional(tied, format!("write ConfigMap {name}")).map(drop)
}

/// The UID of the namespace whose states this state namespace keeps, if that is recorded.
pub async fn owner(client: &Client, state: &str) -> Result<Option<String>, Error> {
    entry(&Api::namespaced(client.clone(), state), OWNER, "uid").await
}

/// The ConfigMaps that hold the claims. Each has the name of its state namespace.
fn claims(client: &Client) -> Api<ConfigMap> {
    Api::default_namespaced(client.clone())
}

async fn entry(api: &Api<ConfigMap>, name: &str, key: &str) -> Result<Option<String>, Error> {
    Ok(get(api, name)
        .await?
        .and_then(|found| found.data?.remove(key)))
}

fn managed(name: &str) -> ObjectMeta {
    ObjectMeta {
        name: Some(name.to_owned()),
        labels: Some([(MANAGED_BY.to_owned(), MANAGER.to_owned())].into()),
        ..ObjectMeta::default()
    }
}
