//! `runwarden policy inspect`: shows a policy's digest, size, imports and steps.

use std::fmt;
use std::path::Path;

use anyhow::Result;
use runwarden_sdk::Step;
use serde::Serialize;

use crate::cli::format::Format;
use crate::cli::terminal::print;
use crate::lifecycle::Enforcement;
use crate::policy::resolve::{self, Found};
use crate::policy::{Code, Limits, Mode, Sandbox};
use crate::size::Size;

#[derive(clap::Args)]
pub struct Args {
    /// A .rego, .wasm or .wasm.gz file, a project's folder, a ConfigMap manifest or builtin:NAME
    #[arg(default_value = ".")]
    module: String,

    #[command(flatten)]
    format: Format,

    #[command(flatten)]
    limits: Limits,
}

#[derive(Serialize)]
struct Report<'a> {
    name: &'a str,
    digest: String,
    /// In bytes; a built-in policy has none.
    size: Option<usize>,
    imports: Vec<&'a str>,
    /// The keys of a policy in Rego.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    files: &'a [String],
    steps: Vec<Step>,
    mode: Mode,
    enforcement: Enforcement,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let sandbox = Sandbox::new(self.limits)?;
        let policies = resolve::find(&sandbox, Path::new(""), &self.module)?;
        let mut reports = policies.iter().map(Report::of);
        match self.format.is_json() {
            true => reports.try_for_each(|it| print(serde_json::to_string(&it)? + "\n")),
            false => print(Vec::from_iter(reports.map(|it| format!("{it}\n"))).join("\n")),
        }
    }
}

impl<'a> Report<'a> {
    fn of(policy: &'a Found) -> Self {
        let (size, imports, files) = match &policy.code {
            Code::Wasm(module) => (Some(module.size()), module.imports(), &[][..]),
            Code::Rego(rego) => (Some(rego.size()), Vec::new(), rego.files()),
            Code::Builtin(_) => Default::default(),
        };
        Self {
            name: &policy.name,
            digest: policy.code.digest(),
            size: size.map(Size::bytes),
            imports,
            files,
            steps: policy.config.steps().collect(),
            mode: policy.config.mode,
            enforcement: policy.config.enforcement,
        }
    }
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Name:     {}", self.name)?;
        writeln!(f, "Digest:   {}", self.digest)?;
        if let Some(size) = self.size {
            writeln!(f, "Size:     {}", Size(size))?;
            match self.files {
                [] => writeln!(f, "Imports:  {}", self.imports.join(", "))?,
                files => writeln!(f, "Rego:     {}", files.join(", "))?,
            }
        }
        let steps: Vec<_> = self.steps.iter().map(|step| step.as_str()).collect();
        writeln!(f, "Steps:    {}", steps.join(", "))?;
        write!(f, "Mode:     {}", self.mode)?;
        match self.enforcement {
            Enforcement::Mandatory => Ok(()),
            other => write!(f, ", {other}"),
        }
    }
}
