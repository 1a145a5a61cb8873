//! Which kinds of object the operator serves.

use std::collections::BTreeSet;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use kube::{Client, Resource};

use crate::api::stack::Stack;
use crate::api::workspace::Workspace;
use crate::cluster::{Keeper, status_code};

/// A value of `--kinds`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Served {
    Workspace,
    Stack,
}

/// The kinds that were asked for, or else every one whose CRD is installed.
pub async fn served(client: &Client, asked: &[Served]) -> Result<BTreeSet<Served>> {
    let mut kinds = BTreeSet::from_iter(asked.iter().copied());
    if kinds.is_empty() {
        kinds.extend(
            is_installed::<Workspace>(client)
                .await?
                .then_some(Served::Workspace),
        );
        kinds.extend(
            is_installed::<Stack>(client)
                .await?
                .then_some(Served::Stack),
        );
    }
    ensure!(
        !kinds.is_empty(),
        "neither the Workspace nor the Stack CRD is installed: run `runwarden crds | kubectl apply --server-side -f -`"
    );
    Ok(kinds)
}

/// Every kind, since one that is not served now may be served elsewhere, or again later.
pub fn keepers() -> Vec<Keeper> {
    vec![Keeper::of::<Workspace>(), Keeper::of::<Stack>()]
}

async fn is_installed<K: Resource<DynamicType = ()>>(client: &Client) -> Result<bool> {
    let kind = K::kind(&());
    match client.list_api_group_resources(&K::api_version(&())).await {
        Ok(listed) => Ok(listed
            .resources
            .iter()
            .any(|resource| resource.kind == kind)),
        Err(error) if status_code(&error) == Some(404) => Ok(false),
        Err(error) => {
            Err(error).with_context(|| format!("cannot tell whether the {kind} CRD is installed"))
        }
    }
}
