//! One repository of a registry, over the OCI distribution protocol.

use std::time::Duration;

use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE};
use reqwest::header::{HeaderValue, LOCATION, WWW_AUTHENTICATE};
use reqwest::{Client, ClientBuilder, Method, Response, StatusCode, Url};

use super::auth::{self, Challenge};
use super::credentials::Credentials;
use super::manifest::{Descriptor, IMAGE_INDEX, IMAGE_MANIFEST, MAX_DOCUMENT};
use super::reference::DOCKER_HUB;
use super::{Digest, Error, Reference};
use crate::http;
use crate::size::Size;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// For each read, and for the head of a reply from the start of its request.
const SILENCE: Duration = Duration::from_secs(60);
const MAX_REDIRECTS: usize = 4;
/// Docker's own types are accepted so that an image is refused for what it is, and not as missing.
const ACCEPTED: [&str; 4] = [
    IMAGE_MANIFEST,
    IMAGE_INDEX,
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
];

/// A builder for the HTTP client that a [`Registry`] needs.
pub fn client() -> ClientBuilder {
    (crate::http::builder().connect_timeout(CONNECT_TIMEOUT)).read_timeout(SILENCE)
}

/// A session with one repository.
pub struct Registry {
    http: Client,
    /// Ends with `/v2/REPOSITORY/`.
    base: Url,
    repository: String,
    credentials: Option<Credentials>,
    plain_http: Vec<String>,
    authorization: Option<HeaderValue>,
    has_answered: bool,
    is_pushing: bool,
}

/// A request's media type and content.
type Body<'a> = (&'a str, &'a [u8]);

impl Registry {
    /// Sends nothing yet. The hosts in `plain_http` may be spoken to without TLS, if they have none.
    pub fn new(
        http: Client,
        reference: &Reference,
        credentials: Option<Credentials>,
        plain_http: Vec<String>,
    ) -> Result<Self, Error> {
        let host = match reference.registry.as_str() {
            DOCKER_HUB => "registry-1.docker.io",
            other => other,
        };
        let base = Url::parse(&format!("https://{host}/v2/{}/", reference.repository));
        Ok(Self {
            http,
            base: base.map_err(|_| Error::Unreachable("its name is not a valid host"))?,
            repository: reference.repository.clone(),
            credentials,
            plain_http,
            authorization: None,
            has_answered: false,
            is_pushing: false,
        })
    }

    /// The manifest or index that has this digest.
    pub(super) async fn manifest(&mut self, digest: &Digest) -> Result<Vec<u8>, Error> {
        let bytes = self.document(&format!("manifests/{digest}")).await?;
        (Digest::of(&bytes) == *digest)
            .then_some(bytes)
            .ok_or(Error::Altered("its manifest"))
    }

    /// The manifest or index at a path of the repository, which nothing vouches for.
    pub(super) async fn document(&mut self, path: &str) -> Result<Vec<u8>, Error> {
        let response = self.get(path).await?;
        (http::body(response, MAX_DOCUMENT).await?)
            .ok_or(Error::TooLarge("its manifest", MAX_DOCUMENT))
    }

    /// The blob that `descriptor` points to. The caller must have checked its size.
    pub(super) async fn blob(&mut self, descriptor: &Descriptor) -> Result<Vec<u8>, Error> {
        let response = self.get(&format!("blobs/{}", descriptor.digest)).await?;
        let bytes = http::body(response, Size(descriptor.size)).await?;
        let bytes = bytes.ok_or(Error::Altered("a layer"))?;
        descriptor.check(&bytes).map(|()| bytes)
    }

    /// Uploads the blobs that the repository lacks, and then the manifest under `tag`.
    pub(super) async fn push(
        &mut self,
        blobs: Vec<&[u8]>,
        manifest: &[u8],
        tag: &str,
    ) -> Result<(), Error> {
        self.is_pushing = true;
        for blob in blobs {
            let (digest, binary) = (Digest::of(blob), "application/octet-stream");
            let path = format!("blobs/{digest}");
            let known = self.send_to(Method::HEAD, &path, None).await?;
            if known.status().is_success() {
                continue;
            }
            let nothing = Some((binary, &[][..]));
            let begun = self
                .send_to(Method::POST, "blobs/uploads/", nothing)
                .await?;
            let mut upload = self.location(&self.accept(begun)?)?;
            (upload.query_pairs_mut()).append_pair("digest", &digest.to_string());
            let uploaded = self.send(Method::PUT, upload, Some((binary, blob))).await?;
            self.accept(uploaded)?;
        }
        let (path, body) = (format!("manifests/{tag}"), (IMAGE_MANIFEST, manifest));
        let stored = self.send_to(Method::PUT, &path, Some(body)).await?;
        self.accept(stored).map(drop)
    }

