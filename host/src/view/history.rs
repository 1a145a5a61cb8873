//! The decisions that were recorded for an object, and the plans in them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, ResourceExt};
use runwarden_sdk::{Plan, Step};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::object::Object;
use super::text::clean;
use crate::cluster::{Error, OWNER_UID, decisions};
use crate::lifecycle::{Decision, Findings};

/// An object's recorded decisions, oldest first.
#[derive(Debug, Default)]
pub struct History(pub Vec<Decision>);

impl History {
    /// Reads the object's record. The operator writes status a moment before the record, so this
    /// waits for up to two seconds if the record lacks the plan that awaits confirmation.
    ///
    /// A decision holds only the first of many changes. The plan of the run `whole` gets them all.
    pub async fn read(
        client: &Client,
        object: &Object,
        whole: Option<&str>,
    ) -> Result<Self, Error> {
        let (mut history, record) = Self::with_record(client, object).await?;
        let review = whole.and_then(|run| history.0.iter_mut().rfind(|it| is_review_of(it, run)));
        if let Some(plan) = review.and_then(|it| it.input.plan.as_mut())
            && let Some(whole) = decisions::whole_plan(&record, &plan.digest).and_then(cleaned)
        {
            *plan = whole;
        }
        Ok(history)
    }

    /// The decisions in a record, without any that this release cannot parse.
    pub fn of(record: &ConfigMap) -> Self {
        let all = decisions::read(record).filter_map(|(_, decision)| cleaned(decision.ok()?));
        Self(all.collect())
    }

    /// Drops the version from the votes of each policy that has had only one, where it tells nothing.
    pub fn hide_sole_versions(&mut self) {
        let mut versions = BTreeMap::<_, BTreeSet<_>>::new();
        for vote in self.0.iter().flat_map(|decision| &decision.votes) {
            let known = versions.entry(vote.policy.clone()).or_default();
            known.extend(vote.version.clone());
        }
        for vote in self.0.iter_mut().flat_map(|decision| &mut decision.votes) {
            vote.version.take_if(|_| versions[&vote.policy].len() == 1);
        }
    }

    /// The plan of this run, as policies last reviewed it.
    pub fn plan(&self, run: &str) -> Option<&Plan> {
        self.review(run)?.input.plan.as_ref()
    }

    /// What policies found when they last reviewed this run's plan.
    pub fn findings(&self, run: &str) -> Findings {
        self.review(run).map(Decision::findings).unwrap_or_default()
    }

    /// The decisions whose findings are current: the review of the plan that awaits confirmation or
    /// else the last review, and the last decision of all.
    pub fn current(&self, object: &Object) -> impl Iterator<Item = &Decision> {
        let is_review = |decision: &&Decision| decision.input.step == Step::Review;
        let last = self.0.last().filter(|last| !is_review(last));
        let awaiting = object.awaiting().and_then(|run| self.review(run.id));
        let review = awaiting.or(self.0.iter().rfind(is_review));
        review.into_iter().chain(last)
    }

    /// The last review of this run's plan.
    pub fn review(&self, run: &str) -> Option<&Decision> {
        self.0.iter().rfind(|it| is_review_of(it, run))
    }

    async fn with_record(client: &Client, object: &Object) -> Result<(Self, ConfigMap), Error> {
        for _ in 0..10 {
            let (history, record) = Self::read_once(client, object).await?;
            if (object.awaiting()).is_none_or(|run| history.plan(run.id).is_some()) {
                return Ok((history, record));
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        Self::read_once(client, object).await
    }

    async fn read_once(client: &Client, object: &Object) -> Result<(Self, ConfigMap), Error> {
        let name = decisions::name(object.kind.name(), &object.name);
        let api: Api<ConfigMap> = Api::namespaced(client.clone(), &object.namespace);
        let failed = Error::attempting(format!("read the decisions on {object}"));
        let record = api.get_opt(&name).await.map_err(failed)?;
        let record = record.filter(|record| record.labels().get(OWNER_UID) == Some(&object.uid));
        let record = record.unwrap_or_default();
        Ok((Self::of(&record), record))
    }
}

fn is_review_of(Decision { input, .. }: &Decision, run: &str) -> bool {
    input.plan.is_some() && input.runs.head.iter().any(|head| head.id == run)
}

fn cleaned<T: Serialize + DeserializeOwned>(value: T) -> Option<T> {
    let mut json = serde_json::to_value(value).ok()?;
    clean(&mut json);
    serde_json::from_value(json).ok()
}
