//! How a stand-in is set up.

use std::time::Duration;

use super::{Configuration, Script};

/// The settings of one stand-in. All but `port` may change later, by [`super::Hcp::configure`].
#[derive(Clone, Debug)]
pub struct Options {
    /// The loopback port of the API; 0 takes a free one.
    pub port: u16,
    /// Count the ids of each kind from 1, so that the same requests give the same ids again.
    pub numbered_ids: bool,
    /// Uploaded to every new workspace, so that runs can start at once.
    pub configuration: Option<Configuration>,
    /// How runs without a script of their own behave.
    pub script: Script,
    /// `None` turns both limits off.
    pub rate_limits: Option<RateLimits>,
    /// How long replies take.
    pub latency: Latency,
    /// How long the server's own work takes.
    pub timing: Timing,
    /// Act as a Terraform Enterprise from before November 2022: no safe delete, no organization
    /// run list, and 400 for the newer `include` values.
    pub older_enterprise: bool,
    /// Where it departs from HCP Terraform, as servers with a compatible API do.
    pub quirks: Quirks,
    /// Keep every request for [`super::Hcp::requests`]. They are counted either way.
    pub keep_requests: bool,
}

/// Departures from HCP Terraform. By default there are none.
#[derive(Clone, Copy, Debug, Default)]
pub struct Quirks {
    /// `resource-count` is always 0, and a state version lists no resources.
    pub never_counts: bool,
    /// A workspace has no `current-state-version` key.
    pub no_state_relationship: bool,
    /// A state version has no download address.
    pub no_state_download: bool,
    /// Safe-delete does not look at the state.
    pub unchecked_safe_delete: bool,
    /// A configuration version does not say which repository and branch it came from.
    pub no_ingress_attributes: bool,
    /// A run's message is not kept.
    pub no_run_messages: bool,
    /// It has little beyond what Terraform's own commands need: no safe-delete, no `locked-by`, no
    /// `/runs/:id/plan/json-output`, no sideloaded plan or apply, and no list of an organization's
    /// runs or of a pool's agents. A name that is taken gets a 409, and a workspace's agent pool
    /// is an attribute.
    pub few_routes: bool,
    /// A refresh-only run is made an ordinary one.
    pub no_refresh_only: bool,
    /// A token that is not an admin's may read `/plans/:id/json-output-redacted`.
    pub redacted_plans: bool,
}

impl Quirks {
    /// The sparse mode, which leaves out everything that a compatible server is known to lack.
    pub const SPARSE: Self = Self {
        never_counts: true,
        no_state_relationship: true,
        no_state_download: false,
        unchecked_safe_delete: false,
        no_ingress_attributes: true,
        no_run_messages: true,
        few_routes: true,
        no_refresh_only: true,
        redacted_plans: false,
    };
}

impl Options {
    pub(super) fn has_safe_delete(&self) -> bool {
        !self.older_enterprise && !self.quirks.few_routes
    }
}

/// Requests allowed to each user, in sliding windows.
#[derive(Clone, Copy, Debug)]
pub struct RateLimits {
    /// All requests, per second.
    pub per_second: usize,
    /// Run listings, per minute.
    pub run_lists_per_minute: usize,
}

/// The time between a request's effect and its reply.
#[derive(Clone, Copy, Debug, Default)]
pub struct Latency {
    /// For any request.
    pub request: Duration,
    /// For a list of 100 items. Shorter lists fall in proportion between the two.
    pub full_page: Duration,
}

/// How long each piece of background work takes.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// Each status that a run only passes through, such as `plan_queued`.
    pub queue: Duration,
    /// `planning`.
    pub plan: Duration,
    /// `applying`.
    pub apply: Duration,
    /// From a run action's 202 to its effect.
    pub action: Duration,
    /// From a new state version to `resources-processed`.
    pub processing: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            port: 0,
            numbered_ids: false,
            configuration: None,
            script: Script::default(),
            rate_limits: Some(RateLimits::default()),
            latency: Latency::default(),
            timing: Timing::default(),
            older_enterprise: false,
            quirks: Quirks::default(),
            keep_requests: true,
        }
    }
}

impl Default for RateLimits {
    fn default() -> Self {
        Self {
            per_second: 30,
            run_lists_per_minute: 30,
        }
    }
}

impl Default for Timing {
    fn default() -> Self {
        let ms = Duration::from_millis;
        Self {
            queue: ms(20),
            plan: ms(200),
            apply: ms(200),
            action: ms(50),
            processing: ms(300),
        }
    }
}

impl Latency {
    pub(super) fn of(self, items: usize) -> Duration {
        self.request
            + self
                .full_page
                .saturating_sub(self.request)
                .mul_f64(items as f64 / 100.0)
    }
}
