//! Writes a preview in the shape of Terraform's plan, so that one policy serves every engine.
//!
//! `before` and `after` are a resource's inputs. A preview knows few of its outputs.

use std::collections::BTreeMap;

use runwarden_sdk::{Attribute, Change, ChangeAction, Values};
use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};

use super::urn::is_infrastructure;
use crate::lifecycle::Redactor;
use crate::lifecycle::details::resource_change;

/// The key with which Pulumi marks a special value, and that key's value for a secret.
const SIGNATURE: &str = "4dabf18193072939515e22adb298388d";
const SECRET: &str = "1b47061264138c4ac30d75fd1eb44270";
/// What Pulumi writes in place of a secret that it finds in text.
const FILTERED: &str = "[secret]";
/// What stands for a value that only the update gives.
const UNKNOWN: &str = "04da6b54-80e4-46f7-96ec-b56ff0331ba9";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Event<'a> {
    #[serde(borrow)]
    resource_pre_event: Option<StepEvent<'a>>,
}

#[derive(Deserialize)]
struct StepEvent<'a> {
    #[serde(borrow)]
    metadata: Step<'a>,
}

#[derive(Deserialize)]
struct Step<'a> {
    op: String,
    urn: String,
    r#type: String,
    #[serde(borrow)]
    old: Option<Resource<'a>>,
    #[serde(borrow)]
    new: Option<Resource<'a>>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
struct Resource<'a> {
    custom: bool,
    #[serde(borrow)]
    inputs: Option<&'a RawValue>,
}

/// The plan's JSON. It has `changes` in their order, and then the resources that stay as they are.
pub fn plan_json(
    log: &[u8],
    changes: &[Change],
    secrets: &Redactor,
) -> serde_json::Result<Vec<u8>> {
    let mut steps = BTreeMap::<String, Step>::new();
    for event in serde_json::Deserializer::from_slice(log).into_iter::<Event>() {
        let step = event?.resource_pre_event.map(|event| event.metadata);
        // A replacement takes several steps, and its deletion has no new inputs.
        if let Some(mut step) = step.filter(|step| step.op != "refresh") {
            if let Some(earlier) = steps.get(&step.urn) {
                (step.old, step.new) = (earlier.old.or(step.old), earlier.new.or(step.new));
            }
            steps.insert(step.urn.clone(), step);
        }
    }
    let mut entries = Vec::new();
    for change in changes {
        entries.push(to_raw_value(&entry(
            change.clone(),
            steps.get(&change.address),
        )?)?);
    }
    let mut providers = Map::new();
    for step in steps.values() {
        let custom = step.new.is_some_and(|new| new.custom);
        if let Some(package) = step.r#type.strip_prefix("pulumi:providers:") {
            providers.extend(provider(package, step, secrets)?);
        } else if step.op == "same" && is_infrastructure(&step.r#type, custom) {
            let same = Change::new(ChangeAction::Update, &step.urn, &step.r#type);
            let mut entry = entry(same, Some(step))?;
            entry["change"]["actions"] = json!(["no-op"]);
            entries.push(to_raw_value(&entry)?);
        }
    }
    serde_json::to_vec(&BTreeMap::from([
        ("format_version", to_raw_value("1.2")?),
        ("resource_changes", to_raw_value(&entries)?),
        (
            "configuration",
            to_raw_value(&json!({"provider_config": providers}))?,
        ),
    ]))
}

fn entry(mut change: Change, step: Option<&Step>) -> serde_json::Result<Value> {
    let side = |resource: Option<Resource>| {
        let inputs = resource.map_or(Ok(Attribute::Unknown.into()), inputs);
        inputs.map(|it| Some(Values::new(&it)))
    };
    if change.action != ChangeAction::Create {
        change.before = side(step.and_then(|step| step.old.or(step.new)))?;
    }
    if !matches!(change.action, ChangeAction::Delete | ChangeAction::Forget) {
        change.after = side(step.and_then(|step| step.new))?;
    }
    Ok(resource_change(&change))
}

/// An entry of `provider_config`, unless the provider is being deleted.
fn provider(
    package: &str,
    step: &Step,
    secrets: &Redactor,
) -> serde_json::Result<Option<(String, Value)>> {
    let Some(new) = step.new else {
        return Ok(None);
    };
    let mut declared = json!({"name": package});
    if let Some(version) = inputs(new)?["version"].as_str() {
        declared["version_constraint"] = version.into();
    }
    // Pulumi names a default provider `default`, or `default_1_2_3` after its version.
    let urn = secrets.address(&step.urn);
    let name = urn.rsplit("::").next().unwrap_or_default();
    if name != "default" && !name.starts_with("default_") {
        declared["alias"] = name.into();
    }
    Ok(Some((format!("{package}.{name}"), declared)))
}

fn inputs(resource: Resource) -> serde_json::Result<Value> {
    let mut inputs = serde_json::from_str(resource.inputs.map_or("{}", RawValue::get))?;
    put_markers(&mut inputs);
    Ok(inputs)
}

fn put_markers(value: &mut Value) {
    match value {
        _ if value[SIGNATURE] == SECRET => *value = Attribute::Sensitive.into(),
        Value::String(text) if text.contains(FILTERED) => *value = Attribute::Sensitive.into(),
        Value::String(text) if text == UNKNOWN => *value = Attribute::Unknown.into(),
        Value::Array(items) => items.iter_mut().for_each(put_markers),
        Value::Object(members) => {
            // These are Pulumi's own, and one of them is the code of a dynamic provider.
            members.retain(|name, _| !name.starts_with("__"));
            members.values_mut().for_each(put_markers);
        }
        _ => {}
    }
}
