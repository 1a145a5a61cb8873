//! Binding: which policies an object gets, and how they vote in each condition.

use std::sync::Arc;

use runwarden_sdk::testing::{Given, given};
use runwarden_sdk::{Action, Step};

use super::chain::{Link, Readiness};
use super::loaded::tests::{answering, configured};
use super::sandbox::tests::command;
use super::*;
use crate::lifecycle::annotations::POLICIES;
use crate::lifecycle::{Advisers, Vote, consult};

const PLATFORM: &str = "platform";
const TENANT: &str = "default";
const PASS: &str = r#"{"action": "pass"}"#;
const RETRY: &str = r#"{"action": "retry"}"#;

fn library() -> Library {
    let sandbox = Sandbox::new(Limits::default()).unwrap();
    Library::new(sandbox, Some(PLATFORM.into()))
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
    library.insert(&library.mark_loading(&source), &source)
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

    let [first, second] = [PASS, RETRY].map(|answer| library.mark_loading(&version(answer)));
    assert_eq!(action(), Action::Wait);
    library.insert(&second, &version(RETRY)).unwrap();
    library.insert(&first, &version(PASS)).unwrap();
    assert_eq!(action(), Action::Retry);

    let last = library.mark_loading(&version(PASS));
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
fn a_busy_policy_postpones_the_pass_unless_it_is_a_shadow() {
    let sandbox = Sandbox::new(Limits::default()).unwrap();
    for (config, postpones) in [("", true), ("mode: shadow", false)] {
        let policy = Arc::new(Policy::load(&sandbox, &answering(RETRY, config)).unwrap());
        let link = Link::new("p", policy.config.clone().into(), Readiness::Ready(policy));
        let taken: Vec<_> = (0..turns::LANES).map(|_| link.turns.take()).collect();
        let ask = || {
            let mut chain = Chain::from_links(vec![link.clone()]);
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
