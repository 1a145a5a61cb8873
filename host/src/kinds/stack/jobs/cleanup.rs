//! Deletes what was created for a Stack. None of it has an ownerReference, so nothing else would.

use std::collections::BTreeSet;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Secret, ServiceAccount};
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use kube::api::{DeleteParams, ListParams};
use kube::{Api, ResourceExt};

use crate::api::Managed;
use crate::api::run::Run;
use crate::api::stack::{Stack, StackStatus, names};
use crate::cluster::{Cluster, Error, Key, OWNER_UID};
use crate::kinds::stack::names::{JOB, JOB_ATTACHMENT, JOB_INPUT};
use crate::kinds::stack::requests::{Namespaced, delete, listed};

/// The Jobs whose objects a cleanup leaves alone.
#[derive(Default, PartialEq)]
pub struct Spared {
    /// The running Job keeps all its objects.
    active: BTreeSet<String>,
    /// A Job in the history keeps only itself and its report.
    recorded: BTreeSet<String>,
    /// A Job whose Run has not ended also keeps its report's attachment.
    unfinished: BTreeSet<String>,
}

impl Spared {
    pub fn of(status: &StackStatus, runs: &[Run]) -> Self {
        // A Job that no Pod claimed has nothing to show, and must not hold a slot.
        let claimed = (runs.iter().flat_map(Run::jobs)).filter(|job| job.pod.is_some());
        let recorded = claimed.chain(&status.outputs_from);
        let unfinished = runs.iter().filter(|run| !run.phase().has_ended());
        Self {
            unfinished: unfinished
                .flat_map(Run::jobs)
                .map(|job| job.name.clone())
                .collect(),
            active: status.job.iter().map(|job| job.name.clone()).collect(),
            recorded: recorded.map(|job| job.name.clone()).collect(),
        }
    }
}

/// Deletes the Jobs of the Stack with this UID, with their inputs, reports and rights.
pub async fn delete_jobs(
    cluster: &Cluster,
    namespace: &str,
    uid: &str,
    spared: &Spared,
) -> Result<(), Error> {
    let (active, either) = (&spared.active, &spared.active | &spared.recorded);
    remove::<RoleBinding>(cluster.api(namespace), uid, JOB, active).await?;
    remove::<Role>(cluster.api(namespace), uid, JOB, active).await?;
    remove::<ServiceAccount>(cluster.api(namespace), uid, JOB, active).await?;
    remove::<Secret>(cluster.api(namespace), uid, JOB_INPUT, active).await?;
    remove::<Secret>(
        cluster.api(namespace),
        uid,
        JOB_ATTACHMENT,
        &(active | &spared.unfinished),
    )
    .await?;
    remove::<Job>(cluster.api(namespace), uid, JOB, &either).await?;
    remove::<Secret>(cluster.api(namespace), uid, JOB, &either).await
}

/// Deletes everything that the Stack with this UID has in these namespaces, except its state.
pub async fn delete_all(cluster: &Cluster, namespaces: &[&str], uid: &str) -> Result<(), Error> {
    let none = Spared::default();
    for namespace in namespaces {
        delete_jobs(cluster, namespace, uid, &none).await?;
        remove::<ServiceAccount>(cluster.api(namespace), uid, OWNER_UID, &none.active).await?;
        // Runs are deleted last, because a remaining Run is how other leftovers get noticed.
        remove::<Run>(cluster.api(namespace), uid, OWNER_UID, &none.active).await?;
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

/// Deletes the Stack's objects that have this label, except those of the spared Jobs.
async fn remove<K: Namespaced>(
    api: Api<K>,
    uid: &str,
    label: &str,
    spared: &BTreeSet<String>,
) -> Result<(), Error> {
    let ours = ListParams::default().labels(&format!("{OWNER_UID}={uid},{label}"));
    for object in listed(api.list_metadata(&ours).await)? {
        let stays = (object.labels().get(JOB)).is_some_and(|job| spared.contains(job));
        if !stays && object.metadata.deletion_timestamp.is_none() {
            delete(&api, &object.name_any(), &DeleteParams::background()).await?;
        }
    }
    Ok(())
}
