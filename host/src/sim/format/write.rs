//! Writes tests as a person would: short, with each event and each group of facts on one line.

use runwarden_sdk::{Answer, Input};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Facts, Scenario};

/// How long a map of facts may be before each of its keys gets a line.
const WIDTH: usize = 80;

/// A test file that holds this scenario.
pub fn scenario(scenario: &Scenario) -> String {
    let mut text = heading("scenarios", &scenario.name.text, scenario.settings.as_ref());
    entry(&mut text, 4, "given", &pruned(&scenario.given));
    let outcomes = scenario
        .outcomes
        .iter()
        .map(|outcome| flow(&pruned(outcome)));
    list(&mut text, "outcomes", outcomes);
    list(&mut text, "timeline", scenario.timeline.iter().map(item));
    entry(&mut text, 4, "settle", &json!(scenario.settle));
    entry(&mut text, 4, "expect", &pruned(&scenario.expect));
    text
}

/// A test file with the case that `input`, settings included, is answered so.
pub fn case(name: &str, input: &Input, answer: &Answer) -> String {
    let mut text = heading("cases", name, Some(&input.settings));
    entry(&mut text, 4, "step", &json!(input.step));
    entry(&mut text, 4, "given", &Facts::of(input).0.into());
    entry(&mut text, 4, "expect", &json!(answer));
    text
}

/// An event as it follows the dash.
pub(super) fn item(event: &impl Serialize) -> String {
    match json!(event) {
        Value::Object(event) => (event.iter())
            .map(|(name, value)| format!("{name}: {}", flow(&pruned(value))))
            .collect(),
        word => flow(&word),
    }
}

fn heading(sort: &str, name: &str, settings: Option<&Value>) -> String {
    let mut text = format!("{sort}:\n  - name: {}\n", flow(&name.into()));
    entry(&mut text, 4, "settings", settings.unwrap_or(&Value::Null));
    text
}

fn list(text: &mut String, key: &str, items: impl ExactSizeIterator<Item = String>) {
    if items.len() > 0 {
        *text += &format!("    {key}:\n");
    }
    items.for_each(|item| *text += &format!("      - {item}\n"));
}

fn entry(text: &mut String, indent: usize, key: &str, value: &Value) {
    if !is_blank(value) {
        nested(text, indent, key, value);
    }
}

fn nested(text: &mut String, indent: usize, key: &str, value: &Value) {
    let (line, key) = (flow(value), flow(&key.into()));
    *text += &format!("{:indent$}{key}:", "");
    match value {
        Value::Object(entries) if line.len() > WIDTH => {
            text.push('\n');
            (entries.iter()).for_each(|(key, value)| nested(text, indent + 2, key, value));
        }
        Value::Array(items) if line.len() > WIDTH => {
            text.push('\n');
            (items.iter()).for_each(|item| *text += &format!("{:indent$}  - {}\n", "", flow(item)));
        }
        _ => *text += &format!(" {line}\n"),
    }
}

/// A value on one line. JSON is YAML too, so whatever is not a plain word is written as JSON.
fn flow(value: &Value) -> String {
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
fn pruned(value: &impl Serialize) -> Value {
    let mut value = json!(value);
    if let Value::Object(entries) = &mut value {
        // For these, an empty list says something.
        let matters = |key: &str| ["plan", "runs"].contains(&key);
        entries.retain(|key, value| !is_blank(value) || matters(key) && !value.is_null());
        let lists = entries.values_mut().filter_map(Value::as_array_mut);
        lists.flatten().for_each(|item| *item = pruned(item));
    }
    value
}

fn is_blank(value: &Value) -> bool {
    value.is_null() || *value == json!({}) || *value == json!([])
}
