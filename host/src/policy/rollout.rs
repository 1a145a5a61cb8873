//! A rollout: the annotation with which a policy names a second version of itself.
//!
//! The policy's own ConfigMap names the candidate, and never the other way round. Permission to
//! create a ConfigMap is therefore not enough to answer in a policy's name.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use runwarden_sdk::{Kind, Object};
use serde::{Deserialize, Serialize};

use super::Selector;
use super::label::{CANDIDATE, LABEL};
use crate::files::yaml;
use crate::lifecycle::annotations::is_near;
use crate::lifecycle::digest;
use crate::size::Size;

/// The annotation on a policy's ConfigMap that holds its [`Rollout`], as YAML.
pub const ROLLOUT: &str = "runwarden.io/rollout";
/// How many digits of a version are shown, and the fewest that may pin one.
const SHORT_VERSION: usize = 12;
/// A rollout stays in memory while its policy is not loaded, so it must be small.
const MAX_ROLLOUT: Size = Size::kib(8);

/// A policy's second version, and how far it has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Rollout {
    /// How far the second version has come.
    pub stage: Stage,
    /// Before promotion: the ConfigMap that holds the new version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub candidate: Option<String>,
    /// After promotion: the ConfigMap that holds the version to roll back to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous: Option<String>,
    /// The first digits of the version that this ConfigMap must hold for its answers to count.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// The canary's objects, as `NAME` or `KIND/NAME`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub objects: Vec<String>,
    /// More objects for the canary, by their labels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<Selector>,
    /// Limits the canary to these namespaces.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,
}

/// Whose answers count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    /// Both versions answer, and the stable one counts.
    #[default]
    Shadow,
    /// Both answer. The candidate counts for the chosen objects.
    Canary,
    /// Both answer. The candidate counts for every object.
    Everywhere,
    /// The policy's own ConfigMap holds the new version. The previous one stays loaded.
    Promoted,
}

/// What a labelled ConfigMap is.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Role {
    /// A policy with one version.
    #[default]
    Policy,
    /// A policy that names a second version.
    Stable(Arc<Rollout>),
    /// A version that binds to nothing by itself.
    Candidate,
}

/// For the offline commands: which of a rollout's two versions a policy from a manifest is.
#[derive(Clone, Debug, PartialEq)]
pub struct Side {
    /// The rollout.
    pub rollout: Arc<Rollout>,
    /// The name of its ConfigMap, if this is the candidate.
    pub candidate: Option<String>,
}

impl Side {
    /// Whether the other version counts for `object`, which makes this one a shadow.
    pub fn is_standby(&self, object: &Object) -> bool {
        self.rollout.chooses(object) != self.candidate.is_some()
    }
}

impl Rollout {
    /// Reads the rollout in a policy's annotations, if it has one.
    pub fn read(annotations: &BTreeMap<String, String>) -> Result<Option<Self>, yaml::Error> {
        let wrong = |message: String| yaml::Error::new(format!("annotation {ROLLOUT}"), message);
        let Some(text) = annotations.get(ROLLOUT) else {
            return match annotations.keys().find(|key| is_near(key, ROLLOUT)) {
                Some(key) => Err(wrong(format!("its key is spelled {key}"))),
                None => Ok(None),
            };
        };
        if text.len() > MAX_ROLLOUT.bytes() {
            let advice = "choose the canary's objects with a `selector`";
            return Err(wrong(format!("it is over {MAX_ROLLOUT}; {advice}")));
        }
        let rollout: Option<Self> = yaml::optional(format!("annotation {ROLLOUT}"), text)?;
        (rollout.iter().try_for_each(Self::check)).map_err(wrong)?;
        Ok(rollout)
    }

    /// The ConfigMap that holds the second version, be it the new one or the previous one.
    pub fn other(&self) -> &str {
        let other = self.candidate.as_ref().or(self.previous.as_ref());
        other.map_or("", String::as_str)
    }

    /// Whether the candidate is meant to count for `object`.
    pub fn chooses(&self, object: &Object) -> bool {
        match self.stage {
            Stage::Shadow | Stage::Promoted => false,
            Stage::Everywhere => true,
            Stage::Canary => {
                let is_named = |entry: &String| {
                    parse_object(entry).is_some_and(|(kind, name)| {
                        name == object.name && kind.is_none_or(|kind| kind == object.kind)
                    })
                };
                let is_picked = self.objects.iter().any(is_named)
                    || match &self.selector {
                        Some(selector) => selector.matches(&object.labels),
                        None => self.objects.is_empty(),
                    };
                let namespaces = &self.namespaces;
                is_picked && (namespaces.is_empty() || namespaces.contains(&object.namespace))
            }
        }
    }

    /// Why a version that loads still may not count. `is_silent` says that it is a shadow
    /// and the stable version is not, so that neither would answer.
    pub fn objection(&self, version: &str, is_silent: bool) -> Option<String> {
        match &self.version {
            Some(pinned) if !version.starts_with(pinned) => Some(format!(
                "it holds version {}, and the rollout is pinned to {}",
                short(version),
                short(pinned)
            )),
            _ => is_silent.then(|| "the `mode` in its policy.yaml makes it a shadow".to_owned()),
        }
    }

