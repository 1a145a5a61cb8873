//! Works out what a run started now would be made from.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::ByteString;
use serde::de::IgnoredAny;
use serde_json::json;

use super::references::{Holder, Reader, Use, Used, Value};
use super::{Pass, Snag, names};
use crate::api::Runnable;
use crate::api::stack::{self, Git, StackSpec, ValueFrom};
use crate::cluster::Data;
use crate::lifecycle::{Condition, InputDigests, Reason};
use crate::runner::engine::{Backend, Variable, configuration, without_templates};
use crate::runner::git::{Auth, Reference};
use crate::runner::input::{Code, Inputs, Remote};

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
    pub(super) async fn resolve(&mut self) -> Result<Resolved, Snag> {
        self.check_spec()?;
        let (spec, mut reader) = (self.spec(), Reader::new(self.handle));
        let (mut digests, mut once_changed) = (InputDigests::default(), InputDigests::default());
        let engine = json!([spec.engine, spec.version, spec.image]);
        digests.insert("engine", [engine.to_string()]);
        digests.insert("backend", [self.backend_digest()]);
        once_changed.insert("identity", [identity(spec).to_string()]);

        let (code, path) = (
            code(spec, &mut reader).await?,
            spec.source.path.clone().unwrap_or_default(),
        );
        let files = match &code {
            Code::Files(files) => Some(files),
            _ => None,
        };
        let content =
            (files.into_iter().flatten()).flat_map(|(name, file)| [name.as_bytes(), &file.0]);
        digests.insert("source", content.chain([path.as_bytes()]));
        if let Code::Git(remote) = &code {
            once_changed.insert("reference", [remote.digest()]);
        }

        let (mut variables, mut referenced) = (Vec::new(), BTreeSet::new());
        for declared in &spec.variables {
            let (variable, value) = variable(declared, &mut reader).await?;
            let name = format!("variable/{}", variable.name);
            let form = format!("{} {}", declared.hcl || variable.hcl, variable.sensitive);
            digests.insert(
                &name,
                [&variable.value, &form, &value.salt.unwrap_or_default()],
            );
            if let Some(is_json) = value.is_json.filter(|_| is_an_output(&declared.value_from)) {
                once_changed.insert(format!("{name}/type"), [[u8::from(is_json)]]);
            }
            referenced.extend(declared.value_from.as_ref().map(|_| name));
            variables.push(variable);
        }
        let mut surroundings = Surroundings::default();
        for (
            name,
            Value {
                mut text,
                salt,
                is_json,
            },
        ) in environment(spec, &mut reader).await?
        {
            // Rotating credentials must neither start a run nor void an approval.
            if salt.is_none() || purpose(&name) == Use::Input {
                digests.insert(format!("env/{name}"), [&text].into_iter().chain(&salt));
            }
            // The engine reads a structure here as an expression.
            if is_json == Some(true) && purpose(&name) == Use::Input {
                text = without_templates(&text);
            }
            referenced.extend(salt.as_ref().map(|_| format!("env/{name}")));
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
        let used = reader.used;
        (self.handle.status.inputs).complete(&mut digests, &once_changed, &referenced);
        Ok(Resolved {
            inputs,
            surroundings,
            digests,
            used,
        })
    }

    fn check_spec(&self) -> Result<(), Condition> {
        if self.handle.key.namespace.starts_with(names::HOME_PREFIX) {
            return Err(invalid("a state namespace cannot hold Stacks"));
        }
        self.spec().validate().map_err(invalid)
    }
}

fn invalid(why: impl std::fmt::Display) -> Condition {
    Condition::stalled(Reason::InvalidSpec, format!("The spec is invalid: {why}."))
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
            Condition::stalled(Reason::SourceUnavailable, message)
        };
        let live = reader.whole(Holder::ConfigMap, name, Use::Input).await?;
        files = live.ok_or_else(missing)?.data;
        // During deletion, an emptied ConfigMap is as good as gone.
        if check_files(spec, &files).is_err()
            && let Some(copy) = reader.copy(Holder::ConfigMap, name).await?
        {
            files = copy.data;
        }
    }
    check_files(spec, &files)?;
    let files = files
        .into_iter()
        .map(|(path, content)| (path, ByteString(content)));
    Ok(Code::Files(files.collect()))
}

