//! Resolves a policy reference on the command line to a loaded policy.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use runwarden_sdk::Step;

use super::project::Project;
use super::{
    CONFIG_KEY, Code, Config, Limits, Policy, Role, Rollout, Sandbox, Side, Source, artifact,
    manifest, rego, rego_folder,
};
use crate::files::{self, yaml};
use crate::oci;

/// Loads the policies that `reference` stands for:
///
/// | Reference | Policy |
/// |---|---|
/// | a folder | the project there, built first, with its `policy.yaml` |
/// | `x.wasm`, `x.wasm.gz` | that module, with no settings |
/// | `x.rego` | that Rego, with the `policy.yaml` beside it, if there is one |
/// | `x.yaml` | every policy ConfigMap in that manifest, in order, each with its candidate |
/// | `builtin:NAME` | that built-in policy, with no settings |
/// | `oci://REFERENCE` | that artifact, with no settings |
///
/// A relative path starts from `base`.
pub fn resolve(sandbox: &Sandbox, base: &Path, reference: &str) -> Result<Vec<Policy>> {
    let found = find(sandbox, base, reference)?;
    found.into_iter().map(Found::load).collect()
}

/// Like [`resolve`], but does not validate, so that the caller can change the settings first.
pub fn find(sandbox: &Sandbox, base: &Path, reference: &str) -> Result<Vec<Found>> {
    if let Some(name) = reference.strip_prefix("builtin:") {
        return Ok(vec![Found::bare(name, Code::builtin(name)?)]);
    }
    if reference.starts_with(oci::SCHEME) {
        let source = artifact::naming(&reference.parse().map_err(anyhow::Error::msg)?)?;
        return Ok(vec![Found::in_source(sandbox, &source)?]);
    }
    let path: PathBuf = base.join(reference).components().collect();
    let relative = path.strip_prefix(".").ok().filter(|rest| *rest != "");
    let path = relative.unwrap_or(&path);
    if path.is_dir() {
        return Ok(vec![Found::in_project(sandbox, &Project::open(path)?)?]);
    }
    if let Some(source) = read_rego(path)? {
        return Ok(vec![Found::in_source(sandbox, &source)?]);
    }
    if is_manifest(path) {
        return in_manifest(sandbox, path);
    }
    let (name, bytes) = read_module(path, sandbox.limits())?;
    let module = (sandbox.compile(&bytes)).with_context(|| path.display().to_string())?;
    Ok(vec![Found::bare(&name, Code::Wasm(module))])
}

/// Like [`find`], for commands that take exactly one policy. Its candidate follows it, if it has one.
pub fn find_one(sandbox: &Sandbox, base: &Path, reference: &str) -> Result<Vec<Found>> {
    let all = find(sandbox, base, reference)?;
    match all
        .iter()
        .filter(|it| it.config.candidate().is_none())
        .count()
    {
        1 => Ok(all),
        count => bail!("{reference} holds {count} policies; give just one"),
    }
}

/// Reads a module file, and names its policy: `my_policy.wasm.gz` is `my-policy`, and a
/// `policy.wasm` takes the name of its folder.
pub fn read_module(path: &Path, limits: &Limits) -> Result<(String, Vec<u8>)> {
    let bytes = files::read(path, limits.module.max(limits.gzip))?;
    Ok((name_of(path)?, bytes))
}

/// The file as a ConfigMap, named as by [`read_module`], if it is a Rego file.
pub fn read_rego(path: &Path) -> Result<Option<Source>> {
    let key = rego_folder::key(path.file_name().unwrap_or_default().as_ref());
    if !key.to_lowercase().ends_with(".rego") {
        return Ok(None);
    }
    let file = path.display();
    ensure!(rego::is_rego(&key), "{file} holds tests; name the policy");
    let text = |path: &Path| {
        let bytes = files::read(path, yaml::MAX_SIZE)?;
        anyhow::Ok(yaml::text(path.display(), &bytes)?)
    };
    let mut data = BTreeMap::from([(key, text(path)?)]);
    // Without it, a shadow would be enforced, and a policy for one step would be asked at all.
    let config = path.with_file_name(CONFIG_KEY);
    if config.exists() {
        data.insert(CONFIG_KEY.into(), text(&config)?);
    }
    Ok(Some(Source {
        name: name_of(path)?,
        data,
        ..Source::default()
    }))
}

fn name_of(path: &Path) -> Result<String> {
    let file = path.file_name().unwrap_or_default().to_string_lossy();
    let stem = file.trim_end_matches(".gz").trim_end_matches(".wasm");
    let stem = stem.trim_end_matches(".rego");
    let absolute = std::path::absolute(path)?;
    let folder = absolute.parent().and_then(Path::file_name);
    let name = match folder {
        Some(folder) if stem == "policy" => folder.to_string_lossy(),
        _ => stem.into(),
    };
    Ok(name.replace('_', "-"))
}

