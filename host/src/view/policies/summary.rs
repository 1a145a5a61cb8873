//! One line of `runwarden policy status` for each policy, from what the caller could read.

use std::collections::{BTreeMap, BTreeSet};

use runwarden_sdk::{Action, Answer, Object, Step};
use serde::Serialize;

use super::answers::{Answers, label};
use super::stored::Stored;
use crate::files::yaml::suggest;
use crate::lifecycle::{Decision, Vote};
use crate::policy::report::State;
use crate::policy::{Config, LABEL, Mode, Role, Rollout, Stage, named, short};

const MISSING: &str = "Missing";
const UNKNOWN: &str = "Unknown";

/// What was read of a cluster. `None` stands for what the caller may not read.
#[derive(Default)]
pub struct Inventory {
    /// The namespace that was asked about. `None` is every namespace.
    pub namespace: Option<String>,
    /// The labelled ConfigMaps of that namespace.
    pub stored: Option<Vec<Stored>>,
    /// The objects that those could bind to, as selectors see them.
    pub objects: Option<Vec<Object>>,
    /// Each platform policy that an object reports as gone, with those objects.
    pub lost: BTreeMap<String, Vec<String>>,
    /// The decisions about those objects, oldest first.
    pub decisions: Option<Vec<Decision>>,
}

/// What binds a policy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Type {
    /// Its selectors.
    Platform,
    /// The objects that name it.
    #[default]
    Tenant,
    /// Nothing: it is a second version that no policy names.
    Candidate,
}

/// All there is to say of one policy. What could not be read is `None`.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// Its namespace. Unknown for a platform policy that was seen only from a tenant's namespace.
    pub namespace: Option<String>,
    /// Its name.
    pub name: String,
    /// What binds it.
    pub r#type: Type,
    /// The version in its ConfigMap.
    pub version: Option<String>,
    /// The operator's word for that version, or else `Unknown`, `Missing`, `Ignored` or `Retired`.
    pub state: String,
    /// Why it is not loaded.
    pub reason: Option<String>,
    /// Its `mode`.
    pub mode: Option<Mode>,
    /// The steps that it is asked.
    pub steps: Vec<Step>,
    /// Its selectors, as kubectl writes them.
    pub selectors: BTreeMap<&'static str, String>,
    /// The objects that it binds to, as `NAMESPACE/KIND/NAME`.
    pub objects: Option<Vec<String>>,
    /// This version's recorded answers.
    pub answers: Option<Answers>,
    /// Its rollout.
    pub rollout: Option<Second>,
    /// Why its annotation is not taken as a rollout.
    pub rollout_error: Option<String>,
}

/// A policy's second version: its candidate, or after promotion the previous one.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Second {
    /// The stage that the policy's ConfigMap asks for.
    pub stage: Stage,
    /// Whether the operator has said that this stage is in effect.
    pub confirmed: bool,
    /// The name of the second version's ConfigMap.
    pub name: String,
    /// The version in it.
    pub version: Option<String>,
    /// As for a policy, or `Refused` if it is loaded and may not count.
    pub state: String,
    /// Why it cannot count.
    pub reason: Option<String>,
    /// The steps that it is asked.
    pub steps: Vec<Step>,
    /// The objects for which it counts.
    pub objects: Option<Vec<String>>,
    /// Its recorded answers.
    pub answers: Option<Answers>,
}

impl Inventory {
    /// The policies that exist, then those that are known only from objects and their decisions.
    pub fn summaries(&self) -> Vec<Summary> {
        let own = self.all().filter(|it| self.owners(it).next().is_none());
        let mut all = Vec::from_iter(own.map(|stored| self.existing(stored)));
        all.extend(self.only_named());
        all.extend(self.only_platform());
        all
    }

    fn all(&self) -> impl Iterator<Item = &Stored> {
        self.stored.iter().flatten()
    }

    fn find(&self, namespace: &str, name: &str) -> Option<&Stored> {
        (self.all()).find(|it| it.namespace == namespace && it.name == name)
    }

    fn is_platform(&self, namespace: &str) -> bool {
        (self.all()).any(|it| it.is_platform && it.namespace == namespace)
    }

    /// The policies whose second version this is.
    fn owners(&self, stored: &Stored) -> impl Iterator<Item = &Stored> {
        let names_it = |rollout: &Rollout| rollout.other() == stored.name;
        self.all().filter(move |it| {
            stored.role == Role::Candidate
                && it.is_labelled
                && it.namespace == stored.namespace
                && it.role.rollout().is_some_and(|it| names_it(it))
        })
    }

