//! What a person can do to end an object's wait.
//!
//! Remedies are chosen from typed facts: the reason, the rest of status and the spec.
//! They never depend on the wording of a message or of a policy's reason.

#[cfg(test)]
mod tests;

use runwarden_policies::ChangeWindow;
use runwarden_sdk::Phase;

use super::object::{Object, OpenRun, State};
use super::text::quoted;
use crate::api::hcp::PAUSED;
use crate::api::stack::{ACCEPT_STATE, DESTROY_FROM};
use crate::cluster::outputs;
use crate::lifecycle::annotations::{ACKNOWLEDGE, APPROVE, POLICIES};
use crate::lifecycle::{Reason, after_discard};

/// One thing that a person can do.
#[derive(Debug, PartialEq)]
pub struct Remedy {
    /// What the command achieves, or what to do if there is no command. It has no full stop.
    pub to: String,
    /// The command, if one can do it.
    pub command: Option<Command>,
}

/// A command, without the flags that choose the cluster. Its words are quoted for a shell.
#[derive(Debug, PartialEq)]
pub enum Command {
    /// The arguments of `runwarden`, in the object's namespace.
    Runwarden(String),
    /// The arguments of `kubectl`, in the object's namespace.
    Kubectl(String),
    /// A namespace other than the object's, and the arguments of `kubectl` there.
    KubectlIn(String, String),
}

impl Command {
    /// The whole command, for an object in this namespace. `program` is how `runwarden` is called.
    pub fn line(&self, program: &str, namespace: &str) -> String {
        match self {
            Self::Runwarden(words) => format!("{program} {words} -n {namespace}"),
            Self::Kubectl(words) => format!("kubectl {words} -n {namespace}"),
            Self::KubectlIn(namespace, words) => format!("kubectl {words} -n {namespace}"),
        }
    }
}

struct Remedies<'a> {
    object: &'a Object,
    list: Vec<Remedy>,
}

/// The remedies for an object, the likeliest first.
pub fn remedies(object: &Object) -> Vec<Remedy> {
    let mut remedies = Remedies {
        object,
        list: Vec::new(),
    };
    match object.reason() {
        Some(reason) if object.kind.has_runs() => remedies.for_kind_with_runs(reason),
        Some(reason) => remedies.for_any_kind(reason),
        None if object.state() == State::Unknown => remedies
            .say("Check that the operator runs, and that it serves this namespace and kind."),
        None => {}
    }
    let is_stuck = match object.reason() {
        // Under `retain` the policy would still give the answer that the guard refuses.
        Some(Reason::GuardRefused) => false,
        Some(Reason::DeletionWaiting) => true,
        _ => object.state() == State::Stalled,
    };
    if is_stuck && object.deleting_since.is_some() {
        remedies.retain();
    }
    remedies.list
}

