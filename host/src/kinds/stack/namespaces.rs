//! The two namespaces in which a Stack has objects: its own, and its state namespace.
//!
//! The state namespace keeps the default state, holds no credentials, and outlives the Stack's own
//! namespace. Anyone can predict its name and copy its labels, so neither proves who created it. The
//! proof is a random claim, which is written to the operator's namespace first.

use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::api::{ObjectMeta, PartialObjectMeta, PostParams};
use kube::{Api, Client, ResourceExt};

use super::error::StepError;
use super::names;
use super::requests::{Namespaced, create, get};
use crate::api::stack::Stack;
use crate::cluster::{Error, Handle, MANAGED_BY, MANAGER, status_code};
use crate::lifecycle::{Condition, Reason};

/// The annotation of a state namespace that must equal the key `claim` of its ConfigMap.
const CLAIM: &str = "runwarden.io/claim";
/// The label of a state namespace that names the namespace whose state it keeps.
const STATE_FOR: &str = "runwarden.io/state-for";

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
    Foreign,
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
        this.found = this.find_state(trusted).await?;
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

    /// Whether the state namespace exists. Fails if someone else may have created it.
    pub fn has_state_namespace(&self) -> Result<bool, Condition> {
        self.trust(self.found)
    }

    /// Creates the state namespace if it is missing. Fails if someone else may have created it.
    pub async fn ensure_state_namespace(&self) -> Result<(), StepError> {
        if self.has_state_namespace()? {
            return Ok(());
        }
        let mut record = ConfigMap {
            metadata: managed(&self.state),
            ..ConfigMap::default()
        };
        record.data = Some([("claim".to_owned(), names::random(32))].into());
        create(&self.claims(), &record).await?;

        let mut namespace = Namespace {
            metadata: managed(&self.state),
            ..Namespace::default()
        };
        let claim = self.claim().await?.ok_or(Error::Stale)?;
        namespace.annotations_mut().insert(CLAIM.into(), claim);
        let labels = namespace.labels_mut();
        labels.insert(STATE_FOR.into(), self.own.clone());
        labels.insert(
            "pod-security.kubernetes.io/enforce".into(),
            "restricted".into(),
        );
        let api = Api::all(self.client.clone());
        if let Err(error) = api.create(&PostParams::default(), &namespace).await
            && status_code(&error) != Some(409)
        {
            let attempt = format!("create the namespace {}", self.state);
            return Err(Error::attempting(attempt)(error).into());
        }
        self.trust(self.find_state(&mut None).await?)?;
        Ok(())
    }

    fn trust(&self, found: Found) -> Result<bool, Condition> {
        if found != Found::Foreign {
            return Ok(found == Found::Ours);
        }
        let (name, own) = (&self.state, self.client.default_namespace());
        let uid = format!("$(kubectl get namespace {name} -o jsonpath={{.metadata.uid}})");
        let message = format!(
            "Nothing proves that this operator made the namespace {name}, so no state is read from it or put in it. \
             Its annotation {CLAIM} must equal the key `claim` of the ConfigMap {own}/{name}, which a reinstall loses. \
             An administrator who has checked who can write to that namespace vouches for it with \
             `kubectl -n {own} create configmap {name} --from-literal=claim={uid} --dry-run=client -o yaml | kubectl apply -f - \
             && kubectl annotate --overwrite namespace {name} {CLAIM}={uid}`."
        );
        Err(Condition::stalled(Reason::StateNamespaceTaken, message))
    }

    async fn find_state(&self, trusted: &mut Option<String>) -> Result<Found, Error> {
        let Some(found) = self.metadata(&self.state).await? else {
            return Ok(Found::Missing);
        };
        if *trusted != found.uid() {
            let claim = self.claim().await?;
            if claim.is_none() || claim.as_ref() != found.annotations().get(CLAIM) {
                return Ok(Found::Foreign);
            }
            *trusted = found.uid();
        }
        Ok(Found::Ours)
    }

    async fn claim(&self) -> Result<Option<String>, Error> {
        let found = get(&self.claims(), &self.state).await?;
        Ok(found.and_then(|found| found.data?.remove("claim")))
    }

    async fn metadata(&self, name: &str) -> Result<Option<PartialObjectMeta<Namespace>>, Error> {
        let found = Api::all(self.client.clone()).get_metadata_opt(name).await;
        found.map_err(Error::attempting(format!("read the namespace {name}")))
    }

    fn claims(&self) -> Api<ConfigMap> {
        Api::default_namespaced(self.client.clone())
    }
}

fn managed(name: &str) -> ObjectMeta {
    ObjectMeta {
        name: Some(name.to_owned()),
        labels: Some([(MANAGED_BY.to_owned(), MANAGER.to_owned())].into()),
        ..ObjectMeta::default()
    }
}
