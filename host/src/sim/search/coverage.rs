//! The situations in which a policy can be asked, and which of them a search has reached.

use std::collections::{BTreeMap, BTreeSet};

use runwarden_sdk::{Actor, ErrorClass, Input, Object, Operation, Step};
use serde::Serialize;

use crate::lifecycle::{DetailsByRun, Needs, PolicyChain, Roster, Vote};
use crate::sim::Bindable;

/// A step, asked about one sort of run: the head at `review` and `progress`, else the tracked one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Situation {
    /// The step.
    pub step: Step,
    /// Who started the run.
    pub started_by: Actor,
    /// What it sets out to do.
    pub operation: Operation,
    /// How it failed. A run at the head of the queue has not.
    pub error: Option<ErrorClass>,
}

/// Wraps policies, and records the situations in which a policy answered.
pub struct Coverage<A> {
    /// The policies.
    pub policies: A,
    reached: BTreeSet<Situation>,
}

/// Each starter, operation and class of error with which a run can fail.
pub(super) fn failures() -> impl Iterator<Item = (Actor, Operation, ErrorClass)> {
    let classes = || ErrorClass::ALL.iter().copied().chain([ErrorClass::Unknown]);
    let all = runs().flat_map(move |(by, operation)| classes().map(move |it| (by, operation, it)));
    all.filter(|&(_, operation, class)| {
        class != ErrorClass::Leftovers || operation == Operation::Destroy
    })
}

fn runs() -> impl Iterator<Item = (Actor, Operation)> {
    (Actor::ALL.iter()).flat_map(|&by| Operation::ALL.iter().map(move |&it| (by, it)))
}

fn is_about_the_head(step: Step) -> bool {
    matches!(step, Step::Review | Step::Progress)
}

impl Situation {
    /// Every possible situation at a step.
    pub fn all_at(step: Step) -> Vec<Self> {
        let at = |started_by, operation, error| Self {
            step,
            started_by,
            operation,
            error,
        };
        // An object whose run has failed is not idle.
        if is_about_the_head(step) || step == Step::Idle {
            runs().map(|(by, it)| at(by, it, None)).collect()
        } else {
            (failures().map(|(by, it, class)| at(by, it, Some(class)))).collect()
        }
    }

    /// A line for each step and sort of run, with the classes of error.
    pub fn describe(situations: &[Self]) -> Vec<String> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for it in situations {
            let classes = groups.entry((it.step, it.started_by, it.operation));
            classes
                .or_default()
                .extend(it.error.map(ErrorClass::as_str));
        }
        let line = |((step, by, operation), classes): (_, Vec<_>)| {
            let possible = failures().filter(|it| (it.0, it.1) == (by, operation));
            let how = match classes.len() {
                0 => String::new(),
                count if count == possible.count() => ", failed in any way".to_owned(),
                _ => format!(", failed with {}", classes.join(", ")),
            };
            format!("{step}: {operation} started by {by}{how}")
        };
        groups.into_iter().map(line).collect()
    }
}

impl<A> Coverage<A> {
    /// Nothing is reached yet.
    pub fn new(policies: A) -> Self {
        Self {
            policies,
            reached: BTreeSet::new(),
        }
    }

    /// Whether a policy has been asked in this situation.
    pub fn has_reached(&self, situation: &Situation) -> bool {
        self.reached.contains(situation)
    }
}

impl<A: PolicyChain> PolicyChain for Coverage<A> {
    fn ask(&mut self, input: &mut Input) -> Vec<Vote> {
        let (votes, runs) = (self.policies.ask(input), &input.runs);
        let run = if is_about_the_head(input.step) {
            &runs.head
        } else {
            &runs.tracked
        };
        if let Some(run) = run.as_ref().filter(|_| !votes.is_empty()) {
            self.reached.insert(Situation {
                step: input.step,
                started_by: run.started_by,
                operation: run.operation,
                error: run.error.as_ref().map(|error| error.class),
            });
        }
        votes
    }

    fn is_bound(&self, step: Step) -> bool {
        self.policies.is_bound(step)
    }

    fn roster(&self) -> Roster {
        self.policies.roster()
    }

    fn needs(&self) -> Needs {
        self.policies.needs()
    }

    fn set_details(&mut self, details: DetailsByRun) {
        self.policies.set_details(details);
    }
}

impl<A: Bindable> Bindable for Coverage<A> {
    fn bind(&mut self, object: &Object, removed: bool) {
        self.policies.bind(object, removed);
    }

    fn groups(&self) -> Vec<String> {
        self.policies.groups()
    }
}
