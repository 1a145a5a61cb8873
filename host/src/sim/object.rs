//! The simulated Kubernetes object, with the inputs and dependencies that its spec names.

use std::collections::BTreeMap;

use runwarden_sdk::time::{Duration, Timestamp};
use runwarden_sdk::{Commit, Dependency, Engine, Kind, Step, testing};

use super::format::{Edit, Given};
use crate::lifecycle::{DriftCheck, InputDigests, Memory, Observation, ObservedApproval};
use crate::lifecycle::{Remote, Subject, reviewed_digest};

#[derive(Clone, Debug)]
pub struct Object {
    pub subject: Subject,
    /// As it is stored in status.
    pub memory: Memory,
    pub inputs: InputDigests,
    pub dependents: Vec<String>,
    pub dependencies: BTreeMap<String, bool>,
    pub applied_commits: BTreeMap<String, String>,
    pub drift_interval: Option<Duration>,
    /// The name of a copy that waits for the same workspace or state.
    pub successor: Option<String>,
    /// The Approvals that name it, without their digests.
    pub approvals: Vec<ObservedApproval>,
}

impl Object {
    /// A field that `given` leaves out has the same default as in a case and in the SDK's test builders.
    pub fn new(given: &Given) -> Self {
        let usual = testing::given(Step::Validate);
        let mut object = usual.object.clone();
        object.kind = given.kind.map_or(object.kind, |word| word.0);
        if object.kind == Kind::Stack {
            object.engine = Engine::OpenTofu;
        }
        object.engine = given.engine.map_or(object.engine, |word| word.0);
        object.namespace = given.namespace.clone().unwrap_or(object.namespace);
        object.name = given.name.clone().unwrap_or(object.name);
        object.labels.clone_from(&given.labels);
        object.annotations.clone_from(&given.annotations);
        object.namespace_labels = Some(given.all_namespace_labels());

        let mut inputs = InputDigests::default();
        let names: &[&str] = match object.kind {
            Kind::Stack => &["backend", "engine", "source"],
            Kind::Module => &["name", "outputs", "restarted-at", "source", "variables"],
            _ => &["source", "variable-sets", "version"],
        };
        (names.iter()).for_each(|name| inputs.insert(*name, ["0"]));
        let mut new = Self {
            subject: Subject {
                uid: format!("{}/{}", object.namespace, object.name),
                object,
                created_at: given.now.map_or(usual.now, |moment| moment.0),
                ..Subject::default()
            },
            memory: Memory::default(),
            inputs,
            dependents: given.dependents.clone(),
            dependencies: given.dependencies.clone(),
            applied_commits: given.applied_commits.clone(),
            drift_interval: given.drift_interval,
            successor: None,
            approvals: Vec::new(),
        };
        new.edit(&Edit {
            deletion_policy: given.deletion_policy,
            apply_method: given.apply_method,
            allow_expiry: given.allow_expiry,
            ..Edit::default()
        });
        new
    }

    /// A new object from the same manifest.
    pub fn again(&self, name: String, now: Timestamp) -> Self {
        let mut new = self.clone();
        (new.memory, new.successor, new.approvals) = Default::default();
        new.subject.object.name = name;
        new.subject.uid += "+";
        (new.subject.created_at, new.subject.deleting_since) = (now, None);
        new
    }

    pub fn is_deleting(&self) -> bool {
        self.subject.deleting_since.is_some()
    }

    pub fn delete(&mut self, now: Timestamp) {
        self.subject.deleting_since.get_or_insert(now);
    }

    pub fn annotate(&mut self, key: &str, value: &str) {
        (self.subject.object.annotations).insert(key.into(), value.into());
    }

    pub fn is_annotated(&self, key: &str, value: &str) -> bool {
        (self.subject.object.annotations.get(key)).is_some_and(|set| set == value)
    }

    pub fn edit(&mut self, edit: &Edit) {
        let object = &mut self.subject.object;
        object.deletion_policy = (edit.deletion_policy).map_or(object.deletion_policy, |w| w.0);
        object.apply_method = edit.apply_method.map_or(object.apply_method, |w| w.0);
        object.allow_expiry = edit.allow_expiry.unwrap_or(object.allow_expiry);
        patch(&mut object.labels, &edit.labels);
        patch(&mut object.annotations, &edit.annotations);
        self.applied_commits.extend(edit.applied_commits.clone());
        if let Some(dependents) = &edit.dependents {
            self.dependents.clone_from(dependents);
        }
        if let Some(dependencies) = &edit.dependencies {
            self.dependencies.clone_from(dependencies);
        }
    }

    /// Adds the facts that an executor reads from the cluster: inputs, dependencies and the drift interval.
    pub fn complete(&self, seen: &mut Observation) {
        if seen.remote != Remote::Present {
            return;
        }
        seen.inputs = Some(self.inputs.clone());
        if let Some((head, plan)) = seen.head.as_ref().zip(seen.plan.as_ref()) {
            let theirs = self.approvals.iter().filter(|it| it.run == *head);
            seen.approvals = Vec::from_iter(theirs.map(|it| ObservedApproval {
                plan_digest: reviewed_digest(&self.subject.uid, head, plan),
                ..it.clone()
            }));
        }
        seen.dependents.clone_from(&self.dependents);
        for (name, ready) in &self.dependencies {
            let mut dependency = Dependency::default();
            (dependency.name, dependency.ready) = (name.clone(), Some(*ready));
            let applied = self.applied_commits.get(name);
            dependency.commit = applied.map(|id| Commit::new(id, None));
            dependency.up_to_date_with = applied.filter(|_| *ready).cloned();
            seen.dependencies.push(dependency);
        }
        if let Some(interval) = self.drift_interval {
            seen.drift = DriftCheck::Every(interval);
        }
    }
}

fn patch(map: &mut BTreeMap<String, String>, changes: &BTreeMap<String, Option<String>>) {
    for (key, value) in changes {
        match value {
            Some(value) => map.insert(key.clone(), value.clone()),
            None => map.remove(key),
        };
    }
}
