//! The Helm chart, from which every operator under test gets its account, rights and arguments.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::cluster::Json;
use crate::tools::{repo_path, run, tool};

/// The name of the release, and so of its service account, Deployment and Lease.
pub const RELEASE: &str = "runwarden";

/// `helm VERB runwarden deploy/chart` for a release in `namespace`, to add to.
pub fn helm(verb: &str, namespace: &str) -> Command {
    helm_on(&folder(), verb, namespace)
}

pub(crate) fn folder() -> PathBuf {
    repo_path("deploy/chart")
}

fn helm_on(chart: &Path, verb: &str, namespace: &str) -> Command {
    let mut helm = tool("helm");
    helm.args([verb, RELEASE]);
    if verb != "uninstall" {
        helm.arg(chart);
    }
    helm.args(["--namespace", namespace]);
    helm
}

/// The chart's manifests, with each of `values` passed to `--set`.
#[track_caller]
pub fn render(namespace: &str, values: &[&str]) -> Vec<Json> {
    render_from(&folder(), namespace, values)
}

/// [`render`], for the chart in any folder.
#[track_caller]
pub(crate) fn render_from(chart: &Path, namespace: &str, values: &[&str]) -> Vec<Json> {
    let values = values.iter().flat_map(|value| ["--set", value]);
    Json::from_yaml(&run(helm_on(chart, "template", namespace).args(values)).success())
}

/// The flags that a Deployment gives its subcommand, such as `runwarden operator`.
pub fn operator_flags(deployment: &Json) -> Vec<String> {
    let args = deployment.items("/spec/template/spec/containers/0/args");
    args.iter()
        .skip(1)
        .map(|arg| arg.text("").to_owned())
        .collect()
}
