//! Finds the commits of a workspace's configuration versions. Each takes one request, which is made
//! only when a policy may be asked about it.

use std::collections::BTreeMap;

use kube::ResourceExt;
use runwarden_sdk::Commit;
use serde::Deserialize;

use crate::api::workspace::Workspace;
use crate::cluster::Handle;
use crate::hcp::client::{Entry, Error, Request};
use crate::hcp::runs::Observed;
use crate::lifecycle::errors::printable;
use crate::lifecycle::{DriftCheck, Observation, ObservedRun, annotations};

/// The commits that are known, by the id of their configuration version. An upload has none.
#[derive(Default)]
pub struct Cache {
    commits: BTreeMap<String, Option<Commit>>,
    /// How many reconciles in a row have failed to read one.
    failures: u32,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Ingress {
    commit_sha: Option<String>,
    sender_username: Option<String>,
}

/// After this many failures, the observation goes on, and tells policies that the commit is unknown.
const MOST_FAILURES: u32 = 3;

/// Adds the commits of the runs and of the current configuration.
pub async fn add(
    handle: &Handle<Workspace>,
    cache: &mut Cache,
    observed: &Observed,
    seen: &mut Observation,
) -> Result<(), Error> {
    if observed.snapshot.attributes.vcs_repo.is_none() {
        return Ok(());
    }
    let version = |run: &ObservedRun| observed.run(&run.id)?.configuration_version.as_ref();
    let current = observed.snapshot.configuration_version.as_ref();
    let used = Vec::from_iter(seen.runs.iter().filter_map(version).chain(current));
    cache.commits.retain(|id, _| used.contains(&id));
    let (is_idle, mut has_given_up) = (is_idle(handle, seen), false);
    for id in used.into_iter().filter(|_| !is_idle) {
        if cache.commits.contains_key(id) {
            continue;
        }
        match read(observed, id).await {
            Ok(commit) => drop(cache.commits.insert(id.clone(), commit)),
            Err(error) if cache.failures < MOST_FAILURES => {
                cache.failures += 1;
                return Err(error);
            }
            Err(error) => {
                tracing::warn!(%error, "a commit cannot be read");
                has_given_up = true;
            }
        }
    }
    if !has_given_up {
        cache.failures = 0;
    }
    let known = |id: Option<&String>| cache.commits.get(id?)?.clone();
    (seen.runs.iter_mut()).for_each(|run| run.commit = known(version(run)));
    seen.commit = known(current);
    Ok(())
}

/// Whether no run is new, unfinished, failed or wanted.
fn is_idle(handle: &Handle<Workspace>, seen: &Observation) -> bool {
    let (memory, tracked) = (handle.memory(), handle.memory().tracked.as_ref());
    let is_done = |run: &ObservedRun| run.phase.has_ended() && !run.phase.is_unsuccessful();
    let is_known = |run: &ObservedRun| tracked.is_some_and(|it| run.order <= it.order);
    let mut requests = annotations::requests(handle.object().annotations());
    !handle.is_deleting()
        && tracked.is_none_or(is_done)
        && seen
            .runs
            .iter()
            .all(|run| run.phase.has_ended() && is_known(run))
        && requests.all(|it| memory.has_served(it.annotation, it.token))
        && !memory.owes_a_run()
        && seen.inputs.iter().all(|it| !memory.has_new_inputs(it))
        && !matches!(&seen.drift, DriftCheck::Found(id) if !memory.has_handled_drift(id))
}

/// Fails only if trying again may help.
async fn read(observed: &Observed, version: &str) -> Result<Option<Commit>, Error> {
    let request =
        Request::get(&["configuration-versions", version]).query("include", "ingress_attributes");
    let ingress = match observed.session.client.document::<Entry>(request).await {
        Ok(found) => (found.data.related("ingress-attributes"))
            .and_then(|it| found.included.get::<Ingress>(&it))
            .map(|it| it.attributes)
            .unwrap_or_default(),
        Err(error) if error.is_transient() => return Err(error),
        Err(_) => Ingress::default(),
    };
    let text = |it: Option<String>| Some(printable(&it?, 100)).filter(|it| !it.is_empty());
    Ok(text(ingress.commit_sha).map(|id| Commit::new(id, text(ingress.sender_username))))
}
