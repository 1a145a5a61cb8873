//! Removes what was made for a Stack, since no garbage collector will.

use std::collections::BTreeSet;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Secret, ServiceAccount};
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::api::{DeleteParams, ListParams};
use kube::{Api, ResourceExt};

use super::requests::{Namespaced, delete, listed};
use super::{Pass, Stacks, names, runs};
use crate::api::Managed;
use crate::api::run::Run;
use crate::api::stack::Stack;
use crate::cluster::{Cluster, Error, Key, OWNER_UID};

/// The Jobs whose things stay.
#[derive(Clone, Default, PartialEq)]
pub struct Spared {
    /// The one that is at work keeps everything.
    active: BTreeSet<String>,
    /// Those of kept Runs keep the Job and its report.
    recorded: BTreeSet<String>,
}

/// What one Stack has in one namespace.
struct Broom<'a> {
    cluster: &'a Cluster,
    namespace: String,
    uid: &'a str,
}

impl Pass<'_> {
    /// Deletes the Runs beyond the history limit, and whatever no Run or Job needs any more.
    pub(super) async fn tidy(&mut self) -> Result<(), Error> {
        for name in self.expired_runs() {
            if let Some(run) = self.find_run(&name).map(|index| self.runs.remove(index)) {
                delete(
                    &self.api::<Run>(self.site_of(&run)),
                    &name,
                    &DeleteParams::default(),
                )
                .await?;
            }
        }
        // A Job that no Pod claimed has nothing to show, and must not hold a slot.
        let claimed = self
            .runs
            .iter()
            .flat_map(runs::jobs)
            .filter(|job| job.pod.is_some())
            .chain(&self.handle.status.outputs_from);
        let spared = Spared {
            active: self
                .handle
                .status
                .job
                .iter()
                .map(|job| job.name.clone())
                .collect(),
            recorded: claimed.map(|job| job.name.clone()).collect(),
        };
        if self.memo.swept.as_ref() != Some(&spared) {
            for broom in self.brooms() {
                broom.jobs(&spared).await?;
            }
            self.memo.swept = Some(spared);
        }
        self.jobs
            .sweep_orphans(&self.handle.key, Some(self.handle.uid()));
        Ok(())
    }

    /// Deletes all but the state.
    pub(super) async fn sweep_all(&self) -> Result<(), Error> {
        for broom in self.brooms() {
            broom.everything().await?;
        }
        Ok(())
    }

    /// The oldest finished Runs, but for those that something still rests on.
    fn expired_runs(&self) -> Vec<String> {
        let memory = self.handle.memory();
        let applied = (self.runs.iter()).rfind(|run| {
            run.status
                .as_ref()
                .is_some_and(|status| status.apply.is_some())
        });
        let unsaved = self.runs.iter().rfind(|run| {
            run.status
                .as_ref()
                .is_some_and(|status| status.state_unsaved)
        });
        let needed: BTreeSet<_> = [self.last_success(), self.last_applied(), applied, unsaved]
            .into_iter()
            .flatten()
            .map(ResourceExt::name_any)
            .chain(memory.tracked.iter().map(|run| run.id.clone()))
            .collect();
        let chosen = self
            .spec()
            .history_limit
            .and_then(|limit| limit.try_into().ok());
        let limit = chosen.unwrap_or(self.jobs.options.run_history.get().into());
        let finished = self
            .runs
            .iter()
            .rev()
            .filter(|run| runs::phase(run).has_ended());
        // A run that answers the pending intent must be seen before it goes.
        let expired = finished.skip(limit).filter(|_| memory.intent.is_none());
        expired
            .map(ResourceExt::name_any)
            .filter(|name| !needed.contains(name))
            .collect()
    }

    fn brooms(&self) -> Vec<Broom<'_>> {
        let broom = |site| Broom {
            cluster: &self.jobs.cluster,
            namespace: self.name_of(site),
            uid: self.handle.uid(),
        };
        self.sites().map(broom).collect()
    }
}

impl Stacks {
    /// Removes what a Stack of this name left when someone took its finalizer off, once its Job has ended.
    pub(super) fn sweep_orphans(&self, key: &Key, living: Option<&str>) {
        let mut owners = self.watched.uids(key);
        owners.retain(|uid| Some(uid.as_str()) != living);
        if owners.is_empty() || self.watched.slots.lock().is_used_by(key) {
            return;
        }
        let (cluster, key) = (self.cluster.clone(), key.clone());
        tokio::spawn(async move {
            if let Err(error) = sweep_orphans(&cluster, &key, owners).await {
                tracing::warn!(stack = %key, %error, "cannot remove what a deleted Stack left");
            }
        });
    }
}

async fn sweep_orphans(
    cluster: &Cluster,
    key: &Key,
    mut owners: BTreeSet<String>,
) -> Result<(), Error> {
    // Anyone who may create a Run may label it with the UID of a Stack that has another name.
    let stacks = cluster
        .api::<Stack>(&key.namespace)
        .list_metadata(&ListParams::default())
        .await;
    for stack in listed(stacks)? {
        if stack
            .finalizers()
            .iter()
            .any(|held| held == Stack::FINALIZER)
        {
            owners.remove(&stack.uid().unwrap_or_default());
        }
    }
    for uid in &owners {
        for namespace in [key.namespace.to_string(), names::home(&key.namespace)] {
            Broom {
                cluster,
                namespace,
                uid,
            }
            .everything()
            .await?;
        }
    }
    Ok(())
}

impl Broom<'_> {
    /// The Runs go last, since they are how anything else that is left gets noticed.
    async fn everything(&self) -> Result<(), Error> {
        self.jobs(&Spared::default()).await?;
        self.remove::<ServiceAccount>(OWNER_UID, &BTreeSet::new())
            .await?;
        self.remove::<Run>(OWNER_UID, &BTreeSet::new()).await
    }

    async fn jobs(&self, spared: &Spared) -> Result<(), Error> {
        let either = &spared.active | &spared.recorded;
        self.remove::<RoleBinding>(names::JOB, &spared.active)
            .await?;
        self.remove::<Role>(names::JOB, &spared.active).await?;
        self.remove::<Secret>(names::ORDER, &spared.active).await?;
        self.remove::<Job>(names::JOB, &either).await?;
        self.remove::<Secret>(names::JOB, &either).await
    }

    /// Deletes the Stack's objects that have this label, but for those of the spared Jobs.
    async fn remove<K: Namespaced>(
        &self,
        label: &str,
        spared: &BTreeSet<String>,
    ) -> Result<(), Error> {
        let api: Api<K> = self.cluster.api(&self.namespace);
        let ours = ListParams::default().labels(&format!("{OWNER_UID}={},{label}", self.uid));
        for object in listed(api.list_metadata(&ours).await)? {
            let stays = object
                .labels()
                .get(names::JOB)
                .is_some_and(|job| spared.contains(job));
            if !stays && object.metadata.deletion_timestamp.is_none() {
                delete(&api, &object.name_any(), &DeleteParams::background()).await?;
            }
        }
        Ok(())
    }
}
