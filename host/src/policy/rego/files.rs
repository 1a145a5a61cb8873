//! The Rego files and the data among a ConfigMap's keys.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::files::yaml;
use crate::lifecycle::annotations::is_near;
use crate::policy::sandbox::quote;
use crate::policy::{Error, digest};

/// The usual key of a policy in Rego. Any other that ends in `.rego` will do.
pub const REGO_KEY: &str = "policy.rego";

/// Where conftest looks for policies.
pub const POLICY_FOLDER: &str = "policy";
/// A folder that is usually given to conftest's `--data`, so that its name is no part of a path.
pub const DATA_FOLDER: &str = "data";

/// How a policy in Rego is asked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// `package runwarden`: the rule `answer` answers our usual input.
    Runwarden,
    /// `package main`: `deny`, `violation` and `warn` judge a plan in Terraform's own shape.
    Conftest,
}

/// A policy's Rego and data, decoded.
#[derive(Clone, Debug, PartialEq)]
pub struct Files {
    /// The text of each Rego file, by its key.
    pub modules: BTreeMap<String, String>,
    /// The data files, merged.
    pub data: Map<String, Value>,
}

impl Files {
    /// Reads the Rego among these keys and values, if there is any.
    pub fn read<'a>(
        entries: impl IntoIterator<Item = (&'a str, &'a [u8])>,
    ) -> Result<Option<Self>, Error> {
        let (rego, others): (Vec<_>, Vec<_>) = entries.into_iter().partition(|it| is_rego(it.0));
        if rego.is_empty() {
            return Ok(None);
        }
        let mut modules = BTreeMap::new();
        for (key, bytes) in rego {
            modules.insert(key.to_owned(), yaml::text(key, bytes)?);
        }
        let mut data = Map::new();
        for (key, bytes) in others.into_iter().filter(|(key, _)| is_data(key)) {
            // Only a layer of an artifact has folders in its name.
            let folders = Vec::from_iter(key.split('/').rev().skip(1));
            let folders = match folders.split_last() {
                Some((&POLICY_FOLDER | &DATA_FOLDER, inner)) => inner,
                _ => &folders,
            };
            let nest =
                |inner: Map<_, _>, name: &&str| Map::from_iter([((*name).into(), inner.into())]);
            let more = folders.iter().fold(parse_data(key, bytes)?, nest);
            merge(&mut data, more).map_err(|path| {
                yaml::Error::new(key, format!("another file also sets `data.{path}`"))
            })?;
        }
        Ok(Some(Self { modules, data }))
    }

    /// How the policy is asked. With no package to ask, it would pass everything, so that is an error.
    pub fn dialect(&self) -> Result<Dialect, Error> {
        let declared = self
            .modules
            .iter()
            .filter_map(|(key, text)| Some((key, package(text)?)));
        let declared = Vec::from_iter(declared);
        let has = |name| declared.iter().any(|(_, (_, package))| *package == name);
        let why = match (has("runwarden"), has("main"), declared.first()) {
            (true, false, _) => return Ok(Dialect::Runwarden),
            (false, true, _) => return Ok(Dialect::Conftest),
            (true, true, _) => "it has both `package runwarden` and `package main`, which take \
                different inputs; make a policy of each"
                .to_owned(),
            (.., Some((key, (line, package)))) => format!(
                "{key}:{line}: `package {package}` is never asked; write `package runwarden` with \
                 a rule `answer`, or `package main` with `deny`, `violation` or `warn`"
            ),
            (.., None) => format!(
                "{}:1: a Rego file starts with its package, such as `package runwarden`",
                self.modules.keys().next().map_or(REGO_KEY, String::as_str)
            ),
        };
        Err(Error::Rego(quote(&why)))
    }

    /// `sha256:` and a hash of the Rego and the data, however their files were encoded.
    pub fn digest(&self) -> String {
        digest(
            serde_json::json!([self.modules, self.data])
                .to_string()
                .as_bytes(),
        )
    }
}

/// Whether the key is that of a Rego file. Rego's own tests are no part of a policy.
pub fn is_rego(key: &str) -> bool {
    let key = key.to_lowercase();
    key.ends_with(".rego") && !key.ends_with("_test.rego")
}

/// Whether the key is that of a data file, if the policy is in Rego. `policy.yaml` is not, and nor
/// is what may be a misspelling of it.
pub fn is_data(key: &str) -> bool {
    is_document(key)
        && key
            .rsplit_once('.')
            .is_some_and(|(stem, _)| !is_near(stem, "policy"))
}

/// Whether the key is that of a JSON or YAML file.
pub fn is_document(key: &str) -> bool {
    let key = key.to_lowercase();
    [".json", ".yaml", ".yml"]
        .iter()
        .any(|it| key.ends_with(it))
}

/// Reads a data file, whose keys go under `data`.
pub fn parse_data(file: &str, bytes: &[u8]) -> Result<Map<String, Value>, yaml::Error> {
    match parse_value(file, bytes)? {
        Value::Null => Ok(Map::new()),
        Value::Object(data) => Ok(data),
        _ => Err(yaml::Error::new(
            file,
            "a data file holds a map, whose keys go under `data`",
        )),
    }
}

/// Reads JSON, or else YAML in kubectl's dialect, as OPA does.
pub fn parse_value(file: &str, bytes: &[u8]) -> Result<Value, yaml::Error> {
    let text = yaml::text(file, bytes)?;
    if let Ok(json) = serde_json::from_str(&text) {
        return Ok(json);
    }
    match yaml::manifests(file, &text)?.as_mut_slice() {
        [] => Ok(Value::Null),
        [only] => Ok(Value::take(only)),
        _ => Err(yaml::Error::new(
            file,
            "a data file holds one document; remove the `---`",
        )),
    }
}

/// The error is the path of a value that both sides have.
fn merge(into: &mut Map<String, Value>, more: Map<String, Value>) -> Result<(), String> {
    for (key, value) in more {
        match (into.get_mut(&key), value) {
            (None, value) => drop(into.insert(key, value)),
            (Some(Value::Object(inner)), Value::Object(more)) => {
                merge(inner, more).map_err(|path| format!("{key}.{path}"))?;
            }
            _ => return Err(key),
        }
    }
    Ok(())
}

/// The line and the name of a module's package, which is its first statement.
fn package(text: &str) -> Option<(usize, &str)> {
    let mut words = text.lines().zip(1..).flat_map(|(line, number)| {
        let code = line.split('#').next().unwrap_or_default();
        code.split_whitespace().map(move |word| (number, word))
    });
    words.next().filter(|(_, word)| *word == "package")?;
    words.next()
}
