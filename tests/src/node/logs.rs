//! The kubelet's `/containerLogs` endpoint, which is what makes `kubectl logs` work.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::routing::get;
use serde::Deserialize;

use super::Machine;
use super::container::Sandbox;
use crate::https::Https;
use crate::sync::lock;
use crate::text::tail;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Options {
    follow: bool,
    tail_lines: Option<usize>,
}

/// Any certificate will do: the API server does not verify a kubelet's unless it is told to.
pub(super) fn serve(machine: Arc<Machine>) -> Https {
    let path = "/containerLogs/{namespace}/{pod}/{container}";
    Https::start(|_| Router::new().route(path, get(logs)).with_state(machine))
}

async fn logs(
    State(machine): State<Arc<Machine>>,
    Path((namespace, pod, container)): Path<(String, String, String)>,
    Query(options): Query<Options>,
) -> Result<Body, (StatusCode, &'static str)> {
    let sandbox = find(&machine, &namespace, &pod, &container)
        .filter(|_| machine.is_reachable())
        .ok_or((StatusCode::BAD_REQUEST, "the container is not available"))?;
    let start = options.tail_lines.map_or(0, |count| {
        let log = sandbox.log();
        let end = log.strip_suffix('\n').unwrap_or(&log).len();
        end.saturating_sub(tail(&log, count).len())
    });
    let chunks = futures::stream::unfold(Some(start), move |sent| {
        let sandbox = sandbox.clone();
        async move {
            let (chunk, next) = read(&sandbox, sent?, options.follow).await;
            Some((Ok::<_, Infallible>(chunk), next))
        }
    });
    Ok(Body::from_stream(chunks))
}

fn find(machine: &Machine, namespace: &str, name: &str, container: &str) -> Option<Arc<Sandbox>> {
    let pods = lock(&machine.pods);
    let pod = pods.iter().rfind(|pod| {
        pod.manifest().name() == name && pod.manifest().text("/metadata/namespace") == namespace
    })?;
    pod.container(container)
}

/// The log from the byte `start` on, and where to go on if more may come.
async fn read(sandbox: &Sandbox, start: usize, follow: bool) -> (Vec<u8>, Option<usize>) {
    loop {
        let goes_on = follow && sandbox.is_alive();
        let log = sandbox.log();
        let chunk = log.as_bytes().get(start..).unwrap_or_default();
        if !goes_on || !chunk.is_empty() {
            return (chunk.to_vec(), goes_on.then_some(log.len()));
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
