//! Previews the open pull requests of the Stacks that ask for it, and reports on each to its forge.
//!
//! Each such Stack has a task, so no reconcile waits for a forge. The task only creates and deletes
//! Runs, as a person could. What it has reported is kept in an annotation of each Run.

mod forge;
mod previewer;
mod pull;
mod transport;

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio_util::task::AbortOnDropHandle;

use self::forge::Forges;
use self::previewer::Previewer;
use crate::api::stack::Stack;
use crate::cluster::{Change, Key, watch};
use crate::controller::Shared;
use crate::hosts::AllowedHost;

/// The flags of pull requests.
#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Pull requests")]
#[group(id = "pull-request-options")]
pub struct Options {
    /// The hosts whose API a Stack may have the operator call for its pull requests; without a value, none
    #[arg(long = "forge-host", value_name = "HOST", value_delimiter = ',', num_args = 0.., default_value = "api.github.com,gitlab.com")]
    forge_hosts: Vec<AllowedHost>,
}

/// Keeps a task for each of this shard's Stacks that has `pullRequests`. Never returns.
pub async fn serve(shared: &Arc<Shared>, options: &Options) {
    let forges = Arc::new(Forges::new(options.forge_hosts.clone()));
    let mut tasks = BTreeMap::<Key, (Edit, AbortOnDropHandle<()>)>::new();
    let on_change = |change: Change<'_, Stack>| match change {
        Change::Applied(stack) => {
            let (key, metadata) = (Key::of("Stack", &stack.metadata), &stack.metadata);
            let edit = (metadata.uid.clone(), metadata.generation);
            if stack.spec.pull_requests().is_none() || metadata.deletion_timestamp.is_some() {
                tasks.remove(&key);
            } else if tasks.get(&key).is_none_or(|(known, _)| *known != edit) {
                let previewer = Previewer::new(shared.cluster.clone(), forges.clone(), stack);
                let shared = shared.clone();
                let task = async move { shared.leadership.guard(previewer.run()).await };
                tasks.insert(key, (edit, AbortOnDropHandle::new(tokio::spawn(task))));
            }
        }
        Change::Deleted { namespace, name } => {
            drop(tasks.remove(&Key::new("Stack", namespace, name)))
        }
        Change::Listed => {}
    };
    watch(
        shared.cluster.served(),
        shared.selector.as_deref(),
        on_change,
    )
    .await;
}

/// A Stack's UID and generation.
type Edit = (Option<String>, Option<i64>);
