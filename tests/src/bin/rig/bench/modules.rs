//! Large policy modules that no object names.

use runwarden_tests::eventually;
use runwarden_tests::prelude::*;

use super::Trial;
use super::report::Figures;
use super::workspaces::megabytes;

pub fn run(trial: Trial, size: usize) -> Result<Figures> {
    let (world, size) = (
        World::builder().all_namespaces().start(),
        trial.scaled(size),
    );
    world.operator.http_get("/readyz");
    let operator = world.operator.process();
    let before = operator.memory() + operator.memory_files();
    trial.line_up()?;

    let wait_seen = |times: usize| {
        eventually("the operator has dealt with every module", || {
            let log = world.operator.log();
            log.lines().filter(|line| line.contains("large-")).count() >= times * size
        });
        let operator = world.operator.process();
        operator.peak_memory() + operator.memory_files()
    };
    for number in 0..size {
        world
            .tenant
            .try_apply(Policy::large(&format!("large-{number}")))?;
    }
    let watched = wait_seen(1);
    world.operator.restart();
    let listed = wait_seen(2);
    Ok(Figures {
        objects: size,
        added_megabytes: megabytes(watched.max(listed).saturating_sub(before)),
        ..Figures::default()
    })
}
