//! `runwarden policy new`: creates a project, in Rust or Rego, that builds anywhere and passes its tests.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use runwarden_sdk::sources;

use super::schema::Schema;
use crate::cli::io::write;
use crate::cli::terminal::print;
use crate::policy::rego::REGO_KEY;

const TEMPLATES: [(&str, &str); 6] = [
    (".gitignore", "/target\n"),
    ("Cargo.toml", include_str!("scaffold/Cargo.toml.in")),
    ("README.md", include_str!("scaffold/README.md")),
    ("policy.yaml", include_str!("scaffold/policy.yaml")),
    ("src/lib.rs", include_str!("scaffold/lib.rs.in")),
    ("tests/retry.yaml", include_str!("scaffold/retry.yaml")),
];

const REGO_TEMPLATES: [(&str, &str); 4] = [
    ("README.md", include_str!("scaffold/rego/README.md")),
    ("policy.rego", include_str!("scaffold/rego/policy.rego")),
    ("policy.yaml", include_str!("scaffold/rego/policy.yaml")),
    ("tests/retry.yaml", include_str!("scaffold/retry.yaml")),
];

/// A crate does not build if it has the same name as one of its dependencies.
const RESERVED: [&str; 6] = ["alloc", "core", "runwarden-sdk", "serde", "std", "test"];

#[derive(clap::Args)]
pub struct Args {
    /// The folder to create. Its last part names the policy
    #[arg(value_name = "NAME")]
    path: PathBuf,

    /// Write the policy in Rego, which needs no compiler, instead of Rust
    #[arg(long)]
    rego: bool,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        check(&name, self.rego)?;
        let shown = self.path.display();
        let is_empty = |mut entries: fs::ReadDir| entries.next().is_none();
        ensure!(
            !self.path.exists() || fs::read_dir(&self.path).is_ok_and(is_empty),
            "{shown} already exists; choose another name"
        );

        let (templates, policy) = match self.rego {
            true => (&REGO_TEMPLATES[..], REGO_KEY),
            false => (&TEMPLATES[..], "src/lib.rs"),
        };
        for (file, template) in templates {
            write(&self.path.join(file), &template.replace("{{name}}", &name))?;
        }
        if !self.rego {
            write(&self.path.join("sdk/Cargo.toml"), sources::MANIFEST)?;
            for (file, text) in sources::FILES {
                write(&self.path.join("sdk/src").join(file), text)?;
            }
        }
        for schema in Schema::value_variants() {
            write(&self.path.join(schema.path()), &schema.render())?;
        }
        print(format_args!(
            "Created {shown}. The policy is in {policy}. Next:\n\n    cd {shown}\n    \
             runwarden policy test\n    runwarden policy pack | kubectl apply -f -\n"
        ))
    }
}

/// The name must be valid for a ConfigMap and, in Rust, for a crate.
fn check(name: &str, rego: bool) -> Result<()> {
    ensure!(
        super::pack::is_label(name) && name.starts_with(|c: char| c.is_ascii_lowercase()),
        "`{name}` cannot name a policy: use up to 63 lower-case letters, digits and `-`, \
         starting with a letter, as in patient-retry"
    );
    ensure!(
        rego || !RESERVED.contains(&name),
        "`{name}` is the name of a crate that Rust or the SDK needs; try {name}-policy"
    );
    Ok(())
}
