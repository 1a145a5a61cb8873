//! Prometheus metrics. Their names are a contract, and every label takes its value from a fixed set,
//! except for the pools that RunsCollectors name.

mod pool_runs;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;
use std::time::Duration;

use parking_lot::Mutex;
use prometheus_client::encoding::text::{encode, encode_registry};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};
use runwarden_sdk::time::Timestamp;
use runwarden_sdk::{Kind, Step};

pub use self::pool_runs::PoolRuns;
use crate::cluster::{Key, now};
use crate::lifecycle::{Condition, Decision, Effect, Failure, Health, Reason, Verdict};

/// The metrics of this process.
pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

/// What the operator counts and times.
pub struct Metrics {
    registry: Registry,
    decisions: Family<Labels, Counter>,
    effects: Family<Labels, Counter>,
    policy_faults: Family<Labels, Counter>,
    policy_duration: Histograms,
    reconciles: Family<Labels, Counter>,
    reconcile_duration: Histograms,
    hcp_requests: Family<Labels, Counter>,
    hcp_budget_wait: Histograms,
    objects: Family<Labels, Gauge>,
    deletion_age: Family<Labels, Gauge>,
    queue_depth: Gauge,
    leader: Gauge,
    /// Each object's latest condition. The gauges are counted from it when they are scraped.
    fleet: Mutex<BTreeMap<Key, Member>>,
    /// What each RunsCollector last counted.
    pools: Mutex<BTreeMap<Key, PoolRuns>>,
}

