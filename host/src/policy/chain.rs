//! The policy chain: the policies that are bound to one object.

use std::sync::Arc;
use std::time::{Duration, Instant};

use runwarden_sdk::time::seconds;
use runwarden_sdk::{Action, Answer, Input, Step};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::concurrency::{Limiter, POLICY_CALLS, Permit};
use super::details;
use super::zones::Zones;
use super::{Code, Config, Fault, Outcome, Policy, Role, Usage, short};
use crate::lifecycle::{
    Binding, DetailsByRun, Enforcement, Needs, PlanDetails, PolicyChain, Roster, Unavailable, Vote,
};

/// The policies of one object, in the order that breaks ties. It is a snapshot, so later edits to a
/// policy do not affect it.
///
/// Asking blocks while the policies run. The sandbox's limits bound that time.
#[derive(Clone, Debug, Default)]
pub struct Chain {
    members: Vec<Member>,
    roster: Roster,
    receipts: Vec<Receipt>,
    postponed: Option<Duration>,
    details: DetailsByRun,
}

/// What one call of a policy cost, and what it logged.
#[derive(Clone, Debug)]
pub struct Receipt {
    /// The policy's name.
    pub policy: String,
    /// The step that the policy was asked.
    pub step: Step,
    /// The fuel and memory that the call used.
    pub usage: Usage,
    /// How long the call took.
    pub elapsed: Duration,
    /// The end of the call's standard error.
    pub log: String,
    /// Why the call gave no answer, if it failed.
    pub fault: Option<Fault>,
}

/// One policy in a chain, whether it is ready, loading or unusable.
#[derive(Clone, Debug)]
pub(super) struct Member {
    pub name: Arc<str>,
    /// If the `policy.yaml` is invalid, this has the keys that could be read.
    pub config: Arc<Config>,
    pub readiness: Readiness,
    /// The namespace of the policy's ConfigMap, if that is invalid.
    pub invalid_in: Option<String>,
    /// Shared by every chain that contains this version of the policy.
    pub limiter: Arc<Limiter>,
    /// Shared by all the policies of a tenant's namespace.
    pub namespace_limiter: Option<Arc<Limiter>>,
    /// Until this time, a reconcile that finds the policy loading is postponed.
    pub awaited_until: Option<Instant>,
    pub role: Role,
    /// The [version](super::Source::version) of its ConfigMap.
    pub version: Option<Arc<str>>,
    /// The name of its ConfigMap, if it is the candidate of the policy `name`.
    pub candidate: Option<Arc<str>>,
    /// Whether the policy's other version counts for this object, which makes this one a shadow.
    pub is_standby: bool,
    /// Whether an object names it, and it does not exist.
    pub is_missing: bool,
    /// Whether this chain has already called the policy.
    called: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Readiness {
    Ready(Arc<Policy>),
    Loading,
    /// The policy is missing or invalid, for this reason.
    Unusable(String),
}

impl Chain {
    /// A chain of these policies, ignoring their selectors. Each guards objects as a platform
    /// policy does.
    pub fn new(policies: impl IntoIterator<Item = impl Into<Arc<Policy>>>) -> Self {
        let member = |policy: Arc<Policy>| {
            let config = Arc::new(policy.config.clone());
            Member::new(&policy.name, config, Readiness::Ready(policy.clone()))
        };
        let members: Vec<_> = policies.into_iter().map(Into::into).map(member).collect();
        let roster = members.iter().map(|it| (it.name.to_string(), it.binding()));
        let roster = roster.collect();
        Self::from_members(members, roster)
    }

    /// How long to wait before reconciling again, if a policy was busy or is about to be loaded.
    /// The caller should discard any decision that was made without that policy.
    pub fn postponed(&self) -> Option<Duration> {
        self.postponed
    }

    /// The name and error of each enforced policy that is missing or invalid.
    pub fn unusable(&self) -> impl Iterator<Item = (&str, &str)> {
        self.members
            .iter()
            .filter_map(|member| match &member.readiness {
                Readiness::Unusable(why) if !member.is_shadow() => {
                    Some((&*member.name, why.as_str()))
                }
                _ => None,
            })
    }

    /// Takes the receipts of the calls since this was last called.
    pub fn take_receipts(&mut self) -> Vec<Receipt> {
        std::mem::take(&mut self.receipts)
    }

