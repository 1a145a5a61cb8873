//! `runwarden state move`: hands a state to a Stack in another namespace.
//!
//! The new Stack gets the state before the old one gives it up. Until then the old Stack is the
//! owner, so the command can be interrupted and run again.

use anyhow::{Context, Result, ensure};
use kube::api::PostParams;
use kube::{Api, ResourceExt};

use super::lock::{Consent, commit};
use super::read::choose;
use super::target::{State, Target};
use crate::api::names::is_name;
use crate::api::stack::{LINEAGE, Stack};
use crate::cli::terminal::{show, warn};
use crate::cluster;
use crate::import::is_tracking;
use crate::lifecycle::annotations::POLICIES;
use crate::state::{Error, History, MAX_PACKED, Moved, Packed};

#[derive(clap::Args)]
pub struct Args {
    /// The new Stack. It is created, with this one's spec, if it does not exist
    #[arg(long, value_name = "NAMESPACE[/NAME]")]
    to: String,

    #[command(flatten)]
    consent: Consent,

    #[command(flatten)]
    target: Target,
}

impl Args {
    pub async fn run(self) -> Result<()> {
        let (_, mut from) = self.target.find().await?;
        let (namespace, name) = self.to.split_once('/').unwrap_or((&self.to, &from.name));
        ensure!(
            is_name(namespace) && is_name(name),
            "--to takes NAMESPACE or NAMESPACE/NAME, not `{}`",
            self.to
        );
        let (mut to, place) = (
            State::find(&from.client, namespace, name).await?,
            format!("{namespace}/{name}"),
        );
        ensure!(
            to.store.secrets.address() != from.store.secrets.address(),
            "the Stack {place} has this state already"
        );
        let (history, moved) = (from.history().await?, Moved::Stack(place.clone()));
        let done = format!(
            "The state belongs to the Stack {place}. Delete stack/{} in {}, which touches nothing else.\n",
            from.name, from.namespace
        );
        if history.moved.as_ref() == Some(&moved) {
            return show(done);
        }
        ensure!(
            history.moved.is_none(),
            "the state of stack/{} has been moved elsewhere already",
            from.name
        );
        let current = choose(&from, &history, None)?;
        from.store.verify(&history, current).await?;
        self.consent.check(&history)?;
        from.check_writable().await?;
        check_room(&to, &to.history().await?, &history)?;
        self.consent.ask(&format!(
            "Move the state of stack/{} to the Stack {place}?",
            from.name
        ))?;

        if to.stack.is_none() {
            to.stack = Some(create(&from, &to, &current.lineage).await?);
        }
        to.check_writable().await?;
        let theirs = to.history().await?;
        check_room(&to, &theirs, &history)?;
        let hand_over = async |lock: &str| {
            let copy = async |lock: &str| copy(&from, &history, &to, lock).await;
            self.consent.locked(&to, &theirs, copy).await?;
            Ok(from.store.leave(&moved, lock).await?)
        };
        self.consent.locked(&from, &history, hand_over).await?;
        if to.stack.is_some_and(|stack| stack.spec.suspend) {
            warn(format!(
                "the Stack {place} is suspended: set spec.suspend to false"
            ));
        }
        show(done)
    }
}

/// Fails if the new Stack's state holds resources, unless it is from an earlier attempt.
fn check_room(to: &State, theirs: &History, ours: &History) -> Result<()> {
    let is_ours = theirs
        .current()
        .is_some_and(|it| ours.versions.iter().any(|version| version.id == it.id));
    ensure!(
        !theirs.holds_resources() || is_ours,
        "stack/{} in {} has a state with resources, which is left as it is: choose another name",
        to.name,
        to.namespace
    );
    Ok(())
}

/// Creates the new Stack. Its annotation keeps it from planning until the state has arrived.
async fn create(from: &State, to: &State, lineage: &str) -> Result<Stack> {
    let old = from.stack.as_ref().context("the Stack is gone")?;
    let mut stack = Stack::new(&to.name, old.spec.clone());
    (stack.spec.state_name, stack.spec.previous_backend) = (None, None);
    stack.labels_mut().clone_from(old.labels());
    stack.labels_mut().retain(|key, _| !is_tracking(key));
    let policies = old
        .annotations()
        .get_key_value(POLICIES)
        .map(|(key, value)| (key.clone(), value.clone()));
    let pin = (LINEAGE.to_owned(), stack.lineage_annotation(lineage));
    stack
        .annotations_mut()
        .extend(policies.into_iter().chain([pin]));
    let created = Api::namespaced(to.client.clone(), &to.namespace)
        .create(&PostParams::default(), &stack)
        .await;
    Ok(created.map_err(cluster::Error::attempting(format!(
        "create stack/{} in {}",
        to.name, to.namespace
    )))?)
}

async fn copy(from: &State, history: &History, to: &State, lock: &str) -> Result<()> {
    let mut versions = Vec::new();
    for version in &history.versions {
        let bytes = match from.store.load_packed(history, version).await {
            Err(Error::Damaged(why)) if version.number != history.number() => {
                warn(format!("{why} It is left out."));
                continue;
            }
            loaded => loaded?,
        };
        let packed = Packed::from_gzip(bytes, MAX_PACKED).map_err(anyhow::Error::msg)?;
        to.store.create(version, &packed).await?;
        versions.push(version.clone());
    }
    let fill = |theirs: &mut History| {
        (theirs.versions, theirs.moved) = (versions.clone(), None);
        theirs.replaced = history.number();
    };
    commit(to, lock, fill, |theirs| {
        theirs.current() == history.current()
    })
    .await
}
