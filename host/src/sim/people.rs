//! Makes a timeline's events happen: what people do, and what goes wrong.

use runwarden_sdk::time::{Duration, Timestamp, minutes};
use runwarden_sdk::{Actor, ApplyMethod, Approval, DeletionPolicy, Kind, Operation, Verdict};

use super::duplicate::Duplicate;
use super::environment::Environment;
use super::format::{Condition, Edit, Either, Event, Holder, NewRun, Person, RunType};
use super::world::Run;
use crate::lifecycle::annotations::{ABANDON, ACKNOWLEDGE, APPROVE, OVERRIDE, RUN_REQUEST, UNLOCK};
use crate::lifecycle::{Effect, ObservedApproval, ObservedRun, Reason};

/// After the event `help`: how long after a change a person looks at the object.
const RESPONSE: Duration = minutes(10);
/// How many runs that person asks for before giving up.
const MAX_REQUESTS: u32 = 3;
/// How many colleagues that person asks to approve a plan by name.
const MAX_APPROVERS: usize = 5;

/// The people around an object.
#[derive(Debug, Default)]
pub struct People {
    /// When a person who helps next looks at the object.
    pub next_visit: Option<Timestamp>,
    /// The copy of the object that they have made.
    pub copy: Duplicate,
    helping: bool,
    requests: u32,
    /// How many events there have been, which makes each new value differ from the last.
    events: u32,
}

impl People {
    /// Schedules a visit if a person is helping, because something has changed.
    pub fn notify(&mut self, now: Timestamp) {
        if self.helping {
            self.next_visit.get_or_insert(now + RESPONSE);
        }
    }

