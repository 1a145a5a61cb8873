//! The Runwarden host.

pub mod api;
pub mod backends;
pub mod cli;
pub mod cluster;
pub mod files;
#[cfg(test)]
mod fuzz;
pub mod import;
pub mod lifecycle;
pub mod metrics;
mod mutex;
pub mod operator;
pub mod policy;
pub mod runner;
pub mod sim;
pub mod size;
pub mod tls;
