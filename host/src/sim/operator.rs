//! The simulated operator: observe, decide, store, act, record, with a fault between any two.

use std::collections::VecDeque;

use runwarden_sdk::time::{Duration, Timestamp, minutes, seconds};
use runwarden_sdk::{Action, Input};

use super::format::{Fault, Status};
use super::object::Object;
use super::world::{self, World};
use super::{Pace, Simulation};
use crate::lifecycle::{
    self, Bounds, Condition, Context, Decision, Effect, Failure, Observation, Outcome, PolicyChain,
    Reason, Roster, Verdict, Vote,
};

const RESTART: Duration = seconds(5);
const LATE: Duration = seconds(30);
const OVERDUE: Duration = seconds(90);
const STALE: Duration = seconds(15);
/// More passes than this at one instant are a hot loop.
const MAX_PASSES_AT_ONCE: u32 = 100;

/// The operator's side of a simulation.
#[derive(Debug, Default)]
pub struct Operator {
    /// What the object's status says, with the policy that it comes from.
    pub status: Option<(Condition, Option<String>)>,
    /// Whether it has removed its finalizer.
    pub released: bool,
    /// What befalls its next requests.
    pub faults: VecDeque<Fault>,
    /// What befalls the pass that is the nth to write, be it only to the object.
    pub nth_write: Option<(u32, Fault)>,
    pub passes: u32,
    /// How many of them wrote the memory, or would have but for a fault.
    pub writes: u32,
    wake: Option<Timestamp>,
    down_until: Timestamp,
    outage_until: Option<Timestamp>,
    in_flight: Vec<(Timestamp, Effect)>,
    stale_object: Option<Object>,
    stale_world: Option<(Timestamp, World)>,
    /// The last instant with a pass, and how many it had.
    burst: (Timestamp, u32),
    idle_passes: u32,
    /// The moment until which a policy last said to wait.
    awaited: Option<Timestamp>,
}

/// Passes questions on, and notes the earliest moment until which a policy says to wait.
struct Listening<'a> {
    policies: &'a mut dyn PolicyChain,
    awaited: Option<Timestamp>,
}

impl Operator {
    pub fn new(now: Timestamp) -> Self {
        Self {
            wake: Some(now),
            ..Self::default()
        }
    }

    /// Something that it watches has changed.
    pub fn rouse(&mut self, now: Timestamp) {
        (self.wake, self.idle_passes) = (Some(now.max(self.down_until)), 0);
    }

    pub fn next_timer(&self) -> Option<Timestamp> {
        let wake = self.wake.filter(|_| !self.released);
        let stale_until = self.stale_world.as_ref().map(|(until, _)| *until);
        let arrivals = self.in_flight.iter().map(|(at, _)| *at);
        let timers = [wake, stale_until, self.outage_until].into_iter().flatten();
        timers.chain(arrivals).min()
    }

    /// A new object has appeared, which has no status and has asked for nothing.
    pub fn meet(&mut self, now: Timestamp) {
        (self.status, self.released, self.stale_object) = (None, false, None);
        self.stale_world = None;
        self.in_flight.clear();
        self.rouse(now);
    }

    /// Whether it is running, and no request of its is on the way.
    pub fn is_at_rest(&self, now: Timestamp) -> bool {
        self.down_until <= now && self.in_flight.is_empty()
    }

    pub fn lose_backend_until(&mut self, until: Timestamp) {
        self.outage_until = self.outage_until.max(Some(until));
    }

    fn next_fault(&mut self, has_request: bool) -> Option<Fault> {
        self.writes += 1;
        let planted = self.nth_write.take_if(|(nth, _)| *nth == self.writes);
        let armed = || has_request.then(|| self.faults.pop_front()).flatten();
        planted.map(|(_, fault)| fault).or_else(armed)
    }

    /// When to wake after a pass that wrote nothing, if there is no time to wake as often as asked.
    fn hurry(&mut self, now: Timestamp, awaited: Option<Timestamp>) {
        // The same moment twice is a policy's deadline, where two different ones are its polling.
        let deadline = awaited.filter(|_| awaited == self.awaited);
        self.awaited = awaited;
        if let Some(wake) = self.wake.filter(|&wake| wake <= now + minutes(1)) {
            let late = now + wake.since(now).doubled(self.idle_passes);
            self.wake = Some(deadline.map_or(late, |deadline| deadline.min(late)));
        }
        self.idle_passes += 1;
    }
}

