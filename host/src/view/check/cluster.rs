//! Checks the version of Kubernetes and the CRDs, and looks for HashiCorp's operator.

use std::collections::BTreeSet;

use anyhow::Context;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::finding::Section::Cluster;
use super::finding::{Finding, Verdict};
use crate::cluster::explain;
use crate::hcp::upstream;
use crate::view::Object;
use crate::view::text::count;

/// The first release with ValidatingAdmissionPolicy, which the chart uses.
const OLDEST_MINOR: u32 = 30;
const HASHICORP_GROUP: &str = "app.terraform.io";

/// Fails only if the cluster cannot be reached.
pub async fn findings(client: &Client, objects: &[Object]) -> anyhow::Result<Vec<Finding>> {
    let version = (client.apiserver_version().await).context("cannot reach the cluster")?;
    let mut findings = vec![kubernetes(&version.minor, &version.git_version)];
    let api = Api::<CustomResourceDefinition>::all(client.clone());
    for (argument, ours) in crate::kinds::crds(&[]) {
        let (name, kind) = (ours.name_any(), &ours.spec.names.kind);
        let users = objects.iter().filter(|it| it.kind.name() == kind).count();
        let (verdict, message) = match api.get_opt(&name).await {
            Ok(installed) => crd(argument, &ours, installed.as_ref(), users),
            Err(error) => (
                Verdict::Skip,
                format!("Cannot read it: {}.", explain(&error)),
            ),
        };
        findings.push(Cluster.finds(format!("CRD {name}"), verdict, message));
    }
    let (verdict, message) = match upstream::trace(client).await {
        Ok(None) => (Verdict::Pass, "There is no sign of it.".to_owned()),
        Ok(Some(sign)) => (
            Verdict::Warn,
            format!(
                "It may be running, because {sign}. Two operators must never serve one object, so Runwarden serves only Workspaces and Stacks until you name the other kinds."
            ),
        ),
        Err(error) => (
            Verdict::Skip,
            format!("Cannot look for it: {}.", explain(&error)),
        ),
    };
    findings.push(Cluster.finds("HashiCorp's operator", verdict, message));
    Ok(findings)
}

/// Some providers write the minor version as `30+`.
fn kubernetes(minor: &str, version: &str) -> Finding {
    let (verdict, advice) = match minor.trim_end_matches('+').parse::<u32>() {
        Ok(OLDEST_MINOR..) => (Verdict::Pass, String::new()),
        Ok(_) => (
            Verdict::Fail,
            format!(" Upgrade to 1.{OLDEST_MINOR} or later."),
        ),
        Err(_) => (
            Verdict::Skip,
            format!(" It must be 1.{OLDEST_MINOR} or later."),
        ),
    };
    Cluster.finds("Kubernetes", verdict, format!("It is {version}.{advice}"))
}

/// `argument` is what makes `runwarden crds` print it.
fn crd(
    argument: &str,
    ours: &CustomResourceDefinition,
    installed: Option<&CustomResourceDefinition>,
    objects: usize,
) -> (Verdict, String) {
    let Some(installed) = installed else {
        return (
            Verdict::Pass,
            "It is not installed, so the kind is not served.".to_owned(),
        );
    };
    let command =
        format!("runwarden crds {argument} | kubectl apply --server-side --force-conflicts -f -");
    if installed.metadata.deletion_timestamp.is_some() {
        let message =
            "It is being deleted, with all its objects. Runwarden destroys nothing meanwhile.";
        return (Verdict::Fail, message.to_owned());
    }
    if installed.spec.group == HASHICORP_GROUP && !upstream::is_ours(installed) {
        let objects = count(objects, "object");
        return (
            Verdict::Warn,
            format!(
                "It is HashiCorp's, and has {objects} here. Never delete it. To take the kind over, replace it: {command}"
            ),
        );
    }
    match fields(ours).difference(&fields(installed)).next() {
        None => (
            Verdict::Pass,
            "It has every field of this release.".to_owned(),
        ),
        Some(field) => (
            Verdict::Fail,
            format!(
                "It is older than this release, and lacks {field}. Upgrade the chart, or run: {command}"
            ),
        ),
    }
}

/// The path of each field that the CRD's objects can store.
fn fields(crd: &CustomResourceDefinition) -> BTreeSet<String> {
    fn walk(schema: &Value, path: &str, found: &mut BTreeSet<String>) {
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let path = format!("{path}.{name}");
            walk(field, &path, found);
            walk(&field["items"], &path, found);
            found.insert(path);
        }
    }
    let mut found = BTreeSet::new();
    for version in &crd.spec.versions {
        walk(&json!(version.schema)["openAPIV3Schema"], "", &mut found);
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_old_cluster_fails_however_its_version_is_written() {
        let verdicts = ["29+", "30+", "34", ""].map(|it| kubernetes(it, "v1").verdict);
        assert_eq!(
            verdicts,
            [Verdict::Fail, Verdict::Pass, Verdict::Pass, Verdict::Skip]
        );
    }

    #[test]
    fn a_crd_is_told_from_an_older_one_and_from_hashicorps() {
        let ours = crate::api::module::crd();
        let without = |field| {
            let mut crd = json!(ours);
            let status = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties";
            crd.pointer_mut(status)
                .unwrap()
                .as_object_mut()
                .unwrap()
                .remove(field);
            serde_json::from_value(crd).unwrap()
        };

        assert_eq!(crd("module", &ours, Some(&ours), 1).0, Verdict::Pass);
        let (verdict, message) = crd("module", &ours, Some(&without("workspaceName")), 1);
        assert!(verdict == Verdict::Fail && message.contains("lacks .status.workspaceName"));
        let (verdict, message) = crd("module", &ours, Some(&without("kept")), 2);
        assert!(verdict == Verdict::Warn && message.contains("runwarden crds module |"));
    }
}
