//! The two listeners, and a request's way through faults, limits and authentication.

use std::future::IntoFuture;
use std::sync::Arc;
use std::thread::JoinHandle;

use anyhow::Context;
use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use jiff::Timestamp;
use tokio::sync::oneshot;

use super::faults::Effect;
use super::limits::Allowance;
use super::{Request, Shared};
use crate::hcp::api::document::{Call, Outcome, Refusal, Reply, parse_query, permit};
use crate::hcp::model::World;
use crate::hcp::{ORGANIZATION, Options, TOKEN, api};
use crate::loopback::{hang_up, listen};

/// Serves on a thread of its own, so that a test that blocks cannot stall it. Stops when dropped.
pub struct Server {
    pub address: String,
    pub shared: Arc<Shared>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Server {
    pub fn start(options: Options) -> anyhow::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let listeners = {
            let _inside = runtime.enter();
            listen(options.port).and_then(|api| Ok((api, listen(0)?)))
        };
        let ((api, address), (blobs, blob_address)) = match listeners {
            Ok(listeners) => listeners,
            Err(error) => {
                // Plainly dropping a runtime panics inside an async test.
                runtime.shutdown_background();
                return Err(error).context(format!(
                    "the HCP stand-in cannot listen on port {}",
                    options.port
                ));
            }
        };
        let mut world = World::new(options, Timestamp::now(), blob_address);
        world.add_organization(ORGANIZATION, TOKEN);
        let shared = Arc::new(Shared::new(world));
        for (listener, router) in [
            (api, Router::new().fallback(serve_api)),
            (blobs, Router::new().fallback(serve_blob)),
        ] {
            let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
            runtime.spawn(axum::serve(listener, router.with_state(shared.clone())).into_future());
        }
        let (stop, stopped) = oneshot::channel();
        let thread = std::thread::Builder::new()
            .name("hcp-stand-in".into())
            .spawn(move || runtime.block_on(stopped).unwrap_or_default())?;
        Ok(Self {
            address,
            shared,
            running: Some((stop, thread)),
        })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

async fn serve_blob(State(shared): State<Arc<Shared>>, head: Parts, body: Bytes) -> Response {
    let mut state = shared.lock();
    state.log.traffic.leaked_tokens +=
        usize::from(head.headers.contains_key(header::AUTHORIZATION));
    let outcome = match head.method.as_str() {
        "PUT" => api::uploads::receive(&mut state.world, head.uri.path(), &body),
        _ => api::blobs::route(&state.world, head.uri.path(), &parse_query(&head.uri)),
    };
    respond(outcome.unwrap_or_else(Into::into))
}

async fn serve_api(State(shared): State<Arc<Shared>>, head: Parts, body: Bytes) -> Response {
    // In a task of its own: a real server finishes its work even when the client hangs up.
    match tokio::spawn(exchange(shared, head, body)).await {
        Ok(Some(reply)) => respond(reply),
        Ok(None) => hang_up(),
        Err(bug) => (StatusCode::INTERNAL_SERVER_ERROR, bug.to_string()).into_response(),
    }
}

/// `None` closes the connection without a reply.
async fn exchange(shared: Arc<Shared>, head: Parts, body: Bytes) -> Option<Reply> {
    let (request, key, fault, latency) = {
        let mut state = shared.lock();
        let request = describe(&head, &body, state.world.now);
        let (keep, latency) = (
            state.world.options.keep_requests,
            state.world.options.latency,
        );
        let key = state.log.arrive(&request, keep);
        let fault = state.faults.strike(&request);
        (request, key, fault, latency)
    };
    let logged = |reply: Reply| {
        shared.lock().log.answer(key, reply.status);
        reply
    };
    let work = || {
        logged(answer(
            &shared,
            &request,
            check_form(&head, &request, &body),
        ))
    };
    let reply = match fault {
        None => work(),
        Some((effect, fault)) => {
            let works_first = matches!(
                effect,
                Effect::StatusAfter(_) | Effect::DropReply | Effect::GateAfter
            );
            let done = works_first.then(work);
            fault.hit();
            match effect {
                Effect::Disconnect | Effect::DropReply => return None,
                Effect::Status(status) => return Some(logged(failure(status))),
                Effect::StatusAfter(status) => return Some(failure(status)),
                Effect::Delay(delay) => tokio::time::sleep(delay).await,
                Effect::GateBefore | Effect::GateAfter => fault.released().await,
            }
            done.unwrap_or_else(work)
        }
    };
    let delay = latency.of(reply.items);
    if !delay.is_zero() {
        tokio::time::sleep(delay).await;
    }
    Some(reply)
}

fn describe(head: &Parts, body: &[u8], at: Timestamp) -> Request {
    let text = |name| head.headers.get(name)?.to_str().ok();
    let path = head.uri.path();
    Request {
        at,
        method: head.method.to_string(),
        path: path.strip_prefix("/api/v2").unwrap_or(path).into(),
        query: parse_query(&head.uri),
        body: serde_json::from_slice(body).unwrap_or_default(),
        token: text(header::AUTHORIZATION)
            .and_then(|value| value.strip_prefix("Bearer "))
            .map(Into::into),
        user_agent: text(header::USER_AGENT).map(Into::into),
        status: None,
    }
}

fn check_form(head: &Parts, request: &Request, body: &[u8]) -> Outcome<()> {
    permit(head.uri.path().starts_with("/api/v2/"))?;
    if request.body.is_null() && !matches!(body.trim_ascii(), b"" | b"null") {
        return Err(Refusal::new(400, "The body is not JSON"));
    }
    let media_type = head.headers.get(header::CONTENT_TYPE);
    let json_api =
        media_type.is_some_and(|sent| sent.as_bytes().starts_with(b"application/vnd.api+json"));
    if request.body.get("data").is_some() && !json_api {
        return Err(Refusal::new(
            415,
            "Content-Type must be application/vnd.api+json",
        ));
    }
    Ok(())
}

fn answer(shared: &Shared, request: &Request, form: Outcome<()>) -> Reply {
    let state = &mut *shared.lock();
    let world = &mut state.world;
    let caller = request
        .token
        .as_ref()
        .and_then(|token| world.tokens.get(token))
        .cloned();
    let user = caller.as_ref().map_or("anonymous", |caller| &caller.user);
    // Count the request at its arrival time, so that waiting in this server does not count against
    // the client.
    let allowance = (world.options.rate_limits).map(|limits| {
        state
            .limiter
            .admit(limits, user, request.is_run_list(), request.at)
    });
    if let Some(allowance) = allowance.as_ref().filter(|allowance| !allowance.admitted) {
        state.log.traffic.rate_limited += 1;
        return allowance.refusal();
    }
    let outcome = form.and_then(|()| {
        if request.is("GET", "/ping") {
            return Ok(api::ping(world));
        }
        let caller = caller.ok_or_else(|| Refusal::bare(401))?;
        let call = Call {
            caller,
            query: request.query.clone(),
            body: request.body.clone(),
        };
        api::route(world, &request.method, &request.path, &call)
    });
    let reply = outcome.unwrap_or_else(Into::into);
    match allowance {
        Some(allowance) => allowance.stamp(reply),
        None => reply,
    }
}

fn failure(status: u16) -> Reply {
    match status {
        429 => Allowance::EXHAUSTED.refusal(),
        // Gateways do not speak JSON:API.
        502..=504 => Reply::bytes(
            status,
            "text/html",
            format!("<html><h1>{status}</h1></html>").into(),
        ),
        _ => Refusal::bare(status).into(),
    }
}

fn respond(reply: Reply) -> Response {
    let mut response = Response::builder().status(reply.status);
    for (name, value) in reply.headers {
        response = response.header(name, value);
    }
    response
        .body(Body::from(reply.body))
        .unwrap_or_else(|_| hang_up())
}
