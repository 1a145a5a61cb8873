//! How a Pod claims its Job's work and writes the result to the Job's report.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use backon::{ExponentialBuilder, Retryable};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::PostParams;
use serde::de::DeserializeOwned;

use super::input::{Bundle, Outcome};
use super::store::{self, BEGAN, CLAIM, DATA, LOG, OUTCOME, PART_SIZE, PARTS, PLAN};
use crate::api::run::Claim;
use crate::cluster::status_code;
use crate::lifecycle::{Redactor, digest, errors};

/// How long to wait for the API server, or for the operator to create more parts.
const RETRY_PERIOD: Duration = Duration::from_secs(15 * 60);
/// A new Role takes a moment to reach every API server.
const RBAC_RETRY_PERIOD: Duration = Duration::from_secs(20);
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_max_delay(Duration::from_secs(5))
    .without_max_times();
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
        let claimed = report.update(0, claim).await;
        claimed.with_context(|| format!("cannot claim the work of the Job {job}"))?;
        Ok(report)
    }

    /// Reads the Job input, or another Job's results.
    pub async fn read<T: DeserializeOwned + Send + 'static>(
        &self,
        name: &str,
        digest: Option<&str>,
    ) -> Result<T, store::Error> {
        let began = Instant::now();
        let is_transient = |error: &store::Error| match error {
            store::Error::Request(_, cause) => began.elapsed() < retry_period(cause, false),
            _ => false,
        };
        let read = || store::read(&self.api, name, digest);
        read.retry(BACKOFF).when(is_transient).await
    }

    /// Records that the infrastructure may change from now on.
    pub async fn begin(&self) -> Result<()> {
        self.write(0, |secret| store::set(secret, BEGAN, &true))
            .await
    }

    /// Writes the result, and makes the report immutable.
    pub async fn submit(&self, outcome: &mut Outcome, mut bundle: Bundle, log: &str) -> Result<()> {
        let packed = store::pack(&bundle).or_else(|error| {
            let text = format!("The result cannot be stored: {error}. Split the Stack.");
            outcome.error = Some(errors::describe(&text, &Redactor::default()));
            bundle = Bundle::default();
            store::pack(&bundle)
        })?;
        outcome.digest = digest([&packed]);

        let parts: Vec<_> = packed.chunks(PART_SIZE).collect();
        if parts.len() > 1 {
            self.write(0, |secret| store::set(secret, PARTS, &parts.len()))
                .await?;
        }
        for (index, part) in parts.iter().enumerate().rev() {
            let fill = |secret: &mut Secret| {
                store::set_bytes(secret, DATA, *part);
                secret.immutable = Some(true);
                if index == 0 {
                    store::set(secret, OUTCOME, outcome);
                    store::set_bytes(secret, LOG, log);
                    if let Some(text) = &bundle.text {
                        store::set_bytes(secret, PLAN, truncated(text));
                    }
                }
            };
            self.write(index, fill).await?;
        }
        Ok(())
    }

    async fn write(&self, part: usize, change: impl Fn(&mut Secret)) -> Result<()> {
        let change = |secret: &mut Secret| {
            change(secret);
            Ok(())
        };
        self.update(part, change).await
    }

    /// Reads, changes and writes one part. Starts again after a conflict or a transient error.
    async fn update(&self, part: usize, change: impl Fn(&mut Secret) -> Result<()>) -> Result<()> {
        let (name, params) = (store::part_name(&self.name, part), PostParams::default());
        // The outer error is the API server's. The inner one is from `change`, and is never retried.
        let attempt = || async {
            let mut secret = self.api.get(&name).await?;
            let changed = change(&mut secret);
            if changed.is_ok() {
                self.api.replace(&name, &params, &secret).await?;
            }
            Ok(changed)
        };
        let began = Instant::now();
        let is_transient = |error: &kube::Error| began.elapsed() < retry_period(error, part > 0);
        match attempt.retry(BACKOFF).when(is_transient).await {
            Ok(changed) => changed,
            Err(error) if status_code(&error) == Some(422) => {
                bail!("the operator has closed the Secret {name}")
            }
            Err(error) => bail!("cannot write the Secret {name}: {error}"),
        }
    }
}

/// How long to keep retrying after this error. `awaited` is for a Secret that the operator has yet
/// to create.
fn retry_period(error: &kube::Error, awaited: bool) -> Duration {
    match status_code(error) {
        None | Some(409 | 429 | 500..) => RETRY_PERIOD,
        Some(404) if awaited => RETRY_PERIOD,
        Some(403) => RBAC_RETRY_PERIOD,
        Some(_) => Duration::ZERO,
    }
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
