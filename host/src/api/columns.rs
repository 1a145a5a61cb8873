//! The columns that `kubectl get` shows for an object's conditions.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition, CustomResourceDefinition,
};

/// The CRD with these columns after its own.
pub fn with_health_columns(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    let ready = |field: &str| format!(".status.conditions[?(@.type==\"Ready\")].{field}");
    let columns = [
        ("Ready", "string", ready("status"), None),
        ("Reason", "string", ready("reason"), None),
        ("Age", "date", ".metadata.creationTimestamp".into(), None),
        ("Message", "string", ready("message"), Some(1)),
    ];
    let columns =
        columns.map(
            |(name, type_, json_path, priority)| CustomResourceColumnDefinition {
                name: name.to_owned(),
                type_: type_.to_owned(),
                json_path,
                priority,
                ..CustomResourceColumnDefinition::default()
            },
        );
    for version in &mut crd.spec.versions {
        let own = version.additional_printer_columns.get_or_insert_default();
        own.extend(columns.clone());
    }
    crd
}
