//! Finds the errors in the log of a plan or an apply.

use serde::Deserialize;

use crate::lifecycle::errors::strip_escapes;

/// The log's errors, or its last lines if it marks none. Not yet redacted.
pub fn errors(log: &[u8]) -> Option<String> {
    let log = String::from_utf8_lossy(log);
    let (mut structured, mut plain) = (Vec::new(), Vec::new());
    for line in log
        .lines()
        .map(|line| line.trim_matches(['\u{2}', '\u{3}']))
    {
        match serde_json::from_str::<Entry>(line) {
            Ok(entry) => structured.extend(entry.error()),
            // Other JSON lines, or the cut end of one, may hold values.
            Err(_) if line.contains("\"@") || line.starts_with('{') => {}
            Err(_) => plain.push(undecorated(line)),
        }
    }
    plain.retain(|line| !line.is_empty());
    let first = plain.iter().position(|line| line.starts_with("Error:"));
    let start = first.unwrap_or(plain.len().saturating_sub(LAST_LINES));
    let lines = if structured.is_empty() {
        &plain[start..]
    } else {
        &structured[..]
    };
    Some(lines.join("\n")).filter(|text| !text.is_empty())
}

const LAST_LINES: usize = 5;

#[derive(Deserialize)]
struct Entry {
    #[serde(rename = "@level")]
    level: String,
    #[serde(rename = "@message", default)]
    message: String,
    diagnostic: Option<Diagnostic>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Diagnostic {
    summary: String,
    detail: String,
}

impl Entry {
    fn error(self) -> Option<String> {
        (self.level == "error").then(|| match self.diagnostic {
            Some(Diagnostic { summary, detail }) => {
                format!("Error: {summary}\n{detail}").trim_end().to_owned()
            }
            None => self.message,
        })
    }
}

/// Without colours, control characters and the frame around a diagnostic.
fn undecorated(line: &str) -> String {
    let text = strip_escapes(line);
    text.trim_start_matches(['│', '╷', '╵']).trim().to_owned()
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
            r#"{"@level":"error","@message":"Error: Throttled","diagnostic":{"summary":"Throttled","detail":"Rate exceeded","snippet":{"code":"canary"}}}"#,
            "\u{3}",
        );
        assert_eq!(
            errors(log.as_bytes()).unwrap(),
            "Error: Throttled\nRate exceeded"
        );
    }

    #[test]
    fn a_coloured_log_gives_the_text_from_its_first_error() {
        let log = "x: Creating...\n\u{1b}[31m╷\u{1b}[0m\n\u{1b}[31m│\u{1b}[0m \u{1b}[1;31mError: \u{1b}[0mdenied\n│ by IAM\n╵\n";
        assert_eq!(errors(log.as_bytes()).unwrap(), "Error: denied\nby IAM");
    }

    #[test]
    fn a_log_with_no_marked_error_gives_its_end_and_an_empty_one_nothing() {
        assert_eq!(
            errors(b"1\n2\n3\n4\n5\nKilled\n").unwrap(),
            "2\n3\n4\n5\nKilled"
        );
        assert_eq!(errors(b"\x02\x03"), None);
        assert!(errors(b"\xff\x1b").is_some());
    }
}
