//! The metrics of RunsCollectors. They have the names and labels of HashiCorp's operator.

use std::collections::BTreeMap;

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

/// The statuses that always have a series. Any other has one while a run has it.
const STATUSES: &str = "applied apply_queued applying canceled confirmed cost_estimated cost_estimating \
    discarded errored fetching fetching_completed pending plan_queued planned planned_and_finished \
    planned_and_saved planning policy_checked policy_checking policy_override policy_soft_failed \
    post_plan_awaiting_decision post_plan_completed post_plan_running pre_apply_completed \
    pre_apply_running pre_plan_completed pre_plan_running queuing queuing_apply";

/// How many unfinished runs one agent pool has.
#[derive(Clone, Debug)]
pub struct PoolRuns {
    /// The pool's id.
    pub id: String,
    name: String,
    by_status: BTreeMap<String, i64>,
}

impl PoolRuns {
    /// Counts the runs that have these statuses.
    pub fn new<'a>(id: &str, name: &str, statuses: impl Iterator<Item = &'a str>) -> Self {
        let mut by_status = BTreeMap::from_iter(STATUSES.split(' ').map(|it| (it.to_owned(), 0)));
        for status in statuses {
            *by_status.entry(status.to_owned()).or_default() += 1;
        }
        Self {
            id: id.to_owned(),
            name: name.to_owned(),
            by_status,
        }
    }
}

/// The series of these pools. A pool with two collectors is counted once.
pub(super) fn registry<'a>(pools: impl Iterator<Item = &'a PoolRuns>) -> Registry {
    let (runs, total) = <(Family<Vec<(&str, String)>, Gauge>, Family<_, Gauge>)>::default();
    for pool in pools {
        let labels = vec![
            ("agent_pool_id", pool.id.clone()),
            ("agent_pool_name", pool.name.clone()),
        ];
        for (status, count) in &pool.by_status {
            let labels = [&labels[..], &[("run_status", status.clone())]].concat();
            runs.get_or_create(&labels).set(*count);
        }
        total
            .get_or_create(&labels)
            .set(pool.by_status.values().sum());
    }
    let mut registry = Registry::default();
    registry.register(
        "hcp_tf_runs",
        "Unfinished runs of an agent pool, by status",
        runs,
    );
    registry.register(
        "hcp_tf_runs_total",
        "Unfinished runs of an agent pool",
        total,
    );
    registry
}

#[cfg(test)]
mod tests {
    use prometheus_client::encoding::text::encode;

    use super::*;

    #[test]
    fn a_pools_name_is_escaped_once() {
        let pool = PoolRuns::new("apool-1", r#"a "b" \c"#, std::iter::empty());
        let mut text = String::new();
        encode(&mut text, &registry([&pool].into_iter())).unwrap();
        assert!(text.contains(r#"agent_pool_name="a \"b\" \\c""#), "{text}");
    }
}