    /// The value of the annotation.
    pub fn to_annotation(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    /// Tells this rollout from any other, however each was written.
    pub fn id(&self) -> String {
        short(&digest([self.to_annotation()])).to_owned()
    }

    fn check(&self) -> Result<(), String> {
        let is_promoted = self.stage == Stage::Promoted;
        let chooses_none =
            self.objects.is_empty() && self.selector.is_none() && self.namespaces.is_empty();
        let is_version =
            |it: &String| it.len() >= SHORT_VERSION && it.bytes().all(|b| b.is_ascii_hexdigit());
        let mistake = if is_promoted && (self.candidate.is_some() || self.previous.is_none()) {
            "`stage: promoted` takes `previous`, and no `candidate`; for the candidate to answer \
             for every object, write `stage: everywhere`"
        } else if !is_promoted && (self.candidate.is_none() || self.previous.is_some()) {
            "it needs `candidate`, the name of a ConfigMap; `previous` is for `stage: promoted`"
        } else if !is_name(self.other()) {
            "a ConfigMap's name has only lower-case letters, digits, `-` and `.`"
        } else if self.stage == Stage::Canary && chooses_none {
            "`stage: canary` needs `objects`, a `selector` or `namespaces`"
        } else if !self.version.iter().all(is_version) {
            "`version` takes at least 12 digits, as `runwarden policy status` shows them"
        } else if let Some(it) = self.objects.iter().find(|it| parse_object(it).is_none()) {
            return Err(format!(
                "`{it}` is not NAME, workspace/NAME, module/NAME or stack/NAME; \
                 a namespace goes in `namespaces`"
            ));
        } else if let Some(it) = self.namespaces.iter().find(|it| !is_name(it)) {
            return Err(format!("`{it}` is not a namespace's name"));
        } else {
            return self.selector.iter().try_for_each(Selector::check);
        };
        Err(mistake.to_owned())
    }
}

impl Role {
    /// The role of a ConfigMap with this metadata. A policy whose rollout cannot be read is a
    /// [`Role::Policy`], so that its stable version goes on answering.
    pub fn of(
        labels: &BTreeMap<String, String>,
        annotations: &BTreeMap<String, String>,
    ) -> Result<Self, yaml::Error> {
        if labels.get(LABEL).is_some_and(|value| value == CANDIDATE) {
            return Ok(Self::Candidate);
        }
        let rollout = Rollout::read(annotations)?;
        Ok(rollout.map_or(Self::Policy, |it| Self::Stable(it.into())))
    }

    /// The rollout, if this is a policy that has one.
    pub fn rollout(&self) -> Option<&Arc<Rollout>> {
        match self {
            Self::Stable(rollout) => Some(rollout),
            Self::Policy | Self::Candidate => None,
        }
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The digits of a version that are shown and recorded.
pub fn short(version: &str) -> &str {
    version.get(..SHORT_VERSION).unwrap_or(version)
}

fn parse_object(entry: &str) -> Option<(Option<Kind>, &str)> {
    let (kind, name) = match entry.split_once('/') {
        Some((typed, name)) => {
            let is_typed = |kind: &&Kind| kind.as_str().eq_ignore_ascii_case(typed);
            (Some(*Kind::ALL.iter().find(is_typed)?), name)
        }
        None => (None, entry),
    };
    is_name(name).then_some((kind, name))
}

/// Whether the text has only the characters of a Kubernetes object's name.
pub(super) fn is_name(text: &str) -> bool {
    let legal = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    text.starts_with(legal) && text.chars().all(|c| legal(c) || "-.".contains(c))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Option<Rollout>, String> {
        Rollout::read(&[(ROLLOUT.into(), text.into())].into()).map_err(|error| error.to_string())
    }

    #[test]
    fn a_canary_is_the_named_and_the_selected_objects_within_its_namespaces() {
        let mut object = Object::default();
        (object.kind, object.name) = (Kind::Stack, "db".into());
        (object.namespace, object.labels) = ("shop".into(), [("env".into(), "dev".into())].into());
        for (keys, expected) in [
            ("objects: [net, db]", true),
            ("objects: [Stack/db]", true),
            ("objects: [workspace/db]", false),
            ("objects: [net], selector: {matchLabels: {env: dev}}", true),
            ("objects: [db], selector: {matchLabels: {env: prod}}", true),
            ("selector: {matchLabels: {env: prod}}", false),
            ("namespaces: [shop]", true),
            ("namespaces: [shop], objects: [net]", false),
            ("namespaces: [bank], objects: [db]", false),
        ] {
            let at = |stage| read(&format!("{{candidate: c, stage: {stage}, {keys}}}"));
            let chooses = |stage| at(stage).unwrap().unwrap().chooses(&object);
            assert_eq!(chooses("canary"), expected, "{keys}");
            assert!(!chooses("shadow") && chooses("everywhere"), "{keys}");
        }
    }

    #[test]
    fn a_rollout_reads_back_and_a_mistake_is_named_with_its_fix() {
        let text = "candidate: c\r\nstage: canary\r\nversion: 123456789012\r\nselector: {}\r\n";
        let rollout = read(text).unwrap().unwrap();
        assert_eq!(read(&rollout.to_annotation()), Ok(Some(rollout)));
        assert_eq!(read(" "), Ok(None));
        for (text, fix) in [
            ("{candidate: c, stage: cannary}", "did you mean `canary`?"),
            ("{canditate: c}", "did you mean `candidate`?"),
            ("{candidate: c, stage: canary}", "needs `objects`"),
            ("{candidate: c, stage: promoted}", "`stage: everywhere`"),
            ("{stage: shadow}", "needs `candidate`"),
            ("{candidate: c/spare}", "lower-case"),
            ("{candidate: c, objects: [shop/db]}", "`namespaces`"),
            ("{candidate: c, version: abc}", "12 digits"),
            (&"#".repeat(9000), "over 8"),
        ] {
            let error = read(text).unwrap_err();
            assert!(error.contains(fix), "{error}");
        }
        let mistyped = [("runwarden.io/rolout".into(), "candidate: c".into())].into();
        assert!(Rollout::read(&mistyped).is_err());
    }
}
