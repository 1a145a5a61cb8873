//! Keeps copies of the inputs that a destroy will need, and restores the kept git checkout.

use k8s_openapi::ByteString;
use kube::ResourceExt;
use runwarden_sdk::DeletionPolicy;

use super::reader::is_reference;
use super::resolve::Resolved;
use crate::api::Runnable;
use crate::api::run::Run;
use crate::api::stack::Stack;
use crate::cluster::{Data, Error, Handle};
use crate::kinds::stack::dependencies::COMMIT;
use crate::kinds::stack::requests::read_plan;
use crate::runner::input::Code;
use crate::runner::store::{DATA, PART_SIZE};

/// The prefix of the purpose under which each part of a checkout is kept.
const SOURCE: &str = "source/";
/// The key, in each part, that holds the digest of the git reference that was checked out.
const REFERENCE: &str = "reference";

/// Copies the credentials as they are now, and the other inputs as they were last applied.
pub async fn keep(
    handle: &mut Handle<Stack>,
    resolved: &Resolved,
    last_applied: Option<&Run>,
) -> Result<(), Error> {
    if handle.object().deletion_policy() == DeletionPolicy::Retain {
        let kept = &mut handle.common().kept;
        kept.retain(|purpose, _| !is_reference(purpose) && !purpose.starts_with(SOURCE));
        handle.status.source.kept_from = None;
        return Ok(());
    }
    let applied = last_applied.and_then(|run| run.status.as_ref()?.input_digest.clone());
    let current = applied.is_none_or(|applied| applied == resolved.digests.digest());
    for (purpose, excerpt) in &resolved.used {
        if current || excerpt.credentials || !handle.common().kept.contains_key(purpose) {
            handle.keep(purpose, excerpt.data.clone()).await?;
        }
    }
    let kept = &mut handle.common().kept;
    kept.retain(|purpose, _| !is_reference(purpose) || resolved.used.contains_key(purpose));
    keep_checkout(handle, last_applied).await
}

/// During deletion, replaces a git source with the checkout that was last applied. To destroy from
/// other code, a person changes the spec's git reference.
pub async fn restore_checkout(
    handle: &Handle<Stack>,
    resolved: &mut Resolved,
) -> Result<(), Error> {
    let Code::Git(remote) = &resolved.inputs.code else {
        return Ok(());
    };
    let reference = remote.digest().into_bytes();
    let purposes = handle.status.lifecycle.common.kept.keys();
    let mut archive = Vec::new();
    for purpose in purposes.filter(|purpose| purpose.starts_with(SOURCE)) {
        let part = handle.recall(purpose).await?;
        match part.filter(|part| part.get(REFERENCE) == Some(&reference)) {
            Some(mut part) => archive.extend(part.remove(DATA).unwrap_or_default()),
            None => return Ok(()),
        }
    }
    if !archive.is_empty() {
        let commit = handle.status.source.commit.iter();
        resolved.digests.insert(COMMIT, commit);
        resolved.inputs.code = Code::Archive(ByteString(archive));
    }
    Ok(())
}

async fn keep_checkout(
    handle: &mut Handle<Stack>,
    last_applied: Option<&Run>,
) -> Result<(), Error> {
    let source = &handle.status.source;
    let run = last_applied.filter(|run| source.kept_from != Some(run.name_any()));
    let Some((run, reference)) = run.zip(source.reference.clone()) else {
        return Ok(());
    };
    let bundle = read_plan(&handle.cluster, run).await?;
    if let Some(Code::Archive(archive)) = bundle.and_then(|bundle| Some(bundle.inputs?.code)) {
        // Keep all parts or none: half of a new checkout and half of the old one would be unusable.
        let kept = &mut handle.common().kept;
        let before = kept.clone();
        kept.retain(|purpose, _| !purpose.starts_with(SOURCE));
        for (index, part) in archive.0.chunks(PART_SIZE).enumerate() {
            let data = Data::from([
                (DATA.into(), part.into()),
                (REFERENCE.into(), reference.clone().into()),
            ]);
            if let Err(error) = handle.keep(&format!("{SOURCE}{index:02}"), data).await {
                handle.common().kept = before;
                return Err(error);
            }
        }
    }
    handle.status.source.kept_from = Some(run.name_any());
    Ok(())
}
