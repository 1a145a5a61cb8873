//! Publishes an object's outputs in a ConfigMap and a Secret, both named `<name>-outputs`.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::{ByteString, NamespaceResourceScope};
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Resource, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::{Error, Handle, MANAGER, status_code};
use crate::api::Managed;
use crate::lifecycle::digest;

/// One output of a state.
#[derive(Clone)]
pub struct Output {
    /// Its name, which may be any text.
    pub name: String,
    /// Whether it belongs in the Secret.
    pub sensitive: bool,
    /// Its value as JSON text, so that numbers stay exact.
    pub value: Box<RawValue>,
}

/// What was last found to be published. Keeping it between passes spares two reads each.
#[derive(Debug, Default)]
pub struct Receipt {
    version: String,
    resource_versions: [Arc<String>; 2],
}

/// Holds a digest of the state version and the data, by which an edit or a newer state is noticed.
const SEAL: &str = "runwarden.io/outputs-digest";
/// Lists the keys whose values are JSON and not strings, with commas between them.
pub const JSON_KEYS: &str = "runwarden.io/json-keys";
const LONGEST_KEY: usize = 253;
/// Deeper JSON is passed on as it is, which keeps the stack bounded.
const DEEPEST: usize = 64;

/// Whether both objects still hold what was published for this `version`, which may be any
/// text that changes with the state. From now on the object is woken when either changes.
pub async fn are_current(
    handle: &Handle<impl Managed>,
    version: &str,
    receipt: &mut Receipt,
) -> Result<bool, Error> {
    let (cluster, namespace, name) = (&handle.cluster, &handle.key.namespace, object_name(handle));
    let map = cluster
        .config_map_versions
        .get(&cluster.api(namespace), &name, &handle.key, None)
        .await?;
    let secret = cluster
        .secret_versions
        .get(&cluster.api(namespace), &name, &handle.key, None)
        .await?;
    let (Some(map), Some(secret)) = (map, secret) else {
        return Ok(false);
    };
    let resource_versions = [map, secret];
    if receipt.version == version && receipt.resource_versions == resource_versions {
        return Ok(true);
    }
    let intact = is_sealed::<ConfigMap>(handle, version).await?
        && is_sealed::<Secret>(handle, version).await?;
    if intact {
        *receipt = Receipt {
            version: version.to_owned(),
            resource_versions,
        };
    }
    Ok(intact)
}

/// Whether both objects are there, whatever they hold.
pub async fn exist(handle: &Handle<impl Managed>) -> Result<bool, Error> {
    let name = object_name(handle);
    Ok(handle.config_map(&name).await?.is_some() && handle.secret(&name).await?.is_some())
}

/// Makes both objects hold exactly these outputs, writing only what differs. They get `labels`
/// beside any that others gave them, and are garbage-collected with the object.
pub async fn publish(
    handle: &Handle<impl Managed>,
    version: &str,
    labels: &[(&str, &str)],
    outputs: &[Output],
) -> Result<(), Error> {
    let chosen =
        |sensitive: bool| Vec::from_iter(outputs.iter().filter(|it| it.sensitive == sensitive));
    // The ConfigMap first, so that a value which has become sensitive leaves it whatever else fails.
    let public = write::<ConfigMap>(handle, version, labels, &chosen(false)).await;
    let secret = write::<Secret>(handle, version, labels, &chosen(true)).await;
    let (cluster, name) = (&handle.cluster, object_name(handle));
    cluster
        .config_map_versions
        .invalidate(&handle.key.namespace, &name);
    cluster
        .secret_versions
        .invalidate(&handle.key.namespace, &name);
    public.and(secret)
}

async fn is_sealed<T: Holder>(handle: &Handle<impl Managed>, version: &str) -> Result<bool, Error> {
    let found = read_holder::<T>(handle).await?;
    Ok(found.is_some_and(|found| {
        owns(handle, found.meta())
            && found.annotations().get(SEAL) == Some(&seal(handle, version, &found))
    }))
}

