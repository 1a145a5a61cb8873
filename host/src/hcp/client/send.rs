//! Sends requests with one token, within its budget, and repeats those that are safe to repeat.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use backon::Retryable;
use jiff::Timestamp;
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use reqwest::{Response, StatusCode};
use serde::de::DeserializeOwned;

use super::budget::{Budget, Priority, Slot};
use super::download::{self, Download};
use super::{Document, Error, Failure, Request, Resource, Server};
use crate::metrics::METRICS;

/// Sends requests with one token. Clones share its budget.
#[derive(Clone, Debug)]
pub struct Client {
    server: Arc<Server>,
    authorization: HeaderValue,
    pub(super) general: Arc<Budget>,
    run_lists: Arc<Budget>,
    priority: Priority,
}

impl Client {
    /// `None` if `token` cannot be a token: it is empty, or has characters that no header can hold.
    pub fn new(server: Arc<Server>, token: &str) -> Option<Self> {
        if token.is_empty() {
            return None;
        }
        let mut authorization = HeaderValue::try_from(format!("Bearer {token}")).ok()?;
        authorization.set_sensitive(true);
        let rate = server.rate_cap.min(REQUESTS_PER_SECOND);
        Some(Self {
            server,
            authorization,
            general: Budget::new(rate, Duration::from_secs(1)),
            run_lists: Budget::new(RUN_LISTS_PER_MINUTE, Duration::from_secs(60)),
            priority: Priority::Urgent,
        })
    }

    /// The same token and budget, queueing at another priority.
    pub fn at(&self, priority: Priority) -> Self {
        Self {
            priority,
            ..self.clone()
        }
    }

    /// How long this many requests take if they get this share of the token's rate limit.
    pub fn time_for(&self, requests: u32, share: f64) -> Duration {
        self.general.time_for(requests, share)
    }

    /// Sends a request whose reply does not matter.
    pub async fn send(&self, request: Request) -> Result<(), Error> {
        self.bytes(&request).await.map(drop)
    }

    /// Sends a request that answers with one resource.
    pub async fn one<A: DeserializeOwned>(&self, request: Request) -> Result<Resource<A>, Error> {
        Ok(self.document(request).await?.data)
    }

    /// Like [`Client::one`], but a 404 is `None`. The resource may be absent, or hidden from this token.
    pub async fn optional<A: DeserializeOwned>(
        &self,
        request: Request,
    ) -> Result<Option<Resource<A>>, Error> {
        match self.one(request).await {
            Err(error) if error.is_not_found() => Ok(None),
            found => found.map(Some),
        }
    }

    /// Sends a request and parses its whole reply.
    pub async fn document<D: DeserializeOwned>(
        &self,
        request: Request,
    ) -> Result<Document<D>, Error> {
        parse(&request, &self.bytes(&request).await?)
    }

    /// Like [`Client::document`], with the resources that `include` names, unless the server refuses them.
    pub async fn document_including<D: DeserializeOwned>(
        &self,
        request: Request,
        include: &str,
    ) -> Result<Document<D>, Error> {
        match self
            .document(request.clone().query("include", include))
            .await
        {
            Err(error) if error.status() == Some(400) => {}
            read => return read,
        }
        self.document(request).await
    }

    /// Like [`Client::document`], with the reply's fingerprint. A reply whose fingerprint is `known`
    /// is not parsed, which is most of what a large one costs.
    pub async fn changed_document<D: DeserializeOwned>(
        &self,
        request: Request,
        known: Option<u64>,
    ) -> Result<Option<(Document<D>, u64)>, Error> {
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        let body = self.bytes(&request).await?;
        let changed = Some(HASHER.hash_one(&body)).filter(|it| Some(*it) != known);
        (changed.map(|fingerprint| Ok((parse(&request, &body)?, fingerprint)))).transpose()
    }

