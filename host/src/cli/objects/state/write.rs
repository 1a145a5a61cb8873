//! `runwarden state push` and `restore`. Each adds a version, and neither starts a run.

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};

use super::lock::{Consent, commit};
use super::read::choose;
use super::target::{State, Target};
use crate::cli::io;
use crate::cli::objects::selection::Name;
use crate::cli::terminal::{GREEN, RED, YELLOW, paint, program, show, warn};
use crate::files;
use crate::lifecycle::annotations::ACKNOWLEDGE;
use crate::lifecycle::errors::printable;
use crate::state::file::{self, Difference, Facts};
use crate::state::{Error, History, MAX_PACKED, MAX_PLAIN, Moved, Origin, Packed, Version};
use crate::view::text::count;

/// How many changed addresses are listed.
const MAX_LISTED: usize = 200;

#[derive(clap::Args)]
pub struct PushArgs {
    #[command(flatten)]
    target: Target,

    /// A state file, or - for standard input
    #[arg(required_unless_present = "rescued", help_heading = "Arguments")]
    file: Option<PathBuf>,

    /// Push the state that the last apply could not save, and acknowledge its run
    #[arg(long, conflicts_with = "file", help_heading = "Options")]
    rescued: bool,

    /// Accept an older serial or another lineage
    #[arg(long, help_heading = "Options")]
    force: bool,

    #[command(flatten, next_help_heading = "Options")]
    consent: Consent,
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

/// A state that is about to become the current one.
struct Replacement {
    /// What it is, for messages.
    name: String,
    json: Vec<u8>,
    facts: Facts,
    origin: Origin,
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
        let version = choose(&state, &history, Some(self.version))?;
        let new = Replacement {
            name: format!("version {}", version.number),
            json: state.store.load(&history, version).await?,
            facts: Facts {
                lineage: version.lineage.clone(),
                serial: version.serial,
                resources: version.resources,
            },
            origin: Origin::Restore,
        };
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
    match &history.moved {
        Some(Moved::Stack(to)) => {
            bail!("this state now belongs to the Stack {to}: run the command on that")
        }
        Some(Moved::Backend) => bail!(
            "this state was moved to another backend: move it back with previousBackend first"
        ),
        None => consent.check(history)?,
    }
    state.check_writable().await?;
    show_changes(state, history, &new).await?;

    // Numbers and serials only rise, even past versions that are lost. A plan of an earlier
    // version is then refused by the engine too.
    let (current, known) = (history.current(), state.known());
    let serials = [
        current.map(|it| it.serial),
        known.and_then(|it| it.serial?.try_into().ok()),
    ];
    let json = match serials
        .into_iter()
        .flatten()
        .max()
        .filter(|last| *last >= new.facts.serial)
    {
        Some(last) => file::with_serial(new.json, last.saturating_add(1)),
        None => new.json,
    };
    let packed = Packed::new(&json, MAX_PACKED)
        .map_err(|why| anyhow!("{} cannot be stored: {why}", new.name))?;
    drop(json);
    let seen = known
        .and_then(|it| it.version?.try_into().ok())
        .unwrap_or(0);
    let number = history.number().max(seen) + 1;
    let version = Version {
        resources: new.facts.resources,
        ..Version::new(number, &packed, new.origin)
    };

    consent.ask(&format!(
        "Make {} the state of stack/{}?",
        new.name, state.name
    ))?;
    let write = async |lock: &str| {
        state.store.create(&version, &packed).await?;
        let add = |history: &mut History| {
            history.add(&version);
            history.replaced = number;
        };
        commit(state, lock, add, |history| {
            history.versions.iter().any(|it| it.id == version.id)
        })
        .await
    };
    consent.locked(state, history, write).await?;
    let (name, namespace) = (&state.name, &state.namespace);
    show(format_args!(
        "The state of stack/{name} is now version {number}. No infrastructure was changed.\n\
         To see what an apply would do: {} run stack/{name} --type plan -n {namespace}\n",
        program()
    ))
}

async fn show_changes(state: &State, history: &History, new: &Replacement) -> Result<()> {
    let old = match history.current() {
        Some(current) => match state.store.load(history, current).await {
            Err(Error::Damaged(why)) => {
                warn(format!(
                    "{why} The new state is compared with an empty one."
                ));
                None
            }
            loaded => Some(loaded?),
        },
        None => None,
    };
    let Some(differences) = file::differences(old.as_deref(), &new.json) else {
        return show("The state is encrypted, so its changes cannot be shown.\n");
    };
    let mut text = String::new();
    for (difference, address) in differences.iter().take(MAX_LISTED) {
        let sign = match difference {
            Difference::Added => paint(GREEN, '+'),
            Difference::Removed => paint(RED, '-'),
            Difference::Changed => paint(YELLOW, '~'),
        };
        text += &format!("  {sign} {}\n", printable(address, 300));
    }
    let [gains, loses, changes] = [Difference::Added, Difference::Removed, Difference::Changed]
        .map(|kind| differences.iter().filter(|(it, _)| *it == kind).count());
    text += &format!(
        "The state gains {}, loses {loses} and changes {changes}.",
        count(gains, "record")
    );
    if loses > 0 {
        text += " A resource that it loses is no longer managed, and an apply may create it again.";
    }
    show(text + "\n")
}
