//! `runwarden policy`: the commands for writing, testing, packaging and rolling out policies.

mod build;
mod eval;
mod finder;
mod inspect;
pub mod inventory;
mod list;
mod new;
mod pack;
mod push;
pub mod replay;
mod rollout;
mod schema;
mod simulate;
mod status;
mod test;

use anyhow::Result;

use super::runtime::block_on;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Create a Rust or Rego project with a small policy and its tests
    New(new::Args),
    /// Compile a project, check its module and settings, and print the module's path
    Build(build::Args),
    /// Run a policy's cases and scenarios, in the operator's own sandbox and lifecycle
    Test(Box<test::Args>),
    /// Search random lifecycles for one that a policy gets wrong, and save it as a scenario
    Simulate(Box<simulate::Args>),
    /// Replay recorded decisions through a new policy, and show which would change
    Replay(Box<replay::Args>),
    /// Print a policy's ConfigMap, for `kubectl apply`
    Pack(pack::Args),
    /// Push a policy's code to an OCI registry, and print its pinned reference
    Push(push::Args),
    /// Show the policies in a cluster: whether each loaded, what it binds to, and how it answers
    Status(status::Args),
    #[command(flatten)]
    Rollout(rollout::Command),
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
            Self::Test(args) => args.run(),
            Self::Simulate(args) => args.run(),
            Self::Replay(args) => args.run(),
            Self::Pack(args) => args.run(),
            Self::Push(args) => args.run(),
            Self::Status(args) => block_on(args.run()),
            Self::Rollout(command) => block_on(command.run()),
            Self::Eval(args) => args.run(),
            Self::Inspect(args) => args.run(),
            Self::List(args) => args.run(),
            Self::Schema(args) => args.run(),
        }
    }
}
