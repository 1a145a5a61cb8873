//! The commands that end an object's wait.

use runwarden_policies::ChangeWindow;
use runwarden_sdk::{Kind, Phase};
use serde::Serialize;

use super::item::{Item, State};
use super::session::Session;
use super::words::quoted;
use crate::api::hcp::PAUSED;
use crate::api::stack::ACCEPT_STATE;
use crate::lifecycle::Reason;
use crate::lifecycle::annotations::{ACKNOWLEDGE, APPROVE, POLICIES};

/// One way out.
#[derive(Debug, Serialize)]
pub struct Remedy {
    /// What it does, or what to do first.
    pub to: String,
    /// Ready to paste. Without one, the way out lies elsewhere.
    pub command: Option<String>,
}

struct Adviser<'a> {
    session: &'a Session,
    item: &'a Item,
    remedies: Vec<Remedy>,
}

/// The ways out, the likeliest first.
pub fn remedies(session: &Session, item: &Item) -> Vec<Remedy> {
    let mut adviser = Adviser {
        session,
        item,
        remedies: Vec::new(),
    };
    match item.reason() {
        Some(reason) => adviser.advise(reason),
        None if item.state() == State::Unknown => {
            adviser.say("Check that the operator runs, and that it serves this namespace and kind.")
        }
        None => {}
    }
    if item.reason() == Some(Reason::Settled) {
        adviser.warn_of_policies();
    }
    let stuck = match item.reason() {
        // The policy would go on asking for what it may not have.
        Some(Reason::GuardRefused) => false,
        Some(Reason::DeletionWaiting) => true,
        _ => item.state() == State::Stalled,
    };
    if stuck && item.deleting_since.is_some() {
        adviser.give_up_deletion();
    }
    adviser.remedies
}