type Labels = Vec<(&'static str, String)>;
type Histograms = Family<Labels, Histogram, fn() -> Histogram>;

struct Member {
    health: Health,
    reason: Reason,
    deleting_since: Option<Timestamp>,
}

impl Metrics {
    /// Counts a decision that acted or changed, and the policies that were at fault in it.
    pub fn decided(&self, decision: &Decision) {
        let (step, action) = (decision.input.step, decision.answer.action);
        let verdict = match decision.guard {
            Verdict::Allowed => "allowed",
            Verdict::Deferred(_) => "deferred",
            Verdict::Refused(_) => "refused",
        };
        let kind = decision.input.object.kind;
        let decided = labels([
            ("kind", &kind),
            ("step", &step),
            ("action", &action),
            ("verdict", &verdict),
        ]);
        self.decisions.get_or_create(&decided).inc();
        for vote in decision.votes.iter().filter(|vote| vote.fault) {
            self.policy_faults
                .get_or_create(&fault_labels(step, vote.shadow))
                .inc();
        }
    }

    /// Counts a policy that did not load.
    pub fn policy_invalid(&self) {
        self.policy_faults
            .get_or_create(&fault_labels(Step::Validate, false))
            .inc();
    }

    /// Times one call of a policy.
    pub fn policy_asked(&self, step: Step, took: Duration) {
        self.policy_duration
            .get_or_create(&labels([("step", &step)]))
            .observe(took.as_secs_f64());
    }

    /// Counts something that an executor was asked to do.
    pub fn acted(&self, kind: &str, effect: &Effect, result: &Result<(), Failure>) {
        let result = match result {
            Ok(()) => "done",
            Err(Failure::Busy(_)) => "busy",
            Err(Failure::Refused(_)) => "refused",
            Err(Failure::Uncertain(_)) => "uncertain",
        };
        self.effects
            .get_or_create(&labels([
                ("kind", &kind),
                ("effect", &effect.name()),
                ("result", &result),
            ]))
            .inc();
    }

    /// Counts and times a reconcile, whose `result` is `done`, `stale` or `failed`.
    pub fn reconciled(&self, kind: &str, result: &'static str, took: Duration) {
        self.reconciles
            .get_or_create(&labels([("kind", &kind), ("result", &result)]))
            .inc();
        self.reconcile_duration
            .get_or_create(&labels([("kind", &kind)]))
            .observe(took.as_secs_f64());
    }

    /// Counts a request to HCP by its reply's status, if it had a reply.
    pub fn hcp_requested(&self, status: Option<u16>) {
        let code = match status {
            Some(429) => "429".to_owned(),
            Some(status) => format!("{}xx", status / 100),
            None => "none".to_owned(),
        };
        self.hcp_requests.get_or_create(&vec![("code", code)]).inc();
    }

    /// Times a request's wait for its token's budget.
    pub fn hcp_waited(&self, priority: &'static str, took: Duration) {
        self.hcp_budget_wait
            .get_or_create(&labels([("priority", &priority)]))
            .observe(took.as_secs_f64());
    }

    /// Records an object's condition.
    pub fn set_condition(
        &self,
        key: &Key,
        condition: &Condition,
        deleting_since: Option<Timestamp>,
    ) {
        let member = Member {
            health: condition.health,
            reason: condition.reason,
            deleting_since,
        };
        self.fleet.lock().insert(key.clone(), member);
    }

    /// Records what a RunsCollector has counted, or that it could not.
    pub fn set_pool_runs(&self, key: &Key, runs: Option<PoolRuns>) {
        match runs {
            Some(runs) => self.pools.lock().insert(key.clone(), runs),
            None => self.pools.lock().remove(key),
        };
    }

    /// Stops counting an object.
    pub fn forget(&self, key: &Key) {
        self.fleet.lock().remove(key);
        self.set_pool_runs(key, None);
    }

    /// Everything, in the OpenMetrics text format.
    pub fn scrape(&self, leading: bool, queue_depth: usize) -> Result<String, std::fmt::Error> {
        // Held to the end, so that two scrapes cannot count into the same gauges.
        let fleet = self.fleet.lock();
        self.count_fleet(&fleet);
        self.leader.set(leading.into());
        self.queue_depth
            .set(queue_depth.try_into().unwrap_or(i64::MAX));
        let mut text = String::new();
        encode_registry(&mut text, &pool_runs::registry(self.pools.lock().values()))?;
        encode(&mut text, &self.registry).map(|()| text)
    }

    fn count_fleet(&self, fleet: &BTreeMap<Key, Member>) {
        self.objects.clear();
        let mut counts = BTreeMap::<_, i64>::new();
        for (key, it) in fleet {
            *(counts.entry((it.health, it.reason.as_str(), key.kind))).or_default() += 1;
        }
        for ((health, reason, kind), count) in &counts {
            let health = format!("{health:?}");
            let series = labels([("kind", kind), ("health", &health), ("reason", reason)]);
            self.objects.get_or_create(&series).set(*count);
        }
        self.deletion_age.clear();
        let kinds = Kind::ALL.iter().map(|kind| kind.as_str());
        for kind in &BTreeSet::from_iter(kinds.chain(counts.keys().map(|(.., kind)| *kind))) {
            let oldest = fleet
                .iter()
                .filter(|(key, _)| key.kind == *kind)
                .filter_map(|(_, member)| member.deleting_since)
                .min();
            let age = oldest.map_or(0, |began| now().since(began).as_secs());
            self.deletion_age
                .get_or_create(&labels([("kind", kind)]))
                .set(age.try_into().unwrap_or(i64::MAX));
        }
    }

    fn new() -> Self {
        let mut registry = Registry::with_prefix("runwarden");
        let r = &mut registry;
        let quick = || Histogram::new(exponential_buckets(0.000_025, 4.0, 10));
        let slow = || Histogram::new(exponential_buckets(0.005, 3.0, 10));
        let metrics = Self {
            decisions: add(r, "decisions", "Decisions that acted or changed"),
            effects: add(r, "effects", "Requests to executors, by effect and result"),
            policy_faults: add(
                r,
                "policy_faults",
                "Policies that did not load, or were at fault in a decision",
            ),
            policy_duration: add_histogram(
                r,
                "policy_duration_seconds",
                "Duration of one policy call",
                quick,
            ),
            reconciles: add(r, "passes", "Reconciles, by result"),
            reconcile_duration: add_histogram(
                r,
                "pass_duration_seconds",
                "Duration of one reconcile",
                slow,
            ),
            hcp_requests: add(
                r,
                "hcp_requests",
                "Requests to HCP Terraform, by the reply's status",
            ),
            hcp_budget_wait: add_histogram(
                r,
                "hcp_budget_wait_seconds",
                "Time that a request queued for its token's budget",
                slow,
            ),
            objects: add(
                r,
                "objects",
                "Objects, by the condition that is true and its reason",
            ),
            deletion_age: add(
                r,
                "oldest_deletion_age_seconds",
                "Age of the oldest unfinished deletion",
            ),
            queue_depth: add(r, "queue_depth", "Objects that are waiting for a worker"),
            leader: add(r, "leader", "Whether this replica is the leader"),
            fleet: Mutex::default(),
            pools: Mutex::default(),
            registry,
        };
        // Start the series that alerts use at zero. PromQL's `increase` misses the first increment
        // of a series that did not exist before it.
        for step in Step::ALL {
            let series = fault_labels(*step, false);
            metrics.policy_faults.get_or_create(&series).inc_by(0);
        }
        let series = labels([("code", &429)]);
        metrics.hcp_requests.get_or_create(&series).inc_by(0);
        metrics
    }
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

fn add_histogram(to: &mut Registry, name: &str, help: &str, new: fn() -> Histogram) -> Histograms {
    let metric = Histograms::new_with_constructor(new);
    to.register(name, help, metric.clone());
    metric
}

fn labels<const N: usize>(pairs: [(&'static str, &dyn std::fmt::Display); N]) -> Labels {
    pairs.map(|(name, value)| (name, value.to_string())).into()
}

fn fault_labels(step: Step, shadow: bool) -> Labels {
    labels([
        ("step", &step),
        ("mode", &if shadow { "shadow" } else { "enforce" }),
    ])
}
