//! A channel's Secret, and one request to it.

use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, StatusCode, Url};
use ring::hmac;

use super::notice::Notice;
use super::payload::Format;
use crate::cluster::secret_key;
use crate::files::{self, yaml::suggest};
use crate::hosts::{self, AllowedHost};
use crate::http;
use crate::lifecycle::errors::printable;
use crate::lifecycle::hex;

/// The label that makes a Secret a channel.
pub const LABEL: &str = "runwarden.io/channel";
const KEYS: [&str; 3] = ["url", "format", "key"];
const SIGNATURE: &str = "X-Runwarden-Signature-256";
const TIMEOUT: Duration = Duration::from_secs(10);

/// Where notices go. Its URL is a secret, so no message has more of it than the host.
pub struct Channel {
    url: Url,
    pub format: Format,
    key: Option<hmac::Key>,
}

/// Why a notice was not delivered.
pub enum Failure {
    /// The channel will never take this notice, but may take the next.
    Refused(String),
    /// It wants fewer requests, perhaps none for this long.
    Throttled(Option<Duration>),
    /// It takes nothing at present.
    Down(String),
}

impl Channel {
    /// `None` if the label switches it off. `hosts` limits where a tenant's channel may be.
    pub fn read(secret: &Secret, hosts: Option<&[AllowedHost]>) -> Result<Option<Self>, String> {
        match secret.labels().get(LABEL).map(String::as_str) {
            Some("true") => {}
            Some("false") | None => return Ok(None),
            Some(other) => return Err(format!("its label {LABEL} is `{other}`; write \"true\"")),
        }
        // A mistyped `key` would leave the notices unsigned.
        let mut keys = secret.data.iter().flatten().map(|(key, _)| key);
        if let Some(other) = keys.find(|key| !KEYS.contains(&key.as_str())) {
            return Err(format!(
                "it has the key `{other}`; {}",
                suggest(other, KEYS)
            ));
        }
        let text = |key: &str| match secret_key(secret, key).map(files::text) {
            Some(Ok(text)) if text.trim().is_empty() => Err(format!("its `{key}` is empty")),
            Some(Ok(text)) => Ok(Some(text.trim().to_owned())),
            Some(Err(_)) => Err(format!("its `{key}` is not text")),
            None => Ok(None),
        };
        let url = Url::parse(&text("url")?.ok_or("it has no key `url`")?).ok();
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("its `url` must begin with https:// or http://")?;
        if hosts.is_some_and(|hosts| !hosts.iter().any(|host| host.allows(&url))) {
            return Err(format!(
                "the platform does not allow the host {}; ask an administrator to add it to the chart's channels.allowedHosts",
                hosts::name(&url)
            ));
        }
        Ok(Some(Self {
            url,
            format: text("format")?.map_or(Ok(Format::Json), |it| it.parse())?,
            key: text("key")?.map(|key| hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes())),
        }))
    }

    pub async fn send(&self, client: &Client, notice: &Notice) -> Result<(), Failure> {
        let body = self.format.render(notice).to_string();
        let mut request = client.post(self.url.clone()).timeout(TIMEOUT);
        if let Some(key) = &self.key {
            let signature = hex(hmac::sign(key, body.as_bytes()).as_ref());
            request = request.header(SIGNATURE, format!("sha256={signature}"));
        }
        let request = request.header(CONTENT_TYPE, "application/json").body(body);
        let host = hosts::name(&self.url);
        let response = request.send().await.map_err(|error| {
            let cause = printable(&http::cause(error), 200);
            Failure::Down(format!("{host} cannot be reached: {cause}"))
        })?;
        let answered = || format!("{host} answered {}", response.status());
        match response.status() {
            status if status.is_success() => Ok(()),
            StatusCode::TOO_MANY_REQUESTS => Err(Failure::Throttled(http::retry_after(&response))),
            StatusCode::BAD_REQUEST
            | StatusCode::PAYLOAD_TOO_LARGE
            | StatusCode::UNPROCESSABLE_ENTITY => Err(Failure::Refused(answered())),
            _ => Err(Failure::Down(answered())),
        }
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::ByteString;

    use super::*;

    fn read(label: &str, data: &[(&str, &str)]) -> Result<Option<Channel>, String> {
        let data = (data.iter()).map(|&(key, value)| (key.into(), ByteString(value.into())));
        let mut secret = Secret {
            data: Some(data.collect()),
            ..Secret::default()
        };
        secret.labels_mut().insert(LABEL.into(), label.into());
        Channel::read(&secret, Some(&["chat.test".parse().unwrap()]))
    }

    #[test]
    fn values_are_read_as_files_leave_them() {
        let data = [
            ("url", "\u{feff}https://chat.test/a\r\n"),
            ("format", "Slack\n"),
        ];
        let channel = read("true", &data).unwrap().unwrap();
        assert_eq!(channel.url.as_str(), "https://chat.test/a");
        assert_eq!(channel.format, Format::Slack);
        assert!(read("false", &[]).unwrap().is_none());
    }

    #[test]
    fn a_mistake_is_named_and_the_url_is_not() {
        let url = ("url", "https://chat.test/token");
        for (label, data, expected) in [
            ("yes", &[url][..], "write \"true\""),
            ("true", &[], "no key `url`"),
            ("true", &[url, ("keys", "k")], "did you mean `key`?"),
            ("true", &[url, ("key", "\n")], "`key` is empty"),
            (
                "true",
                &[url, ("format", "discord")],
                "json, slack or teams",
            ),
            ("true", &[("url", "chat.test/token")], "must begin with"),
            (
                "true",
                &[("url", "https://other.test/token")],
                "the host other.test;",
            ),
        ] {
            let error = read(label, data).err().unwrap();
            assert!(
                error.contains(expected) && !error.contains("token"),
                "{error}"
            );
        }
    }

    mod fuzz {
        use super::*;
        use crate::fuzz::fuzz_text;

        #[test]
        fn a_channel_is_on_an_allowed_host_and_no_error_has_its_path() {
            fuzz_text(
                &["\u{feff}https://me@chat.test:443", "http://other.test"],
                |server| {
                    let url = format!("{server}/a/canary");
                    let found = read("true", &[("url", &url)]).inspect_err(|why| {
                        assert!(!why.contains("/canary"), "{why}");
                    });
                    assert_eq!(hosts::name(&found.ok()??.url), "chat.test");
                    Some(())
                },
            );
        }
    }
}
