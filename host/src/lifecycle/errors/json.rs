//! A diagnostic as OpenTofu and Terraform give it under `-json`.

use std::fmt;

use serde::Deserialize;

use super::parse::indent_labels;

/// The `diagnostic` of one log line. It displays in the engines' own layout, without wrapping.
///
/// The values that its expressions had are never read, since they may come from a secret.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Diagnostic {
    /// `error` or `warning`.
    pub severity: String,
    /// What went wrong, in short.
    pub summary: String,
    /// The rest of the message.
    pub detail: String,
    /// The resource that it is about.
    pub address: Option<String>,
    range: Option<Range>,
    snippet: Option<Snippet>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
struct Range {
    filename: String,
    start: Position,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
struct Position {
    line: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
struct Snippet {
    context: Option<String>,
    code: String,
    start_line: u32,
}

impl Diagnostic {
    /// Whether it is a warning. Anything else counts as an error.
    pub fn is_warning(&self) -> bool {
        self.severity == "warning"
    }

    /// Removes the quoted source code, and keeps the file and line.
    pub fn without_code(mut self) -> Self {
        self.snippet.iter_mut().for_each(|it| it.code.clear());
        self
    }

    fn source(&self) -> Vec<String> {
        let mut lines = Vec::from_iter(self.address.iter().map(|it| format!("  with {it},")));
        let snippet = self.snippet.clone().unwrap_or_default();
        if let Some(Range { filename, start }) = &self.range {
            let context = snippet.context.map(|context| format!(", in {context}"));
            let (line, context) = (start.line, context.unwrap_or_default());
            lines.push(format!("  on {filename} line {line}{context}:"));
            let code = (u64::from(snippet.start_line)..).zip(snippet.code.lines());
            lines.extend(code.map(|(number, code)| format!("{number:4}: {code}")));
        }
        lines
    }
}

/// The text has no final newline. Put a blank line between two diagnostics.
impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = if self.is_warning() {
            "Warning"
        } else {
            "Error"
        };
        let nested = |text: &str| indent_labels(text.trim_end());
        write!(f, "{severity}: {}", nested(&self.summary))?;
        let source = self.source();
        if !source.is_empty() {
            write!(f, "\n\n{}", source.join("\n"))?;
        }
        f.write_str(&nested(&format!("\n\n{}", self.detail)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn it_displays_as_the_engine_would_but_for_the_values() {
        let diagnostic = json!({
            "severity": "error", "summary": "It failed", "detail": "Output:\n\nError: no\n",
            "address": "a.b", "range": {"filename": "main.tf", "start": {"line": 6}},
            "snippet": {
                "context": "resource \"a\" \"b\"", "code": "  x = var.n", "start_line": 6,
                "values": [{"traversal": "var.n", "statement": "is \"canary\""}],
            },
        });
        assert_eq!(
            Diagnostic::deserialize(diagnostic).unwrap().to_string(),
            "Error: It failed\n\n  with a.b,\n  on main.tf line 6, in resource \"a\" \"b\":\n   \
             6:   x = var.n\n\nOutput:\n\n  Error: no"
        );
        let bare = json!({"severity": "warning", "summary": "Careful", "range": null});
        let bare = Diagnostic::deserialize(bare).unwrap();
        assert_eq!(bare.to_string(), "Warning: Careful");
    }
}
