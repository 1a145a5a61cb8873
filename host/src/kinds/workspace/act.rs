//! Carries out the lifecycle's effects.

use super::cache::Cache;
use super::{configuration_version, deletion};
use crate::api::workspace::Workspace;
use crate::api::workspace::annotations::RUN_TERRAFORM_VERSION;
use crate::cluster::Handle;
use crate::hcp::runs::{self, Code, Observed};
use crate::lifecycle::{Effect, Failure};

pub async fn act(
    handle: &mut Handle<Workspace>,
    cache: &mut Cache,
    observed: &Observed,
    effect: &Effect,
) -> Result<(), Failure> {
    match effect {
        Effect::Start(intent) => {
            let version = configuration_version::to_run(&observed.session.client, handle);
            let code = Code {
                configuration_version: version.await?,
                terraform_version: handle.annotation(RUN_TERRAFORM_VERSION).map(str::to_owned),
            };
            runs::start(handle, observed, intent, code).await
        }
        Effect::SafeDelete | Effect::ForceDelete => {
            deletion::delete(handle, &mut cache.runs, observed, effect).await?;
            // Otherwise the next poll would spend a request to learn that it is gone.
            cache.runs = runs::Cache::default();
            Ok(())
        }
        _ => runs::act(handle, observed, effect).await,
    }
}
