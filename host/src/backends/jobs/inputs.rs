//! Works out what a run started now would be made from.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use serde_json::json;

use super::references::{Holder, Reader, Use, Used, Value};
use super::{Pass, Snag, names};
use crate::api::Managed;
use crate::api::stack::{self, Git, StackSpec};
use crate::lifecycle::{InputDigests, Reason, Standing};
use crate::runner::engine::{Backend, Variable, without_templates};
use crate::runner::git::{Auth, Reference};
use crate::runner::order::{Code, Inputs, Remote};

/// What any of a Stack's Jobs is given.
#[derive(Clone, Default)]
pub struct Surroundings {
    pub env: BTreeMap<String, String>,
    /// The values that came from Secrets.
    pub secrets: Vec<String>,
}

/// A spec with its references read.
pub struct Resolved {
    pub inputs: Inputs,
    pub surroundings: Surroundings,
    pub digests: InputDigests,
    pub used: Used,
}

impl Pass<'_> {
    /// Reads all that the spec refers to. A git source comes out as the reference that it follows.
    pub(super) async fn resolve(&self) -> Result<Resolved, Snag> {
        self.check_spec()?;
        let (spec, mut reader) = (self.spec(), Reader::new(self.handle));
        let mut digests = InputDigests::default();
        let engine = json!([spec.engine, spec.version, spec.image]);
        digests.insert("engine", [engine.to_string()]);
        digests.insert("backend", [self.backend_digest()]);

        let code = code(spec, &mut reader).await?;
        let path = spec.source.path.clone().unwrap_or_default();
        let files = match &code {
            Code::Files(files) => Some(files),
            _ => None,
        };
        let content =
            (files.into_iter().flatten()).flat_map(|(name, file)| [name.as_bytes(), &file.0]);
        digests.insert("source", content.chain([path.as_bytes()]));

        let mut variables = Vec::new();
        for declared in &spec.variables {
            let (variable, salt) = variable(declared, &mut reader).await?;
            let form = format!("{} {}", variable.hcl, variable.sensitive);
            digests.insert(
                format!("variable/{}", variable.name),
                [&variable.value, &form, &salt],
            );
            variables.push(variable);
        }
        let mut surroundings = Surroundings::default();
        for (name, Value { text, salt }) in environment(spec, &mut reader).await? {
            // Rotating credentials must neither start a run nor void an approval.
            if salt.is_none() || purpose(&name) == Use::Input {
                digests.insert(format!("env/{name}"), [&text].into_iter().chain(&salt));
            }
            surroundings.secrets.extend(salt.map(|_| text.clone()));
            surroundings.env.insert(name, text);
        }
        let pulumi = spec.pulumi.as_ref();
        let inputs = Inputs {
            engine: self.handle.object().engine(),
            code,
            path,
            variables,
            backend: spec
                .backend
                .as_ref()
                .map_or_else(|| self.default_backend(), backend),
            workspace: pulumi
                .map(|pulumi| pulumi.stack.clone())
                .or(spec.workspace.clone()),
            secrets_provider: pulumi.and_then(|pulumi| pulumi.secrets_provider.clone()),
        };
        Ok(Resolved {
            inputs,
            surroundings,
            digests,
            used: reader.used,
        })
    }

    fn check_spec(&self) -> Result<(), Standing> {
        if self.handle.key.namespace.starts_with(names::HOME_PREFIX) {
            return Err(invalid("a state namespace cannot hold Stacks"));
        }
        self.spec().validate().map_err(invalid)
    }
}

fn invalid(why: impl std::fmt::Display) -> Standing {
    Standing::stalled(Reason::InvalidSpec, format!("The spec is invalid: {why}."))
}

async fn code(spec: &StackSpec, reader: &mut Reader<'_>) -> Result<Code, Snag> {
    if let Some(git) = &spec.source.git {
        return remote(git, reader).await.map(Code::Git);
    }
    let mut files = BTreeMap::new();
    for (path, text) in spec.source.inline.iter().flatten() {
        files.insert(path.clone(), text.clone().into_bytes());
    }
    if let Some(name) = spec.source.config_map.as_ref().map(|map| &map.name) {
        let missing = || {
            let message = format!("The ConfigMap {name}, which holds the source, does not exist.");
            Standing::stalled(Reason::SourceUnavailable, message)
        };
        (files, _) = reader
            .whole(Holder::ConfigMap, name, Use::Input)
            .await?
            .ok_or_else(missing)?;
    }
    let files = files
        .into_iter()
        .map(|(path, content)| (path, ByteString(content)));
    Ok(Code::Files(files.collect()))
}

