//! HTTP clients, and the TLS provider that they use.

use std::time::Duration;

use reqwest::{redirect, retry};

/// A builder for a client that follows no redirects and never retries a request.
pub fn builder() -> reqwest::ClientBuilder {
    install_tls_provider();
    reqwest::Client::builder()
        .user_agent(concat!("runwarden/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .retry(retry::never())
        // Shorter than load balancers' idle timeouts, so that a create is never sent on a dead
        // connection.
        .pool_idle_timeout(Duration::from_secs(30))
}

/// Installs ring, which the Kubernetes client also uses, as the TLS provider. Call this before
/// building an HTTP client.
#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, and the alternative is a second TLS library"
)]
pub fn install_tls_provider() {
    // An error only says that a provider is already installed.
    let _ = rustls::crypto::ring::default_provider().install_default();
}
