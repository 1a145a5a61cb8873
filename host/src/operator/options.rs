//! The operator's flags.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::num::{NonZeroU32, NonZeroUsize};

use runwarden_sdk::time::{Duration, hours, seconds};

use super::logging;
use crate::cluster::archive::Retention;
use crate::controller::Leadership;
use crate::hcp;
use crate::lifecycle::{Bounds, digest};
use crate::oci::Trust;
use crate::policy::{Budget, Limits};

/// What `runwarden operator` takes.
#[derive(Clone, Debug, clap::Args)]
#[group(id = "operator")]
pub struct Options {
    /// Serve only this namespace; repeat it for more [default: all]
    #[arg(long = "namespace", value_name = "NAME", value_delimiter = ',', value_parser = name)]
    namespaces: Vec<String>,

    /// The namespace whose policies bind by selector, to objects in any namespace [default: none]
    #[arg(long, value_name = "NAME", value_parser = name)]
    pub policy_namespace: Option<String>,

    /// The ValidatingAdmissionPolicy, and its binding, that check who makes an Approval [default: none, so no Approval counts]
    #[arg(long, value_name = "NAME")]
    pub approval_policy: Option<String>,

    /// Serve only the objects that match this label selector, such as `shard=a`, and leave the rest to other Deployments
    #[arg(long, value_name = "SELECTOR")]
    pub selector: Option<String>,

    /// Act only while holding a Lease in the operator's own namespace, so that several replicas can run
    #[arg(long, num_args = 0..=1, require_equals = true, default_value_t = false, default_missing_value = "true", value_name = "BOOL", action = clap::ArgAction::Set)]
    leader_elect: bool,

    /// The Lease's name [default: runwarden, with a digest of --selector if there is one]
    #[arg(long, value_name = "NAME", value_parser = name)]
    lease_name: Option<String>,

    /// How long after the leader's last renewal another replica takes over. The leader stops after two thirds of it
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = deadline)]
    lease_duration: Duration,

    /// Where to serve /healthz, /readyz and /metrics
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:8081", value_parser = crate::http::address)]
    pub http_addr: SocketAddr,

    /// Marks the workspaces that this installation creates. Set it to keep them when moving to another cluster [default: the UID of kube-system]
    #[arg(long, value_name = "ID", value_parser = name)]
    pub installation_id: Option<String>,

    /// How many objects may be reconciled at once
    #[arg(long, value_name = "COUNT", default_value = "32")]
    pub workers: NonZeroUsize,

    /// How many runs one object may be given in an hour, whatever its policies answer
    #[arg(long, value_name = "COUNT", default_value_t = NonZeroU32::new(Bounds::default().runs_per_hour).unwrap_or(NonZeroU32::MIN))]
    max_runs_per_hour: NonZeroU32,

    /// How long a request to create something may be under way. If its reply is lost, it is not sent again sooner
    #[arg(long, value_name = "DURATION", default_value_t = Bounds::default().request_deadline, value_parser = deadline)]
    request_deadline: Duration,

    #[command(flatten)]
    pub(super) logging: logging::Options,

    #[command(flatten)]
    pub(super) hcp: hcp::Options,

    #[command(flatten)]
    pub(super) kinds: crate::kinds::Options,

    #[command(flatten)]
    pub(super) channels: crate::channels::Options,

    #[command(flatten)]
    pub(super) pull_requests: crate::pull_requests::Options,

    #[command(flatten)]
    pub(super) webhooks: crate::webhooks::Options,

    #[command(flatten)]
    pub(super) ignored: hcp::IgnoredFlags,

    #[command(flatten)]
    pub(super) retention: Retention,

    #[command(flatten)]
    pub(super) limits: Limits,

    #[command(flatten)]
    pub(super) budget: Budget,

    #[command(flatten)]
    pub(super) trust: Trust,

    /// How long an artifact stays in the cluster after the last policy has stopped naming it
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = retention)]
    #[arg(help_heading = "Policies from registries")]
    pub(super) policy_artifact_retention: Duration,
}

impl Options {
    /// The served namespaces, each once.
    pub(super) fn namespaces(&self) -> Vec<String> {
        BTreeSet::from_iter(self.namespaces.iter().cloned())
            .into_iter()
            .collect()
    }

    pub(super) fn leadership(&self, client: &kube::Client) -> Leadership {
        if !self.leader_elect {
            return Leadership::uncontested();
        }
        let name = self
            .lease_name
            .clone()
            .unwrap_or_else(|| match &self.selector {
                Some(selector) => format!("runwarden-{}", &digest([selector])[..10]),
                None => "runwarden".to_owned(),
            });
        Leadership::contested(client.clone(), name, self.lease_duration.into())
    }

    pub(super) fn bounds(&self) -> Bounds {
        Bounds {
            runs_per_hour: self.max_runs_per_hour.get(),
            request_deadline: self.request_deadline,
        }
    }
}

fn name(text: &str) -> Result<String, String> {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    let name = text.trim();
    if (1..=63).contains(&name.len()) && name.chars().all(allowed) {
        return Ok(name.to_owned());
    }
    Err("expected 1 to 63 lower-case letters, digits and hyphens".to_owned())
}

fn retention(text: &str) -> Result<Duration, String> {
    let duration: Duration = text.parse()?;
    (duration >= seconds(1))
        .then_some(duration)
        .ok_or_else(|| "expected at least 1s".to_owned())
}

/// The lifecycle counts whole seconds, so a deadline of one could pass before the request leaves.
fn deadline(text: &str) -> Result<Duration, String> {
    let duration: Duration = text.parse()?;
    (seconds(2)..=hours(1))
        .contains(&duration)
        .then_some(duration)
        .ok_or_else(|| "expected from 2s to 1h".to_owned())
}
