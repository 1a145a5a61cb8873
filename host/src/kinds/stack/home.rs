//! A namespace's state namespace: it keeps the default state, holds no credentials, and outlives it.
//!
//! Its name can be foreseen and its labels copied, so neither proves who made it. The proof is a
//! random claim, written to the operator's own namespace before the state namespace is created.

use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::api::{ObjectMeta, PartialObjectMeta, PostParams};
use kube::{Api, ResourceExt};

use super::requests::{create, get};
use super::{Pass, Snag, names};
use crate::api::run::Run;
use crate::api::stack::ActiveJob;
use crate::cluster::{Error, MANAGED_BY, MANAGER, status_code};
use crate::lifecycle::{Condition, Reason};

/// The annotation of a state namespace that must equal the key `claim` of its ConfigMap.
const CLAIM: &str = "runwarden.io/claim";
/// The label that holds the namespace whose state it keeps.
const STATE_FOR: &str = "runwarden.io/state-for";

/// What was found under the state namespace's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    Missing,
    Ours,
    Foreign,
}

/// One of the two namespaces in which a Stack can have things.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Site {
    Own,
    /// The state namespace.
    Home,
}

impl Site {
    pub fn of(job: &ActiveJob) -> Self {
        if job.teardown { Self::Home } else { Self::Own }
    }
}

impl Pass<'_> {
    pub(super) fn name_of(&self, site: Site) -> String {
        match site {
            Site::Own => self.handle.key.namespace.to_string(),
            Site::Home => names::home(&self.handle.key.namespace),
        }
    }

    pub(super) fn site_of(&self, run: &Run) -> Site {
        if run.metadata.namespace.as_deref() == Some(&self.handle.key.namespace) {
            Site::Own
        } else {
            Site::Home
        }
    }

    /// Where a new Run or Job goes.
    pub(super) fn site_for_work(&self) -> Site {
        if self.teardown { Site::Home } else { Site::Own }
    }

    /// Wherever the Stack may have anything.
    pub(super) fn sites(&self) -> impl Iterator<Item = Site> + use<> {
        std::iter::once(Site::Own).chain((self.home == Home::Ours).then_some(Site::Home))
    }

    /// Wherever it may have Runs.
    pub(super) fn sites_of_runs(&self) -> impl Iterator<Item = Site> + use<> {
        let teardown = self.teardown;
        self.sites()
            .filter(move |site| *site == Site::Own || teardown)
    }

    /// Finds out where the Stack's state and Jobs can be.
    pub(super) async fn locate(&mut self) -> Result<(), Error> {
        if self.handle.is_deleting() {
            let own = self.namespace(&self.name_of(Site::Own)).await?;
            self.teardown = own.is_some_and(|own| own.metadata.deletion_timestamp.is_some());
        }
        // Also under a backend of the user's own: a Job from before that may have left rights there.
        self.home = self.find_home().await?;
        Ok(())
    }

    /// Fails if someone else has the state namespace's name.
    pub(super) fn trust_home(&self) -> Result<(), Condition> {
        if self.home != Home::Foreign {
            return Ok(());
        }
        let (name, own) = (
            self.name_of(Site::Home),
            self.jobs.cluster.client.default_namespace(),
        );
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

    /// Creates the state namespace if there is none.
    pub(super) async fn make_home(&mut self) -> Result<(), Snag> {
        if self.home == Home::Missing {
            let (name, claims) = (self.name_of(Site::Home), self.claims());
            create(&claims, &claim(&name)).await?;
            let claim = self.claim().await?.ok_or(Error::Stale)?;
            let namespace = namespace(&name, &self.handle.key.namespace, claim);
            match self
                .namespaces()
                .create(&PostParams::default(), &namespace)
                .await
            {
                Err(error) if status_code(&error) != Some(409) => {
                    return Err(
                        Error::attempting(format!("create the namespace {name}"))(error).into(),
                    );
                }
                _ => self.home = self.find_home().await?,
            }
        }
        Ok(self.trust_home()?)
    }

    async fn find_home(&mut self) -> Result<Home, Error> {
        let Some(found) = self.namespace(&self.name_of(Site::Home)).await? else {
            return Ok(Home::Missing);
        };
        if self.memo.home != found.uid() {
            let claim = self.claim().await?;
            if claim.is_none() || claim.as_ref() != found.annotations().get(CLAIM) {
                return Ok(Home::Foreign);
            }
            self.memo.home = found.uid();
        }
        Ok(Home::Ours)
    }

    async fn claim(&self) -> Result<Option<String>, Error> {
        let found = get(&self.claims(), &self.name_of(Site::Home)).await?;
        Ok(found.and_then(|found| found.data?.remove("claim")))
    }

    async fn namespace(&self, name: &str) -> Result<Option<PartialObjectMeta<Namespace>>, Error> {
        let found = self.namespaces().get_metadata_opt(name).await;
        found.map_err(Error::attempting(format!("read the namespace {name}")))
    }

    fn namespaces(&self) -> Api<Namespace> {
        Api::all(self.jobs.cluster.client.clone())
    }

    fn claims(&self) -> Api<ConfigMap> {
        Api::default_namespaced(self.jobs.cluster.client.clone())
    }
}

fn claim(name: &str) -> ConfigMap {
    ConfigMap {
        metadata: ObjectMeta {
            name: Some(name.to_owned()),
            labels: Some([(MANAGED_BY.to_owned(), MANAGER.to_owned())].into()),
            ..ObjectMeta::default()
        },
        data: Some([("claim".to_owned(), names::random(32))].into()),
        ..ConfigMap::default()
    }
}

fn namespace(name: &str, tenant: &str, claim: String) -> Namespace {
    let labels = [
        (MANAGED_BY, MANAGER),
        (STATE_FOR, tenant),
        ("pod-security.kubernetes.io/enforce", "restricted"),
    ];
    Namespace {
        metadata: ObjectMeta {
            name: Some(name.to_owned()),
            labels: Some(
                labels
                    .map(|(key, value)| (key.to_owned(), value.to_owned()))
                    .into(),
            ),
            annotations: Some([(CLAIM.to_owned(), claim)].into()),
            ..ObjectMeta::default()
        },
        ..Namespace::default()
    }
}
