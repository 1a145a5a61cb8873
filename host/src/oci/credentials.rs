//! Credentials for a registry, from Docker's `config.json` or a pull Secret of the same format.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::{Command, Stdio};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use secrecy::SecretString;
use serde::Deserialize;

use super::Reference;
use super::reference::DOCKER_HUB;
use crate::files;

/// The name under which Docker stores the credentials for Docker Hub.
const DOCKER_HUB_KEY: &str = "https://index.docker.io/v1/";

/// What proves to a registry who is asking.
#[derive(Debug)]
pub enum Credentials {
    /// A user's name and password.
    Password(String, SecretString),
    /// An OAuth 2 refresh token, which Docker calls an identity token.
    Refresh(SecretString),
    /// A token that the registry itself accepts.
    Bearer(SecretString),
}

/// Docker's `config.json`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DockerConfig {
    auths: BTreeMap<String, Login>,
    creds_store: String,
    cred_helpers: BTreeMap<String, String>,
}

/// An entry of `auths`, or a credential helper's reply.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Login {
    auth: String,
    #[serde(alias = "Username")]
    username: String,
    #[serde(alias = "Secret")]
    password: String,
    identitytoken: String,
    registrytoken: String,
}

impl DockerConfig {
    /// Reads the file. The error does not quote it.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        match files::text(bytes).map_err(|_| "it is not text")?.trim_end() {
            "" => Ok(Self::default()),
            text => serde_json::from_str(text).map_err(|error| {
                format!("it is not Docker's config.json; see line {}", error.line())
            }),
        }
    }

    /// The credentials in the file itself whose key matches `reference` most closely.
    pub fn stored(&self, reference: &Reference) -> Result<Option<Credentials>, String> {
        let matching = (self.auths.iter()).filter(|(key, _)| reference.is_in(scope(key)));
        let closest = matching.max_by_key(|(key, _)| (!key.contains('*'), scope(key).len()));
        closest.map_or(Ok(None), |(_, login)| login.credentials())
    }

    /// Like [`DockerConfig::stored`], but first runs the credential helper that the file names. It
    /// is only for the file of the person who runs the command.
    pub(super) fn with_helper(&self, reference: &Reference) -> Result<Option<Credentials>, String> {
        let mut helpers = self.cred_helpers.iter();
        let own = helpers.find(|(key, _)| reference.is_in(scope(key)));
        let helped = match own.map_or(&self.creds_store, |(_, name)| name).as_str() {
            "" => None,
            name => ask_helper(&format!("docker-credential-{name}"), &reference.registry)?,
        };
        helped.map_or_else(|| self.stored(reference), |found| Ok(Some(found)))
    }
}

impl Login {
    fn credentials(&self) -> Result<Option<Credentials>, String> {
        let (user, password) = match self.auth.as_str() {
            "" => (self.username.clone(), self.password.clone()),
            auth => decode(auth).ok_or("its `auth` is not USER:PASSWORD in base64")?,
        };
        Ok(match (&*self.registrytoken, &*self.identitytoken, &*user) {
            ("", "", _) if password.is_empty() => None,
            ("", "", "<token>") => Some(Credentials::Refresh(password.into())),
            ("", "", _) => Some(Credentials::Password(user, password.into())),
            ("", token, _) => Some(Credentials::Refresh(token.into())),
            (token, ..) => Some(Credentials::Bearer(token.into())),
        })
    }
}

fn decode(auth: &str) -> Option<(String, String)> {
    let bytes = BASE64_STANDARD.decode(auth.replace(['\r', '\n'], ""));
    let text = String::from_utf8(bytes.ok()?).ok()?;
    // `echo user:password | base64` encodes a newline too.
    let (user, password) = text.trim_end_matches(['\r', '\n']).split_once(':')?;
    Some((user.to_owned(), password.to_owned()))
}

/// A key may be a URL, such as `https://registry.example.com/v2/`.
fn scope(key: &str) -> &str {
    let key = key.split_once("://").map_or(key, |(_, rest)| rest);
    match key.trim_end_matches('/').split_once('/') {
        Some((registry, "v1" | "v2")) => registry,
        _ => key,
    }
}

fn ask_helper(program: &str, registry: &str) -> Result<Option<Credentials>, String> {
    let key = match registry {
        DOCKER_HUB => DOCKER_HUB_KEY,
        other => other,
    };
    let ask = || {
        let mut helper = Command::new(program);
        let helper = helper.arg("get").stdin(Stdio::piped());
        let mut child = helper.stdout(Stdio::piped()).spawn()?;
        // A helper may exit without reading.
        let _ = child
            .stdin
            .take()
            .map(|mut it| it.write_all(key.as_bytes()));
        child.wait_with_output()
    };
    let output = ask().map_err(|error| format!("cannot run its helper {program}: {error}"))?;
    match serde_json::from_slice::<Login>(&output.stdout) {
        Ok(login) if output.status.success() => login.credentials(),
        _ if output.stdout.starts_with(b"credentials not found") => Ok(None),
        _ => Err(format!(
            "its helper {program} gave no credentials ({}); log in to {registry} again",
            output.status
        )),
    }
}

#[cfg(test)]
mod tests {
    use secrecy::ExposeSecret;
    use serde_json::{Value, json};

    use super::*;

    fn found(auths: Value, reference: &str) -> Option<String> {
        let file = format!("\u{feff}{}\r\n", json!({"auths": auths}));
        let config = DockerConfig::parse(file.as_bytes()).unwrap();
        Some(match config.stored(&reference.parse().unwrap()).unwrap()? {
            Credentials::Password(user, it) => format!("{user} {}", it.expose_secret()),
            Credentials::Refresh(it) => format!("refresh {}", it.expose_secret()),
            Credentials::Bearer(it) => format!("bearer {}", it.expose_secret()),
        })
    }

    #[test]
    fn each_registry_gets_its_own_closest_credentials_and_no_others() {
        let auths = json!({
            "https://index.docker.io/v1/": {"auth": BASE64_STANDARD.encode("hub:a:b\n")},
            "*.example.com": {"username": "any", "password": "c"},
            "a.example.com": {"username": "", "identitytoken": "d"},
            "https://a.example.com/team": {"registrytoken": "e"},
            "helped.test": {},
        });
        for (reference, expected) in [
            ("docker.io/me/policy", Some("hub a:b")),
            ("b.example.com/policy", Some("any c")),
            ("a.example.com/teams/policy", Some("refresh d")),
            ("a.example.com/team/policy", Some("bearer e")),
            ("a.example.com.evil.test/policy", None),
            ("a.example.com:8443/policy", None),
            ("helped.test/policy", None),
        ] {
            assert_eq!(found(auths.clone(), reference).as_deref(), expected);
        }
    }

    #[test]
    fn an_error_does_not_quote_the_file() {
        let error = DockerConfig::parse(br#"{"auths": {"a.test": "hunter2"}}"#).err();
        assert_eq!(error.unwrap(), "it is not Docker's config.json; see line 1");
    }
}
