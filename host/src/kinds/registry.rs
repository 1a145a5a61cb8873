//! Turns the list of kinds into the operator's flags, CRDs and controllers.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use kube::api::ApiResource;

use crate::api::Managed;
use crate::cluster::is_installed;
use crate::controller::{AnyController, Controller, Reconciler, Shared};

/// Defines all that depends on the list of kinds. Each entry is a value of `--kinds` and its [`Reconciler`].
macro_rules! register {
    ($($name:ident: $reconciler:ty,)+) => {
        use $crate::controller::{AnyController, Reconciler, Shared};

        /// The flags of every kind.
        #[derive(Clone, Debug, clap::Args)]
        #[group(id = "kind-options")]
        pub struct Options {
            /// Serve only these kinds [default: each one whose CRD is installed, unless another operator may be serving it]
            #[arg(long, value_name = "KIND", value_delimiter = ',', ignore_case = true, value_parser = NAMES.to_vec(), help_heading = None)]
            kinds: Vec<String>,
            /// In addition to --kinds, serve each of these kinds if it would be served by default
            #[arg(long, value_name = "KIND", value_delimiter = ',', ignore_case = true, value_parser = NAMES.to_vec(), help_heading = None)]
            auto_kinds: Vec<String>,
            $(#[command(flatten)] $name: <$reconciler as Reconciler>::Options,)+
        }

        /// The name of every kind, in lower case.
        pub const NAMES: &[&str] = &[$(stringify!($name)),+];

        /// The CRDs of these kinds, or of all if none is named. Each comes once, with the name of the
        /// first kind that needs it.
        pub fn crds(kinds: &[String]) -> Vec<(&'static str, registry::Crd)> {
            registry::crds(kinds, vec![$((stringify!($name), <$reconciler>::crds())),+])
        }

        /// The group, version and names of every kind.
        pub fn resources() -> Vec<kube::api::ApiResource> {
            vec![$(kube::api::ApiResource::erase::<<$reconciler as Reconciler>::Object>(&())),+]
        }

        /// Every kind as a user of kept copies. One that is not served here may be served elsewhere.
        pub fn keepers() -> Vec<$crate::cluster::Keeper> {
            vec![$($crate::cluster::Keeper::of::<<$reconciler as Reconciler>::Object>()),+]
        }

        /// Starts a controller for each kind that is served.
        pub async fn start(
            options: &Options,
            shared: &std::sync::Arc<Shared>,
        ) -> anyhow::Result<Vec<std::sync::Arc<dyn AnyController>>> {
            let started = [$(registry::start::<$reconciler>(&options.kinds, &options.auto_kinds, &options.$name, shared).await?),+];
            registry::at_least_one(started.into_iter().flatten().collect())
        }
    };
}
pub(super) use register;

pub type Crd =
    k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

pub fn crds(kinds: &[String], all: Vec<(&'static str, Vec<Crd>)>) -> Vec<(&'static str, Crd)> {
    let mut seen = BTreeSet::new();
    (all.into_iter())
        .filter(|(kind, _)| kinds.is_empty() || is_in(kinds, kind))
        .flat_map(|(kind, crds)| crds.into_iter().map(move |crd| (kind, crd)))
        .filter(|(_, crd)| seen.insert(crd.metadata.name.clone()))
        .collect()
}

/// Starts the kind if `--kinds` names it, or if the choice is left open and nothing speaks against it.
pub async fn start<R: Reconciler>(
    kinds: &[String],
    auto_kinds: &[String],
    options: &R::Options,
    shared: &Arc<Shared>,
) -> Result<Option<Arc<dyn AnyController>>> {
    let kind = R::Object::KIND;
    if !is_in(kinds, kind) {
        if !kinds.is_empty() && !is_in(auto_kinds, kind) {
            return Ok(None);
        }
        let why_not = why_not_by_default::<R>(shared).await;
        if let Some(why) =
            why_not.with_context(|| format!("cannot tell whether to serve {kind}s"))?
        {
            tracing::info!("not serving {kind}s: {why}; --kinds chooses what is served");
            return Ok(None);
        }
    }
    Controller::<R>::start(options, shared).await.map(Some)
}

fn is_in(names: &[String], kind: &str) -> bool {
    names.iter().any(|name| name.eq_ignore_ascii_case(kind))
}

async fn why_not_by_default<R: Reconciler>(shared: &Shared) -> Result<Option<String>> {
    let resource = ApiResource::erase::<R::Object>(&());
    if !is_installed(&shared.cluster.client, &resource).await? {
        return Ok(Some("their CRD is not installed".to_owned()));
    }
    R::why_not_by_default(shared).await
}

pub fn at_least_one<T>(controllers: Vec<T>) -> Result<Vec<T>> {
    ensure!(
        !controllers.is_empty(),
        "there is no kind to serve, and the log says why for each. To install the CRDs, run `runwarden crds | kubectl apply --server-side -f -`"
    );
    Ok(controllers)
}
