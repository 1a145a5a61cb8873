//! Sets a stack's configuration. A secret is passed on standard input, never as an argument.

use serde_json::{Map, Value, json};

use super::cli::Cli;
use crate::files::yaml;
use crate::runner::engine::state::strings;
use crate::runner::engine::{Console, Error, Variable};
use crate::size::Size;

/// Linux limits one argument to 128 KiB.
const MAX_ARGUMENT: Size = Size::kib(32);

pub async fn set_all(cli: &Cli, variables: &[Variable], console: &Console) -> Result<(), Error> {
    let mut texts = Vec::new();
    let mut structures = Map::new();
    for variable in variables {
        let (name, value) = (&variable.name, value(variable)?);
        let text = (value.as_str()).map_or_else(|| value.to_string(), str::to_owned);
        if variable.sensitive {
            console.hide(strings(&value));
            set(cli, "--secret", name, &text).await?;
        } else if value.is_array() || value.is_object() {
            structures.insert(name.clone(), json!({"value": text, "objectValue": {}}));
        } else if text.len() > MAX_ARGUMENT.bytes() || name.contains('=') {
            set(cli, "--plaintext", name, &text).await?;
        } else {
            texts.push(format!("--plaintext={name}={text}"));
        }
    }
    let json = (!structures.is_empty()).then(|| format!("--json={}", Value::Object(structures)));
    for flags in [texts, Vec::from_iter(json)] {
        if !flags.is_empty() {
            let call = cli.call(&["config", "set-all"]).args(flags);
            call.succeed().await?;
        }
    }
    Ok(())
}

async fn set(cli: &Cli, secrecy: &str, name: &str, text: &str) -> Result<(), Error> {
    let call = cli.call(&["config", "set", secrecy, "--", name]);
    // Pulumi drops one final newline.
    call.input(format!("{text}\n")).succeed().await.map(drop)
}

fn value(variable: &Variable) -> Result<Value, Error> {
    let Variable { name, value, .. } = variable;
    if !(variable.hcl || variable.json) {
        return Ok(Value::String(value.clone()));
    }
    // The parser's message may quote the value.
    yaml::one(name, value)
        .map_err(|_| Error::misconfigured(format!("the value of {name} is neither JSON nor YAML")))
}
