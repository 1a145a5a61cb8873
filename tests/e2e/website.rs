//! The main job on real input: git, modules, providers, two Stacks and a compiled policy.

use std::fs;

use runwarden_tests::prelude::*;
use runwarden_tests::tools::read_folder;
use runwarden_tests::website::Website;

use crate::common::{PATIENT_RETRY, assert_says};
use crate::stack_common::{leaves_nothing, run_in, state_of, with_node};

#[test]
fn a_site_is_approved_feeds_a_monitor_that_a_policy_retries_and_both_are_destroyed() -> Result<()> {
    let (world, website) = (with_node(World::builder()), Website::serve());
    let cloud = world.node().cloud();
    let policy = Policy::rust("patient-retry", PATIENT_RETRY).steps(&["retry"]);
    world.apply(policy.settings(json!({"limit": 3, "delay": "1s"})));
    fs::write(
        cloud.join("throttled"),
        "ThrottlingException: Rate exceeded",
    )?;
    for manifest in Json::from_yaml(&website.manifests) {
        world.apply(manifest);
    }
    let [site, monitor] = ["site", "monitor"].map(|name| world.object("Stack", name));

    let apply = run_in(&site, "awaiting-confirmation", "");
    let plan = world.runwarden(&["plan", "site"]).success();
    assert_says(&plan, "module.certificate.tls_self_signed_cert.this");
    assert_says(&plan, r#"local_file.page["about.html"]"#);
    assert!(!cloud.join("site").exists());
    assert_eq!(world.tenant.list("Run").len(), 1, "the monitor waits");

    world.runwarden(&["approve", "site", "--yes"]).success();
    site.wait_ready();
    let served = read_folder(cloud.join("site"));
    assert_eq!(served["index.html"], "<h1>Welcome</h1>\n");
    assert_says(&served["certificate.pem"], "BEGIN CERTIFICATE");

    run_in(&monitor, "succeeded", "");
    monitor.wait_ready();
    let outputs = world.object("ConfigMap", "site-outputs").get();
    let urls: Vec<String> = serde_json::from_str(outputs.text("/data/urls"))?;
    assert_eq!(urls.len(), 2);
    assert_eq!(
        Vec::from_iter(read_folder(cloud.join("monitor")).into_values()),
        urls
    );
    let mut runs = world.tenant.list("Run");
    runs.retain(|run| run["spec"]["stack"] == "monitor");
    runs.sort_by_key(|run| run["status"]["number"].as_u64());
    let phases: Vec<_> = runs.iter().map(|run| run.text("/status/phase")).collect();
    assert_eq!(phases, ["failed", "succeeded"]);
    assert_says(
        &world.operator.log(),
        r#"policy="patient-retry" answer=retry after 1s (throttled)"#,
    );

    site.delete();
    monitor.delete();
    run_in(&site, "awaiting-confirmation", &apply);
    assert!(!monitor.exists() && read_folder(cloud.join("monitor")).is_empty());
    assert_eq!(read_folder(cloud.join("site")), served);
    world.runwarden(&["approve", "site", "--yes"]).success();
    for stack in [monitor, site] {
        leaves_nothing(&world, &stack);
        assert!(!state_of(&world, stack.name()).exists());
    }
    assert!(read_folder(cloud.join("site")).is_empty());
    Ok(())
}
