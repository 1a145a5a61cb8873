//! What a release stored works under today's binary. `./dev record` makes the recordings.

use std::collections::BTreeMap;
use std::fs;

use flate2::read::GzDecoder;
use k8s_openapi::ByteString;
use runwarden_tests::prelude::*;
use runwarden_tests::recording::Stage;
use runwarden_tests::{TOKEN_SECRET, confined};
use sha2::{Digest, Sha256};

use crate::common::{assert_says, ends_safely, request_run, variants};
use crate::stack_common::{run_in, state_of};

variants! {
    from_b7ce974: confined::test(|| everything_goes_on_from("b7ce974"));
}

/// One test for all of it, since a control plane of its own is most of the cost.
fn everything_goes_on_from(release: &str) -> Result<()> {
    let stage = Stage::start()?;
    let stored = stage.restore(release)?;
    let world = &stage.world;

    // The second start reads what the first has written.
    for _ in 0..2 {
        world.operator.restart();
        looks_at_everything(world);
        nothing_has_changed(world, &stored);
    }
    the_commands_read_the_history(world, &stored)?;
    the_waiting_plans_are_applied(world)?;
    the_same_inputs_plan_no_change(world);
    the_kept_copies_destroy_everything(&stage)
}

fn looks_at_everything(world: &World) {
    eventually("every object has had a pass", || {
        let metrics = world.operator.http_get("/metrics");
        let sum = |name: &str| -> f64 {
            let series = metrics.lines().filter(|line| line.starts_with(name));
            series
                .filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok())
                .sum()
        };
        let objects = world.tenant.list("Stack").len() + world.tenant.list("Workspace").len();
        anyhow::ensure!(sum("runwarden_objects{") == objects as f64, "{metrics}");
        Ok(())
    });
    world.settle();
}

fn nothing_has_changed(world: &World, stored: &[Json]) {
    let writes = world.hcp.writes();
    assert!(writes.is_empty(), "HCP was changed: {writes:?}");
    assert!(world.node().pods().is_empty(), "a Job has started");
    let phases = |runs: Vec<&Json>| -> BTreeMap<_, _> {
        let phase = |run: &Json| (run.name().to_owned(), run["status"]["phase"].clone());
        runs.into_iter().map(phase).collect()
    };
    assert_eq!(
        phases(world.tenant.list("Run").iter().collect()),
        phases(stored.iter().filter(|it| it["kind"] == "Run").collect()),
    );

    for before in stored {
        let (kind, name) = (before.text("/kind"), before.name());
        let namespace = world.cluster.namespace(before.text("/metadata/namespace"));
        let now = || namespace.object(kind, name).get();
        if ["Stack", "Workspace"].contains(&kind) {
            let now = now();
            // An equal time of transition shows that it did not change and change back.
            for field in ["status", "reason", "lastTransitionTime"] {
                for condition in ["Ready", "Stalled"] {
                    let (now, before) = (now.condition(condition), before.condition(condition));
                    assert_eq!(now[field], before[field], "{kind} {name}: {now}");
                }
            }
        } else if name.ends_with("-outputs") {
            assert_eq!(now()["data"], before["data"], "{kind} {name}");
        } else if name.starts_with("tfstate-") {
            let stack = before["metadata"]["labels"]["runwarden.io/stack"]
                .as_str()
                .unwrap();
            let packed: ByteString =
                serde_json::from_value(before["data"]["tfstate"].clone()).unwrap();
            let stored = std::io::read_to_string(GzDecoder::new(&packed.0[..])).unwrap();
            assert_eq!(world.runwarden(&["state", "pull", stack]).success(), stored);
            assert!(!namespace.object(kind, name).exists(), "{name} is left");
        }
    }
}

