//! Each test words the message in several ways, and expects the same remedies.

use kube::api::{ApiResource, GroupVersionKind};
use serde_json::{Value, json};

use super::{Command, remedies};
use crate::lifecycle::Reason;
use crate::view::{Kind, Object, State};

/// The last wording names a label, an annotation and a ConfigMap that no remedy may pick up.
const WORDINGS: [&str; 3] = [
    "",
    "Anders gesagt.",
    "the label team protects it; set runwarden.io/ignore-window; its ConfigMap elsewhere/p is invalid",
];
const RETAIN: &str = r#"kubectl patch workspace.app.terraform.io/demo --type merge -p '{"spec":{"deletionPolicy":"retain"}}'"#;
const APPROVE: &str = "runwarden approve workspace/demo --run run-1";
const DISCARD: &str = "runwarden discard workspace/demo --run run-1";

struct Case {
    kind: &'static Kind,
    manifest: Value,
}

impl Case {
    /// A Workspace whose condition `state` is true because of the policy `p`.
    fn new(state: State, reason: Reason) -> Self {
        let condition = json!({"type": state, "status": "True", "reason": reason.as_str()});
        let labels = json!({"team": "db", "runwarden.io/protected": "true"});
        let workspace = Kind::all().iter().find(|kind| kind.name() == "Workspace");
        Self {
            kind: workspace.unwrap(),
            manifest: json!({
                "metadata": {"name": "demo", "labels": labels},
                "spec": {"deletionPolicy": "destroy"},
                "status": {"conditions": [condition], "policy": "p"},
            }),
        }
    }

    fn without_runs(mut self) -> Self {
        let name = GroupVersionKind::gvk("example.com", "v1", "Team");
        self.kind = Box::leak(Box::new(Kind::new(ApiResource::from_gvk(&name))));
        self
    }

    fn with(mut self, section: &str, key: &str, value: Value) -> Self {
        self.manifest[section][key] = value;
        self
    }

    fn deleting(self) -> Self {
        let time = json!("2027-01-04T12:00:00Z");
        self.with("metadata", "deletionTimestamp", time)
    }

    fn awaiting(self, operation: &str) -> Self {
        let run = json!({"id": "run-1", "operation": operation, "phase": "awaiting-confirmation"});
        self.with("status", "blockingRun", run)
    }

    /// The commands that are offered, which must be the same under every wording.
    #[track_caller]
    fn commands(mut self) -> Vec<String> {
        let [first, second, third] = WORDINGS.map(|wording| {
            self.manifest["status"]["conditions"][0]["message"] = wording.into();
            let stored = serde_json::from_value(self.manifest.clone()).unwrap();
            remedies(&Object::new(self.kind, stored))
        });
        assert_eq!(first, second);
        assert_eq!(first, third);
        let commands = first.into_iter().filter_map(|remedy| remedy.command);
        Vec::from_iter(commands.map(|command| match command {
            Command::Runwarden(words) => format!("runwarden {words}"),
            Command::Kubectl(words) => format!("kubectl {words}"),
            Command::KubectlIn(namespace, words) => format!("kubectl {words} -n {namespace}"),
        }))
    }
}

#[test]
fn no_reason_has_a_remedy_that_depends_on_the_message() {
    for &reason in Reason::ALL {
        let case = || Case::new(State::Stalled, reason);
        case().commands();
        case().awaiting("apply").commands();
        let commands = case().deleting().commands();
        let offers_retain = commands.last().is_some_and(|last| last == RETAIN);
        assert_eq!(offers_retain, reason != Reason::GuardRefused, "{reason}");
    }
}

#[test]
fn a_protected_deletion_is_offered_the_removal_of_the_label_that_status_names() {
    let held = || Case::new(State::Stalled, Reason::PolicyHold).deleting();
    let by_team = held().with("status", "protectingLabel", json!("team"));
    let remove = "kubectl label workspace.app.terraform.io/demo team-";
    assert_eq!(by_team.commands(), [remove, RETAIN]);
    assert_eq!(held().commands(), [RETAIN]);
}

