//! What sets each kind of attachment apart, as data. Nothing here sends a request.

mod links;
mod notifications;
mod records;
mod variables;

pub use self::variables::VARIABLES;
use super::ledger::Ledger;
use crate::api::workspace::WorkspaceSpec;
use crate::hcp::attachments::{Collection, Found, Pruning, Receipts, Wanted, Write};
use crate::hcp::client::{Client, Entry, Error, Request};
use crate::hcp::resources::Snapshot;
use crate::kinds::workspace::inputs::Inputs;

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
    &records::TEAM_ACCESS,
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

/// How a feature departs from [`Rules::USUAL`].
pub struct Rules {
    pub pruning: Pruning,
    /// How many a workspace can have.
    pub capacity: usize,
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

impl Rules {
    const USUAL: Self = Self {
        pruning: Pruning::All,
        capacity: usize::MAX,
        holds_runs: |_| false,
        reads_replies: false,
        wholesale: None,
        recall: |_| Receipts::new(),
        record: |_, _| {},
    };
}

impl Feature {
    pub fn collection<'a>(&self, client: &'a Client, workspace: &'a str) -> Collection<'a> {
        Collection {
            client,
            parent: workspace,
            request: self.request,
            needs: self.needs,
            capacity: self.rules.capacity,
            reads_replies: self.rules.reads_replies,
            is_team_access: self.name == "teamAccess",
        }
    }

    /// Lists what the workspace has. If the token or the organization's plan does not allow that,
    /// it is an error only if the spec has any of these attachments.
    pub async fn list(
        &self,
        client: &Client,
        workspace: &str,
        in_spec: bool,
    ) -> Result<Vec<Found>, Error> {
        let Source::Listed { request, read } = self.source else {
            return Ok(Vec::new());
        };
        let entries: Vec<Entry> = match client.list(request(workspace)).await {
            Err(error) if !in_spec && error.is_denied() => Vec::new(),
            listed => listed?,
        };
        let found = entries.into_iter().filter_map(|one| read(workspace, one));
        Ok(found.collect())
    }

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
