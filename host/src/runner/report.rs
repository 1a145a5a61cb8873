//! A Pod's side of its Job's report: claiming the work, and handing the result in.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use kube::api::PostParams;
use serde::de::DeserializeOwned;

use super::input::{Bundle, Outcome};
use super::store::{self, BEGAN, CLAIM, DATA, LOG, OUTCOME, PART_SIZE, PARTS, PLAN};
use crate::api::run::Claim;
use crate::cluster::status_code;
use crate::lifecycle::{Redactor, digest, errors};

/// How long the API server, or the operator when it must make more parts, is waited for.
const PATIENCE: Duration = Duration::from_secs(15 * 60);
/// A new Role takes a moment to reach every API server.
const PATIENCE_WITH_RBAC: Duration = Duration::from_secs(20);
/// How much of the plan's text is kept where `kubectl` can read it.
const PLAIN_PLAN: usize = 200 << 10;

/// The report of a Job whose work this process has claimed.
pub struct Report {
    api: Api<Secret>,
    name: String,
}

/// Spaces out the tries of one request.
struct Tries {
    began: Instant,
    pause: Duration,
}

impl Report {
    /// Claims the work by compare-and-swap. It fails if any process, even of this Pod, has before.
    pub async fn claim(api: Api<Secret>, job: &str, pod: &Claim) -> Result<Self> {
        let report = Self {
            api,
            name: job.to_owned(),
        };
        let mut tried = false;
        let claim = |secret: &mut Secret| {
            // A claim of ours is there when the reply to our own write was lost.
            let ours = |other: &Claim| tried && other == pod;
            if let Some(other) = store::get(secret, CLAIM).filter(|other| !ours(other)) {
                bail!("the Pod {} has claimed it already", other.name);
            }
            tried = true;
            store::set(secret, CLAIM, pod);
            Ok(())
        };
        let claimed = report.update(0, claim).await;
        claimed.with_context(|| format!("cannot claim the work of the Job {job}"))?;
        Ok(report)
    }

    /// Reads an order, or what another Job handed in.
    pub async fn read<T: DeserializeOwned + Send + 'static>(
        &self,
        name: &str,
        digest: Option<&str>,
    ) -> Result<T, store::Error> {
        let mut tries = Tries::new();
        loop {
            match store::read(&self.api, name, digest).await {
                Err(store::Error::Request(_, cause)) if tries.again(&cause, false).await => {}
                result => return result,
            }
        }
    }

    /// Records that the infrastructure may change from now on.
    pub async fn begin(&self) -> Result<()> {
        self.write(0, |secret| store::set(secret, BEGAN, &true))
            .await
    }

    /// Stores the result, and closes the report.
    pub async fn hand_in(
        &self,
        outcome: &mut Outcome,
        mut bundle: Bundle,
        log: &str,
    ) -> Result<()> {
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
                        store::set_bytes(secret, PLAN, beginning(text));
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

    /// Reads, changes and writes one part, from the start if someone else writes in between.
    async fn update(
        &self,
        part: usize,
        mut change: impl FnMut(&mut Secret) -> Result<()>,
    ) -> Result<()> {
        let name = store::part_name(&self.name, part);
        let mut tries = Tries::new();
        loop {
            let written = match self.api.get(&name).await {
                Ok(mut secret) => {
                    change(&mut secret)?;
                    self.api
                        .replace(&name, &PostParams::default(), &secret)
                        .await
                }
                failed => failed,
            };
            match written {
                Ok(_) => return Ok(()),
                Err(error) if tries.again(&error, part > 0).await => {}
                Err(error) if status_code(&error) == Some(422) => {
                    bail!("the operator has closed the Secret {name}")
                }
                Err(error) => return Err(anyhow!("cannot write the Secret {name}: {error}")),
            }
        }
    }
}

impl Tries {
    fn new() -> Self {
        Self {
            began: Instant::now(),
            pause: Duration::from_millis(100),
        }
    }

    /// Pauses and says yes, if the error may pass. `awaited` is for a Secret that is yet to be made.
    async fn again(&mut self, error: &kube::Error, awaited: bool) -> bool {
        let patience = match status_code(error) {
            None | Some(409 | 429 | 500..) => PATIENCE,
            Some(404) if awaited => PATIENCE,
            Some(403) => PATIENCE_WITH_RBAC,
            Some(_) => Duration::ZERO,
        };
        let again = self.began.elapsed() < patience;
        if again {
            tokio::time::sleep(self.pause).await;
            self.pause = (self.pause * 2).min(Duration::from_secs(5));
        }
        again
    }
}

fn beginning(text: &str) -> String {
    match text.floor_char_boundary(PLAIN_PLAN) {
        end if end == text.len() => text.to_owned(),
        end => format!(
            "{}\n[cut here: `runwarden plan` shows all of it]\n",
            &text[..end]
        ),
    }
}
