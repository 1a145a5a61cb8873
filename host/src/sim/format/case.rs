//! A case: facts in, one answer expected.

use std::fmt;
use std::path::PathBuf;

use runwarden_sdk::{Action, Answer, Mode, RunType, Step};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::findings::{self, ExpectedFindings};
use super::mismatch::Comparison;
use super::{Either, Facts, Link, Mismatch, Name, Span, Word};
use crate::lifecycle::{Findings, Verdict};

/// One question to the policies.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Case {
    /// The test's name.
    pub name: Name,
    /// The settings of the policy under test, in place of the file's.
    pub settings: Option<Value>,
    /// The policies that are bound, in place of the file's.
    pub chain: Option<Vec<Either<String, Link>>>,
    /// The step that is asked.
    pub step: Word<Step>,
    /// The facts that differ from that step's defaults.
    #[serde(default)]
    pub given: Facts,
    /// At `review`, a file that `terraform show -json` has printed, as a path from the test file.
    pub plan_file: Option<PathBuf>,
    /// The action, or more of the answer. When every policy passes, the answer is `pass`.
    pub expect: Either<Action, ExpectedAnswer>,
}

/// An answer. What is left out is not checked.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ExpectedAnswer {
    /// Its action.
    pub action: Action,
    /// Its delay.
    pub after: Option<Span>,
    /// Text that its reason contains.
    pub reason: Option<String>,
    /// The run that it attaches.
    pub run: Option<String>,
    /// The planning mode of the run that it starts.
    pub mode: Option<Mode>,
    /// The type of run that it asks for.
    pub r#type: Option<RunType>,
    /// The slot that the run is for.
    pub slot: Option<String>,
    /// How many findings all the policies have, or each of them in any order.
    pub findings: Option<ExpectedFindings>,
    /// How many findings were cut.
    pub omitted_findings: Option<u64>,
    /// The policy whose answer counts.
    pub policy: Option<String>,
    /// The guard's verdict on it.
    pub guard: Option<Guard>,
}

/// The guard's verdict on an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Guard {
    /// The answer is carried out.
    Allowed,
    /// The answer is carried out later.
    Deferred,
    /// The answer would break a guarantee.
    Refused,
}

impl ExpectedAnswer {
    /// How `policy`'s answer, the guard's verdict on it and the findings differ from this.
    pub fn compare(
        &self,
        policy: &str,
        answer: &Answer,
        verdict: &Verdict,
        all: &Findings,
    ) -> Vec<Mismatch> {
        let mut found = Comparison::default();
        found.equal("action", Some(self.action), Some(answer.action));
        found.within("after", self.after, Some(answer.after.unwrap_or_default()));
        found.contains("reason", self.reason.as_deref(), answer.reason.as_deref());
        found.equal("run", self.run.as_ref(), answer.run.as_ref());
        found.equal("mode", self.mode, answer.mode);
        found.equal("type", self.r#type, Some(answer.r#type.unwrap_or_default()));
        found.equal("slot", self.slot.as_ref(), answer.slot.as_ref());
        (found.mismatches).extend(findings::compare(self.findings.as_ref(), all));
        found.equal("omittedFindings", self.omitted_findings, Some(all.omitted));
        found.equal("policy", self.policy.as_deref(), Some(policy));
        found.equal("guard", self.guard, Some(verdict.into()));
        found.mismatches
    }
}

impl From<Action> for ExpectedAnswer {
    fn from(action: Action) -> Self {
        Self {
            action,
            after: None,
            reason: None,
            run: None,
            mode: None,
            r#type: None,
            slot: None,
            findings: None,
            omitted_findings: None,
            policy: None,
            guard: None,
        }
    }
}

impl From<&Verdict> for Guard {
    fn from(verdict: &Verdict) -> Self {
        match verdict {
            Verdict::Allowed => Self::Allowed,
            Verdict::Deferred(_) => Self::Deferred,
            Verdict::Refused(_) => Self::Refused,
        }
    }
}

impl fmt::Display for Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
