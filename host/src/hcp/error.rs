//! The error that ends the work on an object, in a form that its conditions can report.

use super::client;
use crate::cluster;
use crate::lifecycle::{Condition, Reason};

/// Why an object could not be synced or observed.
#[derive(Debug)]
pub enum Error {
    /// The object cannot go on, and this condition says why. A failed request converts to this.
    Condition(Condition),
    /// A request to the Kubernetes API failed.
    Cluster(cluster::Error),
}

impl Error {
    /// An error that a person must fix. The reason's remedy is added to the message.
    pub fn stalled(reason: Reason, message: impl Into<String>) -> Self {
        Condition::stalled(reason, message).with_exit().into()
    }
}

impl From<Condition> for Error {
    fn from(why: Condition) -> Self {
        Self::Condition(why)
    }
}

impl From<client::Error> for Error {
    fn from(error: client::Error) -> Self {
        error.condition().into()
    }
}

impl From<cluster::Error> for Error {
    fn from(error: cluster::Error) -> Self {
        Self::Cluster(error)
    }
}
