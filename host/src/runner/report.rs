//! How a Pod claims its Job's work and writes the result to the Job's report.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, bail};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::PostParams;
use serde::de::DeserializeOwned;

use super::details::StoredPlan;
use super::input::{Bundle, Outcome};
use super::store::{
    self, ATTACHED, BEGAN, CLAIM, DATA, DETAILS, LOG, MAX_ATTACHED, OUTCOME, PART_SIZE, PARTS, PLAN,
};
use crate::api::run::Claim;
use crate::cluster::{Patience, status_code};
use crate::lifecycle::{Redactor, digest, errors};
use crate::state::gzip;

/// How much of the plan's text is kept where `kubectl` can read it.
const MAX_PLAN_TEXT: usize = 200 << 10;

/// The report of a Job whose work this process has claimed.
pub struct Report {
    api: Api<Secret>,
    name: String,
}

impl Report {
    /// Claims the work by compare-and-swap. Fails if another process has claimed it, even one in
    /// this Pod.
    pub async fn claim(api: Api<Secret>, job: &str, pod: &Claim) -> Result<Self> {
        let report = Self {
            api,
            name: job.to_owned(),
        };
        let tried = AtomicBool::new(false);
        let claim = |secret: &mut Secret| {
            // A retry finds this Pod's own claim if the reply to the earlier write was lost.
            let is_retry = tried.swap(true, Ordering::Relaxed);
            let ours = |other: &Claim| is_retry && other == pod;
            if let Some(other) = store::get(secret, CLAIM).filter(|other| !ours(other)) {
                bail!("the Pod {} has claimed it already", other.name);
            }
            store::set(secret, CLAIM, pod);
            Ok(())
        };
        let claimed = report.update(job, claim).await;
        claimed.with_context(|| format!("cannot claim the work of the Job {job}"))?;
        Ok(report)
    }

