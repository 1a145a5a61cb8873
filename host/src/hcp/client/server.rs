//! The server's address, and the connection pool for it.

use std::time::Duration;

use reqwest::Url;

/// The one server that this process talks to.
#[derive(Debug)]
pub struct Server {
    /// Its address, without `/api/v2`.
    pub address: Url,
    /// Must not follow redirects or repeat requests by itself.
    pub http: reqwest::Client,
    /// How long one request may take, once sent.
    pub timeout: Duration,
    /// The most requests per second for each token, if that is below the server's own limit.
    pub rate_cap: usize,
}
