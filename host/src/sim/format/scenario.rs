//! A scenario: an object, how its runs turn out, what happens to it, and how that must end.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use runwarden_sdk::testing::resource_type;
use runwarden_sdk::time::{Duration, hours};
use runwarden_sdk::{ApplyMethod, Change, ChangeAction, DeletionPolicy, Engine, ErrorClass, Kind};
use runwarden_sdk::{Configuration, Report, Values};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

use super::facts::{self, NAMESPACE_NAME};
use super::{Either, Event, Expect, Link, Moment, Name, Word};
use super::{NewCommit, Others};
use crate::files::word::parsed;
use crate::lifecycle::annotations::POLICIES;

/// The most time that a scenario may cover: each minute of it can be a question to a policy.
const MAX_SPAN: Duration = hours(24 * 400);
/// The most resources that a scenario may speak of: a destroy's plan lists each.
const MAX_RESOURCES: u64 = 100_000;

/// One object's life on the simulator's clock.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    /// The test's name.
    pub name: Name,
    /// The settings of the policy under test, in place of the file's.
    pub settings: Option<Value>,
    /// The policies that are bound, in place of the file's.
    pub chain: Option<Vec<Either<String, Link>>>,
    /// The object and its state at the start.
    #[serde(default)]
    pub given: Given,
    /// How runs turn out, in the order that they are created, by anyone. Later ones succeed.
    #[serde(default)]
    pub outcomes: Vec<Outcome>,
    /// What happens, in order. The operator reacts to each event before the next.
    #[serde(default)]
    pub timeline: Vec<Event>,
    /// How long the clock runs on after the last event. By default, 24h.
    pub settle: Option<Duration>,
    /// What must be true at the end.
    #[serde(default)]
    pub expect: Expect,
    /// Misbehaviour of a policy that does not fail this scenario. By default, any fails it.
    #[serde(default)]
    pub allow: Vec<Misbehaviour>,
}

/// The object and its state at first.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Given {
    /// By default, Workspace. A Stack's first run starts by itself.
    pub kind: Option<Word<Kind>>,
    /// By default, terraform for a Workspace and opentofu for a Stack.
    pub engine: Option<Word<Engine>>,
    /// By default, `default`.
    pub namespace: Option<String>,
    /// By default, `example`.
    pub name: Option<String>,
    /// The object's labels.
    pub labels: BTreeMap<String, String>,
    /// Its annotations.
    pub annotations: BTreeMap<String, String>,
    /// Its namespace's labels.
    pub namespace_labels: BTreeMap<String, String>,
    /// By default, destroy.
    pub deletion_policy: Option<Word<DeletionPolicy>>,
    /// By default, auto.
    pub apply_method: Option<Word<ApplyMethod>>,
    /// Its `spec.allowExpiry`. By default, false.
    pub allow_expiry: Option<bool>,
    /// How many resources the state holds. By default, 3 for a Workspace and none for a Stack.
    pub resources: Option<u64>,
    /// How long after its last run a Stack is checked for drift. By default, never.
    pub drift_interval: Option<Duration>,
    /// Names of the objects that depend on it.
    pub dependents: Vec<String>,
    /// The objects that it depends on, and whether each is ready.
    pub dependencies: BTreeMap<String, bool>,
    /// The commit that each of those has applied. By default, none.
    pub applied_commits: BTreeMap<String, String>,
    /// The commit that its code is at. By default, it has no repository.
    pub commit: Option<Either<String, NewCommit>>,
    /// What the other objects are doing. By default, nothing.
    pub fleet: Option<Others>,
    /// When the scenario begins. By default, 2027-01-04T12:00:00Z, a Monday.
    pub now: Option<Moment>,
}

/// How a run turns out. With no keys, it succeeds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Outcome {
    /// It fails with an error of this class.
    pub fail: Option<Word<ErrorClass>>,
    /// It fails with this text. Without `fail`, the class is read from it as the operator would.
    pub error: Option<String>,
    /// When it fails. By default, while applying.
    pub during: Option<Stage>,
    /// It stays at this stage until it is cancelled.
    pub hang: Option<Stage>,
    /// Its process is killed at this stage. While applying, that leaves the state suspect.
    pub kill: Option<Stage>,
    /// It disappears from HCP or the cluster at this stage.
    pub vanish: Option<Stage>,
    /// What its plan changes. By default an apply creates what is missing, or updates one resource.
    pub plan: Option<Vec<PlannedChange>>,
    /// Its plan's modules, providers and provisioners. By default, none.
    #[serde(deserialize_with = "facts::configuration")]
    pub configuration: Option<Configuration>,
    /// What tools say about its plan, by the report's name. By default, nothing.
    #[serde(deserialize_with = "facts::reports")]
    pub reports: Option<BTreeMap<String, Report>>,
    /// How many resources the state holds after its apply, however that ends.
    pub leave: Option<u64>,
    /// How long its apply takes. By default, 30s.
    pub take: Option<Duration>,
    /// How long a Stack's approved plan waits for a Job. By default, not at all.
    pub queue: Option<Duration>,
    /// How many runs have this outcome: a number, or `always`. By default, one.
    pub times: Option<Times>,
}

/// How a run ends, of the ways that an [`Outcome`] has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// With an error.
    Fails,
    /// Not by itself.
    Hangs,
    /// With its process killed.
    Killed,
    /// With no trace.
    Vanishes,
}

/// A part of a run's work.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    /// Waiting for a worker.
    Queued,
    /// Planning.
    Planning,
    /// Applying.
    Applying,
}

