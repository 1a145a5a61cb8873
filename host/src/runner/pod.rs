//! The entry points of the containers in a Job's Pod.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::account::Account;
use super::engine::Console;
use super::input::{Bundle, JobInput, Outcome};
use super::report::Report;
use super::standby::Standby;
use super::work_folder::{self, SCRATCH};
use super::{account, environment, memory, store, user, work};
use crate::api::run::Claim;
use crate::lifecycle::{Redactor, errors};

/// The name of the container that does the work.
pub const CONTAINER: &str = "runner";
/// The line of its log between a plan and that plan's apply.
pub const APPLYING: &str = "The plan is approved, and this Pod applies it.";

/// Copies this program to where the engine's container will run it.
pub fn install(destination: &Path) -> Result<()> {
    let program = std::env::current_exe().context("cannot find this program")?;
    std::fs::copy(program, destination)
        .map(drop)
        .with_context(|| format!("cannot copy the runner to {}", destination.display()))
}

/// Writes the list of users for a runner that will work in `folder`.
pub fn register_user(destination: &Path, folder: &Path) -> Result<()> {
    user::register(destination, &folder.join(SCRATCH).join("home"))
}

/// Does a Job's work in `folder`, and then the apply if the operator leaves one to this Pod. Returns
/// whether the last of them succeeded.
pub async fn run(job: &str, claim: &Claim, folder: &Path) -> Result<bool> {
    let mut terminate = signal(SignalKind::terminate()).context("cannot listen for SIGTERM")?;
    let stopping = CancellationToken::new();
    let pod = Pod {
        claim,
        folder,
        stopping: stopping.clone(),
    };
    tokio::spawn(async move {
        terminate.recv().await;
        stopping.cancel();
    });
    let account = std::fs::read(Path::new(account::MOUNT).join(account::KEY));
    let account =
        account.with_context(|| format!("the Secret {} is gone", store::input_name(job)))?;
    let secrets = pod.connect(&serde_json::from_slice(&account)?)?;

    let (standby, path) = match pod.work(job, secrets.clone()).await? {
        Ended::Planned(standby, path) => (standby, path),
        ended => return Ok(matches!(ended, Ended::Succeeded)),
    };
    let waited = pod.stopping.run_until_cancelled(standby.wait(&secrets));
    let Some(account) = waited.await.flatten() else {
        return Ok(true);
    };
    work_folder::reset(folder, &path)?;
    let _ = writeln!(std::io::stdout(), "{APPLYING}");
    let ended = pod.work(&standby.apply, pod.connect(&account)?).await?;
    Ok(matches!(ended, Ended::Succeeded))
}

struct Pod<'a> {
    claim: &'a Claim,
    folder: &'a Path,
    /// Cancelled by SIGTERM.
    stopping: CancellationToken,
}

/// How work ended whose report has been written.
enum Ended {
    Succeeded,
    Failed,
    /// It has made a plan in the root module at this path, and the Pod may get to apply that.
    Planned(Standby, String),
}

impl Pod<'_> {
    fn connect(&self, account: &Account) -> Result<Api<Secret>> {
        account::connect(account, &self.folder.join(SCRATCH)).map(Api::default_namespaced)
    }

    /// Claims a Job's work, does it and writes the report.
    async fn work(&self, job: &str, secrets: Api<Secret>) -> Result<Ended> {
        let claiming = Report::claim(secrets, job, self.claim);
        let report = self.stopping.run_until_cancelled(claiming).await;
        let report = report.context("the Pod was stopped before its work began")??;

        let input = report.read(&store::input_name(job), None).await;
        let prepared = input
            .map_err(|error| anyhow!("The Job's input cannot be read: {error}"))
            .and_then(|input| Ok((console(&input, self.folder)?, input)));
        let mut next = None;
        let (mut outcome, bundle, log) = match prepared {
            Ok((console, input)) => {
                let _interrupter = self.interrupt_on_stop(console.clone());
                let kills = memory::kills();
                let (mut outcome, bundle) = work::run(&input, self.folder, &report, &console).await;
                if memory::kills() > kills {
                    console.log("A process of the Job was killed for lack of memory (OOMKilled).");
                    outcome.error = outcome.error.as_ref().map(memory::blame);
                }
                let planned = bundle.inputs.as_ref().filter(|_| bundle.plan.is_some());
                next = input.standby.zip(planned.map(|it| it.path.clone()));
                (outcome, bundle, console.tail())
            }
            Err(error) => {
                let text = format!("{error}.");
                let outcome = Outcome {
                    error: Some(errors::describe(&text, &Redactor::default())),
                    ..Outcome::default()
                };
                (outcome, Bundle::default(), text)
            }
        };
        outcome.stands_by = next.is_some();
        let submitted = report.submit(&mut outcome, bundle, &log).await;
        ensure!(
            submitted.is_ok() || !outcome.state_unsaved,
            "the state could be neither saved nor rescued"
        );
        submitted.map(|()| match (outcome.error, next) {
            (Some(_), _) => Ended::Failed,
            (None, Some((standby, path))) => Ended::Planned(standby, path),
            (None, None) => Ended::Succeeded,
        })
    }

    fn interrupt_on_stop(&self, console: Console) -> AbortOnDropHandle<()> {
        let stopping = self.stopping.clone();
        AbortOnDropHandle::new(tokio::spawn(async move {
            stopping.cancelled().await;
            console.log("Stopping: the engine is saving its state.");
            console.interrupt();
        }))
    }
}

/// Only child processes get the Stack's environment and the proxy, so neither can point the runner
/// at another server.
fn console(input: &JobInput, folder: &Path) -> Result<Console> {
    let image = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let scratch = folder.join(SCRATCH);
    let env = environment::build(image.collect(), &input.defaults, &input.env, &scratch)?;
    let passwords = environment::proxy_passwords(&env);
    let console = Console::new(env, std::io::stdout());
    console.hide(input.secrets.iter().chain(&passwords));
    Ok(console)
}
