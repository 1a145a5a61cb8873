//! Lists a type of attachment for a whole organization at once, which saves a request for each workspace.
//!
//! The results go to each workspace's [`ResyncCache`]. A resync still lists whatever they do not show.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use serde::de::IgnoredAny;
use tokio::time::{Instant, sleep};

use super::definition::{AttachmentType, Parent, Source};
use super::resync_cache::ResyncCache;
use super::types;
use crate::hcp::Session;
use crate::hcp::client::{Document, Entry, Error, Priority, Resource};

/// One page of the organization listing takes the server about as long as this many listings of a
/// single workspace.
const LISTINGS_PER_PAGE: usize = 10;

/// The workspaces that are resynced with one token and organization, by id.
#[derive(Default)]
pub struct Workspaces(Mutex<BTreeMap<String, Weak<ResyncCache>>>);

impl Workspaces {
    /// Includes the workspace until its cache is dropped.
    pub fn add(&self, workspace: &str, cache: &Arc<ResyncCache>) {
        let cache = Arc::downgrade(cache);
        self.0.lock().insert(workspace.to_owned(), cache);
    }

    /// Lists the organization once a period. Never returns.
    pub async fn list_every(self: Arc<Self>, period: Duration, session: Arc<Session>) {
        // The first resync is at least half a period away, and this must come before it.
        sleep(period / 4).await;
        loop {
            self.0.lock().retain(|_, cache| cache.strong_count() > 0);
            let (began, most_pages) = (Instant::now(), self.0.lock().len() / LISTINGS_PER_PAGE);
            for attachment in types::ALL {
                if let Err(error) = self.list(&session, attachment, most_pages).await {
                    tracing::debug!(%error, attachment.name, "each workspace is checked by itself");
                }
            }
            sleep(period.saturating_sub(began.elapsed())).await;
        }
    }

    /// Gives up if the list has more than `most_pages`, or if it leaves an attachment out.
    async fn list(
        &self,
        session: &Session,
        attachment: &AttachmentType,
        most_pages: usize,
    ) -> Result<(), Error> {
        let Some(listing) = &attachment.rules.organization_listing else {
            return Ok(());
        };
        let client = session.client.at(Priority::Slow);
        let request = (listing.request)(&session.organization);
        let mut by_workspace = BTreeMap::<String, Vec<Entry>>::new();
        let (mut number, mut pages) = (1, 1);
        loop {
            if number.max(pages) as usize > most_pages {
                return Ok(());
            }
            let page: Document<Vec<Resource<IgnoredAny>>> =
                client.document(request.clone().page(number)).await?;
            for listed in &page.data {
                let targets = listed.related_many(listing.relationship);
                let entries: Option<Vec<Entry>> =
                    targets.and_then(|all| all.iter().map(|it| page.included.get(it)).collect());
                match (listing.parent, entries) {
                    (Parent::Workspace, Some(all)) => self.report(&listed.id, attachment, all),
                    (Parent::Workspace, None) => {}
                    (Parent::Other, None) => return Ok(()),
                    (Parent::Other, Some(entries)) => {
                        for entry in entries {
                            let Some(workspace) = entry.related_id("workspace") else {
                                return Ok(());
                            };
                            by_workspace.entry(workspace).or_default().push(entry);
                        }
                    }
                }
            }
            if page.next_page().is_none() {
                break;
            }
            (number, pages) = (number + 1, page.total_pages().unwrap_or_default());
        }
        if listing.parent == Parent::Other {
            let workspaces: Vec<String> = self.0.lock().keys().cloned().collect();
            for workspace in workspaces {
                let entries = by_workspace.remove(&workspace).unwrap_or_default();
                self.report(&workspace, attachment, entries);
            }
        }
        Ok(())
    }

    fn report(&self, workspace: &str, attachment: &AttachmentType, entries: Vec<Entry>) {
        let cache = self.0.lock().get(workspace).and_then(Weak::upgrade);
        if let (Some(cache), Source::Listed { read, .. }) = (cache, &attachment.source) {
            let found = entries.into_iter().filter_map(|one| read(workspace, one));
            cache.listed_in_organization(attachment, found.collect());
        }
    }
}
