//! The entry points of the two containers in a Job's Pod.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use kube::Api;
use tokio::signal::unix::{SignalKind, signal};

use super::engine::Console;
use super::input::{Bundle, JobInput, Outcome};
use super::report::Report;
use super::{account, store, work};
use crate::api::run::Claim;
use crate::lifecycle::{Redactor, errors};

/// Copies this program to where the engine's container will run it.
pub fn install(destination: &Path) -> Result<()> {
    let program = std::env::current_exe().context("cannot find this program")?;
    std::fs::copy(program, destination)
        .map(drop)
        .with_context(|| format!("cannot copy the runner to {}", destination.display()))
}

/// Claims a Job's work, does it in `folder` and writes the report. Returns whether the work
/// succeeded.
pub async fn run(job: &str, pod: &Claim, folder: &Path) -> Result<bool> {
    let mut terminate = signal(SignalKind::terminate()).context("cannot listen for SIGTERM")?;
    let account = std::fs::read(Path::new(account::MOUNT).join(account::KEY));
    let account =
        account.with_context(|| format!("the Secret {} is gone", store::input_name(job)))?;
    let client = account::connect(
        &serde_json::from_slice(&account)?,
        &folder.join(work::SCRATCH),
    )?;
    let secrets = Api::default_namespaced(client);
    let report = tokio::select! {
        report = Report::claim(secrets, job, pod) => Some(report?),
        _ = terminate.recv() => None,
    };
    let report = report.context("the Pod was stopped before its work began")?;

    let input = report.read(&store::input_name(job), None).await;
    let (mut outcome, bundle, log) = match input {
        Ok(input) => {
            let console = console(&input);
            let interrupted = console.clone();
            tokio::spawn(async move {
                terminate.recv().await;
                interrupted.log("Stopping: the engine is saving its state.");
                interrupted.interrupt();
            });
            let (outcome, bundle) = work::run(&input, folder, &report, &console).await;
            (outcome, bundle, console.tail())
        }
        Err(error) => {
            let text = format!("The Job's input cannot be read: {error}.");
            let outcome = Outcome {
                error: Some(errors::describe(&text, &Redactor::default())),
                ..Outcome::default()
            };
            (outcome, Bundle::default(), text)
        }
    };
    let submitted = report.submit(&mut outcome, bundle, &log).await;
    ensure!(
        submitted.is_ok() || !outcome.state_unsaved,
        "the state could be neither saved nor rescued"
    );
    submitted.map(|()| outcome.error.is_none())
}

/// Only child processes get the Stack's environment, so it cannot point the runner at another
/// cluster.
fn console(input: &JobInput) -> Console {
    let added =
        (input.env.iter()).map(|(name, value)| (OsString::from(name), OsString::from(value)));
    let console = Console::new(std::env::vars_os().chain(added), std::io::stdout());
    console.hide(&input.secrets);
    console
}
