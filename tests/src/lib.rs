//! The rig that the end-to-end suite runs on. It drives the real binary on a real control plane,
//! and links none of the product. Start at [`World`].

pub mod admission;
pub mod aws;
pub mod browser;
pub mod chart;
pub mod cluster;
pub mod confined;
pub mod earlier;
pub mod flux;
pub mod forge;
pub mod git;
pub mod hcp;
pub mod https;
mod loopback;
pub mod node;
pub mod operator;
pub mod packages;
pub mod people;
mod policy;
pub mod process;
pub mod provider_cache;
pub mod proxy;
pub mod recording;
pub mod registry;
mod runtime;
pub mod ssh;
mod sync;
mod text;
mod tls;
pub mod tools;
pub mod upstream;
pub mod usage;
mod wait;
pub mod webhook;
pub mod website;
mod world;

pub use cluster::{Json, Object};
pub use loopback::http_client;
pub use policy::Policy;
pub use runtime::block_on;
pub use wait::{Outcome, eventually, eventually_within};
pub use world::{
    Builder, TOKEN_SECRET, World, agent_pool, agent_token, config_map, module, project,
    runs_collector, secret, stack, workspace,
};

/// What nearly every end-to-end test needs.
pub mod prelude {
    pub use anyhow::Result;
    pub use serde_json::json;

    pub use crate::hcp::{Configuration, Fault, NewRun, Phase, RunStatus, Script};
    pub use crate::{
        Json, Object, Policy, World, config_map, eventually, project, secret, workspace,
    };
}
