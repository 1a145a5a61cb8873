//! Records in an annotation which requests for a run were served, because a restore may lose status.

use kube::ResourceExt;

use crate::api::workspace::Workspace;
use crate::api::workspace::annotations::SERVED;
use crate::cluster::{Error, Handle, Severity};
use crate::lifecycle::annotations::{self, RUN, RUN_REQUEST};
use crate::lifecycle::{Memory, digest};

/// Makes status and the annotation agree. `was_linked` says that the object had its link annotation.
pub async fn sync(handle: &mut Handle<Workspace>, was_linked: bool) -> Result<(), Error> {
    restore(handle, was_linked).await;
    let (memory, id) = (handle.memory(), &handle.status.workspace_id);
    // A request is recorded only once its run exists, so that losing status earlier serves it again.
    if memory.intent.is_some() || memory.owes_a_run() || handle.is_deleting() {
        return Ok(());
    }
    let digests: Vec<_> = ([RUN, RUN_REQUEST].into_iter())
        .filter_map(|key| Some(request_digest(id, key, memory.served.get(key)?)))
        .collect();
    if digests.is_empty() {
        return Ok(());
    }
    handle.annotate(&[(SERVED, Some(&digests.join(" ")))]).await
}

async fn restore(handle: &mut Handle<Workspace>, was_linked: bool) {
    let all = handle.object().annotations().clone();
    let record = annotations::value(&all, SERVED);
    let status_lost = was_linked && *handle.memory() == Memory::default();
    for request in annotations::requests(&all) {
        let (key, token) = (request.annotation, request.token);
        let served = match record {
            _ if handle.memory().served.contains_key(key) => false,
            Some(record) => {
                record.contains(&request_digest(&handle.status.workspace_id, key, token))
            }
            None => status_lost,
        };
        if !served {
            continue;
        }
        (handle.memory_mut().served).insert(key.to_owned(), token.to_owned());
        if record.is_none() {
            let message = format!(
                "The object has lost its status, so `{key}` is treated as already handled. Give it a new value to start a run."
            );
            handle
                .event(Severity::Warning, "RequestNotRepeated", &message)
                .await;
        }
    }
}

/// The digest includes the workspace's id, so a copied manifest with a new workspace still gets its run.
fn request_digest(workspace: &str, annotation: &str, token: &str) -> String {
    format!("{:.16}", digest([workspace, annotation, token]))
}
