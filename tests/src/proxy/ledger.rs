//! Records the requests that the proxy has seen, and decides which fault the next one gets.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::http::request::Parts;
use axum::http::{self, Method, Uri};

use super::{Mishap, Route};
use crate::cluster::Json;

/// How the names of a state's Secrets begin: the store's two kinds, and those of release `b7ce974`.
const PARTS_OF_A_STATE: [&str; 3] = ["state", "chunk", "tfstate"];

/// The kinds that the operator reconciles.
const SERVED: [&str; 7] = [
    "workspaces",
    "stacks",
    "modules",
    "projects",
    "agentpools",
    "agenttokens",
    "runscollectors",
];

/// A reply that has been read to its end.
pub type Reply = http::Response<Bytes>;

#[derive(Default)]
pub struct Ledger {
    pub writes: Vec<String>,
    pub passes: usize,
    pub strikes: usize,
    pub reasons: BTreeSet<String>,
    pub left_waiting: Option<Route>,
    pub planned: Option<(String, Mishap)>,
    pub burst: VecDeque<Mishap>,
    /// The last reply to each read that can be stale, by URL, until the first mishap.
    latest: BTreeMap<String, Reply>,
    stale: BTreeMap<String, Reply>,
    stale_until: Option<Instant>,
}

impl Ledger {
    /// Counts a request, and returns the fault to inject into it, if any.
    pub fn admit(&mut self, route: Route, head: &Parts, body: &[u8]) -> Option<Mishap> {
        if head.method == Method::GET {
            self.passes += usize::from(is_reconcile(route, &head.uri));
        } else {
            // A PUT has its name in its path, and is often large.
            let body = if head.method == Method::PUT {
                &[]
            } else {
                body
            };
            let body: Json = serde_json::from_slice(body).unwrap_or_default();
            let kind = format!("{}-", kind_of_write(route, head, &body));
            let is_alike = |earlier: &&String| earlier.trim_end_matches(char::is_numeric) == kind;
            let name = format!("{kind}{}", self.writes.iter().filter(is_alike).count() + 1);
            let due = self.planned.take_if(|(write, _)| *write == name);
            self.writes.push(name);
            if let Some((_, mishap)) = due {
                return Some(mishap);
            }
        }
        (route == Route::K8s).then(|| self.burst.pop_front())?
    }

    /// Notes the reasons in an object that a write has stored. A write from a stale read is refused,
    /// so nobody sees its reasons.
    pub fn note_stored(&mut self, object: &[u8]) {
        let object: Json = serde_json::from_slice(object).unwrap_or_default();
        for condition in object.items("/status/conditions") {
            self.reasons.insert(condition.text("/reason").to_owned());
        }
    }

    /// Stores a reply to serve stale later. Of Kubernetes reads, only those that begin a reconcile
    /// are stored: the API server reads from a quorum, so even that is staler than a real one gets.
    pub fn remember(&mut self, route: Route, uri: &Uri, reply: &Reply) {
        if self.strikes == 0 && can_be_stale(route, uri) {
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

    pub fn stale_reply(&mut self, route: Route, uri: &Uri) -> Option<Reply> {
        self.lag().filter(|_| can_be_stale(route, uri))?;
        self.stale.remove(&uri.to_string())
    }
}

fn is_reconcile(route: Route, read: &Uri) -> bool {
    route == Route::K8s
        && matches!(resource(route, read)[..], [plural, _] if SERVED.contains(&plural))
}

fn can_be_stale(route: Route, read: &Uri) -> bool {
    route == Route::Hcp || is_reconcile(route, read)
}

/// Names a write by the resource types in its path. A path alternates types and object names, and
/// the names are dropped because they differ between test runs. A state's Secret keeps its first word.
fn kind_of_write(route: Route, head: &Parts, body: &Json) -> String {
    let path = resource(route, &head.uri);
    let says_what = |index: &usize| {
        index.is_multiple_of(2) || matches!(path[index - 1], "actions" | "relationships")
    };
    let mut words: Vec<_> = (0..path.len()).filter(says_what).map(|i| path[i]).collect();
    if words == ["secrets"] {
        let name = path.get(1).copied().unwrap_or(body.name());
        words.extend(
            name.split('-')
                .next()
                .filter(|word| PARTS_OF_A_STATE.contains(word)),
        );
    }
    format!("{route:?}-{}-{}", head.method, words.join("-")).to_lowercase()
}

/// A path's segments after the API's version and the namespace.
fn resource(route: Route, uri: &Uri) -> Vec<&str> {
    let segments: Vec<_> = uri.path().split('/').skip(1).collect();
    let (["apis", _, _, rest @ ..] | ["api", _, rest @ ..] | rest) = &segments[..];
    match rest {
        ["namespaces", _, rest @ ..] if route != Route::Hcp && !rest.is_empty() => rest,
        rest => rest,
    }
    .to_vec()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_operators_read_of_one_object_begins_a_reconcile() {
        let counts = |route, rest: &str| {
            let path = format!("/apis/app.terraform.io/v1alpha2/namespaces/team/{rest}");
            is_reconcile(route, &path.parse().unwrap())
        };
        assert!(counts(Route::K8s, "projects/demo"));
        assert!(!counts(Route::K8s, "projects"));
        assert!(!counts(Route::Cli, "projects/demo"));
    }
}
