//! Leader election by Lease.
//!
//! A leader counts its term from before it sent the last renewal, and ends it early. Others count
//! from when they saw that renewal, on their own clocks. So terms cannot overlap, however far
//! apart the clocks are set. If they ever did, the precondition on each write would stop the old leader.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::cluster::status_code;

/// Whether this replica may act.
pub struct Leadership {
    /// `None` when there is no election, and this replica always acts.
    election: Option<Election>,
    term_ends: Mutex<Option<Instant>>,
}

struct Election {
    leases: Api<Lease>,
    name: String,
    identity: String,
    duration: Duration,
}

/// The result of one attempt to take or renew the Lease.
enum Bid {
    Won,
    Lost,
}

impl Leadership {
    /// Leadership without an election, for an operator with a single replica.
    pub fn uncontested() -> Self {
        Self {
            election: None,
            term_ends: Mutex::default(),
        }
    }

    /// Leadership by election among several replicas. The Lease is in the client's own namespace.
    pub fn contested(client: Client, name: String, duration: Duration) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "runwarden".to_owned());
        let identity = format!("{host}_{:08x}", fastrand::u32(..));
        let election = Election {
            leases: Api::default_namespaced(client),
            name,
            identity,
            duration,
        };
        Self {
            election: Some(election),
            term_ends: Mutex::default(),
        }
    }

    /// Whether this replica may act at this very moment.
    pub fn holds(&self) -> bool {
        self.election.is_none() || self.term_end().is_some()
    }

    /// Runs `work`, and stops polling it once the term is over. This holds even in a process that
    /// was frozen and has just resumed, whose timers have not fired yet.
    pub async fn guard<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|context| {
            if self.holds() {
                work.as_mut().poll(context)
            } else {
                Poll::Pending
            }
        })
        .await
    }

    /// Waits until this replica leads.
    pub async fn acquire(&self) {
        let Some(election) = &self.election else {
            return;
        };
        tracing::info!(
            lease = election.name,
            identity = election.identity,
            "waiting to lead"
        );
        let mut seen = None;
        loop {
            let began = Instant::now();
            match timeout(election.term(), election.bid(&mut seen)).await {
                Ok(Ok(Bid::Won)) => {
                    *self.term_ends.lock() = Some(began + election.term());
                    return tracing::info!(lease = election.name, "leading");
                }
                Ok(Err(error)) => {
                    tracing::warn!(lease = election.name, %error, "cannot bid for the Lease")
                }
                Ok(Ok(Bid::Lost)) | Err(_) => {}
            }
            sleep(election.interval()).await;
        }
    }

    /// Renews the Lease, and returns when it is lost. A term that has ended is never resumed.
    pub async fn keep(&self) {
        let Some(election) = &self.election else {
            return std::future::pending().await;
        };
        while let Some(end) = self.term_end() {
            sleep(election.interval()).await;
            let began = Instant::now();
            match timeout_at(end, election.bid(&mut None)).await {
                Ok(Ok(Bid::Won)) if self.holds() => {
                    *self.term_ends.lock() = Some(began + election.term())
                }
                Ok(Err(error)) => {
                    tracing::warn!(lease = election.name, %error, "cannot renew the Lease")
                }
                _ => *self.term_ends.lock() = None,
            }
        }
    }

    /// Stops acting, and frees the Lease so that the next leader need not wait for it to run out.
    pub async fn resign(&self) {
        let led = self.term_ends.lock().take().is_some();
        if let Some(election) = self.election.as_ref().filter(|_| led)
            && !matches!(
                timeout(election.term(), election.vacate()).await,
                Ok(Ok(()))
            )
        {
            tracing::warn!(
                lease = election.name,
                "cannot free the Lease; it will run out"
            );
        }
    }

    fn term_end(&self) -> Option<Instant> {
        self.term_ends.lock().filter(|end| Instant::now() < *end)
    }
}

impl Election {
    fn term(&self) -> Duration {
        self.duration * 2 / 3
    }

    fn interval(&self) -> Duration {
        self.duration / 8
    }

    /// Takes or renews the Lease if it is free, ours, or unchanged for its duration since `seen`.
    async fn bid(&self, seen: &mut Option<(Option<String>, Instant)>) -> kube::Result<Bid> {
        let mut lease = self
            .leases
            .get_opt(&self.name)
            .await?
            .unwrap_or_else(|| Lease {
                metadata: ObjectMeta {
                    name: Some(self.name.clone()),
                    ..ObjectMeta::default()
                },
                spec: None,
            });
        let version = lease.resource_version();
        seen.take_if(|(earlier, _)| *earlier != version);
        let (_, unchanged_since) = seen.get_or_insert((version.clone(), Instant::now()));

        let spec = lease.spec.get_or_insert_default();
        let holder = spec
            .holder_identity
            .as_deref()
            .filter(|holder| !holder.is_empty());
        let lasts = Duration::from_secs(
            spec.lease_duration_seconds
                .unwrap_or(0)
                .unsigned_abs()
                .into(),
        );
        if holder.is_some_and(|holder| holder != self.identity)
            && unchanged_since.elapsed() <= lasts
        {
            return Ok(Bid::Lost);
        }
        self.sign(spec);
        let written = match version {
            Some(_) => {
                self.leases
                    .replace(&self.name, &PostParams::default(), &lease)
                    .await
            }
            None => self.leases.create(&PostParams::default(), &lease).await,
        };
        match written {
            Err(error) if status_code(&error) == Some(409) => Ok(Bid::Lost),
            other => other.map(|_| Bid::Won),
        }
    }

    fn sign(&self, spec: &mut LeaseSpec) {
        let now = Some(MicroTime(jiff::Timestamp::now()));
        if spec.holder_identity.replace(self.identity.clone()).as_ref() != Some(&self.identity) {
            spec.acquire_time.clone_from(&now);
            spec.lease_transitions = Some(
                spec.lease_transitions
                    .map_or(0, |count| count.saturating_add(1)),
            );
        }
        spec.renew_time = now;
        spec.lease_duration_seconds = self.duration.as_secs().try_into().ok();
    }

    async fn vacate(&self) -> kube::Result<()> {
        let mut lease = self.leases.get(&self.name).await?;
        let holder = &mut lease.spec.get_or_insert_default().holder_identity;
        if holder.take().as_ref() == Some(&self.identity) {
            self.leases
                .replace(&self.name, &PostParams::default(), &lease)
                .await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn guarded_work_takes_no_step_after_the_term_although_nothing_has_noticed_its_end() {
        let never = kube::Config::new("http://127.0.0.1:1".parse().unwrap());
        let leadership = Leadership::contested(
            Client::try_from(never).unwrap(),
            "l".into(),
            Duration::from_secs(15),
        );
        *leadership.term_ends.lock() = Some(Instant::now() + Duration::from_secs(10));
        assert_eq!(leadership.guard(async { 1 }).now_or_never(), Some(1));

        let mut work = pin!(leadership.guard(sleep(Duration::from_secs(1))));
        assert_eq!(work.as_mut().now_or_never(), None);
        tokio::time::advance(Duration::from_secs(11)).await;
        assert_eq!(work.now_or_never(), None);
    }
}
