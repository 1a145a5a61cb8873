//! The command line. Each subcommand is a file with its `Args` and a `run` method.

mod completions;
mod crds;
mod exit;
mod format;
mod import;
mod io;
mod objects;
mod policy;
mod provider_cache;
mod runner;
mod runtime;
mod terminal;
mod ui;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use tokio::runtime::Builder;

use self::runtime::{block_on, run_on};
use self::terminal::program;

/// A Kubernetes operator for Terraform, OpenTofu and Pulumi whose judgement is WebAssembly policy
#[derive(Parser)]
#[command(name = "runwarden", version, max_term_width = 100)]
#[command(
    after_help = "Exit codes: 0 success, 1 a test, policy or run failed, 2 bad usage or input."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Objects(objects::Command),
    /// Serve a page that shows the same, on this machine and with your own rights
    Ui(Box<ui::Args>),
    /// Run the controllers against the cluster that KUBECONFIG names, or the one it runs in
    // The last value of a flag wins, as in Go, so that a chart's extra arguments can replace its own.
    #[command(args_override_self = true)]
    Operator(Box<crate::operator::Options>),
    /// Run the server that keeps providers' packages for Stacks' Jobs
    #[command(args_override_self = true)]
    ProviderCache(provider_cache::Args),
    /// Print the CustomResourceDefinitions
    Crds(crds::Args),
    /// Print Stacks for the manifests of the Pulumi operator or GalleyBytes' terraform-operator
    Import(import::Args),
    /// Write, test, package and roll out policies
    #[command(subcommand)]
    Policy(Box<policy::Command>),
    /// Do the work of a Stack's Job
    #[command(subcommand, hide = true)]
    Runner(runner::Command),
    /// Print a completion script for a shell
    Completions(completions::Args),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let matches = Cli::command().bin_name(program()).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let result = match cli.command {
        Command::Objects(command) => block_on(command.run()),
        Command::Ui(args) => block_on(args.run()),
        Command::Completions(args) => args.run(Cli::command()),
        // Policies and plans have threads of their own, and one thread is enough for the rest. Each
        // extra thread would keep its own heap, so memory would grow with the node's cores.
        Command::Operator(options) => run_on(
            Builder::new_current_thread(),
            crate::operator::run(*options),
        ),
        Command::ProviderCache(args) => run_on(Builder::new_current_thread(), args.run()),
        Command::Crds(args) => args.run(),
        Command::Import(args) => args.run(),
        Command::Policy(command) => command.run(),
        Command::Runner(command) => command.run(),
    };
    result.map_or_else(|error| exit::report(&error), |()| ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn no_flags_clash() {
        super::Cli::command().debug_assert();
    }
}
