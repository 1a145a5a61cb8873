//! Metrics, logs and traces.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use runwarden_tests::block_on;
use runwarden_tests::prelude::*;
use runwarden_tests::tools::repo_path;

use crate::common::*;

/// The words of a text that are names of our metrics.
fn metric_names(text: &str) -> BTreeSet<&str> {
    let words = text.split(|c: char| !c.is_ascii_lowercase() && c != '_');
    words
        .filter(|word| word.starts_with("runwarden_"))
        .collect()
}

/// An operator that has run one Workspace, and holds another's deletion for a broken policy.
fn busy_world() -> World {
    let world = World::start();
    world.apply(Policy::answering("fussy", json!({"action": "approve"})).steps(&["delete"]));
    let demo = ready(&world, automatic("secret-name", "retain"));
    request_run(&demo, "1");
    demo.wait_text("/status/run/phase", "succeeded");
    demo.wait_ready();
    let held = provisioned(&world, automatic("held", "destroy").with_policies("fussy"));
    held.delete();
    held.wait_stalled("PolicyFault");
    world
}

#[test]
fn the_dashboard_alerts_and_manual_name_only_metrics_that_are_served() -> Result<()> {
    let world = busy_world();
    let scrape = eventually("the fault is counted", || {
        let fault = r#"runwarden_policy_faults_total{step="delete",mode="enforce"} 1"#;
        Some(world.operator.http_get("/metrics")).filter(|scrape| scrape.contains(fault))
    });
    let samples: String = scrape
        .split_inclusive('\n')
        .filter(|line| !line.starts_with('#'))
        .collect();
    let served = metric_names(&samples);

    for file in [
        "deploy/chart/files/dashboard.json",
        "deploy/chart/files/alerts.yaml",
    ] {
        let text = std::fs::read_to_string(repo_path(file))?;
        let named = metric_names(&text);
        assert!(named.len() >= 6, "{file} names {named:?}");
        assert_eq!(
            named.difference(&served).count(),
            0,
            "{file} names {named:?}, and {served:?} are served"
        );
    }
    let manual = std::fs::read_to_string(repo_path("docs/guides/operate.md"))?;
    let families = served
        .iter()
        .filter(|name| !name.ends_with("_sum") && !name.ends_with("_count"));
    assert_eq!(
        metric_names(&manual),
        families
            .map(|name| name.trim_end_matches("_bucket"))
            .collect()
    );

    for sample in [
        r#"runwarden_objects{kind="Workspace",health="Stalled",reason="PolicyFault"} 1"#,
        r#"runwarden_objects{kind="Workspace",health="Ready",reason="Settled"} 1"#,
        r#"runwarden_decisions_total{kind="Workspace",step="review",action="approve",verdict="allowed"} 1"#,
        r#"runwarden_effects_total{kind="Workspace",effect="start",result="done"} 1"#,
    ] {
        assert_says(&samples, sample);
    }
    for unbounded in ["secret-name", "fussy", world.tenant.name()] {
        assert!(!scrape.contains(unbounded), "{unbounded} is a label");
    }
    eventually("the deletion has an age", || {
        let scrape = world.operator.http_get("/metrics");
        let series = r#"runwarden_oldest_deletion_age_seconds{kind="Workspace"} "#;
        let age = scrape.lines().find_map(|line| line.strip_prefix(series));
        age.is_some_and(|age| age != "0")
    });
    Ok(())
}

#[test]
fn json_logs_name_the_object_and_the_decision() {
    let world = World::builder().flag("--log-format=json").start();
    let demo = ready(&world, automatic("demo", "retain"));
    request_run(&demo, "1");
    demo.wait_text("/status/run/phase", "succeeded");

    let log = world.operator.log();
    let whole_lines = log
        .split_inclusive('\n')
        .filter(|line| line.ends_with('\n'));
    let lines: Vec<serde_json::Value> = whole_lines
        .map(|line| serde_json::from_str(line).expect(line))
        .collect();
    let review = lines
        .iter()
        .find(|line| line["step"] == "review")
        .expect("the review is logged");
    assert_eq!(
        [&review["policy"], &review["span"]["object"]],
        ["standard", "demo"]
    );
}

#[test]
fn a_policy_that_does_not_load_says_why_on_its_config_map() {
    let world = World::start();
    let policy = world.apply(Policy::builtin("typo", "standard").with(json!({"setings": {}})));
    let event = policy.wait_event("PolicyInvalid");
    assert_says(event.text("/message"), "setings");

    let demo = ready(&world, workspace("demo").with_policies("typo"));
    demo.wait_for("warns of the policy", |seen| {
        seen.message("PoliciesUsable").contains("setings")
    });
}

#[test]
fn passes_are_traced_to_an_otlp_collector() -> Result<()> {
    let received = Arc::new(Mutex::new(Vec::new()));
    let sink = received.clone();
    let collect = axum::routing::post(async move |body: Bytes| sink.lock().unwrap().extend(body));
    let address = block_on(async {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr();
        tokio::spawn(
            axum::serve(listener, axum::Router::new().route("/v1/traces", collect)).into_future(),
        );
        address
    })?;
    let world = World::builder()
        .flag(format!("--otlp-endpoint=http://{address}"))
        .start();
    ready(&world, workspace("traced-one"));

    assert_eq!(world.operator.terminate().code(), Some(0));

    let traces = String::from_utf8_lossy(&received.lock().unwrap()).into_owned();
    for word in ["service.name", "pass", "traced-one"] {
        assert_says(&traces, word);
    }
    Ok(())
}

#[test]
fn a_decision_that_a_crash_kept_from_the_record_is_recorded_after_the_restart() {
    let world = World::builder().proxied().start();
    let answer = json!({"action": "hold", "reason": "not today"});
    world.apply(Policy::answering("never", answer).steps(&["start"]));
    let demo = ready(&world, automatic("demo", "retain").with_policies("never"));
    let record = decision_record(&world, &demo);
    let (proxy, write) = (world.proxy(), "k8s-post-configmaps-1");
    proxy.forget_writes();
    proxy.break_write(write, runwarden_tests::proxy::Mishap::LostRequest);
    request_run(&demo, "1");
    demo.wait_stalled("PolicyHold");
    eventually("the record's write is lost", || {
        proxy.writes().iter().any(|it| it == write)
    });
    assert!(!record.exists());

    // The second restart finds nothing missing.
    for _ in 0..2 {
        world.operator.restart();
        world.settle();
        let decisions = record.wait_for("is written", |_| true)["data"].clone();
        assert_eq!(decisions.as_object().unwrap().len(), 1);
        assert_says(&decisions.to_string(), "not today");
    }
}
