//! The policies of an offline command, bound as the operator binds them.

use std::collections::BTreeSet;

use runwarden_sdk::{Input, Object, Step};

use crate::lifecycle::{DetailsByRun, Needs, NoPolicies, PolicyChain, Roster, Vote};
use crate::policy::{Chain, Config, Policy, Receipt};

const UNREADABLE: &str = "it has a namespaceSelector, and the namespace's labels cannot be read";

/// The policies of a simulation.
pub trait Bindable: PolicyChain {
    /// Binds them for a reconcile of `object`, with or without the policy under test.
    fn bind(&mut self, _object: &Object, _removed: bool) {}

    /// The names in their `groups` settings. People who help belong to all of them.
    fn groups(&self) -> Vec<String> {
        Vec::new()
    }
}

/// Policies whose selectors are matched against the object at each question.
pub struct Policies {
    members: Vec<Member>,
    receipts: Vec<Receipt>,
    /// The policies that were left out of a question because of their selectors.
    passed_over: BTreeSet<String>,
    /// The tenant policies that were asked while the cluster's counts were not the namespace's.
    blind: BTreeSet<String>,
    tested: String,
    removed: bool,
}

struct Member {
    name: String,
    config: Config,
    chain: Chain,
    /// Whether its selectors may choose the object that it was last bound for.
    bound: bool,
    /// Whether the other version of its rollout counts for that object.
    is_standby: bool,
}

impl Policies {
    /// The order given breaks ties, except that the operator takes platform policies by name.
    pub fn new(policies: impl IntoIterator<Item = Policy>) -> Self {
        let policies = Vec::from_iter(policies);
        let tested = policies.first().map(|it| it.name.clone());
        let selects: Vec<_> = policies.iter().map(|it| it.config.is_platform()).collect();
        let (mut platform, others): (Vec<_>, Vec<_>) =
            policies.into_iter().partition(|it| it.config.is_platform());
        platform.sort_by(|a, b| a.name.cmp(&b.name));
        let (mut platform, mut others) = (platform.into_iter(), others.into_iter());
        let next = |selects| {
            if selects {
                platform.next()
            } else {
                others.next()
            }
        };
        let member = |policy: Policy| Member {
            is_standby: policy.config.candidate().is_some(),
            name: policy.name.clone(),
            config: policy.config.clone(),
            chain: Chain::new([policy]),
            bound: true,
        };
        Self {
            members: selects.into_iter().filter_map(next).map(member).collect(),
            receipts: Vec::new(),
            passed_over: BTreeSet::new(),
            blind: BTreeSet::new(),
            tested: tested.unwrap_or_default(),
            removed: false,
        }
    }

    /// The same, with this policy under test in place of the first.
    #[must_use]
    pub fn testing(self, tested: String) -> Self {
        Self { tested, ..self }
    }

    /// Takes the receipts of the calls since this was last called.
    pub fn take_receipts(&mut self) -> Vec<Receipt> {
        std::mem::take(&mut self.receipts)
    }

    /// A sentence for each policy that was not asked a question because of its selectors.
    pub fn notes(&self) -> Vec<String> {
        let note =
            |name| format!("{name} was not asked while its selectors did not choose the object");
        let blind = self.blind.iter().map(|name| {
            format!(
                "{name} saw no fleet.cluster, which only a platform policy sees; if it is one, \
                 add `selector: {{}}` to its policy.yaml"
            )
        });
        self.passed_over.iter().map(note).chain(blind).collect()
    }
}

impl PolicyChain for Policies {
    fn ask(&mut self, input: &mut Input) -> Vec<Vote> {
        let (step, mut votes) = (input.step, Vec::new());
        for member in self.members.iter_mut().filter(|it| it.config.asks(step)) {
            if self.removed && member.name == self.tested {
                continue;
            }
            let first = votes.len();
            match member.config.chooses(&input.object) {
                // `validate` ignores selectors, because it is asked when a policy loads, before
                // there is any object.
                chosen if chosen == Some(true) || step == Step::Validate => {
                    let (fleet, is_tenant) = (&input.fleet, !member.config.is_platform());
                    if is_tenant && fleet.cluster.iter().any(|it| *it != fleet.namespace) {
                        self.blind.insert(member.name.clone());
                    }
                    votes.extend(member.chain.ask(input));
                    self.receipts.extend(member.chain.take_receipts());
                }
                Some(_) => drop(self.passed_over.insert(member.name.clone())),
                None => votes.push(Vote {
                    shadow: member.config.mode.is_shadow(),
                    fallback: member.config.mode.is_fallback(),
                    enforcement: member.config.enforcement,
                    ..Vote::new(&member.name, Err(UNREADABLE.into()))
                }),
            }
            for vote in &mut votes[first..] {
                vote.shadow |= member.config.is_standby(&input.object);
                vote.candidate = member.config.candidate().map(str::to_owned);
            }
        }
        votes
    }

    fn is_bound(&self, step: Step) -> bool {
        let is_there = |it: &&Member| it.bound && !(self.removed && it.name == self.tested);
        (self.members.iter().filter(is_there)).any(|member| member.chain.is_bound(step))
    }

    fn roster(&self) -> Roster {
        let mut roster = Roster::new();
        for member in self.members.iter().filter(|it| !it.is_standby) {
            match (self.removed && member.name == self.tested, member.bound) {
                (true, _) => {}
                (_, true) => roster.extend(member.chain.roster()),
                (_, false) => drop(roster.insert(member.name.clone(), Default::default())),
            }
        }
        roster
    }

    fn needs(&self) -> Needs {
        let needs = self.members.iter().map(|member| member.chain.needs());
        needs.max().unwrap_or_default()
    }

    fn set_details(&mut self, details: DetailsByRun) {
        for member in &mut self.members {
            member.chain.set_details(details.clone());
        }
    }
}

impl Bindable for Policies {
    fn groups(&self) -> Vec<String> {
        let lists = (self.members.iter()).filter_map(|it| it.config.settings["groups"].as_array());
        let names = lists.flatten().filter_map(|name| name.as_str());
        names.map(str::to_owned).collect()
    }

    fn bind(&mut self, object: &Object, removed: bool) {
        self.removed = removed;
        for member in &mut self.members {
            member.bound = member.config.chooses(object) != Some(false);
            member.is_standby = member.config.is_standby(object);
        }
    }
}

impl Bindable for NoPolicies {}
