//! Fuzz tests for the parsers of Pulumi's output.

use serde_json::Value;

use super::{events, locks, state};
use crate::fuzz::{fuzz, fuzz_text};

const EVENTS: &str = r#"{"resourcePreEvent":{"metadata":{"op":"update","urn":"a","type":"t","old":{"custom":true},"diffs":["env.k","n[0]"]}}}
{"resourcePreEvent":{"metadata":{"op":"create-replacement","urn":"b","type":"t","new":{"custom":true}}}}
{"resourcePreEvent":{"metadata":{"op":"delete","urn":"c","type":"t","old":{"custom":true,"retainOnDelete":false}}}}
{"diagnosticEvent":{"urn":"a","message":"é failed\n","severity":"error"}}
{"summaryEvent":{"resourceChanges":{"same":1,"update":1}}}"#;

const PLAN: &str = r#"{"resourcePlans":{"urn:pulumi:dev::p::pulumi:pulumi:Stack::p-dev":{"goal":{"outputDiff":{"adds":{"a":1}}}}}}"#;

const STATE: &str = r#"{"version":3,"deployment":{"secrets_providers":{"type":"passphrase"},"resources":[
{"urn":"s","type":"pulumi:pulumi:Stack","outputs":{"n":[1, 2],"p":{"in":[
 {"4dabf18193072939515e22adb298388d":"1b47061264138c4ac30d75fd1eb44270","plaintext":"\"x\""}]}}},
{"urn":"a","type":"t","parent":"s","custom":true,"external":false,"inputs":{"k":"v"}}],
"pending_operations":[{"type":"creating","resource":{"urn":"b"}}]}}"#;

const STDERR: &str = "error: the stack is currently locked by 1 lock(s).\n  \
    s3://b/.pulumi/locks/4f2a.json?region=é: created by nobody@pod (pid 12) at 2026-01-02T03:04:05+01:00";

#[test]
fn damaged_events_are_refused_or_hide_no_deletion() {
    fuzz(EVENTS, |bytes| {
        let errors = events::errors(bytes);
        assert!(errors.is_empty() || errors.ends_with('\n'));
        let Ok(preview) = events::preview(bytes) else {
            return false;
        };
        let paths = preview
            .changes
            .iter()
            .flat_map(|it| it.attributes.iter().flatten());
        assert!(!paths.cloned().collect::<String>().contains(['.', '[']));
        let whole = serde_json::Deserializer::from_slice(bytes).into_iter::<Value>();
        for event in whole.map_while(Result::ok) {
            let step = &event["resourcePreEvent"]["metadata"];
            if step["op"] == "delete" && step["old"]["custom"] == true {
                assert!(
                    preview.has_changes
                        && preview.changes.iter().any(|it| step["urn"] == it.address)
                );
            }
        }
        true
    });
}

#[test]
fn a_damaged_plan_changes_outputs_only_if_it_speaks_of_the_stack() {
    fuzz_text(PLAN, |text| {
        let changes = events::changes_outputs(text.as_bytes()).unwrap_or(false);
        assert!(!changes || text.contains("pulumi:pulumi:Stack"));
        changes
    });
}

#[test]
fn a_damaged_state_is_refused_or_loses_no_resource_and_shows_no_secret() {
    fuzz(STATE, |bytes| {
        let Ok((state, _)) = state::parse(bytes) else {
            return false;
        };
        let whole = serde_json::from_slice::<Value>(bytes).unwrap_or_default();
        let resources = whole["deployment"]["resources"]
            .as_array()
            .into_iter()
            .flatten();
        let managed = resources.filter(|it| it["type"] == "t" && it["custom"] == true);
        assert!(state.resources >= managed.filter(|it| it["external"] != true).count() as u64);
        for output in state.outputs.values().filter(|output| !output.sensitive) {
            assert!(
                !output
                    .text()
                    .contains(r#":"1b47061264138c4ac30d75fd1eb44270""#)
            );
        }
        true
    });
}

#[test]
fn a_damaged_message_names_a_lock_by_its_id_or_not_at_all() {
    fuzz_text(STDERR, |text| {
        let locks = locks::parse(text);
        assert!(
            locks
                .iter()
                .all(|lock| !lock.id.is_empty() && !lock.id.contains('/'))
        );
        !locks.is_empty()
    });
}
