//! Findings: what a policy has noticed, whatever it answers.

use std::cmp::Reverse;
use std::fmt;

use serde::{Deserialize, Serialize};

/// How many findings an answer keeps.
const MAX_FINDINGS: usize = 50;
/// How many bytes of JSON they may take. This is half of the default limit on an answer.
const MAX_BYTES: usize = 8 * 1024;
/// How many characters of a message, or of an address, are kept.
const MAX_TEXT: usize = 400;
/// The JSON around a finding's texts.
const OVERHEAD: usize = r#"{"severity":"warning","address":"","message":""},"#.len();

/// Something that a policy wants people to see. It decides nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Finding {
    /// How much it matters.
    pub severity: Severity,
    /// The address of the resource that it is about, if it is about one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    /// What was found.
    pub message: String,
}

/// How much a finding matters, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Severity {
    /// Worth knowing.
    Info,
    /// Worth a look before the plan is applied.
    Warning,
    /// Wrong. To stop the plan, the policy must also answer `hold` or `discard`.
    Error,
}

impl Finding {
    /// A finding that is about no resource in particular.
    pub fn new(severity: Severity, message: impl Into<String>) -> Self {
        Self {
            severity,
            address: None,
            message: message.into(),
        }
    }

    /// A finding of the severity `info`.
    pub fn info(message: impl Into<String>) -> Self {
        Self::new(Severity::Info, message)
    }

    /// A finding of the severity `warning`.
    pub fn warning(message: impl Into<String>) -> Self {
        Self::new(Severity::Warning, message)
    }

    /// A finding of the severity `error`.
    pub fn error(message: impl Into<String>) -> Self {
        Self::new(Severity::Error, message)
    }

    /// Sets the address of the resource that it is about.
    #[must_use]
    pub fn at(mut self, address: impl Into<String>) -> Self {
        self.address = Some(address.into());
        self
    }

    /// Cuts its texts to length. Returns the most bytes that it then takes as JSON.
    fn shorten(&mut self) -> usize {
        let mut bytes = OVERHEAD;
        for text in self.address.iter_mut().chain([&mut self.message]) {
            let mut starts = text.char_indices().map(|(start, _)| start);
            if let (Some(end), Some(_)) = (starts.nth(MAX_TEXT - 1), starts.next()) {
                text.replace_range(end.., "…");
            }
            let escaped = |byte| match byte {
                ..b' ' => 6,
                b'"' | b'\\' => 2,
                _ => 1,
            };
            bytes += text.bytes().map(escaped).sum::<usize>();
        }
        bytes
    }
}

/// Keeps as many findings as fit, the most severe first. Returns how many it dropped.
pub(crate) fn trim(findings: &mut Vec<Finding>) -> u64 {
    let count = findings.len();
    // An insertion sort of the few that stay adds far less to a module than `sort_by_key`.
    let mut kept: Vec<Finding> = Vec::new();
    for finding in findings.drain(..) {
        let place = kept.partition_point(|it| Reverse(it.severity) <= Reverse(finding.severity));
        if place < MAX_FINDINGS {
            kept.insert(place, finding);
            kept.truncate(MAX_FINDINGS);
        }
    }
    let mut bytes = 0;
    kept.retain_mut(|finding| {
        bytes += finding.shorten();
        bytes <= MAX_BYTES
    });
    *findings = kept;
    (count - findings.len()) as u64
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Displays as in `warning: aws_s3_bucket.logs: it has no owner`.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.severity)?;
        self.address.iter().try_for_each(|it| write!(f, "{it}: "))?;
        f.write_str(&self.message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Answer, Review};

    #[test]
    fn ten_thousand_findings_are_cut_to_the_worst_and_counted() {
        let warnings = (0..9999).map(|n| Finding::warning("no owner").at(format!("a.n{n}")));
        let review = Review::pass().with_findings(warnings);
        let mut answer = Answer::from(review.with_findings([Finding::error("open")]));

        answer.trim_findings();

        assert_eq!((answer.findings.len(), answer.omitted_findings), (50, 9950));
        assert_eq!(answer.findings[0].to_string(), "error: open");
        assert_eq!(answer.findings[1].to_string(), "warning: a.n0: no owner");
    }

    #[test]
    fn any_text_fits_and_a_second_cut_changes_nothing() {
        for text in ["\u{1}", "\"", "🦀", "a"].map(|it| it.repeat(5000)) {
            let findings = vec![Finding::info(&text).at(&text); 60];
            let mut answer = Answer::from(Review::pass().with_findings(findings));
            answer.trim_findings();
            let once = answer.clone();
            answer.trim_findings();

            assert_eq!(answer, once);
            assert!(answer.findings[0].message.ends_with('…'));
            assert_eq!(answer.findings.len() as u64 + answer.omitted_findings, 60);
            assert!(serde_json::to_vec(&answer.findings).unwrap().len() <= MAX_BYTES + 1);
        }
    }
}
