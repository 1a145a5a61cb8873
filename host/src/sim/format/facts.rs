//! The partial facts of a case. The SDK's types tolerate what they do not know, so a case is read
//! against their schema instead, and a misspelling is an error with its line.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;

use runwarden_sdk::testing::{given, resource_type};
use runwarden_sdk::time::Duration;
use runwarden_sdk::{ABI, ChangeAction, Configuration, Counts, Input, Report, Step};
use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::de::{self, DeserializeOwned, DeserializeSeed};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value, json};

use super::spelling::Moment;
use crate::files::word::{parsed, unknown};
use crate::lifecycle::annotations::{self, ABANDON, APPROVE};
use crate::lifecycle::redact::Redactor;
use crate::lifecycle::{errors, history_entry};

/// The label in which Kubernetes keeps each namespace's name.
pub(super) const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

/// Keys of an input that a case sets elsewhere, or not at all.
const NOT_FACTS: [&str; 3] = ["abi", "step", "settings"];

/// The facts that follow from others unless a case states them, each with its group.
const DERIVED: [(&str, &str); 3] = [
    ("runs", "history"),
    ("runs", "failures"),
    ("fleet", "cluster"),
];

static FACTS: LazyLock<Schema> = LazyLock::new(|| {
    let mut schema = INPUT.clone();
    if let Some(Value::Object(keys)) = schema.get_mut("properties") {
        keys.retain(|key, _| !NOT_FACTS.contains(&key.as_str()));
    }
    schema
});

static INPUT: LazyLock<Schema> = LazyLock::new(|| {
    let inlined = SchemaSettings::draft07().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = inlined.into_generator().into_root_schema_for::<Input>();
    let close = |schema: &mut Schema| {
        schema.remove("default");
        if schema.get("properties").is_some() {
            schema.insert("additionalProperties".into(), false.into());
        }
    };
    RecursiveTransform(close).transform(&mut schema);
    schema
});

/// The facts that differ from the step's defaults.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Facts(pub Map<String, Value>);

/// The input of `policy eval`: a step, its facts and optional settings, in the format of a case.
#[derive(Clone, Debug, PartialEq)]
pub struct Question(pub Input);

impl Facts {
    /// The fewest facts that give `input`, its settings aside.
    pub fn of(input: &Input) -> Self {
        let facts = |value: Value| {
            let mut facts = value.as_object().cloned().unwrap_or_default();
            // The zones follow from the policy's `policy.yaml` and from `now`.
            facts.retain(|key, _| !NOT_FACTS.contains(&key.as_str()) && key != "zones");
            Self(facts)
        };
        let all = facts(json!(input));
        let mut fewest = facts(difference(&json!(plainest(input.step)), &json!(input)));
        for (group, key) in DERIVED {
            let mut fewer = fewest.clone();
            if let Some(Value::Object(stated)) = fewer.0.get_mut(group) {
                stated.remove(key);
            }
            fewer.0.retain(|name, it| name != group || *it != json!({}));
            if fewer.input(input.step).ok() == fewest.input(input.step).ok() {
                fewest = fewer;
            }
        }
        if fewest.input(input.step).ok() == all.input(input.step).ok() {
            fewest
        } else {
            all
        }
    }

