//! The HTTP server that takes deliveries, and holds their cues until they are passed on.

use std::collections::{BTreeSet, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};

use super::delivery::{Cue, Source};
use crate::files;
use crate::http::Listener;
use crate::lifecycle::digest;
use crate::size::Size;

/// Anyone can send a body, and it must be read before its signature can be checked.
const MAX_BODY: Size = Size::mib(2);
const BODIES_AT_ONCE: usize = 16;
const TIMEOUT: Duration = Duration::from_secs(5);
/// How many cues may wait, and how many deliveries are remembered so that a repeat does nothing.
const REMEMBERED: usize = 1024;

type Reply = (StatusCode, &'static str);

pub struct Receiver {
    key_file: PathBuf,
    readers: Semaphore,
    seen: Mutex<VecDeque<String>>,
    cues: Mutex<BTreeSet<Cue>>,
    has_cues: Notify,
}

impl Receiver {
    pub fn new(key_file: PathBuf) -> Self {
        Self {
            key_file,
            readers: Semaphore::new(BODIES_AT_ONCE),
            seen: Mutex::default(),
            cues: Mutex::default(),
            has_cues: Notify::new(),
        }
    }

    pub async fn key(&self) -> Result<String> {
        let file = self.key_file.display();
        let path = self.key_file.clone();
        let bytes = tokio::task::spawn_blocking(|| files::read(path, files::MAX_PEM)).await?;
        let bytes = bytes.context("cannot use --webhook-key-file")?;
        let key = files::text(&bytes).unwrap_or_default().trim().to_owned();
        ensure!(
            !key.is_empty(),
            "{file} holds no text; put the webhooks' key in it"
        );
        Ok(key)
    }

    /// Waits for cues, and takes all that there are.
    pub async fn take(&self) -> BTreeSet<Cue> {
        self.has_cues.notified().await;
        std::mem::take(&mut self.cues.lock())
    }

    pub async fn serve(self: Arc<Self>, listener: Listener) {
        let from = |source: Source| {
            post(
                move |State(it): State<Arc<Self>>, headers: HeaderMap, body: Body| async move {
                    let accepted = tokio::time::timeout(TIMEOUT, it.accept(source, &headers, body));
                    (accepted.await).unwrap_or((StatusCode::REQUEST_TIMEOUT, "it took too long\n"))
                },
            )
        };
        let routes = Router::new().route("/git", from(Source::Git));
        let routes = routes.route("/hcp", from(Source::Hcp));
        if let Err(error) = axum::serve(listener, routes.with_state(self)).await {
            tracing::error!(%error, "the webhooks' server ended");
        }
    }

    /// The reply never says whether any object uses what the delivery names.
    async fn accept(&self, source: Source, headers: &HeaderMap, body: Body) -> Reply {
        let _turn = self.readers.acquire().await;
        let Ok(body) = to_bytes(body, MAX_BODY.bytes()).await else {
            return (StatusCode::PAYLOAD_TOO_LARGE, "the body is over 2 MiB\n");
        };
        let Ok(key) = self
            .key()
            .await
            .inspect_err(|error| tracing::warn!("{error:#}"))
        else {
            return (StatusCode::SERVICE_UNAVAILABLE, "the receiver has no key\n");
        };
        if !source.is_signed(headers, &body, &key) {
            let why = "the signature is missing or wrong; git hosts post to /git and HCP to /hcp\n";
            return (StatusCode::UNAUTHORIZED, why);
        }
        let Some(cues) = source.cues(&body) else {
            return (StatusCode::BAD_REQUEST, "the body is not JSON\n");
        };
        if !cues.is_empty() && self.is_new(&body) {
            let mut waiting = self.cues.lock();
            let room = REMEMBERED.saturating_sub(waiting.len());
            waiting.extend(cues.into_iter().take(room));
            self.has_cues.notify_one();
        }
        (StatusCode::OK, "ok\n")
    }

    fn is_new(&self, body: &[u8]) -> bool {
        let (id, mut seen) = (digest([body]), self.seen.lock());
        let is_new = !seen.contains(&id);
        if is_new {
            seen.push_front(id);
            seen.truncate(REMEMBERED);
        }
        is_new
    }
}