    async fn get(&mut self, path: &str) -> Result<Response, Error> {
        let mut response = self.send_to(Method::GET, path, None).await?;
        for _ in 0..MAX_REDIRECTS {
            if response.status().is_redirection() {
                let next = self.location(&response)?;
                response = self.send(Method::GET, next, None).await?;
            }
        }
        self.accept(response)
    }

    /// Sends a request to a path of the repository. As in Docker, HTTPS is tried first even where
    /// plain HTTP is allowed.
    async fn send_to(
        &mut self,
        method: Method,
        path: &str,
        body: Option<Body<'_>>,
    ) -> Result<Response, Error> {
        let url = self.resolve(&self.base, path)?;
        match self.send(method.clone(), url, body).await {
            Err(Error::Unreachable(_)) if !self.has_answered && self.may_be_plain(&self.base) => {
                let _ = self.base.set_scheme("http");
                self.send(method, self.resolve(&self.base, path)?, body)
                    .await
            }
            sent => sent,
        }
    }

    /// Sends a request, and again if the registry challenges it. No other host gets the credentials.
    async fn send(
        &mut self,
        method: Method,
        url: Url,
        body: Option<Body<'_>>,
    ) -> Result<Response, Error> {
        let is_registry = url.origin() == self.base.origin();
        let mut may_answer = is_registry;
        loop {
            let mut request = self.http.request(method.clone(), url.clone());
            request = match body {
                Some((media_type, bytes)) => (request.header(CONTENT_TYPE, media_type))
                    .header(CONTENT_LENGTH, bytes.len())
                    .body(bytes.to_vec()),
                None => request.header(ACCEPT, ACCEPTED.join(", ")),
            };
            if let Some(authorization) = self.authorization.as_ref().filter(|_| is_registry) {
                request = request.header(AUTHORIZATION, authorization);
            }
            let response = request.send().await?;
            self.has_answered = true;
            if response.status() != StatusCode::UNAUTHORIZED || !std::mem::take(&mut may_answer) {
                return Ok(response);
            }
            let mut headers = response.headers().get_all(WWW_AUTHENTICATE).iter();
            let challenge = headers.find_map(|it| Challenge::parse(it.to_str().ok()?));
            self.authorization = Some(self.answer(challenge).await?);
        }
    }

    async fn answer(&self, challenge: Option<Challenge>) -> Result<HeaderValue, Error> {
        let credentials = self.credentials.as_ref();
        let has_token = matches!(credentials, Some(Credentials::Bearer(_)));
        match challenge {
            Some(Challenge::Bearer { realm, service }) if !has_token => {
                let actions = if self.is_pushing { "pull,push" } else { "pull" };
                let scope = format!("repository:{}:{actions}", self.repository);
                let realm = self.resolve(&self.base, &realm)?;
                let request = auth::token_request(&self.http, realm, &service, &scope, credentials);
                let reply = self.accept(request.send().await?)?;
                let grant = http::body(reply, MAX_DOCUMENT).await?;
                auth::granted(&grant.ok_or(Error::TooLarge("its token", MAX_DOCUMENT))?)
            }
            _ => (credentials.and_then(auth::direct)).ok_or_else(|| self.refusal()),
        }
    }

    fn accept(&self, response: Response) -> Result<Response, Error> {
        match response.status().as_u16() {
            200..300 => Ok(response),
            401 | 403 => Err(self.refusal()),
            404 if self.is_pushing => Err(Error::Protocol("has no such repository; create it")),
            404 => Err(Error::NotFound),
            status => Err(Error::Status(status)),
        }
    }

    fn refusal(&self) -> Error {
        match self.credentials {
            Some(_) => Error::Denied,
            None => Error::Anonymous,
        }
    }

    fn location(&self, response: &Response) -> Result<Url, Error> {
        let location = response.headers().get(LOCATION);
        let location = location.and_then(|it| it.to_str().ok());
        let location = location.ok_or(Error::Protocol("gave no address to go on to"))?;
        self.resolve(response.url(), location)
    }

    /// Every address passes through here, so none is plain HTTP unless that is allowed.
    fn resolve(&self, from: &Url, address: &str) -> Result<Url, Error> {
        match from.join(address) {
            Ok(url) if url.scheme() == "https" => Ok(url),
            Ok(url) if url.scheme() == "http" && self.may_be_plain(&url) => Ok(url),
            Ok(url) if url.scheme() == "http" => Err(Error::PlainHttp(host_and_port(&url))),
            _ => Err(Error::Protocol("gave an address that is not valid")),
        }
    }

    fn may_be_plain(&self, url: &Url) -> bool {
        let host = host_and_port(url);
        (self.plain_http.iter()).any(|it| host.eq_ignore_ascii_case(it.trim_end_matches(":80")))
    }
}

/// Without the port if it is HTTP's own.
fn host_and_port(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default();
    match url.port() {
        None | Some(80) => host.to_owned(),
        Some(port) => format!("{host}:{port}"),
    }
}
