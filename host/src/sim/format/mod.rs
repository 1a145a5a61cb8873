//! The test file: cases and scenarios, as users write them. Later releases keep every key.

mod case;
mod event;
mod expect;
mod facts;
mod findings;
mod fleet;
mod flow;
mod link;
mod mismatch;
mod scenario;
mod spelling;
mod summary;
pub mod write;

use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

pub use self::case::{Case, ExpectedAnswer, Guard};
pub use self::event::{Condition, Edit, Event, Fault, Holder, NewRun, Person, RunType};
pub use self::expect::{Expect, ExpectedRun};
pub use self::facts::{Facts, Question};
pub use self::fleet::{NewCommit, OtherRuns, Others};
pub use self::link::{Link, SELF};
pub use self::mismatch::Mismatch;
pub use self::scenario::{
    Ending, Given, Misbehaviour, Outcome, PlannedChange, Scenario, Stage, Times,
};
pub use self::spelling::{Either, Moment, Name, Span};
pub use self::summary::{RunSummary, StateFate, Status, Summary};
pub use crate::files::word::Word;
use crate::files::yaml;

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
    /// Ignored. Use it to define YAML anchors.
    pub shared: Value,
    /// Tests of one answer.
    pub cases: Vec<Case>,
    /// Tests of a whole lifecycle.
    pub scenarios: Vec<Scenario>,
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
