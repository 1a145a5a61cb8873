//! Why a state could not be read or written.

use crate::cluster;

/// Why a state could not be read or written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A request to the API server failed.
    #[error(transparent)]
    Cluster(#[from] cluster::Error),
    /// What is stored is incomplete or has been altered. The text is whole sentences.
    #[error("{0}")]
    Damaged(String),
    /// The write would break one of the store's rules. The text is whole sentences.
    #[error("{0}")]
    Refused(String),
}
