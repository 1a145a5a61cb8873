//! Reads snapshots from the API, asking for as much in one request as the server will give.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde::de::DeserializeOwned;

use crate::hcp::client::{Client, Document, Error, Failure, Request, Resource};
use crate::hcp::resources::{Attributes, Snapshot};

/// Remembers which sideloads this server accepts.
#[derive(Debug, Default)]
pub struct Source {
    refused: AtomicUsize,
}

/// One page of an organization's workspaces.
pub struct Page {
    pub snapshots: Vec<Arc<Snapshot>>,
    pub next: Option<u32>,
    pub total: Option<u32>,
    /// How many workspaces the whole list had.
    pub count: Option<usize>,
}

impl Source {
    pub async fn one(&self, client: &Client, id: &str) -> Result<Arc<Snapshot>, Error> {
        let request = Request::get(&["workspaces", id]);
        let reply: Document<Resource<Attributes>> = self.read(client, request.clone()).await?;
        let missing = "the workspace's current run is missing; can this token read runs?";
        let snapshot = Snapshot::join(reply.data, &reply.included).map(Arc::new);
        snapshot.ok_or_else(|| Error::new(request, Failure::Malformed(missing.into())))
    }

    pub async fn page(
        &self,
        client: &Client,
        organization: &str,
        number: u32,
    ) -> Result<Page, Error> {
        let request = Request::get(&["organizations", organization, "workspaces"]).page(number);
        let reply: Document<Vec<Resource<Attributes>>> = self.read(client, request).await?;
        let (next, total, count) = (reply.next_page(), reply.total_pages(), reply.total_count());
        let joined = reply
            .data
            .into_iter()
            .filter_map(|one| Snapshot::join(one, &reply.included));
        Ok(Page {
            snapshots: joined.map(Arc::new).collect(),
            next,
            total,
            count,
        })
    }

    async fn read<D: DeserializeOwned>(
        &self,
        client: &Client,
        request: Request,
    ) -> Result<Document<D>, Error> {
        loop {
            let refused = self.refused.load(Ordering::Relaxed);
            let include = SIDELOADS[..SIDELOADS.len() - refused].join(",");
            match client
                .document(request.clone().query("include", &include))
                .await
            {
                Err(error)
                    if error.status() == Some(400)
                        && error.mentions("include")
                        && refused + 1 < SIDELOADS.len() =>
                {
                    tracing::info!(
                        include,
                        "the server refuses these sideloads; asking for fewer"
                    );
                    self.refused.fetch_max(refused + 1, Ordering::Relaxed);
                }
                outcome => return outcome,
            }
        }
    }
}

/// Most needed first. Older Terraform Enterprise refuses the later ones.
const SIDELOADS: [&str; 3] = [
    "current_run",
    "current_state_version",
    "current_assessment_result",
];
