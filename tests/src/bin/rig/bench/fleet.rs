//! A settled fleet of Workspaces, and the controller that serves it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use runwarden_tests::eventually_within;
use runwarden_tests::hcp::{Latency, RateLimits};
use runwarden_tests::prelude::*;
use runwarden_tests::process::Process;
use runwarden_tests::upstream::Upstream;
use serde::{Deserialize, Serialize};

use super::tally::{Fold, Tally};
use super::{PATIENCE, Scenario, Trial, for_each};

/// The default of `--poll-interval`, which the rig otherwise shortens.
pub const POLL_INTERVAL: Duration = Duration::from_secs(10);
/// The default of `--workspace-sync-period`, in both controllers.
pub const SYNC_PERIOD: Duration = Duration::from_mins(5);

const LATENCY: Latency = Latency {
    request: Duration::from_millis(50),
    full_page: Duration::from_millis(500),
};
const RATE_WINDOW: Duration = Duration::from_secs(1);
/// Enough workers for HashiCorp's operator to reach a token's rate limit.
const RAISED_WORKERS: &str = "--workspace-workers=8";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Contender {
    Runwarden,
    Upstream,
    UpstreamWithWorkers,
}

pub struct Fleet {
    pub board: Tally<Board>,
    pub world: World,
    pub names: Vec<String>,
    contender: Contender,
}

/// What the Workspaces' statuses have shown.
#[derive(Default)]
pub struct Board {
    /// When each run first showed, by id.
    pub shown: BTreeMap<String, Timestamp>,
    /// When each run first showed as applied.
    pub applied: BTreeMap<String, Timestamp>,
    /// The runs whose outputs were published.
    pub published: BTreeSet<String>,
    /// How many objects have gone.
    pub gone: usize,
}

impl Contender {
    pub const ALL: [Self; 3] = [Self::Runwarden, Self::Upstream, Self::UpstreamWithWorkers];
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Runwarden => "Runwarden",
            Self::Upstream => "HashiCorp's",
            Self::UpstreamWithWorkers => "HashiCorp's, 8 workers",
        })
    }
}

impl Fleet {
    /// Workspaces with two variables, one applied run and its two outputs. The contender has
    /// settled them against a stand-in with no latency and a high limit, and has been stopped.
    pub fn settled(trial: Trial, size: usize) -> Result<Self> {
        let configuration = Configuration::resources(3)
            .output("endpoint", "db.example.com:5432")
            .sensitive_output("password", "made-up");
        let mut builder = World::builder();
        if trial.scenario == Scenario::Webhooks {
            builder = builder
                .flag("--webhook-addr=127.0.0.1:0")
                .flag("--webhook-key-file=key");
        }
        let world = builder
            .all_namespaces()
            .stopped()
            .flag(format!("--poll-interval={}s", POLL_INTERVAL.as_secs()))
            .hcp(|hcp| {
                hcp.configuration = Some(configuration);
                hcp.keep_requests = false;
                hcp.rate_limits = Some(RateLimits {
                    per_second: 1_000,
                    ..RateLimits::default()
                });
            })
            .start();
        let names: Vec<_> = (0..trial.scaled(size))
            .map(|n| format!("w{n:05}"))
            .collect();
        for_each(&names, |name| add(&world, name))?;
        let fleet = Self {
            board: Tally::start(&world),
            world,
            names,
            contender: trial.contender,
        };

        let controller = fleet.launch(&[RAISED_WORKERS, "--workspace-sync-period=30s"])?;
        fleet.board.wait("all outputs are published", |board| {
            fleet.names.len() - board.published.len()
        });
        controller.kill();
        // What was sent under the high limit must not count against the real one.
        std::thread::sleep(RATE_WINDOW * 2);
        fleet.world.hcp.configure(|hcp| {
            hcp.rate_limits = Some(RateLimits::default());
            hcp.latency = LATENCY;
        });
        Ok(fleet)
    }

    /// Starts the contender afresh, and counts requests from here.
    pub fn start(&self) -> Result<Arc<Process>> {
        self.world.hcp.clear_requests();
        self.launch(match self.contender {
            Contender::UpstreamWithWorkers => &[RAISED_WORKERS],
            _ => &[],
        })
    }

    /// Waits until Runwarden has reconciled every object and found it ready since it started.
    pub fn wait_ready(&self) {
        eventually_within(PATIENCE, "every Workspace is ready", || {
            let metrics = self.world.operator.http_get("/metrics");
            let ready = metrics.lines().filter(|line| {
                line.starts_with("runwarden_objects{") && line.contains("health=\"Ready\"")
            });
            let counts = ready.filter_map(|line| line.rsplit(' ').next()?.parse::<usize>().ok());
            counts.sum::<usize>() == self.names.len()
        });
    }

    fn launch(&self, upstream_flags: &[&str]) -> Result<Arc<Process>> {
        if self.contender == Contender::Runwarden {
            self.world.operator.restart();
            return Ok(self.world.operator.process());
        }
        let upstream = Upstream::inside().context("HashiCorp's operator is not at hand")?;
        Ok(upstream.start(&self.world, upstream_flags))
    }
}

impl Fold for Board {
    const OF: [&str; 3] = ["app.terraform.io", "v1alpha2", "Workspace"];

    fn notice(&mut self, _: String, workspace: Option<Json>) {
        let Some(workspace) = workspace else {
            return self.gone += 1;
        };
        let field = |name: &str| {
            workspace
                .text(&format!("/status/runStatus/{name}"))
                .to_owned()
        };
        self.shown.entry(field("id")).or_insert_with(Timestamp::now);
        if field("status") == "applied" {
            self.applied
                .entry(field("id"))
                .or_insert_with(Timestamp::now);
        }
        self.published
            .extend(Some(field("outputRunID")).filter(|id| !id.is_empty()));
    }
}

fn add(world: &World, name: &str) -> Result<()> {
    let id = world
        .hcp
        .create_workspace_with(json!({"name": name, "auto-apply": true}))?;
    world.hcp.start_run(&id, NewRun::apply())?;
    let manifest = workspace(name).with(json!({
        "metadata": {"finalizers": ["workspace.app.terraform.io/finalizer"]},
        "spec": {
            "applyMethod": "auto",
            "deletionPolicy": "destroy",
            "terraformVariables": [{"name": "region", "value": "north"}, {"name": "size", "value": "3"}],
        },
    }));
    world
        .apply(manifest)
        .patch_status(json!({"workspaceID": id, "observedGeneration": 1}));
    Ok(())
}
