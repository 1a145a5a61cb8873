//! Answers a registry's challenge, with a password or with a token from the service that it names.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::header::{CONTENT_TYPE, HeaderValue};
use reqwest::{Client, RequestBuilder, Url};
use secrecy::ExposeSecret;
use serde::Deserialize;

use super::Error;
use super::credentials::Credentials;

/// A `WWW-Authenticate` header.
#[derive(Debug, PartialEq, Eq)]
pub enum Challenge {
    Basic,
    Bearer { realm: String, service: String },
}

/// Token services use either name, or both.
#[derive(Deserialize)]
struct Grant {
    token: Option<String>,
    access_token: Option<String>,
}

impl Challenge {
    pub fn parse(header: &str) -> Option<Self> {
        let (scheme, mut rest) = header.split_once(' ').unwrap_or((header, ""));
        let mut parameters = BTreeMap::new();
        while let Some((name, after)) = rest.split_once('=') {
            let value;
            (value, rest) = match after.strip_prefix('"') {
                Some(quoted) => quoted.split_once('"')?,
                None => after.split_once(',').unwrap_or((after, "")),
            };
            let name = name.trim_matches([',', ' ']).to_lowercase();
            parameters.insert(name, value.to_owned());
        }
        match scheme.to_lowercase().as_str() {
            "basic" => Some(Self::Basic),
            "bearer" => Some(Self::Bearer {
                realm: parameters.remove("realm")?,
                service: parameters.remove("service").unwrap_or_default(),
            }),
            _ => None,
        }
    }
}

/// The request that asks the service at `realm` for a token.
pub fn token_request(
    http: &Client,
    mut realm: Url,
    service: &str,
    scope: &str,
    credentials: Option<&Credentials>,
) -> RequestBuilder {
    let wanted = [("service", service), ("scope", scope)];
    match credentials {
        Some(Credentials::Refresh(token)) => {
            let endpoint = realm.clone();
            (realm.query_pairs_mut().clear().extend_pairs(wanted))
                .append_pair("grant_type", "refresh_token")
                .append_pair("client_id", "runwarden")
                .append_pair("refresh_token", token.expose_secret());
            (http.post(endpoint))
                .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
                .body(realm.query().unwrap_or_default().to_owned())
        }
        Some(Credentials::Password(user, password)) => {
            (http.get(realm).query(&wanted)).basic_auth(user, Some(password.expose_secret()))
        }
        _ => http.get(realm).query(&wanted),
    }
}

/// The `Authorization` header for the token in a service's reply.
pub fn granted(reply: &[u8]) -> Result<HeaderValue, Error> {
    let grant = serde_json::from_slice::<Grant>(reply).ok();
    let mut tokens = grant.into_iter().flat_map(|it| [it.token, it.access_token]);
    let token = tokens.find_map(|token| token.filter(|it| !it.is_empty()));
    (token.and_then(|token| header("Bearer", &token))).ok_or(Error::Protocol("gave no token"))
}

/// The `Authorization` header for credentials that the registry takes as they are.
pub fn direct(credentials: &Credentials) -> Option<HeaderValue> {
    match credentials {
        Credentials::Password(user, password) => {
            let pair = format!("{user}:{}", password.expose_secret());
            header("Basic", &BASE64_STANDARD.encode(pair))
        }
        Credentials::Bearer(token) => header("Bearer", token.expose_secret()),
        Credentials::Refresh(_) => None,
    }
}

fn header(scheme: &str, secret: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(format!("{scheme} {secret}")).ok()?;
    value.set_sensitive(true);
    Some(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_challenge_is_read_with_or_without_quotes() {
        let bearer = Some(Challenge::Bearer {
            realm: "https://a.test/token?a=b".into(),
            service: "a.test".into(),
        });
        for header in [
            r#"Bearer scope="repository:a:pull,push",realm="https://a.test/token?a=b",service="a.test""#,
            r#"bearer service=a.test, Realm="https://a.test/token?a=b""#,
        ] {
            assert_eq!(Challenge::parse(header), bearer);
        }
        assert_eq!(Challenge::parse("Basic"), Some(Challenge::Basic));
        assert_eq!(Challenge::parse(r#"Bearer realm="open"#), None);
    }
}
