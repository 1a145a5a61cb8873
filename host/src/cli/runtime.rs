//! The async runtime, for the commands that need one.

use anyhow::{Context, Result};
use tokio::runtime::Builder;

/// Runs an async command.
pub fn block_on<T>(command: impl Future<Output = Result<T>>) -> Result<T> {
    run_on(Builder::new_multi_thread(), command)
}

/// Runs an async command on these threads.
pub fn run_on<T>(mut threads: Builder, command: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = threads.enable_all().build();
    let runtime = runtime.context("cannot start the async runtime")?;
    let result = runtime.block_on(command);
    // Exit without waiting for a policy that is still compiling.
    runtime.shutdown_background();
    result
}
