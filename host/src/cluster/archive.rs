//! The decisions of objects that are gone, which are kept for a bounded time.
//!
//! | Where | As | Written | For |
//! |---|---|---|---|
//! | The object's namespace | a ConfigMap | when the object is released | the tenant |
//! | The policy namespace | a Secret | at each decision of a deletion | administrators |
//!
//! The second outlasts the object's namespace. It is a Secret, so that a tenant who may read the
//! platform's policies cannot read another's decisions. Both have the object's UID in their names.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, ResourceQuota, Secret};
use kube::api::{ListParams, ObjectMeta, PostParams};
use kube::{Api, ResourceExt};
use runwarden_sdk::time::{self, Timestamp, hours};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::requests::Readable;
use super::{Cluster, Error, Handle, MANAGED_BY, MANAGER, decisions, labels_for, same_uid};
use crate::api::Managed;
use crate::lifecycle::Decision;

/// The label on a deleted object's record. Its value is the object's namespace.
pub const DELETED_FROM: &str = "runwarden.io/deleted-from";
/// The annotation with the time of a record's last decision, from which it expires.
const DECIDED_AT: &str = "runwarden.io/decided-at";
/// The annotation on a Secret with the name that the record has in the object's namespace.
const RECORD: &str = "runwarden.io/record";

/// The longest that each write may delay a deletion.
const PATIENCE: Duration = Duration::from_secs(3);
const SWEEP_INTERVAL: Duration = Duration::from_secs(600);
/// The shortest time between sweeps, so that a burst of deletions shares one.
const SWEEP_GAP: Duration = Duration::from_secs(5);

/// How long deleted objects' decisions are kept, and for how many objects.
#[derive(Clone, Copy, Debug, clap::Args)]
#[command(next_help_heading = "Decisions of deleted objects", about = None, long_about = None)]
pub struct Retention {
    /// How long a deleted object's decisions are kept, for `policy replay`. 0s keeps none
    #[arg(id = "decision-retention", long, value_name = "DURATION", default_value_t = hours(7 * 24))]
    pub period: time::Duration,

    /// For how many deleted objects they are kept. The namespace with the most gives way first
    #[arg(
        id = "max-deleted-records",
        long,
        value_name = "COUNT",
        default_value_t = 200
    )]
    pub count: usize,
}

/// Keeps the decisions of deleted objects, and deletes them when they expire.
pub struct Archive {
    retention: Retention,
    /// The policy namespace.
    platform: Option<String>,
    grown: Notify,
}

/// A stored record, as the sweep sees it.
struct Stored<T> {
    tenant: String,
    decided_at: Timestamp,
    object: T,
}

impl Archive {
    /// Without a `platform` namespace, no record outlasts its own namespace.
    pub fn new(retention: Retention, platform: Option<String>) -> Self {
        Self {
            retention,
            platform,
            grown: Notify::new(),
        }
    }

    /// Keeps the decisions of an object that is being deleted. Call it before they are added to the
    /// object's own record. `is_last` says that the object is about to be released.
    ///
    /// A failure is only logged, because no deletion may wait for its history.
    pub async fn keep<K: Managed>(&self, handle: &Handle<K>, new: &[Decision], is_last: bool) {
        if !handle.is_deleting() || self.retention.is_off() || new.is_empty() && !is_last {
            return;
        }
        let central = async {
            match &self.platform {
                Some(platform) => store_centrally(handle, platform, new).await,
                None => Ok(()),
            }
        };
        let local = async {
            match is_last {
                true => store_locally(handle, new).await,
                false => Ok(()),
            }
        };
        let (central, local) = tokio::join!(timeout(PATIENCE, central), timeout(PATIENCE, local));
        for stored in [central, local] {
            match stored {
                Ok(Ok(())) => {}
                Ok(Err(error)) => tracing::warn!(%error, "decisions may not outlive the object"),
                Err(error) => tracing::warn!(%error, "decisions may not outlive the object"),
            }
        }
        self.grown.notify_one();
    }

    /// Deletes the records that have expired, or that are too many. Never returns.
    pub async fn sweep(&self, cluster: &Cluster) {
        loop {
            let central = self.platform.iter().map(|name| cluster.api::<Secret>(name));
            let swept = [
                self.sweep_in(cluster, central.collect()).await,
                self.sweep_in(cluster, cluster.served::<ConfigMap>()).await,
            ];
            let pause = swept.into_iter().fold(SWEEP_INTERVAL, Duration::min);
            sleep(SWEEP_GAP).await;
            let _ = timeout(pause.saturating_sub(SWEEP_GAP), self.grown.notified()).await;
        }
    }

