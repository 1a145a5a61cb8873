//! Writes a change in Terraform's shape, for plans that Terraform did not make.

use runwarden_sdk::{Change, ChangeAction, ChangeDetail, Values};
use serde_json::{Value, json};

use super::markers;
use crate::lifecycle::redact::quoted;

/// The entry of `resource_changes` for a change whose values hold markers.
pub fn resource_change(change: &Change) -> Value {
    let (actions, existed, remains): (&[&str], _, _) = match change.action {
        ChangeAction::Create => (&["create"], false, true),
        ChangeAction::Update => (&["update"], true, true),
        ChangeAction::Replace => (&["delete", "create"], true, true),
        ChangeAction::Delete => (&["delete"], true, false),
        ChangeAction::Forget => (&["forget"], true, false),
        ChangeAction::Import => (&["no-op"], true, true),
        _ => (&["unknown"], true, true),
    };
    let side = |values: &Option<Values>, exists: bool| {
        let empty = if exists { json!({}) } else { Value::Null };
        let mut value = values.as_ref().map_or(empty, Values::json);
        let [sensitive, unknown] = markers::remove(&mut value);
        (value, sensitive, unknown)
    };
    let (before, before_sensitive, _) = side(&change.before, existed);
    let (after, after_sensitive, after_unknown) = side(&change.after, remains);
    let mut entry = names(&change.address, &change.r#type);
    entry["change"] = json!({
        "actions": actions,
        "before": before,
        "after": after,
        "after_unknown": if after_unknown == false { json!({}) } else { after_unknown },
        "before_sensitive": before_sensitive,
        "after_sensitive": after_sensitive,
    });
    if change.action == ChangeAction::Import || change.detail == Some(ChangeDetail::ImportFirst) {
        entry["change"]["importing"] = json!({});
    }
    entry
}

/// The fields that name a resource.
fn names(address: &str, r#type: &str) -> Value {
    let mut entry = json!({"address": address, "mode": "managed", "type": r#type});
    if let Some((_, name)) = address
        .rsplit_once("::")
        .filter(|_| address.starts_with("urn:"))
    {
        entry["name"] = name.into();
    } else if let Some((module, instance)) = address.rsplit_once(&format!("{}.", r#type)) {
        let (name, key) = instance.split_once('[').unwrap_or((instance, ""));
        entry["name"] = name.into();
        let number = key.trim_end_matches(']').parse::<u64>().ok();
        if let Some(index) =
            (quoted(key).pop().map(|(_, key)| json!(key))).or(number.map(Into::into))
        {
            entry["index"] = index;
        }
        if let Some(module) = module.strip_suffix('.') {
            entry["module_address"] = module.into();
        }
    }
    entry
}
