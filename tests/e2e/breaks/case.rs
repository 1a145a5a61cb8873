//! One run of one lifecycle, undisturbed or with one fault.

use std::fmt;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::ensure;
use runwarden_tests::eventually_within;
use runwarden_tests::prelude::*;
use runwarden_tests::proxy::{Mishap, Route};
use serde_json::Value;

use super::store::Store;
use super::{end, states};
use crate::stack_common::with_node;

/// The writer is killed while it waits for the reply that never comes. A crash just before a
/// write is a crash just after the one before it.
pub const FAULTS: [(&str, Mishap); 4] = [
    ("crash", Mishap::NoReply),
    ("lost-reply", Mishap::LostReply),
    ("lost-request", Mishap::LostRequest),
    ("stale-read", Mishap::StaleReads(Duration::from_secs(1))),
];

/// The least time without a write that counts as quiet.
const QUIET: Duration = Duration::from_millis(1500);

/// Something that happens to the object `demo`.
pub struct Lifecycle {
    /// Its kind in lower case, a slash and a word.
    pub name: &'static str,
    /// What comes before, and is not broken.
    pub given: fn(&World) -> Result<()>,
    /// What people do, each time waiting for their cue.
    pub play: fn(&World, &Object) -> Result<()>,
    /// Part of how it must end: see [`end::observe`].
    pub ends: fn() -> Value,
}

/// How a lifecycle went with no fault.
pub struct Undisturbed {
    lifecycle: &'static Lifecycle,
    pub writes: Vec<String>,
    /// The current state before the play: see [`Store::describe`].
    old_state: Value,
    end: Value,
}

pub struct Case<'a> {
    undisturbed: &'a Undisturbed,
    write: String,
    fault: (&'static str, Mishap),
}

impl Lifecycle {
    /// Whether it takes a state from an old version to a new one.
    pub fn is_about_state(&self) -> bool {
        [
            states::SAVE.name,
            states::RESTORE.name,
            states::MIGRATE.name,
        ]
        .contains(&self.name)
    }

    pub fn run_undisturbed(&'static self) -> Undisturbed {
        let (world, demo) = self.prepare();
        let old_state = end::observe(&world, &demo)["state"]["current"].clone();
        (self.play)(&world, &demo).unwrap();
        let is_right = |end: &Value| end::includes(end, &(self.ends)()).and(end::is_tidy(end));
        Undisturbed {
            lifecycle: self,
            end: self.come_to_rest(&world, &demo, self.name, is_right),
            writes: world.proxy().writes(),
            old_state,
        }
    }

    fn prepare(&self) -> (World, Object) {
        let builder = World::builder()
            .proxied()
            .hcp(|hcp| hcp.rate_limits = None)
            .flag("--leader-elect=false")
            .flag("--request-deadline=10s");
        let kinds = [
            "Workspace",
            "Stack",
            "Module",
            "AgentPool",
            "AgentToken",
            "RunsCollector",
        ];
        let kind = kinds
            .into_iter()
            .find(|it| self.name.starts_with(&it.to_lowercase()))
            .unwrap();
        let world = match kind {
            "Workspace" => builder.start(),
            "Stack" => with_node(builder.flag("--state-history=2")),
            _ => builder.every_hcp_kind().start(),
        };
        let demo = world.object(kind, "demo");
        (self.given)(&world).unwrap();
        eventually("what was given has settled", || stay_quiet(&world, &demo));
        world.proxy().forget_writes();
        (world, demo)
    }

    /// Waits until things are right, and stay so with nothing written. Returns how they are.
    fn come_to_rest(
        &self,
        world: &World,
        demo: &Object,
        name: &str,
        is_right: impl Fn(&Value) -> Result<()>,
    ) -> Value {
        let look = || {
            // This also saves reading a large state again and again.
            let status = &demo.find()?.unwrap_or_default()["status"];
            ensure!(status["job"].is_null(), "a Job is at work: {status}");
            let end = end::observe(world, demo);
            is_right(&end).map(|()| end)
        };
        // `stay_quiet` triggers reconciles, so first check that the object recovers without them.
        let mut written = 0;
        eventually(&format!("{name} ends as it should"), || {
            // A look takes 25 requests. Only a state must also be right between two writes.
            let before = std::mem::replace(&mut written, world.proxy().writes().len());
            ensure!(before == written || self.is_about_state(), "it writes");
            look()
        });
        let end = eventually(&format!("{name} stays quiet"), || {
            stay_quiet(world, demo).and_then(|()| look())
        });
        if demo.kind() == "Stack" {
            let shown = world.proxy().reasons();
            let is_right = shown.contains("RunInProgress") && !shown.contains("StateLost");
            assert!(is_right, "{name} has shown {shown:?}");
        }
        end
    }
}

