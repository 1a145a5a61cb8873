//! The names of artifacts: `registry.example.com/team/policy:1.0@sha256:…`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::lifecycle::sha256;

/// The prefix that tells a reference from a path on the command line. It is optional elsewhere.
pub const SCHEME: &str = "oci://";
pub(super) const DOCKER_HUB: &str = "docker.io";
const MAX_LENGTH: usize = 512;

/// A SHA-256 digest.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Digest(String);

/// A repository, with a tag, a digest, both or neither.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    pub(super) registry: String,
    pub(super) repository: String,
    tag: Option<String>,
    digest: Option<Digest>,
}

/// A reference with a digest. Its tag, if it has one, is only for people to read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Pinned {
    /// Where the artifact is.
    pub reference: Reference,
    /// The digest of the artifact's manifest.
    pub digest: Digest,
}

impl Digest {
    /// The digest of `bytes`.
    pub fn of(bytes: &[u8]) -> Self {
        Self(sha256(bytes))
    }

    /// The 64 digits, without `sha256:`.
    pub fn hex(&self) -> &str {
        &self.0
    }

    /// Every digest that follows an `@` in `text`.
    pub fn find_all(text: &str) -> impl Iterator<Item = Self> {
        let after = text.split('@').skip(1);
        after.filter_map(|rest| rest.get(.."sha256:".len() + 64)?.to_owned().try_into().ok())
    }
}

impl Reference {
    /// The digest, if the reference has one.
    pub fn digest(&self) -> Option<&Digest> {
        self.digest.as_ref()
    }

    /// The tag, which is `latest` unless one is given.
    pub fn tag(&self) -> &str {
        self.tag.as_deref().unwrap_or("latest")
    }

    /// The last part of the repository's name.
    pub fn short_name(&self) -> &str {
        self.repository.rsplit('/').next().unwrap_or_default()
    }

    /// The same reference, with this digest.
    pub fn pin(&self, digest: Digest) -> Pinned {
        let mut reference = self.clone();
        reference.digest = Some(digest.clone());
        Pinned { reference, digest }
    }

    /// Whether the repository is in `scope`: a registry, with or without the start of a path. Each
    /// `*` in the registry's name stands for one label.
    pub(super) fn is_in(&self, scope: &str) -> bool {
        let (registry, path) = scope.split_once('/').unwrap_or((scope, ""));
        let registry = canonical(registry);
        let ((host, port), (pattern, its_port)) =
            (split_port(&self.registry), split_port(&registry));
        let [labels, patterns] = [host, pattern].map(|it| Vec::from_iter(it.split('.')));
        let mut own = self.repository.split('/');
        port == its_port
            && labels.len() == patterns.len()
            && (labels.iter().zip(patterns)).all(|(label, it)| it == "*" || it == *label)
            && path.split_terminator('/').all(|it| own.next() == Some(it))
    }
}

impl FromStr for Reference {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let expected = |what: &str| {
            Err(format!(
                "expected a reference such as registry.example.com/team/policy:1.0, {what}"
            ))
        };
        let text = text.trim();
        let text = text.strip_prefix(SCHEME).unwrap_or(text);
        if text.len() > MAX_LENGTH {
            return expected("of at most 512 characters");
        } else if text.contains("://") {
            return expected("with no http:// or https://");
        }
        let Some((registry, rest)) = text.split_once('/').filter(|(it, _)| is_registry(it)) else {
            return expected("which starts with the registry's host");
        };
        let (rest, digest) = split(rest, '@');
        let (repository, tag) = split(rest, ':');
        if !repository.split('/').all(is_component) {
            return expected("whose path has only lower-case letters, digits, `.`, `_` and `-`");
        } else if !tag.is_none_or(is_tag) {
            return expected("whose tag has up to 128 letters, digits, `.`, `_` and `-`");
        }
        let registry = canonical(registry);
        let is_official = registry == DOCKER_HUB && !repository.contains('/');
        Ok(Self {
            registry,
            repository: format!("{}{repository}", if is_official { "library/" } else { "" }),
            tag: tag.map(str::to_owned),
            digest: digest.map(|it| it.to_owned().try_into()).transpose()?,
        })
    }
}

impl TryFrom<String> for Digest {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_hex = |it: &&str| it.bytes().all(|c| matches!(c, b'0'..=b'9' | b'a'..=b'f'));
        let digits = text.strip_prefix("sha256:").filter(is_hex);
        (digits.filter(|it| it.len() == 64).map(|it| Self(it.into())))
            .ok_or("a digest is `sha256:` and 64 lower-case hexadecimal digits")
    }
}

