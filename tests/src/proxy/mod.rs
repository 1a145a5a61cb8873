//! A loopback proxy between one operator and its two servers, so that any request can go wrong.
//!
//! It names each write by its server, method, kind and turn: `k8s-patch-workspaces-status-3`,
//! `hcp-post-runs-1`. Such a name means the same from one run of a test to the next.

mod ledger;
mod relay;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinHandle;

use self::ledger::{Ledger, Server};
use crate::cluster::Cluster;
use crate::process::lock;

/// What goes wrong with a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mishap {
    /// It is answered with this status, and never arrives.
    Refused(u16),
    /// The connection closes, and it never arrives.
    LostRequest,
    /// It is carried out, and the connection closes.
    LostReply,
    /// It is carried out, and answered this much later.
    SlowReply(Duration),
    /// It is carried out, and never answered.
    NoReply,
    /// It succeeds, and then reads are stale for this long: watches deliver nothing, and the next
    /// read of a Workspace, a Stack or anything in HCP gets the same reply as the previous read.
    StaleReads(Duration),
}

/// A running proxy. It stops listening when dropped.
pub struct Proxy {
    shared: Arc<Shared>,
    kubernetes: (String, JoinHandle<()>),
    hcp: (String, JoinHandle<()>),
}

#[derive(Default)]
struct Shared {
    ledger: Mutex<Ledger>,
    /// Each change ends every watch.
    expiry: watch::Sender<()>,
}

impl Proxy {
    /// The names of the writes since the start, or since [`Self::forget_writes`].
    pub fn writes(&self) -> Vec<String> {
        lock(&self.shared.ledger).writes.clone()
    }

    /// Counts every kind of write from 1 again.
    pub fn forget_writes(&self) {
        lock(&self.shared.ledger).writes.clear();
    }

    /// How often a Workspace or a Stack has been read by name, which happens when a reconcile
    /// begins.
    pub fn passes(&self) -> usize {
        lock(&self.shared.ledger).passes
    }

    /// Injects a fault into the write with this name.
    pub fn break_write(&self, write: &str, mishap: Mishap) {
        lock(&self.shared.ledger).planned = Some((write.to_owned(), mishap));
    }

    /// Injects a fault into each of the next `requests` requests to the API server.
    pub fn break_next(&self, requests: usize, mishap: Mishap) {
        let burst = std::iter::repeat_n(mishap, requests);
        lock(&self.shared.ledger).burst.extend(burst);
    }

    /// How many faults have been injected. If a fault lets its request through, it is counted only
    /// after the request is carried out.
    pub fn strikes(&self) -> usize {
        lock(&self.shared.ledger).strikes
    }

    /// Ends every watch with 410, as the API server does when one has fallen too far behind.
    pub fn expire_watches(&self) {
        self.shared.expiry.send_replace(());
    }

    pub(crate) fn start(cluster: &Cluster, hcp: &str) -> Self {
        let shared = Arc::<Shared>::default();
        let serve = |server, url: &str| relay::serve(server, url, cluster.ca(), shared.clone());
        Self {
            kubernetes: serve(Server::Kubernetes, &cluster.address()),
            hcp: serve(Server::Hcp, hcp),
            shared,
        }
    }

    pub(crate) fn kubernetes_address(&self) -> &str {
        &self.kubernetes.0
    }

    pub(crate) fn hcp_address(&self) -> &str {
        &self.hcp.0
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.kubernetes.1.abort();
        self.hcp.1.abort();
    }
}
