//! Previews what adopting an existing workspace would remove from it, and asks for consent first.

use std::time::Duration;

use super::attachments::{self, PENDING, Source};
use super::inputs::Inputs;
use super::placement::Placement;
use super::settings::Settings;
use crate::api::workspace::Workspace;
use crate::cluster::Handle;
use crate::hcp::attachments::{Plan, Receipts, Step};
use crate::hcp::resources::Snapshot;
use crate::hcp::{Error, Session};
use crate::lifecycle::annotations::ACKNOWLEDGE;
use crate::lifecycle::errors::printable;
use crate::lifecycle::{Condition, Reason, digest};

/// Succeeds if adopting the workspace removes nothing, or exactly what a person has acknowledged.
/// Otherwise the object is requeued after `period`.
pub async fn check(
    handle: &mut Handle<Workspace>,
    session: &Session,
    period: Duration,
    snapshot: &Snapshot,
    placement: &Placement,
) -> Result<(), Error> {
    let inputs = Inputs::read(handle).await?;
    let (spec, client, id) = (&handle.object().spec, &session.client, &snapshot.id);
    let mut preview = Preview::default();
    if spec.version_control.is_none() {
        let repository = snapshot.attributes.vcs_repo.iter();
        let repository = repository.map(|repo| repo.identifier.clone().unwrap_or_default());
        preview.removes.add("versionControl", repository);
    }
    let changes = Settings::new(spec, placement, None).changes(snapshot);
    let settings = changes.names().into_iter().map(str::to_owned);
    preview.changes.add("settings", settings);
    for attachment in attachments::ALL {
        let (wanted, none) = ((attachment.wanted)(spec, &inputs), Receipts::new());
        if !attachment.is_managed(&wanted, &none) {
            continue;
        }
        let found = match attachment.source {
            Source::Polled(read) => read(snapshot),
            // A denial counts as empty: the token cannot remove what it cannot list.
            Source::Listed { .. } => attachment.list(client, id, false).await?,
        };
        let lookup = session.names.lookup(handle.cause, period);
        let collection = attachment.collection(client, id);
        let plan = collection.plan(lookup, &wanted, &found, &none, attachment.rules.pruning);
        preview.add(attachment.name, &plan.await?);
    }

    // The value must differ from the workspace's id, which acknowledges that the workspace is gone.
    let consent = format!("adopt-{:.10}", preview.removes.digest(id));
    if !preview.removes.0.is_empty() && handle.annotation(ACKNOWLEDGE) != Some(&consent) {
        handle.requeue_after(period);
        return Err(preview.condition(id, &consent).into());
    }
    // No run may start before these are removed, even if the spec has none of their type.
    let listed = attachments::ALL.into_iter().filter(|one| !one.is_polled());
    for attachment in listed.filter(|one| preview.removes.has(one.name)) {
        let synced = &mut handle.status.synced;
        synced.insert(attachment.name.into(), PENDING.into());
    }
    Ok(())
}

#[derive(Default)]
struct Preview {
    removes: Groups,
    changes: Groups,
}

/// Names, grouped by the field of the spec that they belong to.
#[derive(Default)]
struct Groups(Vec<(&'static str, Vec<String>)>);

/// How many names of one field a message shows.
const MOST_NAMES: usize = 40;

impl Preview {
    fn add(&mut self, field: &'static str, plan: &Plan) {
        let removed = plan.removed().map(|found| found.label.clone());
        self.removes.add(field, removed);
        let changed = plan.steps.iter().filter_map(|step| match step {
            Step::Update(found, _) | Step::Replace(found, _) => Some(found.label.clone()),
            Step::Create(_) | Step::Remove(_) => None,
        });
        self.changes.add(field, changed);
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
