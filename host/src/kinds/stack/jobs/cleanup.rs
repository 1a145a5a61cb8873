//! Deletes what was created for a Stack. None of it has an ownerReference, so nothing else would.

use std::collections::BTreeSet;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Secret, ServiceAccount};
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::api::{DeleteParams, ListParams, PartialObjectMeta};
use kube::{Api, ResourceExt};

use crate::api::Managed;
use crate::api::run::Run;
use crate::api::stack::{ActiveJob, Stack, StackStatus, names};
use crate::cluster::{Cluster, Error, Key, OWNER_UID};
use crate::kinds::stack::names::{JOB, JOB_ATTACHMENT, JOB_INPUT};
use crate::kinds::stack::requests::{Namespaced, delete, listed};

/// The Jobs whose objects a cleanup leaves alone.
#[derive(Default)]
pub struct Spared {
    /// The running Job keeps all its objects.
    active: BTreeSet<String>,
    /// A Job in the history keeps only itself and its report.
    recorded: BTreeSet<String>,
    /// A Job whose Run has not ended also keeps its report's attachment.
    unfinished: BTreeSet<String>,
}

impl Spared {
    /// `waiting` is a plan's Job whose Pod waits for the apply.
    pub fn of(status: &StackStatus, runs: &[Run], waiting: Option<&ActiveJob>) -> Self {
        let active = (status.job.iter().chain(waiting)).flat_map(|job| [&*job.name, job.host()]);
        // A Job that no Pod claimed has nothing to show, and must not hold a slot.
        let claimed = (runs.iter().flat_map(Run::jobs)).filter(|job| job.pod.is_some());
        let recorded = claimed.chain(&status.outputs_from);
        let unfinished = runs.iter().filter(|run| !run.phase().has_ended());
        Self {
            unfinished: unfinished
                .flat_map(Run::jobs)
                .map(|job| job.name.clone())
                .collect(),
            active: active.map(str::to_owned).collect(),
            recorded: recorded.map(|job| job.name.clone()).collect(),
        }
    }

    /// Takes note of a Job whose objects are about to be created.
    pub fn add(&mut self, job: &ActiveJob) {
        self.active.insert(job.name.clone());
    }

    pub fn is_active(&self, job: &str) -> bool {
        self.active.contains(job)
    }

    /// Whether it spares all that `earlier` did, so that a cleanup would find nothing new.
    pub fn covers(&self, earlier: &Self) -> bool {
        self.active.is_superset(&earlier.active)
            && self.recorded.is_superset(&earlier.recorded)
            && self.unfinished.is_superset(&earlier.unfinished)
    }

    fn keeps(&self, job: &str) -> bool {
        self.is_active(job) || self.recorded.contains(job)
    }

    fn keeps_secret(&self, job: &str, secret: &PartialObjectMeta<Secret>) -> bool {
        let is = |label| secret.labels().contains_key(label);
        let is_needed = !is(JOB_INPUT) && (!is(JOB_ATTACHMENT) || self.unfinished.contains(job));
        self.is_active(job) || (is_needed && self.recorded.contains(job))
    }
}

/// Deletes the Jobs of the Stack with this UID, with their inputs, reports and rights.
pub async fn delete_jobs(
    cluster: &Cluster,
    namespace: &str,
    uid: &str,
    spared: &Spared,
) -> Result<(), Error> {
    let ours = &format!("{OWNER_UID}={uid},{JOB}");
    tokio::try_join!(
        remove::<RoleBinding>(cluster.api(namespace), ours, |job, _| spared.is_active(job)),
        remove::<Role>(cluster.api(namespace), ours, |job, _| spared.is_active(job)),
        remove::<ServiceAccount>(cluster.api(namespace), ours, |job, _| spared.is_active(job)),
        remove::<Job>(cluster.api(namespace), ours, |job, _| spared.keeps(job)),
        remove(cluster.api(namespace), ours, |job, it| spared
            .keeps_secret(job, it)),
    )
    .map(drop)
}

/// Deletes everything that the Stack with this UID has in these namespaces, except its state.
pub async fn delete_all(cluster: &Cluster, namespaces: &[&str], uid: &str) -> Result<(), Error> {
    let (none, ours) = (Spared::default(), &format!("{OWNER_UID}={uid}"));
    for namespace in namespaces {
        delete_jobs(cluster, namespace, uid, &none).await?;
        remove::<ServiceAccount>(cluster.api(namespace), ours, |_, _| false).await?;
        // Runs are deleted last, because a remaining Run is how other leftovers get noticed.
        remove::<Run>(cluster.api(namespace), ours, |_, _| false).await?;
    }
    Ok(())
}

/// Deletes what earlier Stacks of this name, with these UIDs, left behind.
pub async fn delete_orphans(
    cluster: &Cluster,
    key: &Key,
    mut uids: BTreeSet<String>,
) -> Result<(), Error> {
    // Anyone who may create a Run may label it with the UID of a Stack that has another name.
    let stacks = cluster.api::<Stack>(&key.namespace);
    for stack in listed(stacks.list_metadata(&ListParams::default()).await)? {
        if stack.finalizers().iter().any(|it| it == Stack::FINALIZER) {
            uids.remove(&stack.uid().unwrap_or_default());
        }
    }
    let state = names::state_namespace(&key.namespace);
    for uid in &uids {
        delete_all(cluster, &[&key.namespace, &state], uid).await?;
    }
    Ok(())
}

/// Deletes the objects that match these labels. `is_spared` is asked of each that belongs to a Job.
async fn remove<K: Namespaced>(
    api: Api<K>,
    labels: &str,
    is_spared: impl Fn(&str, &PartialObjectMeta<K>) -> bool,
) -> Result<(), Error> {
    let ours = ListParams::default().labels(labels);
    for object in listed(api.list_metadata(&ours).await)? {
        let stays = (object.labels().get(JOB)).is_some_and(|job| is_spared(job, &object));
        if !stays && object.metadata.deletion_timestamp.is_none() {
            delete(&api, &object.name_any(), &DeleteParams::background()).await?;
        }
    }
    Ok(())
}
