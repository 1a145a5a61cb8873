//! Both ends of a webhook: a receiver that stands in for a chat service, and senders as HCP and GitHub.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use ring::hmac;
use serde_json::{Value, json};

use crate::Json;
use crate::loopback::{Server, http_client};
use crate::operator::Operator;
use crate::runtime::block_on;
use crate::sync::lock;
use crate::tools::hex;
use crate::wait::eventually;

/// Takes any request, unless it has been told to answer otherwise.
pub struct Receiver {
    server: Server,
    inbox: Arc<Mutex<Inbox>>,
}

/// One request, and the status that it got.
#[derive(Clone)]
pub struct Delivery {
    /// When it arrived.
    pub at: Instant,
    /// Its headers.
    pub headers: HeaderMap,
    /// Its body.
    pub body: String,
    /// The reply's status.
    pub status: StatusCode,
}

#[derive(Default)]
struct Inbox {
    deliveries: Vec<Delivery>,
    statuses: VecDeque<u16>,
}

impl Receiver {
    /// The seconds in the `Retry-After` of a 429.
    pub const RETRY_AFTER: u64 = 2;

    /// Listens on loopback.
    pub fn start() -> Self {
        let inbox = Arc::<Mutex<Inbox>>::default();
        let router = axum::Router::new().fallback(take).with_state(inbox.clone());
        Self {
            server: Server::start(router),
            inbox,
        }
    }

    /// Its URL, without a path.
    pub fn address(&self) -> &str {
        &self.server.address
    }

    /// Gives the next requests these statuses, in place of any that it was told before.
    pub fn answer(&self, statuses: impl IntoIterator<Item = u16>) {
        lock(&self.inbox).statuses = statuses.into_iter().collect();
    }

    /// Every request so far.
    pub fn deliveries(&self) -> Vec<Delivery> {
        lock(&self.inbox).deliveries.clone()
    }

    /// Waits until it has taken at least this many, and returns all their bodies.
    #[track_caller]
    pub fn taken(&self, count: usize) -> Vec<Json> {
        eventually(&format!("the receiver has taken {count}"), || {
            let taken = self
                .deliveries()
                .into_iter()
                .filter(|it| it.status.is_success());
            let bodies =
                Vec::from_iter(taken.map(|it| serde_json::from_str(&it.body).expect("JSON")));
            (bodies.len() >= count).then_some(bodies)
        })
    }
}

/// Posts a run notification as HCP does, and returns the reply's status.
pub fn notify_of_run(operator: &Operator, key: &str, workspace: &str, run: &str) -> u16 {
    let body = json!({
        "payload_version": 1,
        "run_id": run,
        "workspace_id": workspace,
        "notifications": [{"trigger": "run:created", "run_status": "pending"}],
    });
    let signature = sign(hmac::HMAC_SHA512, key, &body.to_string());
    post(
        operator,
        "hcp",
        ("X-TFE-Notification-Signature", &signature),
        &body,
    )
}

/// Posts a push as GitHub does, and returns the reply's status.
pub fn notify_of_push(operator: &Operator, key: &str, url: &str, commit: &str) -> u16 {
    let body = json!({"ref": "refs/heads/main", "after": commit, "repository": {"clone_url": url}});
    let signature = sha256_signature(key, &body.to_string());
    post(operator, "git", ("X-Hub-Signature-256", &signature), &body)
}

/// A body's signature, in GitHub's form.
pub fn sha256_signature(key: &str, body: &str) -> String {
    format!("sha256={}", sign(hmac::HMAC_SHA256, key, body))
}

fn sign(algorithm: hmac::Algorithm, key: &str, body: &str) -> String {
    let tag = hmac::sign(&hmac::Key::new(algorithm, key.as_bytes()), body.as_bytes());
    hex(tag.as_ref())
}

fn post(operator: &Operator, path: &str, (header, signature): (&str, &str), body: &Value) -> u16 {
    let url = format!(
        "http://127.0.0.1:{}/{path}",
        operator.port("taking webhooks")
    );
    let request = http_client()
        .post(url)
        .header(header, signature)
        .body(body.to_string());
    block_on(request.send())
        .expect("the receiver answers")
        .status()
        .as_u16()
}

async fn take(
    State(inbox): State<Arc<Mutex<Inbox>>>,
    headers: HeaderMap,
    body: String,
) -> Response {
    let mut inbox = lock(&inbox);
    let status = StatusCode::from_u16(inbox.statuses.pop_front().unwrap_or(200)).expect("a status");
    let at = Instant::now();
    inbox.deliveries.push(Delivery {
        at,
        headers,
        body,
        status,
    });
    match status {
        StatusCode::TOO_MANY_REQUESTS => {
            (status, [("retry-after", Receiver::RETRY_AFTER)]).into_response()
        }
        _ => status.into_response(),
    }
}
