//! Binding: which policies an object gets, and how they vote in each condition.

use std::sync::Arc;

use runwarden_sdk::testing::{Given, given};
use runwarden_sdk::{Action, Step};

use super::chain::{Member, Readiness};
use super::loaded::tests::{answering, configured};
use super::sandbox::tests::command;
use super::*;
use crate::lifecycle::annotations::POLICIES;
use crate::lifecycle::{PolicyChain, Vote, consult};
use crate::size::Size;

const PLATFORM: &str = "platform";
const TENANT: &str = "default";
const PASS: &str = r#"{"action": "pass"}"#;
const RETRY: &str = r#"{"action": "retry"}"#;

/// The library's calls for a policy with no rollout and no artifact.
pub(super) trait Plain {
    fn mark_loading(&self, source: &Source) -> Option<Ticket>;
    fn insert(&self, ticket: &Ticket, source: &Source) -> Result<(), Error>;
}

impl Plain for Library {
    fn mark_loading(&self, source: &Source) -> Option<Ticket> {
        self.mark_loading_as(source, Role::Policy)
    }

    fn insert(&self, ticket: &Ticket, source: &Source) -> Result<(), Error> {
        self.insert_fetched(ticket, source, &Ok(None))
    }
}

fn library() -> Library {
    let sandbox = Sandbox::new(Limits::default()).unwrap();
    Library::new(sandbox, Some(PLATFORM.into()), Budget::default())
}

fn at(namespace: &str, name: &str, source: Source) -> Source {
    Source {
        namespace: namespace.into(),
        name: name.into(),
        ..source
    }
}

fn put(library: &Library, namespace: &str, name: &str, source: Source) -> Result<(), Error> {
    let source = at(namespace, name, source);
    library.insert(&library.mark_loading(&source).unwrap(), &source)
}

fn naming(step: Step, policies: &str) -> Given {
    given(step).annotation(POLICIES, policies)
}

fn votes(library: &Library, mut input: Given) -> Vec<Vote> {
    library.chain(&input.object, &[]).ask(&mut input)
}

fn voters(library: &Library, input: Given) -> Vec<String> {
    let votes = votes(library, input).into_iter();
    votes.map(|vote| vote.policy).collect()
}

fn only_vote(library: &Library, input: Given) -> Vote {
    let [vote] = votes(library, input).try_into().unwrap();
    vote
}

fn assert_fault(vote: &Vote, cause: &str) {
    let reason = vote.answer.reason.as_deref().unwrap_or_default();
    assert!(vote.fault && reason.contains(cause), "{vote:?}");
}

#[test]
fn platform_policies_come_first_by_name_and_a_tenants_bind_only_when_named() {
    let library = library();
    for (namespace, names) in [(PLATFORM, "zy"), (TENANT, "abc"), ("other", "d")] {
        for name in names.chars() {
            put(&library, namespace, &name.to_string(), answering(PASS, "")).unwrap();
        }
    }
    let input = naming(Step::Retry, " c, a,,c ");
    assert_eq!(voters(&library, input), ["y", "z", "c", "a"]);
    assert_fault(&votes(&library, naming(Step::Retry, "d"))[2], "missing");

    let insider = naming(Step::Retry, "y").with(|input| input.object.namespace = PLATFORM.into());
    assert_eq!(voters(&library, insider), ["y", "z"]);
}

#[test]
fn a_platform_policy_binds_where_both_selectors_match_and_holds_where_that_is_unknown() {
    let library = library();
    let config = "selector: {matchLabels: {env: prod}}\nnamespaceSelector: {matchLabels: {t: a}}";
    put(&library, PLATFORM, "p", answering(RETRY, config)).unwrap();
    let prod = given(Step::Retry).label("env", "prod");
    let unknown = |given: Given| given.with(|input| input.object.namespace_labels = None);

    let vote = only_vote(&library, prod.clone().namespace_label("t", "a"));
    assert_eq!(vote.answer.action, Action::Retry);
    assert_eq!(votes(&library, prod.clone()), []);
    assert_eq!(votes(&library, unknown(given(Step::Retry))), []);
    assert_fault(&only_vote(&library, unknown(prod)), "cannot be read");
}

#[test]
fn a_tenants_policy_may_not_have_a_selector() {
    let inserted = put(&library(), TENANT, "p", answering(PASS, "selector: {}"));
    assert_eq!(inserted, Err(Error::SelectorOutsidePlatform));
}

