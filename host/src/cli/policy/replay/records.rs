//! Reads decision records: from files as `kubectl get` prints them, or from the cluster.

use std::path::Path;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use serde_json::Value;

use crate::cli::io;
use crate::cluster::decisions;
use crate::files::yaml;
use crate::lifecycle::Decision;
use crate::size::Size;

/// The largest file of JSON. YAML keeps its usual, lower limit.
const MAX_JSON: Size = Size::mib(256);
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
    let json = serde_json::Deserializer::from_slice(&bytes).into_iter::<Value>();
    let documents = match json.collect() {
        Ok(documents) => documents,
        Err(error) if bytes.len() > yaml::MAX_SIZE.bytes() => bail!(
            "{file} is not JSON ({error}), and is over the limit of {} for YAML; use -o json",
            yaml::MAX_SIZE
        ),
        Err(_) => yaml::documents(&file, &bytes)?,
    };
    collect(Value::Array(documents), records).context(file)
}

/// The records that `api` lists.
pub async fn fetch(api: Api<ConfigMap>) -> Result<Vec<Record>> {
    let params = ListParams::default().labels(decisions::LABEL).limit(PAGE);
    let (listed, mut records) = (io::list(&api, params).await, Vec::new());
    for config_map in listed.context("cannot list the ConfigMaps of decisions")? {
        unpack(&config_map, &mut records)?;
    }
    Ok(records)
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
        unpack(&serde_json::from_value(value)?, records)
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