    /// Why the event cannot happen now, if it cannot.
    pub fn lacks(&self, event: &Event, env: &Environment<'_>) -> Option<&'static str> {
        let (world, head) = (&env.world, env.world.head());
        let at_rest = env.operator.is_at_rest(env.now);
        let (possible, lack) = match event {
            Event::Until(condition) => (holds(condition, env), "it never came about"),
            Event::Approve
            | Event::ApproveAs(_)
            | Event::RejectAs(_)
            | Event::Confirm
            | Event::Discard => (
                head.is_some_and(Run::awaits_confirmation),
                "no plan awaits confirmation",
            ),
            Event::Cancel => (
                world
                    .first_open_run()
                    .is_some_and(|run| run.seen.phase.is_executing() || run.hangs()),
                "no run is executing",
            ),
            Event::Acknowledge => (
                to_acknowledge(env).is_some(),
                "no run left the state suspect, and no policy is missing",
            ),
            Event::Override => (to_override(env).is_some(), "no policy can be overridden"),
            Event::Unlock | Event::RequestUnlock => {
                (world.state.lock.is_some(), "nothing is locked")
            }
            Event::Start(_) | Event::Lock(_) | Event::Resources(_) if !world.state.exists => {
                (false, "the state is deleted")
            }
            Event::Start(new) => match new.long().started_by.map(|word| word.0) {
                Some(Actor::Operator) => (false, "the operator starts a run only on `request`"),
                Some(Actor::Backend) => (
                    world.state.kind != Kind::Stack,
                    "only HCP has runs that start by themselves",
                ),
                _ => return None,
            },
            Event::Lock(Holder::OwnPod) if world.state.kind != Kind::Stack => {
                (false, "a Workspace has no Pods")
            }
            Event::Lock(_) => (!world.is_locked(), "the state stays locked"),
            Event::Resources(_) => (
                head.is_none_or(|run| !run.seen.phase.is_executing()),
                "a run is executing",
            ),
            Event::Copy if self.copy.original_is_gone(env) || !world.state.exists => {
                (false, "the object is gone")
            }
            Event::Copy => (at_rest && !self.copy.exists(), "there is a copy already"),
            Event::DeleteCopy => (self.copy.exists(), "there is no copy"),
            Event::Restore if env.object.is_deleting() => (false, "the object is being deleted"),
            Event::Restore => {
                let mut open = world.open();
                let at_work =
                    world.state.kind == Kind::Stack && open.any(|it| it.seen.phase.is_executing());
                (
                    at_rest && world.accepted.is_empty() && !at_work,
                    "a run is executing",
                )
            }
            Event::RemovePolicy => (at_rest && !env.policy_removed, "it is removed already"),
            Event::RestorePolicy => (env.policy_removed, "no policy is removed"),
            _ => return None,
        };
        (!possible).then_some(lack)
    }

    /// Has a person who helps do one thing, if a visit is due. Returns whether they did.
    pub fn visit(&mut self, env: &mut Environment<'_>) -> bool {
        let due = self.next_visit.take_if(|at| *at <= env.now);
        let Some(event) = due.and_then(|_| self.remedy(env)) else {
            return false;
        };
        self.requests += u32::from(matches!(event, Event::Request(_)));
        env.say(|_| format!("> {event} (help)"));
        self.happen(&event, env);
        true
    }

    /// What a person would do about the object's current condition. They never bypass a policy.
    fn remedy(&self, env: &Environment<'_>) -> Option<Event> {
        let (reason, object, world) = (reason(env)?, &env.object, &env.world);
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
        let is_held = reason == Reason::PolicyHold && object.is_deleting();
        // After a restore, the operator no longer knows a run that it started as its own.
        let own = (object.memory.tracked.as_ref()).filter(|it| it.started_by == Actor::Operator);
        let is_a_persons_to_discard = |run: &Run| {
            let is_own = own.is_some_and(|own| own.id == run.seen.id);
            run.awaits_confirmation() && !is_own && run.seen.operation != Operation::Destroy
        };
        Some(match (world.first_open_run(), to_acknowledge(env)) {
            _ if object.subject.crd_deleting && !object.is_annotated(ABANDON, "true") => {
                Event::Abandon
            }
            _ if world.state.lock.is_some() => Event::Unlock,
            _ if world.state.unreadable => Event::StateReadable,
            _ if object.successor.is_some() => Event::DeleteCopy,
            (_, Some(word)) if !object.is_annotated(ACKNOWLEDGE, &word) => Event::Acknowledge,
            (Some(run), _) if run.hangs() => Event::Cancel,
            (Some(run), _) if run.awaits_confirmation() && unmarked(APPROVE, run) => Event::Approve,
            (Some(run), _) if is_held && is_a_persons_to_discard(run) => Event::Discard,
            _ if !object.dependents.is_empty() || object.dependencies.values().any(|up| !up) => {
                Event::Edit(neighbours)
            }
            (None, _) if object.is_deleting() && soft && world.state.resources > 0 => {
                Event::Resources(0)
            }
            _ if failed && self.requests < MAX_REQUESTS => Event::Request(RunType::Apply),
            (Some(run), _) if run.awaits_confirmation() => next_approver(run, env)?,
            _ => return None,
        })
    }

    /// Makes the event happen now.
    pub fn happen(&mut self, event: &Event, env: &mut Environment<'_>) {
        self.events += 1;
        env.audit.person_acted();
        let (now, serial) = (env.now, self.events);
        let (object, world) = (&mut env.object, &mut env.world);
        let run = world.first_open_run().map(|run| run.seen.id.clone());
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
            Event::Commit(commit) => {
                let commit = world.commit.insert(commit.long().into());
                if world.state.kind == Kind::Stack {
                    object.inputs.insert("commit", [&commit.id]);
                    world.inputs = object.inputs.digest();
                }
            }
            Event::Fleet(others) => env.others = (others.clone(), now),
            Event::Edit(edit) => object.edit(edit),
            Event::Approve => object.annotate(APPROVE, &run),
            Event::ApproveAs(person) => sign(env, run, person.long(), Verdict::Approve),
            Event::RejectAs(person) => sign(env, run, person.long(), Verdict::Reject),
            Event::Acknowledge => acknowledge(env),
            Event::Override => {
                (to_override(env).iter()).for_each(|value| env.object.annotate(OVERRIDE, value));
            }
            Event::Abandon => object.annotate(ABANDON, "true"),
            Event::RequestUnlock => {
                (world.state.lock.iter()).for_each(|l| object.annotate(UNLOCK, &l.id))
            }
            Event::Copy => self.copy.create(env),
            Event::DeleteCopy => self.copy.delete(env),
            Event::Restore => env.restore(),
            Event::RemovePolicy => env.remove_policy(),
            Event::RestorePolicy => {
                env.policy_removed = false;
                env.audit.unguarded.clear();
            }
            Event::StateUnreadable => world.state.unreadable = true,
            Event::StateReadable => world.state.unreadable = false,
            Event::Start(new) => start(new.long(), env),
            Event::Confirm => world.carry_out(&Effect::Approve { run }, Actor::Person, now),
            Event::Discard => world.carry_out(&Effect::Discard { run }, Actor::Person, now),
            Event::Cancel => world.carry_out(&Effect::Cancel { run }, Actor::Person, now),
            Event::Lock(holder) => world.state.take_lock(*holder, now),
            Event::Unlock => world.state.lock = None,
            Event::Resources(count) => world.state.write(*count, now),
            Event::Drift => world.state.drift = Some((serial, now)),
            Event::Help => {
                self.helping = true;
                world.outcomes.clear();
            }
            Event::Restart => env.restart(),
            Event::Outage(time) => {
                env.operator.outage_until = env.operator.outage_until.max(Some(now + *time));
            }
            Event::Fault(fault) => env.operator.faults.push_back(*fault),
        }
    }
}

