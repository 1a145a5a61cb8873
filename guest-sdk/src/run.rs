//! Facts about runs.

use crate::time::{Duration, Timestamp, seconds};
use crate::{Failures, Lazy};

facts! {
    /// An object's current runs.
    pub struct Runs {
        /// The run that the object's status follows.
        pub tracked: Option<Run>,
        /// The first unfinished run in the queue, whoever started it. `review` and `progress` are
        /// about this run.
        pub head: Option<Run>,
        /// Up to 20 runs that were created after the tracked one, oldest first.
        pub newer: Vec<Run>,
        /// How many runs the operator has started for this operation and these inputs.
        /// Success, new inputs or a person's request resets it.
        pub attempts: u32,
        /// How many of those attempts failed, by class. It is reset whenever `attempts` is.
        #[serde(skip_serializing_if = "Lazy::is_left_out")]
        pub failures: Lazy<Failures>,
        /// The last 20 runs, oldest first, ending with the tracked one. Each error is cut down to
        /// the one diagnostic that decided its class.
        #[serde(skip_serializing_if = "Lazy::is_left_out")]
        pub history: Lazy<Vec<Run>>,
    }

    /// One plan and, once it is confirmed, its apply.
    pub struct Run {
        /// Its id in HCP, or the name of its `Run` object.
        pub id: String,
        /// Whether it applies, destroys or refreshes.
        pub operation: Operation,
        /// How far it has come.
        pub phase: Phase,
        /// Seconds since it entered that phase.
        pub phase_seconds: Option<u64>,
        /// When it was created.
        pub created_at: Option<Timestamp>,
        /// Who started it.
        pub started_by: Actor,
        /// Who cancelled or discarded it; `null` if nobody did.
        pub ended_by: Option<Actor>,
        /// Why the operator started it; `null` for anyone else's run.
        pub trigger: Option<Trigger>,
        /// Whether it stops after planning and can never be applied.
        pub plan_only: bool,
        /// The addresses that it is limited to; empty when it covers everything.
        pub targets: Vec<String>,
        /// The digest of the inputs that it was made from.
        pub input_digest: Option<String>,
        /// The commit that it was planned from; `null` when that is not known.
        pub commit: Option<Commit>,
        /// Why it failed.
        pub error: Option<RunError>,
    }

    /// A version of the code in a repository.
    pub struct Commit {
        /// Its hash. For a Flux source that is not git, the digest in its revision.
        pub id: String,
        /// For a Stack, the email address of its author, which nothing verifies. For a Workspace, the
        /// user name that the VCS provider gave HCP. `null` when that is not known.
        pub author: Option<String>,
    }

    /// Why a run failed.
    pub struct RunError {
        /// The error's class. If there are several errors, it is the class that is slowest to
        /// clear.
        pub class: ErrorClass,
        /// The provider's own code for that error, such as `ThrottlingException`; `null` when it
        /// gives none.
        pub code: Option<String>,
        /// The longest time that any of the errors asks to wait before trying again.
        pub retry_after_seconds: Option<u64>,
        /// All the errors, unwrapped and with known secret values removed; `null` when they cannot be read.
        pub text: Option<String>,
        /// Each error in `text`. Warnings are left out.
        pub diagnostics: Vec<Diagnostic>,
        /// Whether an error, or part of one, is left out because of the size limit.
        pub truncated: bool,
    }

    /// One of a run's errors.
    pub struct Diagnostic {
        /// Its class, judged from its summary and detail.
        pub class: ErrorClass,
        /// Whether its class is `auth` because a permission is missing. False if credentials are
        /// missing or expired.
        pub forbidden: bool,
        /// What went wrong. Many providers put their whole message here.
        pub summary: String,
        /// The rest of the message, which may be empty.
        pub detail: String,
        /// The address or URN of the resource that it is about.
        pub address: Option<String>,
    }
}

words! {
    /// What a run does.
    Operation {
        /// Make the infrastructure match its configuration.
        Apply = "apply",
        /// Remove the infrastructure.
        Destroy = "destroy",
        /// Make the state match the infrastructure.
        Refresh = "refresh",
    }
}

