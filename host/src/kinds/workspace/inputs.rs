//! What a run is made from: the spec's variables with their values read, and digests of them.

use kube::ResourceExt;
use secrecy::{ExposeSecret, SecretString};

use crate::api::workspace::{KeyRef, Variable, Workspace, WorkspaceSpec};
use crate::cluster::{Error, Handle};
use crate::lifecycle::{Condition, InputDigests, Reason};

/// The spec's variables.
#[derive(Debug, Default)]
pub struct Inputs {
    /// Every variable of the spec, of both categories.
    pub variables: Vec<Input>,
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
    /// Goes into every digest of the value, so that status gives no means to guess a secret.
    pub salt: String,
}

impl Inputs {
    /// Reads the values. The object is woken when a source changes.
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
        Ok(Self { variables })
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

    /// The digests of everything in the spec that changes what a run does, if all of it is known.
    pub fn digests(&self, spec: &WorkspaceSpec) -> Option<InputDigests> {
        let mut digests = InputDigests::default();
        for Input {
            category,
            variable,
            value,
            salt,
        } in &self.variables
        {
            let kind = if *category == "env" {
                "env"
            } else {
                "variable"
            };
            let syntax = if variable.hcl { "hcl" } else { "text" };
            digests.insert(
                format!("{kind}/{}", variable.name),
                [salt, syntax, value.as_ref()?.expose_secret()],
            );
        }
        let vcs = spec
            .version_control
            .iter()
            .flat_map(|vcs| [&vcs.repository, &vcs.branch]);
        digests.insert(
            "source",
            vcs.chain([&spec.working_directory])
                .map(|part| part.as_deref().unwrap_or_default()),
        );
        digests.insert("version", &spec.terraform_version);
        digests.insert(
            "variable-sets",
            spec.variable_sets.iter().map(|set| set.label()),
        );
        Some(digests)
    }

    /// The variables whose values must not be shown.
    pub fn secrets(&self) -> impl Iterator<Item = &Input> {
        (self.variables.iter()).filter(|input| input.variable.sensitive || input.secret().is_some())
    }
}

impl Input {
    fn secret(&self) -> Option<&KeyRef> {
        self.variable.value_from.as_ref()?.secret_key_ref.as_ref()
    }

    fn config_map(&self) -> Option<&KeyRef> {
        self.variable
            .value_from
            .as_ref()?
            .config_map_key_ref
            .as_ref()
    }
}

/// One key of a Secret, with the Secret's UID.
pub(super) async fn secret_value(
    handle: &Handle<Workspace>,
    from: &KeyRef,
) -> Result<Option<(Vec<u8>, String)>, Error> {
    if !is_a_name(&from.name) {
        return Ok(None);
    }
    let Some(secret) = handle.secret(&from.name).await? else {
        return Ok(None);
    };
    let value = secret.data.as_ref().and_then(|data| data.get(&from.key));
    Ok(value.map(|value| (value.0.clone(), secret.uid().unwrap_or_default())))
}

/// A variable's value and its salt.
async fn value(
    handle: &Handle<Workspace>,
    variable: &Variable,
) -> Result<Option<(String, String)>, Error> {
    let Some(from) = &variable.value_from else {
        return Ok(variable
            .value
            .clone()
            .map(|value| (value, handle.uid().to_owned())));
    };
    if let Some(from) = &from.secret_key_ref {
        let found = secret_value(handle, from).await?;
        return Ok(found
            .and_then(|(bytes, uid)| Some((str::from_utf8(&bytes).ok()?.trim().to_owned(), uid))));
    }
    let Some(from) = from
        .config_map_key_ref
        .as_ref()
        .filter(|from| is_a_name(&from.name))
    else {
        return Ok(None);
    };
    let found = handle.config_map(&from.name).await?;
    Ok(found.and_then(|map| Some((map.data.as_ref()?.get(&from.key)?.clone(), map.uid()?))))
}

/// The schema lets any text through, and it becomes part of a request's path.
fn is_a_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.'))
}
