//! What an engine is given. These types hold secrets, and so have no `Debug`.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Where an engine works, and on what.
#[derive(Clone, Default)]
pub struct Setup {
    /// Which engine. Its program is `tofu`, `terraform` or `pulumi`, on the console's `PATH`.
    pub engine: runwarden_sdk::Engine,
    /// The absolute path of the root module or project. The engine writes to it.
    pub directory: PathBuf,
    /// The absolute path of a writable folder outside the source, for the engine's own files.
    pub scratch: PathBuf,
    /// Input variables, or Pulumi configuration.
    pub variables: Vec<Variable>,
    /// Where the state is kept.
    pub backend: Backend,
    /// The folders that outlive the process. State in a file anywhere else is refused.
    pub durable: Vec<PathBuf>,
    /// The Terraform workspace (`default` if none), or the Pulumi stack (required).
    pub workspace: Option<String>,
    /// Pulumi's secrets provider, for a stack that does not exist yet.
    pub secrets_provider: Option<String>,
    /// Whether the process will only destroy, read state or unlock. Pulumi then goes on
    /// without dependencies that fail to install.
    pub state_only: bool,
}

/// An input variable, or a key of Pulumi configuration.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Variable {
    /// Its name.
    pub name: String,
    /// Its value.
    pub value: String,
    /// Whether the value is an HCL expression (under Pulumi, JSON or YAML) and not a string.
    pub hcl: bool,
    /// Whether the value is secret.
    pub sensitive: bool,
}

/// Where state is kept.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Backend {
    /// Wherever the source says: its `backend` or `cloud` block, or `backend.url` in `Pulumi.yaml`.
    /// A source that does not say is refused.
    #[default]
    Source,
    /// A Terraform backend, in place of any that the source names.
    Terraform {
        /// Its type, such as `kubernetes` or `s3`.
        kind: String,
        /// Its arguments.
        config: BTreeMap<String, Value>,
    },
    /// A Terraform backend that the user did not choose. A source that names its own is refused:
    /// planning it against another, empty state would create everything again.
    Default {
        /// Its type.
        kind: String,
        /// Its arguments.
        config: BTreeMap<String, Value>,
    },
    /// A `terraform` block that holds a backend, in place of any that the source names.
    Hcl(String),
    /// A Pulumi backend's URL.
    Pulumi(String),
}

impl Setup {
    /// Whether a path, absolute or from `directory`, is in a folder that outlives the process.
    pub(super) fn outlives(&self, path: &Path) -> bool {
        let path = self.directory.join(path);
        let climbs = path.components().any(|part| part == Component::ParentDir);
        !climbs && self.durable.iter().any(|folder| path.starts_with(folder))
    }

    /// The sensitive variables' values, and each string within those that are expressions.
    pub(super) fn secrets(&self) -> Vec<String> {
        let mut secrets = Vec::new();
        for variable in self.variables.iter().filter(|variable| variable.sensitive) {
            secrets.push(variable.value.clone());
            if variable.hcl {
                secrets.extend(quoted(&variable.value));
            }
        }
        secrets
    }
}

/// JSON or a quoted string that HCL reads as it stands. An escaped brace starts no template,
/// however many `$` or `%` come before it.
pub fn without_templates(quoted: &str) -> String {
    quoted.replace("${", "$\\u007b").replace("%{", "%\\u007b")
}

/// The double-quoted strings of an expression, unescaped where JSON's rules allow.
fn quoted(expression: &str) -> Vec<String> {
    let mut found = Vec::new();
    let mut open = None;
    let mut characters = expression.char_indices();
    while let Some((at, character)) = characters.next() {
        match (character, open) {
            ('\\', Some(_)) => _ = characters.next(),
            ('"', None) => open = Some(at),
            ('"', Some(start)) => {
                let unescaped = serde_json::from_str(&expression[start..=at]);
                found.push(unescaped.unwrap_or_else(|_| expression[start + 1..at].to_owned()));
                open = None;
            }
            _ => {}
        }
    }
    found
}
