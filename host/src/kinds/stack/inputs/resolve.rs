//! Works out the inputs that a run would have if it started now, and their digests.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::credentials::{self, Downloads};
use super::reader::{Reader, Use, Used};
use super::source::{code, invalid};
use super::variables::{environment, is_an_output, purpose, variable};
use super::{checkout, flux};
use crate::api::Runnable;
use crate::api::stack::{self, PodOverrides, Stack, StackSpec, names};
use crate::cluster::Handle;
use crate::kinds::stack::dependencies::COMMIT;
use crate::kinds::stack::error::StepError;
use crate::kinds::stack::options::Options;
use crate::lifecycle::{Condition, InputDigests, Reason};
use crate::runner::engine::{Backend, without_templates};
use crate::runner::git::Reference;
use crate::runner::input::{Artifact, Code, Inputs};

/// A spec whose references have been read.
pub struct Resolved {
    pub inputs: Inputs,
    /// The engine's environment.
    pub env: BTreeMap<String, String>,
    /// The values in `env` that came from Secrets.
    pub secrets: Vec<String>,
    pub digests: InputDigests,
    pub used: Used,
    pub downloads: Downloads,
    /// The repository at the commit of a kept checkout, which may hold only a part of it.
    kept_from: Option<Code>,
    /// For a preview, the spec that stands in for the Stack's.
    preview: Option<Box<StackSpec>>,
}

/// What status must learn from reading a spec.
struct Findings {
    destroys_from: Option<String>,
    once_changed: InputDigests,
    referenced: BTreeSet<String>,
}

impl Resolved {
    /// The spec that these inputs come from.
    pub fn spec<'a>(&'a self, handle: &'a Handle<Stack>) -> &'a StackSpec {
        self.preview.as_deref().unwrap_or(&handle.object().spec)
    }

    /// The commit that a run would be planned from. A git source's must have been pinned.
    pub fn commit(&self, source: &crate::api::stack::SourceStatus) -> Option<String> {
        match &self.inputs.code {
            Code::Git(_) => source.checked_commit().cloned(),
            Code::Artifact(artifact) if !source.is_unchecked() => {
                let commit = crate::lifecycle::errors::printable(artifact.commit(), 64);
                Some(commit).filter(|commit| !commit.is_empty())
            }
            Code::Archive(_) => source.destroys_from.clone(),
            Code::Artifact(_) | Code::Files(_) => None,
        }
    }

    /// Where a Job can fetch the whole of a source that was stored in part. The commit that was
    /// planned comes first. The current one has the same files as far as the plan could tell.
    pub fn origins(&self, planned: Option<&String>) -> Vec<Code> {
        let code = &self.inputs.code;
        let current = (self.kept_from.as_ref()).or(code.reference().map(|_| code));
        let planned = match (current, planned) {
            (Some(Code::Git(remote)), Some(commit)) => Some(Code::Git(remote.at(commit.clone()))),
            _ => None,
        };
        let mut origins = Vec::from_iter(planned.into_iter().chain(current.cloned()));
        origins.dedup_by_key(|origin| origin.reference());
        origins
    }
}

/// Reads everything that the spec refers to. A git source is still a branch or tag in the result.
/// During deletion, the files that were last applied replace a git or Flux source.
pub async fn resolve(handle: &mut Handle<Stack>, options: &Options) -> Result<Resolved, StepError> {
    let (mut resolved, found) = read(handle, handle.object(), options).await?;
    handle.status.source.destroys_from = found.destroys_from;
    let inputs = &mut handle.status.inputs;
    inputs.complete(
        &mut resolved.digests,
        &found.once_changed,
        &found.referenced,
    );
    Ok(resolved)
}

/// The inputs of a preview of this git reference, if the Stack allows one.
pub async fn resolve_preview(
    handle: &Handle<Stack>,
    options: &Options,
    reference: &str,
) -> Result<Resolved, StepError> {
    let refused = |why: &str| {
        Condition::stalled(
            Reason::InvalidSpec,
            format!("The preview is refused: {why}."),
        )
    };
    let not_git = || refused("only a Stack with a git source has other references");
    let mut stack = handle.object().clone();
    let git = stack.spec.source.git.as_ref().ok_or_else(not_git)?;
    git.may_preview(reference).map_err(|why| refused(&why))?;
    stack.spec = stack.spec.for_preview();
    let (mut resolved, _) = read(handle, &stack, options).await?;
    let Code::Git(remote) = &mut resolved.inputs.code else {
        return Err(not_git().into());
    };
    remote.reference = Reference::Full(stack::full_ref(reference));
    remote.reference.name().map_err(|why| refused(&why))?;
    resolved.preview = Some(Box::new(stack.spec));
    Ok(resolved)
}

