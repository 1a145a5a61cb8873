//! The program behind `./dev bench`, `./dev demo`, `./dev record`, `./dev up` and `./dev hcp`.

mod bench;
mod demo;
mod narrator;
mod person;
mod record;
mod up;

use std::path::PathBuf;

use clap::Parser;

#[derive(Parser)]
enum Command {
    /// Measure the operator, beside HashiCorp's if RUNWARDEN_UPSTREAM_OPERATOR names its binary
    #[command(override_usage = "./dev bench [OPTIONS] [SCENARIO]...")]
    Bench(bench::Options),
    /// One of the processes that `bench` starts
    #[command(hide = true)]
    Trial { trial: String },
    /// Narrate a deletion that a policy and a person see through together
    Demo,
    /// Save what the binary in RUNWARDEN_BIN stores, for the upgrade test
    Record {
        /// The name of the recording
        name: String,
        /// The example policy patient-retry, compiled against the SDK of that release
        module: PathBuf,
    },
    /// Run a cluster, an HCP stand-in, a node and the operator until told to stop
    Up {
        /// Where to write the kubeconfig and the instructions
        dir: PathBuf,
    },
    /// Act as a person in the HCP stand-in
    #[command(override_usage = "./dev hcp <COMMAND>")]
    Hcp {
        /// The folder that `up` was given
        #[arg(long, hide = true)]
        dir: PathBuf,
        #[command(subcommand)]
        act: person::Act,
    },
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Bench(options) => bench::run(&options),
        Command::Trial { trial } => bench::run_trial(&trial),
        Command::Demo => demo::run(),
        Command::Record { name, module } => record::run(&name, &module),
        Command::Up { dir } => up::run(&dir),
        Command::Hcp { dir, act } => person::send(&dir, &act),
    }
}
