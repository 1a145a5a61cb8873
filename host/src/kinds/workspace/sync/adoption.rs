//! What managing an existing workspace would take from it, shown before anything is.

use super::Shared;
use super::features::{self, Feature, Source};
use super::ledger::PENDING;
use super::{Notes, placement};
use crate::api::workspace::Workspace;
use crate::cluster::Handle;
use crate::hcp::Error as Trouble;
use crate::hcp::attachments::{Found, Receipts, Step};
use crate::hcp::poller::{Freshness, Subscription};
use crate::hcp::resources::Snapshot;
use crate::kinds::workspace::inputs::Inputs;
use crate::kinds::workspace::link::{annotation, invalid_spec};
use crate::kinds::workspace::settings::Settings;
use crate::lifecycle::annotations::ACKNOWLEDGE;
use crate::lifecycle::errors::printable;
use crate::lifecycle::{Condition, Reason, digest};

/// Succeeds if adopting the workspace removes nothing, or exactly what a person has acknowledged.
pub async fn clear_adoption(
    session: &Shared,
    handle: &mut Handle<Workspace>,
    notes: &mut Notes,
    id: &str,
) -> Result<(), Trouble> {
    if let Some(invalid) = invalid_spec(handle) {
        return Err(Trouble::Condition(invalid));
    }
    let subscription = Subscription::new(&session.session.poller, id, || {});
    let snapshot = subscription.snapshot(Freshness::Fresh).await?;
    let placement = placement(session, handle, notes).await?;
    let inputs = Inputs::read(handle).await?;

    let mut preview = Preview::default();
    let spec = &handle.object().spec;
    if spec.version_control.is_none() {
        let repository = snapshot.attributes.vcs_repo.iter();
        let repository = repository.map(|repo| repo.identifier.clone().unwrap_or_default());
        preview.removes.add("versionControl", repository);
    }
    let changes = Settings::new(spec, &placement, None).changes(&snapshot);
    let settings = changes.names().into_iter().map(str::to_owned);
    preview.changes.add("settings", settings);
    for feature in features::ALL {
        preview
            .add(feature, session, handle, &snapshot, &inputs)
            .await?;
    }

    // Never the workspace's id: acknowledging that says that the workspace is gone.
    let consent = format!("adopt-{:.10}", preview.removes.digest(id));
    if !preview.removes.0.is_empty() && annotation(handle, ACKNOWLEDGE).as_ref() != Some(&consent) {
        handle.requeue_after(session.period);
        return Err(Trouble::Condition(preview.condition(id, &consent)));
    }
    // A run must not start with what was to be removed, though the spec never mentions it.
    let listed = features::ALL.into_iter().filter(|one| !one.is_polled());
    for feature in listed.filter(|one| preview.removes.has(one.name)) {
        let synced = &mut handle.status.synced;
        synced.insert(feature.name.into(), PENDING.into());
    }
    Ok(())
}

#[derive(Default)]
struct Preview {
    removes: Groups,
    changes: Groups,
}

/// Names, under the field that they belong to.
#[derive(Default)]
struct Groups(Vec<(&'static str, Vec<String>)>);

/// How many names of one field a message shows.
const MOST_NAMES: usize = 40;

impl Preview {
    async fn add(
        &mut self,
        feature: &'static Feature,
        session: &Shared,
        handle: &Handle<Workspace>,
        snapshot: &Snapshot,
        inputs: &Inputs,
    ) -> Result<(), Trouble> {
        let (wanted, none) = (
            (feature.wanted)(&handle.object().spec, inputs),
            Receipts::new(),
        );
        if !feature.matters(&wanted, &none) {
            return Ok(());
        }
        let (client, id) = (&session.session.client, &snapshot.id);
        let found = match feature.source {
            Source::Polled(read) => read(snapshot),
            // What this token cannot list, it cannot prune either.
            Source::Listed { .. } => feature.list(client, id, false).await?,
        };
        let lookup = session.lookup(handle.cause);
        let collection = feature.collection(client, id);
        let plan = collection.plan(lookup, &wanted, &found, &none, feature.rules.pruning);
        let plan = plan.await?;
        let mut removed: Vec<Found> = plan.spared;
        let mut changed = Vec::new();
        for step in plan.steps {
            match step {
                Step::Remove(found) => removed.push(found),
                Step::Update(found, _) | Step::Replace(found, _) => changed.push(found),
                Step::Create(_) => {}
            }
        }
        for (groups, found) in [(&mut self.removes, removed), (&mut self.changes, changed)] {
            groups.add(feature.name, found.into_iter().map(|one| one.label));
        }
        Ok(())
    }

    fn condition(&self, id: &str, consent: &str) -> Condition {
        let changes = match self.changes.to_words() {
            none if none.is_empty() => none,
            words => format!(" It would overwrite {words}."),
        };
        let message = format!(
            "Adopting workspace {id} would remove {}.{changes} Add to the spec what should stay, \
             or set the annotation `{ACKNOWLEDGE}` to `{consent}` to go ahead.",
            self.removes.to_words()
        );
        Condition::stalled(Reason::AdoptionPending, message).asking_for(Some(consent.to_owned()))
    }
}

impl Groups {
    fn add(&mut self, field: &'static str, names: impl Iterator<Item = String>) {
        let mut names: Vec<_> = names.collect();
        names.sort();
        if !names.is_empty() {
            self.0.push((field, names));
        }
    }

    fn has(&self, field: &str) -> bool {
        self.0.iter().any(|(known, _)| *known == field)
    }

    fn digest(&self, id: &str) -> String {
        let groups = self.0.iter();
        let groups = groups.map(|(field, names)| format!("{field} {}", digest(names)));
        digest(groups.chain([id.to_owned()]))
    }

    fn to_words(&self) -> String {
        let words = |(field, names): &(&str, Vec<String>)| {
            let shown = names.iter().take(MOST_NAMES);
            let mut shown: Vec<_> = shown.map(|name| printable(name, 80)).collect();
            if names.len() > MOST_NAMES {
                shown.push(format!("and {} more", names.len() - MOST_NAMES));
            }
            format!("{field} ({})", shown.join(", "))
        };
        self.0.iter().map(words).collect::<Vec<_>>().join(", ")
    }
}
