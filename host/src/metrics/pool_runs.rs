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
        let mut by_status = BTreeMap::from_iter(STATUSES.split(' ').map(|it| (label_value(it), 0)));
        for status in statuses {
            *by_status.entry(label_value(status)).or_default() += 1;
        }
        Self {
            id: label_value(id),
            name: label_value(name),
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

/// The encoder writes a value as it is, so one quote in a pool's name would spoil the whole page.
fn label_value(text: &str) -> String {
    (text.replace('\\', r"\\").replace('"', "\\\"")).replace('\n', r"\n")
}
