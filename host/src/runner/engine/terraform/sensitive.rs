//! Marks secret variables as `sensitive`, because only the engine can track what is derived from
//! them.
//!
//! A module that was not written for this must still work. So an output that is derived from a
//! secret is marked too. A variable loses its mark if the module cannot use it while marked, as in
//! `for_each`. The runner still redacts that variable's value wherever it appears.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::module::Module;

/// The override file that holds the marks.
pub const FILE: &str = "zzz_runwarden_sensitive_override.tf.json";

const DERIVED_OUTPUT: &str = "Output refers to sensitive values";

/// What is declared `sensitive` on top of the module's own declarations.
#[derive(Clone, Default, PartialEq)]
pub struct Marks {
    pub variables: BTreeSet<String>,
    outputs: BTreeSet<String>,
}

impl Marks {
    pub fn of(variables: impl IntoIterator<Item = String>) -> Self {
        Self {
            variables: variables.into_iter().collect(),
            outputs: BTreeSet::new(),
        }
    }

    /// The content of [`FILE`].
    pub fn file(&self) -> String {
        let blocks = [("variable", &self.variables), ("output", &self.outputs)];
        let blocks = blocks.into_iter().filter(|(_, names)| !names.is_empty());
        let marked = blocks.map(|(kind, names)| {
            let marks = names
                .iter()
                .map(|name| (name.clone(), json!({"sensitive": true})));
            (kind.to_owned(), Value::Object(marks.collect()))
        });
        Value::Object(marked.collect::<Map<_, _>>()).to_string()
    }

    /// Adds or removes a mark to avoid one error, if the marks may have caused it and it shows
    /// which.
    pub fn adjust_for(&mut self, error: &Value, root: &Module) {
        let (snippet, file) = (&error["snippet"], &error["range"]["filename"]);
        let code = snippet["code"].as_str().unwrap_or_default();
        let words =
            Vec::from_iter(code.split(|c: char| !(c.is_alphanumeric() || "_-.".contains(c))));
        if error["summary"] == DERIVED_OUTPUT {
            let mut outputs = root.declared("output");
            outputs.retain(|_, declared_in| file == declared_in);
            let named = words.iter().find(|word| !matches!(**word, "" | "output"));
            match named.filter(|name| root.is_partial || outputs.contains_key(*name)) {
                Some(name) => _ = self.outputs.insert((*name).to_owned()),
                None => self.outputs.extend(outputs.into_keys().map(str::to_owned)),
            }
        } else if file == FILE {
            let detail = error["detail"].as_str().unwrap_or_default();
            self.variables
                .retain(|name| !detail.contains(&format!("{name:?}")));
        } else if refuses_a_mark(error) && !file.as_str().unwrap_or_default().contains('/') {
            let used = words
                .iter()
                .filter_map(|word| word.strip_prefix("var.")?.split('.').next());
            let used = BTreeSet::from_iter(used.filter(|name| self.variables.contains(*name)));
            // If the line uses several marked variables, only trying each alone shows which one it
            // is.
            if let [name] = Vec::from_iter(used)[..] {
                self.variables.remove(name);
            }
        }
    }
}

/// Whether an error says that a sensitive value cannot be used where it is.
///
/// Other errors mention sensitive values only to withhold them. Planning again without the marks
/// would reveal those values.
pub fn refuses_a_mark(error: &Value) -> bool {
    let text = |name: &str| error[name].as_str().unwrap_or_default().to_lowercase();
    let (summary, detail) = (text("summary"), text("detail"));
    let places = ["for_each", "count", "import", "enabled", "instance key"];
    let is_in_a_place = places.iter().any(|place| summary.contains(place));
    let withholds = summary.contains("error message") || error["summary"] == DERIVED_OUTPUT;
    (is_in_a_place && detail.contains("sensitive"))
        || (summary.contains("sensitive") && !withholds)
        || summary.contains("dynamic for_each")
        || detail.contains("value is marked")
}
