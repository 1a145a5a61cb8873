//! What the soak's threads share: the world, how far the soak has come, and what has failed.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::http::Method;
use runwarden_tests::prelude::*;

use super::patience::until;
use super::secrets::Lookout;
use crate::stack_common::Thing;

pub const WORKSPACE: &str = "Workspace";
pub const STACK: &str = "Stack";

/// How many faults a wait must last through to count as holding.
const ENDURED: usize = 2;
/// How many lines of each kind of evidence a failure prints.
const LINES: usize = 40;

/// What is done to an object. It is counted once it has had its expected outcome.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Act {
    UpgradeDuringApply,
    UpgradeDuringDestroy,
    QuoteSecretsInError,
    Copy,
    Rename,
    RestoreWithoutStatus,
    PrunePlatformPolicy,
    PruneNamedPolicy,
    PruneSecrets,
    PruneServiceAccount,
    DeleteNamespace,
}

const ACTS: [Act; 11] = [
    Act::UpgradeDuringApply,
    Act::UpgradeDuringDestroy,
    Act::QuoteSecretsInError,
    Act::Copy,
    Act::Rename,
    Act::RestoreWithoutStatus,
    Act::PrunePlatformPolicy,
    Act::PruneNamedPolicy,
    Act::PruneSecrets,
    Act::PruneServiceAccount,
    Act::DeleteNamespace,
];

/// Work that other threads have yet to do. Each drops its clone when it is done, or has failed.
#[derive(Clone, Default)]
pub struct Pending(Arc<()>);

pub struct Soak {
    pub lookout: Lookout,
    pub world: World,
    pub length: Duration,
    began: Instant,
    faults: AtomicUsize,
    is_upgraded: AtomicBool,
    is_over: AtomicBool,
    acts: Mutex<BTreeMap<(&'static str, Act), usize>>,
    failures: Mutex<Vec<String>>,
}

impl Pending {
    pub fn is_done(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }
}

impl Soak {
    pub fn begin(world: World, length: Duration) -> Self {
        Self {
            lookout: Lookout::default(),
            world,
            length,
            began: Instant::now(),
            faults: AtomicUsize::new(0),
            is_upgraded: AtomicBool::new(false),
            is_over: AtomicBool::new(false),
            acts: Mutex::default(),
            failures: Mutex::default(),
        }
    }

    pub fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    pub fn note_upgrade(&self) {
        println!("Upgraded after {}s.", self.elapsed().as_secs());
        self.is_upgraded.store(true, Ordering::SeqCst);
    }

    pub fn is_upgraded(&self) -> bool {
        self.is_upgraded.load(Ordering::SeqCst)
    }

    /// No fault comes from now on, and no life begins.
    pub fn end(&self) {
        self.is_over.store(true, Ordering::SeqCst);
    }

    pub fn is_over(&self) -> bool {
        self.is_over.load(Ordering::SeqCst)
    }

    pub fn note_fault(&self) {
        self.faults.fetch_add(1, Ordering::SeqCst);
    }

    /// Waits until more faults have struck.
    pub fn endure(&self) {
        let enough = self.faults.load(Ordering::SeqCst) + ENDURED;
        until("more faults have struck", || {
            self.is_over() || self.faults.load(Ordering::SeqCst) >= enough
        });
    }

    pub fn count(&self, kind: &'static str, act: Act) {
        *self.acts.lock().unwrap().entry((kind, act)).or_default() += 1;
    }

    /// Prints how often each act was done. One that never was is a failure.
    pub fn report_acts(&self) {
        let counts = self.acts.lock().unwrap().clone();
        for kind in [WORKSPACE, STACK] {
            let fits = |act: &Act| kind == STACK || *act != Act::PruneServiceAccount;
            let count = |act| (act, counts.get(&(kind, act)).copied().unwrap_or(0));
            let counts = BTreeMap::from_iter(ACTS.into_iter().filter(fits).map(count));
            println!("Acts on {kind}s: {counts:?}");
            for (act, _) in counts.iter().filter(|(_, count)| **count == 0) {
                self.fail(format!("No {kind} came through {act:?}."));
            }
        }
    }

    /// Does the work. If it panics, that is recorded with the evidence on `name`, and the soak goes on.
    pub fn attempt<T>(&self, name: &str, work: impl FnOnce() -> T) -> Option<T> {
        let outcome = catch_unwind(AssertUnwindSafe(work)).inspect_err(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or(panic.downcast_ref::<&str>().copied());
            let summary = text.and_then(|text| text.lines().next());
            self.fail(format!("{name}: {}", summary.unwrap_or("it panicked")));
            eprint!("{}", evidence(&self.world, name));
        });
        outcome.ok()
    }

    pub fn fail(&self, what: String) {
        let what = format!("[{}s] {what}", self.elapsed().as_secs());
        eprintln!("FAILED {what}");
        self.failures.lock().unwrap().push(what);
    }

    pub fn failures(&self) -> Vec<String> {
        self.failures.lock().unwrap().clone()
    }
}

/// What is known of the objects whose names begin with this one. The API server may be down.
fn evidence(world: &World, name: &str) -> String {
    let list = |path: &str| {
        let list = world.cluster.request(Method::GET, path, None);
        let mut items = list.unwrap_or_default().items("/items");
        items.retain(|item| item.name().starts_with(name));
        items
    };
    let objects = [
        "/apis/app.terraform.io/v1alpha2/workspaces",
        "/apis/runwarden.io/v1alpha1/stacks",
        "/apis/runwarden.io/v1alpha1/runs",
    ];
    let objects = objects.into_iter().flat_map(list).map(|object| {
        let (kind, annotations) = (object.text("/kind"), &object["metadata"]["annotations"]);
        let (name, status) = (object.name(), &object["status"]);
        format!("{kind} {name} {annotations} {status}")
    });
    let events = list("/api/v1/events").into_iter().map(|event| {
        let fields = [
            "/metadata/creationTimestamp",
            "/involvedObject/name",
            "/reason",
            "/message",
        ];
        fields.map(|field| event.text(field)).join("  ")
    });
    let mut events = Vec::from_iter(events);
    events.sort();
    let runs = world.hcp.runs(name).into_iter().map(|run| run.to_string());
    let mut pods = world.node().pods();
    pods.retain(|pod| pod.manifest().name().starts_with(name));
    let pods = String::from_iter(pods.iter().map(|pod| pod.logs()));
    let log = world.operator.log();
    let log = log.lines().filter(|line| line.contains(name));
    let sections: [(&str, Vec<String>); 6] = [
        ("objects", objects.collect()),
        ("Events", events),
        ("HCP runs", runs.collect()),
        ("engine calls", Thing::named(world, name).log()),
        ("Pods' logs", pods.lines().map(String::from).collect()),
        ("operator's log", log.map(String::from).collect()),
    ];
    let sections = sections.iter().filter(|(_, lines)| !lines.is_empty());
    String::from_iter(sections.map(|(title, lines)| {
        let last = lines[lines.len().saturating_sub(LINES)..].join("\n");
        format!("---- {name}: {title}\n{last}\n")
    }))
}
