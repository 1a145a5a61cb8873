//! An organization's unfinished runs. The API allows 30 listings of runs a minute, so all pools
//! and collectors with one token share one.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::client::{Client, Document, Error, Priority, Request, Resource};
use super::resources::{Attributes, Run, RunAttributes, Snapshot, agent_pool_id};

/// Lists one organization's unfinished runs with one token.
pub struct Backlog {
    client: Client,
    organization: String,
    state: tokio::sync::Mutex<State>,
}

/// The unfinished runs of the workspaces that use agents.
#[derive(Debug, Default)]
pub struct Listing {
    /// By the run's id.
    runs: BTreeMap<String, AgentRun>,
    /// Whether it has only each workspace's current run, because the server cannot list runs.
    pub is_current_only: bool,
}

/// An unfinished run that an agent executes.
#[derive(Clone, Debug, Default)]
pub struct AgentRun {
    /// The id of its workspace's pool.
    pub pool: String,
    /// Its workspace's id.
    pub workspace_id: String,
    /// Its workspace's name.
    pub workspace_name: String,
    /// Its status in the API.
    pub status: String,
    /// Whether it can never be applied, and so waits for no other run.
    pub plan_only: bool,
}

#[derive(Default)]
struct State {
    /// The last whole listing, and when it was finished.
    latest: Option<(Instant, Arc<Listing>)>,
    /// Why the last try failed.
    failure: Option<Error>,
    /// When the last try ended, and how many pages it asked for.
    tried: Option<(Instant, u32)>,
    /// The pages that were read before a failure, and how many they were.
    partial: (Listing, u32),
}

/// Each page of a listing puts the next one off by this long, which leaves most of the allowance
/// to the searches for lost runs.
const PACE: Duration = Duration::from_secs(5);
/// How long a listing stands in for newer ones that fail.
const LONGEST_USE: Duration = Duration::from_secs(300);
const MOST_PAGES: u32 = 1_000;
/// Plan-only runs may be left out unless they are asked for.
const OPERATIONS: &str =
    "plan_only,plan_and_apply,save_plan,refresh_only,destroy,empty_apply,action_only";

impl Backlog {
    pub(super) fn new(client: Client, organization: &str) -> Self {
        Self {
            client: client.at(Priority::Poll),
            organization: organization.to_owned(),
            state: Default::default(),
        }
    }

    /// A listing that is at most `max_age` old, or as recent as the allowance lets it be.
    pub async fn get(&self, max_age: Duration) -> Result<Arc<Listing>, Error> {
        let mut state = self.state.lock().await;
        if (state.tried).is_none_or(|(at, pages)| at.elapsed() >= max_age.max(PACE * pages)) {
            let mut pages = 0;
            state.failure = self.list(&mut state, &mut pages).await.err();
            state.tried = Some((Instant::now(), pages));
        }
        match (&state.latest, &state.failure) {
            (Some((at, _)), Some(error)) if at.elapsed() > LONGEST_USE || !is_unsent(error) => {
                Err(error.clone())
            }
            (None, Some(error)) => Err(error.clone()),
            (latest, _) => Ok(latest.as_ref().map(|it| it.1.clone()).unwrap_or_default()),
        }
    }

    /// Goes on from the page at which the allowance last ran out.
    async fn list(&self, state: &mut State, pages: &mut u32) -> Result<(), Error> {
        let (mut listing, mut read) = std::mem::take(&mut state.partial);
        while read < MOST_PAGES {
            let more = match listing.is_current_only {
                true => self.add_current_runs(&mut listing, read + 1).await,
                false => {
                    *pages += 1;
                    self.add_runs(&mut listing, read + 1).await
                }
            };
            match more {
                Ok(true) => read += 1,
                Ok(false) => break,
                Err(error) if error.is_not_found() && read == 0 && !listing.is_current_only => {
                    listing.is_current_only = true;
                }
                Err(error) if is_unsent(&error) => {
                    state.partial = (listing, read);
                    return Err(error);
                }
                Err(error) => return Err(error),
            }
        }
        state.latest = Some((Instant::now(), Arc::new(listing)));
        Ok(())
    }

    /// Returns whether there is another page.
    async fn add_runs(&self, listing: &mut Listing, number: u32) -> Result<bool, Error> {
        let request = Request::get(&["organizations", &self.organization, "runs"])
            .query("filter[status_group]", "non_final")
            .query("filter[operation]", OPERATIONS)
            .query("include", "workspace");
        let page: Document<Vec<Resource<RunAttributes>>> =
            self.client.document(request.page(number)).await?;
        let more = page.next_page().is_some();
        for run in page.data {
            let workspace = run.related("workspace");
            if let Some(workspace) = workspace.and_then(|it| page.included.get::<Attributes>(&it)) {
                let pool = agent_pool_id(&workspace);
                listing.add(run.into(), pool, workspace.id, workspace.attributes);
            }
        }
        Ok(more)
    }

    /// Terraform Enterprise before v202409-1, and other servers, show runs only with their workspaces.
    async fn add_current_runs(&self, listing: &mut Listing, number: u32) -> Result<bool, Error> {
        let request = Request::get(&["organizations", &self.organization, "workspaces"]);
        let request = request.query("include", "current_run").page(number);
        let page: Document<Vec<Resource<Attributes>>> = self.client.document(request).await?;
        let more = page.next_page().is_some();
        for it in (page.data.into_iter()).filter_map(|it| Snapshot::join(it, &page.included)) {
            if let Some(run) = it.current_run {
                listing.add(run, it.agent_pool_id, it.id, it.attributes);
            }
        }
        Ok(more)
    }
}

impl Listing {
    /// The runs of the pool with this id.
    pub fn of<'a>(&'a self, pool: &'a str) -> impl Iterator<Item = &'a AgentRun> {
        self.runs.values().filter(move |run| run.pool == pool)
    }

    fn add(&mut self, run: Run, pool: Option<String>, workspace_id: String, workspace: Attributes) {
        let uses_agents = (workspace.execution_mode.iter()).all(|mode| mode == "agent");
        if let Some(pool) = pool.filter(|_| uses_agents && !run.phase.has_ended()) {
            let found = AgentRun {
                pool,
                workspace_id,
                workspace_name: workspace.name,
                status: run.status,
                plan_only: run.plan_only,
            };
            self.runs.insert(run.id, found);
        }
    }
}

/// Whether the request was held back because this minute's allowance is spent.
fn is_unsent(error: &Error) -> bool {
    matches!(error.failure, super::client::Failure::Unsent(_))
}
