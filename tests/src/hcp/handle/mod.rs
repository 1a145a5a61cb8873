//! The handle: starting a stand-in, breaking it, and reading it back.

mod accounts;
mod agents;
mod attached;
mod person;
mod projects;
mod snapshot;

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::api::document::{Call, parse_query};
use super::model::{Caller, World};
use super::wire::Server;
use super::{Fault, Injected, Options, Request, Run, RunStatus, Traffic, Upload, Workspace, api};
use crate::wait::poll;

/// A running stand-in. Clones share it, and it stops with the last of them.
///
/// Wherever a method takes a `workspace`, that is an id, or a name in [`super::ORGANIZATION`].
#[derive(Clone)]
pub struct Hcp(Arc<Server>);

impl Hcp {
    /// Starts one on a free loopback port, with [`super::ORGANIZATION`] and [`super::TOKEN`].
    pub fn start() -> Result<Self> {
        Self::start_with(Options::default())
    }

    /// Starts one with these options.
    pub fn start_with(options: Options) -> Result<Self> {
        Ok(Self(Arc::new(Server::start(options)?)))
    }

    /// The URL for `TFE_ADDRESS`.
    pub fn address(&self) -> String {
        self.0.address.clone()
    }

    /// Changes options while it runs.
    pub fn configure(&self, change: impl FnOnce(&mut Options)) {
        self.with(|world| change(&mut world.options));
    }

    /// Makes any API call as a person who owns every organization, and returns the reply's JSON.
    /// It bypasses the network: no faults, no limits, no log. `path` is without `/api/v2`.
    pub fn call(&self, method: &str, path: &str, body: Value) -> Result<Value> {
        let uri: axum::http::Uri = path
            .parse()
            .with_context(|| format!("{path} is not a valid path"))?;
        let call = Call {
            caller: Caller::person(),
            query: parse_query(&uri),
            body,
        };
        let reply = self.with(|world| api::route(world, method, uri.path(), &call));
        let reply = reply.with_context(|| format!("the stand-in refused {method} {path}"))?;
        Ok(serde_json::from_slice(&reply.body).unwrap_or_default())
    }

    /// Puts a fault in force.
    pub fn inject(&self, fault: Fault) -> Injected {
        self.0.shared.lock().faults.add(fault)
    }

    /// Cuts off every API request until released. Runs carry on meanwhile.
    pub fn outage(&self) -> Injected {
        self.inject(Fault::any().always().disconnect())
    }

    /// Releases every fault.
    pub fn clear_faults(&self) {
        self.0.shared.lock().faults.release_all();
    }

    /// The workspace, if it exists.
    pub fn workspace(&self, workspace: &str) -> Option<Workspace> {
        self.with(|world| find(world, workspace).cloned())
    }

    /// Every workspace of every organization, by name.
    pub fn workspaces(&self) -> Vec<Workspace> {
        let mut all: Vec<_> = self.with(|world| world.workspaces.values().cloned().collect());
        all.sort_by(|a, b| a.name().cmp(b.name()));
        all
    }

    /// How many workspaces there are, without copying them.
    pub fn workspace_count(&self) -> usize {
        self.with(|world| world.workspaces.len())
    }

    /// The run, if it exists.
    pub fn run(&self, id: &str) -> Option<Run> {
        self.with(|world| world.runs.get(id).cloned())
    }

    /// A workspace's runs, oldest first. None if it does not exist; see [`Self::erased`].
    pub fn runs(&self, workspace: &str) -> Vec<Run> {
        self.with(|world| {
            let ids = find(world, workspace)
                .into_iter()
                .flat_map(|workspace| &workspace.runs);
            ids.map(|id| world.runs[id].clone()).collect()
        })
    }

    /// The configuration versions that clients have created, oldest first.
    pub fn uploads(&self) -> Vec<Upload> {
        self.with(|world| world.uploads.clone())
    }

    /// The deleted workspaces as they last were, each with its runs, in order of deletion.
    /// One whose `resources` is not 0 has leaked infrastructure.
    pub fn erased(&self) -> Vec<(Workspace, Vec<Run>)> {
        self.with(|world| world.erased.clone())
    }

    /// The requests so far, in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        self.0
            .shared
            .lock()
            .log
            .requests
            .values()
            .cloned()
            .collect()
    }

    /// The requests so far that asked for a change, granted or not.
    pub fn writes(&self) -> Vec<Request> {
        self.0
            .shared
            .lock()
            .log
            .requests
            .values()
            .filter(|request| request.is_write())
            .cloned()
            .collect()
    }

    /// How many of the requests so far match, as [`Request::is`] does.
    pub fn count(&self, method: &str, path: &str) -> usize {
        self.0
            .shared
            .lock()
            .log
            .requests
            .values()
            .filter(|request| request.is(method, path))
            .count()
    }

    /// The counters.
    pub fn traffic(&self) -> Traffic {
        self.0.shared.lock().log.traffic
    }

    /// Forgets the requests so far and zeroes the counters.
    pub fn clear_requests(&self) {
        let log = &mut self.0.shared.lock().log;
        log.requests.clear();
        log.traffic = Traffic::default();
    }

    /// Waits until `look` finds something. `what` names it for the error, if it never does.
    pub fn wait_for<T>(&self, what: &str, mut look: impl FnMut(&Self) -> Option<T>) -> Result<T> {
        poll(|| look(self)).with_context(|| format!("gave up waiting for {what}"))
    }

    /// Waits until a run has entered a status. Fails as soon as it ends without having done so.
    pub fn wait_for_run(&self, id: &str, status: RunStatus) -> Result<Run> {
        let settled = |run: &Run| run.entered(status).is_some() || run.status.is_final();
        let run = self.wait_for(&format!("{id} to be {status}"), |hcp| {
            hcp.run(id).filter(settled)
        })?;
        if run.entered(status).is_none() {
            bail!("{id} ended {} and was never {status}", run.status);
        }
        Ok(run)
    }

    fn with<T>(&self, act: impl FnOnce(&mut World) -> T) -> T {
        act(&mut self.0.shared.lock().world)
    }

    fn id(&self, workspace: &str) -> Result<String> {
        self.with(|world| find(world, workspace).map(|found| found.id.clone()))
            .with_context(|| format!("the stand-in has no workspace {workspace}"))
    }

    /// Makes a call that creates something, and returns the new id.
    fn create(&self, path: &str, data: Value) -> Result<String> {
        let reply = self.call("POST", path, serde_json::json!({"data": data}))?;
        Ok(reply["data"]["id"]
            .as_str()
            .context("the reply has no id")?
            .into())
    }
}

fn find<'w>(world: &'w World, workspace: &str) -> Option<&'w Workspace> {
    let named = world.organizations[&world.home]
        .workspace_names
        .get(workspace);
    world
        .workspaces
        .get(named.map_or(workspace, String::as_str))
}
