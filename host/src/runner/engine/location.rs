//! Where a state is, in a form that does not depend on how the backend's configuration is written.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use reqwest::Url;

use crate::lifecycle::digest;

/// Where an engine found its state.
#[derive(Clone, Debug, PartialEq)]
pub enum Location {
    /// At this path, on a volume.
    File(PathBuf),
    /// In a service: the backend's type, and the arguments that select one state there.
    Remote(Vec<String>),
}

impl Location {
    /// A digest that is equal for two Stacks that use the same state. `volumes` maps each mount
    /// path to its PersistentVolumeClaim and any sub-path.
    pub fn digest(&self, namespace: &str, volumes: &BTreeMap<PathBuf, PathBuf>) -> String {
        let parts = match self {
            Self::File(path) => {
                let within = |(mount, claim): (&PathBuf, &PathBuf)| {
                    Some(claim.join(path.strip_prefix(mount).ok()?))
                };
                let on_claim = volumes.iter().rev().find_map(within);
                let path = Path::new(namespace).join(on_claim.as_ref().unwrap_or(path));
                Vec::from_iter(path.iter().map(|part| part.to_string_lossy().into_owned()))
            }
            Self::Remote(parts) => parts.iter().map(|it| canonical(it, namespace)).collect(),
        };
        digest(parts)[..24].to_owned()
    }
}

/// Removes an argument's credentials. Adds the namespace to a bare host name, which names a Service
/// there.
fn canonical(argument: &str, namespace: &str) -> String {
    match Url::parse(argument).ok().filter(Url::has_host) {
        Some(url) => {
            let host = url.host_str().unwrap_or_default();
            let names_a_bucket = matches!(url.scheme(), "s3" | "gs" | "azblob");
            let is_a_service = !host.contains(['.', ':']) && host != "localhost" && !names_a_bucket;
            let scope = if is_a_service { namespace } else { "" };
            let chosen = url.query_pairs().filter(|(name, _)| {
                matches!(&**name, "endpoint" | "storage_account" | "table")
                    || url.scheme().starts_with("http")
            });
            let query =
                Vec::from_iter(chosen.map(|(name, value)| format!("{name}={value}"))).join("&");
            let (port, path) = (url.port().unwrap_or(0), url.path().trim_end_matches('/'));
            format!("{scope}/{host}:{port}{path}?{query}")
        }
        None => {
            let words = argument.trim_matches('/').split(' ');
            Vec::from_iter(words.filter(|word| !word.starts_with("password="))).join(" ")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_state_has_one_digest_however_it_is_reached() {
        let remote = |url: &str, namespace| {
            Location::Remote(vec![url.into()]).digest(namespace, &BTreeMap::new())
        };
        let file = |path: &str, mount: &str, claim: &str, namespace| {
            Location::File(path.into()).digest(namespace, &[(mount.into(), claim.into())].into())
        };

        assert_eq!(
            remote("postgres://a:x@db.test/s", "a"),
            remote("postgres://b:y@db.test/s/", "b")
        );
        assert_eq!(
            remote("s3://states?region=x", "a"),
            remote("s3://states", "b")
        );
        assert_ne!(
            remote("http://minio:9000", "a"),
            remote("http://minio:9000", "b")
        );
        assert_eq!(
            file("/a/app/s", "/a", "disk", "a"),
            file("/b/./s", "/b", "disk/app", "a")
        );
        assert_ne!(
            file("/a/s", "/a", "disk", "a"),
            file("/a/s", "/a", "other", "a")
        );
        assert_ne!(
            file("/a/s", "/a", "disk", "a"),
            file("/a/s", "/a", "disk", "b")
        );
    }
}