#[test]
fn an_invalid_policy_holds_its_own_steps_and_an_unreadable_one_holds_all() {
    let library = library();
    put(&library, TENANT, "bad", configured("steps: [retry]")).unwrap_err();
    put(&library, TENANT, "worse", configured("stesp: [retry]")).unwrap_err();

    let vote = only_vote(&library, naming(Step::Retry, "bad"));
    assert_fault(&vote, "no module");
    let vote = only_vote(&library, naming(Step::Start, "bad,worse"));
    assert_fault(&vote, "did you mean `steps`?");
}

#[test]
fn a_shadow_policy_never_holds_however_broken() {
    let library = library();
    put(&library, PLATFORM, "p", configured("mode: shadow")).unwrap_err();
    let mut input = given(Step::Start);
    let mut chain = library.chain(&input.object, &[]);

    let ruling = consult(&mut chain, &mut input);
    assert!(ruling.votes[0].shadow && ruling.votes[0].fault);
    assert_eq!(ruling.chosen.answer.action, Action::Start);
    assert_eq!(chain.unusable().count(), 0);
}

#[test]
fn an_edited_policy_waits_and_a_slow_load_never_overwrites_a_later_change() {
    let library = library();
    let action = || only_vote(&library, naming(Step::Retry, "p")).answer.action;
    let version = |answer| at(TENANT, "p", answering(answer, ""));
    put(&library, TENANT, "p", version(PASS)).unwrap();

    let [first, second] =
        [PASS, RETRY].map(|answer| library.mark_loading(&version(answer)).unwrap());
    assert_eq!(action(), Action::Wait);
    library.insert(&second, &version(RETRY)).unwrap();
    library.insert(&first, &version(PASS)).unwrap();
    assert_eq!(action(), Action::Retry);

    let last = library.mark_loading(&version(PASS)).unwrap();
    library.remove(TENANT, "p");
    library.insert(&last, &version(PASS)).unwrap();
    assert_eq!(action(), Action::Hold);
}

#[test]
fn a_policy_that_waits_for_a_compiler_holds_only_what_it_binds_to() {
    let library = library();
    let config = "steps: [retry]\nselector: {matchLabels: {env: prod}}";
    library.mark_loading(&at(PLATFORM, "p", answering(RETRY, config)));

    let vote = only_vote(&library, given(Step::Retry).label("env", "prod"));
    assert_eq!(vote.answer.action, Action::Wait);
    assert_eq!(votes(&library, given(Step::Retry)), []);
    assert_eq!(votes(&library, given(Step::Start).label("env", "prod")), []);
}

#[test]
fn a_busy_policy_postpones_the_reconcile_unless_it_is_a_shadow() {
    let sandbox = Sandbox::new(Limits::default()).unwrap();
    for (config, postpones) in [("", true), ("mode: shadow", false)] {
        let policy = Arc::new(Policy::load(&sandbox, &answering(RETRY, config)).unwrap());
        let member = Member::new("p", policy.config.clone().into(), Readiness::Ready(policy));
        let taken: Vec<_> = (0..concurrency::POLICY_CALLS)
            .map(|_| member.limiter.acquire())
            .collect();
        let ask = || {
            let mut chain = Chain::from_members(vec![member.clone()], Default::default());
            let action = chain.ask(&mut given(Step::Retry))[0].answer.action;
            (action, chain.postponed().is_some())
        };

        assert_eq!(ask(), (Action::Wait, postpones));
        drop(taken);
        assert_eq!(ask(), (Action::Retry, false));
    }
}

#[test]
fn a_copy_stands_in_only_during_deletion_and_only_for_a_policy_that_is_gone() {
    let library = library();
    let copies = [at(TENANT, "p", answering(RETRY, ""))];
    let ticket = library.reload_copy(&copies[0]).unwrap();
    library.insert(&ticket, &copies[0]).unwrap();
    assert_eq!(library.reload_copy(&copies[0]), None);
    let action = |mut input: Given| {
        let votes = library.chain(&input.object, &copies).ask(&mut input);
        votes[0].answer.action
    };
    let input = naming(Step::Retry, "p");

    assert_eq!(action(input.clone()), Action::Hold);
    assert_eq!(action(input.clone().deleting()), Action::Retry);
    put(&library, TENANT, "p", answering(PASS, "")).unwrap();
    assert_eq!(action(input.deleting()), Action::Pass);
}

