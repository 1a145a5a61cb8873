//! Finds the warnings in the log of a plan, which its JSON form does not have.

use serde::Deserialize;

use crate::lifecycle::errors::{Diagnostic, strip_escapes};

/// Each warning's summary and detail, without the code and values that it quotes. Not yet redacted.
pub fn warnings(log: &[u8]) -> Vec<String> {
    let log = strip_escapes(&String::from_utf8_lossy(log));
    let mut found = Vec::new();
    let mut lines = log.lines();
    while let Some(line) = lines.next() {
        if let Ok(Entry { diagnostic }) = serde_json::from_str(line) {
            if diagnostic.is_warning() {
                found.push(join(&diagnostic.summary, &diagnostic.detail));
            }
        } else if let Some(summary) = line.strip_prefix("│ Warning: ") {
            let framed = lines.by_ref().map_while(|line| line.strip_prefix('│'));
            // What is indented is quoted code.
            let detail: Vec<_> = framed.filter(|line| !line.starts_with("  ")).collect();
            found.push(join(summary, &detail.concat()));
        }
    }
    found
}

#[derive(Deserialize)]
struct Entry {
    diagnostic: Diagnostic,
}

fn join(summary: &str, detail: &str) -> String {
    match detail.trim() {
        "" => summary.to_owned(),
        detail => format!("{summary}: {detail}"),
    }
}
