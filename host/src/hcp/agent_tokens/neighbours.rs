//! The tokens of other AgentPools and AgentTokens, which an object never revokes.

use std::collections::BTreeSet;

use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use serde::Deserialize;

use crate::api::Managed;
use crate::api::agents::{CreatingToken, TokensStatus};
use crate::cluster::{Error, Handle, is_installed};

/// What the other objects in the served namespaces have, or are about to have.
#[derive(Default)]
pub struct Neighbours {
    ids: BTreeSet<String>,
    creating: Vec<CreatingToken>,
    /// The name of one that asks for tokens and lists none, as after a restore without status.
    pub unreported: Option<String>,
}

impl Neighbours {
    /// Asks the API server. An object stores its intent before it creates a token, so every token
    /// that was listed before this call is covered.
    pub async fn read(handle: &Handle<impl Managed>) -> Result<Self, Error> {
        let (cluster, mut all) = (&handle.cluster, Self::default());
        for kind in ["AgentPool", "AgentToken"] {
            let attempt = || Error::attempting(format!("list {kind}s"));
            let resource = GroupVersionKind::gvk("app.terraform.io", "v1alpha2", kind);
            let resource = ApiResource::from_gvk(&resource);
            if !(is_installed(&cluster.client, &resource).await).map_err(attempt())? {
                continue;
            }
            for api in cluster.served_as(&resource) {
                let objects = api.list(&ListParams::default()).await.map_err(attempt())?;
                let is_other = |it: &&DynamicObject| it.uid().as_deref() != Some(handle.uid());
                objects.iter().filter(is_other).for_each(|it| all.add(it));
            }
        }
        Ok(all)
    }

    /// Whether one of them has the token with this id.
    pub fn have(&self, id: &str) -> bool {
        self.ids.contains(id)
    }

    /// Whether one of them may just have created a token with this name in this pool.
    pub fn are_creating(&self, pool: &str, name: &str) -> bool {
        (self.creating.iter()).any(|it| it.pool == pool && it.name == name)
    }

    fn add(&mut self, object: &DynamicObject) {
        let status = TokensStatus::deserialize(&object.data["status"]).unwrap_or_default();
        if status.agent_tokens.is_empty() && !object.data["spec"]["agentTokens"][0].is_null() {
            self.unreported = Some(object.name_any());
        }
        let ids = status.agent_tokens.into_iter().map(|token| token.id);
        self.ids.extend(ids.chain(status.retiring_tokens));
        let is_open = |intent: &CreatingToken| Timestamp::now() <= intent.deadline;
        self.creating.extend(status.creating_token.filter(is_open));
    }
}
