//! `policy.yaml`: which steps a policy is asked, about which objects, and with what settings.

use std::fmt;

use runwarden_policies::Include;
use runwarden_sdk::{Object, Step};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Selector;
use super::include::Entry;
use super::rollout::is_name;
use super::zones::TimeZone;
use crate::files::word::Word;
use crate::files::yaml;
use crate::lifecycle::Enforcement;
use crate::oci::Pinned;

/// The steps in version 1 of the policy interface. A policy is asked a later step only if it lists
/// that step.
pub const DEFAULT_STEPS: [Step; 7] = [
    Step::Reattach,
    Step::Lock,
    Step::Review,
    Step::Progress,
    Step::Delete,
    Step::Retry,
    Step::Start,
];

/// A policy's configuration. Every key is optional.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(title = "Runwarden policy.yaml")]
pub struct Config {
    /// The steps at which the policy is asked. The default is every step in version 1 of the policy
    /// interface.
    steps: Option<Vec<Word<Step>>>,
    /// What the policy is told of a plan at `review`, beyond its summary.
    include: Vec<Entry>,
    /// Passed to the policy, unchanged, as `settings` in every input.
    pub settings: Value,
    /// Whether the operator acts on the policy's answers.
    pub mode: Mode,
    /// How much the policy's answers bind.
    pub enforcement: Enforcement,
    /// The IANA time zones, such as Europe/Berlin, that the policy gets as `zones` in every input.
    pub time_zones: Vec<TimeZone>,
    /// The name of a built-in policy to use instead of a module.
    pub builtin: Option<String>,
    /// The OCI artifact that holds the policy's code, pinned to a digest:
    /// `registry.example.com/policies/retry@sha256:…`.
    #[schemars(with = "Option<String>")]
    pub artifact: Option<Pinned>,
    /// The Secret, of type `kubernetes.io/dockerconfigjson` and in the policy's namespace, with which
    /// the operator pulls the artifact.
    pub pull_secret: Option<String>,
    /// Platform policies only: selects objects by their labels. The default is every object.
    pub selector: Option<Selector>,
    /// Platform policies only: selects objects by their namespace's labels. The default is every
    /// namespace.
    pub namespace_selector: Option<Selector>,
    /// Whether it is known to be in the platform's namespace. No file can say so.
    #[serde(skip)]
    pub in_platform: bool,
    /// Its place in a rollout, if it was read from a manifest that has both versions.
    #[serde(skip)]
    pub side: Option<super::Side>,
}

/// Whether the operator acts on a policy's answers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// The operator acts on the answers.
    #[default]
    Enforce,
    /// The operator only records the answers. The policy's faults hold nothing.
    Shadow,
    /// Platform policies only: the operator acts on the answers where every other policy passes.
    Fallback,
    /// A shadow of a fallback. The record shows what it would have changed.
    ShadowFallback,
}

impl Mode {
    /// Whether the answers are only recorded.
    pub fn is_shadow(self) -> bool {
        matches!(self, Self::Shadow | Self::ShadowFallback)
    }

    /// Whether the answers count, or would count, only where every other policy passes.
    pub fn is_fallback(self) -> bool {
        matches!(self, Self::Fallback | Self::ShadowFallback)
    }

    /// Whether a candidate in this mode would leave unanswered what the `stable` version answers.
    pub fn would_silence(self, stable: Self) -> bool {
        self.is_shadow() && !stable.is_shadow()
    }

