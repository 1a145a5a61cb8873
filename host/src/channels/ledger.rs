//! What one channel has been told: a ConfigMap beside its Secret, with a key for each object that is
//! not simply ready.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::{ConfigMap, ObjectReference};
use kube::Api;
use kube::api::{Patch, PatchParams, PostParams};
use serde_json::json;

use super::notice::Told;
use crate::cluster::{self, Error, MANAGED_BY, MANAGER, status_code};
use crate::controller::Shared;
use crate::lifecycle::digest;

pub struct Ledger {
    api: Api<ConfigMap>,
    name: String,
    secret: ObjectReference,
    told: BTreeMap<String, Told>,
    /// The keys whose changes are only in memory.
    unsaved: BTreeSet<String>,
}

impl Ledger {
    /// Each shard and each installation has a ledger of its own, for its own objects.
    pub async fn read(shared: &Shared, secret: &ObjectReference) -> Result<Self, Error> {
        let cluster = &shared.cluster;
        let parts = [
            secret.uid.as_deref().unwrap_or_default(),
            cluster.client.default_namespace(),
            shared.selector.as_deref().unwrap_or_default(),
        ];
        let name = format!("runwarden-channel-{:.16}", digest(parts));
        let api: Api<ConfigMap> = cluster.api(secret.namespace.as_deref().unwrap_or_default());
        let stored = cluster::get(&api, &name).await?.and_then(|it| it.data);
        let told = (stored.into_iter().flatten()).map(|(key, text)| (key, decode(&text)));
        Ok(Self {
            told: told.collect(),
            unsaved: BTreeSet::new(),
            secret: secret.clone(),
            api,
            name,
        })
    }

    pub fn get(&self, key: &str) -> Told {
        self.told.get(key).cloned().unwrap_or_default()
    }

    pub fn set(&mut self, key: &str, told: Told) {
        match told == Told::default() {
            true => self.told.remove(key),
            false => self.told.insert(key.to_owned(), told),
        };
        self.unsaved.insert(key.to_owned());
    }

    /// Forgets every other object.
    pub fn retain(&mut self, keys: &BTreeSet<&str>) {
        let gone = self
            .told
            .extract_if(.., |key, _| !keys.contains(key.as_str()));
        self.unsaved.extend(gone.map(|(key, _)| key));
    }

    pub async fn save(&mut self) -> Result<(), Error> {
        if self.unsaved.is_empty() {
            return Ok(());
        }
        let changes = (self.unsaved.iter()).map(|key| (key, self.told.get(key).map(encode)));
        let patch = Patch::Merge(json!({"data": BTreeMap::from_iter(changes)}));
        let written = match self
            .api
            .patch(&self.name, &PatchParams::default(), &patch)
            .await
        {
            Err(error) if status_code(&error) == Some(404) => self.create().await,
            patched => patched,
        };
        written.map_err(Error::attempting(format!("write ConfigMap {}", self.name)))?;
        self.unsaved.clear();
        Ok(())
    }

    async fn create(&self) -> kube::Result<ConfigMap> {
        let ObjectReference { name, uid, .. } = &self.secret;
        let data = (self.told.iter()).map(|(key, told)| (key, encode(told)));
        let whole = serde_json::from_value(json!({
            "metadata": {
                "name": self.name,
                "labels": {MANAGED_BY: MANAGER},
                "ownerReferences": [{"apiVersion": "v1", "kind": "Secret", "name": name, "uid": uid}],
            },
            "data": BTreeMap::from_iter(data),
        }));
        let whole = whole.map_err(kube::Error::SerdeError)?;
        self.api.create(&PostParams::default(), &whole).await
    }
}

fn encode(Told { plan, stall, drift }: &Told) -> String {
    format!("{plan},{stall},{drift}")
}

fn decode(text: &str) -> Told {
    let mut marks = text.split(',').map(str::to_owned);
    let mut next = || marks.next().unwrap_or_default();
    Told {
        plan: next(),
        stall: next(),
        drift: next(),
    }
}
