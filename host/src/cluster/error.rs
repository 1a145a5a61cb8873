//! Errors from the API server, and the condition that each one gives an object.

use crate::lifecycle::driver::HostError;
use crate::lifecycle::{Condition, Reason};

/// Why a request to the API server failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The object was changed or deleted after it was read. The reconcile starts again.
    #[error("the object changed while it was being reconciled")]
    Stale,
    /// This kind's installed CRD would prune status fields that the operator must store.
    #[error(
        "the installed CRD lacks Runwarden's status fields, so nothing is done: run `runwarden crds {0} | kubectl apply --server-side --force-conflicts -f -`"
    )]
    OutdatedCrd(&'static str),
    /// The operator needs a name that belongs to an object that it did not create.
    #[error("{0} exists and was not made by Runwarden for this object: rename or delete it")]
    Foreign(String),
    /// Any other failure.
    #[error("cannot {attempt}: {}", explain(cause))]
    Request {
        /// What was attempted, such as `read Secret tfc`.
        attempt: String,
        /// The client's error.
        cause: Box<kube::Error>,
    },
}

impl Error {
    /// For `map_err`: adds what was attempted to the client's error.
    pub fn attempting(attempt: impl Into<String>) -> impl FnOnce(kube::Error) -> Self {
        |cause| Self::Request {
            attempt: attempt.into(),
            cause: Box::new(cause),
        }
    }

    /// Whether a retry will keep failing until a person fixes the cause.
    pub fn is_lasting(&self) -> bool {
        match self {
            Self::Stale => false,
            Self::OutdatedCrd(_) | Self::Foreign(_) => true,
            Self::Request { cause, .. } => {
                matches!(status_code(cause), Some(400 | 403 | 413 | 422))
            }
        }
    }

    /// The condition of an object whose reconcile failed with this error.
    pub fn condition(&self) -> Condition {
        let condition = if self.is_lasting() {
            Condition::stalled
        } else {
            Condition::reconciling
        };
        condition(Reason::KubernetesError, format!("Kubernetes: {self}."))
    }
}

impl HostError for Error {
    fn condition(&self) -> Option<Condition> {
        (!matches!(self, Self::Stale)).then(|| self.condition())
    }
}

/// The HTTP status with which the API server refused a request.
pub fn status_code(error: &kube::Error) -> Option<u16> {
    match error {
        kube::Error::Api(status) => Some(status.code),
        _ => None,
    }
}

/// The API server's own words for a refusal, without the rest of its reply.
pub fn explain(error: &kube::Error) -> String {
    match error {
        kube::Error::Api(status) => status.message.clone(),
        other => other.to_string(),
    }
}
