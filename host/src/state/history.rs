//! A state's versions and its lock, and the rules for changing them. Nothing here does any I/O.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Error;
use super::file::Facts;
use super::packed::{MAX_CHUNKS, Packed};
use crate::api::stack::names::random;
use crate::lifecycle::errors::printable;
use crate::lifecycle::sha256;
use crate::size::Size;

/// The version of the format. A release refuses a history with a higher one.
const FORMAT: u32 = 1;
/// Every id has this many hexadecimal digits, so no two states' chunks can have one name.
const ID_LENGTH: usize = 10;

/// All that is known of a state, apart from its content.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct History {
    format: u32,
    /// Oldest first. The last is the current one.
    pub versions: Vec<Version>,
    /// The lock, if anyone holds it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lock: Option<Lock>,
    /// The chunks that a Job may write.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub draft: Option<Draft>,
    /// The number of the last version that a person put in place, or 0. It outlasts that version.
    #[serde(default)]
    pub replaced: u64,
    /// Where the state is now, if it has left. The versions are then only a backup.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moved: Option<Moved>,
}

/// One version of a state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    /// Its place in the history, from 1.
    pub number: u64,
    /// The part of its chunks' names that is its own.
    pub id: String,
    /// The SHA-256 of each chunk.
    pub chunks: Vec<String>,
    /// Its gzipped size.
    pub bytes: u64,
    /// When it was written.
    pub time: Timestamp,
    /// See [`Facts::lineage`].
    pub lineage: String,
    /// See [`Facts::serial`].
    pub serial: u64,
    /// See [`Facts::resources`]. A Job that has decrypted the state fills it in.
    pub resources: Option<u64>,
    /// What wrote it.
    pub origin: Origin,
    /// The Run whose apply it records.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
}

/// What wrote a version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Origin {
    /// A Run's apply.
    Apply,
    /// `runwarden state push`.
    Push,
    /// `runwarden state restore`.
    Restore,
    /// An apply that could not save it.
    Rescue,
    /// The operator, from a Secret of the engines' `kubernetes` backend.
    Migration,
    /// A Job, from the Stack's previous backend.
    Move,
}

/// A lock, in the form in which the engines send it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Lock {
    /// Its id.
    #[serde(rename = "ID")]
    pub id: String,
    /// Its holder, as `user@host`.
    pub who: String,
    /// When it was taken.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created: Option<Timestamp>,
}

/// Two sets of empty chunks that the operator creates for a Job, which may create nothing.
///
/// An engine saves many times during a long apply. Each save goes to the set that is not current.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Draft {
    /// The Job's name.
    pub job: String,
    /// The id of each set.
    pub ids: [String; 2],
    /// How many chunks each set has. The Job raises this to ask for more.
    pub chunks: usize,
}

/// Where a state has gone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Moved {
    /// To the Stack with this `namespace/name`.
    Stack(String),
    /// To a backend of the user's own.
    Backend,
}

/// How much of a history is kept.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    /// How many versions.
    pub versions: usize,
    /// Their gzipped size together.
    pub size: Size,
}

impl Default for History {
    fn default() -> Self {
        Self {
            format: FORMAT,
            versions: Vec::new(),
            lock: None,
            draft: None,
            replaced: 0,
            moved: None,
        }
    }
}

impl History {
    /// Parses a stored history. A Stack's code can write one, so its ids and counts are checked.
    pub(super) fn parse(secret: &str, json: &[u8]) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Format {
            format: u32,
        }
        let it = format!("The Secret {secret}, which lists the state's versions,");
        if serde_json::from_slice(json).is_ok_and(|Format { format }| format > FORMAT) {
            return Err(Error::Refused(format!(
                "{it} needs a later release of Runwarden."
            )));
        }
        let corrupt = || Error::Damaged(format!("{it} is corrupt."));
        let history: Self = serde_json::from_slice(json).map_err(|_| corrupt())?;
        let is_sound =
            |draft: &Draft| draft.chunks <= MAX_CHUNKS && draft.ids.iter().all(|it| is_id(it));
        let is_sound =
            history.versions.iter().all(Version::is_sound) && history.draft.iter().all(is_sound);
        is_sound.then_some(history).ok_or_else(corrupt)
    }

    /// The newest version.
    pub fn current(&self) -> Option<&Version> {
        self.versions.last()
    }

    /// The newest version's number, or 0.
    pub fn number(&self) -> u64 {
        self.current().map_or(0, |version| version.number)
    }

    /// Whether losing the state could leave resources that nothing records.
    pub fn holds_resources(&self) -> bool {
        self.moved.is_none() && self.current().is_some_and(|it| it.resources != Some(0))
    }

    /// Whether the current version is a save by the Job that has the draft.
    pub fn is_drafted(&self) -> bool {
        let both = self.draft.as_ref().zip(self.current());
        both.is_some_and(|(draft, current)| draft.ids.contains(&current.id))
    }

    /// Fails if the lock is held under another id.
    pub fn check_lock(&self, id: Option<&str>) -> Result<(), Error> {
        match self.lock.as_ref().filter(|lock| Some(&*lock.id) != id) {
            Some(lock) => Err(Error::Refused(format!("The state has {lock}."))),
            None => Ok(()),
        }
    }

    /// Takes the lock. Taking it again changes nothing.
    pub fn take_lock(&mut self, lock: &Lock) -> Result<(), Error> {
        self.check_lock(Some(&lock.id))?;
        self.lock = Some(lock.clone());
        Ok(())
    }

    /// Releases the lock if it has this id.
    pub fn release_lock(&mut self, id: &str) {
        self.lock.take_if(|lock| lock.id == id);
    }

    /// Fails unless a state with these facts continues the current version.
    pub fn check_successor(&self, next: &Facts) -> Result<(), Error> {
        let (lineage, serial) = (&next.lineage, next.serial);
        match self.current() {
            Some(current) if current.lineage != *lineage => Err(Error::Refused(format!(
                "It has the lineage {lineage}, and version {} has {}, so it is another state.",
                current.number,
                printable(&current.lineage, 100)
            ))),
            Some(current) if current.serial > serial => Err(Error::Refused(format!(
                "It has the serial {serial}, and version {} has {}, so it is older.",
                current.number, current.serial
            ))),
            _ => Ok(()),
        }
    }

    /// Makes a version the current one. It replaces an earlier save with the same number.
    pub fn add(&mut self, version: &Version) {
        self.versions.retain(|it| it.number != version.number);
        self.versions.push(version.clone());
        self.moved = None;
    }

    /// Drops the oldest versions beyond the limits, but never the newest two.
    pub fn prune(&mut self, limits: Retention) {
        let bytes = |versions: &[Version]| {
            versions
                .iter()
                .fold(0, |sum, it| it.bytes.saturating_add(sum))
        };
        while self.versions.len() > 2
            && (self.versions.len() > limits.versions
                || bytes(&self.versions) > limits.size.bytes() as u64)
        {
            self.versions.remove(0);
        }
    }
}

