//! What a Stack asks for.
#![allow(clippy::duplicated_attributes, reason = "each column has a type")]

use std::collections::BTreeSet;

use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    EnvFrom, EnvVar, Git, HostCredentials, NameRef, PodOverrides, PullRequests, ReportTool, Source,
    StackStatus, Variable,
};
use crate::api::schema::{any_object, is_default};
use crate::lifecycle::digest;

/// The annotation that says that a Stack has a state with resources. Unlike status, it survives a restore.
pub const LINEAGE: &str = "runwarden.io/lineage";

/// The code, its inputs, and the settings of the Jobs that run it.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "runwarden.io",
    version = "v1alpha1",
    kind = "Stack",
    namespaced,
    status = "StackStatus",
    category = "runwarden",
    doc = "OpenTofu, Terraform or Pulumi code that runs in Kubernetes Jobs.",
    printcolumn(name = "Engine", type_ = "string", json_path = ".spec.engine"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].status"
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].reason"
    ),
    printcolumn(name = "Run", type_ = "string", json_path = ".status.run.phase"),
    printcolumn(name = "Resources", type_ = "integer", json_path = ".status.resources"),
    printcolumn(name = "Policy", type_ = "string", json_path = ".status.policy"),
    printcolumn(
        name = "Age",
        type_ = "date",
        json_path = ".metadata.creationTimestamp"
    ),
    printcolumn(
        name = "Message",
        type_ = "string",
        json_path = ".status.conditions[?(@.type==\"Ready\")].message",
        priority = "1"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct StackSpec {
    /// What runs the code.
    #[serde(default)]
    pub engine: Engine,
    /// The engine's version, which is the tag of its image. The default is the operator's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}$"))]
    pub version: Option<String>,
    /// An image to use in place of the engine's official one. The engine must be on its PATH.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// Where the code comes from.
    pub source: Source,
    /// Credentials for the hosts of private modules, providers and submodules. The source's own reach its host without this.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["host"]))]
    pub module_credentials: Vec<HostCredentials>,
    /// Files of variables, by their paths from the Stack's folder. A later file overrides an earlier one, and variables overrides them all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 100), inner(length(min = 1, max = 1024)))]
    pub var_files: Vec<String>,
    /// Input variables, or Pulumi configuration.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub variables: Vec<Variable>,
    /// The engine's environment. It overrides envFrom.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub env: Vec<EnvVar>,
    /// Secrets and ConfigMaps whose keys are all added to the engine's environment.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub env_from: Vec<EnvFrom>,
    /// Where the state is kept. By default, OpenTofu and Terraform keep it in the operator's state store.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backend: Option<Backend>,
    /// Where the state was before backend changed. A Job copies it from there, once. {} stands for the state store.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous_backend: Option<PreviousBackend>,
    /// The name that the state store keeps the state under. The default is the Stack's name. After renaming a Stack, set this to the old name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$"))]
    pub state_name: Option<String>,
    /// The OpenTofu or Terraform workspace within a backend of your own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workspace: Option<String>,
    /// Settings for Pulumi.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pulumi: Option<Pulumi>,
    /// Tools to run after each plan, such as a scanner or a cost estimator. Policies can read what they print.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub reports: Vec<ReportTool>,
    /// Who approves a plan when no policy has an opinion.
    #[serde(default)]
    pub apply_method: ApplyMethod,
    /// The most that deleting the Stack may do.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,
    /// Whether a policy may delete this Stack when it is idle, after a warning. `deletionPolicy` then applies.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_expiry: bool,
    /// Stacks of this namespace that must be ready before this one runs, and that are destroyed after it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub depends_on: Vec<NameRef>,
    /// How long after the last run to plan again and look for drift, such as 6h. By default there is no drift check.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub drift_interval: Option<String>,
    /// Stops the operator from starting Jobs and asking policies. A Job that is running continues to its end.
    #[serde(default, skip_serializing_if = "is_default")]
    pub suspend: bool,
    /// How many finished Runs to keep. The default is the operator's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100))]
    pub history_limit: Option<i32>,
    /// The service account of the Pods. By default the Stack gets its own, which has no other rights.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub service_account_name: Option<String>,
    /// Changes to the Pods. None of them can lift the restricted Pod Security level.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pod: PodOverrides,
}

/// What runs the code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Engine {
    /// OpenTofu.
    #[default]
    OpenTofu,
    /// Terraform.
    Terraform,
    /// Pulumi.
    Pulumi,
}

/// Who approves a plan when no policy has an opinion.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ApplyMethod {
    /// A person.
    #[default]
    Manual,
    /// The operator, for the runs that it started.
    Auto,
}

/// The most that deleting the Stack may do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DeletionPolicy {
    /// Leave the infrastructure and its state.
    #[default]
    Retain,
    /// Wait until the state is empty, and destroy nothing.
    Soft,
    /// Destroy the infrastructure.
    Destroy,
    /// Drop the state, whatever it holds.
    Force,
}