    /// The whole input. Maps are merged key by key; lists and all else are replaced.
    pub fn input(&self, step: Step) -> serde_json::Result<Input> {
        let mut plainest = plainest(step);
        errors::remove_diagnostics(&mut plainest);
        let mut whole = json!(plainest);
        merge(&mut whole, &Value::Object(self.0.clone()));
        let mut input: Input = serde_json::from_value(whole)?;
        let unstated =
            |group: &str, key: &str| self.0.get(group).and_then(|it| it.get(key)).is_none();
        let annotation = |key| annotations::value(&input.object.annotations, key);
        let approval = annotation(APPROVE).map(String::from);
        if unstated("object", "abandoned") {
            input.object.abandoned = annotation(ABANDON) == Some("true");
        }
        if let Some(labels) = &mut input.object.namespace_labels {
            let name = labels.entry(NAMESPACE_NAME.into());
            name.or_insert_with(|| input.object.namespace.clone());
        }
        if let Some(plan) = &mut input.plan {
            if unstated("plan", "approved") {
                let ids = [
                    input.runs.head.as_ref().map(|run| &run.id),
                    Some(&plan.digest),
                ];
                let is_annotated = approval.is_some() && ids.contains(&approval.as_ref());
                plan.count_approvals(is_annotated);
            }
            (plan.changes).sort_by_key(|it| (it.action != ChangeAction::Unknown, it.action));
            for change in &mut plan.changes {
                if change.r#type.is_empty() {
                    change.r#type = resource_type(&change.address);
                }
            }
            if unstated("plan", "counts") {
                plan.counts = Some(Counts::of(&plan.changes, &plan.moves));
            }
        }
        self.read_errors(&mut input);
        if unstated("fleet", "cluster") {
            input.fleet.cluster = Some(input.fleet.namespace.clone());
        }
        let runs = &mut input.runs;
        if unstated("runs", "history") {
            runs.history.extend(runs.tracked.iter().map(history_entry));
        }
        if unstated("runs", "failures") {
            runs.failures = failures(runs).into();
        } else if unstated("runs", "attempts") {
            runs.attempts = runs.attempts.max(runs.failures.total());
        }
        errors::add_diagnostics(&mut input);
        Ok(input)
    }

    /// Derives from an error's text, as the operator would, the facts that the case leaves out.
    fn read_errors(&self, input: &mut Input) {
        let (stated, runs) = (self.0.get("runs").unwrap_or(&Value::Null), &mut input.runs);
        let earlier = stated["history"].as_array().into_iter().flatten();
        let tracked = runs.tracked.iter_mut().zip([&stated["tracked"]]);
        for (run, stated) in tracked.chain(runs.history.iter_mut().zip(earlier)) {
            if let (None, Some(text)) = (
                stated["error"].get("class"),
                stated["error"]["text"].as_str(),
            ) && let Some(error) = run.error.as_mut().filter(|it| it.diagnostics.is_empty())
            {
                let described = errors::describe(text, &Redactor::default());
                (error.class, error.text) = (described.class, described.text);
            }
        }
        errors::add_diagnostics(input);
    }
}

/// A step's defaults, without the facts that are [derived](DERIVED).
fn plainest(step: Step) -> Input {
    let mut input = Input::from(given(step));
    (input.runs.history, input.runs.failures) = Default::default();
    input.fleet.cluster = Some(Default::default());
    input
}

/// Every attempt failed as the tracked run did, if that is the operator's.
fn failures(runs: &runwarden_sdk::Runs) -> runwarden_sdk::Failures {
    let ours = runs.tracked.as_ref().filter(|run| run.is_ours());
    let class = ours.and_then(|run| run.failure());
    class.zip(Some(runs.attempts)).into_iter().collect()
}

fn merge(whole: &mut Value, part: &Value) {
    match (whole, part) {
        (Value::Object(whole), Value::Object(part)) => {
            for (key, value) in part {
                merge(whole.entry(key).or_insert(Value::Null), value);
            }
        }
        (whole, part) => whole.clone_from(part),
    }
}

/// What must be merged into `base` to give `whole`.
fn difference(base: &Value, whole: &Value) -> Value {
    match whole {
        Value::Object(whole) => whole
            .iter()
            .filter(|(key, value)| base[key] != **value)
            .map(|(key, value)| (key.clone(), difference(&base[key], value)))
            .collect(),
        Value::Array(items) => (items.iter().map(|item| difference(&Value::Null, item))).collect(),
        other => other.clone(),
    }
}

impl<'de> Deserialize<'de> for Facts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Shape(FACTS.as_value()).deserialize(deserializer)? {
            Value::Object(facts) => Ok(Self(facts)),
            _ => Ok(Self::default()),
        }
    }
}

impl<'de> Deserialize<'de> for Question {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut typed = Shape(INPUT.as_value()).deserialize(deserializer)?;
        let [abi, step, settings] = NOT_FACTS.map(|key| typed.as_object_mut()?.remove(key));
        if abi.and_then(|abi| abi.as_u64()) > Some(ABI.into()) {
            return Err(de::Error::custom(format!(
                "this release speaks `abi` {ABI}"
            )));
        }
        let step = Step::ALL.iter().find(|it| step == Some(it.as_str().into()));
        let Some(&step) = step else {
            let steps: Vec<_> = Step::ALL.iter().map(|step| step.as_str()).collect();
            let fix = format!("`step` must be one of {}", steps.join(", "));
            return Err(de::Error::custom(fix));
        };
        let facts = Facts(serde_json::from_value(typed).map_err(de::Error::custom)?);
        let mut input = facts.input(step).map_err(de::Error::custom)?;
        input.settings = settings.unwrap_or_default();
        Ok(Self(input))
    }
}

/// Reads what is stated for this key of `plan`, as strictly as in a case.
fn of_plan<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    key: &str,
    deserializer: D,
) -> Result<T, D::Error> {
    let plan = Shape(&INPUT.as_value()["properties"]["plan"]).present();
    let typed = Shape(&plan.0["properties"][key]).deserialize(deserializer)?;
    serde_json::from_value(typed).map_err(de::Error::custom)
}

pub(super) fn configuration<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Configuration>, D::Error> {
    of_plan("configuration", deserializer)
}

