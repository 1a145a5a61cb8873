//! Makes a timeline's events happen: what people do, and what goes wrong.

use runwarden_sdk::time::{Duration, Timestamp, hours, minutes};
use runwarden_sdk::{Actor, ApplyMethod, DeletionPolicy, Kind};

use super::Simulation;
use super::format::{Condition, Edit, Event, Holder, NewRun, RunType};
use super::world::Run;
use crate::lifecycle::annotations::{ABANDON, ACKNOWLEDGE, APPROVE, RUN_REQUEST, UNLOCK};
use crate::lifecycle::{Effect, ObservedRun, Reason};

/// How long an event waits for what it needs.
pub const PATIENCE: Duration = hours(24);
/// How long after a change someone who helps takes a look.
const RESPONSE: Duration = minutes(10);
/// How many runs they ask for before they give up.
const MAX_REQUESTS: u32 = 3;

/// What the people around an object have in mind.
#[derive(Debug, Default)]
pub struct People {
    pub next_visit: Option<Timestamp>,
    helping: bool,
    requests: u32,
    /// How many events there have been, which makes each new value differ from the last.
    events: u32,
}

impl People {
    pub fn rouse(&mut self, now: Timestamp) {
        if self.helping {
            self.next_visit.get_or_insert(now + RESPONSE);
        }
    }
}

