//! A policy as it is stored: the contents of its ConfigMap.

use std::collections::BTreeMap;
use std::io::{self, Write};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use super::rego::{Dialect, Files, is_data, is_rego};
use super::{Config, Error};
use crate::files::{read_bounded, yaml};
use crate::size::Size;

/// The key of the policy's configuration.
pub const CONFIG_KEY: &str = "policy.yaml";
/// The key of the policy's module.
pub const MODULE_KEY: &str = "policy.wasm";
/// The key of the policy's module, gzipped.
pub const GZIP_KEY: &str = "policy.wasm.gz";

const KEYS: [&str; 3] = [CONFIG_KEY, MODULE_KEY, GZIP_KEY];
const COPY_VERSION: u32 = 1;
/// The largest unpacked copy. It is well above what a ConfigMap can hold.
const MAX_COPY: Size = Size::mib(8);

/// The contents of a policy's ConfigMap.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Source {
    /// The ConfigMap's namespace.
    pub namespace: String,
    /// The ConfigMap's name.
    pub name: String,
    /// The ConfigMap's `data`.
    pub data: BTreeMap<String, String>,
    /// The ConfigMap's `binaryData`, decoded.
    pub binary_data: BTreeMap<String, Vec<u8>>,
}

/// The first line of a copy. The binary values follow it, in the order of their keys.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    version: u32,
    namespace: String,
    name: String,
    data: BTreeMap<String, String>,
    binary_lengths: BTreeMap<String, usize>,
}

impl Source {
    /// The keys and values of `data`, followed by those of `binaryData`.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &[u8])> {
        let text = self.data.iter().map(|(k, v)| (&**k, v.as_bytes()));
        text.chain(self.binary_data.iter().map(|(k, v)| (&**k, &**v)))
    }

    /// A digest of the contents. It is the same under any name, and whatever the metadata.
    pub fn version(&self) -> String {
        let texts = self.data.len().to_string();
        let parts = self.entries().flat_map(|(k, v)| [k.as_bytes(), v]);
        crate::lifecycle::digest(parts.chain([texts.as_bytes()]))
    }

    /// Parses the `policy.yaml`, which is optional.
    pub fn config(&self) -> Result<Config, Error> {
        // Ignoring a `policy.yml` could enforce a policy that was meant to be a shadow.
        let has_rego = self.has_rego();
        let is_data = |key, value| has_rego && is_data(key) && !reads_as_config(value);
        let is_wrong = |&(key, value): &_| is_misspelt(key) && !is_data(key, value);
        if let Some((key, _)) = self.entries().find(is_wrong) {
            return Err(Error::UnknownKey(key.into(), yaml::suggest(key, KEYS)));
        }
        let file = self.entries().find(|(key, _)| *key == CONFIG_KEY);
        let mut config = Config::parse(CONFIG_KEY, file.unwrap_or_default().1)?;
        if self.is_conftest() && !config.only_review() {
            return Err(Error::ConftestSteps);
        }
        Ok(config)
    }

    /// Whether any of its files is Rego.
    pub fn has_rego(&self) -> bool {
        self.entries().any(|(key, _)| is_rego(key))
    }

    /// Whether this is one of conftest's policies, which are asked only at `review`.
    pub fn is_conftest(&self) -> bool {
        let rego = Files::read(self.entries().filter(|(key, _)| is_rego(key)));
        matches!(rego, Ok(Some(files)) if files.dialect() == Ok(Dialect::Conftest))
    }

    /// The module, gzipped or not, if there is one.
    pub fn module(&self) -> Result<Option<&[u8]>, Error> {
        if self.data.contains_key(MODULE_KEY) || self.data.contains_key(GZIP_KEY) {
            return Err(Error::ModuleAsText);
        }
        match [MODULE_KEY, GZIP_KEY].map(|key| self.binary_data.get(key)) {
            [Some(_), Some(_)] => Err(Error::TwoModules),
            [plain, gzipped] => Ok(plain.or(gzipped).map(Vec::as_slice)),
        }
    }

    /// Serializes the source as a copy to keep for an object's deletion. Equal sources give equal
    /// bytes. The format uses no base64, so whatever fitted in a ConfigMap fits in a Secret.
    pub fn to_bytes(&self) -> io::Result<Vec<u8>> {
        let lengths = self.binary_data.iter();
        let header = Header {
            version: COPY_VERSION,
            namespace: self.namespace.clone(),
            name: self.name.clone(),
            data: self.data.clone(),
            binary_lengths: lengths.map(|(k, v)| (k.clone(), v.len())).collect(),
        };
        let mut copy = GzEncoder::new(Vec::new(), Compression::default());
        copy.write_all(&serde_json::to_vec(&header)?)?;
        copy.write_all(b"\n")?;
        for value in self.binary_data.values() {
            copy.write_all(value)?;
        }
        copy.finish()
    }

    /// Reads what [`Source::to_bytes`] wrote.
    pub fn from_bytes(bytes: &[u8]) -> io::Result<Self> {
        let damaged = || io::Error::other("not a copy of a policy that this release can read");
        let copy = read_bounded(GzDecoder::new(bytes), MAX_COPY)?.ok_or_else(damaged)?;
        let mut parts = copy.splitn(2, |&byte| byte == b'\n');
        let header: Header = serde_json::from_slice(parts.next().unwrap_or_default())?;
        let mut rest = parts.next().unwrap_or_default();
        let mut binary_data = BTreeMap::new();
        for (key, length) in header.binary_lengths {
            binary_data.insert(key, rest.split_off(..length).ok_or_else(damaged)?.to_vec());
        }
        if header.version != COPY_VERSION || !rest.is_empty() {
            return Err(damaged());
        }
        Ok(Self {
            namespace: header.namespace,
            name: header.name,
            data: header.data,
            binary_data,
        })
    }
}

