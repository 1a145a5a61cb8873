//! Requests to a forge's API with one token: one at a time, in pages, and within its rate limits.

use std::time::Duration;

use reqwest::header::{ACCEPT, LINK, LOCATION};
use reqwest::{Client, Method, Response, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

use crate::api::stack::Provider;
use crate::lifecycle::errors::printable;
use crate::size::Size;
use crate::{hosts, http};

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REPLY: Size = Size::mib(16);
const MAX_PAGES: usize = 30;
const MAX_TRIES: usize = 4;
/// GitHub asks for a second between writes, and for a minute after a limit that names no time.
const AFTER_WRITE: Duration = Duration::from_secs(1);
const AFTER_LIMIT: Duration = Duration::from_secs(60);

pub struct Transport {
    http: Client,
    provider: Provider,
    token: String,
    /// When the next request may be sent. It is locked while one is under way.
    turn: Mutex<Instant>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{host} answered {status}{}", advice(*status, message))]
    Status {
        host: String,
        status: StatusCode,
        message: String,
    },
    #[error("{0}")]
    Unusable(String),
}

struct Page {
    body: Vec<u8>,
    next: Option<Url>,
}

impl Transport {
    pub fn new(provider: Provider, token: &str) -> reqwest::Result<Self> {
        Ok(Self {
            http: http::builder().timeout(TIMEOUT).build()?,
            provider,
            token: token.to_owned(),
            turn: Mutex::new(Instant::now()),
        })
    }

    pub async fn get<T: DeserializeOwned>(&self, url: Url) -> Result<T, Error> {
        parse(&self.send(Method::GET, url, None).await?.body)
    }

    /// Every page of a list. A part is never returned, because what is missing would count as gone.
    pub async fn list<T: DeserializeOwned>(&self, mut url: Url) -> Result<Vec<T>, Error> {
        url.query_pairs_mut().append_pair("per_page", "100");
        let mut all = Vec::new();
        for _ in 0..MAX_PAGES {
            let page = self.send(Method::GET, url, None).await?;
            all.extend(parse::<Vec<T>>(&page.body)?);
            match page.next {
                Some(next) => url = next,
                None => return Ok(all),
            }
        }
        Err(Error::Unusable(format!(
            "a list has more than {MAX_PAGES} pages"
        )))
    }

    pub async fn write(&self, method: Method, url: Url, body: &Value) -> Result<(), Error> {
        self.send(method, url, Some(body)).await.map(drop)
    }

    /// Waits out rate limits, and follows redirects as after a rename. The token never leaves the server.
    async fn send(
        &self,
        method: Method,
        mut url: Url,
        body: Option<&Value>,
    ) -> Result<Page, Error> {
        let (mut turn, host) = (self.turn.lock().await, hosts::name(&url));
        let unreachable =
            |cause: String| Error::Unusable(format!("{host} cannot be reached: {cause}"));
        for tries in 1.. {
            sleep_until(*turn).await;
            let mut request = self.http.request(method.clone(), url.clone());
            if self.provider == Provider::GitHub {
                request = request.header(ACCEPT, "application/vnd.github+json");
                request = request.header("X-GitHub-Api-Version", "2022-11-28");
            }
            if let Some(body) = body {
                request = request.json(body);
            }
            let response = request.bearer_auth(&self.token).send().await;
            let response = response.map_err(|error| unreachable(http::cause(error)))?;
            let (status, pause) = (response.status(), rate_limit(&response));
            let (moved, next) = (redirect(&response, &url), next_page(&response, &url));
            let reply = http::body(response, MAX_REPLY).await;
            let reply = reply.map_err(|error| unreachable(http::cause(error)))?;
            let reply = reply.ok_or(Error::Unusable(format!(
                "a reply of {host} is over {MAX_REPLY}"
            )))?;
            let message = if status.is_success() {
                String::new()
            } else {
                message(&reply)
            };
            let is_limited = status == StatusCode::TOO_MANY_REQUESTS
                || status == StatusCode::FORBIDDEN
                    && (pause.is_some() || message.contains("rate limit"));
            let usual = if body.is_some() {
                AFTER_WRITE
            } else {
                Duration::ZERO
            };
            *turn = Instant::now() + pause.unwrap_or(if is_limited { AFTER_LIMIT } else { usual });
            match moved {
                _ if status.is_success() => {
                    return Ok(Page {
                        body: reply,
                        next: next?,
                    });
                }
                Some(moved) if tries < MAX_TRIES => url = moved,
                None if is_limited && tries < MAX_TRIES => {}
                _ => {
                    return Err(Error::Status {
                        host,
                        status,
                        message,
                    });
                }
            }
        }
        unreachable!("the last try returns")
    }
}

impl Error {
    pub fn is(&self, code: StatusCode) -> bool {
        matches!(self, Self::Status { status, .. } if *status == code)
    }
}

/// How long the server asks to be left alone. GitLab spells the headers without `x-`.
fn rate_limit(response: &Response) -> Option<Duration> {
    let number = |name: &str| {
        let headers = response.headers();
        let value = headers.get(name).or(headers.get(format!("x-{name}")))?;
        value.to_str().ok()?.parse::<u64>().ok()
    };
    let reset = number("ratelimit-reset").filter(|_| number("ratelimit-remaining") == Some(0));
    let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    let until_reset = reset.map(|at| Duration::from_secs(at).saturating_sub(now));
    http::retry_after(response).or(until_reset.map(|it| it.min(http::LONGEST_PAUSE)))
}

fn redirect(response: &Response, from: &Url) -> Option<Url> {
    let to = from
        .join(response.headers().get(LOCATION)?.to_str().ok()?)
        .ok()?;
    (response.status().is_redirection() && to.origin() == from.origin()).then_some(to)
}

fn next_page(response: &Response, from: &Url) -> Result<Option<Url>, Error> {
    let links = response.headers().get_all(LINK).iter();
    let mut links = links
        .filter_map(|it| it.to_str().ok())
        .flat_map(|it| it.split('<'));
    let next = links.find_map(|it| {
        it.split_once('>')
            .filter(|it| it.1.contains(r#"rel="next""#))
    });
    let Some((target, _)) = next else {
        return Ok(None);
    };
    let url = from
        .join(target)
        .ok()
        .filter(|it| it.origin() == from.origin());
    let elsewhere = "the next page of a list is on another server; set apiURL to that one";
    url.map(Some).ok_or(Error::Unusable(elsewhere.to_owned()))
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Error> {
    let why = "the reply is not what that provider's API gives; check provider and apiURL";
    serde_json::from_slice(body).map_err(|_| Error::Unusable(why.to_owned()))
}

fn message(body: &[u8]) -> String {
    let json: Value = serde_json::from_slice(body).unwrap_or_default();
    printable(json["message"].as_str().unwrap_or_default(), 200)
}

fn advice(status: StatusCode, message: &str) -> String {
    let said = if message.is_empty() {
        String::new()
    } else {
        format!(" ({message})")
    };
    match status.as_u16() {
        401 | 403 | 404 => said + "; check the token, and its rights to the repository",
        _ => said,
    }
}

#[cfg(test)]
mod fuzz {
    use super::*;
    use crate::fuzz::fuzz_text;

    #[test]
    fn no_reply_sends_the_token_elsewhere_or_pauses_for_ever() {
        let seeds = [
            "link: <?page=1>; rel=\"prev\", <https://api.test/a?page=2>; rel=\"next\"\nlocation: /b\n\
        x-ratelimit-remaining: 0\nx-ratelimit-reset: 99999999999\n\n{\"message\":\"a\\nb\"}",
            "link: <//other.test/a>; rel=\"next\"\nlocation: https://api.test:444/\nretry-after: 9999\n\n",
        ];
        let from = Url::parse("https://api.test/a").unwrap();
        fuzz_text(&seeds, move |text| {
            let (headers, body) = text.split_once("\n\n")?;
            assert!(!message(body.as_bytes()).contains(char::is_control));
            let mut reply = axum::http::Response::builder().status(StatusCode::FOUND);
            for (name, value) in headers.lines().filter_map(|line| line.split_once(": ")) {
                reply = reply.header(name, value);
            }
            let reply = Response::from(reply.body("").ok()?);
            assert!(rate_limit(&reply) <= Some(http::LONGEST_PAUSE));
            let next = next_page(&reply, &from).ok().flatten();
            for url in next.iter().chain(&redirect(&reply, &from)) {
                let server = (url.scheme(), url.host_str(), url.port());
                assert_eq!(server, ("https", Some("api.test"), None));
            }
            next.map(drop)
        });
    }
}
