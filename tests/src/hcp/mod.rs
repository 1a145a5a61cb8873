//! A stateful stand-in for HCP Terraform, served on loopback from inside the test process.
//!
//! It follows the published API, awkward parts included: 404 for what is forbidden, actions that
//! happen after their 202, resource counts that lag an apply, and two rate limits. Where the
//! documents are silent it takes the reading that is hardest on a client. It runs no Terraform.
//!
//! | Folder | Holds |
//! |---|---|
//! | `model` | organizations, workspaces, state and the run queue |
//! | `api` | the JSON:API routes over the model |
//! | `wire` | sockets, latency, rate limits, injected faults and the request log |
//! | `handle` | what a test does and sees through [`Hcp`], as the person and as the world |
//!
//! ```no_run
//! # use runwarden_tests::hcp::*;
//! # fn example() -> anyhow::Result<()> {
//! let hcp = Hcp::start()?;
//! hcp.create_workspace("demo")?;
//! hcp.upload("demo", Configuration::resources(3))?;
//! hcp.script("demo", [Script::default().fail(Phase::Apply, "Rate exceeded")]);
//! let run = hcp.start_run("demo", NewRun::apply().auto_apply(true))?;
//! hcp.wait_for_run(&run, RunStatus::Errored)?;
//! # Ok(()) }
//! ```

mod api;
mod handle;
mod model;
mod options;
mod wire;

pub use handle::Hcp;
pub use model::{
    Action, Change, Configuration, Lock, NewRun, Phase, Record, Run, RunStatus, Script, Upload,
    Workspace,
};
pub use options::{Latency, Options, Quirks, RateLimits, Timing};
pub use wire::{Fault, Injected, Request, Traffic};

/// The organization that every stand-in starts with.
pub const ORGANIZATION: &str = "acme";

/// The user token of an owner of [`ORGANIZATION`].
pub const TOKEN: &str = "stand-in-owner-token";
