//! The probes and the metrics.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use tokio::net::TcpListener;

use crate::controller::Shared;
use crate::http::Listener;
use crate::metrics::METRICS;

pub async fn bind(address: SocketAddr) -> Result<Listener> {
    let listener = TcpListener::bind(address).await;
    let listener = listener
        .with_context(|| format!("cannot listen on {address}: choose another --http-addr"))?;
    tracing::info!(address = %listener.local_addr()?, "listening");
    Ok(listener.into())
}

pub async fn serve(listener: Listener, shared: Arc<Shared>) {
    let routes = Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics));
    if let Err(error) = axum::serve(listener, routes.with_state(shared)).await {
        tracing::error!(%error, "the HTTP server ended");
    }
}

async fn ready(State(shared): State<Arc<Shared>>) -> (StatusCode, &'static str) {
    if shared.policies.have_loaded() {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "policies are loading\n")
    }
}

async fn metrics(State(shared): State<Arc<Shared>>) -> Result<impl IntoResponse, StatusCode> {
    let text = METRICS.scrape(shared.leadership.holds(), shared.cluster.queue.depth());
    let format = [(
        header::CONTENT_TYPE,
        "application/openmetrics-text; version=1.0.0; charset=utf-8",
    )];
    text.map(|text| (format, text))
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}
