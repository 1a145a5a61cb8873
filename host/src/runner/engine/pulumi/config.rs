//! Sets a stack's configuration. A secret goes by standard input, never by argument.

use serde_json::{Map, Value, json};

use super::Pulumi;
use crate::files::yaml;
use crate::runner::engine::state::strings;
use crate::runner::engine::{Error, Variable};
use crate::size::Size;

/// Linux allows an argument 128 KiB.
const MAX_ARGUMENT: Size = Size::kib(32);

impl Pulumi {
    pub(super) async fn configure(&self) -> Result<(), Error> {
        let mut texts = Vec::new();
        let mut structures = Map::new();
        for variable in &self.setup.variables {
            let Variable {
                name, sensitive, ..
            } = variable;
            let value = value(variable)?;
            let text = value
                .as_str()
                .map_or_else(|| value.to_string(), str::to_owned);
            if *sensitive {
                self.console.hide(strings(&value));
                self.set("--secret", name, &text).await?;
            } else if value.is_array() || value.is_object() {
                structures.insert(name.clone(), json!({"value": text, "objectValue": {}}));
            } else if text.len() > MAX_ARGUMENT.bytes() || name.contains('=') {
                self.set("--plaintext", name, &text).await?;
            } else {
                texts.push(format!("--plaintext={name}={text}"));
            }
        }
        let structures =
            (!structures.is_empty()).then(|| format!("--json={}", Value::Object(structures)));
        for flags in [texts, Vec::from_iter(structures)] {
            if !flags.is_empty() {
                self.call(&["config", "set-all"])
                    .args(flags)
                    .succeed()
                    .await?;
            }
        }
        Ok(())
    }

    async fn set(&self, secrecy: &str, name: &str, text: &str) -> Result<(), Error> {
        // Pulumi drops one final newline.
        let call = self
            .call(&["config", "set", secrecy, "--", name])
            .input(format!("{text}\n"));
        call.succeed().await.map(drop)
    }
}

fn value(variable: &Variable) -> Result<Value, Error> {
    if !(variable.hcl || variable.json) {
        return Ok(Value::String(variable.value.clone()));
    }
    // The parser's message may quote the value.
    yaml::one(&variable.name, &variable.value).map_err(|_| {
        Error::misconfigured(format!(
            "the value of {} is neither JSON nor YAML",
            variable.name
        ))
    })
}
