//! A client of the provider registry protocol.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::{Client, ClientBuilder, Response, Url, redirect};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::size::Size;

/// The name of the service that has a host's providers.
pub const PROVIDERS: &str = "providers.v1";
const MAX_DOCUMENT: Size = Size::mib(16);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const READ_TIMEOUT: Duration = Duration::from_secs(30);

/// A host that has providers.
pub struct Registry {
    /// The URL of each of its services, by name.
    pub services: BTreeMap<String, String>,
    providers: Url,
}

/// Where a registry says that a package is, and what it must hold.
pub struct Download {
    /// The package's URL.
    pub url: Url,
    /// Its SHA-256.
    pub shasum: String,
    /// The registry's whole answer, with absolute URLs.
    pub document: Value,
}

/// A builder for a client that speaks only HTTPS, also after a redirect.
pub fn client() -> ClientBuilder {
    crate::http::builder()
        .https_only(true)
        .redirect(redirect::Policy::default())
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(READ_TIMEOUT)
}

/// Checks that a text is only a host's name, with or without a port.
pub fn host(text: &str) -> Result<String, &'static str> {
    let is_allowed = |it: char| it.is_ascii_alphanumeric() || ".-:".contains(it);
    let is_host = text.chars().all(is_allowed) && Url::parse(&format!("https://{text}")).is_ok();
    (is_host.then(|| text.to_ascii_lowercase()))
        .ok_or("expected a host's name with no scheme or path, such as registry.opentofu.org")
}

/// Reads the JSON of a successful reply.
pub async fn document<T: DeserializeOwned>(reply: Response) -> Result<T> {
    let body = crate::http::body(reply.error_for_status()?, MAX_DOCUMENT).await?;
    let body = body.with_context(|| format!("the answer is larger than {MAX_DOCUMENT}"))?;
    Ok(serde_json::from_slice(&body)?)
}

impl Registry {
    /// Asks a host for its services.
    pub async fn discover(client: &Client, host: &str) -> Result<Self> {
        let request = client.get(format!("https://{host}/.well-known/terraform.json"));
        let reply = request.send().await?;
        let base = reply.url().clone();
        let listed: BTreeMap<String, Value> = document(reply).await?;
        let resolve = |(name, url): (String, Value)| {
            Some((name, String::from(base.join(url.as_str()?).ok()?)))
        };
        let services = BTreeMap::from_iter(listed.into_iter().filter_map(resolve));
        let providers = services.get(PROVIDERS).context("it has no providers")?;
        Ok(Self {
            providers: providers.parse()?,
            services,
        })
    }

    /// The URL of a path among its providers.
    pub fn url(&self, path: &[&str]) -> Url {
        crate::http::join(&self.providers, path.iter().copied())
    }
}

impl Download {
    /// Reads a registry's answer about one package.
    pub async fn read(reply: Response) -> Result<Self> {
        let base = reply.url().clone();
        let mut document: Value = document(reply).await?;
        for name in ["download_url", "shasums_url", "shasums_signature_url"] {
            let url = document[name].as_str();
            let url = base.join(url.with_context(|| format!("the answer has no {name}"))?)?;
            document[name] = url.as_str().into();
        }
        let text = |name| document[name].as_str().unwrap_or_default();
        Ok(Self {
            url: text("download_url").parse()?,
            shasum: text("shasum").to_ascii_lowercase(),
            document,
        })
    }
}

#[cfg(test)]
mod fuzz {
    use futures::FutureExt;

    use super::*;
    use crate::fuzz::{fuzz, fuzz_text};

    #[test]
    fn a_packages_name_leads_only_to_that_registrys_providers() {
        let seeds = [
            "Registry.test:8443 acme a/b 1.0 .. %2e%2e",
            "a.test .\t. .\n. b",
        ];
        fuzz_text(&seeds, |text| {
            let mut words = text.split(' ');
            let providers = format!("https://{}/v1/providers/", host(words.next()?).ok()?);
            let registry = Registry {
                services: BTreeMap::new(),
                providers: providers.parse().ok()?,
            };
            let url = registry.url(&Vec::from_iter(words));
            assert_eq!(url.origin(), registry.providers.origin());
            assert!(url.path().starts_with("/v1/providers"), "{url}");
            assert!(url.query().is_none() && url.fragment().is_none());
            Some(())
        });
    }

    #[test]
    fn an_answer_is_refused_or_has_only_absolute_urls() {
        let seeds = [
            r#"{"download_url":"../a.zip","shasums_url":"//a.test/b","shasums_signature_url":"https://a.test/c","shasum":"AB"}"#,
        ];
        fuzz(&seeds, |bytes| {
            let reply = axum::http::Response::new(bytes.to_vec());
            let download = Download::read(reply.into()).now_or_never().unwrap().ok()?;
            for name in ["download_url", "shasums_url", "shasums_signature_url"] {
                assert!(download.document[name].as_str().unwrap().contains(':'));
            }
            assert!(!download.shasum.contains(|c: char| c.is_ascii_uppercase()));
            Some(())
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_registry_is_named_by_its_host_alone() {
        assert_eq!(host("Example.com:8443").unwrap(), "example.com:8443");
        for text in ["", "https://example.com", "example.com/a", "a@b", "a:b"] {
            assert!(host(text).is_err(), "{text}");
        }
    }
}
