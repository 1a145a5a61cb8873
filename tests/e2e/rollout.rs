//! A second version of a policy goes from shadow to canary to everywhere, and back.

use std::collections::BTreeSet;

use runwarden_tests::prelude::*;
use runwarden_tests::tools::{Output, run, run_with_input};

use crate::common::*;

variants! {
    a_tenants_policy_is_rolled_out_and_back_without_a_gap: rolls_out(false);
    a_platform_policy_is_rolled_out_and_back_without_a_gap: rolls_out(true);
}

/// Both objects have a plan under review throughout, so each change of answer is recorded.
fn rolls_out(is_platform: bool) -> Result<()> {
    let world = World::start();
    let home = if is_platform {
        &world.platform
    } else {
        &world.tenant
    };
    let version = |answer| {
        let here = json!({"matchLabels": {"kubernetes.io/metadata.name": world.tenant.name()}});
        let policy = Policy::answering("gate", answer).steps(&["review"]);
        Json::from(policy.with(json!({"namespaceSelector": is_platform.then_some(here)})))
    };
    let gate = home.apply(version(
        json!({"action": "wait", "after": "1s", "reason": "old"}),
    ));
    let new = version(json!({"action": "hold", "reason": "new"}));
    let objects = ["a", "b"].map(|name| {
        let named = if is_platform { "" } else { "gate" };
        let manifest = automatic(name, "retain").with_label("ring", name);
        ready(&world, manifest.with_policies(named))
    });
    let command = |line: &str| {
        let mut command = world.runwarden_command();
        command.arg("policy").args(line.split(' '));
        command.args(["-n", home.name()]);
        command
    };
    let policy = |line: &str| -> Output { run(&mut command(line)) };
    let status = || Json(serde_json::from_str(&policy("status gate -o json").success()).unwrap());
    let reviews = |object: &Object| {
        let all = decisions(&world, object).into_iter();
        Vec::from_iter(all.filter(|it| it.text("/input/step") == "review"))
    };
    let assert_stage = |stage: &str, votes: usize, reasons: [&str; 2]| {
        for (object, reason) in objects.iter().zip(reasons) {
            eventually(
                &format!("{reason} counts for {object} at {stage:?}"),
                || {
                    reviews(object).pop().is_some_and(|last| {
                        last.text("/answer/reason") == reason && last.items("/votes").len() == votes
                    })
                },
            );
        }
        let shown = status();
        assert_eq!(
            [shown.text("/state"), shown.text("/rollout/stage")],
            ["Loaded", stage]
        );
        assert!(
            stage.is_empty() || shown["rollout"]["confirmed"] == true,
            "{shown}"
        );
        assert_says(&policy("status").success(), stage);
        shown
    };
    eventually("it has loaded", || {
        policy("status").stdout.contains("Loaded")
    });
    objects.iter().for_each(|object| request_run(object, "1"));
    let old = assert_stage("", 1, ["old", "old"])
        .text("/version")
        .to_owned();
    let annotations = || {
        objects
            .each_ref()
            .map(|it| it.get()["metadata"]["annotations"].clone())
    };
    let before = annotations();

    let broken = Json::from(Policy::wasm("gate", b"not wasm".to_vec()))
        .0
        .to_string();
    let refused = run_with_input(&mut command("shadow gate -f -"), &broken);
    assert_says(&exits(1, refused), "nothing was changed");
    assert_says(&exits(2, policy("promote gate")), "has no candidate");

    run_with_input(&mut command("shadow gate -f -"), &new.0.to_string()).success();
    let shown = assert_stage("shadow", 2, ["old", "old"]);
    assert_eq!(shown.items("/rollout/answers/disagreements").len(), 2);
    let new = shown.text("/rollout/version").to_owned();

    policy("canary gate -l ring=a").success();
    let shown = assert_stage("canary", 2, ["new", "old"]);
    let canary = format!("{}/workspace/a", world.tenant.name());
    assert_eq!(shown["rollout"]["objects"], json!([canary]));
    let story = world.runwarden(&["explain", "a"]).success();
    assert_says(&story, &format!("> gate@{new} (candidate)  hold: new"));
    policy("status gate").success();
    world.operator.restart();

    for _ in 0..2 {
        policy("promote gate").success();
        assert_eq!(
            assert_stage("promoted", 1, ["new", "new"]).text("/version"),
            new
        );
    }
    world.operator.restart();
    for _ in 0..2 {
        policy("rollback gate").success();
        assert_eq!(assert_stage("", 1, ["old", "old"]).text("/version"), old);
    }

    for decision in objects.iter().flat_map(reviews) {
        let votes = decision.items("/votes");
        let counted = Vec::from_iter(votes.iter().filter(|vote| vote["shadow"] != true));
        let answer = (counted[0].text("/version"), decision.text("/answer/reason"));
        assert!(
            [(&*old, "old"), (&*new, "new")].contains(&answer),
            "{decision}"
        );
        assert_eq!((counted.len(), decision.text("/policy")), (1, "gate"));
    }
    assert_eq!(annotations(), before);
    assert!(
        objects
            .iter()
            .all(|it| it.get().condition("PoliciesUsable").is_null())
    );
    let left = home.list("ConfigMap");
    let left = BTreeSet::from_iter(
        left.iter()
            .map(Json::name)
            .filter(|it| it.starts_with("gate")),
    );
    assert_eq!(left, [gate.name(), &format!("gate-{new}")].into());
    Ok(())
}
