//! Counts the resources in a workspace's state. A deletion sees a count of zero only with proof.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::observed::Observed;
use crate::api::remote_runs::RemoteRuns;
use crate::cluster::{Cause, Handle};
use crate::hcp::client::{Client, Error, Request};
use crate::hcp::resources::{CurrentState, Snapshot, StateVersion};
use crate::lifecycle::{Condition, Reason};

/// What is known about the state in addition to what a poll shows.
#[derive(Default)]
pub struct Cache {
    /// The last version that was found to be processed.
    processed: Option<String>,
    /// The last version whose resources were counted from the state itself, and their number.
    counted: Option<(String, u64)>,
    /// Whether the server has ever counted a resource of this workspace.
    server_counts: bool,
    /// The state version and the finished run that were last seen.
    latest: (Option<String>, Option<String>),
    /// When the server refused a safe-delete because that state has resources.
    refused_at: Option<Instant>,
}

/// A workspace's state, as far as it is known.
pub struct Counted {
    /// The workspace, with the extra details that were read about its state.
    pub snapshot: Arc<Snapshot>,
    pub resources: Option<u64>,
    /// Why the resources cannot be counted, if waiting will not help.
    pub unreadable: Option<Condition>,
}

/// How long a refused safe-delete overrides a count of zero, if nothing else changes.
const REFUSAL_HOLDS: Duration = Duration::from_secs(300);

impl Cache {
    fn count_of(&self, version: &str) -> Option<u64> {
        let (id, count) = self.counted.as_ref()?;
        (id == version).then_some(*count)
    }

    /// Records that the server refused to delete the workspace, because it manages resources.
    pub fn record_refusal(&mut self) {
        self.refused_at = Some(Instant::now());
    }

    /// Whether the last refusal still shows that this state is not empty.
    fn is_refusal_current(
        &mut self,
        handle: &Handle<impl RemoteRuns>,
        snapshot: &Snapshot,
    ) -> bool {
        let run = snapshot.current_run.as_ref();
        let ended = run.filter(|run| run.phase.has_ended());
        let latest = (
            snapshot.state.version().map(|state| state.id.clone()),
            ended.map(|run| run.id.clone()).or(self.latest.1.clone()),
        );
        let changed = std::mem::replace(&mut self.latest, latest.clone()) != latest;
        // Remember a refused safe-delete while a run is active. If the state looked empty again,
        // the destroy that the refusal led to would be discarded.
        let idle = run == ended && handle.memory().is_idle();
        self.refused_at.take_if(|at| {
            changed || idle && (handle.cause == Cause::Edited || at.elapsed() > REFUSAL_HOLDS)
        });
        self.refused_at.is_some()
    }
}

/// How many resources the state holds now, relying on nothing that was read before.
pub async fn count_afresh(
    handle: &Handle<impl RemoteRuns>,
    observed: &Observed,
) -> Result<Option<u64>, Error> {
    let mut now = Observed::read(
        handle,
        &observed.session,
        &observed.subscription,
        observed.periods,
    )
    .await?;
    now.snapshot = now.read_again().await?;
    Ok(read(handle, &mut Cache::default(), &now).await?.resources)
}

/// Sends requests only if a poll leaves the state out, or if a deletion is about to rely on a count
/// that nothing else confirms.
pub async fn read(
    handle: &Handle<impl RemoteRuns>,
    cache: &mut Cache,
    observed: &Observed,
) -> Result<Counted, Error> {
    let snapshot = with_processing(observed, cache).await?;
    let deletes_workspace = handle.is_deleting() && handle.object().needs_token_to_delete();
    let mut counted = Counted {
        resources: snapshot.resources(Timestamp::now()),
        unreadable: None,
        snapshot,
    };
    cache.server_counts |= counted.snapshot.is_counted();
    let lists_none = (counted.snapshot.state.version()).is_some_and(|it| it.listed == Some(0));
    let unconfirmed = match counted.resources {
        Some(0) => !(cache.server_counts && lists_none),
        // The workspace's own count may be of data sources alone.
        Some(_) => (counted.snapshot.state.version()).is_some_and(|it| !it.lists_any),
        None => false,
    };
    if counted.snapshot.state == CurrentState::Unknown || deletes_workspace && unconfirmed {
        counted.confirm(&observed.session.client, cache).await?;
    } else if deletes_workspace
        && counted.resources.is_none()
        && counted.snapshot.may_read_state() == Some(false)
    {
        counted.unreadable = Some(unreadable("This token may not read the workspace's state."));
    }
    if cache.is_refusal_current(handle, &counted.snapshot) && counted.resources == Some(0) {
        counted.resources = None;
        counted.unreadable = Some(unreadable(
            "The server counts no resources, yet refuses a safe-delete because it manages some.",
        ));
    }
    Ok(counted)
}

