//! What an executor tells the lifecycle about one object.

use runwarden_sdk::time::{Duration, Timestamp};
use runwarden_sdk::{Actor, Dependency, Object, Operation, Phase, Plan, RunError, State, Trigger};
use runwarden_sdk::{Commit, ErrorClass, Fleet};
use serde::{Deserialize, Serialize};

use super::{Condition, InputDigests, ObservedApproval, annotations, errors};

/// The parts of the Kubernetes object that the lifecycle uses.
#[derive(Clone, Debug, Default)]
pub struct Subject {
    /// Its UID, which seeds the policies' randomness.
    pub uid: String,
    /// Its kind, engine, names, labels, annotations, deletion policy and apply method.
    /// The lifecycle fills in the rest.
    pub object: Object,
    /// When it was created.
    pub created_at: Timestamp,
    /// When its deletion began.
    pub deleting_since: Option<Timestamp>,
    /// Whether its CRD is being deleted. That deletes every object, which nobody may have intended.
    pub crd_deleting: bool,
}

/// What an executor observed. It holds facts and no decisions.
#[derive(Clone, Debug, Default)]
pub struct Observation {
    /// Whether the workspace, or whatever keeps the state, was reached.
    pub remote: Remote,
    /// The inputs that a run started now would have; `None` when they cannot be worked out.
    pub inputs: Option<InputDigests>,
    /// The commit among those inputs, if it is known.
    pub commit: Option<Commit>,
    /// What the other objects are doing. The host fills this in, and the lifecycle adds this object.
    pub fleet: Fleet,
    /// Whether the first inputs ever seen need a run. True for a Stack, and false for a Workspace.
    pub first_inputs_want_run: bool,
    /// Why the executor cannot start any run now, as when it cannot fetch the source.
    pub not_startable: Option<Condition>,
    /// Why the workspace lacks a part of the spec: the spec is invalid, a setting was refused, or a
    /// variable has no value.
    pub unwritten_spec: Option<Condition>,
    /// Why a write of something that runs depend on has failed, such as a variable or a mandatory run task.
    pub unwritten_attachments: Option<Condition>,
    /// Why the state's resources cannot be counted, if waiting will not help.
    pub state_unreadable: Option<Condition>,
    /// An error or unfinished work that keeps the object from being ready, and blocks nothing else.
    pub degraded: Option<Condition>,
    /// What blocks an unfinished run. Unlike `degraded`, it is also shown during deletion.
    pub hindrance: Option<Condition>,
    /// The state. `resources` must be no older than the runs in `runs`. The lifecycle
    /// fills in `suspect`, `unlock_requested`, and `drift` under [`DriftCheck::Every`].
    pub state: State,
    /// These runs, in any order: the tracked run while it is unfinished, the head, runs newer than
    /// the tracked one, any run with the pending intent's nonce, and the latest run whose state was
    /// not saved.
    pub runs: Vec<ObservedRun>,
    /// Whether `runs` and `tracked_vanished` are filled in although `remote` is unknown.
    pub knows_runs: bool,
    /// The id of the unfinished run at the head of the queue.
    pub head: Option<String>,
    /// The head's plan, when it awaits confirmation and can be read. See [`super::summarize`].
    pub plan: Option<Plan>,
    /// The Approvals that name the head, oldest first. The host fills these in.
    pub approvals: Vec<ObservedApproval>,
    /// The first of the runs in [`super::Memory::unreviewed`] that has ended or vanished.
    pub ended_plan_only: Option<EndedPlanOnly>,
    /// Whether the tracked run is proven gone. Being missing from `runs` proves nothing.
    pub tracked_vanished: bool,
    /// Whether a run with the pending intent's nonce would be in `runs`, if there were one.
    pub searched: bool,
    /// A run in `runs` that another controller started for this object, to be tracked as our own.
    pub inherited: Option<String>,
    /// How drift is found.
    pub drift: DriftCheck,
    /// Names of the objects that depend on this one.
    pub dependents: Vec<String>,
    /// The objects that this one depends on.
    pub dependencies: Vec<Dependency>,
    /// A second object that names the same workspace or state, and waits for this one to release
    /// it.
    pub successor: Option<String>,
    /// The runs that were planned from a state that a person has since replaced.
    pub outdated_plans: Vec<String>,
    /// The Secret that holds the state that the latest run could not save.
    pub rescued_state: Option<String>,
    /// Whether the state is in the user's own backend, from which the operator deletes nothing.
    pub state_stays: bool,
}

/// A plan-only run that has ended.
#[derive(Clone, Debug, Default)]
pub struct EndedPlanOnly {
    /// The run.
    pub run: ObservedRun,
    /// Its plan, if it succeeded and the plan can be read.
    pub plan: Option<Plan>,
    /// Whether it planned another git reference. Such a run is not in [`Observation::runs`].
    pub is_preview: bool,
}

/// Whether the workspace or state store exists, and belongs to this object.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Remote {
    /// It was read.
    #[default]
    Present,
    /// There is evidence that it is gone or was never created. Reported only during deletion.
    Absent,
    /// It could not be observed, for this reason. The rest of the observation is empty, unless
    /// [`Observation::knows_runs`] says otherwise.
    Unknown(Condition),
    /// Another object owns it, which the condition names. The rest of the observation is empty.
    Foreign(Condition),
}

/// How an executor finds drift.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum DriftCheck {
    /// Drift is not checked, or HCP checks it and has found none.
    #[default]
    None,
    /// The operator starts a plan this long after the last run.
    Every(Duration),
    /// HCP checks it, and the check with this id found drift.
    Found(String),
}

