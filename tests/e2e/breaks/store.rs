//! Reads the state of `demo` from its Secrets, as docs/guides/state.md says that anyone can.

use std::io::Read;

use anyhow::{Context, ensure};
use flate2::read::GzDecoder;
use k8s_openapi::ByteString;
use runwarden_tests::prelude::*;
use serde::Deserialize;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::stack_common::home;

pub const POINTER: &str = "state-demo";
/// The Secrets in which release `b7ce974` kept a state that Terraform had split in two.
pub const RELEASED: [&str; 2] = [
    "tfstate-default-demo-state",
    "tfstate-default-demo-state-part-1",
];

/// The Secrets of the state namespace at one moment.
pub struct Store(Vec<Json>);

impl Store {
    pub fn read(world: &World) -> Self {
        Self(home(world).list("Secret"))
    }

    /// What the Secrets hold, without the ids and times that differ from run to run.
    pub fn describe(&self) -> Value {
        if self.0.is_empty() {
            return "gone".into();
        }
        let versions = self.versions();
        let mut used = Vec::from_iter(versions.iter().flat_map(chunks).map(|(name, _)| name));
        used.push(POINTER.into());
        let (used, stray): (Vec<_>, Vec<_>) =
            (self.0.iter()).partition(|secret| used.iter().any(|name| name == secret.name()));
        let is_safe = |secret: &Json| {
            let is_sealed = secret.name() == POINTER || secret["immutable"] == true;
            is_sealed && secret.finalizers() == ["runwarden.io/state"]
        };
        let broken = versions.iter().filter_map(|it| self.join(it).err());
        json!({
            "current": self.current().map_or_else(|error| error.to_string(), |it| sum_up(&it)),
            "versions": Vec::from_iter(versions.iter().map(|it| &it["number"])),
            "origins": Vec::from_iter(versions.iter().map(|it| &it["origin"])),
            "chunks": Vec::from_iter(versions.iter().map(|it| chunks(it).len())),
            "broken": Vec::from_iter(broken.map(|error| error.to_string())),
            "stray": Vec::from_iter(stray.into_iter().map(Json::name)),
            "protected": used.into_iter().all(is_safe),
            "lent": !self.history()["draft"].is_null(),
            "locked": self.is_locked(),
        })
    }

    /// The newest version, or the release's state if there is no version yet.
    pub fn current(&self) -> Result<Json> {
        let mut text = Vec::new();
        GzDecoder::new(&*self.packed()?).read_to_end(&mut text)?;
        Ok(serde_json::from_slice(&text)?)
    }

    /// [`Self::current`], still gzipped.
    pub fn packed(&self) -> Result<Vec<u8>> {
        if let Some(newest) = self.versions().last() {
            return self.join(newest);
        }
        let [first, second] = RELEASED.map(|name| self.bytes(name, "tfstate"));
        Ok([first?, second?].concat())
    }

    pub fn is_locked(&self) -> bool {
        !self.history()["lock"].is_null()
    }

    /// Deletes the Secrets. The operator must be down, or it would put them back.
    pub fn delete(&self, world: &World) {
        for secret in &self.0 {
            let secret = home(world).object("Secret", secret.name());
            secret.patch(json!({"metadata": {"finalizers": null}}));
            secret.delete();
        }
    }

    fn history(&self) -> Json {
        let history = self.bytes(POINTER, "history");
        history.map_or_else(
            |_| Json::default(),
            |it| serde_json::from_slice(&it).unwrap(),
        )
    }

    fn versions(&self) -> Vec<Json> {
        self.history().items("/versions")
    }

    fn join(&self, version: &Json) -> Result<Vec<u8>> {
        let mut joined = Vec::new();
        for (name, checksum) in chunks(version) {
            let data = self.bytes(&name, "data")?;
            ensure!(sha256(&data) == checksum, "{name} is corrupt");
            joined.extend(data);
        }
        Ok(joined)
    }

    fn bytes(&self, name: &str, key: &str) -> Result<Vec<u8>> {
        let secret = self.0.iter().find(|secret| secret.name() == name);
        let value = secret.and_then(|secret| secret["data"].get(key));
        Ok(ByteString::deserialize(value.with_context(|| format!("{name} is missing"))?)?.0)
    }
}

/// The name and checksum of each of a version's chunks.
fn chunks(version: &Json) -> Vec<(String, String)> {
    let checksums = version.items("/chunks").into_iter().enumerate();
    let name = |index| format!("chunk-{}-{index}-demo", version.text("/id"));
    Vec::from_iter(checksums.map(|(index, checksum)| (name(index), checksum.text("").into())))
}

/// A state's output, and a digest of its large values.
fn sum_up(state: &Json) -> String {
    let applied = state.text("/resources/0/instances/0/attributes/triggers_replace/value");
    let digest = sha256([state.text("/ballast"), applied].join(" ").as_bytes());
    format!("{} {digest:.8}", state.text("/outputs/o/value"))
}

fn sha256(bytes: &[u8]) -> String {
    String::from_iter(Sha256::digest(bytes).iter().map(|it| format!("{it:02x}")))
}
