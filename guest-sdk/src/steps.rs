//! One answer type for each step. Each can hold only the actions that its step accepts.

use crate::time::Duration;
use crate::{Action, Answer, Finding, Mode, Run, RunType};

/// Declares a step's answer type, with the three common actions and its own that take no argument.
macro_rules! step_answer {
    ($(#[$doc:meta])* $name:ident { $($(#[$meta:meta])* $method:ident => $action:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[must_use]
        pub struct $name(Answer);

        impl $name {
            /// Leave the decision to the other policies, and then to `standard`.
            pub fn pass() -> Self {
                Self(Answer::new(Action::Pass))
            }

            /// Do nothing yet, and ask again after this long. The shortest wait is one second.
            pub fn wait(after: impl Into<Duration>) -> Self {
                Self(Answer::new(Action::Wait).after(after))
            }

            /// Do nothing, and show the object as stalled for this reason.
            pub fn hold(reason: impl Into<String>) -> Self {
                Self(Answer::new(Action::Hold).because(reason))
            }

            $($(#[$meta])*
            pub fn $method() -> Self {
                Self(Answer::new(Action::$action))
            })*

            /// Sets the reason, which is shown in the object's status.
            pub fn because(self, reason: impl Into<String>) -> Self {
                Self(self.0.because(reason))
            }

            /// Adds findings. They are recorded and shown whichever answer wins, and decide
            /// nothing. Add any number: those that do not fit are counted.
            pub fn with_findings(self, findings: impl IntoIterator<Item = Finding>) -> Self {
                Self(self.0.with_findings(findings))
            }
        }

        impl From<$name> for Answer {
            fn from(answer: $name) -> Self {
                answer.0
            }
        }

        impl std::ops::Deref for $name {
            type Target = Answer;

            fn deref(&self) -> &Answer {
                &self.0
            }
        }
    };
}

step_answer! {
    /// An answer to the `reattach` step.
    Reattach {
        /// Track none of the newer runs. This is not remembered, so the step is asked again.
        ignore => Ignore,
    }
}

step_answer! {
    /// An answer to the `lock` step.
    Locked {
        /// Release the locks.
        unlock => Unlock,
    }
}

step_answer! {
    /// An answer to the `review` step.
    Review {
        /// Apply the plan.
        approve => Approve,
        /// Reject the plan.
        discard => Discard,
        /// Drop the plan and make a new one.
        replan => Replan,
    }
}

step_answer! {
    /// An answer to the `progress` step.
    Progress {
        /// Interrupt the run.
        cancel => Cancel,
    }
}

step_answer! {
    /// An answer to the `delete` step.
    Delete {
        /// Start a destroy run. Needs `deletionPolicy: destroy`.
        destroy => Destroy,
        /// Delete the state only if it is empty. Refused under `deletionPolicy: retain`.
        safe_delete => SafeDelete,
        /// Delete the state whatever it holds. Needs `deletionPolicy: force`.
        force_delete => ForceDelete,
        /// Remove the finalizer, so that the object is deleted and its state stays.
        release => Release,
    }
}

step_answer! {
    /// An answer to the `retry` step.
    Retry {
        /// Start the run again at once.
        now => Retry,
    }
}

step_answer! {
    /// An answer to the `start` step.
    Start {
        /// Start the wanted run.
        now => Start,
        /// Drop this request for a run. The step is not asked about it again.
        skip => Skip,
    }
}

step_answer! {
    /// An answer to the `idle` step. Here `wait` only says when to ask again, and stops nothing.
    Idle {
        /// Warn, and delete the object an hour later. Needs `spec.allowExpiry`.
        expire => Expire,
        /// Let no other policy run or expire the object, which stays ready.
        skip => Skip,
    }
}

impl Idle {
    /// Ask for one run for this occasion, such as a date. The same `slot` gets no second run.
    pub fn run(r#type: RunType, slot: impl ToString) -> Self {
        Self(Answer {
            r#type: Some(r#type),
            slot: Some(slot.to_string()),
            ..Answer::new(Action::Run)
        })
    }

    /// Warn, and delete the object this long afterwards. Needs `spec.allowExpiry`.
    pub fn expire_after(warning: impl Into<Duration>) -> Self {
        Self(Answer::new(Action::Expire).after(warning))
    }
}

impl Reattach {
    /// Track this run, which must be one of `input.runs.newer`.
    pub fn attach(run: &Run) -> Self {
        Self(Answer {
            run: Some(run.id.clone()),
            ..Answer::new(Action::Attach)
        })
    }
}

impl Retry {
    /// Start the run again, this long after it ended.
    pub fn after(delay: impl Into<Duration>) -> Self {
        Self(Answer::new(Action::Retry).after(delay))
    }
}

impl Start {
    /// Start the wanted run as refresh-only, or without a refresh.
    pub fn with_mode(mode: Mode) -> Self {
        Self(Answer {
            mode: Some(mode),
            ..Answer::new(Action::Start)
        })
    }
}
