//! The command line. Each subcommand is a file with its `Args` and a `run` method.

mod completions;
mod crds;
mod import;
mod objects;
mod policy;
mod runner;
mod terminal;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use tokio::runtime::Builder;

use crate::lifecycle::errors::strip_escapes;

static OUTPUT_CLOSED: AtomicBool = AtomicBool::new(false);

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
    /// Run the controllers against the cluster that KUBECONFIG names, or the one it runs in
    // As with Go's flags the last one wins, so that a chart's extra arguments can replace its own.
    #[command(args_override_self = true)]
    Operator(Box<crate::operator::Options>),
    /// Print the CustomResourceDefinitions
    Crds,
    /// Print Stacks for the manifests of the Pulumi operator or GalleyBytes' terraform-operator
    Import(import::Args),
    /// Write, test and package policies
    #[command(subcommand)]
    Policy(Box<policy::Command>),
    /// Do the work of a Stack's Job
    #[command(subcommand, hide = true)]
    Runner(runner::Command),
    /// Print a completion script for a shell
    Completions(completions::Args),
}

/// Ends a command with exit code 1: it did its work, and a test, policy or run failed.
/// Any other error is bad usage or input, and ends it with 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Failed(pub String);

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let matches = Cli::command().bin_name(program()).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let result = match cli.command {
        Command::Objects(command) => block_on(command.run()),
        Command::Completions(args) => args.run(),
        // Policies and plans have threads of their own, and one is plenty for the rest. Each further
        // one would keep a heap of its own, so that memory grew with the node's cores.
        Command::Operator(options) => run_on(
            Builder::new_current_thread(),
            crate::operator::run(*options),
        ),
        Command::Crds => crds::run(),
        Command::Import(args) => args.run(),
        Command::Policy(command) => command.run(),
        Command::Runner(command) => command.run(),
    };
    result.map_or_else(|error| report(&error), |()| ExitCode::SUCCESS)
}

/// Runs an async command. Only the commands that call this pay for a runtime.
pub fn block_on<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    run_on(Builder::new_multi_thread(), command)
}

fn run_on<T>(mut threads: Builder, command: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = threads.enable_all().build();
    let runtime = runtime.context("cannot start the async runtime")?;
    let result = runtime.block_on(command);
    // A policy that is still compiling is no reason to keep the process alive.
    runtime.shutdown_background();
    result
}

/// Writes to standard output. Unlike `print!`, it lets `| head` close the pipe.
pub fn print(text: impl std::fmt::Display) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match write!(stdout, "{text}").and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
            OUTPUT_CLOSED.store(true, Ordering::Relaxed);
            Ok(())
        }
        other => other.context("cannot write to standard output"),
    }
}

/// Whether [`print`] has found that nobody reads any more, so that a watch may end.
fn output_is_closed() -> bool {
    OUTPUT_CLOSED.load(Ordering::Relaxed)
}

/// What the person types to run this program: kubectl finds it through a `kubectl-runwarden` link.
fn program() -> &'static str {
    let path = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    match path.file_stem() {
        Some(name) if name == "kubectl-runwarden" => "kubectl runwarden",
        _ => "runwarden",
    }
}

fn report(error: &anyhow::Error) -> ExitCode {
    eprintln!("error: {}", strip_escapes(&format!("{error:#}")));
    ExitCode::from(if error.is::<Failed>() { 1 } else { 2 })
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn no_flags_clash() {
        super::Cli::command().debug_assert();
    }
}