    /// Returns the time until the next of these records expires.
    async fn sweep_in<K>(&self, cluster: &Cluster, apis: Vec<Api<K>>) -> Duration
    where
        K: Readable + super::Namespaced,
    {
        let ours = ListParams::default().labels(&format!("{DELETED_FROM},{MANAGED_BY}={MANAGER}"));
        let (mut all, platform) = (Vec::new(), self.platform.as_deref());
        for api in apis {
            match api.list_metadata(&ours).await {
                Ok(listed) => all.extend(listed.into_iter().map(|it| Stored::new(it, platform))),
                // The chart grants no right to Secrets when nothing is kept.
                Err(_) if self.retention.is_off() => {}
                Err(error) => tracing::warn!(%error, "cannot list deleted objects' decisions"),
            }
        }
        let now = super::now();
        for Stored { object, .. } in self.retention.take_surplus(&mut all, now) {
            let api = cluster.api::<K>(&object.namespace().unwrap_or_default());
            if let Err(error) = api.delete_opt(&object.name_any(), &same_uid(&object)).await {
                tracing::warn!(%error, "cannot delete a deleted object's decisions");
            }
        }
        let expiry = all.first().map(|it| it.decided_at + self.retention.period);
        expiry.map_or(Duration::MAX, |at| at.since(now).into())
    }
}

impl Retention {
    fn is_off(&self) -> bool {
        self.period.as_secs() == 0 || self.count == 0
    }

    /// Takes out the records that must go, and leaves the others oldest first. One tenant's many
    /// deletions do not push out another's few.
    fn take_surplus<T>(&self, all: &mut Vec<Stored<T>>, now: Timestamp) -> Vec<Stored<T>> {
        all.sort_by_key(|it| it.decided_at);
        let mut surplus: Vec<_> =
            (all.extract_if(.., |it| it.decided_at + self.period <= now)).collect();
        let mut counts = BTreeMap::<_, usize>::new();
        for stored in all.iter() {
            *counts.entry(stored.tenant.clone()).or_default() += 1;
        }
        while all.len() > self.count {
            let most = counts.values().max().copied();
            let is_greediest = |it: &Stored<T>| counts.get(&it.tenant).copied() == most;
            let oldest = all.remove(all.iter().position(is_greediest).unwrap_or(0));
            counts
                .entry(oldest.tenant.clone())
                .and_modify(|it| *it -= 1);
            surplus.push(oldest);
        }
        surplus
    }
}

impl<T: ResourceExt> Stored<T> {
    fn new(object: T, platform: Option<&str>) -> Self {
        let created = object.creation_timestamp().map(|it| super::timestamp(it.0));
        let decided = (object.annotations().get(DECIDED_AT)).and_then(|it| it.parse().ok());
        // A tenant can write any label, so it is believed only in the platform's namespace.
        let namespace = object.namespace();
        let label = object.labels().get(DELETED_FROM).cloned();
        let tenant = label.filter(|_| namespace.as_deref() == platform);
        Self {
            tenant: tenant.or(namespace).unwrap_or_default(),
            decided_at: decided.or(created).unwrap_or_default(),
            object,
        }
    }
}

/// A record from the policy namespace, as it would be in its object's namespace.
pub fn as_record(secret: Secret) -> ConfigMap {
    let metadata = ObjectMeta {
        name: secret.annotations().get(RECORD).cloned(),
        namespace: secret.labels().get(DELETED_FROM).cloned(),
        labels: secret.metadata.labels,
        ..ObjectMeta::default()
    };
    let text = |(key, json): (_, ByteString)| (key, String::from_utf8_lossy(&json.0).into_owned());
    ConfigMap {
        metadata,
        data: Some(secret.data.into_iter().flatten().map(text).collect()),
        ..ConfigMap::default()
    }
}

/// Each decision is stored as it is made, because a terminating namespace takes no record.
async fn store_centrally<K: Managed>(
    handle: &Handle<K>,
    platform: &str,
    new: &[Decision],
) -> Result<(), Error> {
    let api = handle.cluster.api::<Secret>(platform);
    let name = format!("runwarden-decisions-{}", handle.uid());
    let stored = ours(&api, &name, handle.uid()).await?;
    let mut metadata = metadata(handle, name, stored.as_ref());
    let annotations = metadata.annotations.get_or_insert_default();
    annotations.insert(RECORD.into(), local_name(handle));
    let mut data = match stored {
        Some(secret) => as_record(secret).data.unwrap_or_default(),
        None => decisions::stored(handle).await?,
    };
    decisions::push(&mut data, new);
    let bytes = |(key, json): (_, String)| (key, ByteString(json.into_bytes()));
    let secret = Secret {
        metadata,
        data: Some(data.into_iter().map(bytes).collect()),
        ..Secret::default()
    };
    write(&api, &secret).await
}

