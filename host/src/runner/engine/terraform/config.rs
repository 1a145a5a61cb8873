//! The files that give a root module its variables and its backend, keeping both out of `argv`.

use std::fmt::Write;
use std::path::Path;

use serde_json::{Value, json};

use super::DATA;
use crate::runner::engine::{Backend, Error, Setup, Variable};

// Of several such files the last by name wins. Every command reads them, which matters to
// OpenTofu: it allows variables in backends and module sources.
const VARIABLES: &str = "zzz_runwarden.auto.tfvars";
const BACKEND: &str = "zzz_runwarden_override.tf.json";

pub fn is_opentofu(setup: &Setup) -> bool {
    setup.engine == runwarden_sdk::Engine::OpenTofu
}

pub fn files(setup: &Setup) -> Result<Vec<(&'static str, String)>, Error> {
    let assignments = setup.variables.iter().map(assignment);
    let mut files = vec![(VARIABLES, assignments.collect::<Result<_, _>>()?)];
    match &setup.backend {
        Backend::Source => {}
        Backend::Terraform { kind, config } => {
            let text = json!({"terraform": {"backend": {kind: config}}}).to_string();
            // Only OpenTofu reads these strings as templates.
            files.push((
                BACKEND,
                if is_opentofu(setup) {
                    literal(&text)
                } else {
                    text
                },
            ));
        }
        Backend::Pulumi(_) => {
            return Err(Error::misconfigured(
                "a backend URL is for Pulumi; give the backend's type and arguments instead",
            ));
        }
    }
    Ok(files)
}

/// Refuses state that would be lost with the process, going by what `init` recorded.
pub fn check_backend(setup: &Setup) -> Result<(), Error> {
    let record = std::fs::read(setup.directory.join(DATA).join("terraform.tfstate"));
    let record: Value = serde_json::from_slice(&record.unwrap_or_default()).unwrap_or_default();
    let backend = &record["backend"];
    let is_default = setup
        .workspace
        .as_deref()
        .is_none_or(|name| name == "default");
    let path = backend["config"][if is_default { "path" } else { "workspace_dir" }].as_str();
    match backend["type"].as_str() {
        Some("local") if path.is_some_and(|path| setup.outlives(Path::new(path))) => Ok(()),
        None | Some("local" | "inmem") => Err(Error::misconfigured(
            "the state would be lost with the Pod: use a remote backend, \
             or a local one whose path is on a persistent volume",
        )),
        Some(_) => Ok(()),
    }
}

fn assignment(variable: &Variable) -> Result<String, Error> {
    let Variable { name, value, .. } = variable;
    let is_identifier = name.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && name
            .chars()
            .all(|c| c.is_alphanumeric() || matches!(c, '_' | '-'));
    if !is_identifier {
        return Err(Error::misconfigured(format!(
            "{name:?} cannot name a variable: use letters, digits, _ and -, and no digit first"
        )));
    }
    let value = if variable.hcl {
        value.trim().to_owned()
    } else {
        quote(value)
    };
    Ok(format!("{name} = {value}\n"))
}

fn quote(text: &str) -> String {
    let mut quoted = String::new();
    for character in text.chars() {
        match character {
            '"' | '\\' => quoted.extend(['\\', character]),
            '\n' => quoted.push_str("\\n"),
            '\r' => quoted.push_str("\\r"),
            '\t' => quoted.push_str("\\t"),
            _ if character.is_control() => _ = write!(quoted, "\\u{:04x}", u32::from(character)),
            _ => quoted.push(character),
        }
    }
    // An escaped brace starts no template, however many `$` or `%` come before it.
    format!(
        "\"{}\"",
        quoted.replace("${", "$\\u007b").replace("%{", "%\\u007b")
    )
}

fn literal(template: &str) -> String {
    template.replace("${", "$${").replace("%{", "%%{")
}
