//! What must be true when the soak is over, and proof that each check can fail.

use runwarden_tests::hcp::Run;
use runwarden_tests::prelude::*;

use crate::common::*;
use crate::stack_common::{Thing, home};

/// How much more memory the last quarter may take than the second, in KiB. The first warms up.
const SLACK: u64 = 2 * 1024;
/// How the name of each namespace that the soak deletes begins.
pub const PASSING: &str = "passing-";

/// What was asked of an object that has since been deleted.
pub struct Life {
    pub kind: &'static str,
    pub name: String,
    pub deletion_policy: &'static str,
    pub applies: usize,
}

impl Life {
    pub fn applied_and_destroyed(kind: &'static str, name: &str) -> Self {
        Self {
            kind,
            name: name.to_owned(),
            deletion_policy: "destroy",
            applies: 1,
        }
    }
}

/// All that is not as these lives should have left it.
pub fn findings(world: &World, lives: &[Life]) -> Vec<String> {
    let mut findings = left_in_the_cluster(world);
    let living = world.hcp.workspaces().into_iter();
    let living = living.map(|workspace| (world.hcp.runs(&workspace.id), workspace, true));
    let erased = world.hcp.erased().into_iter();
    let erased = erased.map(|(workspace, runs)| (runs, workspace, false));
    let all: Vec<_> = living.chain(erased).collect();
    for life in lives {
        let mut note = |what: String| findings.push(format!("{} {what}", life.name));
        if life.kind == "Stack" {
            let log = Thing::named(world, &life.name).log();
            if log != ["create a", "destroy a"] {
                note(format!("had the engine {log:?}"));
            }
            continue;
        }
        let own: Vec<_> = all.iter().filter(|it| it.1.name() == life.name).collect();
        let [(runs, workspace, exists)] = own[..] else {
            note(format!("had {} workspaces", own.len()));
            continue;
        };
        match (life.deletion_policy, exists) {
            ("retain", false) => note("lost its workspace".into()),
            ("retain", true) | ("force", false) => {}
            (_, true) => note("leaked its workspace".into()),
            (_, false) if workspace.resources > 0 => note("leaked its resources".into()),
            (_, false) => {}
        }
        let wanted = (life.applies, usize::from(life.deletion_policy == "destroy"));
        let had = (completed(runs, false), completed(runs, true));
        if had != wanted {
            note(format!("had {had:?} applies and destroys, not {wanted:?}"));
        }
    }
    findings
}

/// What is left of the deleted namespaces: themselves, their state namespaces, and the claims on those.
pub fn left_of_namespaces(world: &World) -> Vec<String> {
    let mut left = Vec::new();
    for kind in ["Namespace", "ConfigMap"] {
        let mut objects = world.platform.list(kind);
        objects.retain(|object| object.name().contains(PASSING));
        left.extend(
            objects
                .iter()
                .map(|it| format!("{kind} {} is left", it.name())),
        );
    }
    left
}

/// The median of each quarter of the samples.
pub fn quarters(samples: &[u64]) -> [u64; 4] {
    assert!(samples.len() >= 4, "too short to measure memory");
    [0, 1, 2, 3].map(|index| {
        let mut quarter =
            samples[samples.len() * index / 4..samples.len() * (index + 1) / 4].to_vec();
        quarter.sort_unstable();
        quarter[quarter.len() / 2]
    })
}

pub fn grows(samples: &[u64]) -> bool {
    let [_, second, _, last] = quarters(samples);
    last > second + SLACK
}

/// A second apply of the same code finds nothing to do, and counts all the same.
pub fn completed(runs: &[Run], destroys: bool) -> usize {
    let done = |run: &&Run| {
        matches!(
            run.status,
            RunStatus::Applied | RunStatus::PlannedAndFinished
        )
    };
    let runs = runs.iter().filter(|run| run.asked.is_destroy == destroys);
    runs.filter(done).count()
}

fn left_in_the_cluster(world: &World) -> Vec<String> {
    let mut left = Vec::new();
    for namespace in [&world.tenant, &home(world)] {
        let kinds =
            "Workspace Stack Run Job Secret ConfigMap Lease Role RoleBinding ServiceAccount";
        for kind in kinds.split(' ') {
            for object in namespace.list(kind) {
                let manager = &object["metadata"]["labels"]["app.kubernetes.io/managed-by"];
                let expires = !object["metadata"]["labels"]["runwarden.io/deleted-from"].is_null();
                let is_a_stacks = !object["metadata"]["labels"]["runwarden.io/stack"].is_null();
                let is_ours = manager == "runwarden" || is_a_stacks;
                if !object.finalizers().is_empty() {
                    left.push(format!("{kind} {} has a finalizer", object.name()));
                } else if is_ours && !expires && object.name() != "runwarden-owner" {
                    left.push(format!("{kind} {} is left", object.name()));
                }
            }
        }
    }
    left
}

#[test]
fn the_audit_finds_a_leak_a_second_apply_and_a_stuck_finalizer() -> Result<()> {
    let world = World::start();
    let demo = ready(&world, automatic("demo", "soft"));
    for turn in 1..=2 {
        request_run(&demo, &turn.to_string());
        eventually("the run has ended", || {
            completed(&world.hcp.runs("demo"), false) == turn
        });
    }
    demo.delete();
    let lives = [Life {
        kind: "Workspace",
        name: "demo".into(),
        deletion_policy: "soft",
        applies: 1,
    }];
    let twice = "demo had (2, 0) applies and destroys, not (1, 0)";

    let found = findings(&world, &lives).join("\n");
    assert_says(&found, "Workspace demo has a finalizer");
    assert_says(&found, "demo leaked its workspace");
    assert_says(&found, twice);

    world.hcp.delete_workspace("demo")?;
    eventually("only what was done is found", || {
        findings(&world, &lives) == ["demo leaked its resources", twice]
    });
    Ok(())
}

#[test]
fn steady_growth_counts_and_warming_up_or_a_spike_does_not() {
    let series = |sample: fn(u64) -> u64| Vec::from_iter((0..200).map(|n| 20_000 + sample(n)));
    assert!(grows(&series(|n| n * 30)));
    assert!(!grows(&series(|n| n.min(50) * 200)));
    assert!(!grows(&series(|n| if n == 190 { 50_000 } else { 0 })));
}
