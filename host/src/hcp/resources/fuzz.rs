//! Damaged logs of runs.

use super::log;
use crate::fuzz::{fuzz, fuzz_text};
use crate::lifecycle::Redactor;
use crate::lifecycle::errors::describe;

const STRUCTURED: &str = concat!(
    "\u{2}Terraform v1.9.0\n",
    r#"{"@level":"info","@message":"output = x"}"#,
    "\n",
    r#"{"@level":"warn","diagnostic":{"severity":"warning","summary":"Old","detail":"Use b"}}"#,
    "\n",
    r#"{"@level":"error","@message":"é","diagnostic":{"summary":"Throttled","detail":"Rate exceeded"}}"#,
    "\u{3}",
);
const COLOURED: &str = "╷\n│ Warning: Old\n│\n│   3: a = 1\n│ Use b\n╵\nx: Creating...\n\
    \x1b[31m╷\x1b[0m\n\x1b[31m│\x1b[0m \x1b[1mError: \x1b[0mdenied\n│ by IAM\n╵\n";

#[test]
fn a_log_gives_some_text_or_none() {
    fuzz(&[STRUCTURED, COLOURED], |bytes| {
        let lines = bytes.split(|byte| *byte == b'\n');
        assert!(log::warnings(bytes).len() <= lines.count());
        let text = log::errors(bytes)?;
        assert_ne!(text, "");
        text.contains("Error: ").then_some(())
    });
}

#[test]
fn finding_a_logs_errors_leaves_each_secret_fit_to_be_redacted() {
    fuzz_text(&["canary \"one\"\ntwo-CANARY"], |secret| {
        // The first and last lines of a PEM file are no secret.
        (secret.contains("canary") && !secret.contains("-----")).then_some(())?;
        let text = log::errors(format!("│ Error: x\n│ {secret}\n").as_bytes());
        let error = describe(&text.unwrap_or_default(), &Redactor::new([secret]));
        let shown = error.text.unwrap();
        assert!(!shown.to_lowercase().contains("canary"), "{shown:?}");
        Some(())
    });
}
