//! Damaged settings, manifests, answers and modules.

use super::sandbox::tests::command;
use super::sandbox::{Call, Sandbox};
use super::{Config, Fault, Limits, manifest, parse_answer};
use crate::fuzz::fuzz;

const CONFIG: &str = "steps: [retry, review] # why\nmode: shadow\nbuiltin: \"standard\"\n\
    selector: &s\n  matchLabels: {env: prod}\n  matchExpressions:\n  - {key: a, operator: In, \
    values: [b]}\nnamespaceSelector: {<<: *s}\nsettings:\n  note: |\n    é\n  limit: 1.5e3\n";
const MANIFEST: &str = "kind: ConfigMap\nmetadata: {name: a, labels: {runwarden.io/policy: \
    'true'}}\ndata:\n  policy.yaml: |\n    steps: [retry]\nbinaryData: {policy.wasm: AGFzbQ==}\n";
const ANSWER: &str =
    r#"{"action":"start","after":"1h 30m","reason":"\u00e9","run":"run-1","mode":"no-refresh"}"#;

fn is_read(result: Result<impl Sized, impl ToString>) -> bool {
    let Err(error) = result else { return true };
    let message = error.to_string();
    assert!(message.starts_with("file:"), "{message}");
    assert!(!message.contains(char::is_control), "{message:?}");
    false
}

#[test]
fn damaged_yaml_is_read_or_refused_by_name() {
    fuzz(CONFIG, |bytes| is_read(Config::parse("file", bytes)));
    fuzz(MANIFEST, |bytes| is_read(manifest::parse("file", bytes)));
}

#[test]
fn a_damaged_answer_is_nonsense_or_reads_back_the_same() {
    fuzz(ANSWER, |bytes| {
        let read = parse_answer(bytes);
        match &read {
            Ok(answer) => assert_eq!(parse_answer(&serde_json::to_vec(answer).unwrap()), read),
            Err(fault) => assert!(!fault.to_string().contains(char::is_control), "{fault:?}"),
        }
        read.is_ok()
    });
}

#[test]
fn a_damaged_module_is_refused_or_runs_and_the_host_is_never_blamed() {
    let limits = Limits {
        fuel: 100_000,
        ..Limits::default()
    };
    let sandbox = Sandbox::new(limits).unwrap();
    fuzz(command(ANSWER, "(call $say (i32.const 1))"), |bytes| {
        let Ok(module) = sandbox.compile(bytes) else {
            return false;
        };
        let answer = module.call(Call::default()).answer;
        assert!(!matches!(answer, Err(Fault::Host(_))), "{answer:?}");
        true
    });
}
