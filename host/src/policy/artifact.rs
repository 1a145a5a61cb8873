//! A policy whose code is in a registry.

use serde_json::json;

use super::{CONFIG_KEY, Config, Error, Limits, Source};
use crate::oci::{self, Files, Packed, Pinned, Reference};

/// The outcome of getting a policy's artifact.
pub struct Fetched {
    /// The policy, as if its ConfigMap held the artifact's code.
    pub source: Source,
    /// The artifact, for keeping.
    pub packed: Packed,
    /// Whether it came from the registry, and so has yet to be stored.
    pub is_new: bool,
}

/// The artifact that the policy names, if any. Where it `must_be_signed`, only a stock policy may
/// name none: its code is the operator's own.
pub fn artifact_of<'a>(
    source: &Source,
    config: &'a Config,
    must_be_signed: bool,
) -> Result<Option<&'a Pinned>, Error> {
    match &config.artifact {
        Some(_) if has_code(source) => Err(Error::ArtifactAndCode),
        None if must_be_signed && config.builtin.is_none() => Err(Error::Unsigned),
        artifact => Ok(artifact.as_ref()),
    }
}

/// The policy with an artifact's files in place of everything but its `policy.yaml`, so that nothing
/// unsigned is mixed into them.
pub fn with_files(source: &Source, mut files: Files) -> Source {
    let config = source.entries().find(|(key, _)| *key == CONFIG_KEY);
    files.insert(CONFIG_KEY.into(), config.unwrap_or_default().1.to_vec());
    Source {
        namespace: source.namespace.clone(),
        name: source.name.clone(),
        data: Default::default(),
        binary_data: files,
    }
}

/// For the commands: the policy with the code of the artifact that it names, or else as it is.
pub fn pull(source: Source, limits: &Limits) -> anyhow::Result<Source> {
    let config = source.config()?;
    let Some(pinned) = artifact_of(&source, &config, false)? else {
        return Ok(source);
    };
    let files = oci::workstation::pull(pinned, limits.module)?;
    Ok(with_files(&source, files))
}

/// For the commands: a policy with no settings, which names the artifact that `reference` names now.
pub fn naming(reference: &Reference) -> anyhow::Result<Source> {
    let config = json!({"artifact": oci::workstation::pin(reference)?});
    Ok(Source {
        name: reference.short_name().replace('_', "-"),
        data: [(CONFIG_KEY.into(), config.to_string())].into(),
        ..Source::default()
    })
}

fn has_code(source: &Source) -> bool {
    source.module() != Ok(None) || source.has_rego()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::oci::Digest;
    use crate::policy::loaded::tests::{answering, configured};

    fn admitted(source: &Source, must_be_signed: bool) -> Result<bool, Error> {
        Ok(artifact_of(source, &source.config()?, must_be_signed)?.is_some())
    }

    #[test]
    fn a_demand_for_signatures_leaves_only_artifacts_and_stock_policies() {
        let artifact = format!("artifact: a.test/b@{}", Digest::of(b""));
        assert_eq!(admitted(&configured(&artifact), true), Ok(true));
        assert_eq!(admitted(&configured("builtin: standard"), true), Ok(false));
        assert_eq!(admitted(&answering("{}", ""), false), Ok(false));
        assert_eq!(admitted(&answering("{}", ""), true), Err(Error::Unsigned));
        let both = answering("{}", &artifact);
        assert_eq!(admitted(&both, true), Err(Error::ArtifactAndCode));
        let with_rego = |config| {
            let mut source = configured(config);
            (source.data).insert("policy.rego".into(), "package runwarden".into());
            admitted(&source, true)
        };
        assert_eq!(with_rego(""), Err(Error::Unsigned));
        assert_eq!(with_rego(&artifact), Err(Error::ArtifactAndCode));
    }

    #[test]
    fn mistakes_in_naming_an_artifact_are_refused_with_the_way_out() {
        let artifact = format!("artifact: a.test/b@{}", Digest::of(b""));
        for (text, way_out) in [
            ("\nartifact: a.test/b:1".into(), "policy.yaml:2:"),
            ("artifact: a.test/b:1".into(), "pack oci://a.test/b:1"),
            ("pullSecret: login".into(), "there is none"),
            (format!("{artifact}\npullSecret: other/a"), "own namespace"),
            (format!("{artifact}\nbuiltin: standard"), "remove one"),
        ] {
            let error = configured(&text).config().unwrap_err().to_string();
            assert!(error.contains(way_out), "{error}");
        }
    }
}
