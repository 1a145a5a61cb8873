//! How many agents a pool should have. It sends no request.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use wildmatch::WildMatch;

use crate::api::agent_pool::{Autoscaling, ScalingStatus, TargetWorkspace};
use crate::hcp::backlog::AgentRun;

/// A run with one of these statuses waits for a person or for another run, and needs no agent.
const WAITING: [&str; 11] = [
    "cost_estimated",
    "pending",
    "planned",
    "planned_and_saved",
    "policy_checked",
    "policy_override",
    "post_plan_awaiting_decision",
    "post_plan_completed",
    "pre_plan_awaiting_decision",
    "tf_policy_checked",
    "tf_policy_override",
];

/// One agent for each plan-only run, and one for each workspace with any other run.
pub fn demand<'a>(
    runs: impl Iterator<Item = &'a AgentRun>,
    targets: Option<&[TargetWorkspace]>,
) -> i32 {
    let runs = runs.filter(|run| !WAITING.contains(&run.status.as_str()));
    let runs = runs.filter(|run| targets.is_none_or(|all| all.iter().any(|it| is_target(it, run))));
    let (plans, others): (Vec<_>, Vec<_>) = runs.partition(|run| run.plan_only);
    let workspaces = BTreeSet::from_iter(others.iter().map(|run| &run.workspace_id));
    (plans.len() + workspaces.len())
        .try_into()
        .unwrap_or(i32::MAX)
}

/// The next decision. `current` counts if there has been none, and `demand` is `None` if it is unknown.
pub fn decide(
    limits: &Autoscaling,
    last: &ScalingStatus,
    current: i32,
    demand: Option<i32>,
    now: Timestamp,
) -> ScalingStatus {
    let within = |count: i32| count.clamp(limits.min_replicas, limits.max_replicas);
    let before = last.desired_replicas.unwrap_or(current);
    let wanted = within(demand.unwrap_or(before));
    let by_direction = limits.cooldown_period.unwrap_or_default();
    let cooldown = match wanted > before {
        true => by_direction.scale_up_seconds,
        false => by_direction.scale_down_seconds,
    };
    let cooldown =
        SignedDuration::from_secs(cooldown.unwrap_or(limits.cooldown_period_seconds).into());
    let is_cooling = (last.last_scaling_event).is_some_and(|at| now.duration_since(at) < cooldown);
    // New limits apply at once.
    let desired = if is_cooling { within(before) } else { wanted };
    let second = Timestamp::from_second(now.as_second()).ok();
    ScalingStatus {
        desired_replicas: Some(desired),
        last_scaling_event: if desired == before {
            last.last_scaling_event
        } else {
            second
        },
    }
}

fn is_target(target: &TargetWorkspace, run: &AgentRun) -> bool {
    target.id.as_ref() == Some(&run.workspace_id)
        || target.name.as_ref() == Some(&run.workspace_name)
        || (target.wildcard_name.iter()).any(|it| WildMatch::new(it).matches(&run.workspace_name))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_workspace_needs_one_agent_and_each_plan_only_run_another() {
        let runs = [
            ("a", "planning", false),
            ("a", "plan_queued", false),
            ("a", "plan_queued", true),
            ("a", "planning", true),
            ("b", "planned", false),
            ("b", "pending", false),
            ("prod-c", "a_newer_status", false),
        ];
        let runs = runs.map(|(workspace, status, plan_only)| AgentRun {
            workspace_id: workspace.into(),
            workspace_name: workspace.into(),
            status: status.into(),
            plan_only,
            ..AgentRun::default()
        });
        assert_eq!(demand(runs.iter(), None), 4);
        let targets: Vec<_> = serde_json::from_value(json!([{"wildcardName": "prod-*"}])).unwrap();
        assert_eq!(demand(runs.iter(), Some(&targets)), 1);
    }

    #[test]
    fn each_direction_has_its_own_cooldown_and_limits_have_none() {
        let limits = json!({"minReplicas": 1, "maxReplicas": 5, "cooldownPeriodSeconds": 10, "cooldownPeriod": {"scaleDownSeconds": 100}});
        let limits: Autoscaling = serde_json::from_value(limits).unwrap();
        let at = |second| Timestamp::from_second(second).unwrap();
        for (before, demand, elapsed, expected) in [
            (2, Some(9), 9, 2),
            (2, Some(9), 10, 5),
            (4, Some(0), 99, 4),
            (4, Some(0), 100, 1),
            (8, Some(0), 0, 5),
            (3, None, 1000, 3),
        ] {
            let last = ScalingStatus {
                desired_replicas: Some(before),
                last_scaling_event: Some(at(0)),
            };
            let next = decide(&limits, &last, 0, demand, at(elapsed));
            assert_eq!(
                next.desired_replicas,
                Some(expected),
                "{before} {demand:?} {elapsed}"
            );
            assert_eq!(next == last, expected == before);
        }
    }
}