fn the_commands_read_the_history(world: &World, stored: &[Json]) -> Result<()> {
    let says = |args: &[&str], part| assert_says(&world.runwarden(args).success(), part);
    says(&["explain", "--all", "queue"], "only throttling is retried");
    says(&["explain", "queue"], "AccessDenied: not authorized");
    says(&["logs", "queue"], "AccessDenied: not authorized");
    says(&["plan", "function"], "terraform_data.function");
    for name in ["network", "app", "dns"] {
        says(&["explain", "--all", name], "approve");
    }

    let policy = stored.iter().find(|it| it.name() == "patient-retry");
    let file = world.dir().join("patient-retry.json");
    fs::write(&file, serde_json::to_vec(&policy)?)?;
    let replay = [
        "policy",
        "replay",
        "--cluster",
        "--policy",
        file.to_str().unwrap(),
    ];
    says(
        &[&replay[..], &["--object", "queue", "--verbose"]].concat(),
        "only throttling is retried",
    );
    says(&replay, "0 of ");
    Ok(())
}

fn the_waiting_plans_are_applied(world: &World) -> Result<()> {
    let function = world.object("Stack", "function");
    let waiting = run_in(&function, "awaiting-confirmation", "");
    world.runwarden(&["approve", "function", "--yes"]).success();
    world.runwarden(&["approve", "cdn", "--yes"]).success();

    assert_eq!(run_in(&function, "succeeded", ""), waiting);
    function.wait_ready();
    let shipped = Sha256::digest(fs::read(world.node().cloud().join("function.zip"))?);
    let shipped: String = shipped.iter().map(|byte| format!("{byte:02x}")).collect();
    world
        .object("ConfigMap", "function-outputs")
        .wait_text("/data/sha256", &shipped);

    world.object("Workspace", "cdn").wait_ready();
    let statuses: Vec<_> = world.hcp.runs("cdn").iter().map(|run| run.status).collect();
    assert_eq!(statuses, [RunStatus::Applied]);
    Ok(())
}

fn the_same_inputs_plan_no_change(world: &World) {
    // The first run moves an output that repeats a Secret's value to where it belongs.
    for (name, changes) in [("network", "state only"), ("app", "none")] {
        let stack = world.object("Stack", name);
        let last = run_in(&stack, "succeeded", "");
        request_run(&stack, "after the upgrade");
        let run = world
            .object("Run", &run_in(&stack, "succeeded", &last))
            .get();
        assert_eq!(run.text("/status/changes"), changes, "{run}");
        stack.wait_ready();
    }
    let [public, secret] =
        ["ConfigMap", "Secret"].map(|kind| world.object(kind, "network-outputs").get());
    assert!(public["data"]["dsn"].is_null() && secret.secret("dsn").is_some());
}

fn the_kept_copies_destroy_everything(stage: &Stage) -> Result<()> {
    let world = &stage.world;
    let function = world.object("Stack", "function");
    function.patch_spec(json!({"applyMethod": "auto"}));
    function.wait_ready();
    let throttled = Script::default().fail(Phase::Plan, "ThrottlingException: Rate exceeded");
    world.hcp.script("dns", [throttled]);

    // As when all of it is pruned at once.
    world.operator.kill();
    let stacks = ["function", "app", "network"].map(|name| world.object("Stack", name));
    let dns = world.object("Workspace", "dns");
    let secrets = ["cloud", "database", "git", TOKEN_SECRET].map(|it| world.object("Secret", it));
    let others = [dns.clone(), world.object("ConfigMap", "app")];
    stacks
        .iter()
        .chain(&secrets)
        .chain(&others)
        .for_each(Object::delete);
    stage.git.delete_branch("main");
    world.operator.restart();

    ends_safely(world, &dns);
    assert_says(
        &world.operator.log(),
        r#"policy="patient-retry" answer=retry after 1s (throttled)"#,
    );
    stacks.iter().for_each(Object::wait_gone);
    for made in ["function.zip", "app", "network"] {
        assert!(!world.node().cloud().join(made).exists(), "{made} is left");
    }
    assert!(!state_of(world, "network").exists());
    let state: Json = serde_json::from_slice(&fs::read(stage.volume().join("app.tfstate"))?)?;
    assert_eq!(state["resources"], json!([]));
    Ok(())
}
