//! A Kubernetes object as JSON: for writing manifests and for reading what the server holds.

use std::fmt;
use std::ops::Deref;

use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::tools::repo_path;

/// A JSON document. It dereferences to [`Value`], so `object["spec"]["name"] == "demo"` works.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Json(pub Value);

/// Writing.
impl Json {
    /// Parses a stream of YAML documents.
    #[track_caller]
    pub fn from_yaml(text: &str) -> Vec<Self> {
        match serde_saphyr::from_multiple(text) {
            Ok(documents) => documents,
            Err(error) => panic!("invalid YAML: {error}"),
        }
    }

    /// Reads the manifests in a file of this repository.
    #[track_caller]
    pub fn from_file(path: &str) -> Vec<Self> {
        match std::fs::read_to_string(repo_path(path)) {
            Ok(text) => Self::from_yaml(&text),
            Err(error) => panic!("cannot read {path}: {error}"),
        }
    }

    /// A CustomResourceDefinition that accepts any fields.
    pub(crate) fn open_crd(group: &str, version: &str, kind: &str, plural: &str) -> Self {
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        Self(json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {
                "group": group,
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": plural},
                "versions": [{
                    "name": version, "served": true, "storage": true,
                    "subresources": {"status": {}},
                    "schema": {"openAPIV3Schema": schema},
                }],
            },
        }))
    }

    /// Merges `patch` in as a JSON merge patch does: objects combine, and `null` removes.
    pub fn with(mut self, patch: Value) -> Self {
        merge(&mut self.0, patch);
        self
    }

    /// Merges fields into `spec`.
    pub fn with_spec(self, fields: Value) -> Self {
        self.with(json!({"spec": fields}))
    }

    /// Sets an annotation.
    pub fn with_annotation(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"annotations": {key: value}}}))
    }

    /// Sets a label.
    pub fn with_label(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"labels": {key: value}}}))
    }

    /// Binds policies of the object's own namespace: `"a,b"`.
    pub fn with_policies(self, names: &str) -> Self {
        self.with_annotation("runwarden.io/policies", names)
    }
}

/// Reading. What is absent reads as empty.
impl Json {
    /// The string at a JSON pointer such as `/status/workspaceID`.
    pub fn text(&self, pointer: &str) -> &str {
        self.pointer(pointer).and_then(Value::as_str).unwrap_or("")
    }

    /// The elements of the array at a JSON pointer.
    pub fn items(&self, pointer: &str) -> Vec<Self> {
        let items = self.pointer(pointer).and_then(Value::as_array);
        items.into_iter().flatten().cloned().map(Self).collect()
    }

    /// `metadata.name`.
    pub fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    /// The value of an annotation.
    pub fn annotation(&self, key: &str) -> &str {
        self["metadata"]["annotations"][key].as_str().unwrap_or("")
    }

    /// `metadata.finalizers`.
    pub fn finalizers(&self) -> Vec<&str> {
        let finalizers = self["metadata"]["finalizers"].as_array().into_iter();
        finalizers.flatten().filter_map(Value::as_str).collect()
    }

    /// The decoded value of one key of a Secret.
    pub fn secret(&self, key: &str) -> Option<String> {
        let ByteString(bytes) = ByteString::deserialize(self["data"].get(key)?).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// The status condition of this type.
    pub fn condition(&self, kind: &str) -> Self {
        let mut conditions = self.items("/status/conditions").into_iter();
        conditions
            .find(|found| found["type"] == kind)
            .unwrap_or_default()
    }

    /// Whether a condition is `True`, and not left over from an earlier generation.
    pub fn is(&self, kind: &str) -> bool {
        let condition = self.condition(kind);
        let generation = &condition["observedGeneration"];
        condition["status"] == "True"
            && (generation.is_null() || *generation == self["metadata"]["generation"])
    }

    /// The reason of a condition.
    pub fn reason(&self, kind: &str) -> String {
        self.condition(kind).text("/reason").to_owned()
    }

    /// The message of a condition.
    pub fn message(&self, kind: &str) -> String {
        self.condition(kind).text("/message").to_owned()
    }
}

impl Deref for Json {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl From<Value> for Json {
    fn from(value: Value) -> Self {
        Self(value)
    }
}

/// Indented, without the server's field bookkeeping.
impl fmt::Display for Json {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut shown = self.0.clone();
        if let Some(Value::Object(metadata)) = shown.get_mut("metadata") {
            metadata.remove("managedFields");
        }
        write!(formatter, "{shown:#}")
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

fn merge(target: &mut Value, patch: Value) {
    let (Value::Object(fields), Value::Object(changes)) = (&mut *target, &patch) else {
        *target = patch;
        return;
    };
    for (key, change) in changes {
        if change.is_null() {
            fields.remove(key);
        } else {
            merge(fields.entry(key).or_insert(Value::Null), change.clone());
        }
    }
}
