//! Every reason that a condition can give, with its meaning and its remedy.

use std::fmt;

macro_rules! reasons {
    ($($name:ident: $meaning:literal, $exit:literal;)+) => {
        /// Why an object has its condition. The names are part of the public contract.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Reason {
            $(#[doc = $meaning] $name,)+
        }

        impl Reason {
            /// Every reason.
            pub const ALL: &[Self] = &[$(Self::$name),+];

            /// The value of a condition's `reason`.
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$name => stringify!($name),)+ }
            }

            /// What it means, in a sentence.
            pub fn meaning(self) -> &'static str {
                match self { $(Self::$name => $meaning,)+ }
            }

            /// What a person can do about it, in a sentence or two.
            pub fn exit(self) -> &'static str {
                match self { $(Self::$name => $exit,)+ }
            }
        }
    };
}

reasons! {
    Settled: "The object matches its spec, and no run is wanted.", "Nothing to do.";
    CheckingDrift: "A drift check is planning.", "Wait for the check to finish.";
    DriftFound: "The last drift check found that the infrastructure differs from the code.", "Start a run to undo the drift, or change the code to match.";
    NoDrift: "The last drift check found no difference.", "Nothing to do.";
    StartingRun: "The operator has asked for a run, and has not yet seen it.", "Wait. If the run does not appear within `--request-deadline`, the operator asks again.";
    RunInProgress: "A run is queued or executing.", "Wait for the run, or cancel it by setting the annotation `runwarden.io/cancel` to its id.";
    AwaitingApproval: "A plan awaits confirmation.", "Run `runwarden approve`, or set the annotation `runwarden.io/approve` or `runwarden.io/discard` to the run's id.";
    AwaitingOverride: "One of HCP's own checks has stopped a run.", "Override the check or discard the run in HCP.";
    Locked: "The state is locked.", "Wait for the holder, or set the annotation `runwarden.io/unlock` to the lock's id.";
    RetryScheduled: "A run failed and will be retried.", "Wait for the retry, or give the annotation `runwarden.io/run` a new value to run now.";
    RunFailed: "A run did not succeed, and no policy retries it.", "Fix the cause, then give the annotation `runwarden.io/run` a new value or start a run by hand.";
    StateSuspect: "An apply was killed or could not save its state.", "Check for resources that the state does not record, then set the annotation `runwarden.io/acknowledge` to the run's id.";
    RunCapReached: "The object has had as many runs in an hour as `--max-runs-per-hour` allows.", "Wait: the next run may start within an hour. Find out what asks for so many runs.";
    InvalidRequest: "An annotation asks for a type of run that does not exist.", "Use `apply`, `plan` or `refresh`.";
    PolicyWait: "A policy answered `wait`.", "The wait ends when the policy gives another answer.";
    PolicyHold: "A policy answered `hold`.", "Do what the policy's reason says, or change or unbind the policy.";
    PolicyFault: "A bound policy is missing or invalid, crashed, exceeded a limit or gave an invalid answer.", "Fix the policy's ConfigMap, or unbind the policy.";
    PolicyMissing: "A platform policy that guarded the object has disappeared, so irreversible actions wait.", "Ask an administrator to restore or retire the policy, or set the annotation `runwarden.io/acknowledge` to the value in the message.";
    GuardRefused: "A policy's answer would break a guarantee.", "Change the policy, or change the spec to allow what it asks for.";
    Expiring: "A policy will delete the idle object at the time in `status.expiresAt`.", "To keep the object, set `spec.allowExpiry` to false.";
    ExpiryBlocked: "A policy would expire the idle object, but may not.", "To keep the object, do nothing. To let it expire, remove the cause that the message gives.";
    Deleting: "The deletion is under way.", "Wait for the deletion to finish.";
    DeletionWaiting: "The deletion waits for the state to be empty, or for a policy.", "Empty the state, change `deletionPolicy`, or set the annotation `runwarden.io/abandon` to `\"true\"` to leave the resources.";
    DestroyNeeded: "The state holds resources, and the deletion's destroy was skipped or replaced by another run.", "Give the annotation `runwarden.io/run` a new value, or start a destroy by hand.";
    BackendBusy: "A request to HCP, or for a Stack's Job or state, failed for a temporary reason.", "Wait. The operator tries again at least every 30 seconds.";
    BackendRefused: "A request to HCP, or for a Stack's Job or state, was refused.", "Fix the cause that the message gives. The operator tries again at least every 5 minutes.";
    Paused: "The object is paused, so the operator reads and changes nothing.", "Remove the annotation that pauses it.";
    InvalidSpec: "The spec cannot be carried out as written.", "Correct the field that the message names.";
    TokenMissing: "The Secret or key that should hold the API token is missing or unusable.", "Put the token in the Secret that `spec.token` names.";
    TokenRejected: "The server does not accept the API token.", "Put a valid token in the Secret that `spec.token` names.";
    VariableMissing: "The Secret, ConfigMap or key that a variable is read from is missing.", "Create it, or correct the variable's `valueFrom`.";
    ReferenceNotFound: "A name or id in the spec matches nothing in the organization, or more than one thing.", "Create what is missing, correct the name or give the id. The operator keeps looking it up.";
    FeatureUnavailable: "The organization's plan, the server or the token does not allow one part of the spec.", "Provide what the message names, or remove that field from the spec.";
    NameTaken: "A workspace, project or agent pool with this name exists, and does not belong to this object.", "Change `spec.name`, or set the annotation `runwarden.io/adopt` to its id.";
    AdoptionRefused: "The workspace, project or agent pool that `runwarden.io/adopt` names cannot be adopted.", "Correct or remove the annotation `runwarden.io/adopt`.";
    AdoptionPending: "Adopting the workspace or project would remove things that the spec does not list.", "Add them to the spec, or set the annotation `runwarden.io/acknowledge` to the value in the message.";
    WorkspaceNotFound: "The workspace cannot be read, and nothing proves that it is gone.", "Use a token that can see the workspace. If the workspace is gone, set the annotation `runwarden.io/acknowledge` to its id. During deletion, `runwarden.io/abandon: \"true\"` releases the object.";
    NotFound: "What the object manages on the server, such as a project, cannot be read, and nothing proves that it is gone.", "Use a token that can see it. If it is gone, set the annotation `runwarden.io/acknowledge` to its id. During deletion, `runwarden.io/abandon: \"true\"` releases the object.";
    WorkspaceLost: "Someone else deleted the workspace while it may have held resources.", "Check for resources left behind. To create a new workspace, set the annotation `runwarden.io/acknowledge` to the old one's id.";
    WorkspaceInUse: "A new Module names a workspace that already has resources or a repository.", "Correct `spec.workspace`. To make the module that workspace's whole configuration, set the annotation `runwarden.io/acknowledge` to the workspace's id.";
    WorkspaceChanged: "A Module names another workspace than the one that has its resources.", "Change `spec.workspace` back. To leave those resources where they are, set the annotation `runwarden.io/acknowledge` to the old workspace's id.";
    AgentsUnavailable: "The Deployment of a pool's agents cannot create its Pods, or they do not become ready.", "Fix the cause that the message gives, in `spec.agentDeployment` or in the namespace.";
    LocationChanged: "The server or the organization is not the one that holds what the object manages.", "Change `spec.organization` or `TFE_ADDRESS` back. If the server was renamed, set the annotation `runwarden.io/acknowledge` to its new name.";
    Suspended: "The Stack is suspended, so no Job starts and nothing is decided.", "Set `spec.suspend` to false.";
    SourceUnavailable: "The code to run cannot be read: a Stack's ConfigMap or git reference, or a configuration version in HCP.", "Restore it, or correct the source in the spec.";
    FindingCommit: "A Job is asking the git server which commit to run.", "Wait for the Job to finish.";
    OutputMissing: "A Stack takes a value from an output that another Stack has not published.", "Wait for the other Stack to apply, or correct `stackOutput`.";
    DependencyCycle: "Stacks depend on each other in a cycle.", "Remove one `dependsOn` or `stackOutput` from the cycle.";
    ServiceAccountMissing: "The service account that a Stack names does not exist.", "Create it, or correct `spec.serviceAccountName`.";
    RunnerBlocked: "A Job's Pod cannot start.", "Fix the cause, or the run fails after `--job-start-timeout`.";
    RunnerUnreachable: "The node of a Job's Pod does not answer, so the engine may still be running.", "Wait for the node. If you are sure that it is down, delete its Node object.";
    StateLost: "A state that held resources is missing, unreadable, replaced or rolled back.", "Restore the state, as with `runwarden state restore`, or set the annotation `runwarden.io/accept-state` as the message says.";
    MovingState: "A Job is copying the state from `spec.previousBackend`.", "Wait for the Job to finish.";
    StateMoveFailed: "The state cannot be copied from `spec.previousBackend`.", "Fix the cause, or remove `previousBackend`. The operator tries again every 5 minutes, and whenever you edit the Stack.";
    StateNamespaceTerminating: "Someone has deleted the state namespace. The states that hold resources keep it from going.", "Ask an administrator to put it back, as the manual's page on backups describes.";
    StateUnreadable: "The state cannot be read, so nothing proves that it is empty.", "Fix the cause, and the operator reads the state again. To leave its resources behind, set the annotation `runwarden.io/abandon` to `\"true\"`.";
    AlreadyOwned: "Another object already manages this workspace, project, agent pool or state.", "Point this object at one of its own, or delete it, which touches nothing else. To hand over, delete the first object under `deletionPolicy: retain`.";
    SuccessorWaiting: "A second object names the same workspace, project, agent pool or state, as after a rename, so this one's deletion destroys nothing.", "To hand over, set `deletionPolicy` to `retain`. To go on with the deletion, delete the second object or point it elsewhere.";
    NotApplied: "The last run left part of the spec unapplied.", "Give the annotation `runwarden.io/run` a new value to plan the rest.";
    StateNamespaceTaken: "Nothing proves that the operator created the state namespace for this namespace, as after a reinstall or when a namespace's name is used again.", "Ask an administrator to check whose states those are, and then to run the command in the message.";
    NamespaceTerminating: "The Stack's namespace is being deleted, so its destroy needs a service account in another namespace.", "Ask an administrator to create the service account that the message names, or set the annotation `runwarden.io/abandon` to `\"true\"`.";
    OutputsPending: "The latest state's outputs are not published yet.", "Wait for the server to process the state.";
    OutputsEncrypted: "The workspace is encrypted with your own key, so the server does not have the values of sensitive outputs. The others are published.", "Have the run store those values somewhere else, such as a secret manager.";
    OutputsTooLarge: "Some outputs do not fit in the ConfigMap or the Secret. The others are published.", "Make those outputs smaller, or store the data elsewhere and output where it is.";
    KubernetesError: "A request to the Kubernetes API failed.", "The operator tries again. If the error persists, check the operator's RBAC.";
}

impl Reason {
    /// Whether a policy's `hold`, `wait` or fault can give this reason. A condition that has one of
    /// these and asks for consent asks for an override.
    pub fn is_policy_refusal(self) -> bool {
        use Reason::{AwaitingApproval, DeletionWaiting, Locked, RunFailed};
        matches!(
            self,
            Self::PolicyHold | Self::PolicyWait | Self::PolicyFault
        ) || matches!(
            self,
            AwaitingApproval | DeletionWaiting | Locked | RunFailed
        )
    }

    /// The reason with this name.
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
