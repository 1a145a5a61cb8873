//! Every policy that the operator knows of, and which of them bind to an object.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use runwarden_sdk::{Object, Step};

use super::artifact::Fetched;
use super::budget::{Budget, Footprint};
use super::chain::{Chain, Member, Readiness};
use super::index::{Entry, Index, Ticket};
use super::partial_config::partial_config;
use super::report::{Load, Report, State};
use super::versions::Versions;
use super::{Config, Error, Mode, Policy, Role, Rollout, Sandbox, Source, short};
use crate::lifecycle::annotations::{self, POLICIES};
use crate::lifecycle::errors::printable;
use crate::lifecycle::{Binding, Roster, digest};
use crate::oci::Packed;

/// How long reconciles are postponed, with no change of status, while an unloaded policy is
/// reloaded.
const RELOAD_GRACE: Duration = Duration::from_secs(10);
/// A report shares the limit on annotations with the copy that `kubectl apply` stores there.
const MAX_REPORTED_REASON: usize = 400;
/// Each policy that an object names costs a vote in every decision, and a kept copy.
const MAX_NAMED: usize = 100;

/// The policies of all namespaces. It can be shared between threads, and holds no lock while a
/// module compiles.
pub struct Library {
    sandbox: Sandbox,
    index: Mutex<Index>,
}

/// The platform policies and candidates that guard any step or are asked `idle`, without their settings and code. When
/// this changes, every object must be requeued. Other changes do not concern idle objects.
pub type Guards = Vec<(Arc<str>, Binding, Arc<Config>, Option<Arc<Rollout>>)>;

/// What is kept of a policy, so that a deletion can outlast its ConfigMap.
pub struct PolicyCopy {
    /// In the format of [`Source::to_bytes`]. It may bear the name of another ConfigMap with the same
    /// contents.
    pub source: Arc<[u8]>,
    /// Its artifact, packed. Empty if it names none, and `None` if that could not be had.
    pub artifact: Option<Arc<[u8]>>,
}

/// The policies that an object with these annotations names, in order and each once. Those past the
/// limit are left out, and [hold](Library::chain) the object.
pub fn named(annotations: &BTreeMap<String, String>) -> Vec<&str> {
    let mut names = annotations::names(annotations, POLICIES);
    names.truncate(MAX_NAMED);
    names
}

impl Library {
    /// An empty library. Policies in the namespace `platform` bind by their selectors.
    pub fn new(sandbox: Sandbox, platform: Option<String>, budget: Budget) -> Self {
        Self {
            sandbox,
            index: Mutex::new(Index::new(platform, budget)),
        }
    }

    /// Records that a policy is new or edited. The policy answers `wait` until it is
    /// [inserted](Library::insert_fetched). Returns no ticket if the budget has no room; see
    /// [`Library::reload`].
    ///
    /// The old version is not used meanwhile, because a user who tightens a policy and then deletes
    /// an object expects the new rule to apply. Only the steps and objects that the new version
    /// binds to wait. Nothing waits if the same contents are [loaded](Library::is_loaded) already.
    pub fn mark_loading_as(&self, source: &Source, role: Role) -> Option<Ticket> {
        let (mut member, footprint) = self.describe(source);
        member.role = role;
        let mut index = self.index.lock();
        if index.is_platform(&source.namespace) {
            index.retired.remove(&source.name);
        }
        index.put(&source.namespace, &source.name, member, footprint)
    }

    /// Whether the version that `ticket` was issued for is ready, so that nothing is left to load.
    pub fn is_loaded(&self, ticket: &Ticket) -> bool {
        (self.index.lock().current(ticket)).is_some_and(|entry| entry.is_ready())
    }

    /// Whether `ticket` was issued for these contents, and is still current.
    pub fn is_for(&self, ticket: &Ticket, source: &Source) -> bool {
        let version = Some(source.version().into());
        (self.index.lock().current(ticket)).is_some_and(|entry| entry.member.version == version)
    }

    /// For up to `grace`, reconciles that need this policy are postponed with no change of status,
    /// where they would otherwise report that it is loading.
    pub fn postpone_during_load(&self, ticket: &Ticket, grace: Duration) {
        self.index.lock().postpone(ticket, grace);
    }