impl Simulation<'_> {
    /// Waits for what the event needs, makes it happen and lets the operator react.
    /// The error says what never came about.
    pub fn perform(&mut self, event: &Event) -> Result<(), &'static str> {
        self.wait_until(PATIENCE, |now| now.lacks(event).is_none());
        if let Some(lack) = self.lacks(event) {
            return Err(lack);
        }
        match event {
            Event::Wait(time) => self.wait(*time),
            Event::Until(_) | Event::Expect(_) => {}
            _ => {
                self.say(|_| format!("> {event}"));
                self.happen(event);
                self.notice();
                self.react();
            }
        }
        Ok(())
    }

    /// Why the event cannot happen now, if it cannot.
    pub(super) fn lacks(&self, event: &Event) -> Option<&'static str> {
        let (world, head) = (&self.world, self.world.head());
        let (possible, lack) = match event {
            Event::Until(condition) => (self.holds(condition), "it never came about"),
            Event::Approve | Event::Confirm | Event::Discard => (
                head.is_some_and(Run::awaits_confirmation),
                "no plan awaits confirmation",
            ),
            Event::Cancel => (
                world
                    .at_hand()
                    .is_some_and(|run| run.seen.phase.is_executing() || run.hangs()),
                "no run is executing",
            ),
            Event::Acknowledge => (
                self.to_acknowledge().is_some(),
                "no run left the state suspect, and no policy is missing",
            ),
            Event::Unlock | Event::RequestUnlock => (world.lock.is_some(), "nothing is locked"),
            Event::Start(_) | Event::Lock(_) | Event::Resources(_) if !world.exists => {
                (false, "the state is deleted")
            }
            Event::Start(new) => match new.long().started_by.map(|word| word.0) {
                Some(Actor::Operator) => (false, "the operator starts a run only on `request`"),
                Some(Actor::Backend) => (
                    world.kind == Kind::Workspace,
                    "a Stack's backend starts no run",
                ),
                _ => return None,
            },
            Event::Lock(Holder::OwnPod) if world.kind != Kind::Stack => {
                (false, "a Workspace has no Pods")
            }
            Event::Lock(_) => (!world.is_locked(), "the state stays locked"),
            Event::Resources(_) => (
                head.is_none_or(|run| !run.seen.phase.is_executing()),
                "a run is executing",
            ),
            _ => self.allows(event)?,
        };
        (!possible).then_some(lack)
    }

    /// If someone who helps is due, has them do one thing. Returns whether they did.
    pub(super) fn visit(&mut self) -> bool {
        let due = self.people.next_visit.take_if(|at| *at <= self.now);
        let Some(event) = due.and_then(|_| self.remedy()) else {
            return false;
        };
        self.people.requests += u32::from(matches!(event, Event::Request(_)));
        self.say(|_| format!("> {event} (help)"));
        self.happen(&event);
        true
    }

    fn holds(&self, condition: &Condition) -> bool {
        let run = match condition.run {
            Some(number) => (number.checked_sub(1)).and_then(|index| self.world.runs.get(index)),
            None => self.world.runs.last(),
        };
        (condition.run.is_none() || run.is_some())
            && (condition.phase).is_none_or(|p| run.is_some_and(|run| run.phases.contains(&p.0)))
            && (condition.reason).is_none_or(|reason| self.reason() == Some(reason.0))
    }

    fn reason(&self) -> Option<Reason> {
        let (condition, _) = self.operator.status.as_ref()?;
        (!self.operator.released).then_some(condition.reason)
    }

    /// The value for `runwarden.io/acknowledge`: a suspect run's id comes before a missing policy's word.
    fn to_acknowledge(&self) -> Option<String> {
        let (memory, world) = (&self.object.memory, &self.world);
        let run = world.unsaved.map(|index| world.runs[index].seen.id.clone());
        match self.consent() {
            Some(consent) if memory.suspect_run().is_none() => Some(consent),
            consent => run.or(consent),
        }
    }

    fn consent(&self) -> Option<String> {
        (self.object.memory.protections).consent(&self.object.subject.uid)
    }

    /// What a person would do about the object as it stands. They never get round a policy.
    fn remedy(&self) -> Option<Event> {
        let (reason, object, world) = (self.reason()?, &self.object, &self.world);
        let unmarked = |key, run: &Run| !object.is_annotated(key, &run.seen.id);
        let soft = object.subject.object.deletion_policy == DeletionPolicy::Soft;
        let neighbours = Edit {
            dependents: Some(Vec::new()),
            dependencies: Some(Default::default()),
            ..Edit::default()
        };
        let failed = matches!(
            reason,
            Reason::RunFailed | Reason::DestroyNeeded | Reason::NotApplied
        );
        Some(match (world.at_hand(), self.to_acknowledge()) {
            _ if object.subject.crd_deleting && !object.is_annotated(ABANDON, "true") => {
                Event::Abandon
            }
            _ if world.lock.is_some() => Event::Unlock,
            _ if world.unreadable => Event::StateReadable,
            _ if self.mistakes.successor().is_some() => Event::DeleteCopy,
            (_, Some(word)) if !object.is_annotated(ACKNOWLEDGE, &word) => Event::Acknowledge,
            (Some(run), _) if run.hangs() => Event::Cancel,
            (Some(run), _) if run.awaits_confirmation() && unmarked(APPROVE, run) => Event::Approve,
            _ if !object.dependents.is_empty() || object.dependencies.values().any(|up| !up) => {
                Event::Edit(neighbours)
            }
            (None, _) if object.is_deleting() && soft && world.resources > 0 => Event::Resources(0),
            _ if failed && self.people.requests < MAX_REQUESTS => Event::Request(RunType::Apply),
            _ => return None,
        })
    }

    fn happen(&mut self, event: &Event) {
        self.people.events += 1;
        self.audit.person_acted();
        let (now, serial) = (self.now, self.people.events);
        let (object, world) = (&mut self.object, &mut self.world);
        let run = world.at_hand().map(|run| run.seen.id.clone());
        let run = run.unwrap_or_default();
        match event {
            Event::Wait(_) | Event::Until(_) | Event::Expect(_) => {}
            Event::Delete | Event::DeleteCrd => {
                object.subject.crd_deleting |= *event == Event::DeleteCrd;
                object.delete(now);
            }
            Event::Request(sort) => object.annotate(RUN_REQUEST, &format!("{sort}:{serial}")),
            Event::Change(input) => {
                object.inputs.insert(input, [serial.to_string()]);
                world.inputs = object.inputs.digest();
            }
            Event::Edit(edit) => object.edit(edit),
            Event::Approve => object.annotate(APPROVE, &run),
            Event::Acknowledge => self.acknowledge(),
            Event::Abandon => object.annotate(ABANDON, "true"),
            Event::RequestUnlock => {
                (world.lock.iter()).for_each(|l| object.annotate(UNLOCK, &l.id))
            }
            Event::Copy => self.copy(),
            Event::DeleteCopy => self.delete_copy(),
            Event::Restore => self.restore(),
            Event::RemovePolicy => self.remove_policy(),
            Event::RestorePolicy => {
                self.mistakes.policy_removed = false;
                self.audit.unguarded.clear();
            }
            Event::StateUnreadable => world.unreadable = true,
            Event::StateReadable => world.unreadable = false,
            Event::Start(new) => self.start(new.long()),
            Event::Confirm => world.carry_out(&Effect::Approve { run }, Actor::Person, now),
            Event::Discard => world.carry_out(&Effect::Discard { run }, Actor::Person, now),
            Event::Cancel => world.carry_out(&Effect::Cancel { run }, Actor::Person, now),
            Event::Lock(holder) => world.take_lock(*holder, now),
            Event::Unlock => world.lock = None,
            Event::Resources(count) => world.write_state(*count, now),
            Event::Drift => world.drift = Some((serial, now)),
            Event::Help => {
                self.people.helping = true;
                world.outcomes.clear();
            }
            Event::Restart => self.restart(),
            Event::Outage(time) => self.operator.lose_backend_until(now + *time),
            Event::Fault(fault) => self.operator.faults.push_back(*fault),
        }
    }

    fn acknowledge(&mut self) {
        let word = self.to_acknowledge();
        if word == self.consent() {
            self.audit.unguarded.clear();
        }
        (word.iter()).for_each(|word| self.object.annotate(ACKNOWLEDGE, word));
    }

    fn start(&mut self, new: NewRun) {
        let object = &self.object.subject.object;
        let by_itself = object.kind == Kind::Workspace && object.apply_method == ApplyMethod::Auto;
        let seen = ObservedRun {
            operation: new.operation.0,
            plan_only: new.plan_only.unwrap_or(false),
            targets: new.targets,
            started_by: new.started_by.map_or(Actor::Person, |word| word.0),
            input_digest: Some(self.object.inputs.digest()),
            auto_apply: new.auto_apply.unwrap_or(by_itself),
            ..ObservedRun::default()
        };
        self.world.enqueue(seen, self.now);
    }
}
