//! The simulator's side of the driver, with a fault between any two of its steps.

use futures::FutureExt;
use runwarden_sdk::time::{Duration, Timestamp, seconds};
use runwarden_sdk::{Action, Input, Step};

use super::details;
use super::environment::{Environment, Pace};
use super::format::{Fault, Status};
use super::object::Object;
use super::observe::observe;
use crate::lifecycle::driver::{self, Decided, Host, HostError, Reconciled, Requeue};
use crate::lifecycle::{
    self, Bounds, Condition, Context, Decision, Effect, Failure, Observation, Outcome, PolicyChain,
    Reason, Roster, Verdict, Vote,
};

const LATE: Duration = seconds(30);
const OVERDUE: Duration = seconds(90);
const STALE: Duration = seconds(15);
const BUSY: Duration = seconds(5);
/// More reconciles than this at one instant are a hot loop.
const MAX_RECONCILES_AT_ONCE: u32 = 100;

/// One reconcile.
struct SimulatedHost<'e, 'a> {
    env: &'e mut Environment<'a>,
    /// The old version of the object that this reconcile reads, if it reads one.
    stale: Option<Object>,
    fault: Option<Fault>,
    wrote: bool,
    /// The earliest time until which a policy said to wait.
    awaited: Option<Timestamp>,
}

#[derive(Debug, PartialEq)]
enum Error {
    Crash,
    Conflict,
    ApiServer,
}

/// Forwards questions to the policies, and records the earliest time until which one says to wait.
struct Listening<'a> {
    policies: &'a mut dyn PolicyChain,
    awaited: &'a mut Option<Timestamp>,
}

/// Reconciles the object if that is due. Returns whether it was.
pub fn reconcile_if_due(env: &mut Environment<'_>) -> bool {
    match env.operator.begin(env.now) {
        None => return false,
        Some(..=MAX_RECONCILES_AT_ONCE) => {}
        Some(_) => {
            env.audit.breach("the operator is in a hot loop");
            return false;
        }
    }
    let mut host = SimulatedHost {
        stale: env.operator.stale_object.take(),
        fault: env.operator.delayed_fault.take(),
        wrote: false,
        awaited: None,
        env,
    };
    let reconciled = driver::reconcile(&mut host).now_or_never();
    let (now, env) = (host.env.now, &mut *host.env);
    let failures = std::mem::take(&mut env.operator.failures);
    match reconciled.expect("the simulator never waits") {
        Err(Error::Crash) => env.restart(),
        Err(error) | Ok(Reconciled::Failed(error)) => {
            env.operator.failures = failures + 1;
            (env.operator).requeue(now + driver::retry(&error, failures).into());
        }
        Ok(_) if host.wrote => env.operator.idle = 0,
        Ok(_) if env.pace == Pace::Hurried => env.operator.skip_ahead(now, host.awaited),
        Ok(_) => {}
    }
    true
}

impl Host for SimulatedHost<'_, '_> {
    type Error = Error;

    async fn observe(&mut self) -> Result<Observation, Error> {
        let (env, object) = (&*self.env, self.stale.as_ref().unwrap_or(&self.env.object));
        if self.fault == Some(Fault::FailedObservation) {
            return Err(Error::ApiServer);
        }
        if env.operator.outage_until.is_some() {
            let why = Condition::reconciling(Reason::BackendBusy, "The server cannot be reached.");
            return Ok(Observation::unknown(why));
        }
        let mut seen = match &env.operator.stale_world {
            Some((_, world)) => observe(world, &object.memory, false),
            None => observe(&env.world, &object.memory, true),
        };
        object.complete(&mut seen);
        seen.successor = env.object.successor.clone().filter(|_| seen.is_known());
        Ok(seen)
    }

    async fn decide(&mut self, mut seen: Observation) -> Result<Decided, Error> {
        if self.fault.take() == Some(Fault::BusyPolicy) {
            return Ok(Decided::PolicyBusy(BUSY.into()));
        }
        let env = &mut *self.env;
        let object = self.stale.as_ref().unwrap_or(&env.object);
        (env.policies).bind(&object.subject.object, env.policy_removed);
        let ended = seen.ended_plan_only.as_mut();
        let plan_only = ended.and_then(|it| Some((it.run.id.clone(), it.plan.as_mut()?)));
        let plans = (seen.head.clone().zip(seen.plan.as_mut()).into_iter()).chain(plan_only);
        let details =
            plans.map(|(run, plan)| (run, details::take(plan, env.policies.needs()).into()));
        let details = details.collect();
        env.policies.set_details(details);
        let (others, since) = &env.others;
        seen.fleet = others.after(env.now.since(*since));
        let context = Context {
            now: env.now,
            nonce: format!("nonce-{}", env.operator.reconciles),
            bounds: Bounds::default(),
        };
        let mut policies = Listening {
            policies: env.policies,
            awaited: &mut self.awaited,
        };
        let memory = object.memory.clone();
        let outcome = lifecycle::decide(&object.subject, &seen, memory, &mut policies, &context);
        Ok(Decided::Outcome(Box::new(outcome)))
    }

    async fn store(&mut self, outcome: Option<&Outcome>) -> Result<(), Error> {
        let env = &mut *self.env;
        let outcome = match outcome {
            _ if self.stale.is_some() => return Err(Error::Conflict),
            Some(outcome) => outcome,
            None => return Ok(()),
        };
        env.audit.decided(outcome, &env.object, env.now);
        if env.operator.stale_world.is_none() {
            env.audit.concluded(outcome, &env.object, &env.world);
        }
        self.wrote = outcome.effect.is_some() || outcome.memory != env.object.memory;
        if self.wrote {
            self.fault = env.operator.next_fault(outcome.effect.is_some());
            self.fault.map_or(Ok(()), |fault| strike(env, fault))?;
            env.object.memory = outcome.memory.clone();
        }
        set_status(env, outcome);
        self.fail_on(Fault::CrashBeforeRequest, Error::Crash)
    }

