//! Why a workspace could not be observed, in words for its conditions.

use super::client;
use crate::cluster;
use crate::lifecycle::{Condition, Reason};

/// What cuts an observation short.
#[derive(Debug)]
pub enum Trouble {
    /// Nothing can be said of the workspace, for this reason.
    Unknown(Condition),
    /// The Kubernetes API failed.
    Cluster(cluster::Error),
}

impl Trouble {
    /// Someone must act; the reason's way out is added to the message.
    pub fn stalled(reason: Reason, message: impl Into<String>) -> Self {
        Self::Unknown(Condition::stalled(reason, message).with_exit())
    }
}

impl client::Error {
    /// How an object stands that needed this request.
    pub fn condition(&self) -> Condition {
        match self.status() {
            Some(401) => Condition::stalled(
                Reason::TokenRejected,
                "The server rejects the token (HTTP 401).",
            )
            .with_exit(),
            _ if self.is_transient() => {
                Condition::reconciling(Reason::BackendBusy, format!("{self}."))
            }
            _ => Condition::stalled(Reason::BackendRefused, format!("{self}.")),
        }
    }
}

impl From<client::Error> for Trouble {
    fn from(error: client::Error) -> Self {
        Self::Unknown(error.condition())
    }
}

impl From<cluster::Error> for Trouble {
    fn from(error: cluster::Error) -> Self {
        Self::Cluster(error)
    }
}