impl TryFrom<String> for Pinned {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let reference: Reference = text.parse()?;
        match reference.digest.clone() {
            Some(digest) => Ok(Self { reference, digest }),
            None => Err(format!(
                "a tag can be moved, so the artifact must be pinned with @sha256:…; \
                 `runwarden policy pack {SCHEME}{reference}` prints it pinned"
            )),
        }
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        digest.to_string()
    }
}

impl From<Pinned> for String {
    fn from(pinned: Pinned) -> Self {
        pinned.to_string()
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sha256:{}", self.0)
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.registry, self.repository)?;
        self.tag.iter().try_for_each(|tag| write!(f, ":{tag}"))?;
        self.digest.iter().try_for_each(|it| write!(f, "@{it}"))
    }
}

impl fmt::Display for Pinned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.reference.fmt(f)
    }
}

/// Docker's rule: a first part with no dot and no port is a user's name, unless it is `localhost`.
pub(super) fn is_registry(text: &str) -> bool {
    let (host, port) = split_port(text);
    let is_label = |it: &str| !it.is_empty() && it.chars().all(|c| is_word(c) && c != '_');
    let address = host.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
    let is_host = match address {
        Some(address) => address.parse::<std::net::Ipv6Addr>().is_ok(),
        None => host.split('.').all(is_label),
    };
    is_host
        && port.is_none_or(|port| port.parse::<u16>().is_ok())
        && (text.contains(['.', ':']) || text == "localhost")
}

pub(super) fn split_port(registry: &str) -> (&str, Option<&str>) {
    match registry.rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') => (host, Some(port)),
        _ => (registry, None),
    }
}

fn canonical(registry: &str) -> String {
    match registry.to_lowercase().as_str() {
        "index.docker.io" | "registry-1.docker.io" => DOCKER_HUB.to_owned(),
        other => other.to_owned(),
    }
}

fn split(text: &str, separator: char) -> (&str, Option<&str>) {
    (text.split_once(separator)).map_or((text, None), |(before, after)| (before, Some(after)))
}

fn is_component(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.starts_with(is_plain)
        && text.ends_with(is_plain)
        && text.chars().all(|c| is_word(c) && !c.is_ascii_uppercase())
}

fn is_tag(text: &str) -> bool {
    (1..=128).contains(&text.len()) && !text.starts_with(['.', '-']) && text.chars().all(is_word)
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_are_read_as_docker_writes_them() {
        let digest = Digest::of(b"");
        for (text, shown) in [
            ("oci://Example.com/a/b:V1 ", "example.com/a/b:V1"),
            ("localhost/a", "localhost/a"),
            ("[::1]:5000/a_b/c.d", "[::1]:5000/a_b/c.d"),
            ("index.docker.io/a", "docker.io/library/a"),
        ] {
            let reference: Reference = text.parse().unwrap();
            assert_eq!(reference.to_string(), shown);
            let pinned = format!("{shown}@{digest}");
            assert_eq!(pinned.clone().try_into(), Ok(reference.pin(digest.clone())));
            assert!(Digest::find_all(&format!("a@b: '{pinned}'")).eq([digest.clone()]));
        }
    }

    #[test]
    fn a_mistyped_or_unpinned_reference_is_refused_with_the_way_out() {
        for (text, way_out) in [
            ("example.com/a:1", "policy pack oci://example.com/a:1`"),
            ("team/policy", "starts with the registry"),
            ("user:password@example.com/a", "starts with the registry"),
            ("https://example.com/a", "no http:// or https://"),
            ("example.com/Team/a", "lower-case"),
            ("example.com/a/../b", "lower-case"),
            ("example.com/a?b", "lower-case"),
            ("example.com/a:1/../b", "tag"),
            ("example.com/a@sha256:abc", "64 lower-case"),
        ] {
            let error = Pinned::try_from(text.to_owned()).unwrap_err();
            assert!(error.contains(way_out), "{text}: {error}");
        }
    }

    #[test]
    fn a_scope_matches_whole_labels_and_whole_folders() {
        let reference: Reference = "eu.example.com/team/policy".parse().unwrap();
        for scope in [
            "eu.example.com",
            "*.example.com/team/",
            "EU.example.com/team/policy",
        ] {
            assert!(reference.is_in(scope), "{scope}");
        }
        for scope in [
            "example.com",
            "eu.example",
            "*.com",
            "eu.example.com:5000",
            "eu.example.com/tea",
            "eu.example.com/team/policy/more",
        ] {
            assert!(!reference.is_in(scope), "{scope}");
        }
    }
}
