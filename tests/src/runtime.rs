//! The async runtime that the rig's servers and clients share.

use std::sync::LazyLock;

use tokio::runtime::Runtime;

use crate::tls::crypto;

/// Runs a future from blocking code.
pub fn block_on<F: Future>(future: F) -> F::Output {
    runtime().block_on(future)
}

pub(crate) fn runtime() -> &'static Runtime {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
        // An error means that a provider is installed already.
        let _ = crypto().install_default();
        Runtime::new().expect("start the async runtime")
    });
    &RUNTIME
}
