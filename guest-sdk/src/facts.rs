//! Facts about the object, its inputs and its state.

use std::collections::BTreeMap;

use crate::time::Timestamp;
use crate::{Commit, Operation, Trigger};

facts! {
    /// The Workspace, Module or Stack that the policy is asked about.
    pub struct Object {
        /// Whether it is a Workspace, a Module or a Stack.
        pub kind: Kind,
        /// The engine that executes its runs.
        pub engine: Engine,
        /// Its namespace.
        pub namespace: String,
        /// Its name.
        pub name: String,
        /// Its labels.
        pub labels: BTreeMap<String, String>,
        /// Its annotations, except those that hold a copy of the manifest.
        pub annotations: BTreeMap<String, String>,
        /// Its namespace's labels; `null` when they cannot be read.
        pub namespace_labels: Option<BTreeMap<String, String>>,
        /// Seconds since it was created.
        pub age_seconds: u64,
        /// Seconds since its deletion began; `null` when it is not being deleted.
        pub deleting_seconds: Option<u64>,
        /// Its `spec.deletionPolicy`.
        pub deletion_policy: DeletionPolicy,
        /// Its `spec.applyMethod`: whether a person must approve plans.
        pub apply_method: ApplyMethod,
        /// Whether a person set `runwarden.io/abandon` to leave its resources behind.
        pub abandoned: bool,
        /// Its `spec.allowExpiry`: whether a policy may answer `expire`.
        pub allow_expiry: bool,
        /// Names of the objects that depend on it.
        pub dependents: Vec<String>,
        /// The objects that it depends on.
        pub dependencies: Vec<Dependency>,
    }

    /// An object that another depends on.
    pub struct Dependency {
        /// Its name.
        pub name: String,
        /// Whether it is ready; `null` when it does not exist.
        pub ready: Option<bool>,
        /// The commit that it last applied; `null` when there is none.
        pub commit: Option<Commit>,
        /// The id of the newest commit that it has seen, if it has nothing of that left to apply. A
        /// commit that changes none of its files needs no run, so this can be newer than `commit`.
        pub up_to_date_with: Option<String>,
    }

    /// What runs are made from (source, variables, engine version), as digests.
    pub struct Inputs {
        /// The digest of the current inputs.
        pub desired: Option<String>,
        /// The digest of the inputs of the last successful apply.
        pub applied: Option<String>,
        /// The commit that a run started now would use; `null` when that is not known.
        pub commit: Option<Commit>,
        /// Names of the inputs that changed since a run was last started or skipped.
        pub changed: Vec<String>,
        /// Seconds since the inputs last changed.
        pub changed_seconds: Option<u64>,
        /// Why a run is wanted. Given at the `start` step only.
        pub trigger: Option<Trigger>,
        /// What the wanted run would do. Given at the `start` step only.
        pub operation: Option<Operation>,
        /// Whether the wanted run would only plan. Given at the `start` step only.
        pub plan_only: Option<bool>,
    }

    /// The state that records the infrastructure.
    pub struct State {
        /// How many resources it holds; `null` until they have been counted.
        pub resources: Option<u64>,
        /// Whether any state was ever written.
        pub ever_applied: Option<bool>,
        /// Whether it may not record every resource: an apply was killed or could not save it, and
        /// no person has acknowledged that.
        pub suspect: bool,
        /// The locks on it.
        pub locks: Vec<Lock>,
        /// Operations that an interrupted run began and did not finish.
        pub pending_operations: Vec<PendingOperation>,
        /// The latest drift check's result; `null` when there is none.
        pub drift: Option<Drift>,
    }

    /// A lock on the state.
    pub struct Lock {
        /// The lock's id. To release the lock, a person sets `runwarden.io/unlock` to this.
        pub id: String,
        /// The holder's name.
        pub holder: String,
        /// Whether the holder is a run, a Pod, a person or a team.
        pub holder_kind: LockHolder,
        /// Whether the holder is one of this object's runs or Pods.
        pub ours: bool,
        /// Whether the holder is still running; `null` when that cannot be proven either way.
        pub alive: Option<bool>,
        /// When the lock was taken.
        pub since: Option<Timestamp>,
        /// Whether a person asked for this lock to be released.
        pub unlock_requested: bool,
    }

    /// A change that a run began, with no record of how it ended.
    pub struct PendingOperation {
        /// `creating`, `updating`, `deleting` or `reading`.
        pub operation: String,
        /// The resource's address.
        pub address: String,
    }

    /// What a drift check found.
    pub struct Drift {
        /// Whether the infrastructure differs from its configuration.
        pub drifted: bool,
        /// How many resources differ.
        pub resources: Option<u64>,
        /// When the check was made.
        pub checked_at: Option<Timestamp>,
    }
}

words! {
    /// A kind of object that Runwarden manages.
    Kind {
        /// A workspace on HCP Terraform or Terraform Enterprise.
        Workspace = "Workspace",
        /// Infrastructure code that runs in Kubernetes Jobs.
        Stack = "Stack",
        /// One Terraform module that is applied in such a workspace.
        Module = "Module",
    }
}

words! {
    /// The program that plans and applies.
    Engine {
        /// Terraform, on HCP or in a Job.
        Terraform = "terraform",
        /// OpenTofu.
        OpenTofu = "opentofu",
        /// Pulumi.
        Pulumi = "pulumi",
    }
}

words! {
    /// The most that deleting the object may do.
    DeletionPolicy {
        /// Leave the infrastructure and its state as they are.
        Retain = "retain",
        /// Delete the state once it is empty, and destroy nothing.
        Soft = "soft",
        /// Destroy the infrastructure, then delete the empty state.
        Destroy = "destroy",
        /// Delete the state whatever it holds.
        Force = "force",
    }
}

words! {
    /// Who approves a plan when every policy passes.
    ApplyMethod {
        /// The operator, for the runs that it started.
        Auto = "auto",
        /// A person.
        Manual = "manual",
    }
}

words! {
    /// What holds a lock.
    LockHolder {
        /// A run.
        Run = "run",
        /// A Kubernetes Pod.
        Pod = "pod",
        /// A person.
        User = "user",
        /// A team.
        Team = "team",
    }
}

impl Object {
    /// Whether the object is being deleted.
    pub fn is_deleting(&self) -> bool {
        self.deleting_seconds.is_some()
    }

    /// The value of one of its labels.
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }
}

impl State {
    /// Whether the state is known to hold no resources, is not suspect, and has no pending
    /// operations.
    pub fn is_empty(&self) -> bool {
        self.resources == Some(0) && !self.suspect && self.pending_operations.is_empty()
    }
}
