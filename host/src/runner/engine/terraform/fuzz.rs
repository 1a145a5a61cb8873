//! Damaged modules, variables, and output of OpenTofu and Terraform.

use runwarden_sdk::Engine;
use serde_json::Value;

use super::module::Module;
use super::stream::Stream;
use super::{messages, sensitive, state, variables};
use crate::fuzz::{fuzz, fuzz_text};
use crate::runner::engine::{Console, Variable};

const STATE: &str = r#"{"version":4,"lineage":"a","serial":7,
"outputs":{"n":{"value":{ "a \" b\\": [1, "c d"] }},"p":{"value":"x","sensitive":true}},
"resources":[{"mode":"data","instances":[{}]},{"mode":"managed","instances":[{},
 {"attributes":{"input":{"type":"string","value":["s"]}},"sensitive_attributes":
  [[{"type":"get_attr","value":"input"},{"type":"index","value":{"type":"number","value":0}}]]}]}]}"#;

const STDERR: &str = "Warning: é\nError: Error acquiring the state lock\n\nLock Info:\n  ID:        4f2a\n  \
    Who:       nobody@pod\n  Created:   2026-01-02 03:04:05.6 +0000 UTC\n";

const STREAM: &str = r#"{"type":"version","@message":"OpenTofu canary"}
{"type":"apply_complete","@message":"t.a[\"canary\"]: Done [id=1]","hook":{"resource":{"addr":"t.a[\"canary\"]"}}}
{"type":"diagnostic","diagnostic":{"summary":"Invalid for_each","detail":"Error running command 'a': signal: sensitive","address":"t.a","range":{"filename":"a.tf","start":{"line":1}},"snippet":{"code":"for_each = var.v","start_line":1}}}
plain canary"#;

const MODULES: &[&str] = &[
    "terraform {\n  backend \"s3\" { key = \"a\" }\n}\n/* b */ variable \"v\" {\n  type = string\n  \
    ephemeral = true\n}\nlocals {\n  c = <<-E\n  ${[for d in e : -1.5 + f(d)]}\n  E\n} # g",
    r#"{"//":"a","terraform":[{"backend":{"s3":{"key":"${b}"}}}],"variable":{"v":{"type":"string","default":[-1e3]}}}"#,
];

#[test]
fn a_state_is_refused_or_loses_no_resource_and_changes_no_output() {
    fuzz(&[STATE], |bytes| {
        let state = state::parse(bytes).ok()?.unwrap_or_default();
        let whole = serde_json::from_slice::<Value>(bytes).ok()?;
        let resources = whole["resources"].as_array().into_iter().flatten();
        let managed = resources.filter(|resource| resource["mode"] != "data");
        let instances = managed.filter_map(|resource| resource["instances"].as_array());
        assert!(state.resources >= instances.flatten().count() as u64);
        for (name, output) in &state.outputs {
            let value: Value = serde_json::from_str(output.value.get()).unwrap();
            let stored = whole["outputs"][name].get("value");
            assert!(stored.is_none_or(|stored| *stored == value), "{name}");
        }
        Some(())
    });
}

#[test]
fn a_message_names_a_lock_by_its_id_or_not_at_all() {
    fuzz_text(&[STDERR], |text| {
        assert!(text.ends_with(messages::errors(text)));
        let lock = messages::lock(text)?;
        assert!(!lock.id.is_empty() && text.contains(&lock.id));
        Some(())
    });
}

#[test]
fn a_stream_puts_no_secret_in_the_log() {
    fuzz_text(&[STREAM], |text| {
        let console = Console::new([("A", "b")], std::io::sink());
        console.guard(["canary"]);
        let mut stream = Stream::new(&console, true);
        text.lines().for_each(|line| stream.read(line));
        console.log(&stream.text(&stream.errors));
        assert!(!console.tail().contains("canary"));

        let error = stream.errors.first()?;
        let detail = error["detail"].as_str().unwrap_or_default();
        assert!(messages::modules_own_text(error).is_none_or(|own| detail.contains(own)));
        let mut marks = sensitive::Marks::of(["v".to_owned(), "unused".to_owned()]);
        marks.adjust_for(error, &Module::default());
        assert!(marks.variables.contains("unused") || text.contains("unused"));
        Some(())
    });
}

#[test]
fn a_module_with_a_resource_never_reads_as_empty() {
    let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
    fuzz_text(MODULES, move |text| {
        let (folder, name, text) = match text.strip_prefix('{') {
            Some(rest) => (
                &folders[0],
                "a.tf.json",
                format!("{{\"data\":{{\"t\":{{}}}},{rest}"),
            ),
            None => (
                &folders[1],
                "a.tf",
                format!("{text}\nresource \"t\" \"a\" {{}}\n"),
            ),
        };
        std::fs::write(folder.path().join(name), &text).unwrap();
        let module = Module::read(folder.path(), Engine::OpenTofu).unwrap();
        assert!(!module.declares_nothing());
        let is_declared = module.declared("variable").contains_key("v");
        assert!(is_declared || !(module.is_string("v") || module.is_ephemeral("v")));
        module.backend("s3").map(drop)
    });
}

#[test]
fn a_variable_reaches_the_engine_as_the_text_that_it_is() {
    fuzz_text(&["a \"b\" \\ ${c} $${d} %{e}\né\u{7f}"], |text| {
        let variable = Variable {
            name: "v".into(),
            value: text.into(),
            hcl: false,
            json: false,
            sensitive: false,
        };
        let file = variables::file(&[variable], &Module::default()).ok()?;
        let body = hcl_edit::parser::parse_body(&file).expect(&file);
        let value = body.get_attribute("v").and_then(|it| it.value.as_str());
        assert_eq!((body.len(), value), (1, Some(text)));
        Some(())
    });
}
