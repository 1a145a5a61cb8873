//! Rollouts: which version answers at each stage, whatever order the watch reports changes in.

use std::time::Duration;

use runwarden_sdk::testing::{Given, given};
use runwarden_sdk::{Action, Step};

use super::loaded::tests::{answering, configured};
use super::report::State;
use super::tests::Plain;
use super::*;
use crate::lifecycle::annotations::POLICIES;
use crate::lifecycle::{PolicyChain, Ruling, consult};
use crate::size::Size;

const PLATFORM: &str = "platform";
const TENANT: &str = "default";
const CANARY: &str = "{candidate: next, stage: canary, selector: {matchLabels: {ring: a}}}";
const PROMOTED: &str = "{stage: promoted, previous: old}";

/// The policies of one namespace, of which objects name `p`.
struct Policies {
    library: Library,
    namespace: &'static str,
}

impl Policies {
    fn new(namespace: &'static str) -> Self {
        Self::within(namespace, Budget::default())
    }

    fn within(namespace: &'static str, budget: Budget) -> Self {
        let sandbox = Sandbox::new(Limits::default()).unwrap();
        let library = Library::new(sandbox, Some(PLATFORM.into()), budget);
        library.update_references(TENANT, &[], &["p".to_owned()]);
        Self { library, namespace }
    }

    /// What the watch does. Nothing is compiled.
    fn notice(&self, name: &str, source: &Source, role: Role) -> Option<Ticket> {
        (self.library).mark_loading_as(&self.named(name, source), role)
    }

    fn load(&self, name: &str, source: &Source, role: Role) {
        let ticket = self.notice(name, source, role);
        if let Some(ticket) = ticket.filter(|ticket| !self.library.is_loaded(ticket)) {
            drop(self.library.insert(&ticket, &self.named(name, source)));
        }
    }

    fn named(&self, name: &str, source: &Source) -> Source {
        Source {
            namespace: self.namespace.into(),
            name: name.into(),
            ..source.clone()
        }
    }

    fn object(&self, ring: &str) -> Given {
        let object = given(Step::Retry).label("ring", ring);
        match self.namespace {
            TENANT => object.annotation(POLICIES, "p"),
            _ => object,
        }
    }

    fn ask(&self, mut input: Given) -> Ruling {
        consult(&mut self.library.chain(&input.object, &[]), &mut input)
    }

    /// The reasons that count for an object in the canary, and for one outside it.
    fn answers(&self) -> [String; 2] {
        ["a", "b"].map(|ring| {
            let chosen = self.ask(self.object(ring)).chosen;
            assert_eq!(chosen.policy, "p");
            chosen.answer.reason.unwrap()
        })
    }

    fn state(&self, name: &str) -> State {
        let report = self.library.report(self.namespace, name);
        report.unwrap().load.state
    }
}

fn version(reason: &str) -> Source {
    version_with(reason, "")
}

