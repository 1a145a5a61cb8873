//! Carries cues from any replica to every leader, through a ConfigMap that the leaders watch.
//!
//! A watch reports each version, so one key that is overwritten is enough. Replicas then need no way to
//! reach each other.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::Patch;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client};
use serde_json::json;

use super::delivery::Cue;
use crate::cluster::patch_params;

const NAME: &str = "runwarden-webhooks";
const CUES: &str = "cues";
/// However many deliveries arrive, a replica writes no more often than this.
const BETWEEN_WRITES: Duration = Duration::from_millis(100);

pub struct Relay(Api<ConfigMap>);

impl Relay {
    pub fn new(client: Client) -> Self {
        Self(Api::default_namespaced(client))
    }

    pub async fn send(&self, cues: &BTreeSet<Cue>) {
        if cues.is_empty() {
            return;
        }
        let whole = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"name": NAME},
            // Without the time, the same cues again would change nothing, and reach no watch.
            "data": {CUES: json!(cues).to_string(), "time": jiff::Timestamp::now()},
        });
        let params = patch_params().force();
        if let Err(error) = self.0.patch(NAME, &params, &Patch::Apply(whole)).await {
            tracing::warn!(%error, "cannot pass a webhook on, so polling will find its change");
        }
        tokio::time::sleep(BETWEEN_WRITES).await;
    }

    /// Calls `on_cue` for each cue that any replica sends. Never returns.
    pub async fn receive(&self, mut on_cue: impl FnMut(Cue)) {
        let named = watcher::Config::default().fields(&format!("metadata.name={NAME}"));
        let versions = watcher(self.0.clone(), named).default_backoff();
        let mut versions = versions.applied_objects().boxed();
        while let Some(version) = versions.next().await {
            let json = version.ok().and_then(|it| it.data?.remove(CUES));
            let cues: Option<Vec<Cue>> = json.and_then(|it| serde_json::from_str(&it).ok());
            cues.into_iter().flatten().for_each(&mut on_cue);
        }
    }
}
