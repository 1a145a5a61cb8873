//! A state that is about to become a Stack's current one: what that changes, and the write itself.

use anyhow::{Result, anyhow, bail};

use super::lock::{Consent, commit};
use super::read::choose;
use super::target::State;
use crate::cli::terminal::warn;
use crate::lifecycle::errors::printable;
use crate::state::file::{self, Difference, Facts};
use crate::state::{Error, History, MAX_PACKED, Moved, Origin, Packed, Version};
use crate::view::text::count;

/// How many changed addresses are listed.
const MAX_LISTED: usize = 200;

pub struct Replacement {
    /// What it is, for messages.
    pub name: String,
    pub json: Vec<u8>,
    pub facts: Facts,
    pub origin: Origin,
}

/// How a replacement differs from the current state.
pub struct Changes {
    pub listed: Vec<(Difference, String)>,
    pub summary: String,
}

impl Replacement {
    /// A copy of the version with this number.
    pub async fn of_version(state: &State, history: &History, number: u64) -> Result<Self> {
        let version = choose(state, history, Some(number))?;
        Ok(Self {
            name: format!("version {number}"),
            json: state.store.load(history, version).await?,
            facts: Facts {
                lineage: version.lineage.clone(),
                serial: version.serial,
                resources: version.resources,
            },
            origin: Origin::Restore,
        })
    }

    /// Fails unless the state may be written now.
    pub async fn review(
        &self,
        state: &mut State,
        history: &History,
        consent: &Consent,
    ) -> Result<Changes> {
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
        Ok(Changes::of(file::differences(old.as_deref(), &self.json)))
    }

    /// Adds it as the newest version, after [`Self::review`]. Returns that version's number.
    pub async fn store(self, state: &State, history: &History, consent: &Consent) -> Result<u64> {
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
            .filter(|last| *last >= self.facts.serial)
        {
            Some(last) => file::with_serial(self.json, last.saturating_add(1)),
            None => self.json,
        };
        let packed = Packed::new(&json, MAX_PACKED)
            .map_err(|why| anyhow!("{} cannot be stored: {why}", self.name))?;
        drop(json);
        let seen = known
            .and_then(|it| it.version?.try_into().ok())
            .unwrap_or(0);
        let number = history.number().max(seen) + 1;
        let version = Version {
            resources: self.facts.resources,
            ..Version::new(number, &packed, self.origin)
        };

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
        Ok(number)
    }
}

impl Changes {
    fn of(differences: Option<Vec<(Difference, String)>>) -> Self {
        let Some(all) = differences else {
            return Self {
                listed: Vec::new(),
                summary: "The state is encrypted, so its changes cannot be shown.".to_owned(),
            };
        };
        let [gains, loses, changes] = [Difference::Added, Difference::Removed, Difference::Changed]
            .map(|kind| all.iter().filter(|(it, _)| *it == kind).count());
        let gains = count(gains, "record");
        let mut summary = format!("The state gains {gains}, loses {loses} and changes {changes}.");
        if loses > 0 {
            summary +=
                " A resource that it loses is no longer managed, and an apply may create it again.";
        }
        let listed = all.into_iter().take(MAX_LISTED);
        Self {
            listed: listed
                .map(|(kind, it)| (kind, printable(&it, 300)))
                .collect(),
            summary,
        }
    }
}
