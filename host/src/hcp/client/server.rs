//! The server's address, and the connection pool for it.

use std::time::Duration;

use reqwest::Url;

use super::Failure;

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

impl Server {
    /// The host of HCP Terraform.
    pub const DEFAULT_HOST: &str = "app.terraform.io";

    /// An address in blob storage that a reply from `base` gave. It must be as secure as the API's own.
    pub(super) fn signed_url(&self, base: &Url, text: &str) -> Result<Url, Failure> {
        (base.join(text).ok())
            .filter(|url| url.scheme() == "https" || url.scheme() == self.address.scheme())
            .ok_or_else(|| Failure::Malformed("the file's address is not HTTPS".into()))
    }
}
