//! Writes the operator's word on each policy into an annotation of the policy's ConfigMap.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::api::Patch;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::Notify;
use tokio::time::{Instant, timeout_at};

use crate::cluster::{Cluster, patch_params, status_code};
use crate::lifecycle::digest;
use crate::policy::report::{Report, STATUS, State, is_report};
use crate::policy::{Library, short};

/// How often a write that failed is tried again, and a load that goes on is reported.
const INTERVAL: Duration = Duration::from_secs(10);
/// How long a ConfigMap is left alone after the API server has forbidden the write.
const AFTER_REFUSAL: Duration = Duration::from_secs(300);

type Id = (String, String);

#[derive(Default)]
pub struct Reporter {
    /// By namespace and name.
    seen: Mutex<BTreeMap<Id, Seen>>,
    changed: Notify,
    hasher: RandomState,
}

/// A policy's ConfigMap, as the watch last showed it.
struct Seen {
    uid: String,
    /// A hash of all that people edit.
    edit: u64,
    /// Each shard's report.
    reports: BTreeMap<String, String>,
    not_before: Instant,
}

impl Reporter {
    /// Records a ConfigMap that the watch showed. Returns whether more than a report has changed.
    pub fn notice(&self, config_map: &ConfigMap) -> bool {
        let annotations = config_map.annotations().clone().into_iter();
        let (reports, others): (_, BTreeMap<_, _>) = annotations.partition(|it| is_report(&it.0));
        let uid = config_map.uid().unwrap_or_default();
        let binary = config_map.binary_data.iter().flatten();
        let binary = Vec::from_iter(binary.map(|(key, value)| (key, &value.0)));
        let edited = (&uid, config_map.labels(), others, &config_map.data, binary);
        let edit = self.hasher.hash_one(edited);
        let seen = Seen {
            uid,
            edit,
            reports,
            not_before: Instant::now(),
        };
        let namespace = config_map.namespace().unwrap_or_default();
        let before = (self.seen.lock()).insert((namespace, config_map.name_any()), seen);
        self.wake();
        before.is_none_or(|before| before.edit != edit)
    }

    pub fn forget(&self, namespace: &str, name: &str) {
        (self.seen.lock()).remove(&(namespace.to_owned(), name.to_owned()));
    }

    /// Call this after any change to the library.
    pub fn wake(&self) {
        self.changed.notify_one();
    }

    /// Writes each report that differs from the stored one. Never returns.
    pub async fn run(&self, cluster: &Cluster, library: &Library, selector: Option<&str>) {
        let key = selector.map_or(STATUS.to_owned(), |selector| {
            format!("{STATUS}-{}", short(&digest([selector])))
        });
        let (mut next, mut is_due) = (Instant::now() + INTERVAL, false);
        loop {
            let all = Vec::from_iter(self.seen.lock().keys().cloned());
            for id in all {
                // Most loads end in a moment, and are not worth a write of their own.
                let report = library.report(&id.0, &id.1);
                if let Some(report) = report.filter(|it| is_due || !is_loading(it)) {
                    self.write(cluster, &id, &key, report).await;
                }
            }
            let _ = timeout_at(next, self.changed.notified()).await;
            is_due = Instant::now() >= next;
            if is_due {
                next = Instant::now() + INTERVAL;
            }
        }
    }

    async fn write(&self, cluster: &Cluster, id: &Id, key: &str, mut report: Report) {
        let text = {
            let all = self.seen.lock();
            let Some(seen) = all.get(id).filter(|it| it.not_before <= Instant::now()) else {
                return;
            };
            report.uid.clone_from(&seen.uid);
            let text = serde_json::to_string(&report).unwrap_or_default();
            if seen.reports.get(key) == Some(&text) {
                return;
            }
            text
        };
        let ((namespace, name), params) = (id, patch_params());
        let patch = json!({"metadata": {"uid": report.uid, "annotations": {key: text}}});
        let api = cluster.api::<ConfigMap>(namespace);
        let written = (api.patch_metadata(name, &params, &Patch::Merge(patch))).await;
        let mut all = self.seen.lock();
        match (all.get_mut(id), written) {
            (Some(seen), Ok(_)) => drop(seen.reports.insert(key.to_owned(), text)),
            (Some(seen), Err(error)) => {
                tracing::warn!(namespace, name, %error, "cannot report on a policy");
                let is_refused = matches!(status_code(&error), Some(403 | 422));
                seen.not_before =
                    Instant::now() + if is_refused { AFTER_REFUSAL } else { INTERVAL };
            }
            (None, _) => {}
        }
    }
}

fn is_loading(report: &Report) -> bool {
    let mut loads = report.other.iter().chain([&report.load]);
    loads.any(|load| load.state == State::Loading)
}
