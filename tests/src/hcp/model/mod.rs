//! Everything that the stand-in knows, and the clock that moves it.
//!
//! Nothing ticks. Future work sits in one ordered agenda, and whoever looks at the world first
//! plays what has come due, each event at its own time. So idle runs cost nothing, and timestamps
//! do not depend on how loaded the machine is.

mod account;
mod queue;
mod record;
mod run;
mod script;
mod state;
mod upload;
mod workspace;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use jiff::Timestamp;

pub use account::{Caller, Organization, Rights, Role};
pub use queue::Command;
pub use record::{Record, link, links};
pub use run::{NewRun, Run, RunStatus};
pub use script::{Action, Change, Phase, Script};
pub use state::{Configuration, Output, StateVersion};
pub use upload::Upload;
pub use workspace::{Lock, Workspace};

use super::{ORGANIZATION, Options};

pub struct World {
    pub options: Options,
    pub now: Timestamp,
    /// The base URL of blob storage.
    pub blob_address: String,
    pub organizations: BTreeMap<String, Organization>,
    /// The organization in which a test acts by hand.
    pub home: String,
    /// The id that the next thing of its kind gets.
    pub reserved_id: Option<String>,
    pub tokens: BTreeMap<String, Caller>,
    pub workspaces: BTreeMap<String, Workspace>,
    pub runs: BTreeMap<String, Run>,
    pub states: BTreeMap<String, StateVersion>,
    /// Oldest first.
    pub uploads: Vec<Upload>,
    /// The id of each attached record's workspace, by record id.
    pub homes: BTreeMap<String, String>,
    /// Notification URLs that fail verification.
    pub dead_urls: BTreeSet<String>,
    pub erased: Vec<(Workspace, Vec<Run>)>,
    /// Scripts for the coming runs, by workspace id or name.
    pub scripts: BTreeMap<String, VecDeque<Script>>,
    /// The script for when those are used up, by workspace id or name.
    pub standing_scripts: BTreeMap<String, Script>,
    agenda: BTreeMap<(Timestamp, u64), Event>,
    counter: u64,
    /// How many ids each prefix has had, under [`Options::numbered_ids`].
    numbered: BTreeMap<String, u64>,
    scrambler: RandomState,
}

enum Event {
    /// Start the next run of a workspace, if it is free.
    Dequeue(String),
    /// Move a run on, unless it has left this status meanwhile.
    Step(String, RunStatus),
    Command(String, Command),
    Process(String),
    Unpack(String),
}

impl World {
    pub fn new(options: Options, now: Timestamp, blob_address: String) -> Self {
        Self {
            options,
            now,
            blob_address,
            organizations: BTreeMap::new(),
            home: ORGANIZATION.into(),
            reserved_id: None,
            tokens: BTreeMap::new(),
            workspaces: BTreeMap::new(),
            runs: BTreeMap::new(),
            states: BTreeMap::new(),
            uploads: Vec::new(),
            homes: BTreeMap::new(),
            dead_urls: BTreeSet::new(),
            erased: Vec::new(),
            scripts: BTreeMap::new(),
            standing_scripts: BTreeMap::new(),
            agenda: BTreeMap::new(),
            counter: 0,
            numbered: BTreeMap::new(),
            scrambler: RandomState::new(),
        }
    }

    pub fn advance_to(&mut self, now: Timestamp) {
        while let Some(due) = self.agenda.first_entry().filter(|next| next.key().0 <= now) {
            self.now = due.key().0;
            match due.remove() {
                Event::Dequeue(workspace) => self.dequeue(&workspace),
                Event::Step(run, from) => self.step(&run, from),
                Event::Command(run, command) => self.obey(&run, command),
                Event::Process(state) => self.process(&state),
                Event::Unpack(upload) => self.unpack(&upload),
            };
        }
        self.now = now;
    }

    /// A fresh id. Like HCP's, ids say nothing about age.
    pub fn new_id(&mut self, prefix: &str) -> String {
        if self.options.numbered_ids {
            let number = self.numbered.entry(prefix.into()).or_default();
            *number += 1;
            return format!("{prefix}-{number:016}");
        }
        self.counter += 1;
        let reserved = self
            .reserved_id
            .take_if(|id| id.split('-').next() == Some(prefix));
        reserved
            .unwrap_or_else(|| format!("{prefix}-{:016x}", self.scrambler.hash_one(self.counter)))
    }

    fn schedule(&mut self, after: Duration, event: Event) {
        self.counter += 1;
        let at = self.now.checked_add(after).unwrap_or(Timestamp::MAX);
        self.agenda.insert((at, self.counter), event);
    }
}

/// Derives an id from that of its parent, such as a plan's id from its run's.
pub fn sibling_id(prefix: &str, id: &str) -> String {
    format!(
        "{prefix}-{}",
        id.split_once('-').map_or(id, |(_, rest)| rest)
    )
}

/// A time as the API writes it.
pub fn timestamp(at: Timestamp) -> String {
    format!("{at:.3}")
}
