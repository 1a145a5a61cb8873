//! `runwarden state push` and `restore`. Each adds a version, and neither starts a run.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::lock::Consent;
use super::replacement::{Changes, Replacement};
use super::target::{State, Target};
use crate::cli::io;
use crate::cli::objects::selection::Name;
use crate::cli::terminal::{GREEN, RED, YELLOW, paint, program, show};
use crate::files;
use crate::lifecycle::annotations::ACKNOWLEDGE;
use crate::state::file::{self, Difference, Facts};
use crate::state::{Error, History, MAX_PLAIN, Origin};

#[derive(clap::Args)]
pub struct PushArgs {
    /// A state file, or - for standard input
    #[arg(required_unless_present = "rescued", index = 2)]
    file: Option<PathBuf>,

    /// Push the state that the last apply could not save, and acknowledge its run
    #[arg(long, conflicts_with = "file")]
    rescued: bool,

    /// Accept an older serial or another lineage
    #[arg(long)]
    force: bool,

    #[command(flatten)]
    consent: Consent,

    #[command(flatten)]
    target: Target,
}

#[derive(clap::Args)]
pub struct RestoreArgs {
    /// The version to copy
    #[arg(long, value_name = "V")]
    version: u64,

    #[command(flatten)]
    consent: Consent,

    #[command(flatten)]
    target: Target,
}

impl PushArgs {
    pub async fn run(self) -> Result<()> {
        let (session, mut state) = self.target.find().await?;
        let history = state.history().await?;
        let (run, name, json) = match &self.file {
            Some(path) => {
                let (name, bytes) = io::read(path, MAX_PLAIN)?;
                // Malformed text must not be mended into a state, so it reads as a blank file.
                (
                    None,
                    name,
                    files::text(&bytes)
                        .unwrap_or_default()
                        .into_owned()
                        .into_bytes(),
                )
            }
            None => {
                let (run, json) = state.rescued().await?;
                (
                    Some(run.clone()),
                    format!("the rescued state of run {run}"),
                    json,
                )
            }
        };
        let facts = match file::facts(&json[..]) {
            Ok(facts) => facts,
            Err(why) => bail!(
                "{name} is not a state: {why}. Nothing was changed. {} `state pull` and the engines' own `state pull` print a state.",
                state.store.last_good(&history).await?
            ),
        };
        if !self.force
            && let Err(why) = check_successor(&state, &history, &facts, &json).await
        {
            bail!("{name} was not pushed. {why} To push it all the same, add --force.");
        }
        let new = Replacement {
            name,
            json,
            facts,
            origin: run.as_ref().map_or(Origin::Push, |_| Origin::Rescue),
        };
        replace(&mut state, &history, new, &self.consent).await?;
        if let Some(run) = run {
            let stack = format!("stack/{}", state.name)
                .parse::<Name>()
                .map_err(anyhow::Error::msg)?;
            session
                .annotate(&session.find(&stack).await?, ACKNOWLEDGE, Some(&run))
                .await?;
        }
        Ok(())
    }
}

impl RestoreArgs {
    pub async fn run(self) -> Result<()> {
        let (_, mut state) = self.target.find().await?;
        let history = state.history().await?;
        let new = Replacement::of_version(&state, &history, self.version).await?;
        replace(&mut state, &history, new, &self.consent).await
    }
}

/// Fails unless the file continues the Stack's state.
async fn check_successor(
    state: &State,
    history: &History,
    facts: &Facts,
    json: &[u8],
) -> Result<(), Error> {
    if let Some(current) = history
        .current()
        .filter(|it| it.serial == facts.serial && it.lineage == facts.lineage)
        && let Ok(stored) = state.store.load(history, current).await
        && stored != json
        && file::differences(Some(&stored), json) != Some(Vec::new())
    {
        return Err(Error::Refused(format!(
            "It has the serial of version {} and other content, so an apply may have come after it was pulled.",
            current.number
        )));
    }
    // If every version is lost, status still knows which state the Stack had.
    let lost = state
        .known()
        .filter(|known| history.versions.is_empty() && known.resources != Some(0));
    match lost
        .and_then(|known| known.lineage.as_ref())
        .filter(|it| **it != facts.lineage)
    {
        Some(lineage) => Err(Error::Refused(format!(
            "It has the lineage {}, and the Stack's state had {lineage}, so it is another state.",
            facts.lineage
        ))),
        None => history.check_successor(facts),
    }
}

async fn replace(
    state: &mut State,
    history: &History,
    new: Replacement,
    consent: &Consent,
) -> Result<()> {
    let Changes { listed, summary } = new.review(state, history, consent).await?;
    for (difference, address) in listed {
        let sign = match difference {
            Difference::Added => paint(GREEN, '+'),
            Difference::Removed => paint(RED, '-'),
            Difference::Changed => paint(YELLOW, '~'),
        };
        show(format_args!("  {sign} {address}\n"))?;
    }
    show(summary + "\n")?;

    consent.ask(&format!(
        "Make {} the state of stack/{}?",
        new.name, state.name
    ))?;
    let number = new.store(state, history, consent).await?;
    let (name, namespace) = (&state.name, &state.namespace);
    show(format_args!(
        "The state of stack/{name} is now version {number}. No infrastructure was changed.\n\
         To see what an apply would do: {} run stack/{name} --type plan -n {namespace}\n",
        program()
    ))
}
