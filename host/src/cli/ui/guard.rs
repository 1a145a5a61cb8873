//! Keeps other sites, and other users of this machine, from acting in the caller's name.
//!
//! The token is never a cookie, because browsers send those to every port of a host.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Result, anyhow};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Method, StatusCode};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use subtle::ConstantTimeEq;

/// Headers of every response. The page may load nothing from elsewhere, and nothing may frame it.
pub const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub type Refusal = (StatusCode, &'static str);

#[derive(Clone)]
pub struct Guard {
    token: String,
}

impl Guard {
    pub fn new() -> Result<Self> {
        let mut bytes = [0; 32];
        getrandom::fill(&mut bytes).map_err(|error| anyhow!("cannot make a token: {error}"))?;
        let token = BASE64_URL_SAFE_NO_PAD.encode(bytes);
        Ok(Self { token })
    }

    /// The link that opens the page. A browser sends no fragment, so the token reaches no log.
    pub fn link(&self, address: SocketAddr) -> String {
        format!("http://{address}/#token={}", self.token)
    }

    /// Any port will do, so that `ssh -L` can choose its own.
    pub fn check_site(method: &Method, headers: &HeaderMap) -> Result<(), Refusal> {
        let header = |name| headers.get(name).map(|it| it.to_str().unwrap_or_default());
        let host = header(HOST).unwrap_or_default();
        let is_loopback = host.parse::<Authority>().is_ok_and(|it| {
            let address = it.host().trim_matches(['[', ']']).parse::<IpAddr>();
            it.host() == "localhost" || address.is_ok_and(|it| it.is_loopback())
        });
        if !is_loopback {
            return Err((
                StatusCode::FORBIDDEN,
                "Open this page as localhost or by its loopback address.",
            ));
        }
        match header(ORIGIN) {
            Some(origin) if origin == format!("http://{host}") => Ok(()),
            None if method == Method::GET => Ok(()),
            _ => Err((
                StatusCode::FORBIDDEN,
                "This request does not come from the page itself.",
            )),
        }
    }

    pub fn check_token(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let given = headers.get(AUTHORIZATION).map(|it| it.as_bytes());
        let wanted = format!("Bearer {}", self.token);
        match given.unwrap_or_default().ct_eq(wanted.as_bytes()).into() {
            true => Ok(()),
            false => Err((
                StatusCode::UNAUTHORIZED,
                "Open the link that `runwarden ui` printed. Each start prints a new one.",
            )),
        }
    }
}
