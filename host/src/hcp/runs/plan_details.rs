//! Downloads a waiting plan's JSON and masks it, for policies that ask for its details.

use std::collections::BTreeSet;
use std::io::Read;

use parking_lot::Mutex;
use runwarden_sdk::Operation;

use super::observed::Observed;
use super::secrets::Secrets;
use super::stages::Stages;
use crate::api::remote_runs::RemoteRuns;
use crate::cluster::Handle;
use crate::hcp::client::Error;
use crate::lifecycle::details::MAX_PLAN_JSON;
use crate::lifecycle::{MaskedPlan, ObservedRun, Redactor, Unavailable};
use crate::runner::details::pack;

/// Plans with more JSON than this are masked one at a time, because each is in memory whole.
const LARGE: u64 = 2 << 20;
static LARGE_PLAN: Mutex<()> = Mutex::new(());

/// The run's masked plan, packed.
pub async fn masked_plan(
    handle: &Handle<impl RemoteRuns>,
    observed: &Observed,
    secrets: &Secrets<'_>,
    run: &ObservedRun,
) -> Result<Vec<u8>, Unavailable> {
    // A sanitized or redacted plan hides the marked values, and shows their unmarked copies.
    if observed.snapshot.attributes.hyok_enabled {
        return Err(Unavailable::ForGood(
            "the workspace is encrypted with your own key, so its plan cannot be masked; \
             bind only policies that need no values"
                .into(),
        ));
    }
    let variables = match secrets.covers(handle, run) {
        true => secrets.variables().await.map_err(unavailable)?,
        // A namespace's deletion takes the Secrets for good, and the destroy must still be reviewed.
        false if run.operation == Operation::Destroy => None,
        false => {
            return Err(Unavailable::ForGood(
                "a Secret has changed or gone since the run began, so they cannot be masked; \
                 discard the plan and ask for a new run"
                    .into(),
            ));
        }
    };
    let stages = Stages::read(&observed.session.client, &run.id).await;
    let download = stages.map_err(unavailable)?.plan_json("json-output").await;
    let known = secrets.in_outputs();
    let parse = move |json: &mut dyn Read| mask(json, known, variables.as_ref());
    let masked = download.map_err(unavailable)?.parse(parse).await;
    masked.map_err(unavailable)?
}

/// Without the names of the secret `variables`, every variable is taken for a secret.
fn mask(
    download: &mut dyn Read,
    mut known: Redactor,
    variables: Option<&BTreeSet<String>>,
) -> serde_json::Result<Result<Vec<u8>, Unavailable>> {
    let mut json = Vec::new();
    let mut read = |most: u64| {
        let read = (&mut *download).take(most).read_to_end(&mut json);
        read.map_err(serde_json::Error::io)
    };
    let _turn = (read(LARGE)? as u64 == LARGE).then(|| LARGE_PLAN.lock());
    read(MAX_PLAN_JSON as u64 + 1 - LARGE)?;
    let is_secret = |name: &str| variables.is_none_or(|names| names.contains(name));
    let masked = MaskedPlan::from_terraform(&json, &mut known, &is_secret);
    drop(json);
    Ok(masked.and_then(|plan| pack(&plan)))
}

fn unavailable(error: Error) -> Unavailable {
    if error.is_transient() {
        Unavailable::ForNow(error.to_string())
    } else if error.is_denied() {
        Unavailable::ForGood(
            "the server refuses this token the plan's JSON; give it admin access to the workspace"
                .into(),
        )
    } else {
        Unavailable::ForGood(format!("{error}; discard the plan and ask for a new run"))
    }
}
