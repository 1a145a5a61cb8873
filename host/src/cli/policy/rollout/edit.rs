//! The changes that a rollout makes to ConfigMaps.

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};

use crate::policy::manifest::{LAST_APPLIED, MAX_ANNOTATIONS};
use crate::policy::{CANDIDATE, LABEL, ROLLOUT, Rollout, Source, short};

/// Room among the annotations for the operator's report to grow.
const SLACK: usize = 600;

/// Labels and annotations of the tools that put back what they have applied.
const GITOPS: [(&str, &str); 4] = [
    ("meta.helm.sh/release-name", "Helm"),
    ("kustomize.toolkit.fluxcd.io/name", "Flux"),
    ("argocd.argoproj.io/tracking-id", "Argo CD"),
    ("argocd.argoproj.io/instance", "Argo CD"),
];

/// A ConfigMap that holds `contents` as a version of `policy`, and is deleted with it.
///
/// It is named after its contents, so writing it again after an interruption overwrites nothing.
pub fn version_of(policy: &ConfigMap, contents: &Source) -> ConfigMap {
    let name = policy.name_any();
    let start = name.get(..240).unwrap_or(&name).trim_end_matches('.');
    let mut version = ConfigMap {
        metadata: ObjectMeta {
            name: Some(format!("{start}-{}", short(&contents.version()))),
            labels: Some([(LABEL.into(), CANDIDATE.into())].into()),
            owner_references: policy.owner_ref(&()).map(|owner| vec![owner]),
            ..ObjectMeta::default()
        },
        ..ConfigMap::default()
    };
    set_contents(&mut version, contents);
    version
}

/// `policy` with this rollout, and with other contents if there are any. One write stores both.
pub fn changed(policy: &ConfigMap, rollout: Option<&Rollout>, to: Option<&Source>) -> ConfigMap {
    let mut policy = policy.clone();
    match rollout {
        Some(rollout) => (policy.annotations_mut()).insert(ROLLOUT.into(), rollout.to_annotation()),
        None => policy.annotations_mut().remove(ROLLOUT),
    };
    if let Some(contents) = to {
        set_contents(&mut policy, contents);
        update_last_applied(&mut policy);
    }
    let annotations = policy.annotations_mut();
    let size: usize = annotations.iter().map(|(k, v)| k.len() + v.len()).sum();
    if size + SLACK > MAX_ANNOTATIONS.bytes() {
        annotations.remove(LAST_APPLIED);
    }
    policy
}

/// The tool that applied this ConfigMap, if it is one that would undo a command's change.
pub fn manager(policy: &ConfigMap) -> Option<&'static str> {
    let has =
        |key: &str| policy.labels().contains_key(key) || policy.annotations().contains_key(key);
    let found = GITOPS.iter().find(|(key, _)| has(key));
    found.map(|(_, tool)| *tool)
}

fn set_contents(config_map: &mut ConfigMap, contents: &Source) {
    let binary = contents.binary_data.clone().into_iter();
    config_map.data = Some(contents.data.clone());
    config_map.binary_data = Some(binary.map(|(k, v)| (k, ByteString(v))).collect());
}

/// `kubectl apply` removes only the keys that it last applied. Without this, the next one would
/// leave the promoted version's files beside its own.
fn update_last_applied(policy: &mut ConfigMap) {
    let stored = policy.annotations().get(LAST_APPLIED);
    if let Some(Ok(Value::Object(mut applied))) = stored.map(|it| serde_json::from_str(it)) {
        applied.insert("data".into(), json!(policy.data));
        applied.insert("binaryData".into(), json!(policy.binary_data));
        let applied = Value::Object(applied).to_string();
        policy
            .annotations_mut()
            .insert(LAST_APPLIED.into(), applied);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::size::Size;

    fn applied() -> ConfigMap {
        let mut manifest =
            json!({"metadata": {"name": "p", "uid": "u"}, "data": {"old.rego": "a"}});
        manifest["metadata"]["annotations"] = json!({LAST_APPLIED: manifest.to_string()});
        serde_json::from_value(manifest).unwrap()
    }

    fn module(size: Size) -> Source {
        Source {
            name: "p".into(),
            binary_data: [("any.key".into(), vec![7; size.bytes()])].into(),
            ..Source::default()
        }
    }

    #[test]
    fn a_promotion_replaces_every_key_and_what_kubectl_remembers_of_them() {
        let new = module(Size::kib(1));
        let promoted = changed(&applied(), None, Some(&new));
        assert_eq!(Source::from(&promoted), new);
        let remembered = &promoted.annotations()[LAST_APPLIED];
        assert!(remembered.contains("any.key") && !remembered.contains("old.rego"));
    }

    #[test]
    fn a_version_too_large_for_kubectl_to_remember_is_still_promoted() {
        let new = module(Size::kib(1000));
        let promoted = changed(&applied(), Some(&Rollout::default()), Some(&new));
        assert_eq!(Source::from(&promoted), new);
        assert_eq!(Vec::from_iter(promoted.annotations().keys()), [ROLLOUT]);
    }

    #[test]
    fn a_version_has_the_same_contents_under_a_name_that_fits() {
        let (mut policy, contents) = (applied(), module(Size::kib(1)));
        policy.metadata.name = Some("a".repeat(253));
        let version = version_of(&policy, &contents);
        assert_eq!(version.name_any().len(), 253);
        assert_eq!(Source::from(&version).version(), contents.version());
    }
}
