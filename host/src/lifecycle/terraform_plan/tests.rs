use serde_json::json;

use super::*;

fn plan(changes: impl IntoIterator<Item = String>) -> Plan {
    let resources: Vec<String> = (changes.into_iter().enumerate())
        .map(|(n, change)| format!(r#"{{"address":"t.r{n}","type":"t","change":{{{change}}}}}"#))
        .collect();
    let text = format!(
        r#"{{"format_version":"1.2","resource_changes":[{}]}}"#,
        resources.join(",")
    );
    summarize(&mut text.as_bytes()).unwrap()
}

fn actions(list: &str) -> String {
    format!(r#""actions":[{list}]"#)
}

#[test]
fn deletions_come_first_and_a_replacement_counts_in_either_order() {
    let lists = [
        r#""create""#,
        r#""no-op""#,
        r#""create","delete""#,
        r#""read""#,
        r#""delete","create""#,
        r#""new""#,
        r#""delete""#,
    ];
    let plan = plan(lists.map(actions));
    let listed: Vec<_> = plan
        .changes
        .iter()
        .map(|change| change.action.as_str())
        .collect();
    assert_eq!(
        listed,
        ["unknown", "delete", "replace", "replace", "create"]
    );
    assert_eq!(plan.counts.unwrap().total(), 5);
    assert!(!plan.truncated);
}

#[test]
fn paths_name_what_changes_and_stop_at_anything_sensitive() {
    let plan = plan([r#""actions":["update"],
            "before":{"same":1,"big":9007199254740993123456,"rule":[{"port":1}],"env":{"canary":"a"}},
            "after":{"same":1,"big":9007199254740993123457,"rule":[{"port":2}],"env":{"canary":"b"}},
            "after_unknown":{"id":true,"rule":[{}]},"after_sensitive":{"env":true}"#
            .to_owned()]);
    assert_eq!(
        plan.changes[0].attributes.as_deref().unwrap(),
        ["big", "env", "id", "rule.0.port"]
    );
}

#[test]
fn what_is_not_a_whole_plan_does_not_pass_for_an_empty_one() {
    for text in [
        "",
        "{}",
        r#"{"errors":["x"]}"#,
        r#"{"format_version":"1.2","resource_changes":["#,
    ] {
        assert!(summarize(&mut text.as_bytes()).is_err(), "{text}");
    }
}

fn plan_with(mut fields: Value) -> Plan {
    fields["format_version"] = "1.2".into();
    summarize(&mut fields.to_string().as_bytes()).unwrap()
}

#[test]
fn whatever_cannot_be_foreseen_is_an_unknown_change() {
    let named = json!({"address": "a.b", "type": "a", "config_values": {"x": "canary"}});
    let idle = |resource: Value, change: Value| {
        json!({"resource_changes": [
            {"address": "a.b", "type": "a", "novel": resource, "change": {"actions": ["no-op"], "novel": change}},
        ]})
    };
    let unknown = "make 1 unknown change";
    for (fields, address, words) in [
        (
            json!({"action_invocations": [named]}),
            "a.b",
            "invoke 1 action",
        ),
        (
            json!({"deferred_changes": [{"resource_change": named}]}),
            "a.b",
            unknown,
        ),
        (
            json!({"deferred_action_invocations": [{"action_invocation": named}]}),
            "a.b",
            unknown,
        ),
        (json!({"errored": true}), "errored", unknown),
        (json!({"novel": ["canary"]}), "novel", unknown),
        (
            idle(json!("canary"), Value::Null),
            "resource_changes.novel",
            unknown,
        ),
        (
            idle(Value::Null, json!(true)),
            "resource_changes.change.novel",
            unknown,
        ),
    ] {
        let plan = plan_with(fields);
        assert!(!json!(plan).to_string().contains("canary"));
        let (counts, change) = (plan.counts.unwrap(), &plan.changes[0]);
        assert_eq!((counts.unknown, counts.total()), (1, 1), "{address}");
        assert_eq!(
            (change.action, &*change.address),
            (ChangeAction::Unknown, address)
        );
        assert_eq!(counts.to_string(), words);
    }
    let later = summarize(&mut &br#"{"format_version":"2.0"}"#[..]).unwrap();
    assert_eq!(later.counts.unwrap().unknown, 1);
}

#[test]
fn a_field_that_holds_nothing_is_no_change() {
    let plan = plan_with(json!({
        "action_invocations": null, "resource_changes": null, "errored": false, "complete": true,
        "novel": [], "checks": [{"status": "pass"}, {"status": "unknown"}],
    }));
    assert_eq!((plan.changes, plan.warnings), (vec![], vec![]));
    assert_eq!(plan.counts.unwrap().to_string(), "state only");
}

#[test]
fn imports_moves_and_forgets_are_all_counted() {
    let resource = |name: &str, from: Option<&str>, change: Value| json!({"address": name, "previous_address": from, "type": "t", "change": change});
    let plan = plan_with(json!({"resource_changes": [
        resource("t.a", None, json!({"actions": ["update"], "importing": {"id": "canary"}})),
        resource("t.b", None, json!({"actions": ["no-op"], "importing": {"id": "canary"}})),
        resource("t.c", Some("t.old"), json!({"actions": ["no-op"]})),
        resource("t.d", Some("t.older"), json!({"actions": ["forget"]})),
    ]}));
    assert_eq!(plan.moved_from("t.c"), Some("t.old"));
    let counts = plan.counts.unwrap();
    assert_eq!(counts.to_string(), "update 1, import 2, move 2, forget 1");
    assert_eq!(counts.total(), plan.changes.len() as u64);
}

#[test]
fn a_failed_check_is_a_warning_without_its_message() {
    let plan = plan_with(json!({"complete": false, "checks": [{
        "address": {"kind": "check", "to_display": "check.health"},
        "status": "fail",
        "instances": [{"problems": [{"message": "canary"}]}],
    }]}));
    assert_eq!(
        plan.warnings,
        [
            "A check failed: check.health.",
            "The plan is incomplete: it leaves changes for a later run.",
        ]
    );
}
