//! Records the requests that the proxy has seen, and decides which fault the next one gets.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::http::{self, Method, Uri};

use super::Mishap;

/// A reply that has been read to its end.
pub type Reply = http::Response<Bytes>;

#[derive(Clone, Copy, PartialEq)]
pub enum Server {
    Kubernetes,
    Hcp,
}

#[derive(Default)]
pub struct Ledger {
    pub writes: Vec<String>,
    pub passes: usize,
    pub strikes: usize,
    pub planned: Option<(String, Mishap)>,
    pub burst: VecDeque<Mishap>,
    /// The last reply to each read that can be stale, by URL, until the first mishap.
    latest: BTreeMap<String, Reply>,
    stale: BTreeMap<String, Reply>,
    stale_until: Option<Instant>,
}

impl Ledger {
    /// Counts a request, and returns the fault to inject into it, if any.
    pub fn admit(&mut self, server: Server, method: &Method, uri: &Uri) -> Option<Mishap> {
        if method == Method::GET {
            self.passes += usize::from(server == Server::Kubernetes && is_our_object(uri));
        } else {
            let kind = format!("{}-", kind_of_write(server, method, uri));
            let is_alike = |earlier: &&String| earlier.trim_end_matches(char::is_numeric) == kind;
            let name = format!("{kind}{}", self.writes.iter().filter(is_alike).count() + 1);
            let due = self.planned.take_if(|(write, _)| *write == name);
            self.writes.push(name);
            if let Some((_, mishap)) = due {
                return Some(mishap);
            }
        }
        (server == Server::Kubernetes).then(|| self.burst.pop_front())?
    }

    /// Stores a reply to serve stale later. Of Kubernetes reads, only Workspaces and Stacks are
    /// stored: the API server reads from a quorum, so even that is staler than a real one gets.
    pub fn remember(&mut self, server: Server, uri: &Uri, reply: &Reply) {
        if self.strikes == 0 && (server == Server::Hcp || is_our_object(uri)) {
            self.latest.insert(uri.to_string(), reply.clone());
        }
    }

    pub fn fall_behind(&mut self, time: Duration) {
        self.stale = std::mem::take(&mut self.latest);
        self.stale_until = Some(Instant::now() + time);
    }

    /// How much longer reads stay stale.
    pub fn lag(&self) -> Option<Duration> {
        self.stale_until?.checked_duration_since(Instant::now())
    }

    pub fn stale_reply(&mut self, uri: &Uri) -> Option<Reply> {
        self.lag()?;
        self.stale.remove(&uri.to_string())
    }
}

fn is_our_object(uri: &Uri) -> bool {
    matches!(
        resource(Server::Kubernetes, uri)[..],
        ["workspaces" | "stacks", _]
    )
}

/// Names a write by the resource types in its path. A path alternates types and object names, and
/// the names are dropped because they differ between test runs.
fn kind_of_write(server: Server, method: &Method, uri: &Uri) -> String {
    let path = resource(server, uri);
    let says_what = |index: &usize| {
        index.is_multiple_of(2) || matches!(path[index - 1], "actions" | "relationships")
    };
    let words: Vec<_> = (0..path.len()).filter(says_what).map(|i| path[i]).collect();
    let server = match server {
        Server::Kubernetes => "k8s",
        Server::Hcp => "hcp",
    };
    format!("{server}-{method}-{}", words.join("-")).to_lowercase()
}

/// A path's segments after the API's version and the namespace.
fn resource(server: Server, uri: &Uri) -> Vec<&str> {
    let segments: Vec<_> = uri.path().split('/').skip(1).collect();
    let (["apis", _, _, rest @ ..] | ["api", _, rest @ ..] | rest) = &segments[..];
    match rest {
        ["namespaces", _, rest @ ..] if server == Server::Kubernetes && !rest.is_empty() => rest,
        rest => rest,
    }
    .to_vec()
}
