//! `./dev hcp`: what a person would do in HCP's web pages, sent to the process that `up` started.

use std::fmt::Write as _;
use std::io::Write as _;
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use anyhow::{Context, Result, anyhow};
use runwarden_tests::hcp::{Configuration, Hcp, NewRun, Phase, Script};
use serde::{Deserialize, Serialize};

/// Relative to the state folder, because the path of a socket must be short.
const SOCKET: &str = "hcp.sock";

#[derive(clap::Subcommand, Deserialize, Serialize)]
pub enum Act {
    /// List the workspaces and their runs
    List,
    /// Start a run that plans and applies
    Apply { workspace: String },
    /// Start a destroy
    Destroy { workspace: String },
    /// Confirm the current run
    Confirm { workspace: String },
    /// Discard the current run
    Discard { workspace: String },
    /// Cancel the current run
    Cancel { workspace: String },
    /// Make the next run fail with this error
    Fail { workspace: String, error: String },
    /// Make the next run stay in planning until it is cancelled
    Hang { workspace: String },
    /// Upload a configuration with this many resources
    Upload { workspace: String, resources: u16 },
    /// Empty the state without a run
    Empty { workspace: String },
    /// Lock the workspace
    Lock { workspace: String },
    /// Unlock it
    Unlock { workspace: String },
}

/// Has the running stand-in carry out `act`, and prints its reply.
pub fn send(dir: &Path, act: &Act) -> Result<()> {
    std::env::set_current_dir(dir)?;
    let mut socket = UnixStream::connect(SOCKET).context("nothing is running: try ./dev up")?;
    serde_json::to_writer(&mut socket, act)?;
    socket.shutdown(Shutdown::Write)?;
    let reply: Result<String, String> = serde_json::from_reader(socket)?;
    Ok(std::io::stdout().write_all(reply.map_err(|error| anyhow!(error))?.as_bytes())?)
}

/// Answers [`send`] from a thread of its own.
pub fn serve(dir: &Path, hcp: Hcp) -> Result<()> {
    std::env::set_current_dir(dir)?;
    let listener = UnixListener::bind(SOCKET)?;
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let act = serde_json::from_reader(&socket).map_err(anyhow::Error::from);
            let reply = act.and_then(|act| perform(&hcp, act));
            // The sender may have been interrupted.
            let _ = serde_json::to_writer(&socket, &reply.map_err(|error| format!("{error:#}")));
        }
    });
    Ok(())
}

fn perform(hcp: &Hcp, act: Act) -> Result<String> {
    let current_run = |name: &str| {
        let workspace = hcp
            .workspace(name)
            .with_context(|| format!("there is no workspace {name}"))?;
        workspace
            .current_run
            .with_context(|| format!("{name} has no run"))
    };
    match act {
        Act::List => return list(hcp),
        Act::Apply { workspace } => return Ok(hcp.start_run(&workspace, NewRun::apply())? + "\n"),
        Act::Destroy { workspace } => {
            return Ok(hcp.start_run(&workspace, NewRun::destroy())? + "\n");
        }
        Act::Confirm { workspace } => hcp.confirm(&current_run(&workspace)?)?,
        Act::Discard { workspace } => hcp.discard(&current_run(&workspace)?)?,
        Act::Cancel { workspace } => hcp.cancel(&current_run(&workspace)?)?,
        Act::Fail { workspace, error } => {
            hcp.script(&workspace, [Script::default().fail(Phase::Plan, &error)])
        }
        Act::Hang { workspace } => hcp.script(&workspace, [Script::default().hold(Phase::Plan)]),
        Act::Upload {
            workspace,
            resources,
        } => hcp.upload(&workspace, Configuration::resources(resources.into()))?,
        Act::Empty { workspace } => hcp.empty_state(&workspace)?,
        Act::Lock { workspace } => hcp.lock(&workspace)?,
        Act::Unlock { workspace } => hcp.unlock(&workspace)?,
    }
    Ok(String::new())
}

fn list(hcp: &Hcp) -> Result<String> {
    let mut text = String::new();
    for workspace in hcp.workspaces() {
        writeln!(
            text,
            "{}  {}  {} resources",
            workspace.name(),
            workspace.id,
            workspace.resources
        )?;
        for run in hcp.runs(&workspace.id) {
            writeln!(text, "  {run}")?;
        }
    }
    Ok(text)
}
