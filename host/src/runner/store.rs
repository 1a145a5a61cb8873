//! How Job inputs and reports are stored in Secrets.
//!
//! A value is gzipped JSON, split into parts. The parts are under the key `data` of the Secrets
//! `NAME`, `NAME-1`, `NAME-2` and so on, and the first Secret has their count under `parts`. A
//! Job's report is named after the Job, and also has the other keys below. Only the operator
//! creates these Secrets, because a Pod that could create a Secret could request the token of any
//! service account in its namespace.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::ObjectMeta;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::cluster::{explain, secret_key};
use crate::lifecycle::{Unavailable, digest};
use crate::state::{MAX_UNPACKED, gunzip, gzip};

/// The Pod that does the work, as a [`crate::api::run::Claim`].
pub const CLAIM: &str = "claim";
/// Present once an apply may have changed something.
pub const BEGAN: &str = "began";
/// The [`super::input::Outcome`]. It is written last.
pub const OUTCOME: &str = "outcome";
/// The end of the log, as text.
pub const LOG: &str = "log";
/// The beginning of the plan, as text.
pub const PLAN: &str = "plan";
/// The number of parts. A Job writes this key to ask the operator to create their Secrets.
pub const PARTS: &str = "parts";
/// Like [`PARTS`], for the report's attachment.
pub const ATTACHED: &str = "attached";
/// Like [`PARTS`], for a large masked plan.
pub const DETAILS: &str = "details";
/// One part.
pub const DATA: &str = "data";

/// How many parts a value may have.
pub const MAX_PARTS: usize = 64;
/// How many parts an attachment may have. A plan holds its state up to four times.
pub const MAX_ATTACHED: usize = 288;
/// Leaves room in a Secret's 1 MiB for the other keys.
pub const PART_SIZE: usize = 700 << 10;

/// Why a value could not be stored or read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// One of its Secrets does not exist.
    #[error("the Secret {0} is gone")]
    Gone(String),
    /// The content differs from what was written.
    #[error("the Secret {0} has been altered since it was written")]
    Altered(String),
    /// The value is over the size limit.
    #[error("it takes more than {} MiB once compressed", (.0 * PART_SIZE) >> 20)]
    TooLarge(usize),
    /// The API server did not answer.
    #[error("cannot read the Secret {}: {}", .0, explain(.1))]
    Request(String, Box<kube::Error>),
}

impl Error {
    /// What a policy that needs the value is told.
    pub fn unavailable(&self) -> Unavailable {
        match self {
            Self::Request(..) => Unavailable::ForNow(self.to_string()),
            _ => Unavailable::ForGood(format!("{self}; discard the plan and ask for a new run")),
        }
    }
}

/// The name of the Secret that holds a Job's input. Other releases read it by this name.
pub fn input_name(job: &str) -> String {
    format!("{job}-order")
}

/// The name of the first Secret of a report's attachment.
pub fn attachment_name(job: &str) -> String {
    format!("{job}-attachment")
}

/// The name of the first Secret of a large masked plan.
pub fn details_name(job: &str) -> String {
    format!("{job}-details")
}

/// The name of the Secret that holds one part.
pub fn part_name(name: &str, index: usize) -> String {
    match index {
        0 => name.to_owned(),
        _ => format!("{name}-{index}"),
    }
}

/// Serializes and gzips a value.
pub fn pack(value: &impl Serialize) -> Result<Vec<u8>, Error> {
    let json = serde_json::to_vec(value).ok();
    let json = json.filter(|json| json.len() <= MAX_UNPACKED.bytes());
    let packed = json.map(|json| gzip(&json));
    packed
        .filter(|packed| packed.len() <= MAX_PARTS * PART_SIZE)
        .ok_or(Error::TooLarge(MAX_PARTS))
}

/// Splits packed bytes into immutable Secrets. `metadata` is called with each Secret's name.
pub fn secrets(name: &str, packed: &[u8], metadata: impl Fn(&str) -> ObjectMeta) -> Vec<Secret> {
    let secret = |(index, part): (usize, &[u8])| {
        let mut secret = Secret {
            metadata: metadata(&part_name(name, index)),
            immutable: Some(true),
            ..Secret::default()
        };
        set(&mut secret, PARTS, &packed.len().div_ceil(PART_SIZE));
        set_bytes(&mut secret, DATA, part);
        secret
    };
    packed.chunks(PART_SIZE).enumerate().map(secret).collect()
}

/// Reads a value. If `expected` is given, content with any other digest is refused.
pub async fn read<T: DeserializeOwned + Send + 'static>(
    api: &Api<Secret>,
    name: &str,
    expected: Option<&str>,
) -> Result<T, Error> {
    let packed = join(api, name, expected, MAX_PARTS).await?;
    let unpack = move || serde_json::from_reader(gunzip(&packed)).ok();
    let value = tokio::task::spawn_blocking(unpack).await.ok().flatten();
    value.ok_or_else(|| Error::Altered(name.to_owned()))
}

/// Like [`read`], for the bytes of an attachment or of a rescued state.
pub async fn read_bytes(
    api: &Api<Secret>,
    name: &str,
    expected: Option<&str>,
) -> Result<Vec<u8>, Error> {
    join(api, name, expected, MAX_ATTACHED).await
}

/// Like [`read`], for a value that stays packed.
pub async fn read_parts(api: &Api<Secret>, name: &str, expected: &str) -> Result<Vec<u8>, Error> {
    join(api, name, Some(expected), MAX_PARTS).await
}

/// A tenant's code can write its own report, so no more than `most` parts are read.
async fn join(
    api: &Api<Secret>,
    name: &str,
    expected: Option<&str>,
    most: usize,
) -> Result<Vec<u8>, Error> {
    let first = fetch(api, name).await?;
    let mut packed = secret_key(&first, DATA).unwrap_or_default().to_vec();
    for index in 1..get(&first, PARTS).unwrap_or(1).min(most) {
        let part = fetch(api, &part_name(name, index)).await?;
        packed.extend(secret_key(&part, DATA).unwrap_or_default());
    }
    let is_intact = expected.is_none_or(|expected| expected == digest([&packed]));
    is_intact
        .then_some(packed)
        .ok_or_else(|| Error::Altered(name.to_owned()))
}

/// The JSON under one key.
pub fn get<T: DeserializeOwned>(secret: &Secret, key: &str) -> Option<T> {
    serde_json::from_slice(secret_key(secret, key)?).ok()
}

/// Sets one key.
pub fn set_bytes(secret: &mut Secret, key: &str, content: impl Into<Vec<u8>>) {
    let data = secret.data.get_or_insert_default();
    data.insert(key.to_owned(), ByteString(content.into()));
}

/// Sets one key to JSON.
pub fn set(secret: &mut Secret, key: &str, value: &impl Serialize) {
    set_bytes(secret, key, serde_json::to_vec(value).unwrap_or_default());
}

async fn fetch(api: &Api<Secret>, name: &str) -> Result<Secret, Error> {
    let found = api.get_opt(name).await;
    let found = found.map_err(|cause| Error::Request(name.to_owned(), Box::new(cause)))?;
    found.ok_or_else(|| Error::Gone(name.to_owned()))
}