    /// Reads every page of a list. It returns the whole list or an error, never a part.
    pub async fn list<A: DeserializeOwned>(
        &self,
        request: Request,
    ) -> Result<Vec<Resource<A>>, Error> {
        let broken = |why: &str| Err(Error::new(&request, Failure::Malformed(why.to_owned())));
        let (mut all, mut seen, mut total) = (Vec::new(), BTreeSet::new(), None);
        let mut number = 1;
        loop {
            let page: Document<Vec<Resource<A>>> =
                self.document(request.clone().page(number)).await?;
            let (next, count) = (page.next_page(), page.total_count());
            // Pages are cut by offset, so an insert or a delete makes one skip or repeat an entry.
            let repeats = !page
                .data
                .iter()
                .all(|resource| seen.insert(resource.id.clone()));
            if number > 1 && (repeats || count != total) {
                return broken("the list changed while it was being read");
            }
            total = count;
            all.extend(page.data);
            match next {
                None => return Ok(all),
                Some(next) if next == number + 1 && next <= MOST_PAGES => number = next,
                Some(_) => return broken("its pagination is inconsistent or never ends"),
            }
        }
    }

    /// Starts to fetch a signed URL, without the token. The URL is a secret, so errors call it `what`.
    pub async fn download(&self, what: &'static str, url: &str) -> Result<Download, Error> {
        Download::start(&self.server, what, url, None).await
    }

    /// The same for an address that needs the token. Only the API's own origin is given it.
    pub async fn download_as_user(&self, what: &'static str, url: &str) -> Result<Download, Error> {
        let _slot = self.general.acquire(self.priority).await;
        Download::start(&self.server, what, url, Some(&self.authorization)).await
    }

    /// Puts a file at a signed URL, without the token.
    pub async fn upload(&self, what: &str, url: &str, file: Vec<u8>) -> Result<(), Error> {
        let (server, fail) = (&self.server, |it| {
            Error::new(format!("uploading {what}"), it)
        });
        let url = server.signed_url(&server.address, url).map_err(fail)?;
        let request = (server.http.put(url)).header(CONTENT_TYPE, "application/octet-stream");
        match request.body(file).timeout(server.timeout).send().await {
            Ok(reply) if reply.status().is_success() => Ok(()),
            Ok(reply) => Err(fail(Failure::from_reply(reply.status().as_u16(), &[]))),
            Err(error) => Err(fail(error.into())),
        }
    }

    /// Sends a request that answers with a file, or with a redirect to one.
    pub async fn follow(&self, what: &'static str, request: Request) -> Result<Download, Error> {
        let response = retry(&request, || self.unthrottled(&request)).await?;
        Download::from_reply(&self.server, what, response).await
    }

    /// Whether this token may fetch the file that `request` would redirect to. It is not fetched.
    pub async fn offers(&self, request: Request) -> Result<bool, Error> {
        match retry(&request, || self.unthrottled(&request)).await {
            Ok(response) => Ok(response.status() != StatusCode::NO_CONTENT),
            Err(error) if error.is_denied() => Ok(false),
            Err(error) => Err(error),
        }
    }

    async fn bytes(&self, request: &Request) -> Result<Vec<u8>, Error> {
        let read = || async {
            let mut response = self.unthrottled(request).await?;
            if response.status().is_redirection() {
                let text = "a redirect, which is not followed: check the server's address".into();
                let status = response.status().as_u16();
                return Err(Failure::Status { status, text });
            }
            download::body(&mut response, LARGEST_REPLY).await
        };
        retry(request, read).await
    }

    /// Returns a success or a redirect, with its body unread. A 429 means that nothing was done, so
    /// any request is sent again after one.
    async fn unthrottled(&self, request: &Request) -> Result<Response, Failure> {
        let mut throttled = 0;
        loop {
            let mut response = self.send_once(request).await?;
            let status = response.status();
            if status == StatusCode::TOO_MANY_REQUESTS {
                let budget = if request.lists_runs() {
                    &self.run_lists
                } else {
                    &self.general
                };
                budget.pause(reset(&response));
                throttled += 1;
                if throttled < MOST_THROTTLED_TRIES {
                    continue;
                }
            }
            if status.is_success() || status.is_redirection() {
                return Ok(response);
            }
            let body = download::body(&mut response, LARGEST_ERROR)
                .await
                .unwrap_or_default();
            return Err(Failure::from_reply(status.as_u16(), &body));
        }
    }