    /// Loads the policy that `ticket` was issued for, unless it has changed again. Blocks while the
    /// module compiles.
    ///
    /// `fetched` is the artifact that the policy names, or the reason why it is refused. An invalid
    /// policy is kept, and holds its steps. After a refusal or a [transient](Error::is_transient)
    /// error, retry with the same ticket.
    pub fn insert_fetched(
        &self,
        ticket: &Ticket,
        source: &Source,
        fetched: &Result<Option<Fetched>, Error>,
    ) -> Result<(), Error> {
        let artifact = fetched.iter().flatten().next();
        let packed = artifact.map(|it| it.packed.clone());
        let copy = source.to_bytes().ok().map(|copy| (copy.into(), packed));
        match self.index.lock().current(ticket) {
            Some(entry) => entry.copy = copy,
            None => return Ok(()),
        }
        let loaded = (fetched.as_ref().map_err(Error::clone))
            .and_then(|_| self.load(artifact.map_or(source, |it| &it.source)));
        let mut index = self.index.lock();
        if let Some(entry) = index.current(ticket) {
            entry.member.readiness = readiness(source, &loaded);
            let is_invalid = matches!(entry.member.readiness, Readiness::Unusable(_));
            entry.member.invalid_in = is_invalid.then(|| source.namespace.clone());
            entry.previous = None;
            // Only now is it known what an artifact holds.
            if (loaded.as_ref()).is_ok_and(|policy| policy.code.reads_terraform_plan()) {
                Arc::make_mut(&mut entry.member.config).only_review();
            }
            (entry.footprint).measure(loaded.as_ref().ok().map(|policy| &policy.code));
            index.enforce_budget(&ticket.namespace, &ticket.name);
        }
        loaded.map(drop)
    }

    /// Counts an artifact's code against the budget before it is compiled. If it does not fit, the
    /// policy is unloaded, and inserting it does nothing.
    pub fn reserve(&self, ticket: &Ticket, fetched: &Fetched) {
        let (_, footprint) = self.describe(&fetched.source);
        let mut index = self.index.lock();
        if let Some(entry) = index.current(ticket) {
            entry.footprint = footprint;
            index.enforce_budget(&ticket.namespace, &ticket.name);
        }
    }

    /// The artifact that the policy or candidate was loaded from.
    pub fn artifact(&self, namespace: &str, name: &str) -> Option<Packed> {
        self.index.lock().get(namespace, name)?.copy.clone()?.1
    }

    /// Runs the checks that need no compilation.
    pub fn check(&self, source: &Source) -> Result<(), Error> {
        let config = source.config()?;
        if config.selects() && !self.is_platform(&source.namespace) {
            return Err(Error::SelectorOutsidePlatform);
        }
        if config.mode.is_fallback() && !self.is_platform(&source.namespace) {
            return Err(Error::FallbackOutsidePlatform);
        }
        source.module().map(drop)
    }

    /// Removes a policy. Objects that name it are held, and objects that a platform policy guarded
    /// report it as missing. Returns whether the policy may have guarded any object.
    pub fn remove(&self, namespace: &str, name: &str) -> bool {
        let mut index = self.index.lock();
        let entry = index.remove(namespace, name);
        let is_platform = index.is_platform(namespace);
        if is_platform {
            index.retired.remove(name);
        }
        let policy = entry.filter(|entry| entry.member.role != Role::Candidate);
        is_platform && policy.is_some_and(|entry| entry.member.binding().guards())
    }

    /// Removes a policy that an administrator retired. No object reports it as missing.
    pub fn retire(&self, namespace: &str, name: &str) {
        let mut index = self.index.lock();
        index.remove(namespace, name);
        if index.is_platform(namespace) {
            index.retired.insert(name.to_owned());
        }
    }

    /// Records that an object named the policies in `before`, and now names those in `after`.
    pub fn update_references(&self, namespace: &str, before: &[String], after: &[String]) {
        let mut index = self.index.lock();
        for name in before.iter().filter(|name| !after.contains(name)) {
            index.remove_reference(namespace, name);
        }
        for name in after.iter().filter(|name| !before.contains(name)) {
            index.add_reference(namespace, name);
        }
    }

    /// A ticket to load a named policy with, if it was unloaded and the budget now has room.
    pub fn reload(&self, namespace: &str, name: &str) -> Option<Ticket> {
        let mut index = self.index.lock();
        let ticket = index.begin_load(namespace, name);
        ticket.inspect(|ticket| index.postpone(ticket, RELOAD_GRACE))
    }

    /// The name of the second version that this policy's rollout names, if that exists.
    pub fn other_version(&self, namespace: &str, name: &str) -> Option<String> {
        let index = self.index.lock();
        let other = index.other_version(namespace, &index.get(namespace, name)?.member)?;
        Some(other.member.name.to_string())
    }

    /// Like [`Library::reload`], for a kept copy of a named policy. The copy stays until no object
    /// names the policy.
    pub fn reload_copy(&self, copy: &Source) -> Option<Ticket> {
        let (namespace, name) = (&copy.namespace, &copy_name(copy));
        if self.contains(namespace, name) {
            return self.reload(namespace, name);
        }
        let (member, footprint) = self.describe(copy);
        let mut index = self.index.lock();
        let ticket = index.put(namespace, name, member, footprint);
        ticket.inspect(|ticket| index.postpone(ticket, RELOAD_GRACE))
    }