impl Version {
    /// Describes a state as the version with this number, under a new id.
    pub fn new(number: u64, packed: &Packed, origin: Origin) -> Self {
        let Facts {
            lineage,
            serial,
            resources,
        } = packed.facts.clone();
        Self {
            number,
            id: random(ID_LENGTH),
            chunks: packed.chunks().map(sha256).collect(),
            bytes: packed.chunks().map(|chunk| chunk.len() as u64).sum(),
            time: Timestamp::now(),
            lineage,
            serial,
            resources,
            origin,
            run: None,
        }
    }

    /// The id for a version that must get the same one on each attempt to write it.
    pub fn id_from(source: &str) -> String {
        sha256(source.as_bytes())[..ID_LENGTH].to_owned()
    }

    pub(super) fn is_sound(&self) -> bool {
        is_id(&self.id) && (1..=MAX_CHUNKS).contains(&self.chunks.len()) && self.number < 1 << 53
    }
}

impl Draft {
    /// Two new sets of this many chunks.
    pub fn new(job: &str, chunks: usize) -> Self {
        Self {
            job: job.to_owned(),
            ids: [random(ID_LENGTH), random(ID_LENGTH)],
            chunks,
        }
    }
}

impl fmt::Display for Lock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (id, who) = (printable(&self.id, 100), printable(&self.who, 200));
        write!(f, "the lock {id}, which {who} holds")
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

fn is_id(text: &str) -> bool {
    text.len() == ID_LENGTH && text.bytes().all(|digit| digit.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::MAX_PACKED;

    fn packed(lineage: &str, serial: u64) -> Packed {
        let json = format!(r#"{{"lineage":"{lineage}","serial":{serial},"resources":[]}}"#);
        Packed::new(json.as_bytes(), MAX_PACKED).unwrap()
    }

    fn history(sizes: &[u64]) -> History {
        let mut history = History::default();
        for (number, &bytes) in (1..).zip(sizes) {
            history.add(&Version {
                bytes,
                ..Version::new(number, &packed("a", number), Origin::Apply)
            });
        }
        history
    }

    #[test]
    fn pruning_keeps_to_both_limits_but_never_takes_the_newest_two() {
        for (sizes, versions, size, kept) in [
            (&[1, 1, 1, 1][..], 3, 100, &[2, 3, 4][..]),
            (&[50, 40, 30, 20], 10, 100, &[2, 3, 4]),
            (&[1, 500, 500], 10, 100, &[2, 3]),
            (&[1, 1, 1], 0, 100, &[2, 3]),
        ] {
            let mut history = history(sizes);
            history.prune(Retention {
                versions,
                size: Size(size),
            });
            assert_eq!(
                Vec::from_iter(history.versions.iter().map(|it| it.number)),
                kept
            );
        }
    }

    #[test]
    fn an_older_serial_or_another_lineage_does_not_continue_a_state() {
        let continues = |lineage, serial| {
            history(&[1, 1])
                .check_successor(&packed(lineage, serial).facts)
                .is_ok()
        };
        assert!(continues("a", 2) && continues("a", 3));
        assert!(!continues("a", 1) && !continues("b", 3));
    }

    #[test]
    fn only_its_own_id_takes_a_lock_again_or_releases_it() {
        let lock = |id: &str| Lock {
            id: id.into(),
            ..Lock::default()
        };
        let mut history = History::default();
        history.take_lock(&lock("one")).unwrap();
        history.take_lock(&lock("one")).unwrap();
        history.release_lock("two");
        assert!(history.take_lock(&lock("two")).is_err() && history.check_lock(None).is_err());
        history.release_lock("one");
        history.take_lock(&lock("two")).unwrap();
    }

    #[test]
    fn a_history_cannot_name_the_chunks_of_another_state_or_come_from_a_later_release() {
        let stored = |change: fn(&mut History)| {
            let mut history = history(&[1]);
            change(&mut history);
            let parsed = History::parse("s", &serde_json::to_vec(&history).unwrap());
            parsed.map_err(|error| error.to_string())
        };
        assert!(stored(|_| {}).is_ok());
        assert!(
            stored(|it| it.versions[0].id += "-0-other")
                .unwrap_err()
                .contains("corrupt")
        );
        assert!(
            stored(|it| it.draft = Some(Draft::new("job", 1 << 20)))
                .unwrap_err()
                .contains("corrupt")
        );
        assert!(
            stored(|it| it.format += 1)
                .unwrap_err()
                .contains("later release")
        );
    }
}
