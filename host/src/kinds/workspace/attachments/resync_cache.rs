//! Remembers what the resync of one workspace expects to list, so that only a difference requeues the object.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::definition::AttachmentType;
use crate::hcp::attachments::Found;
use crate::hcp::client::Error;

/// The types of attachment that are resynced for one workspace.
pub struct ResyncCache {
    /// There are only a few entries, and a map would take twice the memory.
    all: Mutex<Vec<Expectation>>,
    requeue: Box<dyn Fn() + Send + Sync>,
}

/// A workspace's attachments of one type, or the server's refusal to list them.
pub type Listing = Result<Vec<Found>, Error>;

/// The result of syncing one type of attachment.
#[derive(Clone, Copy)]
pub enum SyncResult<'a> {
    /// This listing needed no write.
    InSync(&'a [Found]),
    Written,
    Failing,
}

#[derive(Default)]
struct Expectation {
    attachment: &'static str,
    /// Whether the spec has any attachments of this type.
    in_spec: bool,
    /// The hash of a listing that needs no reconcile.
    expected: Option<u64>,
    /// The last listing that differed, until a reconcile takes it.
    unexpected: Option<Box<Listing>>,
    /// When an organization listing last included the workspace.
    in_organization_at: Option<Instant>,
    /// The hash of a difference that an organization listing showed and that no reconcile has confirmed.
    /// Until one does, organization listings are ignored. So a listing that is always wrong, or a write
    /// that always fails, is tried only at each resync.
    unconfirmed: Option<u64>,
}

impl ResyncCache {
    /// Calls `requeue` whenever a listing is unexpected.
    pub fn new(requeue: impl Fn() + Send + Sync + 'static) -> Self {
        Self {
            all: Mutex::default(),
            requeue: Box::new(requeue),
        }
    }

    /// Includes a type in the resync, and takes its unexpected listing, if there is one.
    pub fn watch(&self, attachment: &AttachmentType, in_spec: bool) -> Option<Listing> {
        let mut all = self.all.lock();
        if find(&mut all, attachment).is_none() {
            all.reserve_exact(1);
            all.push(Expectation {
                attachment: attachment.name,
                expected: (!in_spec).then(|| hash(&[])),
                ..Expectation::default()
            });
        }
        let entry = find(&mut all, attachment)?;
        entry.in_spec = in_spec;
        entry.unexpected.take().map(|unexpected| *unexpected)
    }

    /// Excludes a type from the resync.
    pub fn ignore(&self, attachment: &AttachmentType) {
        self.all
            .lock()
            .retain(|entry| entry.attachment != attachment.name);
    }

    /// Sets what is expected from now on. After a write or a failure, every listing is unexpected.
    pub fn expect(&self, attachment: &AttachmentType, result: SyncResult) {
        let mut all = self.all.lock();
        let Some(entry) = find(&mut all, attachment) else {
            return;
        };
        entry.expected = match result {
            SyncResult::InSync(listing) => Some(hash(listing)),
            SyncResult::Written | SyncResult::Failing => None,
        };
        if matches!(result, SyncResult::Written) || entry.unconfirmed == entry.expected {
            entry.unconfirmed = None;
        }
    }

    /// `None` if the resync need not list this type: it is excluded, or an organization listing has
    /// shown it within `max_age`. Otherwise, whether the spec has any attachments of the type.
    pub fn to_list(&self, attachment: &AttachmentType, max_age: Duration) -> Option<bool> {
        let mut all = self.all.lock();
        let entry = find(&mut all, attachment)?;
        let is_recent = entry
            .in_organization_at
            .is_some_and(|at| at.elapsed() < max_age);
        (!is_recent || entry.unconfirmed.is_some()).then_some(entry.in_spec)
    }

    /// Checks the workspace's own listing.
    pub fn listed(&self, attachment: &AttachmentType, listing: Listing) {
        self.report(attachment, |entry| match &listing {
            Ok(found) if entry.expected == Some(hash(found)) => {
                entry.unconfirmed = None;
                None
            }
            Err(error) if error.is_transient() => {
                tracing::debug!(%error, "a resync failed and is left to the next period");
                None
            }
            _ => Some(listing),
        });
    }

    /// Checks what an organization listing showed of the workspace.
    pub fn listed_in_organization(&self, attachment: &AttachmentType, listing: Vec<Found>) {
        self.report(attachment, |entry| {
            entry.in_organization_at = Some(Instant::now());
            let seen = Some(hash(&listing));
            (entry.unconfirmed.is_none() && seen != entry.expected).then(|| {
                entry.unconfirmed = seen;
                Ok(listing)
            })
        });
    }

    fn report(
        &self,
        attachment: &AttachmentType,
        check: impl FnOnce(&mut Expectation) -> Option<Listing>,
    ) {
        let mut all = self.all.lock();
        if let Some(entry) = find(&mut all, attachment)
            && let Some(unexpected) = check(entry)
        {
            entry.unexpected = Some(Box::new(unexpected));
            drop(all);
            (self.requeue)();
        }
    }
}

fn find<'a>(
    all: &'a mut [Expectation],
    attachment: &AttachmentType,
) -> Option<&'a mut Expectation> {
    all.iter_mut()
        .find(|entry| entry.attachment == attachment.name)
}

/// The hash does not depend on the order.
fn hash(listing: &[Found]) -> u64 {
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    let each = listing.iter().map(|found| hasher.hash_one(found));
    each.fold(0, u64::wrapping_add)
}

#[cfg(test)]
mod tests {
    use super::super::types::VARIABLES;
    use super::*;

    const HOUR: Duration = Duration::from_hours(1);

    fn listing(ids: &[&str]) -> Vec<Found> {
        ids.iter().map(|id| Found::link(id, id)).collect()
    }

    fn expecting(ids: &[&str]) -> ResyncCache {
        let cache = ResyncCache::new(|| {});
        cache.watch(&VARIABLES, true);
        cache.expect(&VARIABLES, SyncResult::InSync(&listing(ids)));
        cache
    }

    fn is_unexpected(cache: &ResyncCache, ids: &[&str]) -> bool {
        cache.listed_in_organization(&VARIABLES, listing(ids));
        cache.watch(&VARIABLES, true).is_some()
    }

    #[test]
    fn an_organization_listing_that_agrees_in_any_order_replaces_the_resync_for_a_while() {
        let cache = expecting(&["a", "b"]);
        assert_eq!(cache.to_list(&VARIABLES, HOUR), Some(true));
        assert!(!is_unexpected(&cache, &["b", "a"]));
        assert_eq!(cache.to_list(&VARIABLES, HOUR), None);
        assert_eq!(cache.to_list(&VARIABLES, Duration::ZERO), Some(true));
    }

    #[test]
    fn the_same_edit_is_unexpected_again_once_it_has_been_undone() {
        let cache = expecting(&["a"]);
        assert!(is_unexpected(&cache, &["a", "stray"]));
        cache.expect(&VARIABLES, SyncResult::Written);
        assert!(is_unexpected(&cache, &["a", "stray"]));
    }

    #[test]
    fn an_unconfirmed_organization_listing_leaves_the_type_to_the_resync() {
        for result in [SyncResult::InSync(&listing(&["a"])), SyncResult::Failing] {
            let cache = expecting(&["a"]);
            assert!(is_unexpected(&cache, &[]));
            cache.expect(&VARIABLES, result);
            assert!(!is_unexpected(&cache, &[]));
            assert_eq!(cache.to_list(&VARIABLES, HOUR), Some(true));
        }
    }
}
