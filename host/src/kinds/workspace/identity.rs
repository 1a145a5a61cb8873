//! How an object and its workspace name each other. The workspace has a marker in its `source-url`,
//! and the object has a link in an annotation.

use std::fmt;

use crate::api::workspace::annotations::WORKSPACE;
use crate::api::workspace::{Location, Workspace};
use crate::cluster::{Handle, Key};
use crate::hcp::resources::Attributes;
use crate::lifecycle::errors::printable;

/// An object, in one installation of the operator.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    pub installation: String,
    pub key: Key,
}

/// What the annotation `runwarden.io/workspace` says.
pub struct Link {
    pub location: Location,
    pub id: String,
    pub owner: Identity,
}

/// The domain `.invalid` is reserved, so a marker is a URL that never resolves.
const MARKER: &str = "https://runwarden.invalid/";

impl Identity {
    pub fn of(handle: &Handle<Workspace>) -> Self {
        Self {
            installation: handle.cluster.installation.clone(),
            key: handle.key.clone(),
        }
    }

    /// The object that a workspace was created for, if an operator created it.
    pub fn marked_on(workspace: &Attributes) -> Option<Self> {
        Self::parse(workspace.source_url.as_ref()?.strip_prefix(MARKER)?)
    }

    /// The `source-url` of a workspace that is created for it.
    pub fn marker(&self) -> String {
        format!("{MARKER}{self}")
    }

    /// `namespace/name`, safe to put in a message.
    pub fn object(&self) -> String {
        printable(&format!("{}/{}", self.key.namespace, self.key.name), 320)
    }

    fn parse(text: &str) -> Option<Self> {
        let (rest, name) = text.rsplit_once('/')?;
        let (installation, namespace) = rest.rsplit_once('/')?;
        Some(Self {
            installation: installation.to_owned(),
            key: Key::new("Workspace", namespace, name),
        })
    }
}

impl Link {
    pub fn of(handle: &Handle<Workspace>) -> Option<Self> {
        Self::parse(handle.annotation(WORKSPACE)?)
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (place, owner) = text.trim().split_once(" for ")?;
        let [host, organization, id] = place.split('/').collect::<Vec<_>>()[..] else {
            return None;
        };
        Some(Self {
            location: Location {
                host: host.to_owned(),
                organization: organization.to_owned(),
            },
            id: id.to_owned(),
            owner: Identity::parse(owner)?,
        })
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (namespace, name) = (&self.key.namespace, &self.key.name);
        write!(f, "{}/{namespace}/{name}", self.installation)
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Location { host, organization } = &self.location;
        write!(f, "{host}/{organization}/{} for {}", self.id, self.owner)
    }
}
