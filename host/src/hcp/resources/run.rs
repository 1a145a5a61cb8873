//! A run as the API describes it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use runwarden_sdk::{Operation, Phase};
use serde::Deserialize;

use crate::hcp::client::{Client, Error, Request, Resource, null_as_default};

/// One run, at the moment it was read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Run {
    /// Its id.
    pub id: String,
    /// Its status in the API, such as `cost_estimating`.
    pub status: String,
    /// The phase that the status belongs to.
    pub phase: Phase,
    /// Whether it applies, destroys or refreshes.
    pub operation: Operation,
    /// Whether it can never be applied.
    pub plan_only: bool,
    /// Whether its plan changes anything.
    pub has_changes: bool,
    /// Whether the server would accept a discard now.
    pub discardable: bool,
    /// Whether it was force-cancelled while applying, which can lose state.
    pub killed: bool,
    /// Whether a VCS push, a run trigger or a schedule started it.
    pub automatic: bool,
    /// Whether it applies without a confirmation.
    pub auto_apply: bool,
    /// Whether its apply began.
    pub began_applying: bool,
    /// Whether it was started through the API, by a program other than Terraform.
    pub by_api: bool,
    /// The resources or actions that it is limited to.
    pub targets: Vec<String>,
    /// The first line of its message, which has the nonce if the operator started the run.
    pub message: String,
    /// When it was created.
    pub created_at: Option<Timestamp>,
    /// For a saved plan, when it was confirmed. It joins the queue only then.
    pub confirmed_at: Option<Timestamp>,
    /// When it entered its phase.
    pub since: Option<Timestamp>,
    /// The workspace that it belongs to.
    pub workspace_id: Option<String>,
    /// The configuration that it runs.
    pub configuration_version: Option<String>,
    /// The Terraform version that it runs.
    pub terraform_version: Option<String>,
}

/// The attributes of a `runs` resource that matter here.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Attributes {
    status: String,
    message: Option<String>,
    source: Option<String>,
    trigger_reason: Option<String>,
    terraform_version: Option<String>,
    created_at: Option<Timestamp>,
    is_destroy: Option<bool>,
    refresh_only: Option<bool>,
    plan_only: Option<bool>,
    save_plan: Option<bool>,
    has_changes: Option<bool>,
    auto_apply: Option<bool>,
    target_addrs: Option<Vec<String>>,
    invoke_action_addrs: Option<Vec<String>>,
    #[serde(deserialize_with = "null_as_default")]
    status_timestamps: BTreeMap<String, Option<String>>,
    #[serde(deserialize_with = "null_as_default")]
    actions: Actions,
}

impl Run {
    /// Sends a request that answers with a run.
    pub async fn fetch(client: &Client, request: Request) -> Result<Self, Error> {
        Ok(client.one::<Attributes>(request).await?.into())
    }

    /// When it joined the workspace's queue.
    pub fn queued_at(&self) -> Option<Timestamp> {
        self.confirmed_at.or(self.created_at)
    }

    /// Its place among the workspace's runs: greater for one that runs later.
    pub fn order(&self) -> u64 {
        let milliseconds = |at: Timestamp| at.as_millisecond().unsigned_abs();
        // A confirmation's time is rounded down to the second, and a creation's is not.
        let confirmed = self.confirmed_at.map(|at| milliseconds(at) + 999);
        (confirmed.or(self.created_at.map(milliseconds))).unwrap_or_default()
    }

    /// Whether a run with this status is over.
    pub fn is_final(status: &str) -> bool {
        phase(status, false).has_ended()
    }

    /// Sends a request for one page of runs. Also returns whether another page follows.
    pub async fn fetch_page(client: &Client, request: Request) -> Result<(Vec<Self>, bool), Error> {
        let page = client
            .document::<Vec<Resource<Attributes>>>(request)
            .await?;
        let has_more = page.next_page().is_some();
        Ok((page.data.into_iter().map(Self::from).collect(), has_more))
    }
}

impl From<Resource<Attributes>> for Run {
    fn from(resource: Resource<Attributes>) -> Self {
        let workspace_id = resource.related_id("workspace");
        let configuration_version = resource.related_id("configuration-version");
        let run = resource.attributes;
        let phase = phase(&run.status, run.actions.is_confirmable == Some(true));
        let first_line = run.message.as_deref().and_then(|text| text.lines().next());
        Self {
            id: resource.id,
            phase,
            operation: match (run.is_destroy, run.refresh_only) {
                (Some(true), _) => Operation::Destroy,
                (_, Some(true)) => Operation::Refresh,
                _ => Operation::Apply,
            },
            plan_only: run.plan_only == Some(true),
            has_changes: run.has_changes == Some(true),
            discardable: run.actions.is_discardable == Some(true),
            killed: run.reached("applying") && run.reached("force_canceled"),
            automatic: run.is_automatic(),
            auto_apply: run.auto_apply == Some(true),
            began_applying: run.reached("applying"),
            message: first_line
                .unwrap_or_default()
                .chars()
                .take(LONGEST_MESSAGE)
                .collect(),
            since: run.entered(phase),
            created_at: run.created_at,
            confirmed_at: (run.time_of("confirmed")).filter(|_| run.save_plan == Some(true)),
            by_api: run.source.as_deref() == Some("tfe-api"),
            targets: [run.target_addrs, run.invoke_action_addrs]
                .into_iter()
                .flatten()
                .flatten()
                .collect(),
            terraform_version: run.terraform_version,
            status: run.status,
            workspace_id,
            configuration_version,
        }
    }
}

