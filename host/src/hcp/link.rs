//! The annotation that links an object to what it manages on the server, for when status is lost.

use std::fmt;

use kube::ResourceExt;

use crate::api::Managed;
use crate::api::hcp::Location;
use crate::cluster::{Handle, Key};
use crate::hcp::Error;
use crate::hcp::claims::Claiming;
use crate::lifecycle::Reason;
use crate::lifecycle::annotations::ACKNOWLEDGE;
use crate::lifecycle::errors::printable;

/// An object in one installation of the operator. Its text is `<installation>/<namespace>/<name>`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// The installation's id.
    pub installation: String,
    /// The object.
    pub key: Key,
}

/// The annotation's content. Its text is `<host>/<organization>/<id> for <identity>`.
pub struct Link {
    /// Where the managed thing is.
    pub location: Location,
    /// The managed thing's id.
    pub id: String,
    /// The object that the annotation was written for. It differs in a copied manifest.
    pub owner: Identity,
}

impl Identity {
    /// The identity of the object that is being reconciled.
    pub fn of<K: Managed>(handle: &Handle<K>) -> Self {
        Self {
            installation: handle.cluster.installation.clone(),
            key: handle.key.clone(),
        }
    }

    /// Reads the identity of an object of this kind.
    pub fn parse(kind: &'static str, text: &str) -> Option<Self> {
        let (rest, name) = text.rsplit_once('/')?;
        let (installation, namespace) = rest.rsplit_once('/')?;
        Some(Self {
            installation: installation.to_owned(),
            key: Key::new(kind, namespace, name),
        })
    }

    /// `namespace/name`, safe to put in a message.
    pub fn object(&self) -> String {
        printable(&format!("{}/{}", self.key.namespace, self.key.name), 320)
    }
}

impl Link {
    /// A link for the object that is being reconciled.
    pub fn new(handle: &Handle<impl Managed>, location: Location, id: &str) -> Self {
        Self {
            location,
            id: id.to_owned(),
            owner: Identity::of(handle),
        }
    }

    /// Reads the annotation `name` of the object that is being reconciled.
    pub fn of<K: Managed>(handle: &Handle<K>, name: &str) -> Option<Self> {
        Self::parse(K::KIND, handle.annotation(name)?)
    }

    /// Reads the annotation `name`, if it was written for this object in this installation.
    pub fn own<K: Claiming>(object: &K, name: &str, installation: &str) -> Option<Self> {
        let link = Self::parse(K::KIND_NAME, object.annotations().get(name)?)?;
        let key = Key::of(K::KIND_NAME, object.meta());
        (link.owner.key == key && link.owner.installation == installation).then_some(link)
    }

    /// Reads the annotation of an object of this kind.
    pub fn parse(kind: &'static str, text: &str) -> Option<Self> {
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
            owner: Identity::parse(kind, owner)?,
        })
    }
}

/// Whether to look on `host` for what was `last` seen elsewhere. An organization can be renamed, so it
/// is not compared. But only a person can say that another host name is the same server.
pub fn is_same_server(handle: &Handle<impl Managed>, last: &Location, host: &str) -> bool {
    last.host == host || handle.annotation(ACKNOWLEDGE) == Some(host)
}

/// Fails unless the `noun` that was `last` seen in one server and organization is still wanted there.
pub fn check_location(noun: &str, last: &Location, wanted: &Location) -> Result<(), Error> {
    if last.host == wanted.host && last.organization.eq_ignore_ascii_case(&wanted.organization) {
        return Ok(());
    }
    let message = format!(
        "The {noun} is in {}/{}, not in {}/{}.",
        last.host, last.organization, wanted.host, wanted.organization
    );
    Err(Error::stalled(Reason::LocationChanged, message))
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { installation, key } = self;
        write!(f, "{installation}/{}/{}", key.namespace, key.name)
    }
}

impl fmt::Display for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Location { host, organization } = &self.location;
        write!(f, "{host}/{organization}/{} for {}", self.id, self.owner)
    }
}

#[cfg(test)]
mod fuzz {
    use super::Link;
    use crate::fuzz::fuzz_text;

    #[test]
    fn a_link_is_refused_or_is_written_as_it_was_read() {
        fuzz_text(&["hcp.test:8443/acme/ws-1 for a/b/team/net\n"], |text| {
            let link = Link::parse("Workspace", text)?;
            assert_eq!(link.to_string(), text.trim());
            assert!(!link.owner.object().contains(char::is_control));
            Some(())
        });
    }
}
