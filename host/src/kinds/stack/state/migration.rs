//! Moves a state into the store from the Secrets of the engines' `kubernetes` backend.
//!
//! Release 0.1.0 kept each state there, and people have backups of those Secrets. They are found by
//! name, since a backup may lack their labels. They are deleted once the store has their content,
//! and each step can be repeated after a crash.

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::{DeleteParams, Preconditions};

use crate::api::stack::{Stack, names};
use crate::cluster::{self, Handle, Severity, get, secret_key};
use crate::kinds::stack::namespaces::Namespaces;
use crate::kinds::stack::requests::{delete, replace};
use crate::state::{Error, Lock, MAX_PACKED, Origin, Packed, Store, Version};

/// The key that holds the gzipped state, or a part of it.
const KEY: &str = "tfstate";
const LOCK_INFO: &str = "app.terraform.io/lock-info";

/// How far a migration has come.
pub enum Migration {
    /// There is nothing, or nothing more, to move.
    Done,
    /// An engine may still write to the old Secrets. It may hold this lock.
    Waits(Option<Lock>),
}

/// Migrates the Stack's state, if it is in the old Secrets and the store has nothing newer.
pub async fn migrate(
    handle: &mut Handle<Stack>,
    namespaces: &Namespaces,
    store: &Store,
) -> Result<Migration, Error> {
    let (name, api) = (secret_name(handle), namespaces.state_api::<Secret>());
    let Some(first) = get(&api, &name).await? else {
        return Ok(Migration::Done);
    };
    let (leases, lease_name) = (namespaces.state_api(), format!("lock-{name}"));
    let lock = get(&leases, &lease_name).await?.as_ref().and_then(lock_of);
    // A Job that was lent no state of the store uses the old Secrets.
    let is_in_use =
        (handle.status.job.iter()).any(|job| job.state.is_none() && job.step.runs_engine());
    if is_in_use || lock.is_some() {
        return Ok(Migration::Waits(lock));
    }

    // Under an outdated CRD this write fails, so a half-done upgrade can still be taken back.
    if let Some(known) = handle
        .status
        .state
        .as_mut()
        .filter(|it| it.version.is_none())
    {
        known.version = Some(0);
        handle.save().await?;
    }

    // Terraform splits a state of more than 1 MiB.
    let part = |index: usize| format!("{name}-part-{index}");
    let (mut packed, mut parts) = (secret_key(&first, KEY).unwrap_or_default().to_vec(), 0);
    while packed.len() <= MAX_PACKED.bytes()
        && let Some(next) = get(&api, &part(parts + 1)).await?
    {
        packed.extend(secret_key(&next, KEY).unwrap_or_default());
        parts += 1;
    }
    if !packed.is_empty() && !import(handle, store, &first, packed).await? {
        return Ok(Migration::Done);
    }
    for index in (1..=parts).rev() {
        delete(&api, &part(index), &DeleteParams::default()).await?;
    }
    delete(&leases, &lease_name, &DeleteParams::default()).await?;
    let unchanged = Preconditions {
        uid: first.uid(),
        resource_version: first.resource_version(),
    };
    delete(
        &api,
        &name,
        &DeleteParams::default().preconditions(unchanged),
    )
    .await?;
    Ok(Migration::Done)
}

/// Releases the old lock if it has one of these ids.
pub async fn unlock(
    handle: &Handle<Stack>,
    namespaces: &Namespaces,
    ids: &[String],
) -> Result<(), cluster::Error> {
    let api = namespaces.state_api::<Lease>();
    let lease = get(&api, &format!("lock-{}", secret_name(handle))).await?;
    let Some(mut lease) = lease.filter(|it| lock_of(it).is_some_and(|lock| ids.contains(&lock.id)))
    else {
        return Ok(());
    };
    lease.spec.get_or_insert_default().holder_identity = None;
    lease.annotations_mut().remove(LOCK_INFO);
    replace(&api, &lease).await
}

/// Returns whether the store has this content now. It never takes the place of a newer state.
async fn import(
    handle: &Handle<Stack>,
    store: &Store,
    first: &Secret,
    packed: Vec<u8>,
) -> Result<bool, Error> {
    let (name, stamp) = (first.name_any(), [first.uid(), first.resource_version()]);
    let id = Version::id_from(&format!("{stamp:?}"));
    let stored = store.history().await?;
    if stored
        .iter()
        .flat_map(|it| &it.versions)
        .any(|it| it.id == id)
    {
        return Ok(true);
    }
    let mut history = match stored.clone() {
        Some(history) => history,
        None => store.salvage().await?,
    };
    history.versions.retain(|version| version.id != id);
    let packed = tokio::task::spawn_blocking(|| Packed::from_gzip(packed, MAX_PACKED)).await;
    let packed = match packed.unwrap_or_else(|error| Err(error.to_string())) {
        Ok(packed) => packed,
        Err(_) if history.current().is_some() => return Ok(false),
        Err(why) => {
            return Err(Error::Damaged(format!(
                "The state in the Secret {name} cannot be read: {why}."
            )));
        }
    };
    let is_newer = history
        .current()
        .is_none_or(|it| it.lineage == packed.facts.lineage && it.serial < packed.facts.serial);
    let is_busy = history.lock.is_some() || handle.status.job.iter().any(|job| job.state.is_some());
    if !is_newer || is_busy {
        return Ok(false);
    }

    let mut version = Version {
        id,
        ..Version::new(history.number() + 1, &packed, Origin::Migration)
    };
    // Only a Job can count what an encrypted state holds.
    let known = (handle.status.state.as_ref()).filter(|known| {
        known.lineage.as_ref() == Some(&version.lineage)
            && known.serial == Some(version.serial.cast_signed())
    });
    version.resources = version
        .resources
        .or(known.and_then(|it| it.resources?.try_into().ok()));
    store.create(&version, &packed).await?;
    history.add(&version);
    match stored {
        None => store.initialize(&history).await?,
        Some(before) => _ = store.update_from(&before, |it| it.add(&version)).await?,
    }
    let message = format!(
        "The state in the Secret {name} is now version {} in the state store.",
        version.number
    );
    handle
        .event(Severity::Normal, "StateMigrated", &message)
        .await;
    // Someone else may have created the history at the same moment.
    let stored = store.history().await?.unwrap_or_default();
    Ok(stored.versions.contains(&version))
}

fn lock_of(lease: &Lease) -> Option<Lock> {
    let id = lease.spec.as_ref()?.holder_identity.clone()?;
    let info = lease.annotations().get(LOCK_INFO);
    let info: Option<Lock> = info.and_then(|info| serde_json::from_str(info).ok());
    Some(Lock {
        id,
        ..info.unwrap_or_default()
    })
}

fn secret_name(handle: &Handle<Stack>) -> String {
    format!(
        "tfstate-default-{}-state",
        names::fit(&handle.object().state_name(), 57)
    )
}
