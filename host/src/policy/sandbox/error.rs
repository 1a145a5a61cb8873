//! Why a module cannot be compiled or linked.

use crate::size::Size;

/// Why a module cannot be run.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The WebAssembly runtime failed to start.
    #[error("cannot start the WebAssembly runtime: {0}")]
    Runtime(String),
    /// The binary was built by a Rust that has no wasm target.
    #[error(
        "this runwarden was built without Rego; run `rustup target add wasm32-unknown-unknown`, \
         and install it again from a checkout of its repository"
    )]
    NoRego,
    /// The module is too large before gunzip.
    #[error("the gzipped module is larger than the limit of {0} (--policy-max-gzip)")]
    GzipTooLarge(Size),
    /// The module is too large after gunzip.
    #[error("the module is larger than the limit of {0} (--policy-max-module)")]
    TooLarge(Size),
    /// The file has a gzip header but cannot be unpacked.
    #[error("cannot gunzip the module: {0}")]
    Gzip(String),
    /// The file has no WebAssembly header.
    #[error("this is neither a WebAssembly binary nor a gzipped one")]
    NotWasm,
    /// The file is a component, not a core module.
    #[error("this is a WebAssembly component; build a module for WASI preview 1 (wasip1)")]
    Component,
    /// The module does not validate or link.
    #[error("the module is not valid: {0}")]
    Invalid(String),
    /// The module imports something other than WASI.
    #[error("the module imports `{0}`, but a policy may import only WASI preview 1 (wasip1)")]
    ForeignImport(String),
    /// The module has no `_start` function.
    #[error("the module exports no function `_start()`; build a command, not a library")]
    NoStart,
    /// The module does not export its memory.
    #[error("the module does not export its memory as `memory`")]
    NoMemory,
    /// The module's initial memory exceeds the limit.
    #[error(
        "the module starts with {needed} of memory; the limit is {limit} (--policy-max-memory)"
    )]
    InitialMemory {
        /// The initial memory that the module declares.
        needed: Size,
        /// The limit.
        limit: Size,
    },
}