impl Simulation<'_> {
    /// Makes a pass if one is due. Returns whether it was.
    pub(super) fn operate(&mut self) -> bool {
        let (now, operator) = (self.now, &mut self.operator);
        if operator.released || operator.wake.is_none_or(|wake| now < wake) {
            return false;
        }
        operator.passes += 1;
        operator.burst = match operator.burst {
            (at, count) if at == now => (now, count + 1),
            _ => (now, 1),
        };
        if operator.burst.1 > MAX_PASSES_AT_ONCE {
            operator.wake = None;
            self.audit.breach("the operator is in a hot loop");
            return false;
        }
        self.pass();
        true
    }

    /// Ends outages and stale reads, and serves late requests. Returns whether there were any.
    pub(super) fn deliver_late_requests(&mut self) -> bool {
        let (now, operator) = (self.now, &mut self.operator);
        let mut changed = operator.outage_until.take_if(|end| *end <= now).is_some();
        changed |= (operator.stale_world.take_if(|(end, _)| *end <= now)).is_some();
        for (_, effect) in operator.in_flight.extract_if(.., |(at, _)| *at <= now) {
            changed = true;
            if let (Ok(()), Effect::Start(intent)) = (self.world.serve(&effect, now), &effect)
                && let Some(run) = self.world.runs.last_mut()
            {
                run.overdue = self.object.memory.intent.as_ref() != Some(intent);
            }
        }
        changed
    }

    /// All that survives is the memory, as JSON.
    pub(super) fn restart(&mut self) {
        let json = serde_json::to_string(&self.object.memory);
        match json.and_then(|json| serde_json::from_str(&json)) {
            Ok(memory) if self.object.memory == memory => self.object.memory = memory,
            _ => self.audit.breach("the memory does not survive as JSON"),
        }
        self.operator.down_until = self.now + RESTART;
        self.operator.rouse(self.now);
    }

    fn pass(&mut self) {
        let stale = self.operator.stale_object.take();
        let object = stale.as_ref().unwrap_or(&self.object);
        (self.policies).bind(&object.subject.object, self.mistakes.policy_removed);
        let seen = self.observe(object);
        let context = Context {
            now: self.now,
            nonce: format!("nonce-{}", self.operator.passes),
            bounds: Bounds::default(),
        };
        let mut policies = Listening {
            policies: self.policies,
            awaited: None,
        };
        let memory = object.memory.clone();
        let outcome = lifecycle::decide(&object.subject, &seen, memory, &mut policies, &context);
        let awaited = policies.awaited;
        // The fence refuses whatever came of a stale object, and the watch brings the new one.
        if stale.is_some() {
            return;
        }

        self.audit.passed(&outcome, &self.object, self.now);
        if self.operator.stale_world.is_none() {
            self.audit.concluded(&outcome, &self.object, &self.world);
        }
        if outcome.effect.is_some() || outcome.memory != self.object.memory {
            return self.write(outcome);
        }
        self.operator.wake = outcome.requeue_at;
        if self.pace == Pace::Hurried {
            self.operator.hurry(self.now, awaited);
        }
        self.store(outcome);
    }

    fn observe(&self, object: &Object) -> Observation {
        if self.operator.outage_until.is_some() {
            let why = Condition::reconciling(Reason::BackendBusy, "The backend cannot be reached.");
            return Observation::unknown(why);
        }
        let mut seen = match &self.operator.stale_world {
            Some((_, world)) => world.observe(&object.memory, false),
            None => self.world.observe(&object.memory, true),
        };
        object.complete(&mut seen);
        if self.world.unreadable && seen.head.is_none() && object.awaits_an_empty_state() {
            seen.hindrance = Some(world::unreadable());
        }
        seen.successor = self.mistakes.successor().filter(|_| seen.is_known());
        seen
    }

    fn write(&mut self, mut outcome: Outcome) {
        let effect = outcome.effect.take();
        let fault = self.operator.next_fault(effect.is_some());
        if let Some(fault) = fault {
            self.say(|_| format!("fault strikes: {fault}"));
        }
        match fault {
            Some(Fault::CrashBeforeIntent) => return self.restart(),
            Some(Fault::StaleObject) => self.operator.stale_object = Some(self.object.clone()),
            Some(Fault::StaleBackend) if self.operator.stale_world.is_none() => {
                self.operator.stale_world = Some((self.now + STALE, self.world.clone()));
            }
            _ => {}
        }
        // A change to status alone wakes nothing. Another pass follows only an effect.
        self.operator.rouse(self.now);
        if effect.is_none() {
            self.operator.wake = outcome.requeue_at;
        }
        self.store(outcome);
        match (effect, fault) {
            (_, Some(Fault::CrashBeforeRequest)) => self.restart(),
            (Some(effect), _) => self.act(&effect, fault),
            (None, _) => {}
        }
    }

    fn store(&mut self, outcome: Outcome) {
        self.object.memory = outcome.memory;
        let spoke = |vote: &Vote| vote.answer.action != Action::Pass;
        for decision in (outcome.decisions.iter()).filter(|it| it.votes.iter().any(spoke)) {
            self.say(|_| describe(decision));
        }
        if self.pace == Pace::Exact {
            self.decisions.extend(outcome.decisions);
        }
        let (old, new) = (self.operator.status.take(), outcome.condition);
        let old = old.map(|(old, _)| (old.health, old.reason));
        if old != Some((new.health, new.reason)) {
            self.say(|_| format!("status {}: {}", Status::from(new.health), new.reason));
            self.people.rouse(self.now);
        }
        self.operator.status = Some((new, outcome.policy));
    }

    fn act(&mut self, effect: &Effect, fault: Option<Fault>) {
        let stale = self.operator.stale_world.as_ref();
        let shown = stale.map_or(&self.world, |(_, world)| world);
        (self.audit).requested(effect, &self.object, &self.world, shown, self.now);

        let result = self.send(effect, fault);
        self.say(|_| match &result {
            Ok(()) => format!("the backend is asked to {effect}"),
            Err(failure) => format!("the backend is asked to {effect}, but {failure}"),
        });
        if fault == Some(Fault::CrashAfterRequest) {
            return self.restart();
        }
        if result.is_ok() && matches!(effect, Effect::Release { .. }) {
            self.operator.released = true;
            return self.say(|_| "status Gone");
        }
        self.object.memory.record(effect, result);
    }

    fn send(&mut self, effect: &Effect, fault: Option<Fault>) -> Result<(), Failure> {
        match fault {
            Some(Fault::Busy) => return Err(Failure::Busy("it is busy".into())),
            Some(Fault::Refused) => return Err(Failure::Refused("it is forbidden".into())),
            Some(Fault::LostRequest) => {}
            Some(Fault::LostReply) => drop(self.world.serve(effect, self.now)),
            Some(late @ (Fault::LateRequest | Fault::OverdueRequest)) => {
                let overdue = late == Fault::OverdueRequest && matches!(effect, Effect::Start(_));
                let arrival = self.now + if overdue { OVERDUE } else { LATE };
                self.operator.in_flight.push((arrival, effect.clone()));
            }
            _ => return self.world.serve(effect, self.now),
        }
        Err(Failure::Uncertain("no reply came".into()))
    }
}

impl PolicyChain for Listening<'_> {
    fn ask(&mut self, input: &mut Input) -> Vec<Vote> {
        let votes = self.policies.ask(input);
        let waits = votes.iter().filter(|v| v.answer.action == Action::Wait);
        let ends = waits.map(|vote| input.now + vote.delay());
        self.awaited = ends.chain(self.awaited).min();
        votes
    }

    fn roster(&self) -> Roster {
        self.policies.roster()
    }
}

fn describe(decision: &Decision) -> String {
    let (step, policy, answer) = (decision.input.step, &decision.policy, &decision.answer);
    let mut text = format!("{step}? {policy} answers {answer}");
    match &decision.guard {
        Verdict::Allowed => {}
        Verdict::Deferred(why) => text += &format!("; deferred: {why}"),
        Verdict::Refused(why) => text += &format!("; refused: {why}"),
    }
    for vote in decision.votes.iter().filter(|vote| vote.shadow) {
        text += &format!("; in shadow, {} answers {}", vote.policy, vote.answer);
    }
    text
}
