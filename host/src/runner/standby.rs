//! How a Pod that has made a plan waits for that plan's apply.
//!
//! The operator names the apply beforehand, and lets the plan's account read the apply's input. It
//! hands the apply over by creating that input. It dismisses the Pod by taking the account's rights.

use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::Api;
use serde::{Deserialize, Serialize};

use super::account::{self, Account};
use super::store;
use crate::cluster::status_code;

const POLL: Duration = Duration::from_millis(20);
/// Far below the time that the operator gives the Pod to claim an apply.
const SLOWEST_POLL: Duration = Duration::from_secs(2);

/// What a plan's Pod waits for.
#[derive(Clone, Serialize, Deserialize)]
pub struct Standby {
    /// The name that the apply will have.
    pub apply: String,
    /// How long to wait for an operator that says nothing.
    pub seconds: u64,
}

impl Standby {
    /// The account of the apply, if it is handed over.
    pub(super) async fn wait(&self, secrets: &Api<Secret>) -> Option<Account> {
        let handed_over = async {
            let (name, mut pause) = (store::input_name(&self.apply), POLL);
            loop {
                tokio::time::sleep(pause).await;
                match secrets.get(&name).await {
                    Ok(input) => break store::get(&input, account::KEY),
                    Err(error) if matches!(status_code(&error), Some(401 | 403)) => break None,
                    Err(_) => pause = pause.mul_f32(1.1).min(SLOWEST_POLL),
                }
            }
        };
        let waited = tokio::time::timeout(Duration::from_secs(self.seconds), handed_over).await;
        waited.ok().flatten()
    }
}
