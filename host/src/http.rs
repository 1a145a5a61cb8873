//! HTTP clients, and the TLS provider that they use.

use std::time::Duration;

use reqwest::{redirect, retry};

/// A client that follows no redirect and repeats no request by itself.
pub fn builder() -> reqwest::ClientBuilder {
    install_tls_provider();
    reqwest::Client::builder()
        .user_agent(concat!("runwarden/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .retry(retry::never())
        // Shorter than load balancers keep an idle connection, so that no create meets a dead one.
        .pool_idle_timeout(Duration::from_secs(30))
}

/// Makes ring, which the Kubernetes client uses, the provider. Call it before building an HTTP client.
#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, and the alternative is a second TLS library"
)]
pub fn install_tls_provider() {
    // An error only says that a provider is already installed.
    let _ = rustls::crypto::ring::default_provider().install_default();
}
