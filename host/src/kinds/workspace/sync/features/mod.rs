//! What sets each kind of attachment apart, as data. Nothing here sends a request.

mod links;
mod notifications;
mod records;
mod variables;

use serde_json::{Map, Value, json};

pub use self::records::TEAM_ACCESS;
pub use self::variables::VARIABLES;
use super::diff::{Found, Pruning, Receipts, Wanted};
use super::ledger::Ledger;
use crate::api::workspace::WorkspaceSpec;
use crate::kinds::workspace::client::{Request, Resource};
use crate::kinds::workspace::inputs::Inputs;
use crate::kinds::workspace::remote::Snapshot;

/// In the order of work. Team access is last, since changing it can cost the token its own rights.
pub const ALL: [&Feature; 9] = [
    &VARIABLES,
    &links::VARIABLE_SETS,
    &links::SSH_KEY,
    &links::TAGS,
    &links::STATE_CONSUMERS,
    &records::RUN_TRIGGERS,
    &records::RUN_TASKS,
    &notifications::NOTIFICATIONS,
    &TEAM_ACCESS,
];

/// One kind of attachment.
pub struct Feature {
    /// Its field in the spec, and its name in messages, conditions and `status.synced`.
    pub name: &'static str,
    /// What a 404 may be asking for, to follow "This needs".
    pub needs: &'static str,
    pub wanted: fn(&WorkspaceSpec, &Inputs) -> Vec<Wanted>,
    pub source: Source,
    /// The request that makes one change to the workspace with this id.
    pub request: fn(&str, Write) -> Request,
    pub rules: Rules,
}

/// Where to see what a workspace has.
pub enum Source {
    /// In every poll, at no cost.
    Polled(fn(&Snapshot) -> Vec<Found>),
    /// In a list of its own. Both get the workspace's id.
    Listed {
        request: fn(&str) -> Request,
        /// `None` for an entry that is not the workspace's to change.
        read: fn(&str, Entry) -> Option<Found>,
    },
}

/// A list of the organization's that sideloads a feature's entries for every workspace.
pub struct Wholesale {
    /// Gets the organization's name.
    pub request: fn(&str) -> Request,
    /// Leads from each listed resource to the entries that it holds.
    pub relationship: &'static str,
    pub holder: Holder,
}

/// What a [`Wholesale`] lists.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holder {
    Workspace,
    /// Something else, whose entries each name their workspace.
    Other,
}

/// One request's worth of change.
#[derive(Clone, Copy)]
pub enum Write<'a> {
    Create(&'a Wanted),
    Update(&'a Found, &'a Wanted),
    Remove(&'a Found),
}

/// How a feature departs from [`Rules::USUAL`].
pub struct Rules {
    pub pruning: Pruning,
    /// How many a workspace can have.
    pub room: usize,
    /// Whether a run must wait until these are written.
    pub holds_runs: fn(&[Wanted]) -> bool,
    /// Whether its receipts need the id and version from the reply to a write.
    pub reads_replies: bool,
    /// Where a census finds it.
    pub wholesale: Option<Wholesale>,
    /// Takes its receipts from the ledger.
    pub recall: fn(&Ledger) -> Receipts,
    /// Puts them back.
    pub record: fn(&mut Ledger, Receipts),
}

/// A resource of any type.
pub type Entry = Resource<Option<Map<String, Value>>>;

impl Rules {
    const USUAL: Self = Self {
        pruning: Pruning::All,
        room: usize::MAX,
        holds_runs: |_| false,
        reads_replies: false,
        wholesale: None,
        recall: |_| Receipts::new(),
        record: |_, _| {},
    };
}

impl Feature {
    /// Whether every poll shows it.
    pub fn is_polled(&self) -> bool {
        matches!(self.source, Source::Polled(_))
    }

    /// Whether the spec gives any reason to look at it.
    pub fn matters(&self, wanted: &[Wanted], receipts: &Receipts) -> bool {
        !wanted.is_empty() || self.rules.pruning.covers(wanted, !receipts.is_empty())
    }

    /// The type of the condition that reports its failure, such as `TeamAccessSynced`.
    pub fn condition(&self) -> String {
        let (first, rest) = self.name.split_at(1);
        format!("{}{rest}Synced", first.to_uppercase())
    }
}

/// One of an entry's attributes; empty unless it is text.
pub fn text<'e>(entry: &'e Entry, name: &str) -> &'e str {
    let value = entry.attributes.as_ref().and_then(|all| all.get(name));
    value.and_then(Value::as_str).unwrap_or_default()
}

/// Whether one of an entry's attributes is `true`.
pub fn flag(entry: &Entry, name: &str) -> bool {
    entry.attributes.as_ref().and_then(|all| all.get(name)) == Some(&Value::Bool(true))
}

/// An entry that has an id and attributes of its own.
fn record(entry: Entry, key: String, label: String) -> Found {
    Found {
        key,
        label,
        version: text(&entry, "version-id").to_owned(),
        id: entry.id,
        attributes: entry.attributes.unwrap_or_default(),
        ..Found::default()
    }
}

/// The body that writes `wanted` as a resource of this type.
fn body(kind: &str, wanted: &Wanted) -> Value {
    json!({"data": {"type": kind, "attributes": wanted.attributes}})
}
