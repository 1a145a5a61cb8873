//! Why a policy cannot be given what it asks for.

use serde::{Deserialize, Serialize};

/// Why a plan's details cannot be read. The text is a clause that ends with the way out.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
pub enum Unavailable {
    /// Reading them again may succeed, so the policy waits.
    #[error("{0}")]
    ForNow(String),
    /// They cannot be had for this plan, so the policy holds it.
    #[error("{0}")]
    ForGood(String),
}

impl Unavailable {
    /// The plan's JSON is larger than `limit` bytes.
    pub fn too_large(limit: usize) -> Self {
        Self::ForGood(format!(
            "the plan's JSON takes more than {} MiB; split the configuration",
            limit >> 20
        ))
    }

    /// No policy needed them when the reconcile began.
    pub fn unread() -> Self {
        Self::ForNow("they have not been read yet".into())
    }

    /// The plan is not there, or is not a plan.
    pub fn unreadable() -> Self {
        Self::ForGood("the plan cannot be read; discard it and ask for a new run".into())
    }
}

/// A parser's message may quote the plan, so only its position is kept.
impl From<serde_json::Error> for Unavailable {
    fn from(error: serde_json::Error) -> Self {
        Self::ForGood(format!(
            "the plan's JSON is not understood at line {}, column {}; discard the plan and ask for a new run",
            error.line(),
            error.column()
        ))
    }
}
