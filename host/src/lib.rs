//! The Runwarden host.

pub mod cli;
pub mod files;
pub mod lifecycle;
pub mod policy;
pub mod size;
