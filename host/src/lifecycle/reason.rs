//! Every reason that a condition can give, with what it means and the way out.

use std::fmt;

macro_rules! reasons {
    ($($name:ident: $meaning:literal, $exit:literal;)+) => {
        /// Why an object stands as it does. The names are part of the public contract.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Reason {
            $(#[doc = $meaning] $name,)+
        }

        impl Reason {
            /// Every reason.
            pub const ALL: &[Self] = &[$(Self::$name),+];

            /// The word in a condition.
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$name => stringify!($name),)+ }
            }

            /// What it means, in a sentence.
            pub fn meaning(self) -> &'static str {
                match self { $(Self::$name => $meaning,)+ }
            }

            /// What ends it, in a sentence.
            pub fn exit(self) -> &'static str {
                match self { $(Self::$name => $exit,)+ }
            }
        }
    };
}

reasons! {
    Settled: "The object is as its spec says, and no run is wanted.", "Nothing to do.";
    CheckingDrift: "A drift check is planning.", "It ends by itself.";
    DriftFound: "The last drift check found differences.", "Apply a run, or change the code to match.";
    NoDrift: "The last drift check found no difference.", "Nothing to do.";
    StartingRun: "A run has been asked for and not yet seen.", "It ends by itself: the run is found, or asked for again after the request's deadline.";
    RunInProgress: "A run is queued or executing.", "It ends by itself, or cancel the run with the annotation `runwarden.io/cancel`.";
    AwaitingApproval: "A plan awaits confirmation.", "Set the annotation `runwarden.io/approve` or `runwarden.io/discard` to the run's id.";
    AwaitingOverride: "One of the backend's own checks has stopped a run.", "Override the check or discard the run in the backend.";
    Locked: "The state is locked.", "Wait for the holder, or set the annotation `runwarden.io/unlock` to the lock's id.";
    RetryScheduled: "A run failed and will be retried.", "It ends by itself, or give the annotation `runwarden.io/run` a new value to run now.";
    RunFailed: "A run did not succeed, and no policy retries it.", "Fix the cause, then give the annotation `runwarden.io/run` a new value or start a run by hand.";
    StateSuspect: "An apply was killed or could not save its state.", "Check for resources that the state does not record, then set the annotation `runwarden.io/acknowledge` to the run's id.";
    RunCapReached: "The object has had as many runs in an hour as `--max-runs-per-hour` allows.", "It ends by itself within the hour; find out what asks for so many runs.";
    InvalidRequest: "An annotation asks for a type of run that does not exist.", "Use `apply`, `plan` or `refresh`.";
    PolicyWait: "A policy answered `wait`.", "It ends when the policy answers otherwise.";
    PolicyHold: "A policy answered `hold`.", "Do what the policy's reason says, or change or unbind the policy.";
    PolicyFault: "A bound policy is missing or invalid, trapped, ran out of a limit or answered nonsense.", "Fix the policy's ConfigMap, or unbind the policy.";
    PolicyMissing: "A platform policy that guarded the object has gone, so what cannot be undone waits.", "An administrator restores or retires the policy, or set the annotation `runwarden.io/acknowledge` to the word that the message gives.";
    GuardRefused: "A policy's answer would break a guarantee.", "Change the policy, or change the spec to allow what it asks for.";
    Deleting: "The deletion is under way.", "It ends by itself.";
    DeletionWaiting: "The deletion waits for the state to be empty, or for a policy.", "Empty the state, change `deletionPolicy`, or set the annotation `runwarden.io/abandon` to `\"true\"` to leave the resources.";
    DestroyNeeded: "The state holds resources, and the deletion's one destroy was skipped or replaced by another run.", "Give the annotation `runwarden.io/run` a new value, or start a destroy by hand.";
    BackendBusy: "The backend could not do something yet.", "It is tried again by itself, at most 30 seconds apart.";
    BackendRefused: "The backend refused a request.", "Fix what the message names; the request is tried again, at most 5 minutes apart.";
    Paused: "The object is paused, so nothing is read or changed.", "Remove the annotation that pauses it.";
    InvalidSpec: "The spec cannot be carried out as written.", "Correct the field that the message names.";
    TokenMissing: "The Secret or key that should hold the API token is missing or unusable.", "Put the token in the Secret that `spec.token` names.";
    TokenRejected: "The server does not accept the API token.", "Put a valid token in the Secret that `spec.token` names.";
    VariableMissing: "The Secret, ConfigMap or key that a variable is read from is missing.", "Create it, or correct the variable's `valueFrom`.";
    ReferenceNotFound: "A name or id in the spec does not lead to exactly one thing in the organization.", "Create it, correct the name or give its id; it is looked up again by itself.";
    FeatureUnavailable: "The organization's plan, the server or the token does not allow one part of the spec.", "Provide what the message names, or remove that field from the spec.";
    NameTaken: "A workspace that is not this object's has its name.", "Change `spec.name`, or set the annotation `runwarden.io/adopt` to that workspace's id.";
    AdoptionRefused: "The workspace that `runwarden.io/adopt` names cannot be adopted.", "Correct or remove the annotation `runwarden.io/adopt`.";
    AdoptionPending: "Adopting the workspace would remove things that the spec does not list.", "Add them to the spec, or set the annotation `runwarden.io/acknowledge` to the word that the message gives.";
    WorkspaceNotFound: "The workspace cannot be read, and nothing proves that it is gone.", "Use a token that can see it. If it is gone, set the annotation `runwarden.io/acknowledge` to its id; during deletion, `runwarden.io/abandon: \"true\"` lets the object go.";
    WorkspaceLost: "The workspace was deleted by someone else while it may have held resources.", "Check for resources left behind, then set the annotation `runwarden.io/acknowledge` to its id to create a new one.";
    LocationChanged: "The server or the organization is not the one that holds the workspace.", "Change `spec.organization` or `TFE_ADDRESS` back. If the server itself has a new name, set the annotation `runwarden.io/acknowledge` to that.";
    Suspended: "The Stack is suspended, so no Job starts and nothing is decided.", "Set `spec.suspend` to false.";
    SourceUnavailable: "The ConfigMap or git reference that holds a Stack's code cannot be read.", "Restore it, or correct `spec.source`.";
    FindingCommit: "A Job is asking the git server which commit to run.", "It ends by itself.";
    OutputMissing: "A Stack takes a value from an output that another Stack has not published.", "It ends when that Stack has applied; otherwise correct `stackOutput`.";
    DependencyCycle: "Stacks depend on each other in a circle.", "Remove one `dependsOn` or `stackOutput` from the circle.";
    ServiceAccountMissing: "The service account that a Stack names does not exist.", "Create it, or correct `spec.serviceAccountName`.";
    RunnerBlocked: "A Job's Pod cannot start.", "Fix what the message names; otherwise the run fails after `--job-start-timeout`.";
    RunnerUnreachable: "The node of a Job's Pod does not answer, so its engine may still be at work.", "Wait for the node, or once it is surely down, delete its Node object.";
    StateLost: "The state is gone, unreadable, replaced or rolled back, and it held resources.", "Restore it, or set the annotation `runwarden.io/accept-state` as the message says.";
    StateUnreadable: "The state cannot be read, so nothing proves that it is empty.", "Fix what the message names; it is read again by itself. To leave whatever it holds, set the annotation `runwarden.io/abandon` to `\"true\"`.";
    AlreadyOwned: "Another object already manages this workspace or state.", "Point this object at a workspace or state of its own, or delete it, which touches nothing. To hand over, delete the first object under `deletionPolicy: retain`.";
    SuccessorWaiting: "A second object names the same workspace or state, as after a rename, so this one's deletion destroys nothing.", "To hand over, set `deletionPolicy` to `retain`. To go on with the deletion, delete the second object or point it elsewhere.";
    NotApplied: "The last run left part of the spec unapplied.", "Give the annotation `runwarden.io/run` a new value to plan the rest.";
    StateNamespaceTaken: "Nothing proves that the operator made the state namespace, as after a reinstall.", "An administrator checks who made it, and vouches for it with the command in the message.";
    NamespaceTerminating: "The Stack's namespace is being deleted, so its destroy needs an identity elsewhere.", "An administrator creates the service account that the message names, or set the annotation `runwarden.io/abandon` to `\"true\"`.";
    OutputsPending: "The latest state's outputs are not published yet.", "It ends by itself once the server has processed the state.";
    KubernetesError: "A request to the Kubernetes API failed.", "It is tried again by itself; if it lasts, check the operator's RBAC.";
}

impl Reason {
    /// The reason that a condition's word names.
    pub fn named(word: &str) -> Option<Self> {
        Self::ALL
            .iter()
            .copied()
            .find(|reason| reason.as_str() == word)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_generated_manual_has_every_reason_with_its_exit() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/reference/reasons.md");
        let page = std::fs::read_to_string(path).unwrap();
        let (introduction, table) = page.split_once("|---|---|---|\n").unwrap();
        let mut rows: Vec<_> = (Reason::ALL.iter())
            .map(|reason| {
                format!(
                    "| `{reason}` | {} | {} |\n",
                    reason.meaning(),
                    reason.exit()
                )
            })
            .collect();
        rows.sort();
        if std::env::var_os("UPDATE_SCHEMAS").is_some() {
            return std::fs::write(
                path,
                format!("{introduction}|---|---|---|\n{}", rows.concat()),
            )
            .unwrap();
        }
        assert_eq!(table, rows.concat(), "run ./dev generate");
    }
}
