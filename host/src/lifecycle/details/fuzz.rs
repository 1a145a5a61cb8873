//! Damaged plans with secrets in them, and the addresses of modules.

use runwarden_policies::Include;
use serde_json::Value;

use super::source::split_credentials;
use super::{MaskedPlan, PlanDetails};
use crate::fuzz::{fuzz, fuzz_text};
use crate::lifecycle::redact::{REDACTED, Redactor};
use crate::lifecycle::terraform_plan::summarize;

const SECRET: &str = "canary-1234";

const PLANS: &[&str] = &[
    r#"{"format_version":"1.2","resource_changes":[{"address":"t.a[\"canary-1234\"]","type":"t",
"change":{"actions":["update"],"before":{"key":"older","list":["a"],"map":{"k":"v"}},
"after":{"key":"is canary-1234","list":["a",12345],"map":{"k":"marked"},"copy":"marked"},
"after_unknown":{"id":true},"before_sensitive":{"map":true},"after_sensitive":{"list":[false,true],"map":{"k":true}}}}],
"output_changes":{"o":{"before":null,"after":"x","after_sensitive":true}}}"#,
    r#"{"format_version":"1.2","variables":{"v":{"value":"given"}},
"prior_state":{"values":{"outputs":{"o":{"value":{"a":1},"type":["object"],"sensitive":true}},"root_module":
{"child_modules":[{"address":"module.m","resources":[{"values":{"a":"b"},"sensitive_values":{"a":true}}]}]}}},
"checks":[{"address":{"to_display":"c"},"status":"fail","instances":[{"problems":["x"]}]}],
"configuration":{"provider_config":{"p":{"name":"p","expressions":{"token":{"references":["var.v"]}}}},
"root_module":{"variables":{"v":{"sensitive":true,"default":"d"}},"resources":[{"address":"t.a","provisioners":[{"type":"x"}]}],
"module_calls":{"m":{"source":"https://u:p@h/m","expressions":{"w":{"constant_value":"l"}},"module":{"variables":{"w":{"sensitive":true}}}}}}}}"#,
    r#"{"format_version":"1.2","resource_changes":[{"change":{"after":{"a":"\u001b]canary-1234"}}}]}"#,
];

#[test]
fn a_masked_plan_has_no_value_that_is_marked_or_known_to_be_secret() {
    let secrets = Redactor::new([SECRET]);
    assert!(secrets.finds(PLANS[0]));
    fuzz(PLANS, move |mut bytes| {
        let masked = MaskedPlan::from_terraform(bytes, &mut secrets.clone(), &|_| false).ok()?;
        let plain: Value = serde_json::from_slice(bytes).ok()?;
        let shown: Value = serde_json::from_str(masked.json().get()).unwrap();
        let changes = plain["resource_changes"].as_array().into_iter().flatten();
        for (index, entry) in changes.enumerate() {
            for side in ["before", "after"] {
                let marks = &entry["change"][format!("{side}_sensitive")];
                assert_masked(&shown["resource_changes"][index]["change"][side], marks);
            }
        }
        let include = Include {
            values: vec!["*".into()],
            ..Include::default()
        };
        let summary = summarize(&mut bytes).ok()?;
        let plan = PlanDetails::new(Ok(masked)).add_to(&summary, &include);
        for change in plan.ok()?.changes {
            for values in change.before.iter().chain(&change.after) {
                assert_masked(&values.json(), &Value::Null);
            }
        }
        Some(())
    });
}

fn assert_masked(shown: &Value, marks: &Value) {
    match shown {
        _ if *marks == true => assert!(shown.is_null() || shown == REDACTED, "{shown}"),
        Value::String(text) => assert!(!text.contains(SECRET), "{text:?}"),
        Value::Array(items) => {
            (items.iter().enumerate()).for_each(|(index, it)| assert_masked(it, &marks[index]));
        }
        Value::Object(members) => {
            (members.iter()).for_each(|(key, it)| assert_masked(it, &marks[key]));
        }
        _ => {}
    }
}

#[test]
fn a_modules_source_keeps_no_password() {
    let seeds = [
        "git::https://me:hunter2@git.example.com/m.git//a?ref=v1&sshkey=AAAAAAAAAAAAAAAAAAAAAAAA",
        "git::ssh://git@git.example.com/m.git",
        "git::https:///:hunter2@git.example.com/m.git",
    ];
    fuzz_text(&seeds, |source| {
        let (plain, credentials) = split_credentials(source);
        assert!(credentials.iter().all(|it| source.contains(it)));
        assert_eq!(split_credentials(&plain), (plain.clone(), Vec::new()));
        // The library skips further slashes. By RFC 3986 such a URL has neither login nor host.
        let url = plain.trim_start_matches("git::");
        let rest = url.strip_prefix("https://")?;
        rest.starts_with(char::is_alphanumeric).then_some(())?;
        let url = reqwest::Url::parse(url).ok()?;
        assert_eq!((url.username(), url.password()), ("", None), "{plain}");
        Some(())
    });
}
