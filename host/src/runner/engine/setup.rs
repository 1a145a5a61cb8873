//! An engine's settings. These types hold secrets, so they have no `Debug`.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::lifecycle::redact::{credentials, quoted};
use crate::runner::folder::Reads;

/// Where an engine works, and on what.
#[derive(Clone, Default)]
pub struct Setup {
    /// Which engine. Its program is `tofu`, `terraform` or `pulumi`, on the console's `PATH`.
    pub engine: runwarden_sdk::Engine,
    /// The absolute path of the root module or project. The engine writes to it.
    pub directory: PathBuf,
    /// The absolute path of a writable folder outside the source, for the engine's own files.
    pub scratch: PathBuf,
    /// The path of `directory` within the source, for messages.
    pub folder: String,
    /// The folders whose changes during a plan are carried over to the apply, such as the source
    /// and `/tmp`.
    pub carried: Vec<PathBuf>,
    /// Input variables, or Pulumi configuration.
    pub variables: Vec<Variable>,
    /// The path and the text of each var file, in order.
    pub var_files: Vec<(String, String)>,
    /// What to add to the environment while modules and providers are downloaded. It holds credentials.
    pub download_env: Vec<(String, String)>,
    /// The watch on the source, which must not count the runner's own reads.
    pub reads: Reads,
    /// For an apply, the variables' current values. Only the ephemeral ones replace the plan's.
    pub current: Vec<Variable>,
    /// The values in the environment that came from Secrets.
    pub secrets: Vec<String>,
    /// What [`super::Engine::hides_keys`] returned after the last plan.
    pub hides_keys: bool,
    /// Where the state is kept.
    pub backend: Backend,
    /// The folders that outlive the process. State in a file anywhere else is refused.
    pub durable: Vec<PathBuf>,
    /// The Terraform workspace (`default` if none), or the Pulumi stack (required).
    pub workspace: Option<String>,
    /// Pulumi's secrets provider, for a stack that does not exist yet.
    pub secrets_provider: Option<String>,
    /// Whether Pulumi updates without `--plan`, after a second preview that lists the same changes.
    pub unenforced: bool,
    /// Whether the process will only destroy, read state or unlock. Pulumi then continues even if
    /// its dependencies fail to install.
    pub state_only: bool,
    /// Whether the source and the environment may have been written for another backend, as when a
    /// state is moved. [`Backend::Default`] then overrides them.
    pub is_previous: bool,
    /// Whether the saved plan names another backend than the one that its state is in now.
    pub retargets_plan: bool,
    /// The URL of the provider cache, if there is one.
    pub provider_cache: Option<String>,
    /// For an apply, where [`super::set_aside`] may have put what its plan installed.
    pub installed: Option<PathBuf>,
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
    /// Whether the value is data in JSON. It keeps its type, unless the module takes only a string.
    pub json: bool,
    /// Whether the value is secret.
    pub sensitive: bool,
}

/// Where state is kept.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Backend {
    /// The backend that the source names: in a `backend` or `cloud` block, or `backend.url` in
    /// `Pulumi.yaml`. A source that names none is refused.
    #[default]
    Source,
    /// A Terraform backend, in place of any that the source names.
    Terraform {
        /// Its type, such as `kubernetes` or `s3`.
        kind: String,
        /// Its arguments.
        config: BTreeMap<String, Value>,
    },
    /// A Terraform backend that the user did not choose. A source that names its own backend is
    /// refused, because a plan against a different, empty state would create everything again.
    Default {
        /// Its type.
        kind: String,
        /// Its arguments.
        config: BTreeMap<String, Value>,
    },
    /// The state store. The runner serves it, and gives the engine a [`Self::Default`] that reaches it.
    Store,
    /// A `terraform` block that holds a backend, in place of any that the source names.
    Hcl(String),
    /// A Pulumi backend's URL.
    Pulumi(String),
}

impl Setup {
    /// Whether a path, absolute or relative to `directory`, is in a folder that outlives the
    /// process.
    pub(super) fn is_durable(&self, path: &Path) -> bool {
        let path = self.directory.join(path);
        let climbs = path.components().any(|part| part == Component::ParentDir);
        !climbs && self.durable.iter().any(|folder| path.starts_with(folder))
    }

    /// The sensitive variables, both as planned and as they are now.
    pub(super) fn sensitive_variables(&self) -> impl Iterator<Item = &Variable> {
        (self.variables.iter().chain(&self.current)).filter(|it| it.sensitive)
    }

    /// The values that no output or address may show: the sensitive variables' values, each string
    /// within those that are expressions, and the credentials in the environment.
    pub(super) fn guarded(&self) -> Vec<String> {
        let mut secrets = Vec::from_iter(self.secrets.iter().flat_map(|value| credentials(value)));
        for variable in self.sensitive_variables() {
            secrets.extend(credentials(&variable.value));
            if variable.hcl {
                secrets.extend(quoted(&variable.value).into_iter().map(|(_, text)| text));
            }
        }
        secrets
    }
}

/// Escapes JSON or a quoted string so that HCL reads it literally. An escaped brace starts no
/// template, however many `$` or `%` come before it.
pub fn without_templates(quoted: &str) -> String {
    quoted.replace("${", "$\\u007b").replace("%{", "%\\u007b")
}
