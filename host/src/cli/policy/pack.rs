//! `runwarden policy pack`: validates a policy and prints its ConfigMap.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use serde_json::{Map, Value, json};

use crate::cli::terminal::print;
use crate::files::{self, yaml};
use crate::oci::{self, Reference};
use crate::policy::manifest::{self, Fit};
use crate::policy::project::Project;
use crate::policy::{
    CONFIG_KEY, Code, Config, GZIP_KEY, Limits, MODULE_KEY, Policy, Sandbox, Source, artifact,
    rego, resolve, sandbox,
};

#[derive(clap::Args)]
pub struct Args {
    /// A project's folder, a .rego, .wasm or .wasm.gz file, builtin:NAME or oci://REFERENCE
    #[arg(default_value = ".")]
    module: String,

    /// The ConfigMap's name [default: that of the folder, file or built-in policy]
    #[arg(long)]
    name: Option<String>,

    /// The ConfigMap's namespace [default: none, so that kubectl chooses]
    #[arg(short, long)]
    namespace: Option<String>,

    /// The policy.yaml to pack [default: the project's]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Name this artifact in place of the project's own code. A tag is pinned to its digest
    #[arg(long, value_name = "REFERENCE")]
    artifact: Option<Reference>,

    /// The Secret with which the operator pulls the artifact
    #[arg(long, value_name = "NAME")]
    pull_secret: Option<String>,

    /// Label it as a candidate, which answers only while a policy's rollout names it. It needs a
    /// name of its own
    #[arg(long, requires = "name")]
    candidate: bool,

    #[command(flatten)]
    limits: Limits,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let (found, module) = self.gather()?;
        let name = self.name.unwrap_or(found.name);
        ensure!(
            name.len() <= 253 && name.split('.').all(is_label),
            "`{name}` cannot name a ConfigMap; give --name, with lower-case letters, digits and `-`"
        );
        ensure!(
            self.namespace.as_deref().is_none_or(is_label),
            "--namespace takes up to 63 lower-case letters, digits and `-`"
        );
        let mut source = Source {
            namespace: self.namespace.unwrap_or_default(),
            name,
            ..found
        };
        if let Some(module) = module {
            let wasm = sandbox::unpack(&module, &self.limits).context(self.module)?;
            add_module(&mut source, &wasm)?;
        }

