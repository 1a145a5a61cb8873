//! `Stack`: infrastructure code that runs in Kubernetes Jobs.

pub mod footprint;
mod inputs;
pub mod names;
mod pod;
mod preview;
mod reports;
mod source;
mod source_status;
mod spec;
mod status;
mod validation;
mod values;

pub use footprint::Footprint;
pub use inputs::InputsStatus;
pub use pod::PodOverrides;
pub use preview::{PreviewIdentity, Provider, PullRequests, SecretValue, full_ref};
pub use reports::ReportTool;
pub use source::{FluxKind, FluxSource, Git, HostCredentials, Source};
pub use source_status::SourceStatus;
pub use spec::{
    ApplyMethod, Backend, DeletionPolicy, Engine, LINEAGE, PreviousBackend, Pulumi, Stack,
    StackSpec,
};
pub use status::{ActiveJob, InterruptedJob, JobStep, RecordedLock, StackStatus, StateStatus};
pub use validation::{pod as validate_pod, pull_requests as validate_pull_requests, validate};
pub use values::{EnvFrom, EnvVar, KeyRef, NameRef, ValueFrom, Variable};

use super::{Managed, Runnable};

/// The annotation that accepts the current state in place of the pinned one. Its value is `status.consent`.
pub const ACCEPT_STATE: &str = "runwarden.io/accept-state";
/// With the value `latest`, a deletion destroys with the source's newest commit, and not with the one last applied.
pub const DESTROY_FROM: &str = "runwarden.io/destroy-from";

impl Managed for Stack {
    type Status = StackStatus;

    const KIND: &'static str = "Stack";
    const FINALIZER: &'static str = "runwarden.io/stack";

    fn status(&self) -> Option<&StackStatus> {
        self.status.as_ref()
    }
}

impl Runnable for Stack {
    const POLICY_KIND: runwarden_sdk::Kind = runwarden_sdk::Kind::Stack;

    fn engine(&self) -> runwarden_sdk::Engine {
        match self.spec.engine {
            Engine::OpenTofu => runwarden_sdk::Engine::OpenTofu,
            Engine::Terraform => runwarden_sdk::Engine::Terraform,
            Engine::Pulumi => runwarden_sdk::Engine::Pulumi,
        }
    }

    fn deletion_policy(&self) -> runwarden_sdk::DeletionPolicy {
        match self.spec.deletion_policy {
            DeletionPolicy::Retain => runwarden_sdk::DeletionPolicy::Retain,
            DeletionPolicy::Soft => runwarden_sdk::DeletionPolicy::Soft,
            DeletionPolicy::Destroy => runwarden_sdk::DeletionPolicy::Destroy,
            DeletionPolicy::Force => runwarden_sdk::DeletionPolicy::Force,
        }
    }

    fn allows_expiry(&self) -> bool {
        self.spec.allow_expiry
    }

    fn apply_method(&self) -> runwarden_sdk::ApplyMethod {
        match self.spec.apply_method {
            ApplyMethod::Manual => runwarden_sdk::ApplyMethod::Manual,
            ApplyMethod::Auto => runwarden_sdk::ApplyMethod::Auto,
        }
    }
}
