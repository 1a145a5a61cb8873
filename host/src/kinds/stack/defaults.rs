//! What an administrator gives every Job. A default is an input where a Stack's own value would be.

use std::collections::BTreeMap;

use reqwest::Certificate;
use serde_json::{Map, Value};

use super::quantity;
use crate::api::stack::{PodOverrides, validate_pod};
use crate::files;
use crate::runner::environment::{self, PROXY_VARIABLES, in_both_cases};

/// The defaults of every Job. A Stack's own `pod` and `env` override them.
#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "job-defaults")]
pub struct Defaults {
    /// Defaults for each Stack's `pod`, as JSON
    #[arg(long = "job-pod", value_name = "JSON", default_value = "{}", hide_default_value = true, value_parser = pod)]
    pub pod: PodOverrides,

    /// A variable for every engine; repeat it for more. Engines also get the operator's proxy variables
    #[arg(long = "job-env", value_name = "NAME=VALUE", value_parser = variable)]
    env: Vec<(String, String)>,

    /// Certificate authorities, as PEM, that Jobs trust beside those of their image
    #[arg(long = "job-ca-file", value_name = "FILE", value_parser = authorities)]
    authorities: Option<String>,

    /// Copy this pull Secret from the operator's namespace to each Job's, where tenants can read it
    #[arg(long = "copy-pull-secret", value_name = "NAME")]
    pub copied_pull_secrets: Vec<String>,

    /// Give Jobs the operator's proxy even if its URL holds a password, which tenants can then read
    #[arg(long)]
    share_proxy_password: bool,
}

impl Defaults {
    /// A Stack's `pod`, completed with the defaults. `resources` stay the Stack's own, because
    /// their defaults depend on the namespace.
    pub fn complete(&self, own: &PodOverrides) -> PodOverrides {
        let (default, mut pod) = (self.pod.clone(), own.clone());
        pod.labels = default.labels.into_iter().chain(pod.labels).collect();
        pod.annotations = (default.annotations.into_iter().chain(pod.annotations)).collect();
        if pod.node_selector.is_empty() {
            pod.node_selector = default.node_selector;
        }
        pod.affinity = pod.affinity.or(default.affinity);
        pod.priority_class_name = pod.priority_class_name.or(default.priority_class_name);
        pod.runtime_class_name = pod.runtime_class_name.or(default.runtime_class_name);
        pod.run_as_user = pod.run_as_user.or(default.run_as_user);
        pod.termination_grace_period_seconds =
            (pod.termination_grace_period_seconds).or(default.termination_grace_period_seconds);
        add(&mut pod.tolerations, default.tolerations, Value::eq);
        let (secrets, mounts) = (default.image_pull_secrets, default.volume_mounts);
        add(&mut pod.image_pull_secrets, secrets, PartialEq::eq);
        let same = |key| move |one: &Value, other: &Value| one[key] == other[key];
        add(&mut pod.volumes, default.volumes, same("name"));
        add(&mut pod.volume_mounts, mounts, same("mountPath"));
        pod
    }

    /// What a runner adds to its engine's environment.
    pub fn environment(&self) -> environment::Defaults {
        let mut env = self.shared_proxy(std::env::var);
        env.extend(in_both_cases(self.env.iter().cloned().collect()));
        let authorities = self.authorities.clone();
        environment::Defaults { env, authorities }
    }

    /// The variables that can change what a plan does, which a proxy cannot.
    pub fn inputs(&self) -> impl Iterator<Item = &(String, String)> {
        let is_proxy = |name: &str| PROXY_VARIABLES.contains(&&*name.to_uppercase());
        self.env.iter().filter(move |(name, _)| !is_proxy(name))
    }

    /// Logs each proxy variable of the operator that Jobs do not get.
    pub fn warn(&self) {
        let given = self.environment().env;
        for name in proxy(std::env::var).keys() {
            if !given.contains_key(name) && PROXY_VARIABLES.contains(&name.as_str()) {
                tracing::warn!(
                    "Jobs do not get {name}, because tenants could read its password: set --share-proxy-password, or give Jobs another proxy with --job-env"
                );
            }
        }
    }

    fn shared_proxy<E>(
        &self,
        lookup: impl Fn(String) -> Result<String, E>,
    ) -> BTreeMap<String, String> {
        let mut proxy = proxy(lookup);
        proxy.retain(|_, url| self.share_proxy_password || !url.contains('@'));
        proxy
    }
}

/// The operator's own proxy variables.
fn proxy<E>(lookup: impl Fn(String) -> Result<String, E>) -> BTreeMap<String, String> {
    let names = (PROXY_VARIABLES.iter()).flat_map(|name| [name.to_string(), name.to_lowercase()]);
    let found = names.filter_map(|name| Some((name.clone(), lookup(name).ok()?)));
    in_both_cases(found.collect())
}

