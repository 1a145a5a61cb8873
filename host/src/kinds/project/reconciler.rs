//! The Project kind's flags, and the order of one reconcile.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::ObjectMeta;

use super::team_access::Teams;
use super::{adoption, sync};
use crate::api::owning::Owning;
use crate::api::project::Project;
use crate::cluster::{self, Handle};
use crate::controller::{Reconciled, Reconciler, Retries, Shared, Synchronizer, run_sync};
use crate::hcp::claims::Owners;
use crate::hcp::client::Entry;
use crate::hcp::owned::acquire::{self, How};
use crate::hcp::owned::{Remote, check_owner, deletion, link};
use crate::hcp::{self, Error, Sessions};
use crate::lifecycle::Condition;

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
    owners: Owners<Project>,
}

impl Reconciler for Projects {
    type Object = Project;
    type Options = Options;
    type Cache = Retries;

    fn crds() -> Vec<CustomResourceDefinition> {
        vec![crate::api::project::crd()]
    }

    async fn why_not_by_default(shared: &Shared) -> anyhow::Result<Option<String>> {
        shared.why_not_beside_upstream::<Project>().await
    }

    async fn start(options: &Options, shared: &Shared) -> anyhow::Result<Self> {
        Ok(Self {
            sync_period: options.project_sync_period,
            request_deadline: shared.bounds.request_deadline.into(),
            sessions: shared.hcp.sessions()?,
            owners: Owners::new(shared.cluster.clone(), Project::THING.noun),
        })
    }

    fn serves(&self, object: &ObjectMeta) -> bool {
        self.sessions.options.serves(object)
    }

    async fn watch(&self) {
        self.owners.index.watch().await;
    }

    async fn reconcile(
        &self,
        _: &Shared,
        handle: &mut Handle<Project>,
        retries: &mut Retries,
    ) -> Result<Reconciled, cluster::Error> {
        run_sync(self, handle, retries).await
    }
}

impl Synchronizer for Projects {
    fn period(&self) -> Duration {
        self.sync_period
    }

    async fn sync(&self, handle: &mut Handle<Project>) -> Result<Condition, Error> {
        check_owner(handle, &self.owners).await?;
        link::restore(handle);
        let remote = Remote::open(&self.sessions, handle, self.request_deadline).await?;
        remote.session.keep_token(handle, false).await?;
        let (project, how) = match link::read(handle, &remote).await? {
            Some(project) => (project, None),
            None => {
                let (project, how) = acquire::find_or_create(handle, &remote, &self.owners).await?;
                (project, Some(how))
            }
        };
        let teams = Teams::of(&project.id, &remote, self.sync_period);
        if how == Some(How::Adopted) {
            adoption::require_consent(handle, &teams).await?;
        }
        project.text("name").clone_into(&mut handle.status.name);
        if let Some(how) = how {
            acquire::take(handle, &remote, &self.owners, &project, how).await?;
        }
        remote.session.keep_token(handle, true).await?;
        link::confirm(handle).await?;
        sync::apply_spec(handle, &remote, &project, &teams).await
    }

    async fn finalize(&self, handle: &mut Handle<Project>) -> Result<(), Error> {
        if deletion::leaves_it(handle, &self.owners).await? {
            return Ok(());
        }
        link::restore(handle);
        let remote = Remote::open(&self.sessions, handle, self.request_deadline).await?;
        deletion::delete_if_unused(handle, &remote, &self.owners, workspaces).await
    }
}

fn workspaces(project: &Entry) -> Option<String> {
    match project
        .attributes
        .as_ref()?
        .get("workspace-count")?
        .as_u64()?
    {
        0 => None,
        1 => Some("holds 1 workspace".to_owned()),
        count => Some(format!("holds {count} workspaces")),
    }
}