    async fn act(&mut self, effect: &Effect, _: &Outcome) -> Result<(), Failure> {
        let env = &mut *self.env;
        let stale = env.operator.stale_world.as_ref();
        let shown = stale.map_or(&env.world, |(_, world)| world);
        (env.audit).requested(effect, &env.object, &env.world, shown, env.now);

        let result = send(env, effect, self.fault);
        env.say(|_| match &result {
            Ok(()) => format!("the executor is asked to {effect}"),
            Err(failure) => format!("the executor is asked to {effect}, but {failure}"),
        });
        result
    }

    async fn record(&mut self, effect: &Effect, result: Result<(), Failure>) -> Result<(), Error> {
        self.write_after_request()?;
        self.env.object.memory.record(effect, result);
        Ok(())
    }

    async fn release(&mut self) -> Result<(), Error> {
        self.write_after_request()?;
        self.env.operator.released = true;
        self.env.say(|_| "status Gone");
        Ok(())
    }

    fn requeue(&mut self, when: Requeue) {
        self.env.operator.requeue(match when {
            Requeue::Now => self.env.now,
            Requeue::After(delay) => self.env.now + delay.into(),
            Requeue::At(at) => at,
        });
    }
}

impl SimulatedHost<'_, '_> {
    fn write_after_request(&self) -> Result<(), Error> {
        self.fail_on(Fault::CrashAfterRequest, Error::Crash)?;
        self.fail_on(Fault::LostResult, Error::ApiServer)
    }

    fn fail_on(&self, fault: Fault, error: Error) -> Result<(), Error> {
        (self.fault != Some(fault)).then_some(()).ok_or(error)
    }
}

impl HostError for Error {
    fn condition(&self) -> Option<Condition> {
        let message = "Kubernetes: the API server failed.";
        (*self == Self::ApiServer).then(|| Condition::reconciling(Reason::KubernetesError, message))
    }
}

/// Does what a fault does before the write that it strikes.
fn strike(env: &mut Environment<'_>, fault: Fault) -> Result<(), Error> {
    env.say(|_| format!("fault strikes: {fault}"));
    let operator = &mut env.operator;
    match fault {
        Fault::CrashBeforeIntent => return Err(Error::Crash),
        Fault::StaleObject => operator.stale_object = Some(env.object.clone()),
        Fault::StaleBackend if operator.stale_world.is_none() => {
            operator.stale_world = Some((env.now + STALE, env.world.clone()));
        }
        Fault::FailedObservation | Fault::BusyPolicy => {
            operator.delayed_fault = Some(fault);
            operator.requeue(env.now);
        }
        _ => {}
    }
    Ok(())
}

fn set_status(env: &mut Environment<'_>, outcome: &Outcome) {
    let spoke =
        |vote: &Vote| vote.answer.action != Action::Pass || !vote.answer.findings.is_empty();
    for decision in (outcome.decisions.iter()).filter(|it| it.votes.iter().any(spoke)) {
        env.say(|_| describe(decision));
    }
    if env.pace == Pace::Exact {
        env.decisions.extend_from_slice(&outcome.decisions);
    }
    let new = &outcome.condition;
    if env.operator.health_and_reason() != Some((new.health, new.reason)) {
        env.say(|_| format!("status {}: {}", Status::from(new.health), new.reason));
    }
    env.operator.status = Some((new.clone(), outcome.policy.clone()));
    env.operator.needs_person = outcome.review.iter().any(|it| it.needs_person);
}

fn send(env: &mut Environment<'_>, effect: &Effect, fault: Option<Fault>) -> Result<(), Failure> {
    match fault {
        Some(Fault::Busy) => return Err(Failure::Busy("it is busy".into())),
        Some(Fault::Refused) => return Err(Failure::Refused("it is forbidden".into())),
        Some(Fault::LostRequest) => {}
        Some(Fault::LostReply) => drop(serve(env, effect)),
        Some(late @ (Fault::LateRequest | Fault::OverdueRequest)) => {
            let overdue = late == Fault::OverdueRequest && matches!(effect, Effect::Start(_));
            let arrival = env.now + if overdue { OVERDUE } else { LATE };
            env.operator.in_flight.push((arrival, effect.clone()));
        }
        _ => return serve(env, effect),
    }
    Err(Failure::Uncertain("no reply came".into()))
}

/// A deletion that arrives late is never served here, because its precondition has failed by then.
fn serve(env: &mut Environment<'_>, effect: &Effect) -> Result<(), Failure> {
    if *effect == Effect::Expire {
        env.object.delete(env.now);
    }
    env.world.serve(effect, env.now)
}

impl PolicyChain for Listening<'_> {
    fn ask(&mut self, input: &mut Input) -> Vec<Vote> {
        let votes = self.policies.ask(input);
        let waits = votes.iter().filter(|v| v.answer.action == Action::Wait);
        let ends = waits.map(|vote| input.now + vote.delay());
        *self.awaited = ends.chain(*self.awaited).min();
        votes
    }

    fn is_bound(&self, step: Step) -> bool {
        self.policies.is_bound(step)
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
    for finding in decision.findings().list {
        text += &format!("; {finding}");
    }
    text
}
