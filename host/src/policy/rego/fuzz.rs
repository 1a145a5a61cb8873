//! Damaged Rego files, data, and values of conftest's rules.

use runwarden_sdk::Action;
use serde_json::Value;

use super::{Dialect, Files, conftest};
use crate::fuzz::{fuzz, fuzz_text};

#[test]
fn files_are_refused_or_have_the_package_that_is_asked() {
    let seeds = [
        "a.rego\n# why\npackage main\n\0data/b/c.yaml\nd: {e: yes}\0f.json\n{\"b\":{\"d\":{\"g\":1}}}",
    ];
    fuzz_text(&seeds, |text| {
        let entries = text.split('\0').filter_map(|file| file.split_once('\n'));
        let files = Files::read(entries.map(|(key, text)| (key, text.as_bytes()))).ok()??;
        let package = match files.dialect().ok()? {
            Dialect::Runwarden => "runwarden",
            Dialect::Conftest => "main",
        };
        assert!(files.modules.values().any(|it| it.contains(package)));
        Some(())
    });
}

#[test]
fn a_denial_holds_the_plan_unless_there_is_an_exception() {
    let seeds = [
        r#"{"deny":[["no",{"msg":"never","address":"t.a"}]],"warn":[["hm"]],"exception":[]}"#,
        r#"{"violation_a":[[{"msg":"no"}]],"exception":[[["a"]]]}"#,
    ];
    fuzz(&seeds, |bytes| {
        let answer = conftest::answer(bytes).ok()?;
        let rules: Value = serde_json::from_slice(bytes).ok()?;
        let message = rules["deny"][0][0].as_str().unwrap_or_default();
        let is_denied = !message.is_empty() && rules["exception"][0].is_null();
        assert!(!is_denied || answer.action == Action::Hold);
        Some(())
    });
}