async fn remote(git: &Git, reader: &mut Reader<'_>) -> Result<Remote, Snag> {
    let auth = match (&git.token, &git.ssh_key, &git.known_hosts) {
        (Some(token), ..) => Auth::Token {
            username: git.username.clone(),
            token: reader
                .value(token, Use::Credentials, "source.git.token")
                .await?
                .text,
        },
        (_, Some(key), Some(hosts)) => Auth::Ssh {
            key: reader
                .value(key, Use::Credentials, "source.git.sshKey")
                .await?
                .text,
            known_hosts: reader
                .value(hosts, Use::Credentials, "source.git.knownHosts")
                .await?
                .text,
        },
        _ => Auth::None,
    };
    let reference = (git.commit.clone().map(Reference::Commit))
        .or(git.tag.clone().map(Reference::Tag))
        .or(git.branch.clone().map(Reference::Branch))
        .unwrap_or_default();
    let remote = Remote {
        url: git.url.clone(),
        auth,
        reference,
    };
    remote.repository().check().map_err(invalid)?;
    remote.reference.name().map_err(invalid)?;
    Ok(remote)
}

/// The variable, and the salt of its digest.
async fn variable(
    declared: &stack::Variable,
    reader: &mut Reader<'_>,
) -> Result<(Variable, String), Snag> {
    let field = format!("The variable {}", declared.name);
    let (value, structured) = match (&declared.value_from, &declared.value) {
        (Some(from), _) => (reader.value(from, Use::Input, &field).await?, false),
        (None, Some(serde_json::Value::String(text))) => (plain(text.clone()), false),
        // JSON is HCL too, once no brace can start a template.
        (None, other) => (plain(without_templates(&json!(other).to_string())), true),
    };
    let variable = Variable {
        name: declared.name.clone(),
        value: value.text,
        hcl: declared.hcl || structured,
        sensitive: declared.sensitive || value.salt.is_some(),
    };
    Ok((variable, value.salt.unwrap_or_default()))
}

async fn environment(
    spec: &StackSpec,
    reader: &mut Reader<'_>,
) -> Result<BTreeMap<String, Value>, Snag> {
    let mut env = BTreeMap::new();
    for from in &spec.env_from {
        let secret = from
            .secret_ref
            .iter()
            .map(|secret| (Holder::Secret, &secret.name));
        let config_map = from
            .config_map_ref
            .iter()
            .map(|map| (Holder::ConfigMap, &map.name));
        for (holder, name) in secret.chain(config_map) {
            let missing = || {
                let message = format!("envFrom needs the {holder:?} {name}, which does not exist.");
                Standing::stalled(Reason::VariableMissing, message)
            };
            let (data, salt) = reader
                .whole(holder, name, Use::Credentials)
                .await?
                .ok_or_else(missing)?;
            for (key, value) in data {
                let text = String::from_utf8_lossy(&value).into_owned();
                let name = format!("{}{key}", from.prefix.as_deref().unwrap_or_default());
                env.insert(
                    name,
                    Value {
                        text,
                        salt: salt.clone(),
                    },
                );
            }
        }
    }
    for variable in &spec.env {
        let name = &variable.name;
        let value = match &variable.value_from {
            Some(from) => {
                reader
                    .value(from, purpose(name), &format!("env {name}"))
                    .await?
            }
            None => plain(variable.value.clone().unwrap_or_default()),
        };
        env.insert(name.clone(), value);
    }
    Ok(env)
}

fn purpose(env_name: &str) -> Use {
    if env_name.starts_with("TF_VAR_") {
        Use::Input
    } else {
        Use::Credentials
    }
}

fn plain(text: String) -> Value {
    Value { text, salt: None }
}

fn backend(given: &stack::Backend) -> Backend {
    match (&given.r#type, &given.hcl, &given.url) {
        (Some(kind), ..) => Backend::Terraform {
            kind: kind.clone(),
            config: given.config.clone().into_iter().collect(),
        },
        (_, Some(hcl), _) => Backend::Hcl(hcl.clone()),
        (.., Some(url)) => Backend::Pulumi(url.clone()),
        _ => Backend::Source,
    }
}