/// A policy that is compiled but has not validated its settings yet.
#[derive(Clone, Debug)]
pub struct Found {
    /// The name of the ConfigMap, project, file or built-in policy.
    pub name: String,
    /// The policy's `policy.yaml`, or the defaults.
    pub config: Config,
    /// The policy's code.
    pub code: Code,
}

impl Found {
    /// Asks the policy to validate its settings.
    pub fn load(self) -> Result<Policy> {
        let Self { name, config, code } = self;
        Policy::new(&name, config, code).with_context(|| format!("policy {name}"))
    }

    /// The steps that the policy is asked, without those that a built-in policy always passes.
    pub fn answered_steps(&self) -> impl Iterator<Item = Step> {
        self.config.steps().filter(|step| self.code.answers(*step))
    }

    fn bare(name: &str, code: Code) -> Self {
        Self {
            name: name.to_owned(),
            config: Config::default(),
            code,
        }
    }

    /// The policy in a ConfigMap. Pulls the artifact that it names, if it names one.
    pub fn in_source(sandbox: &Sandbox, source: &Source) -> Result<Self> {
        Self::open(sandbox, source).with_context(|| format!("policy {}", source.name))
    }

    fn open(sandbox: &Sandbox, source: &Source) -> Result<Self> {
        let source = artifact::pull(source.clone(), sandbox.limits())?;
        let config = source.config()?;
        let code = Code::of(sandbox, &config, &source)?;
        let name = source.name;
        Ok(Self { name, config, code })
    }

    fn in_project(sandbox: &Sandbox, project: &Project) -> Result<Self> {
        if let Some(source) = project.naming_artifact() {
            return Self::in_source(sandbox, &source);
        }
        if let Some(source) = project.rego()? {
            return Self::in_source(sandbox, &source);
        }
        let module = project.module(sandbox.limits())?;
        let code = Code::choose(sandbox, &project.config, module.as_deref());
        Ok(Self {
            name: project.name.clone(),
            config: project.config.clone(),
            code: code.with_context(|| format!("policy {}", project.name))?,
        })
    }
}

fn is_manifest(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    matches!(extension.to_str(), Some("yaml" | "yml" | "json"))
}

fn in_manifest(sandbox: &Sandbox, path: &Path) -> Result<Vec<Found>> {
    let file = path.display();
    let sources = manifest::parse(&file, &files::read(path, yaml::MAX_SIZE)?)?;
    if sources.is_empty() && path.ends_with(CONFIG_KEY) {
        bail!("{file} is not a ConfigMap; to use a project, name its folder");
    } else if sources.is_empty() {
        bail!("{file} holds no ConfigMap labelled {}=true", super::LABEL);
    }
    let open = |it: &Source| {
        Found::open(sandbox, it).with_context(|| format!("{file}: ConfigMap {}", it.name))
    };
    let is_candidate = |(_, role): &&(_, Role)| *role == Role::Candidate;
    let (candidates, policies): (Vec<_>, Vec<_>) = sources.iter().partition(is_candidate);
    // Without its policy, a candidate can only be here to be tried on its own.
    if policies.is_empty() {
        return candidates.iter().map(|(it, _)| open(it)).collect();
    }
    let mut found = Vec::new();
    for (source, role) in policies {
        let is_named = |it: &Source| {
            let named = role
                .rollout()
                .and_then(|rollout| rollout.candidate.as_ref());
            named == Some(&it.name) && it.namespace == source.namespace
        };
        let mut stable = open(source)?;
        let candidate = candidates.iter().map(|(it, _)| it).find(|it| is_named(it));
        let candidate = match role.rollout().zip(candidate) {
            Some((rollout, it)) => Some(pair(&mut stable, open(it)?, rollout, &it.version())),
            None => None,
        };
        found.extend([stable].into_iter().chain(candidate));
    }
    Ok(found)
}

/// Makes `candidate` the second version of `stable`. One that may not count stays a shadow.
fn pair(stable: &mut Found, mut candidate: Found, rollout: &Arc<Rollout>, version: &str) -> Found {
    let is_silent = candidate.config.mode.would_silence(stable.config.mode);
    let rollout = match rollout.objection(version, is_silent) {
        Some(_) => Arc::default(),
        None => rollout.clone(),
    };
    let name = std::mem::replace(&mut candidate.name, stable.name.clone());
    for (found, candidate) in [(&mut *stable, None), (&mut candidate, Some(name))] {
        let rollout = rollout.clone();
        found.config.side = Some(Side { rollout, candidate });
    }
    candidate
}
