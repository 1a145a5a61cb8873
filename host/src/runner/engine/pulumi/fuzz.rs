//! Damaged output of Pulumi.

use serde_json::Value;

use super::{events, locks, state, values};
use crate::fuzz::{fuzz, fuzz_text};
use crate::lifecycle::{MaskedPlan, Redactor};

const EVENTS: &str = r#"{"resourcePreEvent":{"metadata":{"op":"update","urn":"a","type":"t","old":{"custom":true},"diffs":["env.k","n[0]"]}}}
{"resourcePreEvent":{"metadata":{"op":"create-replacement","urn":"b","type":"t","new":{"custom":true}}}}
{"resourcePreEvent":{"metadata":{"op":"delete","urn":"c","type":"t","old":{"custom":true,"retainOnDelete":false}}}}
{"diagnosticEvent":{"urn":"a","message":"é failed\n","severity":"error"}}
{"summaryEvent":{"resourceChanges":{"same":1,"update":1}}}"#;

const INPUTS: &str = r#"{"resourcePreEvent":{"metadata":{"op":"create","urn":"urn:d::p::t::a","type":"t","new":{"custom":true,"inputs":
{"a":["04da6b54-80e4-46f7-96ec-b56ff0331ba9","x [secret]"],"b":{"4dabf18193072939515e22adb298388d":"1b47061264138c4ac30d75fd1eb44270"}}}}}}
{"resourcePreEvent":{"metadata":{"op":"same","urn":"p::default","type":"pulumi:providers:x","new":{"inputs":{"version":"1"}}}}}
{"summaryEvent":{}}"#;

const PLAN: &str = r#"{"resourcePlans":{"urn:pulumi:dev::p::pulumi:pulumi:Stack::p-dev":{"goal":{"outputDiff":{"adds":{"a":1}}}}}}"#;

const STATE: &str = r#"{"version":3,"deployment":{"secrets_providers":{"type":"passphrase"},"resources":[
{"urn":"s","type":"pulumi:pulumi:Stack","outputs":{"n":[1, 2],"p":{"in":[
 {"4dabf18193072939515e22adb298388d":"1b47061264138c4ac30d75fd1eb44270","plaintext":"\"x\""}]}}},
{"urn":"a","type":"t","parent":"s","custom":true,"external":false,"inputs":{"k":"v"}}],
"pending_operations":[{"type":"creating","resource":{"urn":"b"}}]}}"#;

const STDERR: &str = "error: the stack is currently locked by 1 lock(s).\n  \
    s3://b/.pulumi/locks/4f2a.json?region=é: created by nobody@pod (pid 12) at 2026-01-02T03:04:05+01:00";

#[test]
fn events_are_refused_or_hide_no_deletion() {
    fuzz(&[EVENTS], |bytes| {
        let errors = events::errors(bytes);
        assert!(errors.is_empty() || errors.ends_with('\n'));
        let preview = events::preview(bytes).ok()?;
        let changes = preview.changes.iter();
        let paths = changes.flat_map(|it| it.attributes.iter().flatten());
        assert!(!paths.cloned().collect::<String>().contains(['.', '[']));
        let whole = serde_json::Deserializer::from_slice(bytes).into_iter::<Value>();
        for event in whole.map_while(Result::ok) {
            let step = &event["resourcePreEvent"]["metadata"];
            if step["op"] == "delete" && step["old"]["custom"] == true {
                let is_listed = preview.changes.iter().any(|it| step["urn"] == it.address);
                assert!(preview.has_changes && is_listed);
            }
        }
        Some(())
    });
}

#[test]
fn a_preview_in_terraforms_shape_has_every_change() {
    fuzz(&[INPUTS], |bytes| {
        let (changes, mut secrets) = (events::preview(bytes).ok()?.changes, Redactor::default());
        let json = values::plan_json(bytes, &changes, &secrets).ok()?;
        let plan: Value = serde_json::from_slice(&json).ok()?;
        for (index, change) in changes.iter().enumerate() {
            let entry = &plan["resource_changes"][index];
            assert_eq!(entry["address"], change.address);
        }
        MaskedPlan::from_terraform(&json, &mut secrets, &|_| false).unwrap();
        Some(())
    });
}

#[test]
fn a_plan_changes_outputs_only_if_it_speaks_of_the_stack() {
    fuzz_text(&[PLAN], |text| {
        events::changes_outputs(text.as_bytes())
            .ok()?
            .then_some(())?;
        assert!(text.contains("pulumi:pulumi:Stack"));
        Some(())
    });
}

#[test]
fn a_state_is_refused_or_loses_no_resource_and_shows_no_secret() {
    fuzz(&[STATE], |bytes| {
        let (state, _) = state::parse(bytes).ok()?;
        let whole = serde_json::from_slice::<Value>(bytes).unwrap_or_default();
        let resources = whole["deployment"]["resources"].as_array().into_iter();
        let managed = (resources.flatten()).filter(|it| it["type"] == "t" && it["custom"] == true);
        assert!(state.resources >= managed.filter(|it| it["external"] != true).count() as u64);
        for output in state.outputs.values().filter(|output| !output.sensitive) {
            let text = output.text();
            assert!(!text.contains(r#":"1b47061264138c4ac30d75fd1eb44270""#));
        }
        Some(())
    });
}

#[test]
fn a_message_names_a_lock_by_its_id_or_not_at_all() {
    fuzz_text(&[STDERR], |text| {
        let locks = locks::parse(text);
        assert!((locks.iter()).all(|lock| !lock.id.is_empty() && !lock.id.contains('/')));
        locks.first().map(drop)
    });
}
