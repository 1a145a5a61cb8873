//! The Module spec. Names, defaults and schema rules are those of HashiCorp's operator.

#![allow(clippy::duplicated_attributes, reason = "each column has a type")]

use std::collections::BTreeSet;

use hcl_edit::Ident;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceDefinition, JSONSchemaProps,
};
use kube::{CustomResource, CustomResourceExt};
use runwarden_sdk::{ApplyMethod, Engine, Kind};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::status::ModuleStatus;
use crate::api::columns::with_health_columns;
use crate::api::hcp::{DeletionPolicy, HcpObject, Reference, Token, ids};
use crate::api::remote_runs::{RemoteRuns, RemoteStatus};
use crate::api::rules::{ONE_REFERENCE, field, with_rules};
use crate::api::{Managed, Runnable};

/// The module to apply, and the workspace to apply it in.
#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq)]
#[kube(
    group = "app.terraform.io",
    version = "v1alpha2",
    kind = "Module",
    namespaced,
    status = "ModuleStatus",
    doc = "A Terraform module that is applied in a workspace of HCP Terraform or Terraform Enterprise.",
    printcolumn(
        name = "CV Status",
        type_ = "string",
        json_path = ".status.configurationVersion.status"
    ),
    printcolumn(
        name = "Run Status",
        type_ = "string",
        json_path = ".status.run.status"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct ModuleSpec {
    /// The organization that holds the workspace.
    #[schemars(length(min = 1))]
    pub organization: String,
    /// Where to find the API token. An organization token cannot upload code or start runs.
    pub token: Token,
    /// Which module.
    pub module: Source,
    /// The workspace, which must exist. The module becomes its whole configuration.
    #[schemars(transform = ids("^ws-"))]
    pub workspace: Reference,
    /// The label of the module block. It is part of every resource's address.
    #[serde(default = "this")]
    #[schemars(length(min = 1))]
    pub name: String,
    /// The module's inputs. Each gets the value of the workspace's variable of that name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1))]
    pub variables: Vec<Variable>,
    /// The module's outputs to publish, in a ConfigMap and a Secret named `<name>-module-outputs`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1))]
    pub outputs: Vec<Output>,
    /// Any text. Changing it starts a run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub restarted_at: Option<String>,
    /// What deleting this object does. `retain` leaves the resources, and `destroy` destroys them. The workspace stays.
    #[serde(default)]
    pub deletion_policy: DeletionPolicy,
    /// True means `deletionPolicy: destroy`, whatever that field says.
    #[serde(default)]
    pub destroy_on_deletion: bool,
}

/// Where a module comes from.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq)]
pub struct Source {
    /// Any source that Terraform accepts, except a local path.
    #[schemars(length(min = 1))]
    pub source: String,
    /// A version constraint, for a module from a registry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub version: Option<String>,
}

/// One of the module's inputs.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq)]
pub struct Variable {
    /// Its name.
    #[schemars(length(min = 1))]
    pub name: String,
}

/// One of the module's outputs.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema, PartialEq)]
pub struct Output {
    /// Its name.
    #[schemars(length(min = 1))]
    pub name: String,
    /// Whether it goes in the Secret.
    #[serde(default)]
    pub sensitive: bool,
}

/// The names that mean something else in a module block.
const RESERVED: [&str; 8] = [
    "count",
    "depends_on",
    "for_each",
    "lifecycle",
    "locals",
    "providers",
    "source",
    "version",
];
const NOT_A_NAME: &str = "begin with a letter or `_`, and use only letters, digits, `_` and `-`";

/// The CRD as it is installed.
pub fn crd() -> CustomResourceDefinition {
    let (rule, message) = ONE_REFERENCE;
    let mut crd = with_rules(Module::crd(), &[(&["spec.workspace"], rule, message)]);
    // Both operators write `status.run`, so it has the fields of both and requires none.
    if let Some(run) = field(&mut crd, "status.run") {
        let theirs = [
            ("status", "The run's status in the API, such as `planning`."),
            (
                "configurationVersion",
                "The ID of the configuration that it runs.",
            ),
            ("outputRunID", "Only HashiCorp's operator sets it."),
        ];
        run.required = None;
        (run.properties.get_or_insert_default()).extend(theirs.map(|(name, description)| {
            let text = JSONSchemaProps {
                type_: Some("string".to_owned()),
                description: Some(description.to_owned()),
                ..JSONSchemaProps::default()
            };
            (name.to_owned(), text)
        }));
    }
    with_health_columns(crd)
}

impl Managed for Module {
    type Status = ModuleStatus;

    const KIND: &'static str = "Module";
    const FINALIZER: &'static str = "module.app.terraform.io/finalizer";
    const OUTPUTS_INFIX: &'static str = "-module";

    fn status(&self) -> Option<&ModuleStatus> {
        self.status.as_ref()
    }
}

impl HcpObject for Module {
    fn organization(&self) -> &str {
        &self.spec.organization
    }

    fn token(&self) -> &Token {
        &self.spec.token
    }

    fn needs_token_to_delete(&self) -> bool {
        self.spec.destroy_on_deletion || self.spec.deletion_policy == DeletionPolicy::Destroy
    }

    fn problems(&self) -> Vec<String> {
        let spec = &self.spec;
        let mut problems = Vec::from_iter(spec.workspace.problem("workspace"));
        if ["./", "../", "/"]
            .iter()
            .any(|it| spec.module.source.starts_with(it))
        {
            problems
                .push("spec.module.source: give a registry address or a URL, not a path".into());
        }
        if Ident::try_new(spec.name.as_str()).is_err() {
            problems.push(format!("spec.name: {NOT_A_NAME}"));
        }
        let variables = spec.variables.iter().map(|it| it.name.as_str());
        problems.extend(name_problems("variables", variables, &RESERVED));
        let outputs = spec.outputs.iter().map(|it| it.name.as_str());
        problems.extend(name_problems("outputs", outputs, &[]));
        problems
    }
}

impl RemoteRuns for Module {
    fn remote(status: &ModuleStatus) -> &RemoteStatus {
        &status.remote
    }

    fn remote_mut(status: &mut ModuleStatus) -> &mut RemoteStatus {
        &mut status.remote
    }
}

impl Runnable for Module {
    const POLICY_KIND: Kind = Kind::Module;

    fn engine(&self) -> Engine {
        Engine::Terraform
    }

    fn deletion_policy(&self) -> runwarden_sdk::DeletionPolicy {
        match self.needs_token_to_delete() {
            true => runwarden_sdk::DeletionPolicy::Destroy,
            false => runwarden_sdk::DeletionPolicy::Retain,
        }
    }

    fn apply_method(&self) -> ApplyMethod {
        match self.status.as_ref().is_some_and(|it| it.auto_apply) {
            true => ApplyMethod::Auto,
            false => ApplyMethod::Manual,
        }
    }
}

/// The first few, so that the message stays short.
fn name_problems<'a>(
    field: &'a str,
    names: impl Iterator<Item = &'a str>,
    reserved: &'a [&str],
) -> impl Iterator<Item = String> {
    let mut seen = BTreeSet::new();
    let problems = names.enumerate().filter_map(move |(index, name)| {
        let problem = match name {
            _ if Ident::try_new(name).is_err() => NOT_A_NAME,
            _ if reserved.contains(&name) => "Terraform reserves this name",
            _ if !seen.insert(name) => "list each name once",
            _ => return None,
        };
        Some(format!("spec.{field}[{index}]: {problem}"))
    });
    problems.take(10)
}

fn this() -> String {
    "this".to_owned()
}
