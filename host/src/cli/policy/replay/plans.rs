//! Reads the plans that recorded reviews were about. A record holds only a plan's summary.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use kube::{Api, Client};
use runwarden_sdk::{Input, Kind, Plan, Step};

use crate::api::run::Run;
use crate::lifecycle::{Decision, Needs, reviewed_digest};
use crate::runner::details::PackedDetails;
use crate::runner::input::Bundle;
use crate::runner::store;
use crate::sim::StoredPlan;

/// Each plan by its digest in the records, or why it cannot be read.
#[derive(Default)]
pub struct Plans(BTreeMap<String, Result<(Plan, PackedDetails), String>>);

impl Plans {
    /// Reads them with the caller's rights.
    pub async fn fetch(client: &Client, decisions: &[&Decision], needs: Needs) -> Self {
        let mut plans = Self::default();
        let inputs = decisions.iter().map(|decision| &decision.input);
        for input in inputs.filter(|input| input.step == Step::Review) {
            if !plans.0.contains_key(digest(input)) {
                let read = read(client, input, needs).await;
                let read = read.map_err(|error| format!("{error:#}"));
                plans.0.insert(digest(input).to_owned(), read);
            }
        }
        plans
    }

    /// The plan that this review was about.
    pub fn get(&self, input: &Input) -> Result<StoredPlan, String> {
        let read = self.0.get(digest(input));
        let (summary, packed) = read
            .ok_or("a record holds no values; add --cluster")?
            .as_ref()?;
        Ok(StoredPlan {
            summary: summary.clone(),
            details: packed.unpack(),
        })
    }
}

fn digest(input: &Input) -> &str {
    input.plan.as_ref().map_or("", |plan| &plan.digest)
}

async fn read(client: &Client, input: &Input, needs: Needs) -> Result<(Plan, PackedDetails)> {
    if input.object.kind != Kind::Stack {
        bail!(
            "a Workspace's plans are kept in HCP; download one, and use `policy eval --plan FILE`"
        );
    }
    let namespace = &input.object.namespace;
    let id = input.runs.head.as_ref().map_or("", |run| &run.id);
    let gone = || format!("Run {id} has been deleted, with its plan");
    let run = Api::<Run>::namespaced(client.clone(), namespace)
        .get_opt(id)
        .await;
    let run = run.with_context(|| format!("cannot read Run {id}"))?;
    let status = run.and_then(|run| run.status).with_context(gone)?;
    let job = status.plan.with_context(gone)?;

    let (secrets, stored) = (Api::namespaced(client.clone(), namespace), job.digest);
    let stored = stored.with_context(gone)?;
    let bundle: Bundle = store::read(&secrets, &job.name, Some(&stored)).await?;
    // A Run's name can be used again.
    let is_reviewed = |plan: &Plan| reviewed_digest(&status.stack_uid, id, plan) == digest(input);
    let summary = bundle.summary.filter(is_reviewed).with_context(gone)?;
    let with_plan = needs == Needs::MaskedPlan;
    let packed = PackedDetails::read(&secrets, &job.name, &stored, with_plan).await?;
    if let (true, Err(why)) = (with_plan, &packed.plan) {
        bail!("{why}");
    }
    Ok((summary, packed))
}
