//! Reads decision records: from files as `kubectl get` prints them, or from the cluster.

use std::collections::BTreeSet;
use std::convert::identity;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ListParams;
use kube::{Client, ResourceExt};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Deserializer, Value};

use crate::cli::io;
use crate::cluster::archive::{self, DELETED_FROM};
use crate::cluster::{OWNER_UID, decisions, status_code};
use crate::files::yaml;
use crate::lifecycle::{Decision, digest};
use crate::size::Size;

/// The largest file of JSON. YAML keeps its usual, lower limit.
const MAX_JSON: Size = Size::mib(256);
/// The largest object in such a file. It fits a full ConfigMap, however that is escaped.
const MAX_OBJECT: Size = Size::mib(8);
/// How many records are fetched at once. Each can be 256 KiB.
const PAGE: u32 = 50;

/// A decision, and its id on the command line.
pub struct Record {
    /// `namespace/ConfigMap/number`, or for a decision outside a ConfigMap its position in the input.
    pub id: String,
    pub decision: Decision,
}

/// Adds the records in a file, or with `-` on standard input.
pub fn read(path: &str, records: &mut Vec<Record>) -> Result<()> {
    let (file, bytes) = io::read(Path::new(path), MAX_JSON)?;
    if bytes.len() <= yaml::MAX_SIZE.bytes() {
        let json = Deserializer::from_slice(&bytes).into_iter::<Value>();
        let documents = match json.collect() {
            Ok(documents) => documents,
            Err(_) => yaml::documents(&file, &bytes)?,
        };
        return collect(Value::Array(documents), records).context(file);
    }
    for document in Deserializer::from_slice(&bytes).into_iter::<&RawValue>() {
        match document {
            Ok(json) => collect_large(json.get(), records).with_context(|| file.clone())?,
            Err(error) => bail!(
                "{file} is not JSON ({error}), and is over the limit of {} for YAML; use -o json",
                yaml::MAX_SIZE
            ),
        }
    }
    Ok(())
}

/// The records of one namespace's objects, or of all, and of those that were deleted. `platform` is
/// the operator's namespace, if the user has named it.
pub async fn fetch(
    client: &Client,
    namespace: Option<&str>,
    platform: Option<&str>,
) -> Result<Vec<Record>> {
    let params = ListParams::default().labels(decisions::LABEL).limit(PAGE);
    let listed = io::list(&io::api(client, namespace), params, identity).await;
    let mut all: Vec<ConfigMap> = listed.context("cannot list the ConfigMaps of decisions")?;
    all.extend(archived(client, namespace, platform).await?);

    // A deleted object's decisions are in up to three records.
    let (mut seen, mut records) = (BTreeSet::new(), Vec::new());
    for mut config_map in all {
        let owner = config_map.labels().get(OWNER_UID).cloned();
        let id = |json: &String| (owner.clone(), digest([json]));
        let data = config_map.data.get_or_insert_default();
        data.retain(|_, json| !seen.contains(&id(json)));
        seen.extend(data.values().map(id));
        unpack(&config_map, &mut records)?;
    }
    Ok(records)
}

/// The records that outlast their namespaces. Only an administrator may read them.
async fn archived(
    client: &Client,
    namespace: Option<&str>,
    platform: Option<&str>,
) -> Result<Vec<ConfigMap>> {
    let labels = namespace.map_or(DELETED_FROM.into(), |name| format!("{DELETED_FROM}={name}"));
    let params = ListParams::default().labels(&labels).limit(PAGE);
    match io::list(&io::api(client, platform), params, archive::as_record).await {
        Err(error) if platform.is_none() && status_code(&error) == Some(403) => {
            eprintln!(
                "note: some deleted objects may be left out; an administrator can add them with \
                 --policy-namespace"
            );
            Ok(Vec::new())
        }
        listed => listed.context("cannot list the Secrets with deleted objects' decisions"),
    }
}

/// Parses one item of a list at a time, because parsed JSON takes many times the room of its text.
fn collect_large(json: &str, records: &mut Vec<Record>) -> Result<()> {
    #[derive(Deserialize)]
    struct List<'a> {
        #[serde(borrow)]
        items: &'a RawValue,
    }
    let mut add = |object: &str| {
        ensure!(
            object.len() <= MAX_OBJECT.bytes(),
            "an object is larger than the limit of {MAX_OBJECT}, so it is no record of decisions"
        );
        collect(serde_json::from_str(object)?, records)
    };
    let list = serde_json::from_str::<List>(json).ok();
    let list = list.filter(|_| json.starts_with('{'));
    let Some(mut rest) = list.map_or(json, |it| it.items.get()).strip_prefix('[') else {
        return add(json);
    };
    // The list is known to be valid, so only its end stops this.
    loop {
        let mut items = Deserializer::from_str(rest).into_iter::<&RawValue>();
        let Some(Ok(item)) = items.next() else {
            return Ok(());
        };
        add(item.get())?;
        rest = rest[items.byte_offset()..]
            .trim_start()
            .trim_start_matches(',');
    }
}

fn collect(mut value: Value, records: &mut Vec<Record>) -> Result<()> {
    if let Value::Array(items) = value {
        items.into_iter().try_for_each(|it| collect(it, records))
    } else if let Some(items) = value.get_mut("items") {
        collect(items.take(), records)
    } else if value.get("input").is_some() {
        let id = (records.len() + 1).to_string();
        let decision = serde_json::from_value(value).with_context(|| format!("decision {id}"))?;
        records.push(Record { id, decision });
        Ok(())
    } else if value["metadata"]["labels"].get(decisions::LABEL).is_some() {
        let record = match value["kind"] == "Secret" {
            true => archive::as_record(serde_json::from_value(value)?),
            false => serde_json::from_value(value)?,
        };
        unpack(&record, records)
    } else if value.get("kind").is_some() {
        // `kubectl get configmaps` also lists ConfigMaps that are not decision records.
        Ok(())
    } else {
        bail!("expected a decision, a ConfigMap of decisions, or a list of either")
    }
}

fn unpack(config_map: &ConfigMap, records: &mut Vec<Record>) -> Result<()> {
    let (namespace, name) = (config_map.namespace(), config_map.name_any());
    let namespace = namespace.unwrap_or_default();
    for (key, decision) in decisions::read(config_map) {
        let number = key.trim_end_matches(".json").trim_start_matches('0');
        records.push(Record {
            id: format!("{namespace}/{name}/{number}"),
            decision: decision.with_context(|| format!("ConfigMap {name}, key {key}"))?,
        });
    }
    Ok(())
}
