//! The end-to-end suite: the real binary on a real control plane. One module for each topic.

mod at_most_once;
mod bad_policies;
mod common;
mod deletion;
mod dev;
mod link;
#[cfg(target_os = "linux")]
mod node;
mod operator;
mod outages;
mod outputs;
mod reattach;
mod retry;
mod rig;
mod runs;
mod servers;
mod settings;
mod stand_in;
mod stock;
mod takeover;
mod workspace_faults;
