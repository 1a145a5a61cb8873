//! The test file: cases and scenarios, as users write them. Every key is a contract for ever.

mod case;
mod event;
mod expect;
mod facts;
mod scenario;
mod spelling;
pub mod write;

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_saphyr::Spanned;

pub use self::case::{Case, ExpectedAnswer, Guard};
pub use self::event::{Condition, Edit, Event, Fault, Holder, NewRun, RunType};
pub use self::expect::{Expect, ExpectedRun, Mismatch, StateFate, Status};
pub use self::facts::{Facts, Question};
pub use self::scenario::{Ending, Given, Outcome, PlannedChange, Scenario, Stage, Times, Trouble};
pub use self::spelling::{Either, Moment, Span};
pub use crate::files::word::Word;
use crate::files::yaml;
use crate::policy::Mode;

/// How `chain` names the policy under test.
pub const SELF: &str = "self";

/// The label in which Kubernetes keeps each namespace's name.
const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

/// One YAML document of tests.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(title = "Runwarden policy tests")]
pub struct TestFile {
    /// The policy under test when the command line names none: `builtin:NAME`, or a path from
    /// this file. By default, the project that the file is in.
    pub policy: Option<String>,
    /// Its settings, in place of those in its policy.yaml.
    pub settings: Option<Value>,
    /// Every policy that is bound, in the order that breaks ties. `self` is the one under test.
    pub chain: Option<Vec<Either<String, Link>>>,
    /// Not read: a place for YAML anchors.
    pub shared: Value,
    /// Tests of one answer.
    pub cases: Vec<Case>,
    /// Tests of a whole lifecycle.
    pub scenarios: Vec<Scenario>,
}

/// A policy in a chain.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Link {
    /// `self`, `builtin:NAME`, or a path from this file to a project, module or manifest.
    pub policy: String,
    /// Its settings, in place of its own.
    pub settings: Option<Value>,
    /// Whether its answers count.
    pub mode: Option<Mode>,
}

/// A test's name, and the line that it is on.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(from = "Spanned<String>", into = "String")]
#[schemars(with = "String", inline)]
pub struct Name {
    /// The name.
    pub text: String,
    /// Counted from 1.
    pub line: u64,
}

impl TestFile {
    /// Reads every document of a file. `file` is only for messages.
    pub fn parse(file: impl fmt::Display, bytes: &[u8]) -> Result<Vec<Self>, yaml::Error> {
        let documents: Vec<Self> = yaml::documents(&file, bytes)?;
        for scenario in documents.iter().flat_map(|document| &document.scenarios) {
            scenario.check().map_err(|why| yaml::Error {
                position: Some((scenario.name.line, 1)),
                ..yaml::Error::new(&file, why)
            })?;
        }
        Ok(documents)
    }
}

impl From<String> for Link {
    fn from(policy: String) -> Self {
        Self {
            policy,
            settings: None,
            mode: None,
        }
    }
}

impl From<Spanned<String>> for Name {
    fn from(name: Spanned<String>) -> Self {
        Self {
            line: name.referenced.line(),
            text: name.value,
        }
    }
}

impl From<Name> for String {
    fn from(name: Name) -> Self {
        name.text
    }
}