async fn read(
    handle: &Handle<Stack>,
    stack: &Stack,
    options: &Options,
) -> Result<(Resolved, Findings), StepError> {
    let (spec, mut reader) = (&stack.spec, Reader::new(handle));
    if (handle.key.namespace).starts_with(names::STATE_NAMESPACE_PREFIX) {
        return Err(invalid("a state namespace cannot hold Stacks").into());
    }
    stack::validate(spec).map_err(invalid)?;
    let (mut digests, mut once_changed) = (InputDigests::default(), InputDigests::default());
    let engine = json!([spec.engine, spec.version, spec.image]);
    digests.insert("engine", [engine.to_string()]);
    digests.insert("backend", [stack.backend_digest()]);
    let pod = options.defaults.complete(&spec.pod);
    once_changed.insert("identity", [identity(spec, &pod).to_string()]);

    let (code, reference, kept) = match &spec.source.flux {
        Some(source) => {
            let reference = Artifact::reference(&source.describe(&handle.key.namespace));
            let kept = checkout::restore(handle, &reference).await?;
            let code = match &kept {
                Some(kept) => kept.code.clone(),
                None => {
                    Code::Artifact(flux::artifact(handle, source, &options.flux_namespaces).await?)
                }
            };
            (code, Some(reference), kept)
        }
        None => {
            let code = code(stack, &mut reader).await?;
            let reference = code.reference();
            let kept = checkout::restore(handle, reference.as_deref().unwrap_or_default()).await?;
            (code, reference, kept)
        }
    };
    let path = spec.source.path.clone().unwrap_or_default();
    let files = match &code {
        Code::Files(files) => Some(files),
        _ => None,
    };
    let content = (files.into_iter().flatten()).flat_map(|(name, file)| [name.as_bytes(), &file.0]);
    digests.insert("source", content.chain([path.as_bytes()]));
    if let Some(reference) = reference {
        once_changed.insert("reference", [reference]);
    }
    if !spec.var_files.is_empty() {
        digests.insert("varFiles", &spec.var_files);
    }
    if !spec.reports.is_empty() {
        digests.insert("reports", [json!(spec.reports).to_string()]);
    }
    // Only the references count, so that new credentials start a run and rotated ones do not.
    if !spec.module_credentials.is_empty() {
        digests.insert(
            "moduleCredentials",
            [json!(spec.module_credentials).to_string()],
        );
    }
    let mut downloads = credentials::of_hosts(&spec.module_credentials, &mut reader).await?;
    let (mut kept_from, commit) = (None, kept.as_ref().and_then(|kept| kept.commit.clone()));
    if let Code::Git(remote) = &code {
        downloads.logins.push(remote.repository());
        kept_from = commit.clone().map(|commit| Code::Git(remote.at(commit)));
    }
    if kept.is_some() {
        digests.insert(COMMIT, handle.status.source.input());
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

    let (mut env, mut secrets) = (BTreeMap::new(), Vec::new());
    for (name, value) in environment(spec, &mut reader).await? {
        let (mut text, salt) = (value.text, value.salt);
        // Rotating credentials must neither start a run nor void an approval.
        if salt.is_none() || purpose(&name) == Use::Input {
            digests.insert(format!("env/{name}"), [&text].into_iter().chain(&salt));
        }
        // The engine reads a structure here as an expression.
        if value.is_json == Some(true) && purpose(&name) == Use::Input {
            text = without_templates(&text);
        }
        referenced.extend(salt.as_ref().map(|_| format!("env/{name}")));
        secrets.extend(salt.map(|_| text.clone()));
        env.insert(name, text);
    }
    for (name, value) in (options.defaults.inputs()).filter(|(name, _)| !env.contains_key(name)) {
        digests.insert(format!("env/{name}"), [value]);
    }

    let (pulumi, own_backend) = (spec.pulumi.as_ref(), spec.backend.as_ref());
    let kept_paths = kept.as_ref().and_then(|kept| kept.paths.clone());
    let (path, var_files) = kept_paths.unwrap_or((path, spec.var_files.clone()));
    let unenforced = pulumi.is_some_and(|it| it.enforce_plan == Some(false));
    if unenforced {
        digests.insert("enforcePlan", ["false"]);
    }
    let inputs = Inputs {
        engine: stack.engine(),
        is_excerpt: kept.as_ref().is_some_and(|kept| kept.is_excerpt),
        code: kept.map_or(code, |kept| kept.code),
        path,
        var_files,
        variables,
        backend: backend(own_backend),
        workspace: pulumi.map(|it| it.stack.clone()).or(spec.workspace.clone()),
        secrets_provider: pulumi.and_then(|it| it.secrets_provider.clone()),
        unenforced,
        reports: spec.reports.clone(),
    };
    let resolved = Resolved {
        inputs,
        env,
        secrets,
        digests,
        used: reader.used,
        downloads,
        kept_from,
        preview: None,
    };
    let found = Findings {
        destroys_from: commit,
        once_changed,
        referenced,
    };
    Ok((resolved, found))
}

/// The engine's identity and the sources of its values, without the values themselves.
fn identity(spec: &StackSpec, pod: &PodOverrides) -> serde_json::Value {
    let variables = spec.variables.iter().map(|it| (&it.name, &it.value_from));
    let keys = variables.chain(spec.env.iter().map(|it| (&it.name, &it.value_from)));
    let mut keys = Vec::from_iter(keys.filter(|(_, from)| from.is_some()));
    keys.sort_by_key(|(name, _)| *name);
    let secrets = Vec::from_iter(spec.env_from.iter().filter(|it| it.secret_ref.is_some()));
    // kube2iam, Azure and Vault use such labels and annotations to choose a Pod's identity.
    let words = ["role", "identity", "vault"];
    let grants = |(key, _): &(&String, _)| words.iter().any(|word| key.contains(word));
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

/// A backend of the spec as a Job takes it. `None` is the state store.
pub fn backend(given: Option<&stack::Backend>) -> Backend {
    let Some(given) = given else {
        return Backend::Store;
    };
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
