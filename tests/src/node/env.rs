//! A container's environment, and the Secrets, ConfigMaps and Pod fields that feed it.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::Value;

use super::Machine;
use crate::cluster::{Cluster, Json};

pub(super) type Variables = BTreeMap<String, String>;

/// The keys of a Secret or ConfigMap, or the files of a volume.
pub(super) type Data = BTreeMap<String, Vec<u8>>;

/// The variables that the Pod gives the container `spec`.
pub(super) fn of_container(machine: &Machine, pod: &Json, spec: &Json) -> Result<Variables> {
    let (cluster, port) = (&machine.cluster, machine.api_port);
    let mut variables = Variables::from([
        ("HOSTNAME".into(), hostname(pod).into()),
        ("KUBERNETES_SERVICE_HOST".into(), "127.0.0.1".into()),
        ("KUBERNETES_SERVICE_PORT".into(), port.to_string()),
    ]);
    for source in spec.items("/envFrom") {
        let data = match (source.get("secretRef"), source.get("configMapRef")) {
            (Some(reference), _) => read(cluster, pod, "Secret", reference)?,
            (_, Some(reference)) => read(cluster, pod, "ConfigMap", reference)?,
            _ => Data::new(),
        };
        for (key, value) in data {
            variables.insert(format!("{}{key}", source.text("/prefix")), lossy(&value));
        }
    }
    for entry in spec.items("/env") {
        let value = match entry.get("valueFrom") {
            Some(source) => value_from(cluster, pod, source)?,
            None => Some(expand(entry.text("/value"), &variables)),
        };
        variables.extend(value.map(|value| (entry.text("/name").to_owned(), value)));
    }
    Ok(variables)
}

/// Replaces each `$(NAME)` that names a variable. `$$` is a literal `$`.
pub(super) fn expand(text: &str, variables: &Variables) -> String {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('$') {
        expanded.push_str(before);
        let reference = after
            .strip_prefix('(')
            .and_then(|inner| inner.split_once(')'));
        if let Some((name, remainder)) = reference {
            expanded.push_str(variables.get(name).unwrap_or(&format!("$({name})")));
            rest = remainder;
        } else {
            expanded.push('$');
            rest = after.strip_prefix('$').unwrap_or(after);
        }
    }
    expanded + rest
}

pub(super) fn hostname(pod: &Json) -> &str {
    let name = pod["spec"]["hostname"].as_str().unwrap_or(pod.name());
    name[..name.len().min(63)].trim_end_matches(['-', '.'])
}

/// The data of the Secret or ConfigMap that `reference` names in the Pod's namespace; none if it
/// is missing and optional.
pub(super) fn read(cluster: &Cluster, pod: &Json, kind: &str, reference: &Value) -> Result<Data> {
    let name = reference["name"]
        .as_str()
        .or(reference["secretName"].as_str());
    let name = name.context("a reference has no name")?;
    let namespace = cluster.namespace(pod.text("/metadata/namespace"));
    let object = match namespace.object(kind, name).find()? {
        Some(object) => object,
        None if reference["optional"] == true => return Ok(Data::new()),
        None => bail!("{} {name:?} not found", kind.to_lowercase()),
    };
    let mut data = Data::new();
    for field in ["data", "binaryData"] {
        for (key, value) in object[field].as_object().into_iter().flatten() {
            let bytes = match (kind, field) {
                ("ConfigMap", "data") => String::deserialize(value)?.into_bytes(),
                _ => ByteString::deserialize(value)?.0,
            };
            data.insert(key.clone(), bytes);
        }
    }
    Ok(data)
}

/// The Pod field that a `fieldRef` selects.
pub(super) fn field(pod: &Json, reference: &Value) -> Result<String> {
    let path = reference["fieldPath"]
        .as_str()
        .context("only fieldRef is supported here")?;
    if matches!(path, "status.hostIP" | "status.podIP") {
        return Ok("127.0.0.1".into());
    }
    let (fields, key) = match path.split_once("['") {
        Some((fields, key)) => (fields, key.strip_suffix("']")),
        None => (path, None),
    };
    let value = fields
        .split('.')
        .chain(key)
        .fold(&pod.0, |value, step| &value[step]);
    Ok(match value {
        Value::Object(map) => {
            let lines: Vec<_> = map
                .iter()
                .map(|(key, value)| format!("{key}={value}"))
                .collect();
            lines.join("\n")
        }
        value => value.as_str().unwrap_or("").to_owned(),
    })
}

fn value_from(cluster: &Cluster, pod: &Json, source: &Value) -> Result<Option<String>> {
    let (kind, reference) = match (source.get("secretKeyRef"), source.get("configMapKeyRef")) {
        (Some(reference), _) => ("Secret", reference),
        (_, Some(reference)) => ("ConfigMap", reference),
        _ => return field(pod, &source["fieldRef"]).map(Some),
    };
    let key = reference["key"].as_str().unwrap_or("");
    match read(cluster, pod, kind, reference)?.get(key) {
        Some(value) => Ok(Some(lossy(value))),
        None if reference["optional"] == true => Ok(None),
        None => bail!("couldn't find key {key} in {kind} {}", reference["name"]),
    }
}

fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
