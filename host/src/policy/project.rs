//! A policy project: a folder with a `policy.yaml` and the source of a module, or a folder of Rego.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::toolchain::Language;
use super::{CONFIG_KEY, Config, GZIP_KEY, Limits, MODULE_KEY, Source, rego_folder};
use crate::files::{self, Folder, yaml};

/// A policy project.
#[derive(Debug)]
pub struct Project {
    /// The folder's name, which is also the name of the policy's ConfigMap.
    pub name: String,
    /// The project's `policy.yaml`, or the defaults.
    pub config: Config,
    /// The text of the `policy.yaml`, including comments.
    pub config_text: Option<String>,
    /// The language that the module is built from, if the project has source code.
    pub language: Option<Language>,
    folder: Folder,
    path: PathBuf,
}

impl Project {
    /// Opens the project in the folder at `path`.
    pub fn open(path: &Path) -> Result<Self> {
        let folder = Folder::open(path)?;
        let path = path.canonicalize()?;
        let file = folder.path_of(CONFIG_KEY);
        if folder.contains("policy.yml") {
            bail!("rename policy.yml to {}", file.display());
        }
        let bytes = folder.read_optional(CONFIG_KEY, yaml::MAX_SIZE)?;
        let config = Config::parse(file.display(), bytes.as_deref().unwrap_or_default())?;
        // A Cargo.toml alone could be any Rust project, which this command must not build.
        if bytes.is_none() && prebuilt(&folder).is_none() && !rego_folder::has_rego(&folder) {
            bail!(
                "{} is not a policy project: it has no {CONFIG_KEY} and no Rego; \
                 go to one, or make one with `runwarden policy new NAME`",
                path.display()
            );
        }
        let text = bytes.map(|bytes| yaml::text(file.display(), &bytes));
        // conftest's folder is always called `policy`, so the one above it tells more.
        let mut names = path.iter().rev().take(2);
        let name = names.find(|name| *name != "policy" || !rego_folder::has_rego(&folder));
        let name = name.unwrap_or_default();
        Ok(Self {
            name: name.to_string_lossy().into(),
            config,
            config_text: text.transpose()?,
            language: Language::of(&folder),
            folder,
            path,
        })
    }

    /// The project as a ConfigMap, if its `policy.yaml` names an artifact to take the code from.
    pub fn naming_artifact(&self) -> Option<Source> {
        self.config.artifact.as_ref()?;
        Some(Source {
            name: self.name.clone(),
            data: [(CONFIG_KEY.into(), self.config_text.clone()?)].into(),
            ..Source::default()
        })
    }

    /// The project as a ConfigMap, if it is written in Rego.
    pub fn rego(&self) -> Result<Option<Source>> {
        // Without a policy.yaml, a go.mod or the like belongs to the code that the policy is about.
        let is_compiled = self.language.is_some() && self.config_text.is_some();
        if is_compiled || prebuilt(&self.folder).is_some() || self.config.builtin.is_some() {
            return Ok(None);
        }
        let mut data = rego_folder::read(&self.folder)?;
        let has_rego = !data.is_empty();
        data.extend(
            self.config_text
                .clone()
                .map(|text| (CONFIG_KEY.into(), text)),
        );
        Ok(has_rego.then(|| Source {
            name: self.name.clone(),
            data,
            ..Source::default()
        }))
    }

    /// Builds the module with the language's own tools, which report on standard error.
    pub fn build(&self) -> Result<PathBuf> {
        let language = self.language.with_context(|| {
            let path = self.path.display();
            format!(
                "nothing to build: {path} has no policy.rego, Cargo.toml, go.mod or asconfig.json"
            )
        })?;
        language.build(&self.path)
    }

    /// The module: newly built, or else a `policy.wasm` that another tool put in the folder.
    pub fn module(&self, limits: &Limits) -> Result<Option<Vec<u8>>> {
        let limit = limits.module.max(limits.gzip);
        Ok(match (self.language, prebuilt(&self.folder)) {
            (Some(_), _) => Some(files::read(self.build()?, limit)?),
            (None, Some(file)) => Some(self.folder.read(file, limit)?),
            (None, None) => None,
        })
    }
}

fn prebuilt(folder: &Folder) -> Option<&'static str> {
    [MODULE_KEY, GZIP_KEY]
        .into_iter()
        .find(|file| folder.contains(file))
}
