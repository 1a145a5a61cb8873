//! The marker in a workspace's `source-url`, which names the object that it was created for.

use crate::api::Managed;
use crate::api::workspace::Workspace;
use crate::cluster::Handle;
use crate::hcp::link::Identity;
use crate::hcp::resources::Attributes;

/// The domain `.invalid` is reserved, so a marker is a URL that never resolves.
const PREFIX: &str = "https://runwarden.invalid/";

/// The `source-url` of a workspace that is created for this object.
pub fn source_url(handle: &Handle<Workspace>) -> String {
    format!("{PREFIX}{}", Identity::of(handle))
}

/// The object that a workspace was created for, if an operator created it.
pub fn created_for(workspace: &Attributes) -> Option<Identity> {
    let identity = workspace.source_url.as_ref()?.strip_prefix(PREFIX)?;
    Identity::parse(Workspace::KIND, identity)
}
