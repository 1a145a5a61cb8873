//! Turns other operators' objects into Stacks that point at the same state. It is pure.
//!
//! Every field is either taken or reported, so one that we have never heard of is reported too.

mod draft;
mod field;
mod galleybytes;
mod pulumi;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use reqwest::Url;
use serde::Serialize;
use serde_json::Value;

use crate::api::stack::{self, ApplyMethod, StackSpec};
use draft::Draft;
use field::{Field, Ledger};

const PULUMI_STACK: (&str, &str) = ("pulumi.com", "Stack");
const PULUMI_PROGRAM: (&str, &str) = ("pulumi.com", "Program");
const TERRAFORM: (&str, &str) = ("tf.galleybytes.com", "Terraform");
const OLD_TERRAFORM: (&str, &str) = ("tf.isaaguilar.com", "Terraform");

/// Labels and annotations by which a tool owns an object. On a copy that it did not make, they
/// would have it prune the copy.
const TRACKING: [&str; 8] = [
    "app.kubernetes.io/instance",
    "app.kubernetes.io/managed-by",
    "applyset.kubernetes.io/",
    "argocd.argoproj.io/instance",
    "argocd.argoproj.io/tracking-id",
    "helm.toolkit.fluxcd.io/name",
    "kustomize.toolkit.fluxcd.io/name",
    "meta.helm.sh/",
];

/// What came of one object.
#[derive(Debug)]
pub struct Imported {
    /// Its kind and name, as in `Terraform default/network`.
    pub origin: String,
    /// The Stack; `None` if a note is [`Weight::Unsupported`].
    pub stack: Option<Manifest>,
    /// What the user should know, the gravest first.
    pub notes: Vec<Note>,
}

/// A Stack as a user would write it.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    api_version: &'static str,
    kind: &'static str,
    metadata: Metadata,
    spec: StackSpec,
}

/// Something that did not carry over as it was. It quotes no value, which might be secret.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Note {
    /// How much it matters.
    pub weight: Weight,
    /// The field of the old object.
    pub field: String,
    /// What became of it, and what to do.
    pub text: String,
}

/// How much a note matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    /// No Stack can be made.
    Unsupported,
    /// The Stack may plan what the old object would not have, so a person approves its plans.
    Check,
    /// The Stack needs something before it can run.
    ToDo,
    /// Plans are as they were.
    Note,
}

#[derive(Debug, Serialize)]
struct Metadata {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    labels: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    annotations: BTreeMap<String, String>,
}

/// Imports each Pulumi `Stack` and GalleyBytes `Terraform`, also from within a `List`.
pub fn import(documents: &[Value]) -> Vec<Imported> {
    let objects = objects(documents);
    let import = |object: &&Value| match kind(object) {
        PULUMI_STACK => Some(convert(object, |spec, draft| {
            pulumi::read(spec, draft, &objects);
        })),
        TERRAFORM | OLD_TERRAFORM => Some(convert(object, galleybytes::read)),
        _ => None,
    };
    objects.iter().filter_map(import).collect()
}

/// The kinds of the objects that [`import`] passes over, so that a misspelt one is seen.
pub fn other_kinds(documents: &[Value]) -> BTreeSet<&str> {
    let known = [PULUMI_STACK, PULUMI_PROGRAM, TERRAFORM, OLD_TERRAFORM];
    let others = objects(documents)
        .into_iter()
        .map(kind)
        .filter(|kind| !known.contains(kind));
    others
        .map(|(_, kind)| if kind.is_empty() { "(no kind)" } else { kind })
        .collect()
}

impl std::fmt::Display for Note {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let weight = match self.weight {
            Weight::Unsupported => "unsupported",
            Weight::Check => "check",
            Weight::ToDo => "to do",
            Weight::Note => "note",
        };
        write!(f, "{weight}: {}: {}", self.field, self.text)
    }
}

fn objects(documents: &[Value]) -> Vec<&Value> {
    let objects = documents
        .iter()
        .flat_map(|document| match &document["items"] {
            Value::Array(items) => items.as_slice(),
            _ => std::slice::from_ref(document),
        });
    objects.collect()
}

/// An object's API group and kind.
fn kind(object: &Value) -> (&str, &str) {
    let [version, kind] =
        ["apiVersion", "kind"].map(|key| object[key].as_str().unwrap_or_default());
    (version.split('/').next().unwrap_or_default(), kind)
}

fn convert(object: &Value, read: impl FnOnce(&Field, &mut Draft)) -> Imported {
    let ledger = Ledger::default();
    let root = Field::root(object, &ledger);
    root.ignore(&["apiVersion", "kind", "status"]);
    let metadata = metadata(&root.get("metadata"));
    let mut draft = Draft::new(&metadata.name, metadata.namespace.as_deref());
    let spec = root.get("spec");
    read(&spec, &mut draft);
    root.report_leftovers();

    let mut new = draft.spec;
    if !ledger.has(Weight::Unsupported)
        && let Err(why) = stack::validate(&new)
    {
        spec.note(Weight::Unsupported, format!("in the new Stack, {why}"));
    }
    let has_password = |url: Url| url.password().is_some();
    if (new.source.git.iter()).any(|git| Url::parse(&git.url).is_ok_and(has_password)) {
        spec.note(
            Weight::ToDo,
            "move the password in source.git.url to a Secret, and name that in source.git.token",
        );
    }
    if ledger.has(Weight::Check) && new.apply_method == ApplyMethod::Auto {
        new.apply_method = ApplyMethod::Manual;
        spec.note(
            Weight::Note,
            "applyMethod is manual because of the checks above; once the first plan is as you expect, set it to auto",
        );
    }
    let namespace = metadata
        .namespace
        .iter()
        .map(|namespace| format!("{namespace}/"));
    let origin = format!(
        "{} {}{}",
        kind(object).1,
        String::from_iter(namespace),
        metadata.name
    );
    let manifest = Manifest {
        api_version: "runwarden.io/v1alpha1",
        kind: "Stack",
        metadata,
        spec: new,
    };
    Imported {
        origin,
        stack: (!ledger.has(Weight::Unsupported)).then_some(manifest),
        notes: ledger.into_notes(),
    }
}

fn metadata(metadata: &Field) -> Metadata {
    metadata.ignore(&[
        "creationTimestamp",
        "finalizers",
        "generation",
        "managedFields",
        "resourceVersion",
        "selfLink",
        "uid",
    ]);
    metadata
        .get("ownerReferences")
        .leave(Weight::Note, "the Stack has no owner");
    metadata.ignore(&["deletionGracePeriodSeconds"]);
    metadata.get("deletionTimestamp").leave(
        Weight::Check,
        "the old object is being deleted, and the Stack would create again what that destroys",
    );
    let marks = |name| {
        let mut kept = BTreeMap::new();
        for (key, field) in metadata.get(name).entries() {
            if key == "kubectl.kubernetes.io/last-applied-configuration" {
                field.take();
            } else if TRACKING.iter().any(|prefix| key.starts_with(prefix)) {
                field.leave(
                    Weight::Note,
                    "left out, so that no tool prunes a Stack it did not make",
                );
            } else {
                kept.extend(field.parse().map(|value| (key.to_owned(), value)));
            }
        }
        kept
    };
    Metadata {
        name: metadata.get("name").required().unwrap_or_default(),
        namespace: metadata.get("namespace").text(),
        labels: marks("labels"),
        annotations: marks("annotations"),
    }
}
