//! `runwarden state history` and `pull`.

use anyhow::{Context, Result};
use serde_json::json;

use super::target::{State, Target};
use crate::cli::exit::Failed;
use crate::cli::format::{Format, print_json};
use crate::cli::terminal::{PLAIN, Table, paint, print, show, warn};
use crate::lifecycle::errors::printable;
use crate::size::Size;
use crate::state::{History, Origin, Version};

pub const VERSION_HEADINGS: [&str; 6] = ["VERSION", "TIME", "SERIAL", "RESOURCES", "SIZE", "FROM"];

#[derive(clap::Args)]
pub struct HistoryArgs {
    #[command(flatten)]
    format: Format,

    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub struct PullArgs {
    /// Print this version instead of the current one
    #[arg(long, value_name = "V")]
    version: Option<u64>,

    /// Print the state that the last apply could not save
    #[arg(long, conflicts_with = "version")]
    rescued: bool,

    #[command(flatten)]
    target: Target,
}

impl HistoryArgs {
    pub async fn run(self) -> Result<()> {
        let (_, state) = self.target.find().await?;
        let history = state.history().await?;
        if history.versions.is_empty() {
            warn(format!("stack/{} has no state yet", state.name));
            return Ok(());
        }
        let mut table = Table::new(VERSION_HEADINGS);
        for version in history.versions.iter().rev() {
            let Version {
                number,
                serial,
                lineage,
                resources,
                bytes,
                origin,
                run,
                ..
            } = version;
            let (is_current, time) = (*number == history.number(), format!("{:.0}", version.time));
            if self.format.is_json() {
                print_json(&json!({
                    "version": number, "current": is_current, "time": time, "serial": serial, "lineage": lineage,
                    "resources": resources, "bytes": bytes, "origin": origin, "run": run,
                }))?;
            }
            table.row(describe_version(&history, version).map(|cell| paint(PLAIN, cell)));
        }
        if self.format.is_json() {
            Ok(())
        } else {
            show(table)
        }
    }
}

impl PullArgs {
    pub async fn run(self) -> Result<()> {
        let (_, state) = self.target.find().await?;
        let json = if self.rescued {
            state.rescued().await?.1
        } else {
            let history = state.history().await?;
            state
                .store
                .load(&history, choose(&state, &history, self.version)?)
                .await?
        };
        print(String::from_utf8(json).context("the state is not UTF-8")?)
    }
}

/// A version's cells under [`VERSION_HEADINGS`].
pub fn describe_version(history: &History, version: &Version) -> [String; 6] {
    let from = match (&version.origin, &version.run) {
        (Origin::Apply, Some(run)) => format!("run {run}"),
        (origin, Some(run)) => format!("{origin} of run {run}"),
        (origin, None) => origin.to_string(),
    };
    let current = if version.number == history.number() {
        " (current)"
    } else {
        ""
    };
    [
        format!("{}{current}", version.number),
        format!("{:.0}", version.time),
        version.serial.to_string(),
        (version.resources).map_or("unknown".to_owned(), |count| count.to_string()),
        Size(version.bytes as usize).to_string(),
        printable(&from, 100),
    ]
}

/// The version with this number, or else the current one.
pub fn choose<'a>(state: &State, history: &'a History, number: Option<u64>) -> Result<&'a Version> {
    let current = history
        .current()
        .ok_or_else(|| Failed(format!("stack/{} has no state yet", state.name)))?;
    let number = number.unwrap_or(current.number);
    history
        .versions
        .iter()
        .find(|it| it.number == number)
        .with_context(|| {
            let kept = Vec::from_iter(history.versions.iter().map(|it| it.number.to_string()));
            format!(
                "the state of stack/{} has no version {number}; it has {}",
                state.name,
                kept.join(", ")
            )
        })
}
