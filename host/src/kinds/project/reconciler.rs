//! The Project kind's flags, and the order of one reconcile.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::ObjectMeta;

use super::owners::Owners;
use super::remote::Remote;
use super::{acquire, deletion, link, serving, sync};
use crate::api::project::Project;
use crate::cluster::{self, Handle};
use crate::controller::{Reconciled, Reconciler, Shared, set_status};
use crate::hcp::{self, Error, Sessions};
use crate::lifecycle::{Condition, Health, backoff};

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
const LONGEST_RETRY_WHEN_STALLED: Duration = Duration::from_secs(300);

/// The flags that apply only to Projects.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "HCP Terraform")]
#[group(id = "project")]
pub struct Options {
    /// How often to check each project's name and team access
    #[arg(long, default_value = "5m", value_name = "DURATION", value_parser = hcp::period)]
    project_sync_period: Duration,
}

/// Serves Projects against one server.
pub struct Projects {
    sync_period: Duration,
    request_deadline: Duration,
    sessions: Arc<Sessions>,
    owners: Owners,
}

/// What is held in memory for one Project.
#[derive(Default)]
pub struct Cache {
    /// How many reconciles in a row have left the object not ready.
    retries: u32,
}

impl Reconciler for Projects {
    type Object = Project;
    type Options = Options;
    type Cache = Cache;

    fn crds() -> Vec<CustomResourceDefinition> {
        vec![crate::api::project::crd()]
    }

    async fn why_not_by_default(shared: &Shared) -> anyhow::Result<Option<String>> {
        serving::why_not_by_default(shared).await
    }

    async fn start(options: &Options, shared: &Shared) -> anyhow::Result<Self> {
        Ok(Self {
            sync_period: options.project_sync_period,
            request_deadline: Duration::from_secs(shared.bounds.request_deadline.as_secs()),
            sessions: shared.hcp.sessions()?,
            owners: Owners::new(shared.cluster.clone()),
        })
    }

    fn serves(&self, object: &ObjectMeta) -> bool {
        self.sessions.options.serves(object)
    }

    async fn watch(&self) {
        self.owners.follow().await;
    }

    async fn reconcile(
        &self,
        _: &Shared,
        handle: &mut Handle<Project>,
        cache: &mut Cache,
    ) -> Result<Reconciled, cluster::Error> {
        // Status is also stored before each write to the server. Until the end its conditions
        // describe the old generation, so it must not claim the new one.
        let stored = handle.object().status.as_ref();
        let stored = stored.and_then(|status| status.common.observed_generation);
        let generation = std::mem::replace(&mut handle.common().observed_generation, stored);

        let result = if !handle.is_deleting() {
            self.sync(handle).await
        } else if let Err(error) = self.finalize(handle).await {
            Err(error)
        } else {
            handle.remove_finalizer().await?;
            return Ok(Reconciled::Released);
        };

        let (condition, reconciled) = match result {
            Ok(condition) | Err(Error::Condition(condition)) => (condition, Reconciled::Done),
            Err(Error::Cluster(cluster::Error::Stale)) => return Err(cluster::Error::Stale),
            Err(Error::Cluster(error)) => (error.condition(), Reconciled::Failed(error)),
        };
        handle.common().observed_generation = generation;
        set_status(handle, &condition).await?;
        handle.requeue_after(cache.next_wait(condition.health).min(self.sync_period));
        Ok(reconciled)
    }
}

impl Projects {
    /// Makes the project exist and match the spec.
    async fn sync(&self, handle: &mut Handle<Project>) -> Result<Condition, Error> {
        self.owners.check(handle).await?;
        link::restore(handle);
        let remote = self.connect(handle).await?;
        remote.session.keep_token(handle, false).await?;
        let project = match link::read(handle, &remote).await? {
            Some(project) => project,
            None => acquire::find_or_create(handle, &remote, &self.owners).await?,
        };
        remote.session.keep_token(handle, true).await?;
        link::confirm(handle).await?;
        sync::apply_spec(handle, &remote, &project).await
    }

    /// Carries out the deletion policy. Succeeds once the finalizer may be removed.
    async fn finalize(&self, handle: &mut Handle<Project>) -> Result<(), Error> {
        if deletion::leaves_project(handle, &self.owners).await? {
            return Ok(());
        }
        link::restore(handle);
        let remote = self.connect(handle).await?;
        deletion::delete_if_empty(handle, &remote, &self.owners).await
    }

    async fn connect(&self, handle: &Handle<Project>) -> Result<Remote<'_>, Error> {
        Ok(Remote {
            session: self.sessions.open(handle).await?,
            host: self.sessions.host(),
            cause: handle.cause,
            sync_period: self.sync_period,
            request_deadline: self.request_deadline,
        })
    }
}

impl Cache {
    /// How long to wait before trying again. A ready object needs no retry.
    fn next_wait(&mut self, health: Health) -> Duration {
        let earlier = std::mem::take(&mut self.retries);
        let longest = match health {
            Health::Ready => return Duration::MAX,
            Health::Reconciling => LONGEST_RETRY,
            Health::Stalled => LONGEST_RETRY_WHEN_STALLED,
        };
        self.retries = earlier.saturating_add(1);
        backoff(FIRST_RETRY, longest, earlier)
    }
}