impl Counted {
    /// Replaces the workspace's own count with that of its state.
    async fn confirm(&mut self, client: &Client, cache: &mut Cache) -> Result<(), Error> {
        let polled = self.snapshot.state.clone();
        if let Some(count) = polled.version().and_then(|it| cache.count_of(&it.id)) {
            self.resources = Some(count);
            return Ok(());
        }
        let (version, url) = match StateVersion::fetch(client, current(&self.snapshot)).await {
            Err(error) if error.is_denied() => {
                self.handle_denial();
                return Ok(());
            }
            found => found?,
        };
        Arc::make_mut(&mut self.snapshot).state = CurrentState::Version(version.clone());
        if self.snapshot.state_is_coming(Timestamp::now()) {
            self.resources = None;
            return Ok(());
        }
        let listed = version.listed.filter(|_| version.processed == Some(true));
        let count = match cache
            .count_of(&version.id)
            .or(listed.filter(|count| *count > 0))
        {
            Some(count) => Ok(count),
            None => count_in_file(client, &version.id, url.as_deref()).await,
        };
        match count {
            Ok(count) => {
                cache.counted = Some((version.id, count));
                self.resources = Some(count);
            }
            Err(error) if error.is_transient() => return Err(error),
            // A server that leaves the state out of a workspace may leave its resources out too.
            Err(_) if polled != CurrentState::Unknown && listed.is_some() => {
                self.resources = listed
            }
            Err(error) => {
                self.resources.take_if(|count| *count == 0);
                let why = format!("State version {} cannot be read: {error}.", version.id);
                let is_lasting = self.resources.is_none() && version.processed != Some(false);
                self.unreadable = is_lasting.then(|| unreadable(&why));
            }
        }
        Ok(())
    }

    /// The server answers 404 both where there is no state and where the token may not read it.
    fn handle_denial(&mut self) {
        let snapshot = Arc::make_mut(&mut self.snapshot);
        let applied =
            (snapshot.current_run.iter()).any(|run| run.status == "applied" && run.has_changes);
        let proven = match snapshot.state {
            CurrentState::Absent => true,
            CurrentState::Unknown => {
                snapshot.may_read_state() == Some(true) && !applied && self.resources.is_none()
            }
            CurrentState::Version(_) => false,
        };
        if proven {
            snapshot.state = CurrentState::Absent;
            self.resources = (!snapshot.state_is_coming(Timestamp::now())).then_some(0);
        } else if self.resources.is_none_or(|count| count == 0) {
            self.resources = None;
            self.unreadable = (!snapshot.state_is_coming(Timestamp::now()))
                .then(|| unreadable("The server does not show the workspace's state. The token needs permission to read state versions."));
        }
    }
}

#[derive(Deserialize)]
struct StateFile {
    resources: Vec<StateResource>,
}

#[derive(Deserialize)]
struct StateResource {
    mode: String,
    #[serde(default)]
    instances: Vec<IgnoredAny>,
}

/// The managed resources in the state file itself. None of its values is kept.
async fn count_in_file(client: &Client, id: &str, url: Option<&str>) -> Result<u64, Error> {
    const WHAT: &str = "the state";
    let download = match url {
        Some(url) => client.download_as_user(WHAT, url).await?,
        None => {
            let request = Request::get(&["state-versions", id, "download"]);
            client.follow(WHAT, request).await?
        }
    };
    let file: StateFile = download.parse(|json| serde_json::from_reader(json)).await?;
    let managed = file.resources.iter().filter(|it| it.mode != "data");
    Ok(managed.map(|it| it.instances.len() as u64).sum())
}

/// Older servers do not sideload the state version, so whether it is processed takes a request.
async fn with_processing(observed: &Observed, cache: &mut Cache) -> Result<Arc<Snapshot>, Error> {
    let mut snapshot = Arc::clone(&observed.snapshot);
    if let Some(state) = (snapshot.state.version()).filter(|it| it.processed == Some(true)) {
        cache.processed = Some(state.id.clone());
    }
    let Some(state) = (snapshot.state.version()).filter(|state| state.processed.is_none()) else {
        return Ok(snapshot);
    };
    if cache.processed.as_ref() != Some(&state.id) {
        match StateVersion::fetch(&observed.session.client, current(&snapshot)).await {
            Ok((current, _)) if current.processed == Some(true) => {
                // Read again: the snapshot's count was read before the state was known to be
                // processed.
                observed.subscription.written();
                snapshot = observed.read_again().await?;
                cache.processed = Some(current.id);
            }
            Ok(_) => {}
            Err(error) if error.is_not_found() => return Ok(snapshot),
            Err(error) => return Err(error),
        }
    }
    if let CurrentState::Version(state) = &mut Arc::make_mut(&mut snapshot).state {
        state.processed = Some(cache.processed.as_ref() == Some(&state.id));
    }
    Ok(snapshot)
}

fn current(workspace: &Snapshot) -> Request {
    Request::get(&["workspaces", &workspace.id, "current-state-version"])
}

fn unreadable(why: &str) -> Condition {
    Condition::stalled(Reason::StateUnreadable, why).with_exit()
}
