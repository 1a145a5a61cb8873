//! One result of a check.

use std::fmt::Display;

use serde::Serialize;

use crate::lifecycle::errors::printable;

/// One result. Scripts read it as JSON, so keys are only ever added.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// What was checked.
    pub section: Section,
    /// The CRD, Secret, feature or object.
    pub subject: String,
    /// How it went.
    pub verdict: Verdict,
    /// What was found, and what to do about it.
    pub message: String,
}

/// A group of checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Section {
    /// Kubernetes and the CRDs.
    Cluster,
    /// The API tokens that objects name.
    Tokens,
    /// What the server supports.
    Server,
    /// What Runwarden does, or would do, to each object.
    Objects,
}

/// The outcome of a check. The most urgent sorts first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// It will not work until someone acts.
    Fail,
    /// It works, with an effect that a person should know of.
    Warn,
    /// It could not be checked.
    Skip,
    /// Nothing is wrong.
    Pass,
}

impl Section {
    /// A finding in this section. The message may hold text from a server.
    pub(super) fn finds(
        self,
        subject: impl Display,
        verdict: Verdict,
        message: impl Display,
    ) -> Finding {
        Finding {
            section: self,
            subject: subject.to_string(),
            verdict,
            message: printable(&message.to_string(), 2_000),
        }
    }
}