/// A backend of your own. Give exactly one of type, hcl, url and fromSource.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Backend {
    /// The type of an OpenTofu or Terraform backend, such as s3. It is merged into a backend of the same type in the source, and replaces any other.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub r#type: Option<String>,
    /// The arguments of that backend. Credentials belong in env.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schemars(schema_with = "any_object")]
    pub config: Map<String, Value>,
    /// A whole terraform block with a backend block in it. It is merged into a backend of the same type in the source, and replaces any other.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hcl: Option<String>,
    /// The URL of a Pulumi backend.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// Use the backend that the source names.
    #[serde(default, skip_serializing_if = "is_default")]
    pub from_source: bool,
}

/// A backend to move the state from. With none of type, hcl and fromSource, it is the state store.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PreviousBackend {
    /// The fields of a backend.
    #[serde(flatten)]
    pub backend: Backend,
    /// The workspace within that backend.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workspace: Option<String>,
}

/// Settings for Pulumi.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Pulumi {
    /// The Pulumi stack, which is created if it does not exist.
    pub stack: String,
    /// The secrets provider of a stack that is created, such as passphrase or an awskms URL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secrets_provider: Option<String>,
    /// Whether Pulumi holds each step of an update to the saved plan (default true). Set it to false if Pulumi wrongly says "violates plan". An update then previews again, and goes on only if that lists the same changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub enforce_plan: Option<bool>,
}

impl Stack {
    /// The name that its state is kept under in the state store.
    pub fn state_name(&self) -> String {
        (self.spec.state_name.clone()).unwrap_or_else(|| self.name_any())
    }

    /// A digest of where the spec says that the state is.
    pub fn backend_digest(&self) -> String {
        let spec = &self.spec;
        let stack = spec.pulumi.as_ref().map(|pulumi| &pulumi.stack);
        let renamed = (spec.state_name.as_ref()).filter(|name| **name != self.name_any());
        let place = serde_json::json!([spec.backend, spec.workspace, stack.or(renamed)]);
        digest([place.to_string()])[..24].to_owned()
    }

    /// The value of [`LINEAGE`] for a state of this lineage.
    pub fn lineage_annotation(&self, lineage: &str) -> String {
        let owner = digest([self.name_any(), self.backend_digest()]);
        format!("{owner:.8}/{lineage}")
    }

    /// The lineage in [`LINEAGE`], unless that was copied from a Stack with another name or backend.
    pub fn annotated_lineage(&self) -> Option<&str> {
        self.annotations()
            .get(LINEAGE)?
            .strip_prefix(&self.lineage_annotation(""))
    }
}

impl PreviousBackend {
    /// The backend, unless it is the state store.
    pub fn own(&self) -> Option<&Backend> {
        Some(&self.backend).filter(|backend| !is_default(*backend))
    }
}

impl StackSpec {
    /// Whether `previousBackend` names the state store.
    pub fn leaves_store(&self) -> bool {
        self.previous_backend
            .as_ref()
            .is_some_and(|it| it.own().is_none())
    }

    /// Its repository, if the operator is to preview that repository's pull requests.
    pub fn pull_requests(&self) -> Option<(&Git, &PullRequests)> {
        let git = self.source.git.as_ref()?;
        Some((git, git.pull_requests.as_ref()?))
    }

    /// The spec as a preview gets it, with any `previewIdentity` in the place of the Stack's identity.
    #[must_use]
    pub fn for_preview(&self) -> Self {
        let mut spec = self.clone();
        let Some(own) = (spec.source.git.as_mut()).and_then(|git| git.preview_identity.take())
        else {
            return spec;
        };
        let is_secret = |it: &EnvVar| it.value_from.iter().any(|it| it.secret_key_ref.is_some());
        spec.env
            .retain(|it| !is_secret(it) && own.env.iter().all(|own| own.name != it.name));
        spec.env_from.retain(|it| it.secret_ref.is_none());
        (spec.variables).retain(|it| own.variables.iter().all(|own| own.name != it.name));
        spec.env.extend(own.env);
        spec.env_from.extend(own.env_from);
        spec.variables.extend(own.variables);
        spec.service_account_name = own.service_account_name;
        let pod = &mut spec.pod;
        (pod.labels, pod.annotations) = (own.labels, own.annotations);
        (pod.volumes, pod.volume_mounts) = (own.volumes, own.volume_mounts);
        spec
    }

    /// The Stacks that it names in `dependsOn` or takes an output from.
    pub fn dependencies(&self) -> BTreeSet<String> {
        let variables = self.variables.iter().map(|variable| &variable.value_from);
        let outputs = variables
            .chain(self.env.iter().map(|variable| &variable.value_from))
            .filter_map(|from| Some(&from.as_ref()?.stack_output.as_ref()?.name));
        let named = self.depends_on.iter().map(|stack| &stack.name);
        named.chain(outputs).cloned().collect()
    }
}