/// A run as an executor sees it. The tracked run is also stored, in [`super::Memory`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ObservedRun {
    /// Its id in HCP, or the name of its `Run`.
    pub id: String,
    /// Its position among the object's runs: greater for a later run, and below 2^53.
    pub order: u64,
    /// Whether it applies, destroys or refreshes.
    pub operation: Operation,
    /// How far it has come.
    pub phase: Phase,
    /// When it entered that phase. Defaults to when the lifecycle first saw the phase.
    pub phase_since: Option<Timestamp>,
    /// When it was created.
    pub created_at: Option<Timestamp>,
    /// Who started it. Anyone can copy our marker, so `Operator` is believed only of a run that
    /// matches our intent or is inherited.
    pub started_by: Actor,
    /// Who cancelled or discarded it. Defaults to a person, unless the operator asked for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_by: Option<Actor>,
    /// Why we started it. The lifecycle fills this in.
    pub trigger: Option<Trigger>,
    /// Whether it can never be applied.
    pub plan_only: bool,
    /// The addresses that it is limited to.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<String>,
    /// The digest of the inputs that its plan was made from. The lifecycle fills this in for our runs.
    pub input_digest: Option<String>,
    /// The commit that its plan was made from. It is remembered once it has been seen.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<Commit>,
    /// Why it failed; see [`super::errors::describe`]. Remembered for the tracked run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<RunError>,
    /// The intent's nonce that it carries.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nonce: Option<String>,
    /// Whether it applied, and nothing proves that its state was saved.
    pub state_unsaved: bool,
    /// Whether HCP applies it without an approval.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub auto_apply: bool,
    /// Who started the run that ours repeats, if that one needed approval. The lifecycle fills this in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_behalf_of: Option<Actor>,
}

impl Subject {
    pub(super) fn is_deleting(&self) -> bool {
        self.deleting_since.is_some()
    }

    pub(super) fn annotation(&self, key: &str) -> Option<&str> {
        annotations::value(&self.object.annotations, key)
    }

    /// Whether the annotation holds exactly this value.
    pub(super) fn is_annotated(&self, key: &str, value: &str) -> bool {
        self.annotation(key) == Some(value)
    }
}

impl Observation {
    /// The observation of an executor that could see nothing.
    pub fn unknown(why: Condition) -> Self {
        Self {
            remote: Remote::Unknown(why),
            ..Self::default()
        }
    }

    /// The observation of an object whose workspace or state has another owner.
    pub fn foreign(why: Condition) -> Self {
        Self {
            remote: Remote::Foreign(why),
            ..Self::default()
        }
    }

    /// Whether it reports on the state and the runs.
    pub fn is_known(&self) -> bool {
        matches!(self.remote, Remote::Present | Remote::Absent)
    }

    /// The observation that neither the state nor its workspace or store exists.
    pub fn absent() -> Self {
        let mut absent = Self {
            remote: Remote::Absent,
            searched: true,
            tracked_vanished: true,
            ..Self::default()
        };
        (absent.state.resources, absent.state.ever_applied) = (Some(0), Some(false));
        absent
    }

    /// The run with this id.
    pub fn run(&self, id: &str) -> Option<&ObservedRun> {
        self.runs.iter().find(|run| run.id == id)
    }
}

impl EndedPlanOnly {
    /// The run and its plan, if it made one that can be read.
    pub fn planned(&self) -> Option<(&ObservedRun, &Plan)> {
        Some((&self.run, self.plan.as_ref()?))
    }

    /// A run that ended in any other way than with a plan.
    pub fn without_plan(id: &str) -> Self {
        let mut ended = Self::default();
        (ended.run.id, ended.run.phase) = (id.to_owned(), Phase::Vanished);
        ended
    }
}

impl ObservedRun {
    /// Whether it would remove everything.
    pub fn is_full_destroy(&self) -> bool {
        self.operation == Operation::Destroy && !self.plan_only && self.targets.is_empty()
    }

    pub(super) fn is_ours(&self) -> bool {
        self.started_by == Actor::Operator
    }

    /// Whose approval rules a repeat of this run must follow. `None` means the operator's own.
    pub(super) fn requester(&self) -> Option<Actor> {
        let foreign = (!self.is_ours() && !self.auto_apply).then_some(self.started_by);
        self.on_behalf_of.or(foreign)
    }

    /// Whether it would apply all of the inputs.
    pub(super) fn is_full_apply(&self) -> bool {
        self.operation == Operation::Apply && !self.plan_only && self.targets.is_empty()
    }

    /// The class under which it counts as a failure, if it failed or vanished.
    pub(super) fn failure(&self) -> Option<ErrorClass> {
        self.phase.failure(self.error.as_ref())
    }

    /// How many resources it left, if it is the deletion's destroy, and ended without an error.
    pub(super) fn leftovers(&self, subject: &Subject, seen: &Observation) -> Option<u64> {
        let is_counted = self.phase == Phase::Succeeded
            && self.serves_deletion(subject)
            // If this observation still shows the run as unfinished, its count is out of date too.
            && seen.run(&self.id).is_none_or(|run| run.phase.has_ended());
        seen.state.resources.filter(|_| is_counted)
    }

    pub(super) fn fail_for_leftovers(&mut self, count: u64) {
        let text = format!(
            "The destroy ended without an error, but the state still holds {count} resources."
        );
        self.phase = Phase::Failed;
        self.error = Some(errors::of_class(ErrorClass::Leftovers, Some(text)));
    }

    pub(super) fn sort_key(&self) -> (u64, &str) {
        (self.order, &self.id)
    }

    /// Whether it is a full destroy that had not already ended when the deletion began.
    pub(super) fn serves_deletion(&self, subject: &Subject) -> bool {
        subject.deleting_since.is_some_and(|began| {
            self.is_full_destroy()
                && (self.is_ours() || !self.phase.has_ended() || self.phase_since >= Some(began))
        })
    }
}