async fn store_locally<K: Managed>(handle: &Handle<K>, new: &[Decision]) -> Result<(), Error> {
    // History must never take the place that an object's outputs need.
    let quotas = handle
        .api::<ResourceQuota>()
        .list(&ListParams::default())
        .await;
    let quotas = quotas.map_err(Error::attempting("list ResourceQuotas"))?;
    if quotas.iter().any(counts_config_maps) {
        return Ok(());
    }
    let (api, name) = (handle.api::<ConfigMap>(), local_name(handle));
    // An earlier attempt at the release has stored it, and may have deleted the object's own record.
    if ours(&api, &name, handle.uid()).await?.is_some() {
        return Ok(());
    }
    let mut data = decisions::stored(handle).await?;
    decisions::push(&mut data, new);
    let record = ConfigMap {
        metadata: metadata(handle, name, None::<&ConfigMap>),
        data: Some(data),
        ..ConfigMap::default()
    };
    match write(&api, &record).await {
        Err(error) if error.to_string().contains("is being terminated") => Ok(()),
        written => written,
    }
}

fn counts_config_maps(quota: &ResourceQuota) -> bool {
    let mut limited = quota.spec.iter().flat_map(|it| it.hard.iter().flatten());
    limited.any(|(name, _)| name == "configmaps" || name == "count/configmaps")
}

fn local_name<K: Managed>(handle: &Handle<K>) -> String {
    let uid = handle.uid().get(..8).unwrap_or_default();
    format!("{}-{uid}", decisions::name(K::KIND, &handle.key.name))
}

fn metadata<K: Managed>(
    handle: &Handle<K>,
    name: String,
    stored: Option<&impl ResourceExt>,
) -> ObjectMeta {
    let mut labels = labels_for(handle.uid());
    labels.insert(decisions::LABEL.into(), decisions::FORMAT.into());
    labels.insert(DELETED_FROM.into(), handle.key.namespace.to_string());
    ObjectMeta {
        name: Some(name),
        labels: Some(labels),
        annotations: Some([(DECIDED_AT.into(), super::now().to_string())].into()),
        resource_version: stored.and_then(ResourceExt::resource_version),
        ..ObjectMeta::default()
    }
}

async fn ours<T: Readable>(api: &Api<T>, name: &str, uid: &str) -> Result<Option<T>, Error> {
    match super::get(api, name).await? {
        Some(other) if !decisions::belongs_to(&other, uid) => {
            Err(Error::Foreign(format!("{} {name}", T::kind(&()))))
        }
        found => Ok(found),
    }
}

async fn write<T: Readable + serde::Serialize>(api: &Api<T>, record: &T) -> Result<(), Error> {
    let (name, params) = (record.name_any(), PostParams::default());
    let written = match record.resource_version() {
        Some(_) => api.replace(&name, &params, record).await,
        None => api.create(&params, record).await,
    };
    let attempt = format!("keep decisions in {} {name}", T::kind(&()));
    written.map(drop).map_err(Error::attempting(attempt))
}

#[cfg(test)]
mod tests {
    use runwarden_sdk::time::seconds;

    use super::*;

    /// What is left at the time 100 of these records, each a tenant and a time.
    fn left(period: u64, count: usize, records: &[(&str, u64)]) -> Vec<u64> {
        let stored = |&(tenant, at): &(&str, u64)| Stored {
            tenant: tenant.into(),
            decided_at: Timestamp::from_unix(at),
            object: at,
        };
        let (period, mut all) = (seconds(period), Vec::from_iter(records.iter().map(stored)));
        let surplus = Retention { period, count }.take_surplus(&mut all, Timestamp::from_unix(100));
        assert_eq!(surplus.len() + all.len(), records.len());
        all.into_iter().map(|it| it.object).collect()
    }

    #[test]
    fn a_record_goes_when_it_expires() {
        let records = [("a", 95), ("a", 90), ("b", 91)];
        assert_eq!(left(10, 9, &records), [91, 95]);
        assert_eq!(left(0, 9, &records), [0; 0]);
    }

    #[test]
    fn the_namespace_with_the_most_records_gives_way_first() {
        let records = [
            ("calm", 1),
            ("busy", 2),
            ("busy", 3),
            ("busy", 4),
            ("new", 5),
        ];
        assert_eq!(left(1000, 3, &records), [1, 4, 5]);
        assert_eq!(left(1000, 2, &records), [4, 5]);
        assert_eq!(left(1000, 0, &records), [0; 0]);
    }
}
