//! The process in a Job's Pod. It reads the Job input, fetches the source, runs an engine and
//! writes the report.

pub mod account;
pub mod backend;
pub mod details;
pub mod engine;
pub mod environment;
pub mod folder;
pub mod git;
pub mod input;
pub mod memory;
pub mod orphans;
pub mod pod;
mod report;
pub mod source;
pub mod standby;
pub mod store;
mod tools;
mod transfer;
mod usage;
pub mod user;
mod work;
mod work_folder;