#[test]
fn a_fault_in_a_call_is_a_hold_with_a_receipt() {
    let sandbox = Sandbox::new(Limits::default()).unwrap();
    let module = command("panic: oh no", "(call $say (i32.const 2)) unreachable");
    let mut chain = Chain::new([Policy {
        name: "p".into(),
        config: Config::parse(CONFIG_KEY, b"settings: {limit: 5}").unwrap(),
        code: Code::Wasm(sandbox.compile(&module).unwrap()),
    }]);

    let vote = chain.ask(&mut given(Step::Retry)).remove(0);
    assert_fault(&vote, "it trapped: panic: oh no");
    assert_eq!(vote.digest, Some(digest(&module)));
    assert_eq!(vote.settings["limit"], 5);
    assert_eq!(chain.take_receipts()[0].log, "panic: oh no");
}

#[test]
fn a_shadow_holds_nothing_whatever_is_wrong_with_its_file() {
    let misnamed = Source {
        data: [("policy.yml".into(), "mode: shadow".into())].into(),
        ..Source::default()
    };
    let mistakes = [
        "mode: shadow\nselector: {matchLabel: {a: b}}",
        "mode: shadow\nselector: {matchExpressions: [{key: a, operator: In}]}",
        "mode: 'shadow' # for now\r\nselector: {matchLabels: {a: b}\r\n",
        "steps: [reveiw]\nmode: Shadow",
        "Mode: shadow",
    ];
    let held = |source| {
        let library = library();
        put(&library, PLATFORM, "p", source).unwrap_err();
        let chain = library.chain(&given(Step::Start).object, &[]);
        chain.unusable().count() > 0
    };
    for source in mistakes.map(configured).into_iter().chain([misnamed]) {
        assert!(!held(source.clone()), "{source:?}");
    }
    assert!(held(configured("settings:\n  mode: shadow\nsteps: [")));
    assert!(held(configured("mode: enforce\nmod: shadow")));
}

#[test]
fn a_file_with_a_mistake_holds_only_the_objects_and_steps_that_it_can_have_meant() {
    let library = library();
    let config = "builtin: deletion-protection\nselector: {matchLabels: {env: prod}}\nsetings: {}";
    put(&library, PLATFORM, "p", configured(config)).unwrap_err();

    let vote = only_vote(&library, given(Step::Delete).label("env", "prod"));
    assert_fault(&vote, "ConfigMap platform/p is invalid");
    assert_eq!(votes(&library, given(Step::Delete)), []);
    assert_eq!(votes(&library, given(Step::Start).label("env", "prod")), []);

    put(
        &library,
        PLATFORM,
        "p",
        configured("builtin: change-window"),
    )
    .unwrap_err();
    assert_fault(&only_vote(&library, given(Step::Review)), "rejects");
    assert_eq!(votes(&library, given(Step::Start)), []);
}

#[test]
fn a_platform_policy_guards_where_it_is_enforced_and_is_on_the_roster_until_it_is_removed() {
    let library = library();
    let guards = || {
        let roster = library.chain(&given(Step::Start).object, &[]).roster();
        roster.get("p").map(|binding| binding.guards())
    };
    for (config, expected) in [
        ("builtin: deletion-protection", true),
        ("builtin: retry-by-class", false),
        ("{builtin: standard, steps: [retry]}", false),
        ("{builtin: standard, mode: shadow}", false),
        (
            "{builtin: standard, selector: {matchLabels: {a: b}}}",
            false,
        ),
    ] {
        put(&library, PLATFORM, "p", configured(config)).unwrap();
        assert_eq!(guards(), Some(expected), "{config}");
    }
    library.retire(PLATFORM, "p");
    assert_eq!(guards(), Some(false));
    library.remove(PLATFORM, "p");
    put(&library, TENANT, "p", configured("builtin: standard")).unwrap();
    assert_eq!(guards(), None);
}

#[test]
fn a_tenant_lifts_its_own_window_and_the_platforms_only_where_its_settings_say_so() {
    let answer = |namespace, more: &str| {
        let freeze = "freezes: [{from: 2000-01-01, through: 2999-01-01}]";
        let config = format!("{{builtin: change-window, settings: {{{freeze}{more}}}}}");
        let library = library();
        put(&library, namespace, "p", configured(&config)).unwrap();
        let mut input = naming(Step::Review, "p");
        let run = input.runs.head.clone().unwrap().id;
        input = input.annotation("runwarden.io/ignore-window", &run);
        votes(&library, input)[0].answer.action
    };
    assert_eq!(answer(TENANT, ""), Action::Pass);
    assert_eq!(answer(PLATFORM, ""), Action::Wait);
    assert_eq!(answer(PLATFORM, ", allowOverride: true"), Action::Pass);
}

