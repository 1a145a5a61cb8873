//! The HTTP side of the backend: its address, its password and its four requests.

use std::io;
use std::net::Ipv4Addr;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::extract::rejection::BytesRejection;
use axum::extract::{DefaultBodyLimit, Query, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use backon::{ConstantBuilder, Retryable};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::Session;
use crate::api::stack::names::random;
use crate::runner::engine::Backend;
use crate::state::{Error, Lock, MAX_PLAIN, MAX_UNPACKED};

const USER: &str = "runwarden";
/// Below the ports that Linux gives to outgoing connections, which could take the apply's.
const PORTS: Range<u16> = 10_000..30_000;
const BIND_RETRIES: ConstantBuilder = ConstantBuilder::new()
    .with_delay(Duration::from_millis(200))
    .with_max_times(300);

/// Where the engine reaches the store. A saved plan holds this, so its apply must use the same.
#[derive(Clone, Serialize, Deserialize)]
pub struct Endpoint {
    port: u16,
    /// Keeps out the Pod's other containers, and anything that a proxy among them forwards.
    pub password: String,
}

/// A state that is served until this is dropped.
pub struct Server {
    /// The state.
    pub session: Arc<Session>,
    /// Where it is served.
    pub endpoint: Endpoint,
    _task: AbortOnDropHandle<io::Result<()>>,
}

#[derive(Deserialize)]
struct Save {
    #[serde(rename = "ID")]
    lock: Option<String>,
}

type Shared = State<Arc<Session>>;

impl Endpoint {
    /// The backend that reaches it. Any argument that was left out could be set through `TF_HTTP_*`.
    pub fn backend(&self) -> Backend {
        let url = |path: &str| format!("http://{}:{}/{path}", Ipv4Addr::LOCALHOST, self.port);
        let config = [
            ("address", url("state")),
            ("lock_address", url("lock")),
            ("unlock_address", url("unlock")),
            ("update_method", "POST".into()),
            ("lock_method", "POST".into()),
            ("unlock_method", "POST".into()),
            ("username", USER.into()),
            ("password", self.password.clone()),
        ];
        Backend::Default {
            kind: "http".to_owned(),
            config: config
                .map(|(name, value)| (name.to_owned(), json!(value)))
                .into(),
        }
    }
}

/// Serves a state at the plan's endpoint, or else at a new one.
pub async fn serve(session: Arc<Session>, planned: Option<Endpoint>) -> io::Result<Server> {
    let bind = || async {
        let port = planned
            .as_ref()
            .map_or_else(|| fastrand::u16(PORTS), |it| it.port);
        TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await
    };
    let listener = bind.retry(BIND_RETRIES).await?;
    let endpoint = Endpoint {
        port: listener.local_addr()?.port(),
        password: planned.map_or_else(|| random(32), |it| it.password),
    };
    let credentials = BASE64_STANDARD.encode(format!("{USER}:{}", endpoint.password));
    let router = Router::new()
        .route("/state", get(read).post(save))
        .route("/lock", post(lock))
        .route("/unlock", post(unlock))
        // Above a state's limit, so that the session can give the size of one that is just past it.
        .layer(DefaultBodyLimit::max(MAX_UNPACKED.bytes()))
        .layer(from_fn_with_state(
            format!("Basic {credentials}"),
            authorize,
        ))
        .with_state(session.clone());
    let task = tokio::spawn(axum::serve(listener, router).into_future());
    Ok(Server {
        session,
        endpoint,
        _task: AbortOnDropHandle::new(task),
    })
}

async fn authorize(State(expected): State<String>, request: Request, next: Next) -> Response {
    match request.headers().get(header::AUTHORIZATION) {
        Some(given) if *given == *expected => next.run(request).await,
        _ => StatusCode::UNAUTHORIZED.into_response(),
    }
}

async fn read(State(session): Shared) -> Response {
    let json = session.get().await;
    answer(
        &session,
        json.map(|json| json.ok_or(StatusCode::NO_CONTENT)),
    )
}

async fn save(
    State(session): Shared,
    Query(save): Query<Save>,
    json: Result<Bytes, BytesRejection>,
) -> Response {
    let saved = match json {
        Ok(json) => session.save(json, save.lock.as_deref()).await,
        Err(cause) if cause.status() == StatusCode::PAYLOAD_TOO_LARGE => Err(Error::Refused(
            format!("The state cannot be stored: it is larger than the limit of {MAX_PLAIN}."),
        )),
        Err(cause) => return cause.into_response(),
    };
    answer(&session, saved)
}

async fn lock(State(session): Shared, Json(lock): Json<Lock>) -> Response {
    let held = session.lock(&lock).await;
    let refuse = |held| Err((StatusCode::LOCKED, Json(held)));
    answer(&session, held.map(|held| held.map_or(Ok(()), refuse)))
}

async fn unlock(State(session): Shared, Json(lock): Json<Lock>) -> Response {
    answer(&session, session.unlock(&lock.id).await)
}

/// The session has waited out whatever may pass, so a failure gets a code that no engine retries.
fn answer(session: &Session, result: Result<impl IntoResponse, Error>) -> Response {
    let result = result.inspect_err(|error| session.note(error));
    result
        .map_err(|_| StatusCode::UNPROCESSABLE_ENTITY)
        .into_response()
}
