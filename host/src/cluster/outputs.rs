//! Publishes an object's outputs in a ConfigMap and a Secret, both named `<name>-outputs`.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;
use kube::api::PostParams;
use serde::Serialize;
use serde_json::value::RawValue;

use super::cache::Cache;
use super::requests::{self, Namespaced, Readable};
use super::{Error, Handle, Holder, MANAGER, children, now, status_code};
use crate::api::Managed;
use crate::api::names::{is_data_key, is_key_character};
use crate::lifecycle::{Reason, digest};
use crate::size::Size;

/// One output of a state.
#[derive(Clone)]
pub struct Output {
    /// The output's name, which may be any text.
    pub name: String,
    /// Whether the output goes in the Secret.
    pub sensitive: bool,
    /// The value as JSON text, so that numbers stay exact.
    pub value: Box<RawValue>,
}

/// The versions at which the outputs were last verified. Caching it saves two reads per reconcile.
#[derive(Debug, Default)]
pub struct Receipt {
    version: String,
    resource_versions: [Arc<String>; 2],
    too_large: Vec<String>,
}

/// The annotation with a digest of the state version and the data. It reveals an edit or a newer
/// state.
const DIGEST: &str = "runwarden.io/outputs-digest";
/// The annotation that lists, separated by commas, the keys whose values are JSON and not strings.
pub const JSON_KEYS: &str = "runwarden.io/json-keys";
/// The annotation that lists, separated by commas, the keys that were left out for their size.
const TOO_LARGE: &str = "runwarden.io/too-large";
/// How many keys that annotation lists, and how many of them status names.
const MAX_LISTED: usize = 200;
const MAX_NAMED: usize = 10;
/// The condition that is present, and false, while outputs are left out.
pub const COMPLETE: &str = "OutputsComplete";
/// The condition that is present, and false, while the server has no values for the sensitive outputs.
pub const SENSITIVE: &str = "SensitiveOutputsPublished";
/// What the API server allows for the values of one ConfigMap or Secret.
const MAX_DATA: Size = Size::mib(1);
const MAX_KEY_LENGTH: usize = 253;
/// JSON that nests deeper is copied unchanged, which bounds the recursion.
const MAX_DEPTH: usize = 64;

/// Whether both objects still hold what was published for `version`, which may be any text that
/// changes with the state. From now on the owner is requeued when either object changes.
pub async fn are_current(
    handle: &mut Handle<impl Managed>,
    version: &str,
    receipt: &mut Receipt,
) -> Result<bool, Error> {
    let (map, map_verdict) = look(handle, &handle.cluster.config_map_versions, version).await?;
    let (secret, secret_verdict) = look(handle, &handle.cluster.secret_versions, version).await?;
    let (Some(map), Some(secret)) = (map, secret) else {
        return Ok(false);
    };
    let resource_versions = [map, secret];
    if receipt.version != version || receipt.resource_versions != resource_versions {
        let Some(plain) = verify::<ConfigMap>(handle, version, map_verdict).await? else {
            return Ok(false);
        };
        let Some(sensitive) = verify::<Secret>(handle, version, secret_verdict).await? else {
            return Ok(false);
        };
        *receipt = Receipt {
            version: version.to_owned(),
            resource_versions,
            too_large: [plain, sensitive].concat(),
        };
    }
    report(handle, &receipt.too_large);
    Ok(true)
}

/// The name of the ConfigMap and the Secret that hold an object's outputs.
pub fn name(object: &str) -> String {
    match object.get(..233).filter(|_| object.len() > 245) {
        Some(start) => format!("{start}{}-outputs", &digest([object])[..12]),
        None => format!("{object}-outputs"),
    }
}

fn own_name<K: Managed>(handle: &Handle<K>) -> String {
    name(&format!("{}{}", handle.key.name, K::OUTPUTS_INFIX))
}

