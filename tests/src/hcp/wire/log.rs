//! The log of clients' requests.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;

/// A request that came over the network. What a test does by hand is not logged.
#[derive(Clone, Debug)]
pub struct Request {
    /// When it arrived.
    pub at: Timestamp,
    /// `GET`, `POST` and so on.
    pub method: String,
    /// The path, without `/api/v2`.
    pub path: String,
    /// The decoded parameters.
    pub query: BTreeMap<String, String>,
    /// The JSON body, or null.
    pub body: Value,
    /// The bearer token.
    pub token: Option<String>,
    /// The `User-Agent` header.
    pub user_agent: Option<String>,
    /// The server's verdict, even if the reply was then lost. `None` until there is one.
    pub status: Option<u16>,
}

/// Counts since the start, or since [`crate::hcp::Hcp::clear_requests`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Traffic {
    /// API requests of any kind, however they were answered.
    pub requests: usize,
    /// Those that were not `GET`.
    pub writes: usize,
    /// Those that listed runs.
    pub run_lists: usize,
    /// Those that a rate limit refused. Injected 429s do not count.
    pub rate_limited: usize,
    /// Requests to blob storage that carried an `Authorization` header: each is a leaked token.
    pub leaked_tokens: usize,
}

#[derive(Default)]
pub struct Log {
    /// By order of arrival.
    pub requests: BTreeMap<u64, Request>,
    pub traffic: Traffic,
    arrivals: u64,
}

impl Request {
    /// Whether it asks for a change.
    pub fn is_write(&self) -> bool {
        self.method != "GET"
    }

    /// Whether it has this method and path. `*` stands for any method, or for one path segment,
    /// and a final `**` for the rest of the path.
    pub fn is(&self, method: &str, path: &str) -> bool {
        let mut segments = self.path.split('/');
        for wanted in path.split('/') {
            match segments.next() {
                _ if wanted == "**" => return method == "*" || method == self.method,
                Some(segment) if wanted == "*" || wanted == segment => {}
                _ => return false,
            }
        }
        segments.next().is_none() && (method == "*" || method == self.method)
    }

    pub(super) fn is_run_list(&self) -> bool {
        self.is("GET", "/workspaces/*/runs") || self.is("GET", "/organizations/*/runs")
    }
}

impl Log {
    /// Counts a request, and returns its key.
    pub fn arrive(&mut self, request: &Request, keep: bool) -> u64 {
        self.traffic.requests += 1;
        self.traffic.writes += usize::from(request.is_write());
        self.traffic.run_lists += usize::from(request.is_run_list());
        self.arrivals += 1;
        if keep {
            self.requests.insert(self.arrivals, request.clone());
        }
        self.arrivals
    }

    pub fn answer(&mut self, key: u64, status: u16) {
        if let Some(request) = self.requests.get_mut(&key) {
            request.status = Some(status);
        }
    }
}
