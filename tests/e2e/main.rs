//! The end-to-end suite: the real binary on a real control plane. One module for each topic.

mod at_most_once;
mod bad_policies;
mod common;
mod deletion;
mod dev;
#[cfg(target_os = "linux")]
mod node;
mod operator;
mod outages;
mod reattach;
mod retry;
mod rig;
mod runs;
mod stand_in;
mod stock;