    /// The mode that a shadow is on trial for.
    #[must_use]
    pub fn enforced(self) -> Self {
        match self.is_fallback() {
            true => Self::Fallback,
            false => Self::Enforce,
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Config {
    /// Reads a `policy.yaml`. `file` is only for messages.
    pub fn parse(file: impl fmt::Display, bytes: &[u8]) -> Result<Self, yaml::Error> {
        let config: Self = yaml::optional(&file, bytes)?.unwrap_or_default();
        let checked = config.check();
        checked.map_err(|message| yaml::Error::new(file, message))?;
        Ok(config)
    }

    /// Whether the policy is asked `step`. Every policy is asked to validate.
    pub fn asks(&self, step: Step) -> bool {
        match &self.steps {
            _ if step == Step::Validate => true,
            Some(steps) => steps.contains(&Word(step)),
            None => DEFAULT_STEPS.contains(&step),
        }
    }

    /// The lifecycle steps that the policy is asked, in the order in which they are asked.
    pub fn steps(&self) -> impl Iterator<Item = Step> {
        let asked = |step: &Step| *step != Step::Validate && self.asks(*step);
        Step::ALL.iter().copied().filter(asked)
    }

    /// All that `include` asks for.
    pub fn include(&self) -> Include {
        let entries = self.include.iter().map(|entry| entry.0.clone());
        entries.fold(Include::default(), Include::and)
    }

    /// Makes `review` the only step. Returns whether `steps` listed no other.
    pub fn only_review(&mut self) -> bool {
        let listed = self.steps.replace(vec![Word(Step::Review)]);
        let is_other = |step: &Word<Step>| !matches!(step.0, Step::Review | Step::Validate);
        !listed.iter().flatten().any(is_other)
    }

    /// Whether the policy has a selector. Only a platform policy may have one.
    pub fn selects(&self) -> bool {
        self.selector.is_some() || self.namespace_selector.is_some()
    }

    /// Whether it is a platform policy. Offline, a selector or a fallback mode shows that.
    pub fn is_platform(&self) -> bool {
        self.in_platform || self.selects() || self.mode.is_fallback()
    }

    /// Whether the other version of its rollout counts for `object`.
    pub fn is_standby(&self, object: &Object) -> bool {
        self.side.as_ref().is_some_and(|it| it.is_standby(object))
    }

    /// The name of its ConfigMap, if it is the candidate of a rollout.
    pub fn candidate(&self) -> Option<&str> {
        self.side.as_ref()?.candidate.as_deref()
    }

    /// Whether the selectors select `object`. Returns `None` if that depends on namespace labels
    /// that cannot be read.
    pub fn chooses(&self, object: &Object) -> Option<bool> {
        if (self.selector.iter()).any(|selector| !selector.matches(&object.labels)) {
            return Some(false);
        }
        match self.namespace_selector.as_ref().filter(|s| !s.is_empty()) {
            Some(selector) => Some(selector.matches(object.namespace_labels.as_ref()?)),
            None => Some(true),
        }
    }

    fn check(&self) -> Result<(), String> {
        if self.steps().next().is_none() {
            return Err("with these `steps` the policy is never asked; list one, \
                or remove the key to have them all"
                .into());
        }
        if !self.include.is_empty() && !self.asks(Step::Review) {
            return Err("`include` adds facts only at `review`; add that to `steps`".into());
        }
        self.check_artifact()?;
        if self.mode.is_fallback() && self.enforcement == Enforcement::Advisory {
            return Err(
                "an advisory policy decides nothing, so it cannot be a fallback; \
                remove `mode` or `enforcement`"
                    .into(),
            );
        }
        let mut selectors = self.selector.iter().chain(&self.namespace_selector);
        selectors.try_for_each(Selector::check)
    }

    fn check_artifact(&self) -> Result<(), &'static str> {
        match (&self.artifact, &self.pull_secret) {
            (Some(_), _) if self.builtin.is_some() => {
                Err("it has both `artifact` and `builtin`; remove one")
            }
            (None, Some(_)) => Err("`pullSecret` is for pulling an `artifact`, and there is none"),
            (_, Some(name)) if name.len() > 253 || !is_name(name) => {
                Err("`pullSecret` takes the name of a Secret in the policy's own namespace")
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Config, String> {
        Config::parse("policy.yaml", text.as_bytes()).map_err(|error| error.to_string())
    }

    #[test]
    fn a_file_with_no_keys_means_every_step_enforced() {
        for text in ["", "# nothing yet\n", "---\n", "{}"] {
            let config = parse(text).unwrap();
            assert_eq!(config.steps().collect::<Vec<_>>(), DEFAULT_STEPS);
            assert_eq!(config.mode, Mode::Enforce);
        }
    }

    #[test]
    fn mistakes_are_shown_with_their_line_and_the_likely_fix() {
        let cases = [
            (
                "mode: shadow\nsetings: {}",
                ":2:",
                "did you mean `settings`?",
            ),
            ("\n\nmode: Shadow", ":3:", "did you mean `shadow`?"),
            ("steps:\n- retry\n- reveiw", ":3:", "did you mean `review`?"),
            ("selector:\n  env: prod", ":2:", "`matchLabels`"),
            ("\nmode:\n", ":2:", "the value is missing"),
            (
                "\ntimeZones: [berlin]",
                ":2:",
                "did you mean Europe/Berlin?",
            ),
            ("enforcement: advisary", ":1:", "did you mean `advisory`?"),
            (
                "{mode: fallback, enforcement: advisory}",
                ": ",
                "cannot be a fallback",
            ),
            ("steps: []", ": ", "never asked"),
            ("include:\n- value", ":2:", "did you mean `values`?"),
            ("include:\n- values: []", ":2:", "lists no type"),
            ("include: [{values: [a.b]}]", ":1:", "not a resource type"),
            (
                "{include: [values], steps: [retry]}",
                ": ",
                "only at `review`",
            ),
            (
                "selector: {matchExpressions: [{key: a, operator: In}]}",
                ": ",
                "`In` on `a` needs `values`",
            ),
        ];
        for (text, place, fix) in cases {
            let error = parse(text).unwrap_err();
            assert!(error.starts_with(&format!("policy.yaml{place}")), "{error}");
            assert!(error.contains(fix), "{error}");
        }
    }
}
