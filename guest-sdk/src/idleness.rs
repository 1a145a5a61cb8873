//! Facts about an object that has nothing to do.

use crate::RunType;
use crate::time::Timestamp;

facts! {
    /// What an idle object last did, and what policies have arranged for it.
    pub struct Idleness {
        /// When its last run that could apply ended, or else when it was created.
        pub since: Timestamp,
        /// When the operator last started a run for it, plan-only or not.
        pub last_started_at: Option<Timestamp>,
        /// For each policy and type of run, the last slot that got its run.
        pub served: Vec<ServedSlot>,
        /// When it will be deleted, if a policy has answered `expire` and its owner has been warned.
        pub expires_at: Option<Timestamp>,
    }

    /// An answer of `run` that the operator has acted on.
    pub struct ServedSlot {
        /// The policy that gave it.
        pub policy: String,
        /// The type of run that it asked for.
        pub r#type: RunType,
        /// Its `slot`.
        pub slot: String,
        /// When the operator acted on it.
        pub served_at: Timestamp,
    }
}
