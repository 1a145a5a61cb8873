//! A policy's ConfigMap as a YAML file: written by `policy pack`, and read back by other commands.

use std::collections::BTreeMap;
use std::fmt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{CANDIDATE, LABEL, Role, Source};
use crate::files::yaml;
use crate::size::Size;

/// The API server's limit on the total size of a ConfigMap's keys and values.
pub const MAX_CONTENTS: Size = Size::mib(1);
/// The API server's limit on annotations, where client-side `kubectl apply` stores a copy of the
/// manifest.
pub const MAX_ANNOTATIONS: Size = Size::kib(256);
/// The annotation that holds that copy.
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// How a ConfigMap can be applied to a cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    /// With plain `kubectl apply`.
    ClientSide,
    /// With `kubectl apply --server-side`.
    ServerSide,
    /// The ConfigMap exceeds the API server's limit.
    TooLarge,
}

/// Other kinds may share a file with policies, so `data` can hold anything until `kind` is known.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Document {
    api_version: String,
    kind: String,
    metadata: Metadata,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    data: BTreeMap<String, Value>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    binary_data: BTreeMap<String, String>,
    /// `kubectl get -o yaml` wraps several objects in a `List`.
    #[serde(skip_serializing)]
    items: Vec<Document>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Metadata {
    name: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    namespace: String,
    labels: BTreeMap<String, String>,
    /// Those of other kinds need not be text.
    #[serde(skip_serializing)]
    annotations: Option<BTreeMap<String, Value>>,
}

/// The policies and candidates in a manifest, in order. `file` is only for messages.
pub fn parse(file: impl fmt::Display, bytes: &[u8]) -> Result<Vec<(Source, Role)>, yaml::Error> {
    let documents: Vec<Document> = yaml::documents(&file, bytes)?;
    let objects = documents.iter().flat_map(|d| d.items.iter().chain([d]));
    let sources = objects.filter(|it| it.is_policy()).map(|policy| {
        let source = match policy.metadata.name.as_str() {
            "" => Err("a ConfigMap has no `metadata.name`".to_owned()),
            name => (policy.to_source().and_then(|it| Ok((it, policy.role()?))))
                .map_err(|why| format!("ConfigMap {name}: {why}")),
        };
        source.map_err(|message| yaml::Error::new(&file, message))
    });
    sources.collect()
}

/// The manifest of `source`'s ConfigMap. With an empty namespace, kubectl chooses one.
pub fn render(source: &Source, role: &Role) -> Result<String, serde_saphyr::SerializeError> {
    let mut document = Document::from(source);
    if *role == Role::Candidate {
        (document.metadata.labels).insert(LABEL.into(), CANDIDATE.into());
    }
    // Folding a long line would put spaces into the base64.
    let options = serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX };
    serde_saphyr::to_string_with_options(&document, options)
}

/// The bytes that count towards [`MAX_CONTENTS`].
pub fn contents(source: &Source) -> Size {
    Size(source.entries().map(|(k, v)| k.len() + v.len()).sum())
}

/// How `source`'s ConfigMap can be applied.
pub fn fit(source: &Source) -> Fit {
    // Room for what kubectl adds to its copy, and for the annotations of deployment tools.
    const SLACK: usize = 1024;
    let copy = serde_json::to_vec(&Document::from(source)).map_or(usize::MAX, |json| json.len());
    if contents(source) > MAX_CONTENTS {
        Fit::TooLarge
    } else if copy > MAX_ANNOTATIONS.bytes() - LAST_APPLIED.len() - SLACK {
        Fit::ServerSide
    } else {
        Fit::ClientSide
    }
}

impl Document {
    fn is_policy(&self) -> bool {
        let label = self.metadata.labels.get(LABEL);
        self.kind == "ConfigMap" && label.is_some_and(|value| value == "true" || value == CANDIDATE)
    }

    fn role(&self) -> Result<Role, String> {
        let annotations = self.metadata.annotations.iter().flatten();
        let texts = annotations.map(|(key, value)| match value {
            Value::Object(_) => Err(format!(
                "the annotation {key} must be text; write `{key}: |`"
            )),
            _ => Ok((key.clone(), value.as_str().unwrap_or_default().to_owned())),
        });
        let annotations = texts.collect::<Result<_, _>>()?;
        Role::of(&self.metadata.labels, &annotations).map_err(|error| error.to_string())
    }

    fn to_source(&self) -> Result<Source, String> {
        let text = self.data.iter().map(|(key, value)| match value {
            Value::String(text) => Ok((key.clone(), text.clone())),
            _ => Err(format!("`{key}` must be text; write `{key}: |`")),
        });
        let binary = self.binary_data.iter().map(|(key, value)| {
            let bytes = BASE64_STANDARD.decode(value.replace(['\r', '\n'], ""));
            let bytes = bytes.map_err(|error| format!("`{key}` is not base64: {error}"))?;
            Ok((key.clone(), bytes))
        });
        Ok(Source {
            namespace: self.metadata.namespace.clone(),
            name: self.metadata.name.clone(),
            data: text.collect::<Result<_, String>>()?,
            binary_data: binary.collect::<Result<_, String>>()?,
        })
    }
}

impl From<&Source> for Document {
    fn from(source: &Source) -> Self {
        let text = |(key, text): (&String, &String)| (key.clone(), text.as_str().into());
        let binary = |(key, bytes): (&String, _)| (key.clone(), BASE64_STANDARD.encode(bytes));
        Self {
            api_version: "v1".into(),
            kind: "ConfigMap".into(),
            metadata: Metadata {
                name: source.name.clone(),
                namespace: source.namespace.clone(),
                labels: [(LABEL.into(), "true".into())].into(),
                annotations: None,
            },
            data: source.data.iter().map(text).collect(),
            binary_data: source.binary_data.iter().map(binary).collect(),
            items: Vec::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::{CONFIG_KEY, MODULE_KEY};

    fn source(module: Size) -> Source {
        Source {
            namespace: String::new(),
            name: "on".into(),
            data: [(CONFIG_KEY.into(), "  # why\n  steps: [retry]\n".into())].into(),
            binary_data: [(MODULE_KEY.into(), vec![0xfb; module.bytes()])].into(),
        }
    }

    #[test]
    fn a_manifest_reads_back_from_among_other_objects() {
        let source = source(Size::kib(8));
        let manifest = render(&source, &Role::Candidate).unwrap();
        assert!(manifest.contains("policy.yaml: |"), "{manifest}");
        let others = "kind: Secret\n---\nkind: ConfigMap\ndata: {a: b}\n---\n";
        let file = format!("{others}{manifest}");
        assert_eq!(
            parse("f", file.as_bytes()).unwrap(),
            [(source, Role::Candidate)]
        );
    }

    #[test]
    fn the_size_decides_how_it_can_be_applied() {
        let fits = [190, 192, 1023, 1024].map(|kib| fit(&source(Size::kib(kib))));
        let [client, server] = [Fit::ClientSide, Fit::ServerSide];
        assert_eq!(fits, [client, server, server, Fit::TooLarge]);
    }
}