/// A module of about five mebibytes that answers `retry`. Each `name` gives another.
fn large(namespace: &str, name: &str) -> Source {
    let mut source = answering(&format!(r#"{{"action": "retry", "reason": "{name}"}}"#), "");
    let module = source.binary_data.get_mut(MODULE_KEY).unwrap();
    // A custom section with no name, and its length of 5 << 20 in LEB128.
    module.extend([0, 0x80, 0x80, 0xc0, 0x02]);
    module.resize(module.len() + (5 << 20), 0);
    at(namespace, name, source)
}

#[test]
fn a_loading_policy_postpones_reconciles_only_during_its_grace() {
    let (library, source) = (library(), large(TENANT, "p"));
    library.update_references(TENANT, &[], &["p".to_owned()]);
    let ticket = library.mark_loading(&source).unwrap();
    for (grace, is_postponed) in [(3600, true), (0, false)] {
        library.postpone_during_load(&ticket, std::time::Duration::from_secs(grace));
        let mut input = naming(Step::Retry, "p");
        let mut chain = library.chain(&input.object, &[]);
        assert_eq!(chain.ask(&mut input)[0].answer.action, Action::Wait);
        assert_eq!(chain.postponed().is_some(), is_postponed);
    }
}

#[test]
fn a_large_module_is_in_memory_only_while_an_object_names_it() {
    let (library, source, names) = (library(), large(TENANT, "p"), ["p".to_owned()]);
    assert_eq!(library.mark_loading(&source), None);
    assert_eq!(library.reload(TENANT, "p"), None);

    library.update_references(TENANT, &[], &names);
    let ticket = library.reload(TENANT, "p").unwrap();
    let mut input = naming(Step::Retry, "p");
    let mut chain = library.chain(&input.object, &[]);
    chain.ask(&mut input);
    assert!(chain.postponed().is_some());
    library.insert(&ticket, &source).unwrap();
    assert_eq!(only_vote(&library, input).answer.action, Action::Retry);

    let other = large(TENANT, "q");
    library.update_references(TENANT, &[], &["q".to_owned()]);
    (library.insert(&library.mark_loading(&other).unwrap(), &other)).unwrap();
    library.update_references(TENANT, &["p".to_owned(), "q".to_owned()], &[]);
    assert!(library.is_unloaded(TENANT, "q") && library.copy(TENANT, "q").is_none());
}

#[test]
fn a_namespace_over_its_budget_holds_only_its_own_objects_until_there_is_room() {
    let budget = Budget {
        namespace: Size::mib(30),
        ..Budget::default()
    };
    let sandbox = Sandbox::new(Limits::default()).unwrap();
    let library = Library::new(sandbox, Some(PLATFORM.into()), budget);
    let is_admitted = |namespace, name: &str| {
        library.update_references(namespace, &[], &[name.to_owned()]);
        library.mark_loading(&large(namespace, name)).is_some()
    };
    assert!(is_admitted(TENANT, "a") && !is_admitted(TENANT, "b"));
    let vote = only_vote(&library, naming(Step::Retry, "b"));
    assert_fault(&vote, "--policy-namespace-budget");
    assert!(is_admitted("other", "c"));
    assert!(is_admitted(PLATFORM, "d") && is_admitted(PLATFORM, "e"));

    library.update_references(TENANT, &["a".to_owned()], &[]);
    assert!(library.reload(TENANT, "b").is_some());
}

#[test]
fn one_namespaces_policies_together_have_only_a_few_calls_at_once() {
    let sandbox = Sandbox::new(Limits::default()).unwrap();
    let policy = Arc::new(Policy::load(&sandbox, &answering(RETRY, "")).unwrap());
    let mut index = index::Index::new(None, Budget::default());
    let mut member = |namespace, name| {
        let member = Member::new(name, Arc::default(), Readiness::Loading);
        index.put(namespace, name, member, Default::default());
        let mut member = index.get(namespace, name).unwrap().member.clone();
        member.readiness = Readiness::Ready(policy.clone());
        member
    };
    let limiter = member(TENANT, "slow").namespace_limiter.unwrap();
    let _taken: Vec<_> = (0..concurrency::NAMESPACE_CALLS)
        .map(|_| limiter.acquire())
        .collect();

    for (namespace, postponed) in [(TENANT, true), ("other", false)] {
        let mut chain = Chain::from_members(vec![member(namespace, "p")], Default::default());
        chain.ask(&mut given(Step::Retry));
        assert_eq!(chain.postponed().is_some(), postponed, "{namespace}");
    }
}
