//! Reads what a plan says about the state after its apply.

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::runner::engine::StateSize;
use crate::runner::engine::state::strings;
use crate::size::Size;
use crate::state::gzip;

#[derive(Default)]
pub struct PlannedState {
    pub size: StateSize,
    /// Each address that a resource has or will have.
    pub addresses: Vec<String>,
    /// The values that it marks as sensitive.
    pub secrets: Vec<String>,
    /// Whether it updates a resource only to mark a value as sensitive.
    pub only_marks: bool,
}

pub fn parse(json: &[u8]) -> serde_json::Result<PlannedState> {
    #[derive(Deserialize)]
    struct Plan<'a> {
        #[serde(borrow)]
        planned_values: Option<&'a RawValue>,
        #[serde(borrow)]
        resource_changes: Option<Vec<&'a RawValue>>,
    }
    let plan: Plan = serde_json::from_slice(json)?;
    let values = plan.planned_values.map_or("", RawValue::get).as_bytes();
    let mut planned = PlannedState {
        size: StateSize {
            plain: Size(values.len()),
            packed: Size(gzip(values).len()),
        },
        ..PlannedState::default()
    };
    for resource in plan.resource_changes.unwrap_or_default() {
        let resource: Value = serde_json::from_str(resource.get())?;
        let addresses = ["address", "previous_address"].map(|name| resource[name].as_str());
        planned
            .addresses
            .extend(addresses.into_iter().flatten().map(str::to_owned));
        let change = &resource["change"];
        planned.only_marks |=
            change["actions"][0] == "update" && change["before"] == change["after"];
        planned
            .secrets
            .extend(marked(&change["after"], &change["after_sensitive"]));
    }
    Ok(planned)
}

/// The strings of a value that a mask of the same shape marks.
fn marked(value: &Value, mask: &Value) -> Vec<String> {
    match mask {
        Value::Bool(true) => strings(value),
        Value::Array(masks) => (masks.iter().enumerate())
            .flat_map(|(index, mask)| marked(&value[index], mask))
            .collect(),
        Value::Object(masks) => masks
            .iter()
            .flat_map(|(name, mask)| marked(&value[name], mask))
            .collect(),
        _ => Vec::new(),
    }
}
