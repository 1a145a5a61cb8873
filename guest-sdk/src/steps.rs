//! One answer type for each step, which can only be made with that step's actions.

use crate::time::Duration;
use crate::{Action, Answer, Mode, Run};

/// Declares a step's answer type: the three common actions, and those of its own that take nothing.
macro_rules! step_answer {
    ($(#[$doc:meta])* $name:ident { $($(#[$meta:meta])* $method:ident => $action:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[must_use]
        pub struct $name(Answer);

        impl $name {
            /// No opinion: leave it to the other policies, and then to `standard`.
            pub fn pass() -> Self {
                Self(Answer::new(Action::Pass))
            }

            /// Not yet: ask again after this long, one second at least.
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

            /// Says why, in words for whoever reads the object's status.
            pub fn because(self, reason: impl Into<String>) -> Self {
                Self(self.0.because(reason))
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
        /// Follow none of the newer runs. This is not remembered: the step is asked again.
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
        /// Turn the plan down.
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
        /// Have a destroy run. Needs `deletionPolicy: destroy`.
        destroy => Destroy,
        /// Delete the state if the backend finds it empty. Refused under `deletionPolicy: retain`.
        safe_delete => SafeDelete,
        /// Delete the state whatever it holds. Needs `deletionPolicy: force`.
        force_delete => ForceDelete,
        /// Let the object go and keep the state.
        release => Release,
    }
}

step_answer! {
    /// An answer to the `retry` step.
    Retry {
        /// Have the run again at once.
        now => Retry,
    }
}

step_answer! {
    /// An answer to the `start` step.
    Start {
        /// Start the wanted run.
        now => Start,
        /// Do without the wanted run. That uses the want up.
        skip => Skip,
    }
}

impl Reattach {
    /// Follow this run, which must be one of `input.runs.newer`.
    pub fn attach(run: &Run) -> Self {
        Self(Answer {
            run: Some(run.id.clone()),
            ..Answer::new(Action::Attach)
        })
    }
}

impl Retry {
    /// Have the run again, this long after it ended.
    pub fn after(delay: impl Into<Duration>) -> Self {
        Self(Answer::new(Action::Retry).after(delay))
    }
}

impl Start {
    /// Start the wanted run, and plan it in this way.
    pub fn with_mode(mode: Mode) -> Self {
        Self(Answer {
            mode: Some(mode),
            ..Answer::new(Action::Start)
        })
    }
}
