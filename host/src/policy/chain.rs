//! The policies that are bound to one object, as the lifecycle asks them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use runwarden_sdk::time::seconds;
use runwarden_sdk::{Action, Answer, Input, Step};

use super::turns::{LANES, Turn, Turns};
use super::{Code, Config, Fault, Mode, Outcome, Policy, Usage};
use crate::lifecycle::{Binding, PolicyChain, Roster, Vote};

/// The policies of one object, in the order that breaks ties. A snapshot: edits do not reach it.
///
/// Asking blocks for as long as the policies run, which the sandbox's limits bound.
#[derive(Clone, Debug, Default)]
pub struct Chain {
    links: Vec<Link>,
    roster: Roster,
    receipts: Vec<Receipt>,
    postponed: Option<Duration>,
}

/// What one call of a policy cost, and what it logged.
#[derive(Clone, Debug)]
pub struct Receipt {
    /// The policy's name.
    pub policy: String,
    /// What it was asked.
    pub step: Step,
    /// Its fuel and memory.
    pub usage: Usage,
    /// How long it took.
    pub elapsed: Duration,
    /// The end of its standard error.
    pub log: String,
    /// Why it gave no answer, if it gave none.
    pub fault: Option<Fault>,
}

/// One policy in a chain, in whatever condition.
#[derive(Clone, Debug)]
pub(super) struct Link {
    pub name: Arc<str>,
    /// As much of it as can be read, when its `policy.yaml` has a mistake.
    pub config: Arc<Config>,
    pub readiness: Readiness,
    /// The namespace of its ConfigMap, if it has one.
    pub namespace: Option<Arc<str>>,
    /// Shared by all the chains that this version of the policy is in.
    pub turns: Arc<Turns>,
    /// Shared by all the policies of a tenant's namespace.
    pub namespace_turns: Option<Arc<Turns>>,
    /// Until when a pass that finds it loading is postponed.
    pub awaited_until: Option<Instant>,
    /// Whether this chain has called it yet.
    called: bool,
}

#[derive(Clone, Debug)]
pub(super) enum Readiness {
    Ready(Arc<Policy>),
    Loading,
    /// With the reason.
    Unusable(String),
}

impl Chain {
    /// A chain of these policies, whatever their selectors say. Each guards as the platform's do.
    pub fn new(policies: impl IntoIterator<Item = impl Into<Arc<Policy>>>) -> Self {
        let link = |policy: Arc<Policy>| {
            let config = Arc::new(policy.config.clone());
            Link::new(&policy.name, config, Readiness::Ready(policy.clone()))
        };
        let links: Vec<_> = policies.into_iter().map(Into::into).map(link).collect();
        let roster = links.iter().map(|it| (it.name.to_string(), it.binding()));
        let roster = roster.collect();
        Self::from_links(links, roster)
    }

    /// The policies' names, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.links.iter().map(|link| &*link.name)
    }

    /// If a policy was too busy to be asked, or is about to be loaded, how long until it is worth asking again. Whatever
    /// was decided without it should be dropped.
    pub fn postponed(&self) -> Option<Duration> {
        self.postponed
    }

    /// The name and the trouble of each policy that is enforced and is missing or invalid.
    pub fn unusable(&self) -> impl Iterator<Item = (&str, &str)> {
        self.links.iter().filter_map(|link| match &link.readiness {
            Readiness::Unusable(why) if !link.is_shadow() => Some((&*link.name, why.as_str())),
            _ => None,
        })
    }

    /// Takes the receipts of the calls since this was last called.
    pub fn take_receipts(&mut self) -> Vec<Receipt> {
        std::mem::take(&mut self.receipts)
    }

    /// The namespace of this policy's ConfigMap, if the ConfigMap exists and cannot be loaded.
    pub fn namespace_if_invalid(&self, name: &str) -> Option<String> {
        let is_invalid = |link: &&Link| matches!(link.readiness, Readiness::Unusable(_));
        let mut named = self.links.iter().filter(|link| *link.name == *name);
        Some(named.find(is_invalid)?.namespace.as_deref()?.to_owned())
    }

    pub(super) fn from_links(links: Vec<Link>, roster: Roster) -> Self {
        Self {
            links,
            roster,
            ..Self::default()
        }
    }
}

