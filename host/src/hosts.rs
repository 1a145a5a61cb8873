//! The servers that the platform lets tenants have the operator call.

use std::str::FromStr;

use reqwest::Url;

/// A server, or with `*.` before its name every server below that name.
#[derive(Clone, Debug, PartialEq)]
pub struct AllowedHost {
    origin: Url,
    is_wildcard: bool,
}

impl AllowedHost {
    /// Whether the URL is on this server, with the same scheme and port.
    pub fn allows(&self, url: &Url) -> bool {
        let (ours, theirs) = (self.origin.host_str(), url.host_str());
        let is_below = || Some(url.domain()?.strip_suffix(ours?)?.ends_with('.'));
        let is_same_host = match self.is_wildcard {
            true => is_below() == Some(true),
            false => ours == theirs,
        };
        is_same_host && (url.scheme(), url.port()) == (self.origin.scheme(), self.origin.port())
    }
}

/// A URL's server, as an administrator would write it in order to allow it. The rest may be secret.
pub fn name(url: &Url) -> String {
    let origin = url.origin().ascii_serialization();
    origin.trim_start_matches("https://").to_owned()
}

impl FromStr for AllowedHost {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (scheme, rest) = text
            .trim()
            .split_once("://")
            .unwrap_or(("https", text.trim()));
        let host = rest.strip_prefix("*.");
        let origin = Url::parse(&format!("{scheme}://{}", host.unwrap_or(rest))).ok();
        let is_origin = |url: &Url| {
            matches!(scheme, "http" | "https")
                && url.as_str() == url.origin().ascii_serialization() + "/"
                && !url.as_str().contains('*')
        };
        let origin = origin.filter(is_origin).ok_or(
            "expected a host with no path, such as hooks.slack.com, *.example.com or http://chat.internal:8080",
        )?;
        let is_wildcard = host.is_some();
        Ok(Self {
            origin,
            is_wildcard,
        })
    }
}

#[cfg(test)]
mod fuzz {
    use super::*;
    use crate::fuzz::fuzz_text;

    #[test]
    fn a_host_allows_only_what_it_spells_and_a_urls_name_allows_that_url() {
        let seeds = [
            "*.chat.test https://me:pw@a.chat.test/b?c",
            "http://[::1]:8080 http://[::1]:8080/a",
            "chat.test https://chat.test.other.test/chat.test",
        ];
        fuzz_text(&seeds, |text| {
            let (allowed, url) = text.split_once(' ')?;
            let (allowed, url) = (allowed.parse::<AllowedHost>().ok()?, Url::parse(url).ok()?);
            if allowed.allows(&url) {
                let labels = |url: &Url| {
                    Vec::from_iter(url.host_str().unwrap().rsplit('.').map(str::to_owned))
                };
                assert!(labels(&url).starts_with(&labels(&allowed.origin)));
                assert_eq!(
                    url.port_or_known_default(),
                    allowed.origin.port_or_known_default()
                );
            }
            (matches!(url.scheme(), "http" | "https") && !url.host_str()?.contains('*'))
                .then_some(())?;
            assert!(name(&url).parse::<AllowedHost>().unwrap().allows(&url));
            Some(())
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_that_scheme_host_and_port_are_allowed() {
        for (allowed, url, is_allowed) in [
            ("Hooks.Example.com", "https://hooks.example.com:443/a", true),
            (
                "https://hooks.example.com/",
                "https://hooks.example.com/a",
                true,
            ),
            ("hooks.example.com", "http://hooks.example.com/a", false),
            (
                "hooks.example.com",
                "https://hooks.example.com:8443/a",
                false,
            ),
            (
                "hooks.example.com",
                "https://hooks.example.com@other.test/",
                false,
            ),
            (
                "hooks.example.com",
                "https://hooks.example.com.other.test/",
                false,
            ),
            ("*.example.com", "https://a.b.example.com/", true),
            ("*.example.com", "https://badexample.com/", false),
            ("http://127.0.0.1:81", "http://127.0.0.1:81/a", true),
            ("http://127.0.0.1:81", "http://127.0.0.1:82/a", false),
        ] {
            let host: AllowedHost = allowed.parse().unwrap();
            assert_eq!(
                host.allows(&url.parse().unwrap()),
                is_allowed,
                "{allowed} {url}"
            );
        }
        for wrong in [
            "",
            "*",
            "a.*.com",
            "example.com/path",
            "ftp://a",
            "me@a.test",
        ] {
            assert!(wrong.parse::<AllowedHost>().is_err(), "{wrong}");
        }
    }
}
