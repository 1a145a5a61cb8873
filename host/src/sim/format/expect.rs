//! What a scenario expects, and how that is compared with what happened.

use runwarden_sdk::{Actor, ErrorClass, Mode, Operation, Phase, Trigger};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::findings::{self, ExpectedFindings};
use super::mismatch::{Comparison, Mismatch};
use super::{Either, RunSummary, Span, StateFate, Status, Summary, Word};
use crate::lifecycle::Reason;

/// What must be true. What is left out is not checked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Expect {
    /// How many runs there have been, or each of them, oldest first.
    pub runs: Option<Either<usize, Vec<ExpectedRun>>>,
    /// The most runs that the operator may start in a row, with no success and no event between.
    pub max_attempts: Option<u32>,
    /// Which of the object's conditions is true, or that it is gone.
    pub status: Option<Status>,
    /// That condition's reason.
    pub reason: Option<Word<Reason>>,
    /// Text that its message contains.
    pub message: Option<String>,
    /// The policy whose answer it comes from.
    pub policy: Option<String>,
    /// Whether the state, with its workspace, is still there.
    pub state: Option<StateFate>,
    /// How many resources the state holds, or held when it was deleted.
    pub resources: Option<u64>,
    /// Whether anything other than a run has locked the state.
    pub locked: Option<bool>,
    /// The status of the object's copy.
    pub copy: Option<Status>,
    /// The findings on the plan that was last reviewed: how many, or each of them in any order.
    pub findings: Option<ExpectedFindings>,
}

/// A run, as its executor records it. What is left out is not checked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ExpectedRun {
    /// What it sets out to do.
    pub operation: Option<Word<Operation>>,
    /// How far it has come.
    pub phase: Option<Word<Phase>>,
    /// Who started it.
    pub started_by: Option<Word<Actor>>,
    /// Who cancelled or discarded it.
    pub ended_by: Option<Word<Actor>>,
    /// Why the operator started it.
    pub trigger: Option<Word<Trigger>>,
    /// Whether it stops after planning.
    pub plan_only: Option<bool>,
    /// The planning mode that a policy chose.
    pub mode: Option<Mode>,
    /// The class of its error.
    pub error: Option<Word<ErrorClass>>,
    /// When it was created, from the scenario's beginning.
    pub at: Option<Span>,
    /// When it was created, from the end of the run before it.
    pub after: Option<Span>,
    /// When it ended, from the scenario's beginning.
    pub ended_at: Option<Span>,
}

impl Expect {
    /// The ways in which `actual` differs from this.
    pub fn compare(&self, actual: &Summary) -> Vec<Mismatch> {
        let mut found = Comparison::default();
        let (count, runs) = match &self.runs {
            Some(Either::Short(count)) => (Some(*count), [].as_slice()),
            Some(Either::Long(runs)) => (Some(runs.len()), runs.as_slice()),
            None => (None, [].as_slice()),
        };
        found.equal("runs", count, Some(actual.runs.len()));
        for (index, (expected, actual)) in runs.iter().zip(&actual.runs).enumerate() {
            found.prefix = format!("run {} ", index + 1);
            expected.compare(actual, &mut found);
        }
        found.prefix.clear();
        let attempts = Some(actual.max_attempts);
        found.check("maxAttempts", self.max_attempts, attempts, |a, b| b <= a);
        found.equal("status", self.status, Some(actual.status));
        found.equal("reason", self.reason, actual.reason);
        found.contains(
            "message",
            self.message.as_deref(),
            actual.message.as_deref(),
        );
        found.equal("policy", self.policy.as_ref(), actual.policy.as_ref());
        found.equal("state", self.state, Some(actual.state));
        found.equal("resources", self.resources, Some(actual.resources));
        found.equal("locked", self.locked, Some(actual.locked));
        found.equal("copy", self.copy, actual.copy);
        (found.mismatches).extend(findings::compare(self.findings.as_ref(), &actual.findings));
        found.mismatches
    }
}

impl ExpectedRun {
    fn compare(&self, actual: &RunSummary, found: &mut Comparison) {
        found.equal("operation", self.operation, Some(Word(actual.operation)));
        found.equal("phase", self.phase, Some(Word(actual.phase)));
        found.equal("startedBy", self.started_by, Some(Word(actual.started_by)));
        found.equal("endedBy", self.ended_by, actual.ended_by.map(Word));
        found.equal("trigger", self.trigger, actual.trigger.map(Word));
        found.equal("planOnly", self.plan_only, Some(actual.plan_only));
        found.equal("mode", self.mode, actual.mode);
        found.equal("error", self.error, actual.error.map(Word));
        found.within("at", self.at, Some(actual.at));
        found.within("after", self.after, actual.after);
        found.within("endedAt", self.ended_at, actual.ended_at);
    }
}
