//! A run's inputs: the spec's variables with their values, and the digests that tell when they change.

use kube::ResourceExt;
use secrecy::{ExposeSecret, SecretString};

use crate::api::hcp::KeyRef;
use crate::api::workspace::{Variable, Workspace, WorkspaceSpec};
use crate::cluster::{Error, Handle, Holder};
use crate::hcp::runs::Given;
use crate::lifecycle::{Condition, InputDigests, Reason};

/// The spec's variables.
#[derive(Debug, Default)]
pub struct Inputs {
    /// Every variable of the spec, of both categories.
    pub variables: Vec<Input>,
    /// The digests of everything in the spec that affects a run; `None` if a value is missing.
    pub digests: Option<InputDigests>,
}

/// One variable of the spec.
#[derive(Debug)]
pub struct Input {
    /// `terraform` or `env`.
    pub category: &'static str,
    /// As the spec has it.
    pub variable: Variable,
    /// `None` when its Secret or ConfigMap, or the key in it, is missing or is not text.
    pub value: Option<SecretString>,
    /// Goes into every digest of the value, so that nobody can guess a secret from status.
    pub salt: String,
}

impl Inputs {
    /// Reads the values. The object is requeued when a Secret or ConfigMap changes.
    pub async fn read(handle: &Handle<Workspace>) -> Result<Self, Error> {
        let spec = &handle.object().spec;
        let mut variables = Vec::new();
        for (category, list) in [
            ("terraform", &spec.terraform_variables),
            ("env", &spec.environment_variables),
        ] {
            for variable in list {
                let (value, salt) = value(handle, variable).await?.unzip();
                let (value, salt) = (value.map(SecretString::from), salt.unwrap_or_default());
                variables.push(Input {
                    category,
                    variable: variable.clone(),
                    value,
                    salt,
                });
            }
        }
        let digests = digests(spec, &variables);
        Ok(Self { variables, digests })
    }

    /// Why not every value is known.
    pub fn incomplete(&self) -> Option<Condition> {
        let input = self.variables.iter().find(|input| input.value.is_none())?;
        let source = match (input.secret(), input.config_map()) {
            (Some(from), _) => format!("key {:?} of Secret {:?}", from.key, from.name),
            (_, Some(from)) => format!("key {:?} of ConfigMap {:?}", from.key, from.name),
            _ => "a value".to_owned(),
        };
        let message = format!(
            "Variable {} needs {source}, which is missing or is not text.",
            input.variable.name
        );
        Some(Condition::stalled(Reason::VariableMissing, message).with_exit())
    }

    /// The variables whose values must not be shown.
    pub fn secrets(&self, handle: &Handle<Workspace>) -> Given {
        let secrets =
            (self.variables.iter()).filter(|it| it.variable.sensitive || it.secret().is_some());
        let set = handle.object().spec.variable_sets.first();
        Given {
            variables: Vec::from_iter(
                secrets.map(|it| (it.variable.name.clone(), it.value.clone())),
            ),
            digest: self.digests.as_ref().map(InputDigests::digest),
            is_complete: true,
            variable_set: set.map(|set| set.label().to_owned()),
        }
    }
}

impl Input {
    fn secret(&self) -> Option<&KeyRef> {
        self.variable.value_from.as_ref()?.secret_key_ref.as_ref()
    }

    fn config_map(&self) -> Option<&KeyRef> {
        let from = self.variable.value_from.as_ref()?;
        from.config_map_key_ref.as_ref()
    }
}

fn digests(spec: &WorkspaceSpec, variables: &[Input]) -> Option<InputDigests> {
    let mut digests = InputDigests::default();
    for input in variables {
        let kind = match input.category {
            "env" => "env",
            _ => "variable",
        };
        let name = format!("{kind}/{}", input.variable.name);
        let syntax = if input.variable.hcl { "hcl" } else { "text" };
        let value = input.value.as_ref()?.expose_secret();
        digests.insert(name, [&input.salt, syntax, value]);
    }
    let vcs = (spec.version_control.iter()).flat_map(|vcs| [&vcs.repository, &vcs.branch]);
    let source = vcs.chain([&spec.working_directory]);
    digests.insert("source", source.map(|it| it.as_deref().unwrap_or_default()));
    digests.insert("version", &spec.terraform_version);
    let sets = spec.variable_sets.iter().map(|set| set.label());
    digests.insert("variable-sets", sets);
    Some(digests)
}

/// A variable's value and its salt.
async fn value(
    handle: &Handle<Workspace>,
    variable: &Variable,
) -> Result<Option<(String, String)>, Error> {
    let Some(from) = &variable.value_from else {
        let salted = |value| (value, handle.uid().to_owned());
        return Ok(variable.value.clone().map(salted));
    };
    if let Some(from) = &from.secret_key_ref {
        let secret = handle.lookup(Holder::Secret, &from.name).await?;
        return Ok(secret.and_then(|secret| {
            let text = str::from_utf8(secret.data.get(&from.key)?).ok()?;
            Some((text.trim().to_owned(), secret.uid))
        }));
    }
    let Some(from) = &from.config_map_key_ref else {
        return Ok(None);
    };
    // As in a Pod's `configMapKeyRef`, a key under `binaryData` does not count.
    let map = handle.config_map(&from.name).await?;
    Ok(map.and_then(|map| Some((map.data.as_ref()?.get(&from.key)?.clone(), map.uid()?))))
}