impl Adviser<'_> {
    fn advise(&mut self, reason: Reason) {
        let item = self.item;
        let is_blamed = |key: &&String| {
            [' ', '=']
                .iter()
                .any(|end| item.message().contains(&format!("the label {key}{end}")))
        };
        let blamed = item
            .labels
            .keys()
            .find(is_blamed)
            .filter(|_| reason == Reason::PolicyHold);
        if let Some(key) = blamed {
            let to = "If you are sure, remove the label that the policy names";
            self.kubectl(to, &format!("label {} {key}-", self.resource()));
        }
        match reason {
            Reason::Settled if item.is_drifted() => self.ours("Repair the drift", "run", "--wait"),
            Reason::Settled => {}
            Reason::AwaitingApproval | Reason::PolicyHold if item.awaiting().is_some() => {
                self.review()
            }
            Reason::PolicyHold if blamed.is_some() => {}
            Reason::AdoptionPending => self.ours(
                "If what the message lists may be removed, say so",
                "acknowledge",
                "",
            ),
            Reason::RunInProgress => {
                self.say("It ends by itself.");
                if item.kind == Kind::Stack {
                    self.ours("Follow it", "logs", "--follow");
                }
                if let Some(run) = item.head() {
                    let id = format!("--run {}", quoted(run.id));
                    self.ours("Or interrupt it", "cancel", &id);
                }
            }
            Reason::RunFailed
            | Reason::RetryScheduled
            | Reason::DestroyNeeded
            | Reason::NotApplied => self.rerun(reason),
            Reason::StateSuspect => {
                self.logs("See what the run did", item.status.memory.suspect_run());
                let to = "Import or remove whatever the state does not record, then say so";
                self.ours(to, "acknowledge", "");
            }
            Reason::WorkspaceLost | Reason::WorkspaceNotFound => {
                let to =
                    "If the workspace is gone, deal with any resources that it left, then say so";
                self.ours(to, "acknowledge", "");
            }
            Reason::Locked => self.say("It ends when the holder lets go."),
            Reason::DeletionWaiting => {
                self.say("It ends when what the message names is over.");
                if item.message().contains(ChangeWindow::OVERRIDE) {
                    let to = "In an emergency, let the state be deleted now";
                    self.annotate(to, ChangeWindow::OVERRIDE, ChangeWindow::DELETION);
                }
            }
            Reason::GuardRefused => {
                self.say(reason.exit());
                self.unbind();
            }
            Reason::PolicyFault => {
                self.say(reason.exit());
                self.edit_policy();
                self.unbind();
            }
            Reason::PolicyMissing => {
                self.say("If the policy went by mistake, have an administrator restore it.");
                self.ours("Or go on without its protection", "acknowledge", "");
            }
            Reason::AlreadyOwned => {
                self.say(reason.exit());
                if let Some(consent) = &item.status.common.consent {
                    self.annotate(
                        "Or, if the two states are separate, say so",
                        ACKNOWLEDGE,
                        consent,
                    );
                }
            }
            Reason::StateLost => self.accept_state(),
            Reason::Suspended => self.patch("Resume it", r#"{"suspend":false}"#),
            Reason::Paused => self.kubectl(
                "Resume it",
                &format!("annotate {} {PAUSED}-", self.resource()),
            ),
            Reason::InvalidSpec | Reason::InvalidRequest => {
                self.kubectl(reason.exit(), &format!("edit {}", self.resource()))
            }
            Reason::TokenMissing | Reason::TokenRejected => self.token(reason),
            _ => self.say(reason.exit()),
        }
        let held_by_run = item.head().is_some_and(|run| !run.is(Phase::Queued));
        let releasable = item.status.locks.iter().filter(|it| it.alive != Some(true));
        for lock in releasable.filter(|_| !held_by_run) {
            let to = format!("If {} is no longer at work, release the lock", lock.holder);
            self.ours(&to, "unlock", &format!("--lock {}", quoted(&lock.id)));
        }
    }

    fn review(&mut self) {
        let Some(run) = self.item.awaiting() else {
            return;
        };
        let id = format!("--run {}", quoted(run.id));
        if self.item.message().contains(ChangeWindow::OVERRIDE) {
            self.say("Nothing is applied until the window opens.");
            self.annotate(
                "In an emergency, let this run through",
                ChangeWindow::OVERRIDE,
                run.id,
            );
        } else if self.item.annotation(APPROVE) == Some(run.id) {
            self.say("The plan is approved, and a policy still keeps it back: do what it says.");
        }
        if self.item.annotation(APPROVE) != Some(run.id) {
            self.ours("Read the plan and approve it", "approve", &id);
        }
        self.ours("Or turn it down", "discard", &id);
    }

    fn rerun(&mut self, reason: Reason) {
        if self.item.has_failed() {
            let run = self.item.status.run.as_ref();
            self.logs("See why it failed", run.map(|run| run.id.as_str()));
        }
        let to = match (reason, self.item.deleting_since) {
            (Reason::RetryScheduled, _) => "It is retried by itself. To run now",
            (_, Some(_)) => "Once the cause is gone, destroy again",
            _ if self.item.has_failed() => "Once the cause is gone, run again",
            _ => "Run again",
        };
        self.ours(to, "run", "--wait");
    }

    fn logs(&mut self, to: &str, run: Option<&str>) {
        let run = run.map(|id| format!("--run {}", quoted(id)));
        self.ours(to, "logs", &run.unwrap_or_default());
    }

    /// An idle object is ready, although its next run or its deletion would be held.
    fn warn_of_policies(&mut self) {
        if let Some(trouble) = self.item.status.common.condition("PoliciesUsable") {
            self.say(&trouble.message);
        }
        if !self.item.status.memory.protections.missing().is_empty() {
            self.ours("To go on without that protection", "acknowledge", "");
        }
    }

    /// Only the message tells where a platform policy is.
    fn edit_policy(&mut self) {
        let culprit = self.item.status.policy.as_deref().unwrap_or_default();
        let mut places = self.item.message().split("ConfigMap ").skip(1);
        let namespace = places.find_map(|rest| {
            let (namespace, rest) = rest.split_once('/')?;
            (rest.starts_with(culprit) && !namespace.contains(' ')).then_some(namespace)
        });
        if let Some(namespace) = namespace {
            let edit = format!("edit configmap {}", quoted(culprit));
            let command = self.session.kubectl_in(&quoted(namespace), &edit);
            self.add("Correct the policy", Some(command));
        }
    }

    fn unbind(&mut self) {
        let named = self.item.annotation(POLICIES).unwrap_or_default();
        let culprit = self.item.status.policy.as_deref();
        let names = named.split(',').map(str::trim);
        let (unbound, kept): (Vec<_>, Vec<_>) = names.partition(|&name| Some(name) == culprit);
        if let Some(name) = unbound.first() {
            self.annotate(&format!("Or do without {name}"), POLICIES, &kept.join(","));
        }
    }

    fn accept_state(&mut self) {
        self.say("Restore the state, or the backend that held it.");
        if let Some(consent) = &self.item.status.common.consent {
            self.annotate(
                "Or go on with the state as it is now",
                ACCEPT_STATE,
                consent,
            );
        }
    }

    fn token(&mut self, reason: Reason) {
        let part = |name| self.item.field(&format!("/spec/token/secretKeyRef/{name}"));
        let (Some(secret), Some(key)) = (part("name"), part("key")) else {
            return self.say(reason.exit());
        };
        let (secret, from) = (quoted(secret), quoted(&format!("{key}=TOKEN_FILE")));
        if reason == Reason::TokenMissing {
            let create = format!("create secret generic {secret} --from-file={from}");
            self.kubectl("If the Secret does not exist, create it", &create);
        }
        let to = format!("Put a valid token under its key `{key}`");
        self.kubectl(&to, &format!("edit secret {secret}"));
    }

    fn give_up_deletion(&mut self) {
        if self.item.field("/spec/deletionPolicy") != Some("retain") {
            let to = "Or let the object go, and leave its resources and their state as they are";
            self.patch(to, r#"{"deletionPolicy":"retain"}"#);
        }
    }

    fn annotate(&mut self, to: &str, key: &str, value: &str) {
        let (object, annotation) = (self.resource(), quoted(&format!("{key}={value}")));
        self.kubectl(to, &format!("annotate --overwrite {object} {annotation}"));
    }

    fn patch(&mut self, to: &str, spec: &str) {
        let (object, patch) = (self.resource(), quoted(&format!(r#"{{"spec":{spec}}}"#)));
        self.kubectl(to, &format!("patch {object} --type merge -p {patch}"));
    }

    /// The object's name for kubectl. Other operators have Workspaces and Stacks too.
    fn resource(&self) -> String {
        match self.item.kind {
            Kind::Stack => format!("stack.runwarden.io/{}", self.item.name),
            _ => format!("workspace.app.terraform.io/{}", self.item.name),
        }
    }

    fn ours(&mut self, to: &str, verb: &str, rest: &str) {
        self.add(to, Some(self.session.command(verb, self.item, rest)));
    }

    fn kubectl(&mut self, to: &str, arguments: &str) {
        self.add(to, Some(self.session.kubectl(self.item, arguments)));
    }

    fn say(&mut self, text: &str) {
        self.add(text, None);
    }

    fn add(&mut self, to: &str, command: Option<String>) {
        let to = to.trim_end_matches('.').to_owned();
        self.remedies.push(Remedy { to, command });
    }
}
