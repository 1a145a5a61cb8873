//! Reads what `pulumi stack export --show-secrets` prints.

use std::collections::BTreeMap;

use runwarden_sdk::PendingOperation;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use super::urn::is_infrastructure;
use crate::lifecycle::digest;
use crate::runner::engine::state::strings;
use crate::runner::engine::{Output, State};

/// The key with which Pulumi marks a special value, and that key's value for a secret.
const SIGNATURE: &str = "4dabf18193072939515e22adb298388d";
const SECRET: &str = "\"1b47061264138c4ac30d75fd1eb44270\"";

/// How deep a secret may lie in a value. serde_json has this limit too, but not for raw values.
const MAX_DEPTH: usize = 128;

/// The state, and a digest that changes whenever its content does.
pub fn parse(json: &[u8]) -> serde_json::Result<(State, String)> {
    let Export { deployment } = serde_json::from_slice(json)?;
    let mut state = State {
        // The stack's key is created with the stack and survives a destroy. Nothing else in the
        // state does.
        lineage: deployment
            .secrets_providers
            .map(|key| digest([key.to_string()])[..16].to_owned()),
        // Each write stamps the state, so an earlier time means that it has been rolled back.
        serial: (deployment.manifest.time)
            .map(|time| time.as_millisecond().try_into().unwrap_or(0)),
        ..State::default()
    };
    for raw in &deployment.resources {
        let resource: Resource = serde_json::from_str(raw.get())?;
        state.resources +=
            u64::from(is_infrastructure(&resource.r#type, resource.custom) && !resource.external);
        for value in resource.inputs.values() {
            reveal(value, &mut state.secrets, 0)?;
        }
        for (name, value) in resource.outputs {
            let (value, sensitive) = reveal(value, &mut state.secrets, 0)?;
            if resource.r#type == "pulumi:pulumi:Stack" && resource.parent.is_empty() {
                state.outputs.insert(name, Output::new(&value, sensitive));
            }
        }
    }
    for raw in &deployment.pending_operations {
        let found: Pending = serde_json::from_str(raw.get())?;
        let mut pending = PendingOperation::default();
        (pending.operation, pending.address) = (found.r#type, found.resource.urn);
        state.pending_operations.push(pending);
    }
    let content = (deployment.resources.iter()).chain(&deployment.pending_operations);
    Ok((state, digest(content.map(|raw| raw.get()))))
}

/// The digest of a state that holds nothing.
pub fn empty_digest() -> String {
    digest::<&str>([])
}

/// The value with each secret in plain text, and whether it had any. Numbers are never parsed, so
/// none is rounded.
fn reveal(
    value: &RawValue,
    secrets: &mut Vec<String>,
    depth: usize,
) -> serde_json::Result<(Box<RawValue>, bool)> {
    if !value.get().contains(SECRET) || value.get().starts_with('"') {
        return Ok((value.to_owned(), false));
    }
    if depth == MAX_DEPTH {
        let why = format!("a secret is nested deeper than {MAX_DEPTH} levels");
        return Err(serde::de::Error::custom(why));
    }
    let depth = depth + 1;
    if value.get().starts_with('[') {
        let items: Vec<&RawValue> = serde_json::from_str(value.get())?;
        let items = items
            .into_iter()
            .map(|item| Ok(reveal(item, secrets, depth)?.0));
        let items: serde_json::Result<Vec<_>> = items.collect();
        return Ok((to_raw_value(&items?)?, true));
    }
    let members: BTreeMap<String, &RawValue> = serde_json::from_str(value.get())?;
    if members.get(SIGNATURE).map(|mark| mark.get()) == Some(SECRET) {
        let Secret { plaintext } = serde_json::from_str(value.get())?;
        let (inner, _) = reveal(serde_json::from_str(&plaintext)?, secrets, depth)?;
        secrets.extend(strings(&serde_json::from_str(inner.get())?));
        return Ok((inner, true));
    }
    let members = members
        .into_iter()
        .map(|(name, member)| Ok((name, reveal(member, secrets, depth)?.0)));
    let members: serde_json::Result<BTreeMap<_, _>> = members.collect();
    Ok((to_raw_value(&members?)?, true))
}

/// `deployment` has no default, so that other JSON is not mistaken for an empty state.
#[derive(Deserialize)]
struct Export<'a> {
    #[serde(borrow)]
    deployment: Deployment<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Deployment<'a> {
    manifest: Manifest,
    secrets_providers: Option<Value>,
    #[serde(borrow)]
    resources: Vec<&'a RawValue>,
    #[serde(borrow)]
    pending_operations: Vec<&'a RawValue>,
}

#[derive(Default, Deserialize)]
struct Manifest {
    time: Option<jiff::Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resource<'a> {
    urn: String,
    r#type: String,
    parent: String,
    custom: bool,
    external: bool,
    #[serde(borrow)]
    inputs: BTreeMap<String, &'a RawValue>,
    #[serde(borrow)]
    outputs: BTreeMap<String, &'a RawValue>,
}

#[derive(Deserialize)]
struct Pending<'a> {
    r#type: String,
    #[serde(borrow)]
    resource: Resource<'a>,
}

#[derive(Deserialize)]
struct Secret {
    plaintext: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_that_is_nested_too_deep_is_refused() {
        let nested = |depth: usize| {
            let secret = format!(r#"{{"{SIGNATURE}":{SECRET},"plaintext":"\"a\""}}"#);
            let value = "[".repeat(depth) + &secret + &"]".repeat(depth);
            let json =
                format!(r#"{{"deployment":{{"resources":[{{"inputs":{{"b":{value}}}}}]}}}}"#);
            parse(json.as_bytes()).map(|(state, _)| state.secrets)
        };
        assert_eq!(nested(MAX_DEPTH - 1).unwrap(), ["a"]);
        let error = nested(5000).unwrap_err().to_string();
        assert!(error.contains("deeper than 128 levels"), "{error}");
    }
}