impl PolicyChain for Chain {
    fn ask(&mut self, input: &mut Input) -> Vec<Vote> {
        let step = input.step;
        let bound = self.links.iter_mut().filter(|link| link.is_asked(step));
        let votes = bound.map(|link| link.vote(input, &mut self.receipts, &mut self.postponed));
        votes.collect()
    }

    fn roster(&self) -> Roster {
        self.roster.clone()
    }
}

impl Link {
    pub fn new(name: &str, config: Arc<Config>, readiness: Readiness) -> Self {
        Self {
            name: name.into(),
            config,
            readiness,
            namespace: None,
            turns: Turns::new(LANES),
            namespace_turns: None,
            awaited_until: None,
            called: false,
        }
    }

    /// How it binds to an object that its selectors choose.
    pub fn binding(&self) -> Binding {
        let counts = |step: &Step| !self.is_shadow() && self.may_speak_at(*step);
        Binding {
            steps: self.config.steps().filter(counts).collect(),
            doubtful: !matches!(self.readiness, Readiness::Ready(_)),
        }
    }

    /// Whether it has a vote. One that cannot answer holds no step at which it would have passed.
    fn is_asked(&self, step: Step) -> bool {
        let is_ready = matches!(self.readiness, Readiness::Ready(_));
        self.config.asks(step) && (is_ready || self.may_speak_at(step))
    }

    /// A stock policy passes at every step but its own.
    fn may_speak_at(&self, step: Step) -> bool {
        let stock = (self.config.builtin.as_deref()).and_then(runwarden_policies::find);
        stock.is_none_or(|stock| stock.steps.contains(&step))
    }

    fn is_shadow(&self) -> bool {
        self.config.mode == Mode::Shadow
    }

    fn vote(
        &mut self,
        input: &mut Input,
        receipts: &mut Vec<Receipt>,
        postponed: &mut Option<Duration>,
    ) -> Vote {
        let waiting = |why: &str| Vote::new(&*self.name, Ok(not_yet(why.into())));
        let vote = match &self.readiness {
            Readiness::Ready(policy) => match postponed.map_or_else(|| self.turn(policy), Err) {
                Ok(_turns) => {
                    self.called = true;
                    call(policy, input, receipts)
                }
                Err(delay) => {
                    // A shadow's answer decides nothing, so nobody waits for it.
                    *postponed = postponed.or((!self.is_shadow()).then_some(delay));
                    waiting("it is busy with other objects")
                }
            },
            Readiness::Loading => {
                let until = self.awaited_until.filter(|_| !self.is_shadow());
                let left = until.and_then(|until| until.checked_duration_since(Instant::now()));
                *postponed = postponed.or(left);
                waiting("it is loading")
            }
            Readiness::Unusable(why) => Vote::new(&*self.name, Err(why.clone())),
        };
        Vote {
            shadow: self.is_shadow(),
            ..vote
        }
    }

    /// Stock policies are never slow, and need no turn.
    fn turn(&self, policy: &Policy) -> Result<Vec<Turn>, Duration> {
        let all = [&self.turns].into_iter().chain(&self.namespace_turns);
        match policy.code {
            Code::Builtin(_) => Ok(Vec::new()),
            Code::Wasm(_) if self.called => Ok(all.map(Turns::take_again).collect()),
            Code::Wasm(_) => all.map(Turns::take).collect(),
        }
    }
}

fn call(policy: &Policy, input: &mut Input, receipts: &mut Vec<Receipt>) -> Vote {
    input.settings = policy.config.settings.clone();
    let start = Instant::now();
    let Outcome { answer, usage, log } = policy.code.ask(input);
    receipts.push(Receipt {
        policy: policy.name.clone(),
        step: input.step,
        usage,
        elapsed: start.elapsed(),
        log,
        fault: answer.as_ref().err().cloned(),
    });
    let answer = answer.or_else(|fault| match fault {
        Fault::Host(_) => Ok(not_yet(format!("it {fault}"))),
        _ => Err(format!("it {fault}")),
    });
    Vote {
        digest: Some(policy.code.digest()),
        settings: input.settings.take(),
        ..Vote::new(&policy.name, answer)
    }
}

fn not_yet(reason: String) -> Answer {
    Answer::new(Action::Wait).after(seconds(5)).because(reason)
}
