//! Turns other operators' objects into Stacks that point at the same state. It does no I/O.
//!
//! Every field is either carried over or reported, including fields that this code does not know.

mod draft;
mod field;
#[cfg(test)]
mod fuzz;
mod galleybytes;
mod kind;
mod note;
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
use kind::{OLD_TERRAFORM, PULUMI_PROGRAM, PULUMI_STACK, TERRAFORM, kind};
pub use note::{Note, Weight};

/// How the labels and annotations begin that mark an object as belonging to a deployment tool.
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

/// The result of importing one object.
#[derive(Debug)]
pub struct Imported {
    /// Its kind and name, as in `Terraform default/network`.
    pub origin: String,
    /// The Stack; `None` if a note is [`Weight::Unsupported`].
    pub stack: Option<Manifest>,
    /// What the user should know, the most serious first.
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
    let programs = pulumi::programs(&objects);
    let import = |object: &&Value| match kind(object) {
        PULUMI_STACK => Some(convert(object, |spec, draft| {
            pulumi::read(spec, draft, &programs);
        })),
        TERRAFORM | OLD_TERRAFORM => Some(convert(object, galleybytes::read)),
        _ => None,
    };
    objects.iter().filter_map(import).collect()
}

/// The kinds of the objects that [`import`] skips. Showing them reveals a misspelt kind.
pub fn other_kinds(documents: &[Value]) -> BTreeSet<&str> {
    let known = [PULUMI_STACK, PULUMI_PROGRAM, TERRAFORM, OLD_TERRAFORM];
    let kinds = objects(documents).into_iter().map(kind);
    let others = kinds.filter(|kind| !known.contains(kind));
    BTreeSet::from_iter(others.map(|(_, kind)| if kind.is_empty() { "(no kind)" } else { kind }))
}

/// Whether a label or an annotation would make a deployment tool prune a Stack that it did not make.
pub fn is_tracking(key: &str) -> bool {
    TRACKING.iter().any(|prefix| key.starts_with(prefix))
}

fn objects(documents: &[Value]) -> Vec<&Value> {
    let objects = documents.iter().flat_map(|it| match &it["items"] {
        Value::Array(items) => items.as_slice(),
        _ => std::slice::from_ref(it),
    });
    objects.collect()
}

fn convert(object: &Value, read: impl FnOnce(&Field, &mut Draft)) -> Imported {
    let ledger = Ledger::default();
    let root = Field::root(object, &ledger);
    root.ignore(&["apiVersion", "kind", "status"]);
    let metadata = metadata(&root.get("metadata"));
    let mut draft = Draft {
        name: metadata.name.clone(),
        namespace: metadata.namespace.clone(),
        spec: StackSpec::default(),
    };
    let spec = root.get("spec");
    read(&spec, &mut draft);
    root.report_leftovers();

    let mut new = draft.finish();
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
    let origin = match &metadata.namespace {
        Some(namespace) => format!("{} {namespace}/{}", kind(object).1, metadata.name),
        None => format!("{} {}", kind(object).1, metadata.name),
    };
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
        "deletionGracePeriodSeconds",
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
    metadata.get("deletionTimestamp").leave(
        Weight::Check,
        "the old object is being deleted, and the Stack would create again what that destroys",
    );
    let carried = |name| {
        let mut kept = BTreeMap::new();
        for (key, field) in metadata.get(name).entries() {
            if key == "kubectl.kubernetes.io/last-applied-configuration" {
                field.take();
            } else if is_tracking(key) {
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
        labels: carried("labels"),
        annotations: carried("annotations"),
    }
}