    /// The namespace of this policy's ConfigMap, if the ConfigMap exists and cannot be loaded.
    pub fn namespace_if_invalid(&self, name: &str) -> Option<String> {
        self.named(name)
            .find_map(|member| member.invalid_in.clone())
    }

    /// The policy `name` with its settings, if it is the built-in policy `builtin`, of type `P`.
    pub fn builtin<P: DeserializeOwned + Default>(&self, name: &str, builtin: &str) -> Option<P> {
        let settings = self
            .named(name)
            .find_map(|member| match &member.readiness {
                Readiness::Ready(it) if it.config.builtin.as_deref() == Some(builtin) => {
                    Some(&it.config.settings)
                }
                _ => None,
            })?;
        Some(Option::<P>::deserialize(settings).ok()?.unwrap_or_default())
    }

    pub(super) fn from_members(members: Vec<Member>, roster: Roster) -> Self {
        Self {
            members,
            roster,
            ..Self::default()
        }
    }

    /// The same chain, which postpones its reconcile if `time` has yet to come.
    pub(super) fn postponed_until(mut self, time: Option<Instant>) -> Self {
        self.postponed = time.and_then(|time| time.checked_duration_since(Instant::now()));
        self
    }

    fn named(&self, name: &str) -> impl Iterator<Item = &Member> {
        (self.members.iter()).filter(move |member| *member.name == *name && !member.is_standby)
    }
}

impl PolicyChain for Chain {
    fn ask(&mut self, input: &mut Input) -> Vec<Vote> {
        let (step, mut zones) = (input.step, Zones(std::mem::take(&mut input.zones)));
        let bound = self
            .members
            .iter_mut()
            .filter(|member| member.is_asked(step));
        let run = input.runs.head.as_ref().map_or("", |run| &run.id);
        let details = self.details.get(run).map(Arc::as_ref);
        let votes = Vec::from_iter(bound.map(|member| {
            input.zones = zones.supply(&member.config.time_zones, input.now);
            member.vote(input, details, &mut self.receipts, &mut self.postponed)
        }));
        input.zones = zones.0;
        votes
    }

    fn is_bound(&self, step: Step) -> bool {
        let mut present = self.members.iter().filter(|member| !member.is_missing);
        present.any(|member| member.is_asked(step))
    }

    fn roster(&self) -> Roster {
        self.roster.clone()
    }

    fn needs(&self) -> Needs {
        let needs = self.members.iter().map(|member| match &member.readiness {
            Readiness::Ready(policy) => policy.needs(),
            _ => Needs::Summary,
        });
        needs.max().unwrap_or_default()
    }

    fn set_details(&mut self, details: DetailsByRun) {
        self.details = details;
    }
}

impl Member {
    pub fn new(name: &str, config: Arc<Config>, readiness: Readiness) -> Self {
        Self {
            name: name.into(),
            config,
            readiness,
            invalid_in: None,
            limiter: Limiter::new(POLICY_CALLS),
            namespace_limiter: None,
            awaited_until: None,
            role: Role::Policy,
            version: None,
            candidate: None,
            is_standby: false,
            is_missing: false,
            called: false,
        }
    }

    /// How the policy binds to an object that its selectors select.
    pub fn binding(&self) -> Binding {
        let counts = |step: &Step| self.binds() && self.may_answer(*step);
        Binding {
            steps: self.config.steps().filter(counts).collect(),
            doubtful: !matches!(self.readiness, Readiness::Ready(_)),
        }
    }

    /// Whether the policy votes at `step`. A policy that is not ready does not hold a step at which
    /// it would have passed.
    fn is_asked(&self, step: Step) -> bool {
        let is_ready = matches!(self.readiness, Readiness::Ready(_));
        // A missing policy may have listed any step.
        (self.config.asks(step) || self.is_missing) && (is_ready || self.may_answer(step))
    }

    /// A built-in policy passes at every step that it does not implement.
    fn may_answer(&self, step: Step) -> bool {
        let builtin = (self.config.builtin.as_deref()).and_then(runwarden_policies::find);
        builtin.is_none_or(|builtin| builtin.steps.contains(&step))
    }

    fn is_shadow(&self) -> bool {
        self.is_standby || self.config.mode.is_shadow()
    }

