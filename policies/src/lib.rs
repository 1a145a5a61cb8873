//! Runwarden's stock policies.
//!
//! They use the same SDK as any other policy. The host links them, so `builtin: NAME` in a
//! `policy.yaml` needs no module and no compiler.
//!
//! [`Standard`] answers only when every other policy passes, so any other answer bypasses its
//! safety checks. Each policy here therefore passes when it has nothing to add, and repeats those
//! checks when it does answer.

mod allowed_modules;
mod approve_harmless;
mod calendar;
mod cancel_hung;
mod change_window;
mod circuit_breaker;
mod cost_limit;
mod deletion_protection;
mod include;
mod plans;
mod repair_drift;
mod require_approvals;
mod required_tags;
mod retry_budget;
mod retry_by_class;
mod run_on_change;
mod settings;
mod standard;
#[cfg(test)]
mod tests;

use runwarden_sdk::{Answer, Input, Step, evaluate};

pub use allowed_modules::AllowedModules;
pub use approve_harmless::ApproveHarmless;
pub use calendar::time_zone;
pub use cancel_hung::CancelHung;
pub use change_window::ChangeWindow;
pub use circuit_breaker::CircuitBreaker;
pub use cost_limit::CostLimit;
pub use deletion_protection::DeletionProtection;
pub use include::Include;
pub use plans::applied_plan;
pub use repair_drift::RepairDrift;
pub use require_approvals::RequireApprovals;
pub use required_tags::RequiredTags;
pub use retry_budget::RetryBudget;
pub use retry_by_class::RetryByClass;
pub use run_on_change::RunOnChange;
pub use standard::Standard;

/// A stock policy, as `builtin:` names it.
#[derive(Clone, Copy, Debug)]
pub struct Builtin {
    /// The name in `policy.yaml`.
    pub name: &'static str,
    /// What it does, in a line.
    pub summary: &'static str,
    /// The steps at which it may answer something other than `pass`.
    pub steps: &'static [Step],
    /// Answers one input, reading its settings from that input.
    pub evaluate: fn(&Input) -> Answer,
    /// What it needs to be told of a plan, given its settings. Its `policy.yaml` need not ask.
    pub include: fn(&serde_json::Value) -> Include,
}

/// Every stock policy.
pub const BUILTINS: &[Builtin] = &[
    Builtin {
        name: "allowed-modules",
        summary: "holds plans that use a module from a source that you do not list",
        steps: &[Step::Review],
        evaluate: evaluate::<AllowedModules>,
        include: AllowedModules::include,
    },
    Builtin {
        name: "approve-harmless",
        summary: "approves plans that delete and replace nothing, and holds the rest",
        steps: &[Step::Review],
        evaluate: evaluate::<ApproveHarmless>,
        include: Include::nothing,
    },
    Builtin {
        name: "cancel-hung",
        summary: "cancels a run that stays too long in one phase",
        steps: &[Step::Progress, Step::Retry],
        evaluate: evaluate::<CancelHung>,
        include: Include::nothing,
    },
    Builtin {
        name: ChangeWindow::NAME,
        summary: "lets plans apply only at the times that you list",
        steps: &[Step::Review, Step::Delete],
        evaluate: evaluate::<ChangeWindow>,
        include: Include::nothing,
    },
    Builtin {
        name: CircuitBreaker::NAME,
        summary: "holds runs back while many are failing, and caps how many are at work",
        steps: &[Step::Review, Step::Retry, Step::Start],
        evaluate: evaluate::<CircuitBreaker>,
        include: Include::nothing,
    },
    Builtin {
        name: "cost-limit",
        summary: "holds plans that raise the monthly cost too far",
        steps: &[Step::Review],
        evaluate: evaluate::<CostLimit>,
        include: CostLimit::include,
    },
    Builtin {
        name: DeletionProtection::NAME,
        summary: "keeps labelled objects from being destroyed",
        steps: &[Step::Review, Step::Delete],
        evaluate: evaluate::<DeletionProtection>,
        include: Include::nothing,
    },
    Builtin {
        name: "repair-drift",
        summary: "repairs the drift that you list, and reports the rest",
        steps: &[Step::Review, Step::Start],
        evaluate: evaluate::<RepairDrift>,
        include: Include::nothing,
    },
    Builtin {
        name: "require-approvals",
        summary: "makes a plan wait until enough people have approved it by name",
        steps: &[Step::Review],
        evaluate: evaluate::<RequireApprovals>,
        include: Include::nothing,
    },
    Builtin {
        name: "required-tags",
        summary: "holds plans that leave a resource without the tags that you list",
        steps: &[Step::Review],
        evaluate: evaluate::<RequiredTags>,
        include: RequiredTags::include,
    },
    Builtin {
        name: "retry-budget",
        summary: "gives each class of error its own budget of retries",
        steps: &[Step::Retry],
        evaluate: evaluate::<RetryBudget>,
        include: Include::nothing,
    },
    Builtin {
        name: "retry-by-class",
        summary: "retries each class of error on its own schedule",
        steps: &[Step::Retry],
        evaluate: evaluate::<RetryByClass>,
        include: Include::nothing,
    },
    Builtin {
        name: "run-on-change",
        summary: "starts one run when the inputs have stopped changing",
        steps: &[Step::Start],
        evaluate: evaluate::<RunOnChange>,
        include: Include::nothing,
    },
    Builtin {
        name: Standard::NAME,
        summary: "does what a careful person would when every other policy passes",
        steps: &[
            Step::Reattach,
            Step::Lock,
            Step::Review,
            Step::Progress,
            Step::Delete,
            Step::Retry,
            Step::Start,
        ],
        evaluate: evaluate::<Standard>,
        include: Include::nothing,
    },
];

/// The stock policy of this name.
pub fn find(name: &str) -> Option<&'static Builtin> {
    BUILTINS.iter().find(|builtin| builtin.name == name)
}