impl<'a> Case<'a> {
    pub fn new(undisturbed: &'a Undisturbed, write: &str, fault: (&'static str, Mishap)) -> Self {
        Self {
            undisturbed,
            write: write.to_owned(),
            fault,
        }
    }

    /// The case of this full name, even if this undisturbed run did not make its write.
    pub fn named(name: &str, undisturbed: &'a [Undisturbed]) -> Option<Self> {
        let ([undisturbed], [_, _, write, fault]) =
            (undisturbed, &name.split('/').collect::<Vec<_>>()[..])
        else {
            return None;
        };
        let fault = FAULTS.into_iter().find(|(name, _)| name == fault)?;
        Some(Self::new(undisturbed, write, fault))
    }

    /// The name of the case that a line of [`Self::run`]'s output says has held.
    pub fn passed_in(line: &str) -> Option<&str> {
        line.split_once(": held (").map(|(name, _)| name)
    }

    /// A killed Pod ends its run, so only a state's lifecycles can say what must follow from that.
    pub fn can_be_judged(&self) -> bool {
        let kills_pod = self.fault.1 == Mishap::NoReply && self.write.starts_with("pod-");
        !kills_pod || self.undisturbed.lifecycle.is_about_state()
    }

    /// Panics unless it ends well. Returns whether the fault struck: how often status is written
    /// depends on timing.
    pub fn run(&self) -> bool {
        let lifecycle = self.undisturbed.lifecycle;
        let (world, demo) = lifecycle.prepare();
        let (began, proxy) = (Instant::now(), world.proxy());
        proxy.break_write(&self.write, self.fault.1);
        thread::scope(|scope| {
            let play = || {
                (lifecycle.play)(&world, &demo).unwrap();
                lifecycle.come_to_rest(&world, &demo, &self.to_string(), |seen| {
                    self.judge(seen, proxy.left_waiting())
                });
            };
            let player = thread::Builder::new().name(self.to_string());
            let player = player.spawn_scoped(scope, play).unwrap();
            if self.fault.1 == Mishap::NoReply {
                // The player's own waits bound this one.
                eventually_within(Duration::MAX, "the write is made", || {
                    proxy.left_waiting().is_some() || player.is_finished()
                });
                if let Some(writer) = proxy.left_waiting() {
                    self.crash(&world, writer);
                }
            }
        });
        let struck = proxy.strikes() > 0;
        let verdict = if struck { "held" } else { "not reached" };
        println!("{self}: {verdict} ({:.0?})", began.elapsed());
        // The control plane is shared, and hundreds of large states would fill its memory.
        world.operator.kill();
        Store::read(&world).delete(&world);
        struck
    }

    fn crash(&self, world: &World, writer: Route) {
        // Read before the kill, so that nothing has had time to mend it.
        let left = Store::read(world);
        match writer {
            Route::K8s | Route::Hcp => world.operator.restart(),
            Route::Pod => world.node().pods().iter().for_each(|pod| pod.kill()),
            // The play that has started a command kills it.
            Route::Cli => {}
        }
        self.assert_old_or_new(&left.describe());
    }

    /// Succeeds if this is a right end, given who was killed.
    fn judge(&self, seen: &Value, killed: Option<Route>) -> Result<()> {
        self.assert_old_or_new(&seen["state"]);
        if matches!(killed, Some(Route::Pod | Route::Cli)) {
            end::includes(seen, &json!({"state": {"protected": true}})).and(end::is_tidy(seen))
        } else {
            end::equals(seen, &self.undisturbed.end)
        }
    }

    /// This must hold at every moment, and not only in the end.
    fn assert_old_or_new(&self, state: &Value) {
        let Undisturbed {
            lifecycle,
            old_state,
            end,
            ..
        } = self.undisturbed;
        let is_whole = [old_state, &end["state"]["current"]].contains(&&state["current"])
            && state["broken"] == json!([]);
        assert!(
            is_whole || !lifecycle.is_about_state(),
            "the state is neither old nor new: {state}"
        );
    }
}

impl fmt::Display for Undisturbed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} writes: {}",
            self.lifecycle.name,
            self.writes.join(" ")
        )
    }
}

impl fmt::Display for Case<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lifecycle = self.undisturbed.lifecycle.name;
        write!(f, "{lifecycle}/{}/{}", self.write, self.fault.0)
    }
}

/// Succeeds if nothing is written for some time and, while the object exists, during whole
/// reconciles.
fn stay_quiet(world: &World, demo: &Object) -> Result<()> {
    let (mut since, proxy) = (Instant::now(), world.proxy());
    let before = proxy.writes().len();
    // An object's reconciles never overlap, so when the second begins, the first has ended.
    for _ in 0..if demo.exists() { 2 } else { 0 } {
        let passes = proxy.passes();
        demo.annotate("example.com/nudge", &*passes.to_string());
        eventually("a pass begins", || proxy.passes() > passes);
    }
    // Another nudge before that would make a slow reconcile's write conflict, again and again.
    let mut count = before;
    eventually("the writes pause", || {
        if std::mem::replace(&mut count, proxy.writes().len()) != count {
            since = Instant::now();
        }
        since.elapsed() > QUIET
    });
    let written = proxy.writes().split_off(before);
    ensure!(written.is_empty(), "it still writes: {written:?}");
    Ok(())
}
