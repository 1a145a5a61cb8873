//! Finding, storing and removing the records of an organization's catalog.

use super::document::{Call, Outcome, Reply, found};
use crate::hcp::model::{Record, World};

/// A record in one of the caller's organizations, and that organization's name.
pub fn find(world: &World, call: &Call, kind: &str, id: &str) -> Outcome<(String, Record)> {
    let mut own = (world.organizations.iter()).filter(|(name, _)| call.caller.belongs_to(name));
    found(own.find_map(|(name, it)| Some((name.clone(), it.get(kind, id)?.clone()))))
}

pub fn store(world: &mut World, organization: &str, record: Record) -> Outcome<()> {
    let catalog = &mut found(world.organizations.get_mut(organization))?.catalog;
    catalog.insert(record.id.clone(), record);
    Ok(())
}

pub fn remove(world: &mut World, organization: &str, goes: impl Fn(&Record) -> bool) -> Outcome {
    let catalog = &mut found(world.organizations.get_mut(organization))?.catalog;
    catalog.retain(|_, record| !goes(record));
    Ok(Reply::empty(204))
}
