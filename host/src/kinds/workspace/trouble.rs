//! Why a workspace could not be observed, in words for its conditions.

use super::client;
use crate::cluster;
use crate::lifecycle::{Reason, Standing};

/// What cuts an observation short.
#[derive(Debug)]
pub enum Trouble {
    /// Nothing can be said of the workspace, for this reason.
    Unknown(Standing),
    /// The Kubernetes API failed.
    Cluster(cluster::Error),
}

impl Trouble {
    /// Someone must act; the reason's way out is added to the message.
    pub fn stalled(reason: Reason, message: impl Into<String>) -> Self {
        Self::Unknown(Standing::stalled(reason, message).with_exit())
    }
}

impl client::Error {
    /// How an object stands that needed this request.
    pub fn standing(&self) -> Standing {
        match self.status() {
            Some(401) => Standing::stalled(
                Reason::TokenRejected,
                "The server rejects the token (HTTP 401).",
            )
            .with_exit(),
            _ if self.is_transient() => {
                Standing::reconciling(Reason::BackendBusy, format!("{self}."))
            }
            _ => Standing::stalled(Reason::BackendRefused, format!("{self}.")),
        }
    }
}

impl From<client::Error> for Trouble {
    fn from(error: client::Error) -> Self {
        Self::Unknown(error.standing())
    }
}

impl From<cluster::Error> for Trouble {
    fn from(error: cluster::Error) -> Self {
        Self::Cluster(error)
    }
}
