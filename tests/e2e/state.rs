//! The state store: what it survives, whom it keeps out, and the commands that read and write it.

mod commands;
mod damage;
mod drill;
mod encryption;
mod history;
mod isolation;
mod midway;
mod migration;
mod moves;
mod protection;
mod saving;
pub mod steps;
