//! Configuration versions.

use std::collections::BTreeMap;
use std::io::{self, Read};

use flate2::read::GzDecoder;
use serde_json::json;

use super::document::{Call, Outcome, Refusal, Reply, Resource, found};
use super::{blobs, permitted, visible};
use crate::hcp::model::{Upload, World, link, sibling_id};

const TYPE: &str = "configuration-versions";
const INGRESS: &str = "ingress-attributes";

/// Only this reply has the address to upload to.
pub fn create(world: &mut World, call: &Call, workspace: &str) -> Outcome {
    permitted(world, call, workspace, |rights| rights.plan)?;
    let id = world.new_id("cv");
    world.uploads.push(Upload {
        id: id.clone(),
        workspace: workspace.into(),
        files: None,
        queues_run: call.attributes(TYPE)?["auto-queue-runs"] != false,
        configuration: None,
    });
    let attributes = json!({"status": "pending", "upload-url": blobs::url(world, "upload", &id)});
    Ok(Resource::new(TYPE, &id, attributes, json!({})).reply(201))
}

pub fn read(world: &World, call: &Call, id: &str) -> Outcome {
    let Some(upload) = world.find_upload(id) else {
        return read_commit(world, call, id);
    };
    visible(world, call, &upload.workspace)?;
    let status = upload
        .configuration
        .as_ref()
        .map_or("pending", |_| "uploaded");
    Ok(Resource::new(TYPE, id, json!({"status": status}), json!({})).reply(200))
}

/// A version that came from a repository. Its commit's hash is made up from its id.
fn read_commit(world: &World, call: &Call, version: &str) -> Outcome {
    let mut all = world.workspaces.values();
    let workspace = found(all.find(|it| it.commits.iter().any(|id| id == version)))?;
    visible(world, call, &workspace.id)?;
    let is_asked = !call
        .includes(|name| name == "ingress_attributes")?
        .is_empty();
    let id =
        Some(sibling_id("ia", version)).filter(|_| !world.options.quirks.no_ingress_attributes);
    let hash = crate::tools::hex(version.as_bytes());
    let commit = json!({"commit-sha": format!("{hash:0<40.40}"), "sender-username": "octocat"});
    let included = id
        .iter()
        .filter(|_| is_asked)
        .map(|id| Resource::new(INGRESS, id, commit.clone(), json!({})));
    let relationships = json!({INGRESS: link(INGRESS, id.as_deref())});
    let shown = Resource::new(TYPE, version, json!({"status": "uploaded"}), relationships);
    Ok(shown.reply_with(200, included.collect()))
}

/// A `PUT` to blob storage. Each address works once.
pub fn receive(world: &mut World, path: &str, archive: &[u8]) -> Outcome {
    let id = found(
        path.strip_prefix("/v1/object/upload/")
            .and_then(|it| it.split('/').next()),
    )?;
    let files = unpack(archive).map_err(|error| Refusal::new(400, &error.to_string()))?;
    found(world.receive(id, files))?;
    Ok(Reply::empty(200))
}

fn unpack(archive: &[u8]) -> io::Result<BTreeMap<String, String>> {
    let mut files = BTreeMap::new();
    for entry in tar::Archive::new(GzDecoder::new(archive)).entries()? {
        let (mut entry, mut text) = (entry?, String::new());
        entry.read_to_string(&mut text)?;
        files.insert(entry.path()?.display().to_string(), text);
    }
    Ok(files)
}