fn holds(condition: &Condition, env: &Environment<'_>) -> bool {
    let run = match condition.run {
        Some(number) => (number.checked_sub(1)).and_then(|index| env.world.runs.get(index)),
        None => env.world.runs.last(),
    };
    (condition.run.is_none() || run.is_some())
        && (condition.phase).is_none_or(|p| run.is_some_and(|run| run.phases.contains(&p.0)))
        && (condition.reason).is_none_or(|wanted| reason(env) == Some(wanted.0))
}

fn reason(env: &Environment<'_>) -> Option<Reason> {
    let (condition, _) = env.operator.status.as_ref()?;
    (!env.operator.released).then_some(condition.reason)
}

/// The value for `runwarden.io/acknowledge`: a suspect run's id if there is one, and otherwise the
/// value that acknowledges a missing policy.
fn to_acknowledge(env: &Environment<'_>) -> Option<String> {
    let (memory, world) = (&env.object.memory, &env.world);
    let run = world
        .state
        .unsaved
        .map(|index| world.runs[index].seen.id.clone());
    match consent(env) {
        Some(consent) if memory.suspect_run().is_none() => Some(consent),
        consent => run.or(consent),
    }
}

/// The value for `runwarden.io/override` that the object's status offers.
fn to_override(env: &Environment<'_>) -> Option<String> {
    let (condition, _) = env.operator.status.as_ref()?;
    (condition.consent.clone()).filter(|_| condition.reason.is_policy_refusal())
}

fn consent(env: &Environment<'_>) -> Option<String> {
    (env.object.memory.protections).consent(&env.object.subject.uid)
}

fn acknowledge(env: &mut Environment<'_>) {
    let word = to_acknowledge(env);
    if word == consent(env) {
        env.audit.unguarded.clear();
    }
    (word.iter()).for_each(|word| env.object.annotate(ACKNOWLEDGE, word));
}

fn sign(env: &mut Environment<'_>, run: String, person: Person, verdict: Verdict) {
    env.object.approvals.push(ObservedApproval {
        run,
        approval: Approval::new(person.user, person.groups, verdict),
        ..ObservedApproval::default()
    });
}

/// Another approval, if a policy still waits for a person.
fn next_approver(run: &Run, env: &Environment<'_>) -> Option<Event> {
    let theirs = (env.object.approvals.iter()).filter(|it| it.run == run.seen.id);
    let number = theirs.count() + 1;
    let person = Person {
        user: format!("approver-{number}"),
        groups: env.policies.groups(),
    };
    let is_asked = reason(env) == Some(Reason::AwaitingApproval) && env.operator.needs_person;
    (is_asked && number <= MAX_APPROVERS).then_some(Event::ApproveAs(Either::Long(person)))
}

fn start(new: NewRun, env: &mut Environment<'_>) {
    let object = &env.object.subject.object;
    let by_itself = object.kind != Kind::Stack && object.apply_method == ApplyMethod::Auto;
    let seen = ObservedRun {
        operation: new.operation.0,
        plan_only: new.plan_only.unwrap_or(false),
        targets: new.targets,
        started_by: new.started_by.map_or(Actor::Person, |word| word.0),
        input_digest: Some(env.object.inputs.digest()),
        auto_apply: new.auto_apply.unwrap_or(by_itself),
        ..ObservedRun::default()
    };
    env.world.enqueue(seen, env.now);
}