    fn existing(&self, stored: &Stored) -> Summary {
        let (config, load) = (&stored.config, stored.load());
        let mut summary = Summary {
            namespace: Some(stored.namespace.clone()),
            name: stored.name.clone(),
            state: format!("{:?}", load.state),
            reason: load.reason,
            ..Summary::default()
        };
        if stored.is_retired || self.is_platform(&stored.namespace) {
            summary.r#type = Type::Platform;
        }
        if !stored.is_labelled {
            summary.state = if stored.is_retired {
                "Retired"
            } else {
                "Ignored"
            }
            .into();
            summary.reason.clone_from(&stored.mistake);
            return summary;
        }
        (summary.version, summary.mode) = (Some(load.version), Some(config.mode));
        summary.steps = steps(config);
        if stored.role == Role::Candidate {
            let idle = "it answers nothing, because no policy's rollout names it";
            summary.reason = summary.reason.filter(|_| load.state == State::Invalid);
            summary.reason.get_or_insert(idle.into());
            summary.r#type = Type::Candidate;
            return summary;
        }
        let selectors = [
            ("selector", &config.selector),
            ("namespaceSelector", &config.namespace_selector),
        ];
        let selectors = selectors.map(|(key, it)| Some((key, it.as_ref()?.to_string())));
        summary.selectors = selectors.into_iter().flatten().collect();
        summary.objects = self.objects(|object| self.binds(stored, config, object));
        summary.answers = self.answers(stored, stored, false);
        summary.rollout = stored.role.rollout().map(|it| self.second(stored, it));
        summary.rollout_error.clone_from(&stored.mistake);
        summary
    }

    fn second(&self, stable: &Stored, rollout: &Rollout) -> Second {
        let name = rollout.other();
        let mut second = Second {
            stage: rollout.stage,
            confirmed: stable.confirmations().next().is_some(),
            name: name.to_owned(),
            version: None,
            state: MISSING.into(),
            reason: None,
            steps: Vec::new(),
            objects: self.objects(|_| false),
            answers: None,
        };
        let Some(other) = self.find(&stable.namespace, name) else {
            let hint = self.hint(&stable.namespace, name, true);
            second.reason = Some(format!(
                "no ConfigMap {name} is labelled {LABEL}=candidate{hint}"
            ));
            return second;
        };
        let load = other.load();
        (second.state, second.reason) = match stable.objection(other) {
            Some(why) if load.state != State::Invalid => ("Refused".into(), Some(why)),
            _ => (format!("{:?}", load.state), load.reason),
        };
        (second.version, second.steps) = (Some(load.version), steps(&other.config));
        if load.state == State::Loaded && stable.objection(other).is_none() {
            let counts = |it: &Object| rollout.chooses(it) && self.binds(stable, &other.config, it);
            second.objects = self.objects(counts);
        }
        second.answers = self.answers(stable, other, rollout.candidate.is_some());
        second
    }

    /// Whether the version of `policy` that has this `config` binds to the object.
    fn binds(&self, policy: &Stored, config: &Config, object: &Object) -> bool {
        names(object, policy)
            || self.is_platform(&policy.namespace) && config.chooses(object) != Some(false)
    }

    fn objects(&self, is_wanted: impl Fn(&Object) -> bool) -> Option<Vec<String>> {
        let wanted = self.objects.as_ref()?.iter().filter(|it| is_wanted(it));
        Some(wanted.map(label).collect())
    }

    /// The answers of one version of `policy`. A candidate's are compared with those of the stable
    /// version. A version that is not asked a question passes at it.
    fn answers(&self, policy: &Stored, version: &Stored, is_candidate: bool) -> Option<Answers> {
        let (is_platform, mut answers) = (self.is_platform(&policy.namespace), Answers::default());
        let is_version = |vote: &&Vote| vote.version.as_deref() == Some(short(&version.version));
        let pass = Answer::new(Action::Pass);
        for decision in self.decisions.as_ref()? {
            let (step, object) = (decision.input.step, &decision.input.object);
            if !is_platform && !names(object, policy) {
                continue;
            }
            let votes = || decision.votes.iter().filter(|it| it.policy == policy.name);
            let stable = votes().find(|it| it.candidate.is_none());
            let stable = stable.map_or(Some(&pass), |it| (!it.pending).then_some(&it.answer));
            let is_asked = version.config.asks(step) && self.binds(policy, &version.config, object);
            match (votes().find(is_version), stable) {
                (Some(vote), _) if is_candidate && vote.candidate.is_some() => {
                    answers.add(decision, vote, stable);
                }
                (Some(vote), _) => {
                    let would_change =
                        policy.config.mode.is_shadow() && vote.would_decide.is_some();
                    answers.add(decision, vote, would_change.then_some(&decision.answer));
                }
                // Another namespace's policy may have the same name.
                (None, Some(stable))
                    if is_candidate && !is_asked && self.binds(policy, &policy.config, object) =>
                {
                    answers.compare(decision, &pass, stable);
                }
                (None, _) => {}
            }
        }
        Some(answers)
    }

