//! One tenant's modules cannot use up the operator's memory.

use runwarden_tests::prelude::*;

use crate::common::*;

#[test]
fn a_hundred_large_modules_cost_next_to_nothing_until_they_are_named() {
    let world = World::start();
    let demo = provisioned(&world, automatic("demo", "destroy"));
    let operator = world.operator.process();
    let before = operator.memory() + operator.memory_files();

    for number in 0..100 {
        world.apply(Policy::large(&format!("large-{number:02}")));
    }
    eventually("the operator has dealt with them all", || {
        let log = world.operator.log();
        log.lines().filter(|line| line.contains("large-")).count() >= 100
    });

    let added = (operator.peak_memory() + operator.memory_files()).saturating_sub(before);
    assert!(added < 100 << 20, "they add {} MiB", added >> 20);

    let many: Vec<_> = (0..20).map(|number| format!("large-{number:02}")).collect();
    demo.annotate("runwarden.io/policies", &*many.join(","));
    demo.delete();
    demo.wait_for("is over its namespace's budget", |seen| {
        (seen.message("Stalled")).contains("--policy-namespace-budget")
    });
    assert_intact(&world, &demo);

    demo.annotate("runwarden.io/policies", "large-19");
    ends_safely(&world, &demo);
}
