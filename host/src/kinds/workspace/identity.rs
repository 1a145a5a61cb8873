//! How an object and its workspace name each other: the workspace's marker, and the object's link.

use std::fmt;

use crate::api::workspace::Location;
use crate::cluster::Key;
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

/// The reserved `.invalid` domain makes it a URL that leads nowhere.
const MARKER: &str = "https://runwarden.invalid/";

impl Identity {
    pub fn new(installation: &str, key: &Key) -> Self {
        Self {
            installation: installation.to_owned(),
            key: key.clone(),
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

    /// `namespace/name`, fit for a message.
    pub fn object(&self) -> String {
        printable(&format!("{}/{}", self.key.namespace, self.key.name), 320)
    }

    fn parse(text: &str) -> Option<Self> {
        let (rest, name) = text.rsplit_once('/')?;
        let (installation, namespace) = rest.rsplit_once('/')?;
        Some(Self::new(
            installation,
            &Key::new("Workspace", namespace, name),
        ))
    }
}

impl Link {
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
        write!(
            f,
            "{}/{}/{}",
            self.installation, self.key.namespace, self.key.name
        )
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Location { host, organization } = &self.location;
        write!(f, "{host}/{organization}/{} for {}", self.id, self.owner)
    }
}
