//! `runwarden policy push`: publishes a policy's code as an OCI artifact.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::cli::terminal::print;
use crate::oci::{self, Files, Reference};
use crate::policy::project::Project;
use crate::policy::resolve::{self, Found};
use crate::policy::{CONFIG_KEY, Code, Limits, Policy, Sandbox, sandbox};

#[derive(clap::Args)]
pub struct Args {
    /// Where to push, such as registry.example.com/policies/retry:1.0
    reference: Reference,

    /// A project's folder, or a .rego, .wasm or .wasm.gz file
    #[arg(default_value = ".")]
    module: String,

    #[command(flatten)]
    limits: Limits,
}

impl Args {
    /// Prints only the pinned reference on standard output, for `cosign sign` and `policy pack`.
    pub fn run(self) -> Result<()> {
        ensure!(
            self.reference.digest().is_none(),
            "give a tag in place of the digest, which is printed after the push"
        );
        let files = self.files().with_context(|| self.module.clone())?;
        let pinned = oci::workstation::push(&self.reference, &files)?;
        print(format_args!("{pinned}\n"))
    }

    /// The code, if the operator would load it. A project must also accept its own settings.
    fn files(&self) -> Result<Files> {
        let (sandbox, path) = (Sandbox::new(self.limits.clone())?, Path::new(&self.module));
        ensure!(
            !self.module.starts_with("builtin:"),
            "a stock policy is part of the operator, and needs no artifact"
        );
        let project = path.is_dir().then(|| Project::open(path)).transpose()?;
        let rego = match &project {
            Some(project) => project.rego()?,
            None => resolve::read_rego(path)?,
        };
        if let Some(mut source) = rego {
            let found = Found::in_source(&sandbox, &source)?;
            if project.is_some() {
                found.load()?;
            }
            source.data.remove(CONFIG_KEY);
            let files = source.data.into_iter();
            return Ok(files.map(|(key, text)| (key, text.into())).collect());
        }
        let module = if let Some(project) = project {
            let module = project.module(&self.limits)?;
            let module = module.context("the project has no code of its own to push")?;
            let code = Code::choose(&sandbox, &project.config, Some(&module))?;
            Policy::new(project.name, project.config, code)?;
            module
        } else {
            let (_, module) = resolve::read_module(path, &self.limits)?;
            sandbox.compile(&module)?;
            module
        };
        let wasm = sandbox::unpack(&module, &self.limits)?;
        Ok([(oci::MODULE.into(), wasm.into_owned())].into())
    }
}
