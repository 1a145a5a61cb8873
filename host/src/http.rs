//! HTTP clients, the TLS provider that they use, and addresses to listen on.

use std::net::SocketAddr;
use std::time::Duration;

use reqwest::header::RETRY_AFTER;
use reqwest::{Response, redirect, retry};

use crate::size::Size;

/// No server is left alone for longer, whatever it asks.
pub const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

/// A builder for a client that follows no redirects and never retries a request.
pub fn builder() -> reqwest::ClientBuilder {
    install_tls_provider();
    reqwest::Client::builder()
        .user_agent(concat!("runwarden/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .retry(retry::never())
        .no_gzip()
        // Shorter than load balancers' idle timeouts, so that a create is never sent on a dead
        // connection.
        .pool_idle_timeout(Duration::from_secs(30))
}

/// Why a request got no answer. Its URL is left out, because that may be a secret.
pub fn cause(error: reqwest::Error) -> String {
    anyhow::Error::from(error.without_url())
        .root_cause()
        .to_string()
}

/// The seconds in a `Retry-After` header.
pub fn retry_after(response: &Response) -> Option<Duration> {
    let seconds = response.headers().get(RETRY_AFTER)?.to_str().ok()?;
    Some(Duration::from_secs(seconds.trim().parse().ok()?).min(LONGEST_PAUSE))
}

/// The whole body, or `None` as soon as it is known to be longer than `limit`.
pub async fn body(mut response: Response, limit: Size) -> reqwest::Result<Option<Vec<u8>>> {
    if response.content_length() > Some(limit.bytes() as u64) {
        return Ok(None);
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit.bytes() {
            return Ok(None);
        }
        body.extend_from_slice(&chunk);
    }
    Ok(Some(body))
}

/// Reads an address to listen on. Go programs spell every interface as `:8081`, and people copy that.
pub fn address(text: &str) -> Result<SocketAddr, String> {
    let full = match text.split_once(':') {
        Some(("", port)) => format!("0.0.0.0:{port}"),
        Some(("localhost", port)) => format!("127.0.0.1:{port}"),
        _ => text.to_owned(),
    };
    full.parse()
        .map_err(|_| "expected an address such as 127.0.0.1:8081 or :8081".to_owned())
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
