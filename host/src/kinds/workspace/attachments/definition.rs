//! Describes a type of attachment: how to read it from the spec and the server, and how to write it.

use super::records::Records;
use crate::api::workspace::WorkspaceSpec;
use crate::hcp::attachments::{Collection, Found, Pruning, Receipts, Wanted, Write};
use crate::hcp::client::{Client, Entry, Error, Request};
use crate::hcp::resources::Snapshot;
use crate::kinds::workspace::inputs::Inputs;

/// One type of attachment.
pub struct AttachmentType {
    /// Its field in the spec, and its name in messages, conditions and `status.synced`.
    pub name: &'static str,
    /// What the server requires for its requests. It completes the sentence "This needs ...".
    pub needs: &'static str,
    pub wanted: fn(&WorkspaceSpec, &Inputs) -> Vec<Wanted>,
    pub source: Source,
    /// The request that makes one change to the workspace with this id.
    pub request: fn(&str, Write) -> Request,
    pub rules: Rules,
}

/// Where to read a workspace's attachments of this type.
pub enum Source {
    /// Read from the poller's snapshot, with no extra request.
    Polled(fn(&Snapshot) -> Vec<Found>),
    /// Read with a list request of its own. Both functions are given the workspace's id.
    Listed {
        request: fn(&str) -> Request,
        /// `None` for an entry that is not the workspace's to change.
        read: fn(&str, Entry) -> Option<Found>,
    },
}

/// A list in the organization that sideloads these attachments for every workspace.
pub struct OrganizationListing {
    /// It is given the organization's name.
    pub request: fn(&str) -> Request,
    /// Leads from each listed resource to the entries that it holds.
    pub relationship: &'static str,
    pub parent: Parent,
}

/// What an [`OrganizationListing`] lists.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Parent {
    Workspace,
    /// A resource other than a workspace. Each of its entries names the workspace that it belongs
    /// to.
    Other,
}

/// How a type differs from [`Rules::DEFAULT`].
pub struct Rules {
    pub pruning: Pruning,
    /// How many a workspace can have.
    pub capacity: usize,
    /// Whether a run must wait until these are written.
    pub blocks_runs: fn(&[Wanted]) -> bool,
    /// Whether its receipts need the id and version from the reply to a write.
    pub reads_replies: bool,
    /// See [`Collection::is_team_access`].
    pub is_team_access: bool,
    /// How to read it for a whole organization at once.
    pub organization_listing: Option<OrganizationListing>,
    /// Loads its receipts from the records.
    pub load: fn(&Records) -> Receipts,
    /// Stores its receipts in the records.
    pub store: fn(&mut Records, Receipts),
}

impl Rules {
    pub const DEFAULT: Self = Self {
        pruning: Pruning::All,
        capacity: usize::MAX,
        blocks_runs: |_| false,
        reads_replies: false,
        is_team_access: false,
        organization_listing: None,
        load: |_| Receipts::new(),
        store: |_, _| {},
    };
}

impl AttachmentType {
    pub fn collection<'a>(&self, client: &'a Client, workspace: &'a str) -> Collection<'a> {
        Collection {
            client,
            parent: workspace,
            request: self.request,
            needs: self.needs,
            capacity: self.rules.capacity,
            reads_replies: self.rules.reads_replies,
            is_team_access: self.rules.is_team_access,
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

    /// Whether there can be anything to write or remove. If not, the type is never listed.
    pub fn is_managed(&self, wanted: &[Wanted], receipts: &Receipts) -> bool {
        !wanted.is_empty() || self.rules.pruning.covers(wanted, !receipts.is_empty())
    }

    /// The type of the condition that reports its failure, such as `TeamAccessSynced`.
    pub fn condition(&self) -> String {
        let (first, rest) = self.name.split_at(1);
        format!("{}{rest}Synced", first.to_uppercase())
    }
}
