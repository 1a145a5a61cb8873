//! Finds and prepares the policies that the offline commands ask.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use runwarden_sdk::Step;
use serde_json::Value;

use crate::files::{self, yaml};
use crate::lifecycle::details::MAX_PLAN_JSON;
use crate::policy::resolve::{self, Found};
use crate::policy::{Limits, Policy, Sandbox};
use crate::sim::PlanFile;
use crate::size::Size;

/// Finds policies, and builds and compiles each only once.
pub struct Finder {
    sandbox: Sandbox,
    found: BTreeMap<PathBuf, Vec<Found>>,
}

impl Finder {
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

    /// The policies that the command line names, in order, or else the project in this folder.
    /// The first is the one under test.
    pub fn named(&mut self, references: &[String]) -> Result<Vec<Found>> {
        if references.is_empty() {
            return self.find(Path::new(""), ".");
        }
        let mut all = Vec::new();
        for reference in references {
            all.extend(self.find(Path::new(""), reference)?);
        }
        Ok(all)
    }
}

/// Whether an argument names only code, with no policy.yaml.
pub fn is_bare(reference: &str) -> bool {
    reference.starts_with("builtin:")
        || reference.starts_with(crate::oci::SCHEME)
        || reference.ends_with(".rego")
        || reference.ends_with(".wasm")
        || reference.ends_with(".wasm.gz")
}

/// Prepares the first policy for a test. It is always enforced, because a shadow decides nothing.
pub fn put_under_test(policies: &mut [Found], settings: Option<&Value>) -> Result<()> {
    let first = policies.first_mut().context("there is no policy to test")?;
    first.config.mode = first.config.mode.enforced();
    if let Some(settings) = settings {
        first.config.settings = settings.clone();
    }
    Ok(())
}

/// Loads the policies for one step. At least one of them must list that step.
pub fn load_for(step: Step, policies: Vec<Found>) -> Result<Vec<Policy>> {
    // Otherwise a case that expects `pass` would pass although no policy was asked.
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

/// Reads the plan that a question at `step` is about.
pub fn read_plan(path: &Path, step: Step) -> Result<PlanFile> {
    let file = path.display();
    ensure!(
        step == Step::Review,
        "{file}: a plan is read only at the review step, not at {step}"
    );
    Ok(PlanFile::parse(
        &file,
        &files::read(path, Size(MAX_PLAN_JSON))?,
    )?)
}

/// Reads a flag's value as YAML.
pub fn yaml_value<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, String> {
    yaml::one("", text).map_err(|error| error.message)
}