/// Refuses, with no Job, what the runner would refuse by the files' names alone.
fn check_files(spec: &StackSpec, files: &Data) -> Result<(), Condition> {
    let engine = match spec.engine {
        stack::Engine::OpenTofu => runwarden_sdk::Engine::OpenTofu,
        stack::Engine::Terraform => runwarden_sdk::Engine::Terraform,
        stack::Engine::Pulumi => return Ok(()),
    };
    let folder = spec.source.path.as_deref().unwrap_or_default();
    let parts = |path: &str| {
        Vec::from_iter(
            path.split('/')
                .filter(|part| !matches!(*part, "" | "."))
                .map(str::to_owned),
        )
    };
    let wanted = parts(folder);
    let in_folder = files.keys().filter_map(|path| {
        let mut path = parts(path);
        path.pop().filter(|_| path == wanted)
    });
    match configuration::check(engine, folder, &Vec::from_iter(in_folder)) {
        // Only the runner can tell where such a path leads.
        Err(why) if !folder.contains("..") => {
            let of = spec
                .source
                .config_map
                .as_ref()
                .map(|map| format!(" in the ConfigMap {}", map.name));
            let message = format!("The source{} is refused: {why}.", of.unwrap_or_default());
            Err(Condition::stalled(Reason::SourceUnavailable, message))
        }
        _ => Ok(()),
    }
}

/// Whom the engine acts as, and where its values come from. The values themselves are not part of it.
fn identity(spec: &StackSpec) -> serde_json::Value {
    let variables = spec.variables.iter().map(|it| (&it.name, &it.value_from));
    let keys = variables.chain(spec.env.iter().map(|it| (&it.name, &it.value_from)));
    let mut keys = Vec::from_iter(keys.filter(|(_, from)| from.is_some()));
    keys.sort_by_key(|(name, _)| *name);
    let secrets = Vec::from_iter(
        spec.env_from
            .iter()
            .filter(|from| from.secret_ref.is_some()),
    );
    // These are how kube2iam, Azure and Vault choose a Pod's identity.
    let grants = |(key, _): &(&String, _)| {
        ["role", "identity", "vault"]
            .iter()
            .any(|word| key.contains(word))
    };
    let pod = &spec.pod;
    let granting = Vec::from_iter(pod.labels.iter().chain(&pod.annotations).filter(grants));
    json!([
        spec.service_account_name,
        keys,
        secrets,
        pod.volumes,
        pod.volume_mounts,
        granting
    ])
}

fn is_an_output(from: &Option<ValueFrom>) -> bool {
    from.as_ref()
        .is_some_and(|from| from.stack_output.is_some())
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

/// The variable, and the value that it was made from.
async fn variable(
    declared: &stack::Variable,
    reader: &mut Reader<'_>,
) -> Result<(Variable, Value), Snag> {
    let field = format!("The variable {}", declared.name);
    let (value, structured) = match (&declared.value_from, &declared.value) {
        (Some(from), _) => (reader.value(from, Use::Input, &field).await?, false),
        (None, Some(serde_json::Value::String(text))) => (plain(text.clone()), false),
        // JSON is HCL too, once no brace can start a template.
        (None, other) => (plain(without_templates(&json!(other).to_string())), true),
    };
    // Another Stack's output is data, and is never evaluated. With `hcl`, a string may hold JSON.
    let is_data = is_an_output(&declared.value_from);
    let is_json = || serde_json::from_str::<IgnoredAny>(&value.text).is_ok();
    let variable = Variable {
        name: declared.name.clone(),
        value: value.text.clone(),
        hcl: (declared.hcl || structured) && !is_data,
        json: is_data && (value.is_json == Some(true) || (declared.hcl && is_json())),
        sensitive: declared.sensitive || value.salt.is_some(),
    };
    Ok((variable, value))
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
                Condition::stalled(Reason::VariableMissing, message)
            };
            let content = reader
                .whole(holder, name, Use::Credentials)
                .await?
                .ok_or_else(missing)?;
            for (key, value) in content.data {
                let variable = format!("{}{key}", from.prefix.as_deref().unwrap_or_default());
                let text = String::from_utf8(value)
                    .map_err(|_| unusable(&format!("The key {key} of the {holder:?} {name}")))?;
                env.insert(
                    variable,
                    Value {
                        salt: content.salt.clone(),
                        ..plain(text)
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
    match env.iter().find(|(_, value)| value.text.contains('\0')) {
        Some((name, _)) => Err(unusable(&format!("The value of {name}")).into()),
        None => Ok(env),
    }
}

fn unusable(what: &str) -> Condition {
    let message = format!(
        "{what} is not UTF-8 text without NUL, so it cannot be an environment variable. \
         Encode it, or mount it as a file with pod.volumes."
    );
    Condition::stalled(Reason::VariableMissing, message)
}

fn purpose(env_name: &str) -> Use {
    if env_name.starts_with("TF_VAR_") {
        Use::Input
    } else {
        Use::Credentials
    }
}

fn plain(text: String) -> Value {
    Value {
        text,
        ..Value::default()
    }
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