#[test]
fn a_protected_plan_needs_its_label_removed_only_if_it_is_a_destroy() {
    let held = |operation| {
        let case = Case::new(State::Stalled, Reason::PolicyHold).awaiting(operation);
        (case.with("status", "protectingLabel", json!("runwarden.io/protected"))).commands()
    };
    let remove = "kubectl label workspace.app.terraform.io/demo runwarden.io/protected-";
    assert_eq!(held("apply"), [APPROVE, DISCARD]);
    assert_eq!(held("destroy"), [remove, APPROVE, DISCARD]);
}

#[test]
fn a_closed_window_offers_its_override_only_if_the_settings_allow_it() {
    let closed = |case: Case, allowed: bool| {
        case.with("status", "canIgnoreWindow", json!(allowed))
            .commands()
    };
    let annotate = "kubectl annotate --overwrite workspace.app.terraform.io/demo";
    let ignore = |word| format!("{annotate} runwarden.io/ignore-window={word}");

    let plan = || Case::new(State::Reconciling, Reason::AwaitingApproval).awaiting("apply");
    let offered = closed(plan(), true);
    assert_eq!(offered, [&ignore("run-1"), APPROVE, DISCARD]);
    assert_eq!(closed(plan(), false), [APPROVE, DISCARD]);

    let deletion = || Case::new(State::Reconciling, Reason::DeletionWaiting).deleting();
    let offered = closed(deletion(), true);
    assert_eq!(offered, [&ignore("deletion"), RETAIN]);
    assert_eq!(closed(deletion(), false), [RETAIN]);
}

#[test]
fn a_soft_deletion_is_offered_both_other_deletion_policies() {
    let case = Case::new(State::Reconciling, Reason::DeletionWaiting).deleting();
    let offered = case
        .with("spec", "deletionPolicy", json!("soft"))
        .commands();
    assert_eq!(offered, [&RETAIN.replace("retain", "destroy"), RETAIN]);
}

#[test]
fn an_invalid_policy_is_edited_in_the_namespace_that_status_names() {
    let case = Case::new(State::Stalled, Reason::PolicyFault);
    let case = case.with("status", "policyNamespace", json!("platform"));
    assert_eq!(case.commands(), ["kubectl edit configmap p -n platform"]);
}

#[test]
fn an_invalid_policy_can_be_unbound_when_status_names_no_namespace() {
    let unbind =
        "kubectl annotate --overwrite workspace.app.terraform.io/demo runwarden.io/policies=q";
    for names in ["p, q", "p q"] {
        let bound = json!({"runwarden.io/policies": names});
        let case = Case::new(State::Stalled, Reason::PolicyFault);
        let offered = case.with("metadata", "annotations", bound).commands();
        assert_eq!(offered, [unbind]);
    }
}

#[test]
fn only_an_object_without_runs_or_conditions_is_another_operators() {
    let is_foreign = |case: Case| {
        let stored = serde_json::from_value(case.manifest).unwrap();
        Object::new(case.kind, stored).is_foreign()
    };
    let ready = || Case::new(State::Ready, Reason::Settled);
    let unreported = || ready().with("status", "conditions", json!([]));
    assert!(is_foreign(unreported().without_runs()));
    assert!(!is_foreign(ready().without_runs()));
    assert!(!is_foreign(unreported()));
}

#[test]
fn a_kind_without_runs_is_offered_no_command_about_runs() {
    for &reason in Reason::ALL {
        let commands = Case::new(State::Stalled, reason).without_runs().commands();
        let is_kubectl = |command: &String| command.starts_with("kubectl");
        assert!(commands.iter().all(is_kubectl), "{commands:?}");
    }
    let case = Case::new(State::Stalled, Reason::Paused).without_runs();
    // Its own `run` field, which has another shape than ours, must not hide its conditions.
    let case = case.with("status", "run", json!({"id": 7}));
    assert_eq!(
        case.commands(),
        ["kubectl annotate team.example.com/demo app.terraform.io/paused-"]
    );
}