    /// Whether the policy exists, whatever its readiness.
    pub fn contains(&self, namespace: &str, name: &str) -> bool {
        self.index.lock().policy(namespace, name).is_some()
    }

    /// Whether the policy exists but is not in memory.
    pub fn is_unloaded(&self, namespace: &str, name: &str) -> bool {
        (self.index.lock().policy(namespace, name)).is_some_and(|entry| entry.is_unloaded())
    }

    /// What the policy was last loaded from.
    pub fn copy(&self, namespace: &str, name: &str) -> Option<PolicyCopy> {
        let index = self.index.lock();
        let entry = index.policy(namespace, name)?;
        let (source, packed) = entry.copy.clone()?;
        let none = entry.member.config.artifact.is_none().then(Arc::default);
        let artifact = packed.map(|it| it.bytes).or(none);
        Some(PolicyCopy { source, artifact })
    }

    /// What there is to say of a policy or a candidate, without its ConfigMap's UID.
    pub fn report(&self, namespace: &str, name: &str) -> Option<Report> {
        let index = self.index.lock();
        let load = |entry: &Entry| load(entry, index.is_named(namespace, &entry.member.name));
        let entry = index.get(namespace, name)?;
        let other = index.other_version(namespace, &entry.member).map(load);
        Some(Report {
            uid: String::new(),
            load: load(entry),
            platform: index.is_platform(namespace),
            rollout: entry.member.role.rollout().map(|rollout| rollout.id()),
            other: other.map(|it| Load { reason: None, ..it }),
        })
    }

    /// Whether policies in this namespace bind by their selectors.
    pub fn is_platform(&self, namespace: &str) -> bool {
        self.index.lock().is_platform(namespace)
    }

    /// See [`Guards`].
    pub fn guards(&self) -> Guards {
        let index = self.index.lock();
        let all = index.platform_members().flat_map(|policy| {
            let rollout = policy.role.rollout();
            let other = index.other_version(index.platform(), policy);
            let versions = [policy].into_iter().chain(other.map(|it| &it.member));
            versions.map(move |it| {
                (
                    it.name.clone(),
                    it.binding(),
                    it.config.clone(),
                    rollout.cloned(),
                )
            })
        });
        all.filter(|(_, binding, config, _)| binding.guards() || config.asks(Step::Idle))
            .collect()
    }

    /// The policies that bind to `object`: the platform policies by name, then those that it names.
    /// A policy in a rollout has both its versions there, the one that counts first.
    ///
    /// While the object is being deleted, one of `copies` replaces a named policy that no longer
    /// exists. The copy must have been [reloaded](Library::reload_copy).
    pub fn chain(&self, object: &Object, copies: &[Source]) -> Chain {
        let copies = copies.iter().filter(|_| object.is_deleting());
        let copies: BTreeMap<_, _> = copies.map(|it| (&*it.name, copy_name(it))).collect();
        let index = self.index.lock();
        let retired = index.retired.iter();
        let mut roster: Roster = retired.map(|it| (it.clone(), Binding::default())).collect();
        let (mut members, mut awaited_until) = (Vec::new(), None);
        let mut versions = |namespace: &str, policy: &Member| {
            let other = index.other_version(namespace, policy);
            let versions = Versions::choose(policy, other.map(|it| &it.member), object);
            awaited_until = awaited_until.max(versions.awaited_until);
            (versions.counting, versions.standby)
        };
        for member in index.platform_members() {
            let (counting, standby) = versions(index.platform(), member);
            let selected = select(counting, object);
            let binding = selected.as_ref().map(Member::binding).unwrap_or_default();
            roster.insert(member.name.to_string(), binding);
            members.extend(selected);
            members.extend(standby.and_then(|standby| select(standby, object)));
        }
        let (namespace, in_platform) = (&object.namespace, index.is_platform(&object.namespace));
        members.extend(past_the_limit(object));
        for name in named(&object.annotations) {
            if in_platform && members.iter().any(|it| *it.name == *name && !it.is_standby) {
                continue;
            }
            let copy = || index.get(namespace, copies.get(name)?);
            let (counting, standby) = match index.policy(namespace, name).or_else(copy) {
                Some(entry) => versions(namespace, &entry.member),
                None => (missing(namespace, name), None),
            };
            members.push(counting);
            members.extend(standby);
        }
        Chain::from_members(members, roster).postponed_until(awaited_until)
    }

    fn load(&self, source: &Source) -> Result<Arc<Policy>, Error> {
        self.check(source)?;
        let policy = Policy::load(&self.sandbox, source)?;
        Ok(Arc::new(match self.is_platform(&source.namespace) {
            true => policy.for_platform(),
            false => policy,
        }))
    }

