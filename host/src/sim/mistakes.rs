//! Everyday mistakes: an object is copied, restored without its status, or loses its policy.

use runwarden_sdk::Kind;

use super::Simulation;
use super::format::{Event, Status};
use super::object::Object;
use crate::lifecycle::{self, Bounds, Condition, Context, Effect, Observation, Reason};

/// What has been done wrong so far.
#[derive(Debug, Default)]
pub struct Mistakes {
    pub policy_removed: bool,
    copy: Twin,
}

/// A second object for the same workspace or state.
#[derive(Debug, Default)]
enum Twin {
    #[default]
    None,
    Waiting(Box<Object>, Status),
    Gone,
    /// The first object has let go, and this one is the simulation's object from now on.
    TookOver,
}

impl Mistakes {
    /// The name of the copy, while it waits for the first object.
    pub fn successor(&self) -> Option<String> {
        match &self.copy {
            Twin::Waiting(copy, _) => Some(copy.subject.object.name.clone()),
            _ => None,
        }
    }
}

impl Simulation<'_> {
    /// Whether the object that the simulation began with has gone.
    pub(super) fn is_gone(&self) -> bool {
        self.operator.released || matches!(self.mistakes.copy, Twin::TookOver)
    }

    pub(super) fn status_of_copy(&self) -> Option<Status> {
        match &self.mistakes.copy {
            Twin::None => None,
            Twin::Waiting(_, status) => Some(*status),
            Twin::TookOver if !self.operator.released => {
                let condition = self.operator.status.as_ref();
                Some(condition.map_or(Status::Reconciling, |(it, _)| it.health.into()))
            }
            _ => Some(Status::Gone),
        }
    }

    /// Whether this mistake can be made or undone now, and if not, why not.
    pub(super) fn allows(&self, event: &Event) -> Option<(bool, &'static str)> {
        let (mistakes, world) = (&self.mistakes, &self.world);
        let at_rest = self.operator.is_at_rest(self.now);
        Some(match event {
            Event::Copy if self.is_gone() || !world.exists => (false, "the object is gone"),
            Event::Copy => (
                at_rest && matches!(mistakes.copy, Twin::None | Twin::Gone),
                "there is a copy already",
            ),
            Event::DeleteCopy => (
                matches!(mistakes.copy, Twin::Waiting(..) | Twin::TookOver),
                "there is no copy",
            ),
            Event::Restore if self.object.is_deleting() => (false, "the object is being deleted"),
            Event::Restore => {
                let mut open = world.open();
                let at_work =
                    world.kind == Kind::Stack && open.any(|it| it.seen.phase.is_executing());
                (
                    at_rest && world.accepted.is_empty() && !at_work,
                    "a run is executing",
                )
            }
            Event::RemovePolicy => (at_rest && !mistakes.policy_removed, "it is removed already"),
            Event::RestorePolicy => (mistakes.policy_removed, "no policy is removed"),
            _ => return None,
        })
    }

    pub(super) fn copy(&mut self) {
        let name = format!("{}-copy", self.object.subject.object.name);
        self.reconcile_copy(self.object.again(name, self.now));
    }

    pub(super) fn delete_copy(&mut self) {
        match &self.mistakes.copy {
            Twin::Waiting(copy, _) => {
                let mut copy = Object::clone(copy);
                copy.delete(self.now);
                self.reconcile_copy(copy);
            }
            _ => self.object.delete(self.now),
        }
    }

    pub(super) fn restore(&mut self) {
        let name = self.object.subject.object.name.clone();
        let mut restored = self.object.again(name, self.now);
        // A Workspace's backend keeps in an annotation which requests it has served.
        let memory = &self.object.memory;
        if self.world.kind == Kind::Workspace && memory.intent.is_none() && !memory.owes_a_run() {
            restored.memory.served.clone_from(&memory.served);
        }
        self.replace_object(restored);
    }

    pub(super) fn remove_policy(&mut self) {
        let mut roster = |removed| {
            self.policies.bind(&self.object.subject.object, removed);
            self.policies.roster()
        };
        let (before, after) = (roster(false), roster(true));
        let gone = before
            .into_iter()
            .filter(|(name, _)| !after.contains_key(name));
        self.audit.unguarded = gone.flat_map(|(_, binding)| binding.steps).collect();
        self.mistakes.policy_removed = true;
    }

    /// Lets a waiting copy take over once the first object has let go. Returns whether it has.
    pub(super) fn hand_over(&mut self) -> bool {
        let copy = match &self.mistakes.copy {
            Twin::Waiting(copy, _) if self.operator.released => Object::clone(copy),
            _ => return false,
        };
        self.say(|_| "the copy takes over");
        self.mistakes.copy = Twin::TookOver;
        self.replace_object(copy);
        true
    }

    fn replace_object(&mut self, object: Object) {
        self.object = object;
        self.world.inputs = self.object.inputs.digest();
        self.world.change_hands(self.now);
        self.operator.meet(self.now);
        self.audit.unguarded.clear();
        self.audit.contested = self.mistakes.successor().is_some();
    }

    /// Its backend finds the first object's claim, and looks no further.
    fn reconcile_copy(&mut self, mut copy: Object) {
        let message = format!("{} already manages it.", self.object.subject.object.name);
        let seen =
            Observation::foreign(Condition::stalled(Reason::AlreadyOwned, message).with_exit());
        let context = Context {
            now: self.now,
            nonce: "nonce-of-the-copy".into(),
            bounds: Bounds::default(),
        };
        (self.policies).bind(&copy.subject.object, self.mistakes.policy_removed);
        let outcome = lifecycle::decide(&copy.subject, &seen, copy.memory, self.policies, &context);
        copy.memory = outcome.memory.clone();
        self.audit.copy_passed(&outcome, &copy);
        self.mistakes.copy = match outcome.effect {
            Some(Effect::Release { .. }) => Twin::Gone,
            _ => Twin::Waiting(Box::new(copy), outcome.condition.health.into()),
        };
        self.audit.contested = self.mistakes.successor().is_some();
        self.say(|it| {
            format!(
                "the copy is {}",
                it.status_of_copy().unwrap_or(Status::Gone)
            )
        });
    }
}