pub(super) fn reports<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<BTreeMap<String, Report>>, D::Error> {
    of_plan("reports", deserializer)
}

impl JsonSchema for Facts {
    fn schema_name() -> Cow<'static, str> {
        "Facts".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        FACTS.clone()
    }
}

/// Reads one value as its part of the schema describes it.
#[derive(Clone, Copy)]
struct Shape(&'static Value);

/// Reads one key of a map of this shape.
struct Key(Shape);

impl Shape {
    fn alternatives(self) -> impl Iterator<Item = Self> {
        let lists = [&self.0["anyOf"], &self.0["oneOf"]].map(Value::as_array);
        lists.into_iter().flatten().flatten().map(Self)
    }

    fn is(self, kind: &str) -> bool {
        let kinds = &self.0["type"];
        kinds == kind || (kinds.as_array()).is_some_and(|kinds| kinds.iter().any(|k| k == kind))
    }

    fn is_optional(self) -> bool {
        self.is("null") || self.alternatives().any(|shape| shape.is("null"))
    }

    /// For an optional value, the shape that it has when it is not null.
    fn present(self) -> Self {
        let inner = self.0["anyOf"].get(0).filter(|_| self.is_optional());
        inner.map_or(self, Self)
    }

    fn words(self) -> Vec<&'static str> {
        let words = self.alternatives().map(|word| word.0["const"].as_str());
        words.flatten().collect()
    }

    fn read<'de, D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        let words = self.words();
        if !words.is_empty() {
            parsed(deserializer, "one word", |typed| {
                let known = words.contains(&typed).then(|| typed.into());
                known.ok_or_else(|| unknown("value", typed, words))
            })
        } else if self.0.get("type").is_none() {
            Value::deserialize(deserializer)
        } else if self.is("object") {
            deserializer.deserialize_map(self)
        } else if self.is("array") {
            deserializer.deserialize_seq(self)
        } else if self.is("boolean") {
            bool::deserialize(deserializer).map(Value::from)
        } else if self.0["format"] == "uint32" {
            u32::deserialize(deserializer).map(Value::from)
        } else if self.0["format"] == "int32" {
            i32::deserialize(deserializer).map(Value::from)
        } else if self.is("integer") {
            u64::deserialize(deserializer).map(Value::from)
        } else {
            String::deserialize(deserializer).map(Value::from)
        }
    }
}

impl<'de> DeserializeSeed<'de> for Shape {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        if self.is_optional() {
            deserializer.deserialize_option(self)
        } else {
            self.read(deserializer)
        }
    }
}

impl<'de> de::Visitor<'de> for Shape {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.is("array") { "a list" } else { "a map" })
    }

    fn visit_none<E: de::Error>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        self.present().read(deserializer)
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        let item = || list.next_element_seed(Self(&self.0["items"])).transpose();
        std::iter::from_fn(item).collect()
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut entries = Map::new();
        while let Some(key) = map.next_key_seed(Key(self))? {
            let value = match self.0["properties"].get(&key) {
                Some(shape) if key.ends_with("Seconds") => {
                    json!(map.next_value_seed(Seconds(Self(shape)))?)
                }
                Some(_) if key == "now" => json!(map.next_value::<Moment>()?),
                Some(_) if key == "since" || key.ends_with("At") => {
                    json!(map.next_value::<Option<Moment>>()?)
                }
                Some(shape) => map.next_value_seed(Self(shape))?,
                None => map.next_value_seed(Self(&self.0["additionalProperties"]))?,
            };
            entries.insert(key, value);
        }
        Ok(entries.into())
    }
}

impl<'de> DeserializeSeed<'de> for Key {
    type Value = String;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<String, D::Error> {
        let Some(known) = self.0.0["properties"].as_object() else {
            return String::deserialize(deserializer);
        };
        parsed(deserializer, "a key", |typed| {
            let key = known.contains_key(typed).then(|| typed.to_owned());
            key.ok_or_else(|| unknown("key", typed, known.keys().map(String::as_str)))
        })
    }
}

/// Reads a number of seconds, which may also be written as a duration.
struct Seconds(Shape);

impl<'de> DeserializeSeed<'de> for Seconds {
    type Value = Option<u64>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        match Option::<Count>::deserialize(deserializer)? {
            None if !self.0.is_optional() => Err(de::Error::custom("expected a number of seconds")),
            count => Ok(count.map(|count| count.0)),
        }
    }
}

struct Count(u64);

impl<'de> Deserialize<'de> for Count {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        parsed(deserializer, "a number of seconds", |typed| {
            let duration = |_| typed.parse().map(Duration::as_secs);
            typed.parse().or_else(duration).map(Self)
        })
    }
}
