//! Tells chat channels when a plan needs a person, an object stalls or recovers, or drift is found.
//!
//! This only watches status, so no reconcile waits for a channel. There is no queue: each channel has
//! a ledger of what it was last told of each object, and is sent the difference from how things stand.

mod channel;
mod fleet;
mod ledger;
mod notice;
mod payload;
mod sender;

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use tokio::sync::Notify;
use tokio_util::task::AbortOnDropHandle;

use self::fleet::Fleet;
use self::sender::Sender;
use crate::cluster::{Change, watch};
use crate::controller::Shared;
use crate::hosts::AllowedHost;
use crate::lifecycle::digest;

/// The flags of channels.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Channels")]
#[group(id = "channel-options")]
pub struct Options {
    /// Send notices to the Secrets that have the label runwarden.io/channel
    #[arg(long, default_value_t = true, value_name = "BOOL", action = clap::ArgAction::Set)]
    channels: bool,

    /// The hosts that channels outside the policy namespace may reach, such as hooks.slack.com or *.example.com [default: none]
    #[arg(long = "channel-host", value_name = "HOST", value_delimiter = ',')]
    channel_hosts: Vec<AllowedHost>,
}

/// Serves the channels, for objects of these kinds. Never returns.
pub async fn serve(
    shared: &Arc<Shared>,
    options: &Options,
    platform: Option<&str>,
    kinds: &[&str],
) {
    if !options.channels {
        return std::future::pending().await;
    }
    let cluster = &shared.cluster;
    let mut apis = cluster.served::<Secret>();
    let is_served = |name: &&str| {
        cluster.namespaces.is_empty() || cluster.namespaces.iter().any(|it| it == name)
    };
    apis.extend(
        platform
            .filter(|it| !is_served(it))
            .map(|it| cluster.api(it)),
    );

    let (fleet, has_channel) = (Arc::new(Fleet::default()), Notify::new());
    let mut senders = BTreeMap::<String, (String, AbortOnDropHandle<()>)>::new();
    let channels = watch(apis, Some(channel::LABEL), |change| match change {
        Change::Applied(secret) => {
            let namespace = secret.namespace().unwrap_or_default();
            let (id, content) = (
                format!("{namespace}/{}", secret.name_any()),
                content(secret),
            );
            if senders.get(&id).is_some_and(|(known, _)| *known == content) {
                return;
            }
            let is_platform = platform == Some(&namespace);
            let hosts = (!is_platform).then_some(&options.channel_hosts[..]);
            let sender = Sender::run(shared.clone(), fleet.clone(), secret, hosts);
            senders.insert(id, (content, AbortOnDropHandle::new(tokio::spawn(sender))));
            has_channel.notify_one();
        }
        Change::Deleted { namespace, name } => drop(senders.remove(&format!("{namespace}/{name}"))),
        Change::Listed => {}
    });
    // Whole objects cost more to watch than their metadata, so that waits for a channel.
    let objects = async {
        has_channel.notified().await;
        fleet.follow(shared, kinds).await;
    };
    tokio::join!(channels, objects);
}

/// A digest of all that matters of a channel's Secret.
fn content(secret: &Secret) -> String {
    let label = secret.labels().get(channel::LABEL);
    digest([serde_json::json!([secret.uid(), label, secret.data]).to_string()])
}
