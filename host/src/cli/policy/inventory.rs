//! Reads what `runwarden policy status` shows, as far as the caller's rights allow.

use std::collections::BTreeMap;

use anyhow::Result;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use crate::cli::io;
use crate::cli::objects::Session;
use crate::cli::terminal::warn;
use crate::cluster::{Error, decisions};
use crate::lifecycle::Decision;
use crate::lifecycle::annotations::POLICIES;
use crate::policy::LABEL;
use crate::view::policies::{Inventory, Stored};
use crate::view::{History, Object};

/// Each ConfigMap may hold a mebibyte.
const PAGE: u32 = 20;

/// Warns of each part that cannot be read. Fails if neither policies nor objects can be.
pub async fn read(mut session: Session) -> Result<Inventory> {
    let mut inventory = Inventory {
        namespace: session.namespace.clone(),
        ..Inventory::default()
    };
    let labels = format!("{LABEL},{LABEL}!=false");
    let stored = list(&session, &labels, |it| Stored::new(&it)).await;
    let stored = stored.map_err(Error::attempting("list the policies' ConfigMaps"));
    // The platform's policies bind to objects anywhere.
    let is_platform = stored.iter().flatten().any(|it| it.is_platform);
    session.namespace.take_if(|_| is_platform);

    match (session.list(None).await, &stored) {
        (Ok(found), _) => {
            add_objects(&session.client, &found.objects, is_platform, &mut inventory).await
        }
        (Err(error), Ok(_)) => warn(format_args!(
            "what the policies bind to is unknown: {error:#}"
        )),
        (Err(error), Err(_)) => return Err(error),
    }
    match stored {
        Ok(stored) => inventory.stored = Some(stored),
        Err(error) => {
            warn(format_args!(
                "only the names that objects give are shown: {error}"
            ));
            return Ok(inventory);
        }
    }
    let records = list(&session, decisions::LABEL, |record| History::of(&record).0).await;
    match records.map_err(Error::attempting("list the records of decisions")) {
        Ok(records) => {
            let mut decisions: Vec<Decision> = records.into_iter().flatten().collect();
            decisions.sort_by_key(|decision| decision.input.now);
            inventory.decisions = Some(decisions);
        }
        Err(error) => warn(format_args!("the policies' answers are unknown: {error}")),
    }
    Ok(inventory)
}

async fn add_objects(client: &Client, objects: &[Object], is_platform: bool, to: &mut Inventory) {
    let namespaces = match is_platform {
        true => namespace_labels(client).await,
        false => BTreeMap::new(),
    };
    let bindable = to.objects.insert(Vec::new());
    for object in objects {
        let mut seen = runwarden_sdk::Object::default();
        seen.kind = object.kind.policy_kind.unwrap_or_default();
        (seen.namespace, seen.name) = (object.namespace.clone(), object.name.clone());
        seen.labels = object.labels.clone();
        seen.namespace_labels = namespaces.get(&object.namespace).cloned();
        let names = object.annotation(POLICIES).unwrap_or_default();
        seen.annotations = [(POLICIES.to_owned(), names.to_owned())].into();
        bindable.push(seen);
        for name in object.status.memory.protections.missing() {
            let guarded = to.lost.entry(name.to_owned()).or_default();
            guarded.push(format!("{}/{object}", object.namespace));
        }
    }
}

async fn namespace_labels(client: &Client) -> BTreeMap<String, BTreeMap<String, String>> {
    let (api, params) = (Api::<Namespace>::all(client.clone()), ListParams::default());
    match api.list_metadata(&params).await {
        Ok(all) => (all.iter().map(|it| (it.name_any(), it.labels().clone()))).collect(),
        Err(error) => {
            let error = Error::attempting("list namespaces")(error);
            warn(format_args!(
                "each namespaceSelector is taken to match: {error}"
            ));
            BTreeMap::new()
        }
    }
}

/// Keeps only a part of each ConfigMap, so that the modules are never all in memory.
async fn list<T>(
    session: &Session,
    labels: &str,
    part: fn(ConfigMap) -> T,
) -> kube::Result<Vec<T>> {
    let api = io::api(&session.client, session.namespace.as_deref());
    io::list(&api, ListParams::default().labels(labels).limit(PAGE), part).await
}
