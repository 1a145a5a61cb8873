//! Serves the state store to the engine, as an `http` backend on loopback.

mod server;
mod session;

pub use server::{Endpoint, Server, serve};
pub use session::{Grant, Session};
