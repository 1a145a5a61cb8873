//! Validation rules that let `kubectl apply` refuse a spec that could never work.
//!
//! HashiCorp's CRDs stored such specs. Each rule therefore lets through what was already wrong, so
//! that those objects can still be edited, finalized and deleted.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps, ValidationRule,
};

/// The fields to check, such as `spec.project`; a CEL expression that must hold; and the message.
pub type Rule = (&'static [&'static str], &'static str, &'static str);

/// The rule for a [`Reference`](super::hcp::Reference).
pub const ONE_REFERENCE: (&str, &str) = (
    "has(self.id) != has(self.name)",
    "give exactly one of id and name",
);

/// The CRD with these rules added.
pub fn with_rules(mut crd: CustomResourceDefinition, rules: &[Rule]) -> CustomResourceDefinition {
    for &(paths, rule, message) in rules {
        for path in paths {
            if let Some(schema) = field(&mut crd, path) {
                let attached = schema.x_kubernetes_validations.get_or_insert_default();
                attached.push(lenient(rule, message));
            }
        }
    }
    crd
}

/// The schema of a field, such as `spec.project`. Each CRD has one version.
pub fn field<'a>(
    crd: &'a mut CustomResourceDefinition,
    path: &str,
) -> Option<&'a mut JSONSchemaProps> {
    let schema = crd.spec.versions.first_mut()?.schema.as_mut()?;
    (path.split('.')).try_fold(schema.open_api_v3_schema.as_mut()?, property)
}

fn property<'a>(schema: &'a mut JSONSchemaProps, name: &str) -> Option<&'a mut JSONSchemaProps> {
    schema.properties.as_mut()?.get_mut(name)
}

fn lenient(rule: &str, message: &str) -> ValidationRule {
    // Going through a list twice would cost too much, so only an unchanged list is excused.
    let excused = if rule.starts_with("self.all(") {
        "self == oldSelf.value()".to_owned()
    } else {
        format!("!({})", rule.replace("self", "oldSelf.value()"))
    };
    ValidationRule {
        rule: format!("({rule}) || oldSelf.hasValue() && {excused}"),
        message: Some(message.to_owned()),
        optional_old_self: Some(true),
        ..ValidationRule::default()
    }
}
