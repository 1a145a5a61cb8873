//! Finds the errors and warnings in the log of a plan or an apply.

use serde::Deserialize;

use crate::lifecycle::errors::{Diagnostic, strip_escapes};

/// The log's errors, or its last lines if it marks none. They are not redacted.
pub fn errors(log: &[u8]) -> Option<String> {
    let log = String::from_utf8_lossy(log);
    let (mut structured, mut plain) = (Vec::new(), Vec::new());
    for line in log
        .lines()
        .map(|line| line.trim_matches(['\u{2}', '\u{3}']))
    {
        match serde_json::from_str::<Entry>(line) {
            Ok(entry) => structured.extend(entry.error()),
            // Skip any other JSON line, or the tail of a truncated one: it may hold values.
            Err(_) if line.contains("\"@") || line.starts_with('{') => {}
            Err(_) => plain.push(strip_escapes(line)),
        }
    }
    let text = if structured.is_empty() {
        from_first_error(&plain).unwrap_or_else(|| last_lines(&plain))
    } else {
        structured.join("\n\n")
    };
    Some(text).filter(|text| !text.is_empty())
}

/// The warnings in a plan's log, which the plan's JSON lacks. Each has its summary and detail, without
/// the code and values that it quotes. They are not redacted.
pub fn warnings(log: &[u8]) -> Vec<String> {
    let log = strip_escapes(&String::from_utf8_lossy(log));
    let mut found = Vec::new();
    let mut lines = log.lines();
    while let Some(line) = lines.next() {
        if let Ok(Warning { diagnostic }) = serde_json::from_str(line) {
            if diagnostic.is_warning() {
                found.push(join(&diagnostic.summary, &diagnostic.detail));
            }
        } else if let Some(summary) = line.strip_prefix("│ Warning: ") {
            let framed = lines.by_ref().map_while(|line| line.strip_prefix('│'));
            // Indented lines are quoted source code.
            let detail: Vec<_> = framed.filter(|line| !line.starts_with("  ")).collect();
            found.push(join(summary, &detail.concat()));
        }
    }
    found
}

#[derive(Deserialize)]
struct Warning {
    diagnostic: Diagnostic,
}

fn join(summary: &str, detail: &str) -> String {
    match detail.trim() {
        "" => summary.to_owned(),
        detail => format!("{summary}: {detail}"),
    }
}

const LAST_LINES: usize = 5;
const BOX: [char; 3] = ['╷', '│', '╵'];

#[derive(Deserialize)]
struct Entry {
    #[serde(rename = "@level")]
    level: String,
    #[serde(rename = "@message", default)]
    message: String,
    diagnostic: Option<Diagnostic>,
}

impl Entry {
    fn error(self) -> Option<String> {
        (self.level == "error").then(|| match self.diagnostic {
            // The code may be a line of HCP's variables file, with a value that we do not know.
            Some(diagnostic) => diagnostic.without_code().to_string(),
            None => self.message,
        })
    }
}

/// The log from its first error on. Box-drawing characters are kept, because they show where each
/// error ends.
fn from_first_error(lines: &[String]) -> Option<String> {
    let is_error = |line: &String| line.trim_start_matches(BOX).trim().starts_with("Error:");
    let first = lines.iter().position(is_error)?;
    let boxed = first > 0 && lines[first - 1].starts_with('╷');
    Some(lines[first - usize::from(boxed)..].join("\n"))
}

/// The last lines of a log that has no error. Any boxed text in such a log is a warning.
fn last_lines(lines: &[String]) -> String {
    let lines = lines.iter().map(|line| line.trim());
    let lines = Vec::from_iter(lines.filter(|line| !line.is_empty() && !line.starts_with(BOX)));
    lines[lines.len().saturating_sub(LAST_LINES)..].join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_structured_log_gives_its_diagnostics_and_nothing_else() {
        let log = concat!(
            "\u{2}Terraform v1.9.0\n",
            r#"{"@level":"info","@message":"output = canary"}"#,
            "\n",
            r#"{"@level":"error","@message":"Error: Throttled","diagnostic":{"summary":"Throttled","detail":"Rate exceeded","range":{"filename":"a.tf","start":{"line":2}},"snippet":{"code":"canary"}}}"#,
            "\u{3}",
        );
        assert_eq!(
            errors(log.as_bytes()).unwrap(),
            "Error: Throttled\n\n  on a.tf line 2:\n\nRate exceeded"
        );
    }

    #[test]
    fn a_coloured_log_gives_the_text_from_its_first_error() {
        let log = "x: Creating...\n\u{1b}[31m╷\u{1b}[0m\n\u{1b}[31m│\u{1b}[0m \u{1b}[1;31mError: \u{1b}[0mdenied\n│ by IAM\n╵\n";
        assert_eq!(
            errors(log.as_bytes()).unwrap(),
            "╷\n│ Error: denied\n│ by IAM\n╵"
        );
    }

    #[test]
    fn a_log_with_no_marked_error_gives_its_end_and_an_empty_one_nothing() {
        assert_eq!(
            errors("1\n2\n3\n4\n5\n╷\n│ Warning: quota exceeded\n╵\nKilled\n".as_bytes()).unwrap(),
            "2\n3\n4\n5\nKilled"
        );
        assert_eq!(errors(b"\x02\x03"), None);
        assert!(errors(b"\xff\x1b").is_some());
    }
}
