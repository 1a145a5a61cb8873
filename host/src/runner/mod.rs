//! The process in a Job: it fetches a source and drives an engine.

pub mod engine;
pub mod folder;
pub mod git;
pub mod input;
pub mod pod;
mod report;
pub mod store;
mod work;
