//! Masks the pieces of a plan. A field is searched for secrets unless it is known to hold a name.

use serde_json::Value;

use super::document::Piece;
use super::secrets::Secrets;
use crate::lifecycle::redact::REDACTED;

/// The fields whose text comes from the engine, or from a name in the code. They stay, so that a
/// rule still matches whatever a Secret holds.
const NAMES: &[&str] = &[
    "action_reason",
    "actions",
    "alias",
    "full_name",
    "kind",
    "mode",
    "name",
    "provider_config_key",
    "provider_name",
    "status",
    "type",
    "version_constraint",
];
const ADDRESSES: &[&str] = &[
    "address",
    "depends_on",
    "module",
    "module_address",
    "previous_address",
    "to_display",
];

/// Masks any piece but the variables and the configuration.
pub fn piece(piece: Piece, json: &mut Value, secrets: &Secrets) {
    match piece {
        Piece::Change | Piece::OtherChange => {
            if let Some(change) = json.get_mut("change") {
                difference(change, true, secrets);
            }
            other_fields(json, &["change"], secrets);
            // A Pulumi program computes its resources' names, so one can hold a secret.
            let urn = json["address"].as_str().filter(|it| it.starts_with("urn:"));
            if let Some((_, name)) = urn.and_then(|urn| urn.rsplit_once("::")) {
                json["name"] = name.into();
            }
        }
        Piece::OutputChange => difference(json, false, secrets),
        Piece::Resource => {
            let fields = ["values", "sensitive_values", ""];
            marked(json, fields, true, secrets);
            other_fields(json, &fields, secrets);
        }
        Piece::Invocation => {
            let fields = ["config_values", "config_sensitive", "config_unknown"];
            marked(json, fields, true, secrets);
            other_fields(json, &fields, secrets);
        }
        Piece::Output => output(json, secrets),
        Piece::Check => check(json, secrets),
        Piece::Address => secrets.mask_address(json),
        Piece::Fixed => {}
        Piece::Variables | Piece::Configuration | Piece::Other => secrets.blank(json),
    }
}

/// Masks each field of an object that is not in `done`.
pub fn other_fields(json: &mut Value, done: &[&str], secrets: &Secrets) {
    let Some(fields) = json.as_object_mut() else {
        return secrets.blank(json);
    };
    for (name, value) in fields {
        match name.as_str() {
            name if done.contains(&name) || NAMES.contains(&name) => {}
            name if ADDRESSES.contains(&name) => secrets.mask_address(value),
            _ => secrets.blank(value),
        }
    }
}

fn difference(change: &mut Value, of_resource: bool, secrets: &Secrets) {
    let before = ["before", "before_sensitive", ""];
    let after = ["after", "after_sensitive", "after_unknown"];
    marked(change, before, of_resource, secrets);
    marked(change, after, of_resource, secrets);
    // It is HCL for an imported resource, with that resource's values and none of their marks.
    if let Some(generated) = change.get_mut("generated_config") {
        *generated = REDACTED.into();
    }
    other_fields(change, [before, after].as_flattened(), secrets);
}

/// Masks the value in one field, given the fields that have its sensitive and its unknown marks.
fn marked(json: &mut Value, names: [&str; 3], of_resource: bool, secrets: &Secrets) {
    let Some(fields) = json.as_object_mut() else {
        return;
    };
    let mut taken = names.map(|name| fields.get_mut(name).map(Value::take).unwrap_or_default());
    let [value, marks, unknown] = &mut taken;
    if of_resource {
        secrets.mask_attributes(value, marks, unknown);
    } else {
        secrets.mask(value, marks, unknown);
    }
    let changed = names.into_iter().zip(taken).filter(|(_, it)| !it.is_null());
    fields.extend(changed.map(|(name, value)| (name.to_owned(), value)));
}

fn output(json: &mut Value, secrets: &Secrets) {
    let mut marks = Value::from(json["sensitive"] == true);
    if let Some(value) = json.get_mut("value") {
        secrets.mask(value, &mut marks, &mut Value::Null);
    }
    // An object's type lists its keys.
    if let Some(r#type) = json.get_mut("type").filter(|it| it.is_array()) {
        if marks == false {
            secrets.blank(r#type);
        } else {
            *r#type = "dynamic".into();
        }
    }
    other_fields(json, &["value"], secrets);
}

/// A check's messages are left out, because the code can put any value into them.
fn check(json: &mut Value, secrets: &Secrets) {
    if let Some(fields) = json.as_object_mut() {
        fields.remove("problems");
    }
    if let Some(address) = json.get_mut("address") {
        other_fields(address, &[], secrets);
    }
    let instances = json.get_mut("instances").and_then(Value::as_array_mut);
    (instances.into_iter().flatten()).for_each(|instance| check(instance, secrets));
    other_fields(json, &["address", "instances"], secrets);
}