async fn write<T: Holder>(
    handle: &Handle<impl Managed>,
    version: &str,
    labels: &[(&str, &str)],
    outputs: &[&Output],
) -> Result<(), Error> {
    let name = object_name(handle);
    let what = format!("{} {name}", T::kind(&()));
    let found = read_holder::<T>(handle).await?;
    let mut wanted = found.clone().unwrap_or_default();
    if !owns(handle, wanted.meta()) {
        // An orphaning deletion leaves ours behind for the next object of the same name.
        let orphan =
            wanted.annotations().contains_key(SEAL) && wanted.owner_references().is_empty();
        if found.is_some() && !orphan {
            return Err(Error::Foreign(what));
        }
        let mut owner = handle.object().controller_owner_ref(&());
        owner
            .iter_mut()
            .for_each(|owner| owner.block_owner_deletion = Some(true));
        wanted.owner_references_mut().extend(owner);
    }
    wanted.meta_mut().name = Some(name.clone());
    wanted.labels_mut().extend(
        labels
            .iter()
            .map(|&(key, value)| (key.into(), value.into())),
    );
    wanted.fill(
        outputs
            .iter()
            .map(|it| (key(&it.name), text(&it.value)))
            .collect(),
    );
    let json = outputs.iter().filter(|it| !it.value.get().starts_with('"'));
    let json = Vec::from_iter(json.map(|it| key(&it.name))).join(",");
    wanted.annotations_mut().insert(JSON_KEYS.to_owned(), json);
    let seal = seal(handle, version, &wanted);
    wanted.annotations_mut().insert(SEAL.to_owned(), seal);

    let api: Api<T> = handle.cluster.api(&handle.key.namespace);
    let params = PostParams {
        field_manager: Some(MANAGER.to_owned()),
        ..PostParams::default()
    };
    let written = match found {
        Some(found) if found == wanted => return Ok(()),
        Some(_) => api.replace(&name, &params, &wanted).await,
        None => api.create(&params, &wanted).await,
    };
    match written {
        Err(error) if status_code(&error) == Some(409) => Err(Error::Stale),
        written => written
            .map(drop)
            .map_err(Error::attempting(format!("write {what}"))),
    }
}

async fn read_holder<T: Holder>(handle: &Handle<impl Managed>) -> Result<Option<T>, Error> {
    let name = object_name(handle);
    let found = handle
        .cluster
        .api(&handle.key.namespace)
        .get_opt(&name)
        .await;
    found.map_err(Error::attempting(format!("read {} {name}", T::kind(&()))))
}

fn owns(handle: &Handle<impl Managed>, metadata: &ObjectMeta) -> bool {
    metadata
        .owner_references
        .iter()
        .flatten()
        .any(|owner| owner.uid == handle.uid())
}

fn seal(handle: &Handle<impl Managed>, version: &str, holder: &impl Holder) -> String {
    digest(
        [handle.uid(), version]
            .map(str::as_bytes)
            .into_iter()
            .chain(holder.content()),
    )
}

fn object_name(handle: &Handle<impl Managed>) -> String {
    format!("{}-outputs", handle.key.name)
}

/// A ConfigMap or a Secret.
trait Holder:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + Debug
    + Default
    + PartialEq
    + Serialize
    + DeserializeOwned
{
    /// Each key, followed by its value.
    fn content(&self) -> impl Iterator<Item = &[u8]>;
    fn fill(&mut self, data: BTreeMap<String, String>);
}

impl Holder for ConfigMap {
    fn content(&self) -> impl Iterator<Item = &[u8]> {
        self.data
            .iter()
            .flatten()
            .flat_map(|(key, value)| [key.as_bytes(), value.as_bytes()])
    }

    fn fill(&mut self, data: BTreeMap<String, String>) {
        self.data = Some(data).filter(|data| !data.is_empty());
    }
}

impl Holder for Secret {
    fn content(&self) -> impl Iterator<Item = &[u8]> {
        self.data
            .iter()
            .flatten()
            .flat_map(|(key, value)| [key.as_bytes(), &value.0])
    }

    fn fill(&mut self, data: BTreeMap<String, String>) {
        let bytes = data
            .into_iter()
            .map(|(key, value)| (key, ByteString(value.into_bytes())));
        self.data = Some(bytes.collect::<BTreeMap<_, _>>()).filter(|data| !data.is_empty());
    }
}

/// The name itself if it is a valid key. Otherwise a key that depends on that name alone, so that
/// it never moves when other outputs come and go.
fn key(name: &str) -> String {
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
    if (1..=LONGEST_KEY).contains(&name.len())
        && name.chars().all(allowed)
        && name != "."
        && !name.starts_with("..")
    {
        return name.to_owned();
    }
    let readable = name
        .chars()
        .map(|c| if allowed(c) && c != '.' { c } else { '_' });
    let readable: String = readable.take(LONGEST_KEY - 11).collect();
    format!("{readable}.{}", &digest([name])[..10])
}

/// A string is bare. Anything else is compact JSON with sorted keys, as Go would write it.
fn text(value: &RawValue) -> String {
    serde_json::from_str(value.get()).unwrap_or_else(|_| compact(value, DEEPEST))
}

fn compact(value: &RawValue, depth: usize) -> String {
    let json = value.get();
    if depth == 0 {
        json.to_owned()
    } else if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(json) {
        let items: Vec<_> = items
            .into_iter()
            .map(|item| compact(item, depth - 1))
            .collect();
        format!("[{}]", items.join(","))
    } else if let Ok(members) = serde_json::from_str::<BTreeMap<String, &RawValue>>(json) {
        let member = |(key, value): (String, &RawValue)| {
            format!("{}:{}", quoted(key), compact(value, depth - 1))
        };
        format!(
            "{{{}}}",
            members
                .into_iter()
                .map(member)
                .collect::<Vec<_>>()
                .join(",")
        )
    } else {
        serde_json::from_str(json).map_or_else(|_| json.to_owned(), quoted)
    }
}

/// With Go's escapes, so that taking over from HashiCorp's operator changes no value.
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
