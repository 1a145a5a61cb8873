//! The end-to-end suite: the real binary on a real control plane. One module for each topic.

#[cfg(target_os = "linux")]
mod node;
mod rig;
