//! Reads bodies within a bound, and fetches logs and plans from blob storage without the token.

use std::io::{self, Read};

use reqwest::header::LOCATION;
use reqwest::{Response, StatusCode, Url};
use tokio::sync::mpsc;

use super::{Client, Error, Failure, Request};

/// A body that is still arriving from a signed URL.
pub struct Download {
    response: Response,
    what: &'static str,
    seen: usize,
}

impl Client {
    /// Starts to fetch a signed URL. The URL is a secret, so errors say `what` in its place.
    pub async fn download(&self, what: &'static str, url: &str) -> Result<Download, Error> {
        let fail = |failure| failed(what, failure);
        let mut url = self.blob_url(&self.server.address, url).map_err(fail)?;
        for _ in 0..MOST_REDIRECTS {
            let request = self.server.http.get(url.clone());
            let sent = request
                .timeout(self.server.timeout * SLOWER_THAN_API)
                .send()
                .await;
            let response = sent.map_err(|error| fail(error.into()))?;
            match location(&response) {
                Some(next) => url = self.blob_url(&url, next).map_err(fail)?,
                None if response.status().is_success() => {
                    return Ok(Download {
                        response,
                        what,
                        seen: 0,
                    });
                }
                None => return Err(fail(Failure::from_reply(response.status().as_u16(), &[]))),
            }
        }
        Err(fail(Failure::Malformed("too many redirects".into())))
    }

    /// Sends a request that answers with a file, or a redirect to one. `None` if it is not ready.
    pub async fn follow(
        &self,
        what: &'static str,
        request: Request,
    ) -> Result<Option<Download>, Error> {
        let response = self.exchange(&request).await?;
        match location(&response) {
            Some(url) => self.download(what, url).await.map(Some),
            None if response.status() == StatusCode::NO_CONTENT => Ok(None),
            None => Ok(Some(Download {
                response,
                what,
                seen: 0,
            })),
        }
    }

    /// The same, where a file that is not ready is an error.
    pub async fn follow_ready(
        &self,
        what: &'static str,
        request: Request,
    ) -> Result<Download, Error> {
        let unready = || failed(what, Failure::NoReply("it is not ready".into()));
        self.follow(what, request).await?.ok_or_else(unready)
    }

    /// Whether the file that `request` would redirect to is offered to this token, without fetching it.
    pub async fn offers(&self, request: Request) -> Result<bool, Error> {
        match self.exchange(&request).await {
            Ok(response) => Ok(response.status() != StatusCode::NO_CONTENT),
            Err(error) if matches!(error.status(), Some(403 | 404)) => Ok(false),
            Err(error) => Err(error),
        }
    }

    fn blob_url(&self, base: &Url, text: &str) -> Result<Url, Failure> {
        base.join(text)
            .ok()
            .filter(|url| url.scheme() == "https" || url.scheme() == self.server.address.scheme())
            .ok_or_else(|| Failure::Malformed("the download's address is not HTTPS".into()))
    }
}

impl Download {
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

    /// Streams the body through `parse`, off the async threads, never holding all of it.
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
    let mut body = Vec::with_capacity(announced.min(limit as u64) as usize);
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
            "it is longer than {limit} bytes"
        )));
    }
    Ok(())
}

fn failed(what: &str, failure: Failure) -> Error {
    Error {
        request: format!("downloading {what}"),
        failure,
    }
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