/// Whether another object has left this output out for its size.
pub async fn is_too_large(
    handle: &Handle<impl Managed>,
    object: &str,
    key: &str,
) -> Result<bool, Error> {
    for holder in [Holder::ConfigMap, Holder::Secret] {
        let found = handle.lookup(holder, &name(object)).await?;
        if found.is_some_and(|it| too_large(&it.annotations).iter().any(|it| it == key)) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether both objects exist, whatever they hold.
pub async fn exist(handle: &Handle<impl Managed>) -> Result<bool, Error> {
    let name = own_name(handle);
    Ok(handle.config_map(&name).await?.is_some() && handle.secret(&name).await?.is_some())
}

/// Makes both objects hold exactly these outputs, or as many as fit. It writes only an object that differs.
///
/// `labels` are added to any that the objects already have. The objects are garbage-collected with
/// their owner.
pub async fn publish(
    handle: &mut Handle<impl Managed>,
    version: &str,
    labels: &[(&str, &str)],
    outputs: &[Output],
) -> Result<(), Error> {
    let (sensitive, plain): (Vec<_>, Vec<_>) = outputs.iter().partition(|it| it.sensitive);
    // Write the ConfigMap first, so that a newly sensitive value leaves it even if the Secret fails.
    let map = write::<ConfigMap>(handle, version, labels, &plain).await;
    let secret = write::<Secret>(handle, version, labels, &sensitive).await;
    let (cluster, namespace, name) = (&handle.cluster, &handle.key.namespace, own_name(handle));
    cluster.config_map_versions.invalidate(namespace, &name);
    cluster.secret_versions.invalidate(namespace, &name);
    report(handle, &[map?, secret?].concat());
    Ok(())
}

/// The keys that were left out of an object, or `None` if it is not as it was published.
type Verdict = Option<Vec<String>>;

/// The object's `resourceVersion`, if it exists. If that took a request, the verdict comes with it.
async fn look<T: Target>(
    handle: &Handle<impl Managed>,
    versions: &Cache<T, String>,
    version: &str,
) -> Result<(Option<Arc<String>>, Option<Verdict>), Error> {
    let (api, name, mut verdict) = (handle.api(), own_name(handle), None);
    let on_read = |found: &T| verdict = Some(judge(handle, version, found));
    let read = versions.get_and(&api, &name, &handle.key, None, on_read);
    let resource_version = read.await?;
    Ok((resource_version, verdict))
}

/// Reads the object, unless its verdict is `known`.
async fn verify<T: Target>(
    handle: &Handle<impl Managed>,
    version: &str,
    known: Option<Verdict>,
) -> Result<Verdict, Error> {
    if let Some(verdict) = known {
        return Ok(verdict);
    }
    let found: Option<T> = requests::get(&handle.api(), &own_name(handle)).await?;
    Ok(found.and_then(|found| judge(handle, version, &found)))
}

fn judge(handle: &Handle<impl Managed>, version: &str, found: &impl Target) -> Verdict {
    let expected = content_digest(handle.uid(), version, found);
    let is_intact = found.annotations().get(DIGEST) == Some(&expected);
    (is_intact && children::owns(handle, found)).then(|| too_large(found.annotations()))
}

fn too_large(annotations: &BTreeMap<String, String>) -> Vec<String> {
    let keys = annotations.get(TOO_LARGE).into_iter();
    keys.flat_map(|it| it.split(',')).map(Into::into).collect()
}

/// The object stays ready, so that whatever needs only the other outputs goes on.
fn report(handle: &mut Handle<impl Managed>, too_large: &[String]) {
    if too_large.is_empty() {
        return handle.common().clear_condition(COMPLETE);
    }
    let named = too_large[..too_large.len().min(MAX_NAMED)].join(", ");
    let more = if too_large.len() > MAX_NAMED {
        " and more"
    } else {
        ""
    };
    let reason = Reason::OutputsTooLarge;
    let message = format!(
        "A ConfigMap or a Secret holds {MAX_DATA}, so the largest outputs are not published: {named}{more}. {}",
        reason.exit()
    );
    (handle.common()).set_condition(COMPLETE, false, reason, &message, now());
}

/// Removes the largest values until the rest fit in one object. Returns their keys, largest first.
fn fit(data: &mut BTreeMap<String, String>) -> Vec<String> {
    let mut sizes = Vec::from_iter(data.iter().map(|(key, value)| (value.len(), key.clone())));
    sizes.sort();
    let (mut total, mut removed) = (sizes.iter().map(|it| it.0).sum::<usize>(), Vec::new());
    while let Some((size, key)) = sizes.pop().filter(|_| total > MAX_DATA.bytes()) {
        total -= size;
        data.remove(&key);
        removed.push(key);
    }
    removed
}

/// Returns the keys that it left out.
async fn write<T: Target>(
    handle: &Handle<impl Managed>,
    version: &str,
    labels: &[(&str, &str)],
    outputs: &[&Output],
) -> Result<Vec<String>, Error> {
    let (api, name) = (handle.api::<T>(), own_name(handle));
    let what = format!("{} {name}", T::kind(&()));
    let found = requests::get(&api, &name).await?;
    let mut wanted = found.clone().unwrap_or_default();
    if !children::owns(handle, &wanted) {
        // `--cascade=orphan` leaves the outputs behind. The next owner of the same name adopts them.
        let orphan =
            wanted.annotations().contains_key(DIGEST) && wanted.owner_references().is_empty();
        if found.is_some() && !orphan {
            return Err(Error::Foreign(what));
        }
        *wanted.owner_references_mut() = children::owners(handle);
    }
    wanted.meta_mut().name = Some(name.clone());
    for &(key, value) in labels {
        wanted.labels_mut().insert(key.into(), value.into());
    }
    let data = outputs.iter().map(|it| (key(&it.name), text(&it.value)));
    let mut data = BTreeMap::from_iter(data);
    let mut left_out = fit(&mut data);
    left_out.truncate(MAX_LISTED);
    wanted.set_data((!data.is_empty()).then(|| data.into_iter()));
    match left_out.is_empty() {
        true => wanted.annotations_mut().remove(TOO_LARGE),
        false => (wanted.annotations_mut()).insert(TOO_LARGE.to_owned(), left_out.join(",")),
    };
    let json = outputs.iter().filter(|it| !it.value.get().starts_with('"'));
    let json = Vec::from_iter(json.map(|it| key(&it.name))).join(",");
    wanted.annotations_mut().insert(JSON_KEYS.to_owned(), json);
    let digest = content_digest(handle.uid(), version, &wanted);
    wanted.annotations_mut().insert(DIGEST.to_owned(), digest);

    let params = PostParams {
        field_manager: Some(MANAGER.to_owned()),
        ..PostParams::default()
    };
    let written = match found {
        Some(found) if found == wanted => return Ok(left_out),
        Some(_) => api.replace(&name, &params, &wanted).await,
        None => api.create(&params, &wanted).await,
    };
    match written {
        Ok(_) => Ok(left_out),
        Err(error) if status_code(&error) == Some(409) => Err(Error::Stale),
        Err(error) => Err(Error::attempting(format!("write {what}"))(error)),
    }
}

fn content_digest(uid: &str, version: &str, object: &impl Target) -> String {
    let owner = [uid.as_bytes(), version.as_bytes()];
    digest(owner.into_iter().chain(object.content()))
}

/// A ConfigMap or a Secret.
trait Target: Readable + Namespaced + Default + PartialEq + Serialize {
    /// Each key, followed by its value.
    fn content(&self) -> impl Iterator<Item = &[u8]>;
    /// Replaces `data`. No outputs must be `None`, which is how the API server returns an empty map.
    fn set_data(&mut self, data: Option<impl Iterator<Item = (String, String)>>);
}

impl Target for ConfigMap {
    fn content(&self) -> impl Iterator<Item = &[u8]> {
        let entries = self.data.iter().flatten();
        entries.flat_map(|(key, value)| [key.as_bytes(), value.as_bytes()])
    }

    fn set_data(&mut self, data: Option<impl Iterator<Item = (String, String)>>) {
        self.data = data.map(Iterator::collect);
    }
}

impl Target for Secret {
    fn content(&self) -> impl Iterator<Item = &[u8]> {
        let entries = self.data.iter().flatten();
        entries.flat_map(|(key, value)| [key.as_bytes(), &value.0])
    }

    fn set_data(&mut self, data: Option<impl Iterator<Item = (String, String)>>) {
        self.data = data.map(|data| data.map(|(k, v)| (k, ByteString(v.into()))).collect());
    }
}

/// The data key for an output: its name, if that is a valid key. Otherwise the key is derived from
/// the name alone, so adding or removing other outputs never changes it.
fn key(name: &str) -> String {
    if is_data_key(name) {
        return name.to_owned();
    }
    let mut readable = name.replace(|c| !is_key_character(c) || c == '.', "_");
    readable.truncate(MAX_KEY_LENGTH - 11);
    format!("{readable}.{}", &digest([name])[..10])
}

/// A string is published without quotes. Other values are compact JSON with sorted keys, as in Go.
fn text(value: &RawValue) -> String {
    serde_json::from_str(value.get()).unwrap_or_else(|_| compact(value, MAX_DEPTH))
}

fn compact(value: &RawValue, depth: usize) -> String {
    let json = value.get();
    if depth == 0 {
        json.to_owned()
    } else if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(json) {
        let items = items.into_iter().map(|item| compact(item, depth - 1));
        format!("[{}]", Vec::from_iter(items).join(","))
    } else if let Ok(members) = serde_json::from_str::<BTreeMap<String, &RawValue>>(json) {
        let member = |(key, value)| format!("{}:{}", quoted(key), compact(value, depth - 1));
        let members = Vec::from_iter(members.into_iter().map(member));
        format!("{{{}}}", members.join(","))
    } else {
        serde_json::from_str(json).map_or_else(|_| json.to_owned(), quoted)
    }
}

/// Quotes a string with Go's escapes, so that migrating from HashiCorp's operator changes no value.
fn quoted(text: String) -> String {
    let escape = |json: String, c: char| json.replace(c, &format!("\\u{:04x}", u32::from(c)));
    ['<', '>', '&', '\u{2028}', '\u{2029}']
        .into_iter()
        .fold(serde_json::Value::from(text).to_string(), escape)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn strings_are_bare_numbers_exact_and_structures_compact() {
        for (json, expected) in [
            (r#""a \"b\" <c>""#, r#"a "b" <c>"#),
            ("true", "true"),
            ("1000000", "1000000"),
            (
                "123456789012345678901234567890.10",
                "123456789012345678901234567890.10",
            ),
            (
                r#"{ "b": [1e3, null, 9007199254740993], "a": "x&y" }"#,
                concat!(r#"{"a":"x\"#, r#"u0026y","b":[1e3,null,9007199254740993]}"#),
            ),
        ] {
            assert_eq!(text(serde_json::from_str(json).unwrap()), expected);
        }
    }

    #[test]
    fn only_a_name_that_would_be_too_long_is_shortened() {
        let [longest, longer, other] = [245, 246, 253].map(|length| name(&"n".repeat(length)));
        assert_eq!(longest, "n".repeat(245) + "-outputs");
        assert!(longer.len() == 253 && other.len() == 253 && longer != other);
    }

    #[test]
    fn the_largest_values_are_left_out_until_the_rest_fit() {
        let sizes = [("a", 1), ("b", MAX_DATA.bytes() - 1), ("c", 5 << 20)];
        let mut data = BTreeMap::from(sizes.map(|(key, size)| (key.into(), "x".repeat(size))));
        assert_eq!(fit(&mut data), ["c"]);
        data.insert("d".into(), "x".into());
        assert_eq!(fit(&mut data), ["b"]);
        assert_eq!(Vec::from_iter(data.into_keys()), ["a", "d"]);
    }

    #[test]
    fn awkward_names_get_distinct_valid_keys_and_plain_ones_stay() {
        let long = "x".repeat(300);
        let names = [
            "foo_bar", "foo bar", "foo/bar", "", ".", "..a", "größe", &long,
        ];
        let keys: BTreeSet<_> = names.into_iter().map(key).collect();
        assert_eq!(keys.len(), names.len());
        assert!(keys.contains("foo_bar"));
        assert!(keys.iter().all(|made| key(made) == *made), "{keys:?}");
    }
}
