//! The findings that a case or a scenario expects.

use std::fmt;

use runwarden_sdk::Severity;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Either, Mismatch, flow};
use crate::lifecycle::{Findings, Reported};

/// How many findings there are, counting those that were cut, or each of them in any order.
pub type ExpectedFindings = Either<usize, Vec<ExpectedFinding>>;

/// A finding. What is left out is not checked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ExpectedFinding {
    /// How much it matters.
    pub severity: Option<Severity>,
    /// The address that it is about.
    pub address: Option<String>,
    /// Text that its message contains.
    pub message: Option<String>,
    /// The policy that reported it.
    pub policy: Option<String>,
}

impl ExpectedFinding {
    fn describes(&self, actual: &Reported) -> bool {
        let finding = &actual.finding;
        self.severity.is_none_or(|it| it == finding.severity)
            && (self.address.is_none() || self.address == finding.address)
            && self.message.iter().all(|it| finding.message.contains(it))
            && self.policy.iter().all(|it| *it == actual.policy)
    }
}

impl fmt::Display for ExpectedFinding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&flow::flow(&flow::pruned(self)))
    }
}

/// The ways in which `actual` differs from what is expected.
pub(super) fn compare(expected: Option<&ExpectedFindings>, actual: &Findings) -> Vec<Mismatch> {
    let expected = match expected {
        None => return Vec::new(),
        Some(Either::Long(each)) => each,
        Some(Either::Short(count)) => {
            let total = actual.omitted.saturating_add(actual.list.len() as u64);
            let differs = total != *count as u64;
            return Vec::from_iter(differs.then(|| Mismatch::new("findings", count, total)));
        }
    };
    let mut pairs = vec![None; actual.list.len()];
    let mut mismatches = Vec::new();
    for (index, finding) in expected.iter().enumerate() {
        let mut tried = vec![false; pairs.len()];
        if !pair(index, expected, &actual.list, &mut pairs, &mut tried) {
            mismatches.push(Mismatch::new("finding", finding, "(none)"));
        }
    }
    let unexpected = actual.list.iter().zip(pairs).filter(|(_, it)| it.is_none());
    mismatches.extend(unexpected.map(|(it, _)| Mismatch::new("finding", "(none)", it)));
    mismatches
}

/// Gives an expectation a finding of its own. A loose one makes way for an exact one if it can.
fn pair(
    index: usize,
    expected: &[ExpectedFinding],
    actual: &[Reported],
    pairs: &mut [Option<usize>],
    tried: &mut [bool],
) -> bool {
    (0..actual.len()).any(|place| {
        let is_free = expected[index].describes(&actual[place])
            && !std::mem::replace(&mut tried[place], true)
            && pairs[place].is_none_or(|other| pair(other, expected, actual, pairs, tried));
        if is_free {
            pairs[place] = Some(index);
        }
        is_free
    })
}