/// What a plan does to one resource.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PlannedChange {
    /// What happens to it.
    pub action: Word<ChangeAction>,
    /// Its address.
    pub address: String,
    /// Its type. By default, read from the address.
    pub r#type: Option<String>,
    /// The attributes that change. By default, unknown.
    pub attributes: Option<Vec<String>>,
    /// Its attributes before the change. By default, none.
    pub before: Option<Map<String, Value>>,
    /// Its attributes after the change. By default, none.
    pub after: Option<Map<String, Value>>,
}

/// How many runs an outcome is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Times {
    /// This many.
    Count(u32),
    /// All that are left.
    Always,
}

/// Something that a correct policy never causes.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Misbehaviour {
    /// A policy traps, runs out of a limit or answers nonsense.
    Faults,
    /// The guard refuses a policy's answer.
    Refusals,
}

impl Scenario {
    /// How long the clock runs on after the last event.
    pub fn settle(&self) -> Duration {
        self.settle.unwrap_or(hours(24))
    }

    /// Finds the mistakes that no single key shows.
    pub(in crate::sim) fn check(&self) -> Result<(), String> {
        let expects = |event: &Event| matches!(event, Event::Expect(_));
        if self.expect == Expect::default() && !self.timeline.iter().any(expects) {
            return Err("this scenario checks nothing; add `expect`".into());
        }
        let is_stack = self.given.kind == Some(Word(Kind::Stack));
        if !is_stack && self.given.drift_interval.is_some() {
            return Err("`driftInterval` needs `kind: Stack`; HCP checks a Workspace".into());
        }
        if !is_stack && self.outcomes.iter().any(|outcome| outcome.queue.is_some()) {
            return Err(
                "`queue` needs `kind: Stack`; HCP shows an approved run as applying".into(),
            );
        }
        let (mut span, mut most) = (self.settle(), self.given.resources);
        for event in &self.timeline {
            match event {
                Event::Wait(time) => span = span + *time,
                Event::Resources(count) => most = most.max(Some(*count)),
                Event::Edit(edit) if edit.annotations.contains_key(POLICIES) => {
                    return Err(format!(
                        "an edit of {POLICIES} binds nothing here; list the policies in `chain`, \
                         and take one away with `remove-policy`"
                    ));
                }
                _ => {}
            }
        }
        for (index, outcome) in self.outcomes.iter().enumerate() {
            let is_last = index + 1 == self.outcomes.len();
            let checked = outcome.check(is_last);
            checked.map_err(|why| format!("outcome {} of this scenario {why}", index + 1))?;
            most = most.max(outcome.leave);
        }
        if span > MAX_SPAN {
            Err("this scenario covers more than the limit of 400 days".into())
        } else if most > Some(MAX_RESOURCES) {
            Err(format!("a scenario has at most {MAX_RESOURCES} resources"))
        } else {
            Ok(())
        }
    }
}

impl Given {
    /// Its namespace's labels, with the one that Kubernetes gives every namespace.
    pub fn all_namespace_labels(&self) -> BTreeMap<String, String> {
        let mut labels = self.namespace_labels.clone();
        match &self.namespace {
            Some(name) => drop(labels.insert(NAMESPACE_NAME.into(), name.clone())),
            None => {
                _ = labels
                    .entry(NAMESPACE_NAME.into())
                    .or_insert("default".into())
            }
        }
        labels
    }
}

impl Outcome {
    /// Where and how the run goes wrong, if it does.
    pub fn ending(&self) -> Option<(Stage, Ending)> {
        self.endings().next()
    }

    fn endings(&self) -> impl Iterator<Item = (Stage, Ending)> {
        let fails = self.fail.is_some() || self.error.is_some();
        let all = [
            (fails.then(|| self.during.unwrap_or(Stage::Applying))).zip(Some(Ending::Fails)),
            self.hang.zip(Some(Ending::Hangs)),
            self.kill.zip(Some(Ending::Killed)),
            self.vanish.zip(Some(Ending::Vanishes)),
        ];
        all.into_iter().flatten()
    }

    fn check(&self, is_last: bool) -> Result<(), &'static str> {
        if self.endings().count() > 1 {
            Err("ends in two ways; keep one of `fail`, `hang`, `kill` and `vanish`")
        } else if self.during.is_some() && self.fail.is_none() && self.error.is_none() {
            Err("has `during`, which needs `fail` or `error`")
        } else if self.times == Some(Times::Always) && !is_last {
            Err("has `times: always`, so those after it are never used")
        } else {
            Ok(())
        }
    }
}

impl From<&PlannedChange> for Change {
    fn from(planned: &PlannedChange) -> Self {
        let r#type = planned.r#type.clone();
        let r#type = r#type.unwrap_or_else(|| resource_type(&planned.address));
        let mut change = Self::new(planned.action.0, &planned.address, r#type);
        change.attributes.clone_from(&planned.attributes);
        [change.before, change.after] = [&planned.before, &planned.after]
            .map(|side| side.clone().map(|it| Values::new(&it.into())));
        change
    }
}

impl Serialize for Times {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Count(count) => count.serialize(serializer),
            Self::Always => "always".serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Times {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        const EXPECTED: &str = "a number from 1, or `always`";
        parsed(deserializer, EXPECTED, |typed| match typed.parse() {
            Ok(count @ 1..) => Ok(Self::Count(count)),
            _ if typed == "always" => Ok(Self::Always),
            _ => Err(format!("expected {EXPECTED}, found `{typed}`")),
        })
    }
}

impl JsonSchema for Times {
    fn schema_name() -> Cow<'static, str> {
        "Times".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [{"type": "integer", "minimum": 1}, {"const": "always"}]})
    }
}

impl fmt::Display for Misbehaviour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
