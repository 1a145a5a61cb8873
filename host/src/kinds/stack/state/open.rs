//! Reads a Stack's state from the state store, and checks that it is whole.

use kube::ResourceExt;

use super::migration::{self, Migration};
use super::pin::needs_move;
use super::status::WHILE_LOST;
use super::store::{self, StateStore};
use super::upkeep;
use crate::api::stack::Stack;
use crate::cluster::Handle;
use crate::kinds::stack::error::StepError;
use crate::kinds::stack::namespaces::Namespaces;
use crate::lifecycle::{Condition, Reason};
use crate::state::{Error, History, Listed, Store};

/// What is remembered of a Stack's state between reconciles.
#[derive(Default)]
pub struct StateCache {
    /// The history that was last found in order. Clear it when any of the state's Secrets changes.
    pub checked: Option<History>,
    /// Whether nothing was left to do for that history.
    pub is_settled: bool,
    /// The chunks that were last verified, each with its `resourceVersion`, and what was wrong with them.
    verified: Option<(Vec<String>, Option<String>)>,
}

/// Reads the state, if the Stack keeps it in the store or moves it from there.
pub async fn open(
    handle: &mut Handle<Stack>,
    namespaces: &Namespaces,
    cache: &mut StateCache,
) -> Result<Option<StateStore>, StepError> {
    let spec = &handle.object().spec;
    if spec.backend.is_some() && !(spec.leaves_store() && needs_move(handle)) {
        return Ok(None);
    }
    let mut opened = StateStore {
        store: store::named(handle, &handle.object().state_name()),
        history: History::default(),
        is_unmigrated: false,
    };
    if !namespaces.has_state_namespace(handle)? {
        return Ok(Some(opened));
    }
    let store = &opened.store;
    // Until it has a version, an old Secret that has no labels may turn up at any time.
    if let Some(history) = cache.checked.take().filter(|it| it.current().is_some())
        && store
            .history()
            .await
            .is_ok_and(|now| now.unwrap_or_default() == history)
    {
        (opened.history, cache.checked) = (history.clone(), Some(history));
        return Ok(Some(opened));
    }
    cache.is_settled = false;
    let read = async {
        if let Migration::Waits(lock) = migration::migrate(handle, namespaces, store).await? {
            let mut history = History::default();
            history.lock = lock;
            return Ok((history, true));
        }
        Ok((
            check(store, handle.status.job.is_some(), cache).await?,
            false,
        ))
    };
    (opened.history, opened.is_unmigrated) = match read.await {
        Err(Error::Damaged(why)) => return Err(damaged(handle, &why).into()),
        read => read?,
    };
    cache.checked = Some(opened.history.clone()).filter(|_| !opened.is_unmigrated);
    Ok(Some(opened))
}

async fn check(store: &Store, has_job: bool, cache: &mut StateCache) -> Result<History, Error> {
    let mut listed = store.secrets.list().await?;
    if upkeep::finish_recreating(&store.secrets, &listed).await? {
        listed = store.secrets.list().await?;
    }
    let is_chunk = |secret: &Listed| store.secrets.parse_chunk(&secret.name_any()).is_some();
    let why = match store.history().await {
        // The Job may be writing to these chunks, and has the only use for them.
        Ok(Some(history)) if has_job && history.is_drafted() => return Ok(history),
        Ok(Some(history)) => {
            return verify(store, &history, &listed, cache)
                .await
                .map(|()| history);
        }
        Ok(None) if !listed.iter().any(is_chunk) => return Ok(History::default()),
        Ok(None) => format!(
            "The Secret {}, which lists the state's versions, is gone.",
            store.secrets.head()
        ),
        Err(Error::Damaged(why)) => why,
        Err(other) => return Err(other),
    };
    let last_good = store.last_good(&store.salvage().await?).await?;
    Err(Error::Damaged(format!("{why} {last_good}")))
}

/// Reads the current version's chunks, unless they are those that were read last time.
async fn verify(
    store: &Store,
    history: &History,
    listed: &[Listed],
    cache: &mut StateCache,
) -> Result<(), Error> {
    let Some(version) = history.current().filter(|_| history.moved.is_none()) else {
        return Ok(());
    };
    let stamp = |(name, checksum): (String, &String)| {
        let found = listed.iter().find(|it| it.name_any() == name);
        format!(
            "{name} {checksum} {:?}",
            found.and_then(Listed::resource_version)
        )
    };
    let stamps = Vec::from_iter(
        store
            .secrets
            .chunks(version)
            .into_iter()
            .zip(&version.chunks)
            .map(stamp),
    );
    let fault = match cache.verified.take() {
        Some((known, fault)) if known == stamps => fault,
        _ => match store.verify(history, version).await {
            Err(Error::Damaged(why)) => Some(why),
            verified => verified.map(|()| None)?,
        },
    };
    cache.verified = Some((stamps, fault.clone()));
    fault.map_or(Ok(()), |why| Err(Error::Damaged(why)))
}

fn damaged(handle: &Handle<Stack>, why: &str) -> Condition {
    handle.requeue_after(WHILE_LOST);
    let (name, namespace) = (&handle.key.name, &handle.key.namespace);
    let message = format!(
        "{why} Put a version back with `runwarden state restore {name} -n {namespace} --version N`, \
         or a backup with `runwarden state push`. To give the state up, delete its Secrets as docs/guides/state.md describes."
    );
    Condition::stalled(Reason::StateLost, message)
}
