//! One run of one lifecycle, undisturbed or with one fault.

use std::fmt;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::ensure;
use runwarden_tests::eventually_within;
use runwarden_tests::prelude::*;
use runwarden_tests::proxy::Mishap;
use serde_json::Value;

use super::end;
use crate::stack_common::with_node;

/// The operator is killed while it waits for the reply that never comes. A crash just before a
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
    /// `workspace/...` or `stack/...`.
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
    end: Value,
}

pub struct Case<'a> {
    undisturbed: &'a Undisturbed,
    write: String,
    fault: (&'static str, Mishap),
}

impl Lifecycle {
    pub fn run_undisturbed(&'static self) -> Undisturbed {
        let (world, demo) = self.prepare();
        (self.play)(&world, &demo).unwrap();
        let is_right = |end: &Value| end::includes(end, &(self.ends)());
        Undisturbed {
            lifecycle: self,
            end: come_to_rest(&world, &demo, self.name, is_right),
            writes: world.proxy().writes(),
        }
    }

    fn prepare(&self) -> (World, Object) {
        let builder = World::builder()
            .proxied()
            .hcp(|hcp| hcp.rate_limits = None)
            .flag("--leader-elect=false")
            .flag("--request-deadline=10s");
        let (world, kind) = if self.name.starts_with("stack/") {
            (with_node(builder), "Stack")
        } else {
            (builder.start(), "Workspace")
        };
        let demo = world.object(kind, "demo");
        (self.given)(&world).unwrap();
        eventually("what was given has settled", || stay_quiet(&world, &demo));
        world.proxy().forget_writes();
        (world, demo)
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

    /// Panics unless it ends well. Returns whether the fault struck: how often status is written
    /// depends on timing.
    pub fn run(&self) -> bool {
        let Undisturbed { lifecycle, end, .. } = self.undisturbed;
        let (world, demo) = lifecycle.prepare();
        let (began, proxy) = (Instant::now(), world.proxy());
        proxy.break_write(&self.write, self.fault.1);
        thread::scope(|scope| {
            let play = || {
                (lifecycle.play)(&world, &demo).unwrap();
                come_to_rest(&world, &demo, &self.to_string(), |seen| {
                    end::equals(seen, end)
                });
            };
            let player = thread::Builder::new().name(self.to_string());
            let player = player.spawn_scoped(scope, play).unwrap();
            if self.fault.1 == Mishap::NoReply {
                // The player's own waits bound this one.
                eventually_within(Duration::MAX, "the write is made", || {
                    proxy.strikes() > 0 || player.is_finished()
                });
                if proxy.strikes() > 0 {
                    world.operator.restart();
                }
            }
        });
        let struck = proxy.strikes() > 0;
        let verdict = if struck { "held" } else { "not reached" };
        println!("{self}: {verdict} ({:.0?})", began.elapsed());
        struck
    }
}

impl fmt::Display for Case<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lifecycle = self.undisturbed.lifecycle.name;
        write!(f, "{lifecycle}/{}/{}", self.write, self.fault.0)
    }
}

/// Waits until things are right, and stay so with nothing written. Returns how they are.
fn come_to_rest(
    world: &World,
    demo: &Object,
    name: &str,
    is_right: impl Fn(&Value) -> Result<()>,
) -> Value {
    // `stay_quiet` triggers reconciles, so first check that the object recovers without them.
    eventually(&format!("{name} ends as it should"), || {
        is_right(&end::observe(world, demo))
    });
    eventually(&format!("{name} stays quiet"), || {
        stay_quiet(world, demo)?;
        let end = end::observe(world, demo);
        is_right(&end).map(|()| end)
    })
}

/// Succeeds if nothing is written for some time and, while the object exists, during whole
/// reconciles.
fn stay_quiet(world: &World, demo: &Object) -> Result<()> {
    let (began, proxy) = (Instant::now(), world.proxy());
    let before = proxy.writes().len();
    // An object's reconciles never overlap, so when the second begins, the first has ended.
    for _ in 0..if demo.exists() { 2 } else { 0 } {
        let passes = proxy.passes();
        demo.annotate("example.com/nudge", &*passes.to_string());
        eventually("a pass begins", || proxy.passes() > passes);
    }
    eventually("there has been time to write", || {
        began.elapsed() > QUIET || proxy.writes().len() > before
    });
    let written = proxy.writes().split_off(before);
    ensure!(written.is_empty(), "it still writes: {written:?}");
    Ok(())
}
