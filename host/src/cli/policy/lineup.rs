//! Which policies the offline commands ask, and what they share on the command line.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use runwarden_sdk::Step;
use serde_json::Value;

use crate::files::yaml;
use crate::policy::resolve::{self, Found};
use crate::policy::{Limits, Mode, Policy, Sandbox};

/// How a command prints its result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Output {
    /// For people
    #[default]
    Text,
    /// For scripts
    Json,
}

/// Finds policies, and builds and compiles each only once.
pub struct Lineup {
    sandbox: Sandbox,
    found: BTreeMap<PathBuf, Vec<Found>>,
}

impl Lineup {
    pub fn new(limits: Limits) -> Result<Self> {
        Ok(Self {
            sandbox: Sandbox::new(limits)?,
            found: BTreeMap::new(),
        })
    }

    /// The policies that `reference` stands for. A relative path starts from `base`.
    pub fn find(&mut self, base: &Path, reference: &str) -> Result<Vec<Found>> {
        let key = base.join(reference);
        let key = key.canonicalize().unwrap_or(key);
        if let Some(found) = self.found.get(&key) {
            return Ok(found.clone());
        }
        let found = resolve::find(&self.sandbox, base, reference)?;
        self.found.insert(key, found.clone());
        Ok(found)
    }

    /// The policies that the command line names, in order, or else the project here.
    /// The first is the one under test.
    pub fn named(&mut self, references: &[String]) -> Result<Vec<Found>> {
        let here = [".".to_owned()];
        let references = if references.is_empty() {
            &here
        } else {
            references
        };
        let mut all = Vec::new();
        for reference in references {
            all.extend(self.find(Path::new(""), reference)?);
        }
        Ok(all)
    }
}

/// Whether an argument names code alone, with no policy.yaml.
pub fn is_bare(reference: &str) -> bool {
    reference.starts_with("builtin:")
        || reference.ends_with(".wasm")
        || reference.ends_with(".wasm.gz")
}

/// Readies the first policy for a test. It is enforced: a test of a shadow would test nothing.
pub fn put_under_test(policies: &mut [Found], settings: Option<&Value>) -> Result<()> {
    let first = policies.first_mut().context("there is no policy to test")?;
    first.config.mode = Mode::Enforce;
    if let Some(settings) = settings {
        first.config.settings = settings.clone();
    }
    Ok(())
}

/// Loads the policies for one question, which one of them must be asked.
pub fn load_for(step: Step, policies: Vec<Found>) -> Result<Vec<Policy>> {
    // Otherwise a case that expects `pass` would pass without a question being asked.
    ensure!(
        policies.iter().any(|policy| policy.config.asks(step)),
        "no policy is asked the {step} step; add it to `steps` in policy.yaml"
    );
    let load = |found: Found| match found {
        Found { name, config, code } if step == Step::Validate => Ok(Policy { name, config, code }),
        found => found.load(),
    };
    policies.into_iter().map(load).collect()
}

/// Reads a flag's value as YAML.
pub fn yaml_value<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, String> {
    yaml::one("", text).map_err(|error| error.message)
}

/// `1 test`, `2 tests`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
