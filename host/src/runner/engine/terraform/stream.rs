//! Reads what `plan -json` and `apply -json` print. The JSON form wraps no line, so no secret is
//! split. It also separates progress from messages that may hold a value.

use serde_json::Value;

use super::variables;
use crate::lifecycle::errors::Diagnostic;
use crate::runner::engine::Console;

/// How many errors, and how many warnings, are kept.
const MAX_DIAGNOSTICS: usize = 200;

/// The output of one call, as it comes.
pub struct Stream<'a> {
    console: &'a Console,
    /// Whether to log addresses. Their instance keys may be secret until the plan shows which ones
    /// are.
    shows_addresses: bool,
    pub errors: Vec<Value>,
    pub warnings: Vec<Value>,
}

impl<'a> Stream<'a> {
    pub fn new(console: &'a Console, shows_addresses: bool) -> Self {
        Self {
            console,
            shows_addresses,
            errors: Vec::new(),
            warnings: Vec::new(),
        }
    }

    pub fn read(&mut self, line: &str) {
        let Ok(mut event) = serde_json::from_str::<Value>(line) else {
            return self.console.hold(line);
        };
        let message = event["@message"].as_str().unwrap_or_default();
        match event["type"].as_str().unwrap_or_default() {
            "diagnostic" => self.keep(event["diagnostic"].take()),
            "version" | "change_summary" => self.console.log(message),
            "planned_change" | "resource_drift" | "outputs" => {}
            kind if kind.starts_with("refresh_") || kind.starts_with("apply_") => {
                let address = event["hook"]["resource"]["addr"]
                    .as_str()
                    .unwrap_or_default();
                // The rest of the message is the resource's id, which for some resources is a
                // secret.
                let step = message
                    .strip_prefix(address)
                    .and_then(|rest| rest.split(" [").next());
                if let Some(step) = step.filter(|_| self.shows_addresses) {
                    self.console.log(&(self.address(address) + step));
                }
            }
            _ => self.console.hold(message),
        }
    }

    /// The addresses that its diagnostics are about.
    pub fn addresses(&self) -> impl Iterator<Item = &str> {
        let diagnostics = self.errors.iter().chain(&self.warnings);
        diagnostics.filter_map(|diagnostic| diagnostic["address"].as_str())
    }

    /// Diagnostics as the engine would print them, with no line wrapped. Not yet redacted.
    pub fn text(&self, diagnostics: &[Value]) -> String {
        let text = |json: &Value| {
            let mut json = json.clone();
            if let Some(address) = json["address"].as_str() {
                json["address"] = self.address(address).into();
            }
            let file = json["range"]["filename"].as_str().unwrap_or_default();
            let quotes_values = file.ends_with(variables::FILE);
            let mut diagnostic = serde_json::from_value::<Diagnostic>(json).ok()?;
            if quotes_values {
                diagnostic = diagnostic.without_code();
            }
            Some(diagnostic.to_string())
        };
        Vec::from_iter(diagnostics.iter().filter_map(text)).join("\n\n")
    }

    fn address(&self, address: &str) -> String {
        self.console.guarded(|secrets| secrets.address(address))
    }

    fn keep(&mut self, diagnostic: Value) {
        let kept = if diagnostic["severity"] == "warning" {
            &mut self.warnings
        } else {
            &mut self.errors
        };
        if kept.len() < MAX_DIAGNOSTICS && !kept.contains(&diagnostic) {
            kept.push(diagnostic);
        }
    }
}