        let (fit, size) = (manifest::fit(&source), manifest::contents(&source));
        if fit == Fit::TooLarge && source.binary_data.is_empty() {
            bail!(
                "policy {} takes {size}, and a ConfigMap holds {}; split it, or shorten its data",
                source.name,
                manifest::MAX_CONTENTS
            );
        } else if fit == Fit::TooLarge {
            bail!(
                "policy {} takes {size} even with its module gzipped, and a ConfigMap holds {}; \
                 strip the module, optimise it for size, or drop a dependency",
                source.name,
                manifest::MAX_CONTENTS
            );
        }
        let whole = artifact::pull(source.clone(), &self.limits)?;
        Policy::load(&Sandbox::new(self.limits)?, &whole)
            .with_context(|| format!("policy {}", source.name))?;
        // Until the operator has the artifact, it knows only `steps`, and would hold them all.
        if whole.is_conftest() && !source.has_rego() {
            let config = source.data.entry(CONFIG_KEY.into()).or_default();
            *config = with_keys(config, [("steps", json!(["review"]))])?;
        }
        let data = source.data.keys().filter(|key| rego::is_data(key));
        data.for_each(|key| eprintln!("note: {key} is packed as data, which is not kept secret"));
        if fit == Fit::ServerSide {
            eprintln!("note: at {size}, this ConfigMap needs `kubectl apply --server-side`");
        }
        let role = self.candidate.then_some(crate::policy::Role::Candidate);
        print(manifest::render(&source, &role.unwrap_or_default())?)
    }

    /// The policy's default name and its text, and its module.
    fn gather(&self) -> Result<(Source, Option<Vec<u8>>)> {
        let config = self.config.as_deref().map(read_config).transpose()?;
        let path = Path::new(&self.module);
        let named = |name| Source {
            name,
            ..Source::default()
        };
        let (mut source, config, module) = if let Some(reference) = self.reference()? {
            let (name, config) = self.with_artifact(&reference, config)?;
            (named(name), Some(config), None)
        } else if let Some(name) = self.module.strip_prefix("builtin:") {
            Code::builtin(name)?;
            let config = with_builtin(name, &config.unwrap_or_default())?;
            (named(name.to_owned()), Some(config), None)
        } else if path.is_dir() {
            let project = Project::open(path)?;
            let (source, module) = match project.rego()? {
                Some(source) => (source, None),
                None => (named(project.name.clone()), project.module(&self.limits)?),
            };
            (source, config.or(project.config_text), module)
        } else if let Some(source) = resolve::read_rego(path)? {
            (source, config, None)
        } else {
            let (name, module) = resolve::read_module(path, &self.limits)?;
            (named(name), config, Some(module))
        };
        (source.data).extend(config.map(|text| (CONFIG_KEY.into(), text)));
        Ok((source, module))
    }

    /// The artifact that the command line names, if any.
    fn reference(&self) -> Result<Option<Reference>> {
        match (&self.artifact, self.module.starts_with(oci::SCHEME)) {
            (None, true) => Ok(Some(self.module.parse().map_err(anyhow::Error::msg)?)),
            (Some(_), _) if !Path::new(&self.module).is_dir() => {
                bail!(
                    "--artifact goes with a project's folder; without one, give only oci://REFERENCE"
                )
            }
            (None, _) if self.pull_secret.is_some() => bail!("--pull-secret needs --artifact"),
            (artifact, _) => Ok(artifact.clone()),
        }
    }

    /// The default name and the policy.yaml of a policy that names an artifact. Nothing is built.
    fn with_artifact(
        &self,
        reference: &Reference,
        config: Option<String>,
    ) -> Result<(String, String)> {
        let (name, config) = match self.artifact {
            Some(_) => {
                let project = Project::open(Path::new(&self.module))?;
                (project.name, config.or(project.config_text))
            }
            None => (reference.short_name().replace('_', "-"), config),
        };
        let artifact = ("artifact", json!(oci::workstation::pin(reference)?));
        let secret = (self.pull_secret.as_ref()).map(|it| ("pullSecret", json!(it)));
        let keys = [artifact].into_iter().chain(secret);
        Ok((name, with_keys(&config.unwrap_or_default(), keys)?))
    }
}

/// Whether `name` is a DNS label, as Kubernetes requires of names.
pub fn is_label(name: &str) -> bool {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    (1..=63).contains(&name.len()) && name.chars().all(allowed) && name.trim_matches('-') == name
}

fn read_config(path: &Path) -> Result<String> {
    let bytes = files::read(path, yaml::MAX_SIZE)?;
    Config::parse(path.display(), &bytes)?;
    Ok(yaml::text(path.display(), &bytes)?)
}

/// Adds `builtin: NAME` to `config`, unless it is there already.
fn with_builtin(name: &str, config: &str) -> Result<String> {
    match Config::parse(CONFIG_KEY, config.as_bytes())?.builtin {
        Some(other) if other != name => bail!("--config says `builtin: {other}`, not {name}"),
        Some(_) => Ok(config.to_owned()),
        None => with_keys(config, [("builtin", name.into())]),
    }
}

fn with_keys<'a>(config: &str, new: impl IntoIterator<Item = (&'a str, Value)>) -> Result<String> {
    let mut keys: Map<_, _> = yaml::optional(CONFIG_KEY, config)?.unwrap_or_default();
    keys.extend(new.into_iter().map(|(key, value)| (key.into(), value)));
    let options = serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX };
    Ok(serde_saphyr::to_string_with_options(&keys, options)?)
}

/// Gzips the module only if plain `kubectl apply` could not take it uncompressed.
fn add_module(source: &mut Source, wasm: &[u8]) -> Result<()> {
    source.binary_data = [(MODULE_KEY.into(), wasm.to_vec())].into();
    if manifest::fit(source) != Fit::ClientSide {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::best());
        gzip.write_all(wasm)?;
        source.binary_data = [(GZIP_KEY.into(), gzip.finish()?)].into();
    }
    Ok(())
}