/// Adds each default that the list has no equivalent of.
fn add<T>(list: &mut Vec<T>, defaults: Vec<T>, is_same: impl Fn(&T, &T) -> bool) {
    for default in defaults {
        if !list.iter().any(|it| is_same(it, &default)) {
            list.push(default);
        }
    }
}

fn pod(json: &str) -> Result<PodOverrides, String> {
    let unreadable = |error: serde_json::Error| error.to_string();
    let given: Map<String, Value> = serde_json::from_str(json).map_err(unreadable)?;
    let schema = schemars::schema_for!(PodOverrides);
    let is_known = |key: &&String| schema.as_value()["properties"].get(key).is_some();
    if let Some(key) = given.keys().find(|key| !is_known(key)) {
        return Err(format!("pod has no field {key}"));
    }
    let pod: PodOverrides = serde_json::from_value(given.into()).map_err(unreadable)?;
    validate_pod(&pod)?;
    let resources = pod.requirements().map_err(unreadable)?;
    let mut amounts = resources.requests.iter().chain(&resources.limits).flatten();
    match amounts.find(|(_, amount)| quantity::parse(&amount.0, 1.0).is_none()) {
        Some((name, amount)) => Err(format!(
            "pod.resources gives {name} as {}, which is not a quantity such as 500m or 2Gi",
            amount.0
        )),
        None => Ok(pod),
    }
}

fn variable(text: &str) -> Result<(String, String), String> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
    let (name, value) = pair.ok_or("write it as NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

fn authorities(path: &str) -> Result<String, String> {
    let pem = files::read(path, files::MAX_PEM);
    let pem = pem.map_err(|error| format!("{:#}", anyhow::Error::from(error)))?;
    let pem = files::text(&pem).unwrap_or_else(|lossy| lossy).to_string();
    if pem.contains("PRIVATE KEY") {
        return Err("it holds a private key, which tenants could read: remove that".into());
    }
    match Certificate::from_pem_bundle(pem.as_bytes()) {
        Ok(found) if !found.is_empty() => Ok(pem),
        _ => Err("it holds no certificate in PEM format".into()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_stacks_pod_overrides_single_values_and_adds_to_lists() {
        let parse = |json: Value| pod(&json.to_string()).unwrap();
        let defaults = Defaults {
            pod: parse(json!({
                "labels": {"a": "default", "b": "default"},
                "nodeSelector": {"pool": "jobs"},
                "priorityClassName": "low",
                "imagePullSecrets": [{"name": "shared"}, {"name": "both"}],
                "volumes": [{"name": "v", "emptyDir": {}}],
            })),
            ..Defaults::default()
        };
        let own = json!({
            "labels": {"a": "own"},
            "nodeSelector": {"size": "large"},
            "imagePullSecrets": [{"name": "both"}],
            "volumes": [{"name": "v", "secret": {"secretName": "own"}}],
        });

        assert_eq!(
            json!(defaults.complete(&parse(own.clone()))),
            json!({
                "labels": {"a": "own", "b": "default"},
                "nodeSelector": {"size": "large"},
                "priorityClassName": "low",
                "imagePullSecrets": [{"name": "both"}, {"name": "shared"}],
                "volumes": own["volumes"],
            })
        );
    }

    #[test]
    fn a_proxys_password_reaches_jobs_only_when_it_is_shared() {
        let lookup = |name: String| match name.as_str() {
            "https_proxy" => Ok("http://user:password@proxy.test".to_owned()),
            "HTTP_PROXY" => Ok("http://proxy.test".to_owned()),
            _ => Err(()),
        };
        let mut defaults = Defaults::default();
        let names = Vec::from_iter(defaults.shared_proxy(lookup).into_keys());
        assert_eq!(names, ["HTTP_PROXY", "http_proxy"]);

        defaults.share_proxy_password = true;
        assert_eq!(defaults.shared_proxy(lookup).len(), 4);
    }

    #[test]
    fn mistakes_are_refused_by_name() {
        for (refusal, says) in [
            (pod(r#"{"nodeSelecter": {}}"#).err(), "nodeSelecter"),
            (pod(r#"{"resources": {"limit": {}}}"#).err(), "limit"),
            (
                pod(r#"{"resources": {"limits": {"memory": "2GB"}}}"#).err(),
                "2GB",
            ),
            (variable("AWS_REGION").err(), "NAME=VALUE"),
            (authorities("Cargo.toml").err(), "no certificate"),
        ] {
            assert!(refusal.unwrap().contains(says), "{says}");
        }
    }
}
