//! The Runwarden host.

pub mod api;
pub mod channels;
pub mod cli;
pub mod cluster;
pub mod controller;
pub mod files;
#[cfg(test)]
mod fuzz;
pub mod hcp;
pub mod hosts;
pub mod http;
pub mod import;
pub mod kinds;
pub mod lifecycle;
pub mod metrics;
pub mod oci;
pub mod operator;
pub mod policy;
pub mod provider_cache;
pub mod pull_requests;
pub mod runner;
pub mod sim;
pub mod size;
pub mod state;
pub mod view;
pub mod webhooks;
