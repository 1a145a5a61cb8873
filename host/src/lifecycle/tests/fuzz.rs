//! Damaged plans, error texts, addresses, annotations, durations and times.

use runwarden_sdk::time::{Duration, Timestamp};
use runwarden_sdk::{ChangeAction, ErrorClass};
use serde_json::{Value, json};

use crate::fuzz::{fuzz, fuzz_text};
use crate::lifecycle::{Redactor, annotations, errors, terraform_plan};

const PLAN: &str = r#"{"format_version":"1.2","resource_changes":[
{"address":"t.a","type":"t","change":{"actions":["delete"],"before":{"id":"x"},"after":null}},
{"address":"t.b","type":"t","change":{"actions":["create","delete"],"before":{"n":1},"after":{"n":2}}},
{"address":"t.c","type":"t","change":{"actions":["no-op"],"importing":{"id":"y"}}},
{"address":"t.d","type":"t","change":{"actions":["update"],
 "before":{"rule":[{"port":1}],"env":{"k":"a"}},"after":{"rule":[{"port":2}],"env":{"k":"b"}},
 "after_unknown":{"id":true,"rule":[{}]},"before_sensitive":{},"after_sensitive":{"env":true}}}]}"#;

const ERRORS: &[&str] = &[
    "\x1b[31m╷\x1b[0m\n│ \x1b[1mError:\x1b[0m creating \"é\": Rate exceeded\r\n│\twith x\n",
    "Error: reading Role (a): RequestID: 1, api error SlowDown: try again in 1m30s\n\n  \
    with t.a[\"k\"],\n  on main.tf line 3:\n   3: a = 1\n    ├──\n\nStatusCode: 429, “b” 'c'",
    "warning: old\nurn:pulumi:d::p::t::a: googleapi: Error 403: no, forbidden\n\
    error: Error running command 'x': exit status 1. Output: {\"code\":\"Ab\"} Retry-After: 30",
];

#[test]
fn a_plan_is_refused_or_hides_no_deletion() {
    fuzz(&[PLAN], |mut bytes| {
        let whole = serde_json::from_slice::<Value>(bytes).unwrap_or_default();
        let plan = terraform_plan::summarize(&mut bytes).ok()?;
        assert_eq!(plan.counts.unwrap().total(), plan.changes.len() as u64);
        for resource in whole["resource_changes"].as_array().into_iter().flatten() {
            let actions = resource["change"]["actions"].as_array();
            if actions.is_some_and(|actions| actions.contains(&"delete".into())) {
                use ChangeAction::{Delete, Replace, Unknown};
                let listed = plan.changes.iter();
                let mut grave = listed.filter(|it| matches!(it.action, Delete | Replace | Unknown));
                assert!(grave.any(|it| resource["address"] == it.address));
            }
        }
        Some(())
    });
}

#[test]
fn an_error_is_bounded_and_cannot_drive_a_terminal() {
    let secrets = Redactor::new(["creating"]);
    fuzz_text(ERRORS, move |text| {
        let error = errors::describe(text, &secrets);
        let shown = error.text.as_ref().unwrap();
        assert!(!shown.contains(|c: char| c.is_control() && !matches!(c, '\n' | '\t')));
        assert!(!shown.contains("creating") && shown.len() <= errors::MAX_TEXT);
        let line = errors::printable(text, 30);
        assert!(!line.contains(char::is_control) && line.chars().count() <= 31);

        let kept = errors::essence(error.clone());
        assert!(kept.class == error.class && kept.diagnostics.len() <= 1);
        assert!((kept.diagnostics.iter()).all(|it| it.summary.len() + it.detail.len() <= 240));
        (error.class != ErrorClass::Unknown).then_some(())
    });
}

#[test]
fn no_secret_shows_whatever_it_is_made_of() {
    let seeds = [
        "canary \"one\"\ntwo-CANARY",
        r#"{"a":["canary%20é",{"b":"user:canary@host"}]}"#,
    ];
    fuzz_text(&seeds, |secret| {
        // The first and last lines of a PEM file are no secret.
        (secret.contains("canary") && !secret.contains("-----")).then_some(())?;
        let secrets = Redactor::new([secret]);
        for printed in [secret.to_owned(), json!(secret).to_string()] {
            let shown = errors::describe(&format!("│\n{printed}\n│"), &secrets).text;
            let shown = shown.unwrap();
            assert!(!shown.to_lowercase().contains("canary"), "{shown:?}");
        }
        Some(())
    });
}

#[test]
fn no_secret_shows_in_an_address_whatever_is_around_it() {
    let secrets = Redactor::new(["canary"]);
    fuzz_text(&["a \"b\" ${c} canary\\", "\x1b]canary"], move |key| {
        let quoted = json!(key).to_string().replace("${", "$${");
        for address in [
            format!("module.m[{quoted}].t.a[{quoted}]"),
            format!("urn:pulumi:dev::p::t::{}", key.replace("::", "/")),
        ] {
            let shown = secrets.address(&address);
            assert!(!key.contains("canary") || !shown.contains("canary"));
            assert!(shown == address || shown.contains("[redacted]"), "{shown}");
        }
        key.contains("canary").then_some(())
    });
}

#[test]
fn an_annotation_names_each_policy_once_and_asks_only_for_a_run_that_it_spells() {
    fuzz_text(&["plan:1, a\nb,,a"], |text| {
        let given = [(annotations::RUN_REQUEST.to_owned(), text.to_owned())].into();
        let names = annotations::names(&given, annotations::RUN_REQUEST);
        let distinct = std::collections::BTreeSet::from_iter(&names);
        assert!(distinct.len() == names.len() && !names.contains(&""));
        let (_, is_plan_only) = annotations::requests(&given).next()?.operation()?;
        assert_eq!(is_plan_only, text.trim_start().starts_with("plan"));
        Some(())
    });
}

#[test]
fn a_duration_is_refused_or_reads_back_the_same() {
    let seeds = ["1h 30m15s", "1.5d 200ms", "18446744073709551615s 1000ms"];
    fuzz_text(&seeds, |text| {
        let duration: Duration = text.parse().ok()?;
        assert_eq!(duration.to_string().parse(), Ok(duration));
        Some(())
    });
}

#[test]
fn a_time_is_refused_or_reads_back_the_same() {
    fuzz_text(&["2027-01-31T09:30:00.5Z", "9999-12-31 23:59:60"], |text| {
        let time: Timestamp = text.parse().ok()?;
        assert_eq!(time.to_string().parse(), Ok(time));
        Some(())
    });
}
