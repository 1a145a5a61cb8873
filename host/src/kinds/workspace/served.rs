//! Notes in an annotation which requests for a run were served, since a restore may bring no status.

use kube::ResourceExt;

use crate::api::workspace::Workspace;
use crate::api::workspace::annotations::SERVED;
use crate::cluster::{Error, Handle, Severity};
use crate::lifecycle::annotations::{self, RUN, RUN_REQUEST};
use crate::lifecycle::{Memory, digest};

/// The annotation's value while no request has been served.
pub const NONE: &str = "none";

/// Brings status and the annotation into agreement. `was_linked` says that the object came with its link.
pub async fn keep(handle: &mut Handle<Workspace>, was_linked: bool) -> Result<(), Error> {
    recall(handle, was_linked).await;
    let (memory, id) = (handle.memory(), &handle.status.workspace_id);
    // Until its run exists, a request that is lost with status should be served again.
    if memory.intent.is_some() || memory.owes_a_run() || handle.is_deleting() {
        return Ok(());
    }
    let marks: Vec<_> = ([RUN, RUN_REQUEST].into_iter())
        .filter_map(|key| Some(mark(id, key, memory.served.get(key)?)))
        .collect();
    if marks.is_empty() {
        return Ok(());
    }
    handle.annotate(&[(SERVED, Some(&marks.join(" ")))]).await
}

async fn recall(handle: &mut Handle<Workspace>, was_linked: bool) {
    let all = handle.object().annotations().clone();
    let record = annotations::value(&all, SERVED);
    let status_lost = was_linked && *handle.memory() == Memory::default();
    for request in annotations::requests(&all) {
        let (key, token) = (request.annotation, request.token);
        let served = match record {
            _ if handle.memory().served.contains_key(key) => false,
            Some(record) => record.contains(&mark(&handle.status.workspace_id, key, token)),
            None => status_lost,
        };
        if !served {
            continue;
        }
        (handle.memory_mut().served).insert(key.to_owned(), token.to_owned());
        if record.is_none() {
            let message = format!(
                "The object has lost its status, so `{key}` is taken as served. Give it a new value to start a run."
            );
            handle
                .event(Severity::Warning, "RequestNotRepeated", &message)
                .await;
        }
    }
}

/// It covers the workspace, so a copied manifest that gets a workspace of its own has its run.
fn mark(workspace: &str, annotation: &str, token: &str) -> String {
    format!("{:.16}", digest([workspace, annotation, token]))
}
