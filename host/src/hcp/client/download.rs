//! Reads bodies up to a size limit, and fetches logs and plans from blob storage without the token.

use std::io::{self, Read};

use reqwest::header::{AUTHORIZATION, HeaderValue, LOCATION};
use reqwest::{Response, StatusCode, Url};
use tokio::sync::mpsc;

use super::{Error, Failure, Server};
use crate::size::Size;

/// A body that is still arriving from a signed URL.
pub struct Download {
    response: Response,
    what: &'static str,
    seen: usize,
}

impl Download {
    /// Starts to fetch a signed URL, and follows its redirects.
    pub(super) async fn start(
        server: &Server,
        what: &'static str,
        url: &str,
        authorization: Option<&HeaderValue>,
    ) -> Result<Self, Error> {
        let fail = |failure| failed(what, failure);
        let resolve = |base: &Url, text: &str| server.signed_url(base, text).map_err(fail);
        let mut url = resolve(&server.address, url)?;
        for _ in 0..MOST_REDIRECTS {
            let mut request = server.http.get(url.clone());
            if let Some(token) = authorization.filter(|_| url.origin() == server.address.origin()) {
                request = request.header(AUTHORIZATION, token);
            }
            let sent = request.timeout(server.timeout * SLOWER_THAN_API).send();
            let response = sent.await.map_err(|error| fail(error.into()))?;
            match location(&response) {
                Some(next) => url = resolve(&url, next)?,
                None if response.status().is_success() => return Ok(Self::new(response, what)),
                None => return Err(fail(Failure::from_reply(response.status().as_u16(), &[]))),
            }
        }
        Err(fail(Failure::Malformed("too many redirects".into())))
    }

    /// The file that a reply of the API holds or redirects to.
    pub(super) async fn from_reply(
        server: &Server,
        what: &'static str,
        response: Response,
    ) -> Result<Self, Error> {
        match location(&response) {
            Some(url) => Self::start(server, what, url, None).await,
            None if response.status() == StatusCode::NO_CONTENT => {
                Err(failed(what, Failure::NoReply("it is not ready".into())))
            }
            None => Ok(Self::new(response, what)),
        }
    }

    fn new(response: Response, what: &'static str) -> Self {
        let seen = 0;
        Self {
            response,
            what,
            seen,
        }
    }

    /// The last `keep` bytes, or fewer.
    pub async fn tail(mut self, keep: usize) -> Result<Vec<u8>, Error> {
        let mut tail = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            tail.extend(chunk);
            if tail.len() > 2 * keep {
                tail.drain(..tail.len() - keep);
            }
        }
        Ok(tail.split_off(tail.len().saturating_sub(keep)))
    }

    /// Streams the body through `parse` on a blocking thread, so the whole body is never in memory.
    pub async fn parse<T: Send + 'static>(
        mut self,
        parse: impl FnOnce(&mut dyn Read) -> serde_json::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let (sender, chunks) = mpsc::channel(4);
        let parser = tokio::task::spawn_blocking(move || {
            parse(&mut io::BufReader::new(Chunks {
                chunks,
                current: io::Cursor::default(),
            }))
        });
        while let Some(chunk) = self.chunk().await? {
            if sender.send(chunk).await.is_err() {
                break;
            }
        }
        drop(sender);
        let fail = |failure| failed(self.what, failure);
        match parser.await {
            Ok(parsed) => parsed.map_err(|error| fail(Failure::from_json(&error))),
            Err(_) => Err(fail(Failure::Malformed("its parser stopped".into()))),
        }
    }

    async fn chunk(&mut self) -> Result<Option<Vec<u8>>, Error> {
        let fail = |failure| failed(self.what, failure);
        let chunk = self
            .response
            .chunk()
            .await
            .map_err(|error| fail(error.into()))?;
        self.seen += chunk.as_ref().map_or(0, |chunk| chunk.len());
        within(LARGEST_DOWNLOAD, self.seen).map_err(fail)?;
        Ok(chunk.map(Vec::from))
    }
}

/// The whole body, unless it is longer than `limit`.
pub(super) async fn body(response: &mut Response, limit: usize) -> Result<Vec<u8>, Failure> {
    let announced = response.content_length().unwrap_or_default();
    let announced = usize::try_from(announced).unwrap_or(usize::MAX);
    within(limit, announced)?;
    let mut body = Vec::with_capacity(announced);
    while let Some(chunk) = response.chunk().await? {
        within(limit, body.len() + chunk.len())?;
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

const MOST_REDIRECTS: usize = 4;
const SLOWER_THAN_API: u32 = 4;
const LARGEST_DOWNLOAD: usize = 1 << 30;

fn within(limit: usize, length: usize) -> Result<(), Failure> {
    if length > limit {
        return Err(Failure::Malformed(format!(
            "it is larger than the limit of {}",
            Size(limit)
        )));
    }
    Ok(())
}

fn failed(what: &str, failure: Failure) -> Error {
    Error::new(format!("downloading {what}"), failure)
}

fn location(response: &Response) -> Option<&str> {
    let header = response.headers().get(LOCATION)?;
    header
        .to_str()
        .ok()
        .filter(|_| response.status().is_redirection())
}

struct Chunks {
    chunks: mpsc::Receiver<Vec<u8>>,
    current: io::Cursor<Vec<u8>>,
}

impl Read for Chunks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let read = self.current.read(buffer)?;
            if read > 0 || buffer.is_empty() {
                return Ok(read);
            }
            let Some(next) = self.chunks.blocking_recv() else {
                return Ok(0);
            };
            self.current = io::Cursor::new(next);
        }
    }
}
