//! Writes tests as a person would: short, with each event and each group of facts on one line.

use runwarden_sdk::{Answer, Input};
use serde_json::{Value, json};

use super::flow::{flow, is_blank, item, pruned};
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

/// A test file with one case, which expects `answer` for `input` and its settings.
pub fn case(name: &str, input: &Input, answer: &Answer) -> String {
    let mut text = heading("cases", name, Some(&input.settings));
    entry(&mut text, 4, "step", &json!(input.step));
    entry(&mut text, 4, "given", &Facts::of(input).0.into());
    entry(&mut text, 4, "expect", &json!(answer));
    text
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
