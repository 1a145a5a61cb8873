//! Reads a Stack's variables and environment.

use std::collections::BTreeMap;

use serde::de::IgnoredAny;
use serde_json::json;

use super::reader::{Reader, Use, Value};
use crate::api::stack::{self, StackSpec, ValueFrom};
use crate::cluster::Holder;
use crate::kinds::stack::error::StepError;
use crate::lifecycle::{Condition, Reason};
use crate::runner::engine::{Variable, without_templates};

/// The variable, and the value that it was made from.
pub async fn variable(
    declared: &stack::Variable,
    reader: &mut Reader<'_>,
) -> Result<(Variable, Value), StepError> {
    let field = format!("The variable {}", declared.name);
    let (value, structured) = match (&declared.value_from, &declared.value) {
        (Some(from), _) => (reader.value(from, Use::Input, &field).await?, false),
        (None, Some(serde_json::Value::String(text))) => (plain(text.clone()), false),
        // JSON is HCL too, once no brace can start a template.
        (None, other) => (plain(without_templates(&json!(other).to_string())), true),
    };
    // Another Stack's output is data, and is never evaluated. With `hcl`, a string may hold JSON.
    let is_data = is_an_output(&declared.value_from);
    let is_json = || serde_json::from_str::<IgnoredAny>(&value.text).is_ok();
    let variable = Variable {
        name: declared.name.clone(),
        value: value.text.clone(),
        hcl: (declared.hcl || structured) && !is_data,
        json: is_data && (value.is_json == Some(true) || (declared.hcl && is_json())),
        sensitive: declared.sensitive || value.salt.is_some(),
    };
    Ok((variable, value))
}

/// The engine's environment. `env` overrides `envFrom`.
pub async fn environment(
    spec: &StackSpec,
    reader: &mut Reader<'_>,
) -> Result<BTreeMap<String, Value>, StepError> {
    let mut env = BTreeMap::new();
    for from in &spec.env_from {
        let secret = from.secret_ref.iter().map(|it| (Holder::Secret, it));
        let config_map = from.config_map_ref.iter().map(|it| (Holder::ConfigMap, it));
        for (holder, stack::NameRef { name }) in secret.chain(config_map) {
            let Some(content) = reader.whole(holder, name, Use::Credentials).await? else {
                let message = format!("envFrom needs the {holder:?} {name}, which does not exist.");
                return Err(Condition::stalled(Reason::VariableMissing, message).into());
            };
            for (key, bytes) in content.data {
                let variable = format!("{}{key}", from.prefix.as_deref().unwrap_or_default());
                let text = String::from_utf8(bytes)
                    .map_err(|_| unusable(&format!("The key {key} of the {holder:?} {name}")))?;
                let mut value = plain(text);
                value.salt.clone_from(&content.salt);
                env.insert(variable, value);
            }
        }
    }
    for variable in &spec.env {
        let (name, field) = (&variable.name, format!("env {}", variable.name));
        let value = match &variable.value_from {
            Some(from) => reader.value(from, purpose(name), &field).await?,
            None => plain(variable.value.clone().unwrap_or_default()),
        };
        env.insert(name.clone(), value);
    }
    match env.iter().find(|(_, value)| value.text.contains('\0')) {
        Some((name, _)) => Err(unusable(&format!("The value of {name}")).into()),
        None => Ok(env),
    }
}

fn unusable(what: &str) -> Condition {
    let message = format!(
        "{what} is not UTF-8 text without NUL, so it cannot be an environment variable. \
         Encode it, or mount it as a file with pod.volumes."
    );
    Condition::stalled(Reason::VariableMissing, message)
}

/// Whether an environment variable is an input of the code, or a credential.
pub fn purpose(env_name: &str) -> Use {
    if env_name.starts_with("TF_VAR_") {
        Use::Input
    } else {
        Use::Credentials
    }
}

fn plain(text: String) -> Value {
    Value {
        text,
        ..Value::default()
    }
}

/// Whether the value is another Stack's output.
pub fn is_an_output(from: &Option<ValueFrom>) -> bool {
    from.as_ref().is_some_and(|it| it.stack_output.is_some())
}
