//! Reads a feature for a whole organization at once, so that its patrols need not.
//!
//! A census only tells patrols what it saw. Whatever it cannot show, they go on listing themselves.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde::de::IgnoredAny;
use tokio::time::{Instant, sleep};

use super::Shared;
use super::beats::Beats;
use super::features::{self, Feature, Holder, Source, Wholesale};
use crate::hcp::attachments::Found;
use crate::hcp::client::{Client, Document, Entry, Error, Included, Priority, Resource};

/// The patrolled workspaces of one token and organization.
#[derive(Default)]
pub struct Census(Mutex<Roll>);

#[derive(Default)]
struct Roll {
    members: BTreeMap<String, Weak<Beats>>,
    running: bool,
}

/// A page takes the server about as long as this many listings of one workspace.
const LISTINGS_PER_PAGE: usize = 10;

impl Census {
    /// Counts the workspace for as long as its beats live.
    pub fn enrol(session: &Arc<Shared>, workspace: &str, beats: &Arc<Beats>) {
        let mut roll = session.census.0.lock();
        roll.members
            .insert(workspace.to_owned(), Arc::downgrade(beats));
        if !std::mem::replace(&mut roll.running, true) {
            tokio::spawn(run(Arc::clone(session)));
        }
    }

    /// How many are left on the roll. With none, the census has ended.
    fn tidy(&self) -> usize {
        let mut roll = self.0.lock();
        roll.members.retain(|_, beats| beats.strong_count() > 0);
        roll.running = !roll.members.is_empty();
        roll.members.len()
    }

    fn tell(&self, workspace: &str, feature: &Feature, entries: Vec<Entry>) {
        let beats = self.0.lock().members.get(workspace).and_then(Weak::upgrade);
        if let (Some(beats), Source::Listed { read, .. }) = (beats, &feature.source) {
            let found = entries.into_iter().filter_map(|one| read(workspace, one));
            beats.counted(feature, found.collect::<Vec<Found>>());
        }
    }
}

async fn run(session: Arc<Shared>) {
    let (client, period) = (session.session.client.at(Priority::Slow), session.period);
    // Ahead of the first patrol, which is half a period away.
    sleep(period / 4).await;
    loop {
        let (began, members) = (Instant::now(), session.census.tidy());
        if members == 0 {
            return;
        }
        for feature in features::ALL {
            let worth = members / LISTINGS_PER_PAGE;
            if let Some(wholesale) = &feature.rules.wholesale
                && let Err(error) = count(&session, &client, feature, wholesale, worth).await
            {
                tracing::debug!(%error, feature.name, "each workspace is checked by itself");
            }
        }
        sleep(period.saturating_sub(began.elapsed())).await;
    }
}

/// Gives up on a list that has more pages than it is `worth`.
async fn count(
    session: &Shared,
    client: &Client,
    feature: &Feature,
    wholesale: &Wholesale,
    worth: usize,
) -> Result<(), Error> {
    let (census, request) = (
        &session.census,
        (wholesale.request)(&session.session.organization),
    );
    let mut gathered = BTreeMap::<String, Vec<Entry>>::new();
    let (mut number, mut pages) = (1, 1);
    loop {
        if number.max(pages) as usize > worth {
            return Ok(());
        }
        let page: Document<Vec<Resource<IgnoredAny>>> =
            client.document(request.clone().page(number)).await?;
        for listed in &page.data {
            let entries = sideloaded(listed, wholesale.relationship, &page.included);
            match (wholesale.holder, entries) {
                (Holder::Workspace, Some(entries)) => census.tell(&listed.id, feature, entries),
                (Holder::Workspace, None) => {}
                (Holder::Other, None) => return Ok(()),
                (Holder::Other, Some(entries)) => {
                    for entry in entries {
                        let Some(workspace) = entry.related_id("workspace") else {
                            return Ok(());
                        };
                        gathered.entry(workspace).or_default().push(entry);
                    }
                }
            }
        }
        if page.next_page().is_none() {
            break;
        }
        (number, pages) = (number + 1, page.total_pages().unwrap_or_default());
    }
    if wholesale.holder == Holder::Other {
        let members: Vec<String> = census.0.lock().members.keys().cloned().collect();
        for workspace in members {
            let entries = gathered.remove(&workspace).unwrap_or_default();
            census.tell(&workspace, feature, entries);
        }
    }
    Ok(())
}

/// Every target of a to-many relationship, or `None` if the reply leaves any out.
fn sideloaded(
    listed: &Resource<IgnoredAny>,
    relationship: &str,
    included: &Included,
) -> Option<Vec<Entry>> {
    let targets = listed.related_many(relationship)?;
    targets.iter().map(|target| included.get(target)).collect()
}
