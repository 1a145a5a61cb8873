//! `runwarden policy`: everything that a policy's author needs, with no cluster.

mod build;
mod eval;
mod inspect;
mod list;
mod new;
mod pack;
mod schema;

use anyhow::Result;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a Rust project with a small policy and its tests
    New(new::Args),
    /// Compile a project, check its module and settings, and print the module's path
    Build(build::Args),
    /// Print a policy's ConfigMap, for `kubectl apply`
    Pack(pack::Args),
    /// Give a policy one input on standard input, and print its answer
    Eval(eval::Args),
    /// Show a policy's digest, size and imports
    Inspect(inspect::Args),
    /// List the stock policies, which `builtin:` names
    List(list::Args),
    /// Print a JSON Schema, for editors and code generators
    Schema(schema::Args),
}

impl Command {
    pub fn run(self) -> Result<()> {
        match self {
            Self::New(args) => args.run(),
            Self::Build(args) => args.run(),
            Self::Pack(args) => args.run(),
            Self::Eval(args) => args.run(),
            Self::Inspect(args) => args.run(),
            Self::List(args) => args.run(),
            Self::Schema(args) => args.run(),
        }
    }
}
