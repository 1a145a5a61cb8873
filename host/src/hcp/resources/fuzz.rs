//! Damaged logs of runs.

use super::log;
use crate::fuzz::{fuzz, fuzz_text};
use crate::lifecycle::Redactor;
use crate::lifecycle::errors::describe;

const STRUCTURED: &str = concat!(
    "\u{2}Terraform v1.9.0\n",
    r#"{"@level":"info","@message":"output = x"}"#,
    "\n",
    r#"{"@level":"error","@message":"é","diagnostic":{"summary":"Throttled","detail":"Rate exceeded"}}"#,
    "\u{3}",
);
const COLOURED: &str =
    "x: Creating...\n\x1b[31m╷\x1b[0m\n\x1b[31m│\x1b[0m \x1b[1mError: \x1b[0mdenied\n│ by IAM\n╵\n";

#[test]
fn a_damaged_log_gives_some_text_or_none() {
    for sample in [STRUCTURED, COLOURED] {
        fuzz(sample, |bytes| {
            let text = log::errors(bytes);
            assert_ne!(text.as_deref(), Some(""));
            text.is_some_and(|text| text.contains("Error: "))
        });
    }
}

#[test]
fn finding_a_logs_errors_leaves_each_secret_fit_to_be_redacted() {
    fuzz_text("canary \"one\"\ntwo-CANARY", |secret| {
        let text = log::errors(format!("│ Error: x\n│ {secret}\n").as_bytes());
        let shown = describe(&text.unwrap_or_default(), &Redactor::new([secret]))
            .text
            .unwrap();
        assert!(!shown.to_lowercase().contains("canary"), "{shown:?}");
        secret.contains("canary")
    });
}
