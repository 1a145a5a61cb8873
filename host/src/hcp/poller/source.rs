//! Reads snapshots from the API, asking for as much in one request as the server will give.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::hcp::client::{Client, Document, Error, Failure, Request, Resource};
use crate::hcp::resources::{Attributes, Snapshot};

/// Remembers which sideloads this server accepts.
#[derive(Debug, Default)]
pub struct Source {
    refused: AtomicUsize,
    /// When a page last came only without its states, each of which lists all its resources.
    too_heavy: Mutex<Option<Instant>>,
}

/// One page of an organization's workspaces.
#[derive(Default)]
pub struct Page<S = Arc<Snapshot>> {
    pub snapshots: Vec<S>,
    /// The same for two replies only if they are the same.
    pub fingerprint: u64,
    pub next: Option<u32>,
    pub total: Option<u32>,
    /// How many workspaces the whole list had.
    pub count: Option<usize>,
}

impl<S> Page<S> {
    /// The same page with these snapshots.
    pub fn with<T>(&self, snapshots: Vec<T>) -> Page<T> {
        Page {
            snapshots,
            fingerprint: self.fingerprint,
            next: self.next,
            total: self.total,
            count: self.count,
        }
    }
}

impl Source {
    /// Reads one workspace.
    pub async fn one(&self, client: &Client, id: &str) -> Result<Arc<Snapshot>, Error> {
        let request = Request::get(&["workspaces", id]);
        let read = self.read(request.clone(), self.with_states(), |it| {
            client.document(it)
        });
        let reply: Document<Resource<Attributes>> = read.await?;
        let missing = "the workspace's current run is missing; can this token read runs?";
        let snapshot = Snapshot::join(reply.data, &reply.included).map(Arc::new);
        snapshot.ok_or_else(|| Error::new(request, Failure::Malformed(missing.into())))
    }

    /// Reads one page. `known` is what it held when it was last read.
    pub(super) async fn page(
        &self,
        client: &Client,
        organization: &str,
        number: u32,
        known: Option<Page>,
    ) -> Result<Page, Error> {
        let request = Request::get(&["organizations", organization, "workspaces"]).page(number);
        let with_states = self.with_states();
        let fingerprint = known.as_ref().map(|page| page.fingerprint);
        let send = |it| client.changed_document::<Vec<Resource<Attributes>>>(it, fingerprint);
        let reply = match self.read(request.clone(), with_states, send).await {
            Err(error) if with_states && may_be_too_heavy(&error) => {
                let lighter = self.read(request, false, send).await?;
                tracing::info!(%error, "asking for workspaces without their states for a while");
                *self.too_heavy.lock() = Some(Instant::now());
                lighter
            }
            reply => reply?,
        };
        let Some((reply, fingerprint)) = reply else {
            return Ok(known.unwrap_or_default());
        };
        let (next, total, count) = (reply.next_page(), reply.total_pages(), reply.total_count());
        let joined = reply
            .data
            .into_iter()
            .filter_map(|one| Snapshot::join(one, &reply.included));
        Ok(Page {
            snapshots: joined.map(Arc::new).collect(),
            fingerprint,
            next,
            total,
            count,
        })
    }

    fn with_states(&self) -> bool {
        (self.too_heavy.lock()).is_none_or(|at| at.elapsed() > WITHOUT_STATES)
    }

    async fn read<T, F: Future<Output = Result<T, Error>>>(
        &self,
        request: Request,
        with_states: bool,
        send: impl Fn(Request) -> F,
    ) -> Result<T, Error> {
        loop {
            let refused = self.refused.load(Ordering::Relaxed);
            let mut include = SIDELOADS[..SIDELOADS.len() - refused].to_vec();
            include.retain(|it| with_states || *it != STATE);
            let include = include.join(",");
            match send(request.clone().query("include", &include)).await {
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

/// Whether the server or a gateway gave up on the reply, or the reply was too long to take.
fn may_be_too_heavy(error: &Error) -> bool {
    matches!(error.failure, Failure::NoReply(_) | Failure::Malformed(_))
        || matches!(error.status(), Some(500 | 502 | 504))
}

/// How long after such a page the states are left out. Each new state then takes a request.
const WITHOUT_STATES: Duration = Duration::from_secs(3600);
const STATE: &str = "current_state_version";

/// Most needed first. Older Terraform Enterprise refuses the later ones.
const SIDELOADS: [&str; 3] = ["current_run", STATE, "current_assessment_result"];