const LONGEST_MESSAGE: usize = 200;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Actions {
    is_confirmable: Option<bool>,
    is_discardable: Option<bool>,
}

impl Attributes {
    fn reached(&self, status: &str) -> bool {
        self.status == status || self.time_of(status).is_some()
    }

    fn time_of(&self, status: &str) -> Option<Timestamp> {
        let key = format!("{}-at", status.replace('_', "-"));
        self.status_timestamps.get(&key)?.as_ref()?.parse().ok()
    }

    fn is_automatic(&self) -> bool {
        match self.trigger_reason.as_deref() {
            Some("manual") => false,
            _ => self.source.as_deref().is_some_and(|source| {
                !matches!(source, "tfe-api" | "tfe-ui") && !source.starts_with("terraform")
            }),
        }
    }

    /// The start of the latest unbroken stretch of statuses that mean `current`.
    fn entered(&self, current: Phase) -> Option<Timestamp> {
        let mut history: Vec<(Timestamp, Phase)> = (self.status_timestamps.iter())
            .filter_map(|(key, at)| {
                let status = key.strip_suffix("-at")?.replace('-', "_");
                Some((at.as_deref()?.parse().ok()?, phase(&status, false)))
            })
            .collect();
        history.sort();
        let latest = history.last().map(|(at, _)| *at);
        let known = history
            .iter()
            .rev()
            .filter(|(_, phase)| *phase != Phase::Unknown);
        let stretch = known.take_while(|(_, phase)| *phase == current);
        stretch
            .last()
            .map(|(at, _)| *at)
            .or(latest)
            .or(self.created_at)
    }
}

/// The phase of a run with this status. The API adds statuses, so an unknown one counts as unfinished.
pub fn phase(status: &str, confirmable: bool) -> Phase {
    match status {
        "applied" | "planned_and_finished" => Phase::Succeeded,
        "errored" | "policy_soft_failed" => Phase::Failed,
        "canceled" | "force_canceled" => Phase::Cancelled,
        "discarded" => Phase::Discarded,
        _ if confirmable => Phase::AwaitingConfirmation,
        "policy_override"
        | "tf_policy_override"
        | "pre_plan_awaiting_decision"
        | "post_plan_awaiting_decision"
        | "pre_apply_awaiting_decision" => Phase::AwaitingOverride,
        "pending" | "queuing" | "plan_queued" => Phase::Queued,
        "fetching"
        | "fetching_completed"
        | "pre_plan_running"
        | "pre_plan_completed"
        | "planning"
        | "planned"
        | "planned_and_saved"
        | "post_plan_running"
        | "post_plan_completed"
        | "cost_estimating"
        | "cost_estimated"
        | "policy_checking"
        | "policy_checked"
        | "tf_policy_checked" => Phase::Planning,
        // Once confirmed, a run changes things without being asked again.
        "confirmed"
        | "queuing_apply"
        | "apply_queued"
        | "pre_apply_running"
        | "pre_apply_completed"
        | "applying"
        | "post_apply_running"
        | "post_apply_completed" => Phase::Applying,
        _ => Phase::Unknown,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn run(attributes: Value) -> Run {
        let text = json!({"id": "run-1", "attributes": attributes}).to_string();
        serde_json::from_str::<Resource<Attributes>>(&text)
            .unwrap()
            .into()
    }

    #[test]
    fn only_the_flag_makes_a_run_confirmable() {
        assert_eq!(run(json!({"status": "planned"})).phase, Phase::Planning);
        let flagged = json!({"status": "a_new_status", "actions": {"is-confirmable": true}});
        assert_eq!(run(flagged).phase, Phase::AwaitingConfirmation);
    }

    #[test]
    fn a_run_needs_approval_unless_the_server_says_that_it_does_not() {
        assert!(run(json!({"auto-apply": true})).auto_apply);
        assert!(!run(json!({})).auto_apply);
    }

    #[test]
    fn rare_final_statuses_end_a_run_and_unknown_ones_do_not() {
        assert!(phase("policy_soft_failed", false).is_unsuccessful());
        assert!(phase("force_canceled", false).is_unsuccessful());
        assert!(!phase("a_new_status", false).has_ended());
    }

    #[test]
    fn time_in_phase_spans_the_statuses_that_make_it_up() {
        let run = run(json!({
            "status": "cost_estimating",
            "target-addrs": null,
            "status-timestamps": {
                "plan-queued-at": "2026-01-01T00:00:00+00:00",
                "planning-at": "2026-01-01T00:01:00+00:00",
                "planned-at": "2026-01-01T00:02:00+00:00",
                "cost-estimating-at": "2026-01-01T00:03:00+00:00",
            },
        }));
        assert_eq!(run.since, "2026-01-01T00:01:00Z".parse().ok());
    }
}