impl From<&ConfigMap> for Source {
    fn from(config_map: &ConfigMap) -> Self {
        let binary_data = config_map.binary_data.iter().flatten();
        Self {
            namespace: config_map.namespace().unwrap_or_default(),
            name: config_map.name_any(),
            data: config_map.data.clone().unwrap_or_default(),
            binary_data: binary_data
                .map(|(key, value)| (key.clone(), value.0.clone()))
                .collect(),
        }
    }
}

/// Whether `key` looks like a misspelling of a known key. Unrelated keys, such as a README, are
/// ignored.
fn is_misspelt(key: &str) -> bool {
    let lower = key.to_lowercase();
    let extension = lower.rsplit('.').next().unwrap_or_default();
    let looks_ours = ["policy", "yaml", "yml", "json", "wasm", "gz"].contains(&extension);
    looks_ours && !KEYS.contains(&key)
}

/// Whether a data file is more likely a `policy.yaml` under another name.
pub(super) fn reads_as_config(bytes: &[u8]) -> bool {
    let says_more_than_settings = |mut config: Config| {
        config.settings.take();
        config != Config::default()
    };
    bytes.len() <= Size::kib(16).bytes()
        && Config::parse(CONFIG_KEY, bytes).is_ok_and(says_more_than_settings)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_reads_back_whole_or_not_at_all() {
        let source = Source {
            namespace: "team".into(),
            name: "retry".into(),
            data: [(CONFIG_KEY.into(), "steps:\n- retry\n".into())].into(),
            binary_data: [("a".into(), b"\n\0".into()), ("b".into(), vec![7; 99])].into(),
        };
        let copy = source.to_bytes().unwrap();
        assert_eq!(Source::from_bytes(&copy).unwrap(), source);
        for length in 0..copy.len() {
            assert!(Source::from_bytes(&copy[..length]).is_err(), "{length}");
        }
    }

    #[test]
    fn a_misspelt_key_is_an_error_and_a_readme_is_not() {
        let with = |key: &str| Source {
            data: [(key.into(), "mode: shadow".into())].into(),
            ..Source::default()
        };
        let error = with("policy.yml").config().unwrap_err().to_string();
        assert!(error.ends_with("did you mean `policy.yaml`?"), "{error}");
        assert!(with("README.md").config().is_ok());
    }
}
