//! Damaged plans, error texts, durations and times.

use runwarden_sdk::ChangeAction;
use runwarden_sdk::time::{Duration, Timestamp};
use serde_json::Value;

use crate::fuzz::{fuzz, fuzz_text};
use crate::lifecycle::{Redactor, errors, terraform_plan};

const PLAN: &str = r#"{"format_version":"1.2","resource_changes":[
{"address":"t.a","type":"t","change":{"actions":["delete"],"before":{"id":"x"},"after":null}},
{"address":"t.b","type":"t","change":{"actions":["create","delete"],"before":{"n":1},"after":{"n":2}}},
{"address":"t.c","type":"t","change":{"actions":["no-op"],"importing":{"id":"y"}}},
{"address":"t.d","type":"t","change":{"actions":["update"],
 "before":{"rule":[{"port":1}],"env":{"k":"a"}},"after":{"rule":[{"port":2}],"env":{"k":"b"}},
 "after_unknown":{"id":true,"rule":[{}]},"before_sensitive":{},"after_sensitive":{"env":true}}}]}"#;

const ERROR: &str =
    "\x1b[31m╷\x1b[0m\n│ \x1b[1mError:\x1b[0m creating \"é\": Rate exceeded\r\n│\twith x\n";

#[test]
fn a_damaged_plan_is_refused_or_hides_no_deletion() {
    fuzz(PLAN, |mut bytes| {
        let whole = serde_json::from_slice::<Value>(bytes);
        let Ok(plan) = terraform_plan::summarize(&mut bytes) else {
            return false;
        };
        assert_eq!(plan.counts.unwrap().total(), plan.changes.len() as u64);
        let whole = whole.unwrap_or_default();
        for resource in whole["resource_changes"].as_array().into_iter().flatten() {
            let actions = resource["change"]["actions"].as_array();
            if actions.is_some_and(|actions| actions.contains(&"delete".into())) {
                let grave = [
                    ChangeAction::Delete,
                    ChangeAction::Replace,
                    ChangeAction::Unknown,
                ];
                let mut listed = plan.changes.iter();
                assert!(
                    listed
                        .any(|it| resource["address"] == it.address && grave.contains(&it.action))
                );
            }
        }
        true
    });
}

#[test]
fn a_damaged_error_cannot_drive_a_terminal() {
    fuzz_text(ERROR, |text| {
        let error = errors::describe(text, &Redactor::new(["creating"]));
        let shown = error.text.unwrap();
        assert!(!shown.contains(|c: char| c.is_control() && !matches!(c, '\n' | '\t')));
        assert!(!shown.contains("creating") && shown.len() <= errors::MAX_TEXT);
        let line = errors::printable(text, 30);
        assert!(!line.contains(char::is_control) && line.chars().count() <= 31);
        error.class == runwarden_sdk::ErrorClass::Throttled
    });
}

#[test]
fn no_secret_shows_whatever_it_is_made_of() {
    fuzz_text("canary \"one\"\ntwo-CANARY", |secret| {
        for printed in [secret.to_owned(), serde_json::to_string(secret).unwrap()] {
            let shown = errors::describe(&format!("│\n{printed}\n│"), &Redactor::new([secret]));
            let shown = shown.text.unwrap().replace("[redacted]", "");
            assert!(!shown.to_lowercase().contains("canary"), "{shown:?}");
        }
        secret.contains("canary")
    });
}

#[test]
fn a_damaged_duration_or_time_is_refused_or_reads_back_the_same() {
    for sample in ["1h 30m15s", "1.5d 200ms"] {
        fuzz_text(sample, |text| {
            let read = text.parse::<Duration>();
            read.inspect(|it| assert_eq!(it.to_string().parse(), Ok(*it)))
                .is_ok()
        });
    }
    fuzz_text("2027-01-31T09:30:00.5Z", |text| {
        let read = text.parse::<Timestamp>();
        read.inspect(|it| assert_eq!(it.to_string().parse(), Ok(*it)))
            .is_ok()
    });
}
