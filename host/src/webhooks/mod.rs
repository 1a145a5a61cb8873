//! Takes signed webhooks from git hosts and from HCP, so that the operator looks at once.
//!
//! A delivery only ever names what to look at. Nothing in it is believed, and polling goes on, so a
//! forged, repeated or lost one costs at most a request or some time.

mod delivery;
#[cfg(test)]
mod fuzz;
mod receiver;
mod relay;
mod throttle;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use tokio::net::TcpListener;

use self::delivery::Cue;
use self::receiver::Receiver;
use self::relay::Relay;
use self::throttle::Throttle;
use crate::controller::Shared;
use crate::http::Listener;

/// The flags of the receiver.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Webhooks")]
#[group(id = "webhook-options")]
pub struct Options {
    /// Where to take webhooks, at /git and /hcp [default: nowhere]
    #[arg(long, value_name = "ADDRESS", value_parser = crate::http::address, requires = "webhook_key_file")]
    webhook_addr: Option<SocketAddr>,

    /// The file with the key that each webhook must be signed with. It is read for each one
    #[arg(long, value_name = "FILE", requires = "webhook_addr")]
    webhook_key_file: Option<PathBuf>,
}

/// The receiver of one replica, and the way from it to those that lead.
pub struct Webhooks {
    shared: Arc<Shared>,
    receiver: Arc<Receiver>,
    relay: Relay,
    throttle: Throttle<Cue>,
}

impl Webhooks {
    /// Begins to listen, if the flags ask for that.
    pub async fn bind(options: &Options, shared: &Arc<Shared>) -> Result<Option<(Self, Listener)>> {
        let (Some(address), Some(key_file)) = (options.webhook_addr, &options.webhook_key_file)
        else {
            return Ok(None);
        };
        let receiver = Arc::new(Receiver::new(key_file.clone()));
        // A Secret that is missing must not stop the operator, which needs no webhooks.
        if let Err(error) = receiver.key().await {
            tracing::warn!("every webhook is refused for now: {error:#}");
        }
        let listener = TcpListener::bind(address).await;
        let listener = listener.with_context(|| {
            format!("cannot listen on {address}: choose another --webhook-addr")
        })?;
        tracing::info!(address = %listener.local_addr()?, "taking webhooks");
        let webhooks = Self {
            relay: Relay::new(shared.cluster.client.clone()),
            throttle: Throttle::default(),
            shared: shared.clone(),
            receiver,
        };
        Ok(Some((webhooks, listener.into())))
    }

    /// Takes deliveries, whether or not this replica leads. Never returns.
    pub async fn serve(&self, listener: Listener) {
        let pass_on = async {
            loop {
                let cues = self.receiver.take().await;
                // With shards, another leader may have the object.
                match self.shared.leadership.holds() && self.shared.selector.is_none() {
                    true => cues.into_iter().for_each(|cue| self.push(cue)),
                    false => self.relay.send(&cues).await,
                }
            }
        };
        tokio::join!(self.receiver.clone().serve(listener), pass_on);
    }

    /// Acts on the cues from every replica. Only a leader calls it, and it never returns.
    pub async fn act(&self) {
        let look = async {
            loop {
                match self.throttle.next().await {
                    Cue::Workspace(id) => self.shared.hcp.look_at(&id),
                    Cue::Repository(identity) => drop(self.shared.cluster.pushes.send(identity)),
                }
            }
        };
        tokio::join!(self.relay.receive(|cue| self.push(cue)), look);
    }

    fn push(&self, cue: Cue) {
        let gap = cue.gap();
        self.throttle.push(cue, gap);
    }
}
