//! A settled fleet of Workspaces, and the controller that serves it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use runwarden_tests::hcp::{Latency, RateLimits};
use runwarden_tests::prelude::*;
use runwarden_tests::process::Process;
use runwarden_tests::upstream::Upstream;
use serde::{Deserialize, Serialize};

use super::tally::{Fold, Tally};
use super::{Scenario, Trial, for_each};

/// The default of `--poll-interval`, which the rig otherwise shortens.
pub const POLL_INTERVAL: Duration = Duration::from_secs(10);
/// The default of `--workspace-sync-period`, in both controllers.
pub const SYNC_PERIOD: Duration = Duration::from_mins(5);

/// What signs the notifications that the operator is sent.
pub const WEBHOOK_KEY: &str = "made-up";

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
        if matches!(trial.scenario, Scenario::Webhooks | Scenario::Large) {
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
            })
            .start();
        std::fs::write(world.dir().join("key"), WEBHOOK_KEY)?;
        let mut fleet = Self {
            board: Tally::start(&world),
            world,
            names: Vec::new(),
            contender: trial.contender,
        };
        fleet.grow(trial.scaled(size))?;
        Ok(fleet)
    }

    /// Adds settled Workspaces until there are this many. The contender must be down.
    pub fn grow(&mut self, size: usize) -> Result<()> {
        self.world.hcp.configure(|hcp| {
            (hcp.latency, hcp.script) = Default::default();
            hcp.rate_limits = Some(RateLimits {
                per_second: 1_000,
                ..RateLimits::default()
            });
        });
        let published = self.board.with(|board| board.published.len());
        let new = (published..).map(|number| format!("w{number:05}"));
        let new = Vec::from_iter(new.take(size - self.names.len()));
        for_each(&new, |name| add(&self.world, name))?;
        let controller = self.launch(&[RAISED_WORKERS, "--workspace-sync-period=30s"])?;
        self.board.wait("all outputs are published", |board| {
            (published + new.len()).saturating_sub(board.published.len())
        });
        self.names.extend(new);
        controller.kill();
        // What was sent under the high limit must not count against the real one.
        std::thread::sleep(RATE_WINDOW * 2);
        self.world.hcp.configure(|hcp| {
            hcp.rate_limits = Some(RateLimits::default());
            hcp.latency = LATENCY;
        });
        Ok(())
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
        super::wait_ready(&self.world, self.names.len());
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