    /// Whether its answers can decide anything.
    fn binds(&self) -> bool {
        !self.is_shadow() && self.config.enforcement != Enforcement::Advisory
    }

    fn vote(
        &mut self,
        input: &mut Input,
        details: Option<&PlanDetails>,
        receipts: &mut Vec<Receipt>,
        postponed: &mut Option<Duration>,
    ) -> Vote {
        let waiting = |why: &str| pending(&self.name, why.into());
        let vote = match &self.readiness {
            Readiness::Ready(policy) => match postponed.map_or_else(|| self.acquire(policy), Err) {
                Ok(_permits) => {
                    self.called = true;
                    call(policy, input, details, receipts)
                }
                Err(delay) => {
                    // The reconcile does not wait for an answer that decides nothing.
                    *postponed = postponed.or(self.binds().then_some(delay));
                    waiting("it is busy with other objects")
                }
            },
            Readiness::Loading => {
                let until = self.awaited_until.filter(|_| self.binds());
                let left = until.and_then(|until| until.checked_duration_since(Instant::now()));
                *postponed = postponed.or(left);
                waiting("it is loading")
            }
            Readiness::Unusable(why) => Vote::new(&*self.name, Err(why.clone())),
        };
        Vote {
            policy: self.name.to_string(),
            version: self.version.as_deref().map(|it| short(it).to_owned()),
            candidate: self.candidate.as_deref().map(str::to_owned),
            shadow: self.is_shadow(),
            fallback: self.config.mode.is_fallback(),
            enforcement: self.config.enforcement,
            ..vote
        }
    }

    /// The permits for one call. Built-in policies are never slow, so they need none.
    fn acquire(&self, policy: &Policy) -> Result<Vec<Permit>, Duration> {
        let all = [&self.limiter].into_iter().chain(&self.namespace_limiter);
        match policy.code {
            Code::Builtin(_) => Ok(Vec::new()),
            _ if self.called => Ok(all.map(Limiter::reacquire).collect()),
            _ => all.map(Limiter::acquire).collect(),
        }
    }
}

fn call(
    policy: &Policy,
    input: &mut Input,
    details: Option<&PlanDetails>,
    receipts: &mut Vec<Receipt>,
) -> Vote {
    input.settings = policy.config.settings.clone();
    let platform = policy.config.is_platform();
    // A tenant's policy must not learn what other namespaces are doing.
    let hidden = input.fleet.cluster.take_if(|_| !platform);
    let start = Instant::now();
    let asked = details::ask(policy, input, details);
    if hidden.is_some() {
        input.fleet.cluster = hidden;
    }
    let Outcome { answer, usage, log } = match asked {
        Ok(outcome) => outcome,
        Err(why) => return without_details(policy, input, &why),
    };
    receipts.push(Receipt {
        policy: policy.name.clone(),
        step: input.step,
        usage,
        elapsed: start.elapsed(),
        log,
        fault: answer.as_ref().err().cloned(),
    });
    let vote = match answer {
        Err(fault @ Fault::Host(_)) => pending(&policy.name, format!("it {fault}")),
        answer => Vote::new(&policy.name, answer.map_err(|fault| format!("it {fault}"))),
    };
    Vote {
        digest: Some(policy.code.digest()),
        settings: input.settings.take(),
        platform,
        ..vote
    }
}

/// The vote of a policy that was not called, because it would have seen only a part of the plan.
fn without_details(policy: &Policy, input: &mut Input, why: &Unavailable) -> Vote {
    let reason = format!("it needs the plan's details, but {why}");
    let answer = match why {
        Unavailable::ForNow(_) => Answer::new(Action::Wait).after(seconds(15)),
        Unavailable::ForGood(_) => Answer::new(Action::Hold),
    };
    Vote {
        settings: input.settings.take(),
        pending: matches!(why, Unavailable::ForNow(_)),
        ..Vote::new(&policy.name, Ok(answer.because(reason)))
    }
}

/// The vote of a policy that cannot answer yet.
fn pending(policy: &str, reason: String) -> Vote {
    let answer = Answer::new(Action::Wait).after(seconds(5)).because(reason);
    Vote {
        pending: true,
        ..Vote::new(policy, Ok(answer))
    }
}
