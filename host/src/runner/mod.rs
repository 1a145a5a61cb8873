//! The process in a Job: it fetches a source and drives an engine.

pub mod engine;
pub mod source;
