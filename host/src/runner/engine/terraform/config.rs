//! The files that give a root module its variables and its backend, keeping both out of `argv`.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use serde_json::{Value, json};

use super::DATA;
use crate::runner::engine::{Backend, Error, Setup, Variable, without_templates};

// Of several such files the last by name wins. Every command reads them, which matters to
// OpenTofu: it allows variables in backends and module sources.
const VARIABLES: &str = "zzz_runwarden.auto.tfvars";
const OVERRIDE_JSON: &str = "zzz_runwarden_override.tf.json";
const OVERRIDE_HCL: &str = "zzz_runwarden_override.tf";
const ADDITION: &str = "zzz_runwarden.tf.json";

const HAS_OWN_BACKEND: &str = "the source names a backend of its own, and its state may be there: \
    set spec.backend.fromSource to use it, or give another backend in spec.backend";

pub fn is_opentofu(setup: &Setup) -> bool {
    setup.engine == runwarden_sdk::Engine::OpenTofu
}

pub fn files(setup: &Setup) -> Result<Vec<(&'static str, String)>, Error> {
    let assignments = setup.variables.iter().map(assignment);
    let mut files = vec![(VARIABLES, assignments.collect::<Result<_, _>>()?)];
    match &setup.backend {
        Backend::Source => {}
        Backend::Terraform { kind, config } => {
            files.push((OVERRIDE_JSON, block(setup, kind, config)))
        }
        // As no override, it collides with a backend of the source's.
        Backend::Default { kind, config } => files.push((ADDITION, block(setup, kind, config))),
        Backend::Hcl(text) => files.push((OVERRIDE_HCL, format!("{text}\n"))),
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
    // An override file of the source's replaces a default backend without colliding.
    if let Backend::Default { kind, config } = &setup.backend {
        let mut texts = config.iter().filter(|(_, value)| value.is_string());
        if backend["type"] != **kind || texts.any(|(name, value)| backend["config"][name] != *value)
        {
            return Err(Error::misconfigured(HAS_OWN_BACKEND));
        }
    }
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

/// Puts a collision with the default backend in the user's terms.
pub fn explain(setup: &Setup, error: Error) -> Error {
    let text = error.to_string().to_lowercase();
    let phrases = [
        "duplicate backend configuration",
        "duplicate 'backend'",
        "both a backend and",
    ];
    match setup.backend {
        Backend::Default { .. } if phrases.iter().any(|phrase| text.contains(phrase)) => {
            Error::misconfigured(HAS_OWN_BACKEND)
        }
        _ => error,
    }
}

fn block(setup: &Setup, kind: &str, config: &BTreeMap<String, Value>) -> String {
    let text = json!({"terraform": {"backend": {kind: config}}}).to_string();
    // Only OpenTofu reads these strings as templates.
    if is_opentofu(setup) {
        literal(&text)
    } else {
        text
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
    format!("\"{}\"", without_templates(&quoted))
}

fn literal(template: &str) -> String {
    template.replace("${", "$${").replace("%{", "%%{")
}
