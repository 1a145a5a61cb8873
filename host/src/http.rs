//! How the backends speak HTTP.

use std::time::Duration;

use reqwest::{redirect, retry};

/// A client that follows no redirect and repeats no request by itself.
pub fn builder() -> reqwest::ClientBuilder {
    crate::tls::install_provider();
    reqwest::Client::builder()
        .user_agent(concat!("runwarden/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .retry(retry::never())
        // Shorter than load balancers keep an idle connection, so that no create meets a dead one.
        .pool_idle_timeout(Duration::from_secs(30))
}