    /// What is stored for a policy that is not loaded. It must be small, whatever the ConfigMap
    /// holds.
    fn describe(&self, source: &Source) -> (Member, Footprint) {
        let mut config = source.config().unwrap_or_else(|_| partial_config(source));
        let footprint = Footprint::estimate(source, &config.settings.take(), self.sandbox.limits());
        if !self.is_platform(&source.namespace) {
            (config.selector, config.namespace_selector) = (None, None);
            if config.mode == Mode::Fallback {
                config.mode = Mode::Enforce;
            }
        }
        (config.builtin).take_if(|name| runwarden_policies::find(name).is_none());
        let mut member = Member::new(&source.name, Arc::new(config), Readiness::Loading);
        member.version = Some(source.version().into());
        (member, footprint)
    }
}

/// The name of a kept copy in the index.
fn copy_name(copy: &Source) -> String {
    let parts = copy.entries().flat_map(|(k, v)| [k.as_bytes(), v]);
    format!("{}/{}", copy.name, digest(parts))
}

/// The platform policy as a member of `object`'s chain, if its selectors select the object.
fn select(mut member: Member, object: &Object) -> Option<Member> {
    match member.config.chooses(object) {
        Some(chosen) => chosen.then_some(member),
        // Omitting the policy could lose a refusal. Asking it could grant what is meant for other
        // objects.
        None => {
            let why = Readiness::Unusable(unreadable_namespace_labels(&object.namespace));
            (member.readiness, member.invalid_in) = (why, None);
            Some(member)
        }
    }
}

/// Why a policy with a `namespaceSelector` cannot be asked about the objects in `namespace`.
pub fn unreadable_namespace_labels(namespace: &str) -> String {
    format!("it has a namespaceSelector, and the labels of namespace {namespace} cannot be read")
}

fn readiness(source: &Source, loaded: &Result<Arc<Policy>, Error>) -> Readiness {
    let (namespace, name) = (&source.namespace, &source.name);
    match loaded {
        Ok(policy) => Readiness::Ready(policy.clone()),
        Err(error) if error.is_transient() => Readiness::Loading,
        Err(error) => Readiness::Unusable(format!(
            "its ConfigMap {namespace}/{name} is invalid: {error}"
        )),
    }
}

fn load(entry: &Entry, is_named: bool) -> Load {
    let (state, reason) = match (&entry.member.readiness, entry.is_unloaded()) {
        (Readiness::Ready(_), _) => (State::Loaded, None),
        (_, true) if !is_named => (State::Unused, None),
        (Readiness::Loading, _) => (State::Loading, None),
        (Readiness::Unusable(why), true) => (State::OverBudget, Some(why)),
        (Readiness::Unusable(why), false) => (State::Invalid, Some(why)),
    };
    Load {
        version: short(entry.member.version.as_deref().unwrap_or_default()).to_owned(),
        state,
        reason: reason.map(|why| printable(why, MAX_REPORTED_REASON)),
    }
}

fn missing(namespace: &str, name: &str) -> Member {
    let why = format!(
        "it is missing: namespace {namespace} has no ConfigMap of that name labelled {}=true; \
         create it, or take the name out of {POLICIES}",
        super::LABEL
    );
    absent(name, why)
}

/// The first policy too many, if the object names that many. Ignoring it could lose a refusal.
fn past_the_limit(object: &Object) -> Option<Member> {
    let names = annotations::names(&object.annotations, POLICIES);
    let (name, count) = (names.get(MAX_NAMED)?, names.len());
    let why = format!(
        "the object names {count} policies, and the limit is {MAX_NAMED}; take some out of {POLICIES}"
    );
    Some(absent(name, why))
}

/// A named policy that cannot be asked, and so holds every step.
fn absent(name: &str, why: String) -> Member {
    let mut member = Member::new(name, Arc::default(), Readiness::Unusable(why));
    member.is_missing = true;
    member
}

#[cfg(test)]
mod tests {
    use runwarden_sdk::testing::given;

    use super::*;
    use crate::lifecycle::PolicyChain;
    use crate::policy::Limits;

    #[test]
    fn the_first_policy_too_many_holds_the_object_and_the_rest_cost_nothing() {
        let sandbox = Sandbox::new(Limits::default()).unwrap();
        let library = Library::new(sandbox, None, Budget::default());
        let votes = |count: usize| {
            let names = Vec::from_iter((1..=count).map(|n| format!("p{n}"))).join(",");
            let mut input = given(Step::Retry).annotation(POLICIES, &names);
            library.chain(&input.object, &[]).ask(&mut input)
        };
        assert_eq!(votes(MAX_NAMED).len(), MAX_NAMED);

        let votes = votes(5000);

        let (first, why) = (&votes[0], votes[0].answer.reason.as_deref().unwrap());
        assert_eq!((votes.len(), &*first.policy), (MAX_NAMED + 1, "p101"));
        assert!(first.fault && why.contains("5000 policies, and the limit is 100"));
    }
}
