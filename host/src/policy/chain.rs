//! The policies that are bound to one object, as the lifecycle asks them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use runwarden_sdk::time::seconds;
use runwarden_sdk::{Action, Answer, Input, Step};

use super::{Code, Config, Fault, Mode, Outcome, Policy, Usage};
use crate::lifecycle::{Advisers, Vote};

/// The policies of one object, in the order that breaks ties. A snapshot: edits do not reach it.
///
/// Asking blocks for as long as the policies run, which the sandbox's limits bound.
#[derive(Clone, Debug, Default)]
pub struct Chain {
    links: Vec<Link>,
    receipts: Vec<Receipt>,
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
    /// The defaults, which are the widest, when its `policy.yaml` cannot be read.
    pub config: Arc<Config>,
    pub readiness: Readiness,
}

#[derive(Clone, Debug)]
pub(super) enum Readiness {
    Ready(Arc<Policy>),
    Loading,
    /// With the reason.
    Unusable(String),
}

impl Chain {
    /// A chain of these policies, whatever their selectors say.
    pub fn new(policies: impl IntoIterator<Item = impl Into<Arc<Policy>>>) -> Self {
        let link = |policy: Arc<Policy>| {
            let config = Arc::new(policy.config.clone());
            Link::new(&policy.name, config, Readiness::Ready(policy.clone()))
        };
        Self::from_links(policies.into_iter().map(Into::into).map(link).collect())
    }

    /// The policies' names, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.links.iter().map(|link| &*link.name)
    }

    /// Whether a module is among them. If none is, asking takes microseconds.
    pub fn runs_wasm(&self) -> bool {
        self.links.iter().any(|link| {
            matches!(&link.readiness, Readiness::Ready(p) if matches!(p.code, Code::Wasm(_)))
        })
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

    pub(super) fn from_links(links: Vec<Link>) -> Self {
        let receipts = Vec::new();
        Self { links, receipts }
    }
}

impl Advisers for Chain {
    fn ask(&mut self, input: &mut Input) -> Vec<Vote> {
        let step = input.step;
        let bound = self.links.iter().filter(|link| link.config.asks(step));
        let votes = bound.map(|link| link.vote(input, &mut self.receipts));
        votes.collect()
    }
}

impl Link {
    pub fn new(name: &str, config: Arc<Config>, readiness: Readiness) -> Self {
        Self {
            name: name.into(),
            config,
            readiness,
        }
    }

    fn is_shadow(&self) -> bool {
        self.config.mode == Mode::Shadow
    }

    fn vote(&self, input: &mut Input, receipts: &mut Vec<Receipt>) -> Vote {
        let vote = match &self.readiness {
            Readiness::Ready(policy) => call(policy, input, receipts),
            Readiness::Loading => Vote::new(&*self.name, Ok(not_yet("it is loading".into()))),
            Readiness::Unusable(why) => Vote::new(&*self.name, Err(why.clone())),
        };
        Vote {
            shadow: self.is_shadow(),
            ..vote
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
    Answer::new(Action::Wait).after(seconds(1)).because(reason)
}
