//! Write Runwarden policies in Rust.
//!
//! A policy is a type that holds its settings and implements [`Policy`], with one method for each
//! step that it wants to decide. This one retries throttled runs:
//!
//! ```
//! use runwarden_sdk::prelude::*;
//!
//! #[derive(serde::Deserialize)]
//! struct Patient {
//!     limit: u32,
//! }
//!
//! impl Policy for Patient {
//!     fn retry(&self, input: &Input) -> Retry {
//!         if !input.is_ours_to_retry() {
//!             return Retry::pass();
//!         }
//!         let attempts = input.runs.attempts;
//!         match input.error_class() {
//!             Some(ErrorClass::Throttled) if attempts <= self.limit => {
//!                 Retry::after(minutes(attempts.into())).because("throttled")
//!             }
//!             _ => Retry::hold("this failure needs a person"),
//!         }
//!     }
//! }
//!
//! export!(Patient);
//! ```
//!
//! Each step has its own answer type, so a wrong answer does not compile:
//!
//! ```compile_fail,E0599
//! use runwarden_sdk::prelude::*;
//!
//! fn answer() -> Retry {
//!     Retry::approve()
//! }
//! ```
//!
//! The operator uses these same types for a policy's input and answer. Later releases only add
//! fields and enum values, so the types are `#[non_exhaustive]`. An unknown field is ignored, and
//! an unknown value reads as `Unknown`.

#[macro_use]
mod vocabulary;

mod answer;
mod approval;
#[cfg(any(target_family = "wasm", test))]
mod arena;
mod facts;
mod failures;
#[cfg(target_family = "wasm")]
mod fields;
mod finding;
mod fleet;
#[doc(hidden)]
pub mod guest;
mod idleness;
mod included;
mod input;
#[doc(hidden)]
pub mod lazy;
mod plan;
mod policy;
mod run;
#[cfg(feature = "sources")]
pub mod sources;
mod steps;
pub mod testing;
pub mod time;
mod values;
mod zone;

pub use answer::{Action, Answer, Mode, RunType};
pub use approval::{Approval, Verdict};
pub use facts::{
    ApplyMethod, DeletionPolicy, Dependency, Drift, Engine, Inputs, Kind, Lock, LockHolder, Object,
    PendingOperation, State,
};
pub use failures::Failures;
pub use finding::{Finding, Severity};
pub use fleet::{Fleet, FleetCounts};
pub use idleness::{Idleness, ServedSlot};
pub use included::{Configuration, ModuleCall, Provider, Provisioner, Report, ReportStatus};
pub use input::{ABI, Input, Step};
pub use lazy::Lazy;
pub use plan::{Change, ChangeAction, ChangeDetail, Counts, Move, Plan};
pub use policy::{Policy, decide, evaluate};
pub use run::Commit;
pub use run::{Actor, Diagnostic, ErrorClass, Operation, Phase, Run, RunError, Runs, Trigger};
pub use steps::{Delete, Idle, Locked, Progress, Reattach, Retry, Review, Start};
pub use values::{Attribute, SENSITIVE, UNKNOWN, Values};
pub use zone::{LocalTime, Offset, Weekday, Zone};

/// Everything that a policy usually needs.
pub mod prelude {
    pub use crate::Attribute;
    pub use crate::time::{Duration, Timestamp, hours, minutes, seconds};
    pub use crate::{
        Action, Actor, ApplyMethod, ChangeAction, Delete, DeletionPolicy, ErrorClass, Input, Kind,
        Locked, Mode, Operation, Phase, Policy, Progress, Reattach, Retry, Review, Start, Trigger,
        export,
    };
    pub use crate::{Finding, Idle, RunType, Severity, Weekday};
}
