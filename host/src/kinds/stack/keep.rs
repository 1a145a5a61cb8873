//! Keeps copies of what a destroy will need.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use runwarden_sdk::DeletionPolicy;

use super::home::Site;
use super::inputs::Resolved;
use super::poll::COMMIT;
use super::references::Holder;
use super::{Pass, runs};
use crate::api::Runnable;
use crate::api::run::{Run, RunJob};
use crate::cluster::{Data, Error};
use crate::runner::input::{Bundle, Code};
use crate::runner::store::{self, DATA, PART_SIZE};

/// How the purpose of each part of a kept checkout begins.
const SOURCE: &str = "source/";
/// The key of a part that holds the digest of the reference that it is a checkout of.
const REFERENCE: &str = "reference";

impl Pass<'_> {
    /// Copies the credentials as they are now, and the other inputs as they were last applied.
    pub(super) async fn keep_inputs(&mut self, resolved: &Resolved) -> Result<(), Error> {
        if self.handle.object().deletion_policy() == DeletionPolicy::Retain {
            let kept = &mut self.handle.common().kept;
            kept.retain(|purpose, _| !Holder::is_purpose(purpose) && !purpose.starts_with(SOURCE));
            self.handle.status.source.kept_from = None;
            return Ok(());
        }
        let applied = self
            .last_applied()
            .and_then(|run| run.status.as_ref()?.input_digest.clone());
        let current = applied.is_none_or(|applied| applied == resolved.digests.digest());
        for (purpose, excerpt) in &resolved.used {
            if current || excerpt.credentials || !self.handle.common().kept.contains_key(purpose) {
                self.handle.keep(purpose, excerpt.data.clone()).await?;
            }
        }
        let kept = &mut self.handle.common().kept;
        kept.retain(|purpose, _| {
            !Holder::is_purpose(purpose) || resolved.used.contains_key(purpose)
        });
        self.keep_checkout().await
    }

    /// During deletion, puts the last applied checkout in place of a git source. Changing the
    /// spec's reference is the way to destroy from other code.
    pub(super) async fn recall_checkout(&self, resolved: &mut Resolved) -> Result<(), Error> {
        let Code::Git(remote) = &resolved.inputs.code else {
            return Ok(());
        };
        let reference = remote.digest().into_bytes();
        let purposes = self.handle.status.lifecycle.common.kept.keys();
        let mut archive = Vec::new();
        for purpose in purposes.filter(|purpose| purpose.starts_with(SOURCE)) {
            let part = self.handle.recall(purpose).await?;
            match part.filter(|part| part.get(REFERENCE) == Some(&reference)) {
                Some(mut part) => archive.extend(part.remove(DATA).unwrap_or_default()),
                None => return Ok(()),
            }
        }
        if !archive.is_empty() {
            let commit = self.handle.status.source.commit.iter();
            resolved.digests.insert(COMMIT, commit);
            resolved.inputs.code = Code::Archive(ByteString(archive));
        }
        Ok(())
    }

    /// What a Job handed in; `None` if that is gone, or is no longer what it was.
    pub(super) async fn bundle(&self, run: &Run, job: &RunJob) -> Result<Option<Bundle>, Error> {
        let Some(digest) = &job.digest else {
            return Ok(None);
        };
        self.read_bundle(self.site_of(run), &job.name, digest).await
    }

    pub(super) async fn read_bundle(
        &self,
        site: Site,
        job: &str,
        digest: &str,
    ) -> Result<Option<Bundle>, Error> {
        match store::read(&self.api::<Secret>(site), job, Some(digest)).await {
            Err(store::Error::Request(name, cause)) => {
                Err(Error::attempting(format!("read Secret {name}"))(*cause))
            }
            read => Ok(read.ok()),
        }
    }

    async fn keep_checkout(&mut self) -> Result<(), Error> {
        let source = &self.handle.status.source;
        let is_news = |run: &&Run| source.kept_from != Some(run.name_any());
        let run = self.last_applied().filter(is_news).cloned();
        let Some((run, reference)) = run.zip(source.reference.clone()) else {
            return Ok(());
        };
        let bundle = match runs::jobs(&run).next() {
            Some(plan) => self.bundle(&run, plan).await?,
            None => None,
        };
        if let Some(Code::Archive(archive)) = bundle.and_then(|bundle| Some(bundle.inputs?.code)) {
            // All parts or none: half of a new checkout with half of the old is no source at all.
            let before = self.handle.common().kept.clone();
            self.handle
                .common()
                .kept
                .retain(|purpose, _| !purpose.starts_with(SOURCE));
            for (index, part) in archive.0.chunks(PART_SIZE).enumerate() {
                let data = Data::from([
                    (DATA.into(), part.into()),
                    (REFERENCE.into(), reference.clone().into()),
                ]);
                if let Err(error) = self.handle.keep(&format!("{SOURCE}{index:02}"), data).await {
                    self.handle.common().kept = before;
                    return Err(error);
                }
            }
        }
        self.handle.status.source.kept_from = Some(run.name_any());
        Ok(())
    }
}