words! {
    /// How far a run has come.
    Phase {
        /// Waiting for its turn, a lock or a worker.
        Queued = "queued",
        /// Planning, or being checked after planning.
        Planning = "planning",
        /// Planned, and waiting to be approved or discarded.
        AwaitingConfirmation = "awaiting-confirmation",
        /// Stopped by one of HCP's own checks. Only a person can override the check, in HCP.
        AwaitingOverride = "awaiting-override",
        /// Changing the infrastructure.
        Applying = "applying",
        /// Applied, or found nothing to change.
        Succeeded = "succeeded",
        /// Ended by an error. It may have changed part of the infrastructure.
        Failed = "failed",
        /// Interrupted on purpose.
        Cancelled = "cancelled",
        /// Its plan was rejected.
        Discarded = "discarded",
        /// Its plan was dropped in favour of a newer one.
        Superseded = "superseded",
        /// It disappeared without a result, for example because its Pod was killed.
        Vanished = "vanished",
    }
}

words! {
    /// Who did something to a run.
    Actor {
        /// Runwarden.
        Operator = "operator",
        /// A person, or a script with a person's rights.
        Person = "person",
        /// HCP itself, as on a VCS push or a run trigger.
        Backend = "backend",
    }
}

words! {
    /// Why a run is wanted.
    Trigger {
        /// A person asked for it.
        Requested = "requested",
        /// The source or a variable changed.
        InputsChanged = "inputs-changed",
        /// A drift check is due, or has found drift.
        Drift = "drift",
        /// A policy answered `retry`.
        Retry = "retry",
        /// A policy answered `destroy`.
        Destroy = "destroy",
        /// A policy answered `run` at the `idle` step.
        Scheduled = "scheduled",
    }
}

words! {
    /// The category of the error that ended a run.
    ErrorClass {
        /// An API asked the caller to slow down.
        Throttled = "throttled",
        /// A connection failed, or a service was unavailable.
        Network = "network",
        /// Something took too long.
        Timeout = "timeout",
        /// Credentials were missing or expired, or lacked a permission.
        Auth = "auth",
        /// A quota or capacity was used up.
        Quota = "quota",
        /// The state's lock was held by someone else.
        Locked = "locked",
        /// A resource already exists, is in use or is busy with another operation, or the plan is stale.
        Conflict = "conflict",
        /// The code or its variables are wrong, or a resource must be imported.
        Configuration = "configuration",
        /// A check, a cloud's policy or a protection on a resource refused the change.
        Denied = "denied",
        /// The run's process was killed or evicted.
        Interrupted = "interrupted",
        /// A destroy completed, but the state still holds resources.
        Leftovers = "leftovers",
        /// A newly created resource, such as a role, is not yet visible everywhere.
        EventualConsistency = "eventual-consistency",
    }
}

impl Run {
    /// Whether the operator started it.
    pub fn is_ours(&self) -> bool {
        self.started_by == Actor::Operator
    }

    /// Whether it would remove everything: a destroy that is neither plan-only nor targeted.
    pub fn is_full_destroy(&self) -> bool {
        self.operation == Operation::Destroy && !self.plan_only && self.targets.is_empty()
    }

    /// The class under which it counts as a failure, if it failed or vanished.
    pub fn failure(&self) -> Option<ErrorClass> {
        self.phase.failure(self.error.as_ref())
    }

    /// How long it has been in its phase.
    pub fn time_in_phase(&self) -> Option<Duration> {
        self.phase_seconds.map(seconds)
    }
}

impl Commit {
    /// The commit with this hash.
    pub fn new(id: impl Into<String>, author: Option<String>) -> Self {
        let id = id.into();
        Self { id, author }
    }
}

impl RunError {
    /// How long the provider asks to wait before trying again.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after_seconds.map(seconds)
    }

    /// Whether a permission was missing. New credentials for the same identity cannot fix that.
    pub fn is_forbidden(&self) -> bool {
        self.class == ErrorClass::Auth && self.diagnostics.iter().any(|it| it.forbidden)
    }
}

impl Phase {
    /// Whether the run has ended. False for an unknown phase.
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Succeeded | Self::Superseded) || self.is_unsuccessful()
    }

    /// Whether the run failed, was cancelled or discarded, or vanished. False for a superseded run.
    pub fn is_unsuccessful(self) -> bool {
        matches!(
            self,
            Self::Failed | Self::Cancelled | Self::Discarded | Self::Vanished
        )
    }

    /// The class under which a run in this phase counts as a failure. One that vanished was
    /// `interrupted`, and one that was cancelled or discarded did not fail.
    pub fn failure(self, error: Option<&RunError>) -> Option<ErrorClass> {
        match self {
            Self::Failed => Some(error.map_or(ErrorClass::Unknown, |error| error.class)),
            Self::Vanished => Some(ErrorClass::Interrupted),
            _ => None,
        }
    }

    /// Whether the engine may be running. True for an unknown phase.
    pub fn is_executing(self) -> bool {
        matches!(self, Self::Planning | Self::Applying | Self::Unknown)
    }
}
