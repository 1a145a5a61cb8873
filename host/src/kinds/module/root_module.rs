//! The root module that calls a Module's module. Its addresses are those of HashiCorp's operator.

use std::io;
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use hcl_edit::expr::Expression;

use crate::api::module::ModuleSpec;
use crate::lifecycle::InputDigests;

/// All in the spec that calls for a run when it changes. The order of its lists does not.
pub fn inputs(spec: &ModuleSpec) -> InputDigests {
    let mut inputs = InputDigests::default();
    inputs.insert(
        "source",
        [&spec.module.source]
            .into_iter()
            .chain(&spec.module.version),
    );
    inputs.insert("name", [&spec.name]);
    inputs.insert("variables", variables(spec));
    inputs.insert("outputs", outputs(spec).iter().map(|it| format!("{it:?}")));
    inputs.insert("restarted-at", &spec.restarted_at);
    inputs
}

/// The gzipped tar archive to upload, with one file in the workspace's working directory.
pub fn archive(spec: &ModuleSpec, working_directory: &str) -> io::Result<Vec<u8>> {
    let (text, mut header) = (render(spec), tar::Header::new_gnu());
    header.set_size(text.len() as u64);
    header.set_mode(0o644);
    let path = Path::new(working_directory.trim_start_matches('/')).join("main.tf");
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    archive.append_data(&mut header, path, text.as_bytes())?;
    archive.into_inner()?.finish()
}

/// The spec must be valid, so that each name is an identifier.
fn render(spec: &ModuleSpec) -> String {
    let (label, quoted) = (&spec.name, |text: &str| Expression::from(text).to_string());
    let mut text = String::new();
    for name in variables(spec) {
        text += &format!("variable \"{name}\" {{}}\n");
    }
    text += &format!(
        "module \"{label}\" {{\n  source = {}\n",
        quoted(&spec.module.source)
    );
    text.extend((spec.module.version.iter()).map(|it| format!("  version = {}\n", quoted(it))));
    for name in variables(spec) {
        text += &format!("  {name} = var.{name}\n");
    }
    text += "}\n";
    for (name, sensitive) in outputs(spec) {
        text += &format!(
            "output \"{name}\" {{\n  value = module.{label}.{name}\n  sensitive = {sensitive}\n}}\n"
        );
    }
    text
}

fn variables(spec: &ModuleSpec) -> Vec<&str> {
    let mut names = Vec::from_iter(spec.variables.iter().map(|it| it.name.as_str()));
    names.sort_unstable();
    names
}

fn outputs(spec: &ModuleSpec) -> Vec<(&str, bool)> {
    let mut all = Vec::from_iter(
        spec.outputs
            .iter()
            .map(|it| (it.name.as_str(), it.sensitive)),
    );
    all.sort_unstable();
    all
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn spec(mut fields: Value) -> ModuleSpec {
        fields["organization"] = "acme".into();
        fields["token"] = json!({"secretKeyRef": {"key": "token"}});
        fields["workspace"] = json!({"name": "demo"});
        serde_json::from_value(fields).unwrap()
    }

    #[test]
    fn a_source_stays_one_string_whatever_it_holds() {
        let source = "a\"\n}\nresource \"x\" \"y\" {} ${file(\"/etc/passwd\")} %{ if true } \\";
        let text = render(&spec(json!({"module": {"source": source}})));
        let body = hcl_edit::parser::parse_body(&text).unwrap();
        let blocks = Vec::from_iter(body.blocks());
        assert_eq!(blocks.len(), 1, "{text}");
        assert_eq!(
            blocks[0]
                .body
                .get_attribute("source")
                .unwrap()
                .value
                .as_str(),
            Some(source)
        );
    }

    #[test]
    fn only_what_a_run_would_see_is_an_input() {
        let with = |variables: [&str; 2], policy| {
            let variables = variables.map(|name| json!({"name": name}));
            inputs(&spec(
                json!({"module": {"source": "a/b/c"}, "variables": variables, "deletionPolicy": policy}),
            ))
        };
        assert_eq!(with(["a", "b"], "retain"), with(["b", "a"], "destroy"));
        assert_ne!(with(["a", "b"], "retain"), with(["a", "c"], "retain"));
    }
}
