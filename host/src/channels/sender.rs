//! The task that keeps one channel up to date, and reports its trouble in Events on its Secret.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{ObjectReference, Secret};
use kube::Resource;
use tokio::time::sleep;

use super::channel::{Channel, Failure};
use super::fleet::Fleet;
use super::ledger::Ledger;
use crate::cluster::{Severity, Trouble};
use crate::controller::Shared;
use crate::hosts::AllowedHost;
use crate::lifecycle::backoff;

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(300);
/// Changes are gathered for this long, so that a busy fleet is not gone through for each.
const BETWEEN_ROUNDS: Duration = Duration::from_millis(250);
/// A channel that throttles this many times in a row is as good as down.
const USUAL_THROTTLES: u32 = 5;

pub struct Sender {
    shared: Arc<Shared>,
    fleet: Arc<Fleet>,
    channel: Channel,
    http: reqwest::Client,
    secret: ObjectReference,
    /// The only namespace that it hears of, unless it is the platform's.
    scope: Option<String>,
    ledger: Option<Ledger>,
    trouble: Trouble,
    failures: u32,
}

impl Sender {
    /// Serves the channel in this Secret for as long as the future lives. Only a tenant's has `hosts`.
    pub fn run(
        shared: Arc<Shared>,
        fleet: Arc<Fleet>,
        secret: &Secret,
        hosts: Option<&[AllowedHost]>,
    ) -> impl Future<Output = ()> + use<> {
        let (channel, secret) = (Channel::read(secret, hosts), secret.object_ref(&()));
        let scope = hosts.and(secret.namespace.clone());
        async move {
            let start = || -> Result<_> {
                let http = crate::http::builder()
                    .build()
                    .context("cannot make a client")?;
                Ok(channel.map_err(anyhow::Error::msg)?.zip(Some(http)))
            };
            let mut trouble = Trouble::new(shared.cluster.clone(), secret.clone());
            match start() {
                Ok(Some((channel, http))) => {
                    let sender = Self {
                        shared: shared.clone(),
                        ledger: None,
                        failures: 0,
                        fleet,
                        channel,
                        http,
                        secret,
                        scope,
                        trouble,
                    };
                    shared.leadership.guard(sender.serve()).await;
                }
                Ok(None) => {}
                Err(why) => {
                    let message = format!("This channel hears nothing: {why:#}.");
                    trouble.report("ChannelInvalid", &message).await;
                }
            }
        }
    }

    async fn serve(mut self) {
        let mut changes = self.fleet.subscribe();
        while changes.wait_for(|is_complete| *is_complete).await.is_ok() {
            let Err(failure) = self.catch_up().await else {
                self.failures = 0;
                if changes.changed().await.is_ok() {
                    sleep(BETWEEN_ROUNDS).await;
                }
                continue;
            };
            let pause = backoff(FIRST_RETRY, LONGEST_RETRY, self.failures);
            self.failures += 1;
            let (why, asked) = match failure {
                Failure::Throttled(asked) => {
                    let lasts = self.failures >= USUAL_THROTTLES;
                    (lasts.then(|| "it keeps answering 429".to_owned()), asked)
                }
                Failure::Down(why) | Failure::Refused(why) => (Some(why), None),
            };
            if let Some(why) = why {
                let message = format!("Notices wait, and are tried again: {why}.");
                self.trouble.report("ChannelFailing", &message).await;
            }
            sleep(asked.unwrap_or_default().max(pause)).await;
        }
    }

    /// Sends all that is news. Each notice is recorded before the next is sent.
    async fn catch_up(&mut self) -> Result<(), Failure> {
        let unsaved = |error: crate::cluster::Error| Failure::Down(format!("the operator {error}"));
        let ledger = match &mut self.ledger {
            Some(ledger) => ledger,
            none => none.insert(
                Ledger::read(&self.shared, &self.secret)
                    .await
                    .map_err(unsaved)?,
            ),
        };
        let objects = self.fleet.of(self.scope.as_deref());
        ledger.retain(&objects.iter().map(|(_, it)| it.key.as_str()).collect());
        ledger.save().await.map_err(unsaved)?;
        for (key, _) in objects {
            while let Some(standing) = self.fleet.get(&key)
                && let Some((told, notice)) = standing.next(&ledger.get(&standing.key))
            {
                if let Some(notice) = notice {
                    match self.channel.send(&self.http, notice).await {
                        Ok(()) => {
                            let message = "Notices are delivered again.";
                            self.trouble.end("ChannelRecovered", message).await;
                        }
                        Err(Failure::Refused(why)) => {
                            let message = format!(
                                "A notice was dropped: {why}. Check the Secret's `format`. It said: {}.",
                                notice.title()
                            );
                            let (cluster, secret) = (&self.shared.cluster, self.secret.clone());
                            (cluster.raise(secret, Severity::Warning, "ChannelRefused", &message))
                                .await;
                        }
                        Err(other) => return Err(other),
                    }
                    self.failures = 0;
                }
                ledger.set(&standing.key, told);
                ledger.save().await.map_err(unsaved)?;
                if notice.is_some() {
                    sleep(self.channel.format.pause()).await;
                }
            }
        }
        Ok(())
    }
}
