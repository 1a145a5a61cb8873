//! Finds out since when the API server has checked the authors of Approvals.
//!
//! Nothing in an Approval shows that it was checked. So once a dry run has proved that the policy is
//! in force, a ConfigMap records the UID and generation of the policy and of its binding. While those
//! stay the same, the policy has been in force since that ConfigMap was created.

use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::api::admissionregistration::v1::{
    ValidatingAdmissionPolicy as Policy, ValidatingAdmissionPolicyBinding as Binding,
};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::PostParams;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};

use crate::cluster::{self, Error, Readable, approvals, same_uid};
use crate::lifecycle::backoff;

const VERSIONS: &str = "versions";
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

/// A ValidatingAdmissionPolicy and its binding. They and the record of them share one name.
pub struct Admission {
    client: Client,
    name: String,
}

impl Admission {
    pub fn new(client: Client, name: String) -> Self {
        Self { client, name }
    }

    /// Since when, by the API server's clock, the policy has been in force. `None` if it is not now.
    pub async fn in_force_since(&self, namespace: &str) -> Result<Option<jiff::Timestamp>, Error> {
        let Some(versions) = self.versions().await? else {
            return Ok(None);
        };
        let record = cluster::get(&self.records(), &self.name).await?;
        let Some(record) = record.filter(|record| holds(record, &versions)) else {
            return Ok(None);
        };
        let is_checked = approvals::are_checked(&self.client, namespace).await?;
        Ok((record.creation_timestamp().map(|it| it.0)).filter(|_| is_checked))
    }

    /// Keeps the record up to date, and calls `on_change` when it may have changed. Never returns.
    pub async fn follow(&self, on_change: impl Fn()) {
        let changes = [
            self.changes(Api::<Policy>::all(self.client.clone())),
            self.changes(Api::<Binding>::all(self.client.clone())),
            self.changes(self.records()),
        ];
        let (mut changes, mut failures) = (stream::select_all(changes).ready_chunks(16), 0);
        loop {
            let recorded = self.record().await;
            let pause = match &recorded {
                Ok(true) => Duration::MAX,
                _ => backoff(FIRST_RETRY, LONGEST_RETRY, failures),
            };
            match recorded {
                Ok(true) => failures = 0,
                Ok(false) => failures += 1,
                Err(error) => {
                    tracing::warn!(%error, "cannot tell whether Approvals are checked");
                    failures += 1;
                }
            }
            if failures <= 1 {
                on_change();
            }
            if tokio::time::timeout(pause, changes.next()).await.is_ok() {
                failures = 0;
            }
        }
    }

    /// Returns whether the record is settled. A new policy takes a moment to come into force.
    async fn record(&self) -> Result<bool, Error> {
        let Some(versions) = self.versions().await? else {
            let name = &self.name;
            tracing::warn!(
                "no Approval counts: the ValidatingAdmissionPolicy {name} or its binding is missing"
            );
            return Ok(true);
        };
        let (api, name) = (self.records(), &self.name);
        let failed = || Error::attempting(format!("write ConfigMap {name}"));
        if let Some(record) = cluster::get(&api, name).await? {
            if holds(&record, &versions) {
                return Ok(true);
            }
            let deleted = api.delete_opt(name, &same_uid(&record)).await;
            deleted.map_err(failed())?;
        }
        if !approvals::are_checked(&self.client, self.client.default_namespace()).await? {
            return Ok(false);
        }
        // It has no label of ours, since it holds for this cluster alone and must be in no backup.
        let mut record = ConfigMap {
            data: Some([(VERSIONS.to_owned(), versions)].into()),
            immutable: Some(true),
            ..ConfigMap::default()
        };
        record.metadata.name = Some(name.clone());

        let created = api.create(&PostParams::default(), &record).await;
        created.map_err(failed())?;
        tracing::info!("Approvals that are made from now on count");
        Ok(true)
    }

    async fn versions(&self) -> Result<Option<String>, Error> {
        let (policy, binding) =
            tokio::try_join!(self.version::<Policy>(), self.version::<Binding>())?;
        Ok(policy.zip(binding).map(|(a, b)| format!("{a} {b}")))
    }

    async fn version<K: Readable>(&self) -> Result<Option<String>, Error> {
        let found = cluster::get(&Api::<K>::all(self.client.clone()), &self.name).await?;
        Ok(found.and_then(|it| Some(format!("{}/{}", it.uid()?, it.meta().generation?))))
    }

    fn records(&self) -> Api<ConfigMap> {
        Api::default_namespaced(self.client.clone())
    }

    fn changes<K: Readable + Send + 'static>(&self, api: Api<K>) -> stream::BoxStream<'static, ()> {
        let named = watcher::Config::default().fields(&format!("metadata.name={}", self.name));
        let events = watcher(api, named).default_backoff();
        events.filter_map(|it| async { it.ok().map(drop) }).boxed()
    }
}

fn holds(record: &ConfigMap, versions: &str) -> bool {
    let recorded = record.data.as_ref().and_then(|data| data.get(VERSIONS));
    recorded.is_some_and(|it| it == versions)
}
