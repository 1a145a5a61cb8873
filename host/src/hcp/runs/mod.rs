//! Follows, diagnoses and acts on the runs of one workspace, with its state and outputs. It is the
//! larger part of the executor of each kind whose runs are in HCP.
//!
//! | Stage | Job | Uses |
//! |---|---|---|
//! | [`Cache::subscribe`] | starts to poll the workspace | `not_found` |
//! | [`catch_up`] | reads the followed runs, and publishes outputs | `follow`, `state`, `outputs`, `secrets` |
//! | [`observe`] | reports the runs and the state | `search`, `details`, `stages` |
//! | [`plan_details`] | reads more of a plan, if a policy asks | `plan_details`, `cost_estimate` |
//! | [`report`] | fills in the status fields that all such kinds have | |
//! | [`start`], [`act`] | carries out the lifecycle's effect | |

mod act;
mod cache;
mod cost_estimate;
mod details;
mod follow;
pub mod not_found;
mod observe;
mod observed;
mod outputs;
mod plan_details;
mod report;
mod retry;
mod search;
mod secrets;
mod stages;
mod state;

pub use act::{Code, act, check_unchanged, failure, start, without_workspace};
pub use cache::Cache;
pub use observe::{Synced, catch_up, observe, plan_details};
pub use observed::Observed;
pub use report::{exact_version, report};
pub use retry::{LONGEST_DELAY, Periods, Retry};
pub use secrets::Given;
pub use state::count_afresh;