fn version_with(reason: &str, config: &str) -> Source {
    let answer = format!(r#"{{"action": "retry", "reason": "{reason}"}}"#);
    answering(&answer, config)
}

fn stable(rollout: &str) -> Role {
    let annotations = [(ROLLOUT.into(), rollout.into())].into();
    Role::of(&Default::default(), &annotations).unwrap()
}

fn at_canary(namespace: &'static str) -> Policies {
    let policies = Policies::new(namespace);
    policies.load("next", &version("new"), Role::Candidate);
    policies.load("p", &version("old"), stable(CANARY));
    policies
}

#[test]
fn each_stage_switches_at_once_and_both_versions_answer_under_one_name() {
    for namespace in [TENANT, PLATFORM] {
        let policies = at_canary(namespace);
        for (role, expected, votes) in [
            (stable("candidate: next"), ["old", "old"], 2),
            (stable(CANARY), ["new", "old"], 2),
            (
                stable("{candidate: next, stage: everywhere}"),
                ["new", "new"],
                2,
            ),
            (
                stable("{candidate: nxet, stage: everywhere}"),
                ["old", "old"],
                1,
            ),
            (Role::Policy, ["old", "old"], 1),
        ] {
            policies.notice("p", &version("old"), role);
            assert_eq!(policies.answers(), expected);
            let ruling = policies.ask(policies.object("a"));
            let candidate = (expected[0] == "new").then(|| "next".to_owned());
            assert_eq!(ruling.chosen.candidate, candidate);
            let counted = version(expected[0]).version();
            assert_eq!(ruling.chosen.version.as_deref(), Some(short(&counted)));
            assert_eq!(ruling.votes.len(), votes);
            assert!(
                ruling.votes[1..]
                    .iter()
                    .all(|it| it.shadow && it.policy == "p")
            );
        }
    }
}

#[test]
fn a_canary_takes_the_stable_versions_place_in_a_tie() {
    let policies = at_canary(PLATFORM);
    policies.load("q", &version("later"), Role::Policy);
    assert_eq!(policies.answers(), ["new", "old"]);
    policies.load("o", &version("earlier"), Role::Policy);
    assert_eq!(policies.ask(policies.object("a")).chosen.policy, "o");
}

#[test]
fn promotion_and_its_revert_leave_no_gap_in_any_order_of_events() {
    let orders = [
        [0, 1, 2],
        [0, 2, 1],
        [1, 0, 2],
        [1, 2, 0],
        [2, 0, 1],
        [2, 1, 0],
    ];
    for (namespace, (there, back)) in [TENANT, PLATFORM]
        .into_iter()
        .flat_map(|namespace| orders.map(|there| orders.map(|back| (namespace, (there, back)))))
        .flatten()
    {
        let policies = at_canary(namespace);
        let changes = [
            (there, "next", "old", "new", PROMOTED, ["new", "new"]),
            (back, "old", "next", "old", CANARY, ["new", "old"]),
        ];
        for (order, pruned, created, content, rollout, expected) in changes {
            let other = if content == "new" { "old" } else { "new" };
            for event in order {
                match event {
                    0 => drop(policies.library.remove(namespace, pruned)),
                    1 => drop(policies.notice(created, &version(other), Role::Candidate)),
                    _ => drop(policies.notice("p", &version(content), stable(rollout))),
                }
                let answers = policies.answers();
                assert!(
                    answers.iter().all(|it| it == "old" || it == "new"),
                    "{answers:?}"
                );
            }
            assert_eq!(policies.answers(), expected, "{there:?} {back:?}");
        }
    }
}

#[test]
fn a_candidate_that_cannot_count_leaves_the_stable_version_answering() {
    let policies = at_canary(TENANT);
    let assert_stable = || {
        assert_eq!(policies.answers(), ["old", "old"]);
        let chain = policies.library.chain(&policies.object("a").object, &[]);
        assert_eq!((chain.unusable().count(), chain.postponed()), (0, None));
    };
    policies.notice("next", &version("loading"), Role::Candidate);
    assert_stable();
    policies.load("next", &configured("stesp: []"), Role::Candidate);
    assert_eq!(policies.state("next"), State::Invalid);
    assert_stable();
    policies.load(
        "next",
        &version_with("new", "mode: shadow"),
        Role::Candidate,
    );
    assert_stable();
    policies.load("next", &version("new"), Role::Policy);
    assert_stable();
    policies.library.remove(TENANT, "next");
    assert_stable();

    let pin = version("new").version();
    let pinned = format!("{{candidate: next, stage: everywhere, version: '{pin}'}}");
    policies.load("p", &version("old"), stable(&pinned));
    policies.load("next", &version("other"), Role::Candidate);
    assert_stable();
    policies.load("next", &version("new"), Role::Candidate);
    assert_eq!(policies.answers(), ["new", "new"]);
}

#[test]
fn a_candidate_binds_to_nothing_by_itself_and_its_removal_trips_no_protection() {
    let policies = at_canary(PLATFORM);
    let roster = || {
        let chain = policies.library.chain(&policies.object("a").object, &[]);
        Vec::from_iter(
            chain
                .roster()
                .into_iter()
                .map(|(name, it)| (name, it.guards())),
        )
    };
    assert_eq!(roster(), [("p".to_owned(), true)]);
    assert!(!policies.library.remove(PLATFORM, "next"));
    assert_eq!(roster(), [("p".to_owned(), true)]);

    policies.load("next", &version("new"), Role::Candidate);
    assert!(policies.library.remove(PLATFORM, "p"));
    assert_eq!(roster(), []);
    assert!(policies.ask(policies.object("a")).chosen.is_standard());

    let policies = Policies::new(TENANT);
    policies.load("p", &version("new"), Role::Candidate);
    assert!(policies.ask(policies.object("a")).chosen.fault);
    assert!(!policies.library.contains(TENANT, "p"));
}

#[test]
fn after_a_restart_a_canary_awaits_its_candidate_and_other_objects_do_not() {
    let policies = Policies::new(TENANT);
    policies.load("p", &version("old"), stable(CANARY));
    let ticket = policies.notice("next", &version("new"), Role::Candidate);
    let ticket = ticket.unwrap();
    (policies.library).postpone_during_load(&ticket, Duration::from_secs(3600));
    let is_postponed = |ring| {
        let chain = policies.library.chain(&policies.object(ring).object, &[]);
        chain.postponed().is_some()
    };
    assert_eq!(["a", "b"].map(is_postponed), [true, false]);

    let source = policies.named("next", &version("new"));
    policies.library.insert(&ticket, &source).unwrap();
    assert_eq!(["a", "b"].map(is_postponed), [false, false]);
}

#[test]
fn a_candidate_gives_up_its_room_to_a_policy_and_is_loaded_once_there_is_room() {
    let heavy = |reason| {
        let mut source = version(reason);
        (source.data).insert("README".into(), "a".repeat(Size::kib(600).bytes()));
        source
    };
    let budget = Budget {
        namespace: Size::mib(1),
        ..Budget::default()
    };
    let policies = Policies::within(TENANT, budget);
    policies.load("next", &heavy("new"), Role::Candidate);
    policies.load("p", &heavy("old"), stable(CANARY));
    assert_eq!(policies.state("next"), State::OverBudget);
    assert_eq!(policies.answers(), ["old", "old"]);
    assert_eq!(policies.library.reload(TENANT, "next"), None);

    policies.load("p", &version("small"), stable(CANARY));
    let ticket = policies.library.reload(TENANT, "next").unwrap();
    let source = policies.named("next", &heavy("new"));
    policies.library.insert(&ticket, &source).unwrap();
    assert_eq!(policies.answers(), ["new", "small"]);
}

#[test]
fn a_manifest_with_both_versions_gets_the_clusters_answers_offline() {
    let (folder, sandbox) = (
        tempfile::tempdir().unwrap(),
        Sandbox::new(Limits::default()).unwrap(),
    );
    let pinned = "{candidate: next, stage: everywhere, version: abcdefabcdef}";
    for rollout in [
        "candidate: next",
        CANARY,
        "{candidate: next, stage: everywhere}",
        pinned,
    ] {
        let cluster = at_canary(TENANT);
        cluster.notice("p", &version("old"), stable(rollout));
        let render =
            |name, reason, role| manifest::render(&cluster.named(name, &version(reason)), &role);
        let annotations = format!("metadata:\n  annotations: {{{ROLLOUT}: '{rollout}'}}\n");
        let manifest = [
            render("unnamed", "other", Role::Candidate).unwrap(),
            render("next", "new", Role::Candidate).unwrap(),
            (render("p", "old", Role::Policy).unwrap()).replace("metadata:\n", &annotations),
        ];
        std::fs::write(folder.path().join("all.yaml"), manifest.join("---\n")).unwrap();
        let found = resolve::resolve(&sandbox, folder.path(), "all.yaml").unwrap();
        let sides = Vec::from_iter(found.iter().map(|it| (&*it.name, it.config.candidate())));
        assert_eq!(sides, [("p", None), ("p", Some("next"))]);

        let offline = ["a", "b"].map(|ring| {
            let input = cluster.object(ring);
            let counting = found.iter().find(|it| !it.config.is_standby(&input.object));
            counting
                .unwrap()
                .ask(&input)
                .answer
                .unwrap()
                .reason
                .unwrap()
        });
        assert_eq!(offline, cluster.answers(), "{rollout}");
    }
}

#[test]
fn an_edit_during_a_rollout_still_never_asks_the_version_before_it() {
    let policies = at_canary(TENANT);
    policies.notice("p", &version("tighter"), stable(CANARY));
    let chosen = policies.ask(policies.object("b")).chosen;
    assert_eq!(chosen.answer.action, Action::Wait);
    assert_eq!(policies.answers()[0], "new");
}
