//! What the tests against HashiCorp's operator share.

use runwarden_tests::operator::crds;
use runwarden_tests::prelude::*;
use runwarden_tests::upstream;
use serde_json::Value;

/// The manifests in HashiCorp's example files that have this kind.
pub fn examples_of(kind: &str) -> Result<Vec<Json>> {
    let mut examples = Vec::new();
    for file in std::fs::read_dir(upstream::source("docs/examples"))? {
        let text = std::fs::read_to_string(file?.path())?;
        if text.lines().any(|line| line == format!("kind: {kind}")) {
            examples.extend(Json::from_yaml(&text));
        }
    }
    Ok(examples)
}

/// Creates the organization that an example names, and the Secret that it reads its token from.
pub fn provide_token(world: &World, example: &Json) {
    let token = (world.hcp).work_in_new_organization(example.text("/spec/organization"));
    let source = Json(example["spec"]["token"]["secretKeyRef"].clone());
    world.apply(secret(
        source.text("/name"),
        &[(source.text("/key"), &token)],
    ));
}

/// Waits until HashiCorp's operator has carried out the current spec.
#[track_caller]
pub fn wait_reconciled_by_upstream(object: &Object) -> Json {
    object.wait_for("is reconciled", |seen| {
        seen["status"]["observedGeneration"] == seen["metadata"]["generation"]
    })
}

/// Compares the CRD of this plural with that of HashiCorp's operator.
pub fn assert_superset_of_upstreams(plural: &str) -> Result<()> {
    fn compare(path: &str, theirs: &Value, ours: &Value) {
        let sorted = |list: &Value| {
            let mut list = list.as_array().cloned().unwrap_or_default();
            list.sort_by_key(Value::to_string);
            list
        };
        assert_eq!(theirs["type"], ours["type"], "{path}");
        // A field that keeps whatever it is given accepts all that theirs does.
        let is_open = ours["x-kubernetes-preserve-unknown-fields"] == true;
        let theirs = if is_open { ours } else { theirs };
        assert!(
            sorted(&ours["required"])
                .iter()
                .all(|name| sorted(&theirs["required"]).contains(name)),
            "{path}"
        );
        if path.starts_with(".spec") {
            for key in ["default", "pattern", "minLength", "minItems"] {
                assert_eq!(theirs[key], ours[key], "{key} of {path}");
            }
            for key in ["enum", "required"] {
                assert_eq!(sorted(&theirs[key]), sorted(&ours[key]), "{key} of {path}");
            }
        }
        for (name, property) in theirs["properties"].as_object().into_iter().flatten() {
            compare(
                &format!("{path}.{name}"),
                property,
                &ours["properties"][name],
            );
        }
        if theirs["items"].is_object() {
            compare(&format!("{path}[]"), &theirs["items"], &ours["items"]);
        }
    }
    let file = upstream::source(format!("config/crd/bases/app.terraform.io_{plural}.yaml"));
    let theirs = Json::from_yaml(&std::fs::read_to_string(file)?).remove(0);
    let ours = crds()
        .into_iter()
        .find(|crd| crd.name() == theirs.name())
        .unwrap();
    for part in ["spec", "status"] {
        let pointer = format!("/spec/versions/0/schema/openAPIV3Schema/properties/{part}");
        compare(
            &format!(".{part}"),
            theirs.pointer(&pointer).unwrap(),
            ours.pointer(&pointer).unwrap(),
        );
    }
    Ok(())
}