    /// The policies that objects name, and that do not exist or cannot be read.
    fn only_named(&self) -> Vec<Summary> {
        let mut wanted = BTreeMap::<_, Vec<_>>::new();
        let is_asked = |it: &&Object| self.namespace.iter().all(|name| *name == it.namespace);
        for object in self.objects.iter().flatten().filter(is_asked) {
            for name in named(&object.annotations) {
                let found = self.find(&object.namespace, name);
                if !found.is_some_and(|it| it.is_labelled && it.role != Role::Candidate) {
                    let key = (&object.namespace, name);
                    wanted.entry(key).or_default().push(label(object));
                }
            }
        }
        let summary = |((namespace, name), objects): ((&String, &str), _)| {
            let hint = self.hint(namespace, name, false);
            let (state, reason) = match self.stored {
                Some(_) => (
                    MISSING,
                    format!("no ConfigMap {name} is labelled {LABEL}=true{hint}"),
                ),
                None => (UNKNOWN, "its ConfigMap cannot be read".to_owned()),
            };
            Summary {
                namespace: Some(namespace.clone()),
                name: name.to_owned(),
                state: state.into(),
                reason: Some(reason),
                objects: Some(objects),
                ..Summary::default()
            }
        };
        wanted.into_iter().map(summary).collect()
    }

    /// The platform's policies that are gone, or that were asked about this namespace's objects.
    fn only_platform(&self) -> Vec<Summary> {
        let summary = |name: &str, state: &str, reason: &str| Summary {
            name: name.to_owned(),
            r#type: Type::Platform,
            state: state.into(),
            reason: Some(reason.into()),
            ..Summary::default()
        };
        let mut all = BTreeMap::new();
        let is_tenant = self.namespace.iter().any(|it| !self.is_platform(it));
        for decision in self.decisions.iter().flatten().filter(|_| is_tenant) {
            let tenants = named(&decision.input.object.annotations);
            let is_ours = |it: &&Vote| it.version.is_some() && !tenants.contains(&&*it.policy);
            let mut once = BTreeSet::new();
            for vote in (decision.votes.iter().filter(is_ours)).filter(|it| once.insert(&it.policy))
            {
                let elsewhere = "its ConfigMap is in the platform's namespace";
                let known = all.entry(&vote.policy);
                let known = known.or_insert_with(|| summary(&vote.policy, UNKNOWN, elsewhere));
                known.version.clone_from(&vote.version);
                known
                    .answers
                    .get_or_insert_default()
                    .add(decision, vote, None);
            }
        }
        for (name, objects) in &self.lost {
            let gone = "it guarded these objects and has gone; restore it or retire it";
            let objects = Some(objects.clone());
            all.insert(
                name,
                Summary {
                    objects,
                    ..summary(name, MISSING, gone)
                },
            );
        }
        all.into_values().collect()
    }

    /// A guess at the policy or candidate that was meant, with the punctuation before it.
    fn hint(&self, namespace: &str, typed: &str, is_candidate: bool) -> String {
        let alike = self.all().filter(|it| {
            it.namespace == namespace
                && it.is_labelled
                && (it.role == Role::Candidate) == is_candidate
                && strsim::damerau_levenshtein(&it.name, typed) <= 2
        });
        match Vec::from_iter(alike.map(|it| it.name.as_str())) {
            names if names.is_empty() => String::new(),
            names => format!("; {}", suggest(typed, names)),
        }
    }
}

fn names(object: &Object, policy: &Stored) -> bool {
    object.namespace == policy.namespace && named(&object.annotations).contains(&&*policy.name)
}

/// The steps that a policy is asked, without those that a stock policy always passes.
fn steps(config: &Config) -> Vec<Step> {
    let builtin = config.builtin.as_deref().and_then(runwarden_policies::find);
    let answers = |step: &Step| builtin.is_none_or(|builtin| builtin.steps.contains(step));
    config.steps().filter(answers).collect()
}
