//! Forwards a request to its server, and the reply back.

use std::io;
use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, State};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::ledger::Reply;
use super::{Mishap, Route, Shared};
use crate::loopback::hang_up;
use crate::sync::lock;

struct Relay {
    route: Route,
    url: String,
    client: reqwest::Client,
    shared: Arc<Shared>,
}

/// Relays every request to `url`.
pub fn router(route: Route, url: &str, ca: &[u8], shared: Arc<Shared>) -> Router {
    let authorities = reqwest::Certificate::from_pem_bundle(ca).expect("read the cluster's CA");
    let client = reqwest::Client::builder()
        .no_proxy()
        .no_gzip()
        .redirect(reqwest::redirect::Policy::none())
        .tls_certs_only(authorities)
        .build()
        .expect("make an HTTP client");
    let relay = Relay {
        route,
        url: url.to_owned(),
        client,
        shared,
    };
    let router = Router::new().fallback(handle).with_state(Arc::new(relay));
    router.layer(DefaultBodyLimit::disable())
}

async fn handle(State(relay): State<Arc<Relay>>, head: Parts, body: Bytes) -> Response {
    let mishap = lock(&relay.shared.ledger).admit(relay.route, &head, &body);
    if let Some(Mishap::StaleReads(time)) = mishap {
        lock(&relay.shared.ledger).fall_behind(time);
    }
    let reply = match mishap {
        Some(Mishap::Refused(code)) => Some(refusal(code)),
        Some(Mishap::LostRequest) => None,
        _ => relay.exchange(head, body).await,
    };
    lock(&relay.shared.ledger).strikes += usize::from(mishap.is_some());
    match mishap {
        Some(Mishap::LostReply) => return hang_up(),
        Some(Mishap::NoReply) => {
            lock(&relay.shared.ledger).left_waiting = Some(relay.route);
            std::future::pending().await
        }
        Some(Mishap::SlowReply(delay)) => tokio::time::sleep(delay).await,
        _ => {}
    }
    reply.unwrap_or_else(hang_up)
}

impl Relay {
    /// `None` if the server does not answer.
    async fn exchange(&self, mut head: Parts, body: Bytes) -> Option<Response> {
        let is_read = head.method == Method::GET;
        if is_read && let Some(reply) = lock(&self.shared.ledger).stale_reply(self.route, &head.uri)
        {
            return Some(reply.map(Body::from));
        }
        head.headers.remove(header::HOST);
        let request = self
            .client
            .request(head.method, format!("{}{}", self.url, head.uri));
        let mut answer = request.headers(head.headers).body(body).send().await.ok()?;
        let (status, mut headers) = (answer.status(), std::mem::take(answer.headers_mut()));
        headers.remove(header::TRANSFER_ENCODING);
        if status.is_success() && head.uri.query().is_some_and(|q| q.contains("watch=true")) {
            return Some((status, headers, self.watch(answer)).into_response());
        }
        let mut reply = Reply::new(answer.bytes().await.ok()?);
        (*reply.status_mut(), *reply.headers_mut()) = (status, headers);
        if is_read {
            lock(&self.shared.ledger).remember(self.route, &head.uri, &reply);
        } else if status.is_success() && head.uri.path().ends_with("/status") {
            lock(&self.shared.ledger).note_stored(reply.body());
        }
        Some(reply.map(Body::from))
    }

    /// Passes on whole lines, so that an expiry can come between any two.
    fn watch(&self, answer: reqwest::Response) -> Body {
        let shared = self.shared.clone();
        let open = Some((answer, shared.expiry.subscribe(), Vec::new(), shared));
        Body::from_stream(futures::stream::unfold(open, |open| async {
            let (mut answer, mut expiry, mut lines, shared) = open?;
            while !lines.contains(&b'\n') {
                let chunk = tokio::select! {
                    chunk = answer.chunk() => chunk.transpose()?,
                    _ = expiry.changed() => {
                        let event = json!({"type": "ERROR", "object": failure(410, "Expired")});
                        return Some((Ok(format!("{event}\n").into_bytes()), None));
                    }
                };
                match chunk {
                    Ok(chunk) => lines.extend_from_slice(&chunk),
                    Err(error) => return Some((Err(io::Error::other(error)), None)),
                }
            }
            let rest = lines.split_off(lines.iter().rposition(|byte| *byte == b'\n')? + 1);
            let lag = lock(&shared.ledger).lag();
            if let Some(lag) = lag {
                tokio::time::sleep(lag).await;
            }
            Some((Ok(lines), Some((answer, expiry, rest, shared))))
        }))
    }
}

fn refusal(code: u16) -> Response {
    let status = StatusCode::from_u16(code).expect("an HTTP status");
    let body = failure(code, status.canonical_reason().unwrap_or_default());
    (status, [(header::RETRY_AFTER, "1")], axum::Json(body)).into_response()
}

fn failure(code: u16, reason: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Status",
        "status": "Failure",
        "code": code,
        "reason": reason.replace(' ', ""),
        "message": format!("the proxy says: {reason}"),
    })
}
