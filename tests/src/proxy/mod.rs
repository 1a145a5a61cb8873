//! A loopback proxy in front of the API server and HCP, so that any request can go wrong.
//!
//! It names each write by its [`Route`], method, kind and turn: `k8s-patch-workspaces-status-3`,
//! `hcp-post-runs-1`, `pod-put-secrets-chunk-2`. Such a name means the same from one run of a test
//! to the next.

mod ledger;
mod relay;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::watch;

use self::ledger::Ledger;
use crate::cluster::ControlPlane;
use crate::loopback::Server;
use crate::sync::lock;

/// Who sends a request, and to which server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// The operator, to the API server.
    K8s,
    /// The operator, to HCP.
    Hcp,
    /// A Pod, to the API server.
    Pod,
    /// A `runwarden` command, to the API server.
    Cli,
}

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
    /// It succeeds, and then reads are stale for this long: watches deliver nothing, and the
    /// operator's next read of an object that it serves, or of anything in HCP, gets the previous reply.
    StaleReads(Duration),
}

/// A running proxy. It stops listening when dropped.
pub struct Proxy {
    shared: Arc<Shared>,
    kubernetes: Server,
    hcp: Server,
    pods: Server,
    commands: Server,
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

    /// How often the operator has read an object that it serves by name, which it does when a
    /// reconcile begins.
    pub fn passes(&self) -> usize {
        lock(&self.shared.ledger).passes
    }

    /// The reason of every condition that has been stored in a status, however briefly it stood.
    pub fn reasons(&self) -> BTreeSet<String> {
        lock(&self.shared.ledger).reasons.clone()
    }

    /// Whose write has been carried out and will never be answered.
    pub fn left_waiting(&self) -> Option<Route> {
        lock(&self.shared.ledger).left_waiting
    }

    /// Injects a fault into the write with this name.
    pub fn break_write(&self, write: &str, mishap: Mishap) {
        lock(&self.shared.ledger).planned = Some((write.to_owned(), mishap));
    }

    /// Injects a fault into each of the operator's next `requests` requests to the API server.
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

    pub(crate) fn start(control_plane: &ControlPlane, hcp: &str) -> Self {
        let (shared, cluster) = (Arc::<Shared>::default(), control_plane.cluster());
        let key = control_plane.key();
        let open = |route, url: &str| {
            let router = relay::router(route, url, cluster.ca(), shared.clone());
            // A client in a Pod insists on TLS, and trusts only the cluster's authority.
            let identity = (route == Route::Pod).then_some((cluster.ca(), key.as_slice()));
            Server::start_with(0, identity, |_| router)
        };
        Self {
            kubernetes: open(Route::K8s, &cluster.address()),
            hcp: open(Route::Hcp, hcp),
            pods: open(Route::Pod, &cluster.address()),
            commands: open(Route::Cli, &cluster.address()),
            shared,
        }
    }

    pub(crate) fn kubernetes_address(&self) -> &str {
        &self.kubernetes.address
    }

    pub(crate) fn hcp_address(&self) -> &str {
        &self.hcp.address
    }

    pub(crate) fn port_for_pods(&self) -> u16 {
        self.pods.port
    }

    pub(crate) fn address_for_commands(&self) -> &str {
        &self.commands.address
    }
}