    async fn send_once(&self, request: &Request) -> Result<Response, Failure> {
        let url = request
            .url(&self.server.address)
            .ok_or(Failure::Unsent("an id or name is empty or only dots"))?;
        let mut builder = self.server.http.request(request.method.clone(), url);
        builder = builder.header(AUTHORIZATION, self.authorization.clone());
        builder = builder
            .header(ACCEPT, MEDIA_TYPE)
            .header(CONTENT_TYPE, MEDIA_TYPE);
        if let Some(body) = &request.body {
            builder = builder.body(body.to_string());
        }
        let _slots = match time_left(request)? {
            Some(left) => tokio::time::timeout(left, self.slots(request))
                .await
                .map_err(|_| TOO_LATE)??,
            None => self.slots(request).await?,
        };
        let timeout = time_left(request)?
            .unwrap_or(Duration::MAX)
            .min(self.server.timeout);
        let response = builder.timeout(timeout).send().await;
        METRICS.hcp_requested(response.as_ref().ok().map(|it| it.status().as_u16()));
        let response = response?;
        tracing::debug!(%request, status = response.status().as_u16(), "HCP request");
        if !request.lists_runs()
            && response.status().is_success()
            && let Some(limit) = header::<usize>(&response, "x-ratelimit-limit")
        {
            self.general.set_limit(limit.min(self.server.rate_cap));
        }
        Ok(response)
    }

    /// A request that lists runs never waits for its own limit, which could block a worker for a minute.
    async fn slots(&self, request: &Request) -> Result<(Slot, Option<Slot>), Failure> {
        let general = self.general.acquire(self.priority).await;
        if !request.lists_runs() {
            return Ok((general, None));
        }
        let reserve = if self.priority == Priority::Urgent {
            0
        } else {
            RUN_LISTS_PER_MINUTE / 2
        };
        let spent = Failure::Unsent("this minute's allowance of run listings is spent");
        Ok((
            general,
            Some(self.run_lists.try_acquire(reserve).ok_or(spent)?),
        ))
    }
}

const MEDIA_TYPE: &str = "application/vnd.api+json";
const REQUESTS_PER_SECOND: usize = 30;
const RUN_LISTS_PER_MINUTE: usize = 30;
const MOST_PAGES: u32 = 1_000;
const MOST_TRIES: u32 = 3;
const MOST_THROTTLED_TRIES: u32 = 8;
const LARGEST_REPLY: usize = 64 << 20;
const LARGEST_ERROR: usize = 64 << 10;
const TOO_LATE: Failure =
    Failure::Unsent("its deadline passed while it waited for the request budget");

fn parse<D: DeserializeOwned>(request: &Request, body: &[u8]) -> Result<Document<D>, Error> {
    serde_json::from_slice(body).map_err(|error| Error::new(request, Failure::from_json(&error)))
}

/// Tries a repeatable request again after a failure that is likely to be brief.
async fn retry<T, F: Future<Output = Result<T, Failure>>>(
    request: &Request,
    send: impl FnMut() -> F,
) -> Result<T, Error> {
    let delays = (1..MOST_TRIES).map(|n| Duration::from_millis(fastrand::u64(50..150) << n));
    let is_brief = |failure: &Failure| match failure {
        Failure::Status { status, .. } => matches!(status, 500 | 502 | 504),
        Failure::Unreachable(_) | Failure::NoReply(_) => true,
        Failure::Malformed(_) | Failure::Unsent(_) => false,
    };
    let sending = (send.retry(delays)).when(|failure| request.repeatable && is_brief(failure));
    sending
        .await
        .map_err(|failure| Error::new(request, failure))
}

/// The time until the request's deadline. It uses the wall clock, as the lifecycle does.
fn time_left(request: &Request) -> Result<Option<Duration>, Failure> {
    let left = request
        .deadline
        .map(|deadline| deadline.duration_since(Timestamp::now()));
    left.map(|left| Duration::try_from(left).map_err(|_| TOO_LATE))
        .transpose()
}

/// How long to wait after a 429. The header holds fractional seconds, not a timestamp.
fn reset(response: &Response) -> Duration {
    let seconds =
        header::<f64>(response, "x-ratelimit-reset").or_else(|| header(response, "retry-after"));
    let wait = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    wait.unwrap_or(Duration::from_secs(1))
        .clamp(Duration::from_millis(100), Duration::from_secs(60))
}

fn header<T: std::str::FromStr>(response: &Response, name: &str) -> Option<T> {
    let value = response.headers().get(name)?.to_str().ok()?;
    value.trim().parse().ok()
}
