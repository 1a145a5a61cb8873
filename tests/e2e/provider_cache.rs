//! The provider cache in the chart and in real Jobs. `host/tests/engines` has its failures.

use axum::http::Method;
use runwarden_tests::chart::{operator_flags, render};
use runwarden_tests::confined;
use runwarden_tests::prelude::*;
use runwarden_tests::provider_cache::ProviderCache;
use runwarden_tests::registry::{Registry, TOKEN};

use crate::common::assert_says;
use crate::stack_common::*;

/// A Stack with a provider from this namespace of the registry.
fn using(world: &World, registry: &Registry, namespace: &str) -> Result<Json> {
    std::fs::copy(
        &registry.https.certificate,
        world.node().cloud().join("ca.pem"),
    )?;
    let source = format!("{}/{namespace}/random", registry.https.host);
    let code = format!(
        "terraform {{\n required_providers {{\n random = {{ source = {source:?} }}\n }}\n}}\n\
             resource \"random_id\" \"x\" {{ byte_length = 4 }}"
    );
    // The node's images would use nothing but their mirror.
    let own = "provider_installation {\n direct {}\n}";
    Ok(stack("demo")
        .with_spec(inline(&[("main.tf", &code), ("own.tfrc", own)]))
        .with_spec(json!({"env": [
            {"name": "SSL_CERT_FILE", "value": "/cloud/ca.pem"},
            {"name": "TF_CLI_CONFIG_FILE", "value": "own.tfrc"},
        ]})))
}

#[test]
fn stacks_of_both_engines_in_two_namespaces_share_one_download() -> Result<()> {
    confined::test(|| {
        let registry = Registry::start();
        let cache = ProviderCache::start(&registry);
        let flag = format!("--provider-cache={}", cache.url);
        let world = with_node(World::builder().all_namespaces().flag(flag));
        let manifest = using(&world, &registry, "acme")?;

        let first = world.apply(manifest.clone());
        let other = world.cluster.create_namespace("team-b");
        let second = other.apply(manifest.with_spec(json!({"engine": "terraform"})));

        let [run, _] = [&first, &second].map(|stack| applied(stack, ""));
        assert_eq!(registry.take_downloads(), 1);
        let host = &registry.https.host;
        let supplied = format!("The provider cache supplied {host}/acme/random 3.9.0.");
        assert_says(&report(&world, &run, "plan", "log"), &supplied);
        Ok(())
    })
}

#[test]
fn a_private_registry_gets_the_token_of_its_module_credentials() -> Result<()> {
    confined::test(|| {
        let (registry, world) = (Registry::start(), with_node(World::builder()));
        world.apply(secret("registry", &[("token", TOKEN)]));
        let demo = world.apply(using(&world, &registry, "private")?);
        let refused = run_in(&demo, "failed", "");

        let token = json!({"secretKeyRef": {"name": "registry", "key": "token"}});
        let credentials = json!([{"host": registry.https.host, "token": token}]);
        demo.patch_spec(json!({"moduleCredentials": credentials}));

        applied(&demo, &refused);
        assert!(registry.take_downloads() > 0);
        Ok(())
    })
}

#[test]
fn one_value_adds_a_restricted_cache_without_rights_and_points_the_operator_at_it() -> Result<()> {
    let world = with_node(World::builder().stopped());
    let namespace = world.tenant.name();
    let without = render(namespace, &[]);
    let mut added = render(namespace, &["providerCache.enabled=true"]);
    added.retain(|manifest| !without.iter().any(|other| other.0 == manifest.0));
    let find = |kind: &str, name: &str| {
        let found = added
            .iter()
            .find(|it| it["kind"] == kind && it.name() == name);
        found.unwrap().clone()
    };

    assert_eq!(added.len(), 3);
    let flag = format!("--provider-cache=http://runwarden-provider-cache.{namespace}.svc:8080");
    assert!(operator_flags(&find("Deployment", "runwarden")).contains(&flag));
    let service = find("Service", "runwarden-provider-cache");
    let deployment = find("Deployment", "runwarden-provider-cache");
    let pod = Json::from(deployment["spec"]["template"].clone());
    assert_eq!(service["spec"]["selector"], pod["metadata"]["labels"]);
    assert_eq!(pod["spec"]["automountServiceAccountToken"], false);
    assert_eq!(pod.text("/spec/volumes/0/emptyDir/sizeLimit"), "4160Mi");

    let pod = pod.with(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}}));
    for (manifest, group, plural) in [
        (service, "api", "services"),
        (deployment, "apis/apps", "deployments"),
        (pod, "api", "pods"),
    ] {
        let path = format!("/{group}/v1/namespaces/{namespace}/{plural}");
        let path = format!("{path}?dryRun=All&fieldValidation=Strict");
        world
            .cluster
            .request(Method::POST, &path, Some(&manifest))?;
    }
    Ok(())
}
