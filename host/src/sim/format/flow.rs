//! Values on one line, in YAML's flow style.

use serde::Serialize;
use serde_json::{Value, json};

/// An event as an item of a timeline, without the leading dash.
pub(super) fn item(event: &impl Serialize) -> String {
    match json!(event) {
        Value::Object(event) => (event.iter())
            .map(|(name, value)| format!("{name}: {}", flow(&pruned(value))))
            .collect(),
        word => flow(&word),
    }
}

/// A value on one line. JSON is YAML too, so whatever is not a plain word is written as JSON.
pub(super) fn flow(value: &Value) -> String {
    match value {
        Value::Object(entries) => {
            let pair =
                |(key, value): (&String, _)| format!("{}: {}", flow(&json!(key)), flow(value));
            let pairs: Vec<_> = entries.iter().map(pair).collect();
            format!("{{{}}}", pairs.join(", "))
        }
        Value::Array(items) => {
            let items: Vec<_> = items.iter().map(flow).collect();
            format!("[{}]", items.join(", "))
        }
        Value::String(text) if is_plain(text) => text.clone(),
        other => other.to_string(),
    }
}

fn is_plain(text: &str) -> bool {
    let safe = |c: char| c.is_ascii_alphanumeric() || " -_./".contains(c);
    let reads_back = || serde_saphyr::from_str::<Value>(text).is_ok_and(|read| read == text);
    text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.chars().all(safe) && reads_back()
}

/// A struct without the keys that it leaves unset.
pub(super) fn pruned(value: &impl Serialize) -> Value {
    let mut value = json!(value);
    if let Value::Object(entries) = &mut value {
        // For these keys, an empty list differs from an absent one.
        let matters = |key: &str| ["plan", "runs"].contains(&key);
        entries.retain(|key, value| !is_blank(value) || matters(key) && !value.is_null());
        let lists = entries.values_mut().filter_map(Value::as_array_mut);
        lists.flatten().for_each(|item| *item = pruned(item));
    }
    value
}

pub(super) fn is_blank(value: &Value) -> bool {
    value.is_null() || *value == json!({}) || *value == json!([])
}
