//! Reports reach policies: from a Stack's tools, and from HCP's cost estimate.

use runwarden_tests::prelude::*;

use crate::common::*;
use crate::stack_common::*;

fn cost_limit(world: &World) {
    let limit = Policy::builtin("budget", "cost-limit").settings(json!({"monthlyIncrease": 100}));
    world.apply(limit);
}

#[test]
fn a_stack_is_applied_only_once_its_tool_gives_an_estimate_within_the_limit() {
    let world = with_node(World::builder());
    cost_limit(&world);
    let code = r#"resource "terraform_data" "a" { input = "size-500" }"#;
    let demo = world.apply(
        stack("demo")
            .with_spec(inline(&[("main.tf", code)]))
            .with_policies("budget"),
    );
    let holds = |why: &str| demo.wait_for(why, |it| it.message("Stalled").contains(why));
    holds("the report cost is missing; add it to the Stack's spec.reports");

    let estimate = r#"n=$(grep -o 'size-[0-9]*' "$PLAN_JSON" | head -n 1 | cut -d- -f2)
        echo "{\"diffTotalMonthlyCost\": \"$n\", \"totalMonthlyCost\": \"$n\"}""#;
    demo.patch_spec(json!({"reports": [{"name": "cost", "command": ["sh", "-c", estimate]}]}));
    holds("the monthly cost rises by 500.00 USD");

    demo.patch_spec(inline(&[("main.tf", &code.replace("500", "50"))]));
    demo.wait_for("is applied", |it| it["status"]["resources"] == 1);
}

#[test]
fn a_workspace_is_held_unless_hcp_estimates_a_cost_within_the_limit() {
    let world = World::start();
    cost_limit(&world);
    let demo = ready(&world, automatic("demo", "retain").with_policies("budget"));
    let refused = [
        (Script::default(), "turns on cost estimation"),
        (
            Script::default().cost(Err("no prices")),
            "status is errored",
        ),
        (Script::default().cost(Ok((20.0, 120.5))), "rises by 100.50"),
    ];
    for (script, why) in refused {
        world.hcp.script("demo", [script]);
        request_run(&demo, why.replace(' ', "-").as_str());
        let held = demo.wait_for(why, |it| it.message("Stalled").contains(why));
        demo.annotate("runwarden.io/discard", held.text("/status/run/id"));
        demo.wait_text("/status/run/phase", "discarded");
    }

    let cheap = Script::default().cost(Ok((20.0, 120.0)));
    world.hcp.script("demo", [cheap]);
    request_run(&demo, "cheap");
    nth_run(&world, &demo, 4, RunStatus::Applied);
}