impl Remedies<'_> {
    fn for_any_kind(&mut self, reason: Reason) {
        match reason {
            Reason::Settled => {}
            Reason::DeletionWaiting => {
                self.say("It continues once the cause in the message is gone.")
            }
            Reason::AlreadyOwned => {
                self.say(reason.exit());
                self.consent(
                    "Or, if the two states are separate, acknowledge it",
                    ACKNOWLEDGE,
                );
            }
            Reason::AdoptionPending | Reason::NotFound => {
                self.say(reason.exit());
                self.consent("Once you have checked, acknowledge it", ACKNOWLEDGE);
            }
            Reason::Paused => self.kubectl("Resume it", "annotate", &format!("{PAUSED}-")),
            Reason::InvalidSpec | Reason::InvalidRequest => self.kubectl(reason.exit(), "edit", ""),
            Reason::TokenMissing | Reason::TokenRejected => self.token(reason),
            _ => self.say(reason.exit()),
        }
    }

    fn for_kind_with_runs(&mut self, reason: Reason) {
        let object = self.object;
        // Any other plan needs only an approval.
        let destroys = object.awaiting().is_some_and(|run| run.is_destroy());
        let label = (object.status.protecting_label.as_deref())
            .filter(|_| destroys || object.deleting_since.is_some());
        if let Some(key) = label {
            let to = "If you are sure, remove the label that the policy names";
            self.kubectl(to, "label", &format!("{key}-"));
        }
        match (reason, object.awaiting()) {
            (Reason::AwaitingApproval | Reason::PolicyHold, Some(run)) => self.review(run),
            (Reason::PolicyHold, None) if label.is_some() => {}
            _ => self.for_reason(reason),
        }
        if let Some(value) = object.overridable() {
            let policy = object.status.policy.as_deref().unwrap_or_default();
            let to = format!("If you have reason to, override {policy} this once");
            self.on_run(
                &to,
                "override",
                object.awaiting().map(|it| it.id).filter(|id| *id == value),
            );
        }
        self.unlock();
        if reason == Reason::Settled {
            self.warn_of_policies();
            let kinds = [outputs::COMPLETE, outputs::SENSITIVE];
            for incomplete in kinds
                .iter()
                .filter_map(|it| object.status.common.condition(it))
            {
                self.say(&incomplete.message);
            }
        }
    }

    fn for_reason(&mut self, reason: Reason) {
        let object = self.object;
        match reason {
            Reason::Settled if object.is_drifted() => {
                self.runwarden("Repair the drift", "run", "--wait")
            }
            Reason::AdoptionPending => {
                self.acknowledge("If what the message lists may be removed, acknowledge it")
            }
            Reason::RunInProgress => {
                self.say("It ends by itself.");
                if object.kind.is_stack() {
                    self.runwarden("Follow it", "logs", "--follow");
                }
                if let Some(run) = object.head() {
                    self.on_run("Or interrupt it", "cancel", Some(run.id));
                }
            }
            Reason::RunFailed
            | Reason::RetryScheduled
            | Reason::DestroyNeeded
            | Reason::NotApplied => self.rerun(reason),
            Reason::StateSuspect => {
                let run = object.status.memory.suspect_run();
                self.on_run("See what the run did", "logs", run);
                self.acknowledge("Import or remove whatever the state does not record, then acknowledge it")
            }
            Reason::WorkspaceLost | Reason::WorkspaceNotFound => self.acknowledge(
                "If the workspace is gone, deal with any resources that it left, then acknowledge it",
            ),
            Reason::WorkspaceInUse => {
                self.kubectl("Correct `spec.workspace`", "edit", "");
                self.consent("Or replace that workspace's configuration", ACKNOWLEDGE);
            }
            Reason::WorkspaceChanged => {
                self.kubectl("Change `spec.workspace` back", "edit", "");
                self.consent("Or leave the resources in the old workspace", ACKNOWLEDGE);
            }
            Reason::Locked => self.say("It ends when the holder releases the lock."),
            Reason::DeletionWaiting if object.status.can_ignore_window => {
                self.for_any_kind(reason);
                let to = "In an emergency, let the state be deleted now";
                self.annotate(to, ChangeWindow::OVERRIDE, ChangeWindow::DELETION);
            }
            Reason::DeletionWaiting if object.field("/spec/deletionPolicy") == Some("soft") => {
                self.for_any_kind(reason);
                let to = "If the resources should be destroyed, change the deletion policy";
                self.patch_spec(to, r#"{"deletionPolicy":"destroy"}"#);
            }
            Reason::GuardRefused | Reason::PolicyFault => {
                self.say(reason.exit());
                self.edit_policy();
                self.unbind_policy();
            }
            Reason::PolicyMissing => {
                self.say("If the policy was removed by mistake, have an administrator restore it.");
                self.acknowledge("Or continue without its protection");
            }
            Reason::StateLost => {
                self.say("Restore the state, or the backend that held it.");
                if object.field("/status/state/secret").is_some() {
                    self.runwarden("See which versions the state store has", "state history", "");
                }
                self.consent("Or continue with the state as it is now", ACCEPT_STATE);
            }
            Reason::Expiring => self.patch_spec("Keep it", r#"{"allowExpiry":false}"#),
            Reason::Suspended => self.patch_spec("Resume it", r#"{"suspend":false}"#),
            _ => self.for_any_kind(reason),
        }
    }

    /// An idle object is ready, even if a broken policy would hold its next run or its deletion.
    fn warn_of_policies(&mut self) {
        let status = &self.object.status;
        if let Some(unusable) = status.common.condition("PoliciesUsable") {
            self.say(&unusable.message);
        }
        if !status.memory.protections.missing().is_empty() {
            self.acknowledge("To continue without that protection");
        }
    }

    fn review(&mut self, run: OpenRun<'_>) {
        let review = self.object.review();
        let is_rejected = review.is_some_and(|it| !it.rejected_by.is_empty());
        let wants_more = self.object.reason() == Some(Reason::AwaitingApproval)
            && review.is_some_and(|it| it.needs_person);
        let has_one = self.object.annotation(APPROVE) == Some(run.id)
            || review.is_some_and(|it| !it.approved_by.is_empty());
        let is_approved = has_one && !wants_more && !is_rejected;
        if self.object.status.can_ignore_window {
            self.say("Nothing is applied until the window opens.");
            let to = "In an emergency, let this run through";
            self.annotate(to, ChangeWindow::OVERRIDE, run.id);
        } else if is_approved {
            self.say("The plan is approved, but a policy still blocks it. Do what the policy says");
        }
        // An approval does not end the hold of a policy that must be overridden.
        let is_held = self.object.state() == State::Stalled && self.object.overridable().is_some();
        if is_held {
            self.on_run("Read the plan and its findings", "plan", Some(run.id));
        } else if is_rejected {
            self.on_run(
                "If you rejected it and have changed your mind",
                "approve",
                Some(run.id),
            );
        } else if !is_approved {
            self.on_run("Read the plan and approve it", "approve", Some(run.id));
        }
        self.on_run("Or turn it down", "discard", Some(run.id));
    }

    fn rerun(&mut self, reason: Reason) {
        let object = self.object;
        if let Some(policy) = object.status.memory.discarded_by()
            && reason != Reason::RetryScheduled
        {
            self.on_run("Read the plan", "plan", object.followed_run());
            self.say(&after_discard(policy));
            return self.runwarden("Once the policy has changed", "run", "--wait");
        }
        if object.has_failed() {
            self.on_run("See why it failed", "logs", object.followed_run());
        }
        if reason == Reason::RunFailed && object.field("/status/source/destroysFrom").is_some() {
            let to = "If a newer commit mends it, have the next destroy use the latest";
            self.annotate(to, DESTROY_FROM, "latest");
        }
        let to = match (reason, object.deleting_since) {
            (Reason::RetryScheduled, _) => "It is retried by itself. To run now",
            (_, Some(_)) => "Once the cause is gone, destroy again",
            _ if object.has_failed() => "Once the cause is gone, run again",
            _ => "Run again",
        };
        self.runwarden(to, "run", "--wait");
    }

    fn unlock(&mut self) {
        let object = self.object;
        let is_held_by_run = object.head().is_some_and(|run| !run.is(Phase::Queued));
        let locks = object.status.locks.iter().filter(|_| !is_held_by_run);
        for lock in locks.filter(|lock| lock.alive != Some(true)) {
            let to = format!("If {} is no longer at work, release the lock", lock.holder);
            self.runwarden(&to, "unlock", &format!("--lock {}", quoted(&lock.id)));
        }
    }

    fn edit_policy(&mut self) {
        let status = &self.object.status;
        if let (Some(name), Some(namespace)) = (&status.policy, &status.policy_namespace) {
            let edit = format!("edit configmap {}", quoted(name));
            let command = Command::KubectlIn(quoted(namespace), edit);
            self.add("Correct the policy", Some(command));
        }
    }

    fn unbind_policy(&mut self) {
        let culprit = self.object.status.policy.as_deref();
        let names = self.object.policies().into_iter();
        let (unbound, kept): (Vec<_>, Vec<_>) = names.partition(|&name| Some(name) == culprit);
        if let Some(name) = unbound.first() {
            self.annotate(&format!("Or unbind {name}"), POLICIES, &kept.join(","));
        }
    }

    fn token(&mut self, reason: Reason) {
        let object = self.object;
        let part = |name| object.field(&format!("/spec/token/secretKeyRef/{name}"));
        let (Some(secret), Some(key)) = (part("name"), part("key")) else {
            return self.say(reason.exit());
        };
        let (secret, from) = (quoted(secret), quoted(&format!("{key}=TOKEN_FILE")));
        if reason == Reason::TokenMissing {
            let create = format!("create secret generic {secret} --from-file={from}");
            let to = "If the Secret does not exist, create it";
            self.add(to, Some(Command::Kubectl(create)));
        }
        let to = format!("Put a valid token under its key `{key}`");
        self.add(&to, Some(Command::Kubectl(format!("edit secret {secret}"))));
    }

    fn retain(&mut self) {
        let policy = self.object.field("/spec/deletionPolicy");
        let to = match self.object.kind.has_runs() {
            true => "Or let the object go, and leave its resources and their state as they are",
            false => "Or let the object go, and leave what it manages as it is",
        };
        if self.object.spec()["destroyOnDeletion"] == true {
            self.patch_spec(
                to,
                r#"{"deletionPolicy":"retain","destroyOnDeletion":false}"#,
            );
        } else if policy.is_some_and(|policy| policy != "retain") {
            self.patch_spec(to, r#"{"deletionPolicy":"retain"}"#);
        }
    }

    /// Offers to set the annotation `key` to the value that status asks for, if it asks for one.
    fn consent(&mut self, to: &str, key: &str) {
        if let Some(consent) = &self.object.status.common.consent {
            self.annotate(to, key, consent);
        }
    }

    fn annotate(&mut self, to: &str, key: &str, value: &str) {
        let annotation = quoted(&format!("{key}={value}"));
        self.kubectl(to, "annotate --overwrite", &annotation);
    }

    fn patch_spec(&mut self, to: &str, spec: &str) {
        let patch = quoted(&format!(r#"{{"spec":{spec}}}"#));
        self.kubectl(to, "patch", &format!("--type merge -p {patch}"));
    }

    /// Names the object with its API group, because other operators have Workspaces and Stacks too.
    fn kubectl(&mut self, to: &str, verb: &str, rest: &str) {
        let Object { kind, name, .. } = self.object;
        let (kind, group) = (kind.singular(), &kind.resource.group);
        let arguments = format!("{verb} {kind}.{group}/{name} {rest}");
        self.add(to, Some(Command::Kubectl(arguments.trim_end().into())));
    }

    fn acknowledge(&mut self, to: &str) {
        self.runwarden(to, "acknowledge", "");
    }

    fn on_run(&mut self, to: &str, verb: &str, run: Option<&str>) {
        let flag = run.map(|id| format!("--run {}", quoted(id)));
        self.runwarden(to, verb, &flag.unwrap_or_default());
    }

    fn runwarden(&mut self, to: &str, verb: &str, flags: &str) {
        let arguments = format!("{verb} {} {flags}", self.object);
        self.add(to, Some(Command::Runwarden(arguments.trim_end().into())));
    }

    fn say(&mut self, text: &str) {
        self.add(text, None);
    }

    fn add(&mut self, to: &str, command: Option<Command>) {
        let to = to.trim_end_matches('.').to_owned();
        self.list.push(Remedy { to, command });
    }
}