    /// Reads the Job input, or another Job's results.
    pub async fn read<T: DeserializeOwned + Send + 'static>(
        &self,
        name: &str,
        digest: Option<&str>,
    ) -> Result<T, store::Error> {
        patiently(name, || store::read(&self.api, name, digest)).await
    }

    /// Reads the attachment of another Job's report.
    pub async fn read_attachment(&self, job: &str, digest: &str) -> Result<Vec<u8>, store::Error> {
        let name = store::attachment_name(job);
        patiently(&name, || store::read_bytes(&self.api, &name, Some(digest))).await
    }

    /// Records that the infrastructure may change from now on.
    pub async fn begin(&self) -> Result<()> {
        self.write(&self.name, |secret| store::set(secret, BEGAN, &true))
            .await
    }

    /// Writes the result, and makes the report immutable.
    pub async fn submit(&self, outcome: &mut Outcome, mut bundle: Bundle, log: &str) -> Result<()> {
        let details = bundle.masked_plan.as_mut().and_then(StoredPlan::detach);
        let packed = detach(&mut bundle).and_then(|large| Ok((large, store::pack(&bundle)?)));
        let (attachment, packed) = packed.or_else(|error| {
            let text = format!("The result cannot be stored: {error}. Split the Stack.");
            outcome.error = Some(errors::describe(&text, &Redactor::default()));
            bundle = Bundle::default();
            store::pack(&bundle).map(|packed| (None, packed))
        })?;
        outcome.digest = digest([&packed]);

        let count = |bytes: &[u8]| bytes.len().div_ceil(PART_SIZE);
        let (parts, attached) = (count(&packed), attachment.as_deref().map_or(0, count));
        let detailed = details.as_deref().map_or(0, count);
        if parts + attached + detailed > 1 {
            let request = |secret: &mut Secret| {
                store::set(secret, PARTS, &parts);
                store::set(secret, ATTACHED, &attached);
                store::set(secret, DETAILS, &detailed);
            };
            self.write(&self.name, request).await?;
        }
        for (name, bytes, parts) in [
            (store::details_name(&self.name), details, detailed),
            (store::attachment_name(&self.name), attachment, attached),
        ] {
            if let Some(bytes) = bytes {
                let finish = |first: &mut Secret| store::set(first, PARTS, &parts);
                self.fill(&name, &bytes, finish).await?;
            }
        }
        let finish = |first: &mut Secret| {
            store::set(first, OUTCOME, outcome);
            store::set_bytes(first, LOG, log);
            if let Some(text) = &bundle.text {
                store::set_bytes(first, PLAN, truncated(text));
            }
        };
        self.fill(&self.name, &packed, finish).await
    }

    /// Writes bytes to the parts of `name`. The first part is written last, with `finish` applied.
    async fn fill(&self, name: &str, bytes: &[u8], finish: impl Fn(&mut Secret)) -> Result<()> {
        for (index, part) in bytes.chunks(PART_SIZE).enumerate().rev() {
            let fill = |secret: &mut Secret| {
                store::set_bytes(secret, DATA, part);
                secret.immutable = Some(true);
                if index == 0 {
                    finish(secret);
                }
            };
            self.write(&store::part_name(name, index), fill).await?;
        }
        Ok(())
    }

    async fn write(&self, name: &str, change: impl Fn(&mut Secret)) -> Result<()> {
        let change = |secret: &mut Secret| {
            change(secret);
            Ok(())
        };
        self.update(name, change).await
    }

    /// Reads, changes and writes one part. Starts again after a conflict or a transient error.
    async fn update(&self, name: &str, change: impl Fn(&mut Secret) -> Result<()>) -> Result<()> {
        let params = PostParams::default();
        // The outer error is the API server's. The inner one is from `change`, and is never retried.
        let attempt = || async {
            let mut secret = self.api.get(name).await?;
            let changed = change(&mut secret);
            if changed.is_ok() {
                self.api.replace(name, &params, &secret).await?;
            }
            Ok(changed)
        };
        // The operator creates a further part only when it is asked to.
        let expected: &[u16] = if name == self.name {
            &[409]
        } else {
            &[404, 409]
        };
        match Patience::JOB.retry(expected, attempt).await {
            Ok(changed) => changed,
            Err(error) if status_code(&error) == Some(422) => {
                bail!("the operator has closed the Secret {name}")
            }
            Err(error) => bail!("cannot write the Secret {name}: {error}"),
        }
    }
}

/// Takes a large plan or rescued state out of the bundle.
fn detach(bundle: &mut Bundle) -> Result<Option<Vec<u8>>, store::Error> {
    let take =
        |field: &mut Option<ByteString>| field.take_if(|it| it.0.len() > PART_SIZE).map(|it| it.0);
    let attachment =
        take(&mut bundle.plan).or_else(|| take(&mut bundle.rescued_state).map(|json| gzip(&json)));
    bundle.attachment = attachment.as_ref().map(|bytes| digest([bytes]));
    match attachment {
        Some(bytes) if bytes.len() > MAX_ATTACHED * PART_SIZE => {
            Err(store::Error::TooLarge(MAX_ATTACHED))
        }
        attachment => Ok(attachment),
    }
}

/// Repeats a read while its request fails for a reason that may pass.
async fn patiently<T, F: Future<Output = Result<T, store::Error>>>(
    name: &str,
    read: impl Fn() -> F,
) -> Result<T, store::Error> {
    let attempt = || async {
        match read().await {
            Err(store::Error::Request(_, cause)) => Err(*cause),
            other => Ok(other),
        }
    };
    let read = Patience::JOB.retry(&[], attempt).await;
    read.map_err(|cause| store::Error::Request(name.to_owned(), Box::new(cause)))?
}

fn truncated(text: &str) -> String {
    match text.floor_char_boundary(MAX_PLAN_TEXT) {
        end if end == text.len() => text.to_owned(),
        end => format!(
            "{}\n[cut here: `runwarden plan` shows all of it]\n",
            &text[..end]
        ),
    }
}
