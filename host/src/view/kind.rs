//! The kinds that can be described: all those in the registry.

use std::sync::LazyLock;

use kube::api::ApiResource;

use crate::api::stack::Stack;

/// A kind of object that the operator can serve.
#[derive(Debug, PartialEq)]
pub struct Kind {
    /// Its group, version and names.
    pub resource: ApiResource,
    /// The kind as policies see it. A kind without runs has none.
    pub policy_kind: Option<runwarden_sdk::Kind>,
}

impl Kind {
    /// Every kind, in the registry's order.
    pub fn all() -> &'static [Self] {
        static ALL: LazyLock<Vec<Kind>> =
            LazyLock::new(|| Vec::from_iter(crate::kinds::resources().into_iter().map(Kind::new)));
        &ALL
    }

    /// The kind `Stack`.
    pub fn stack() -> &'static Self {
        static STACK: LazyLock<Kind> =
            LazyLock::new(|| Kind::new(ApiResource::erase::<Stack>(&())));
        &STACK
    }

    pub(super) fn new(resource: ApiResource) -> Self {
        let mut with_runs = runwarden_sdk::Kind::ALL.iter().copied();
        Self {
            policy_kind: with_runs.find(|kind| kind.as_str() == resource.kind),
            resource,
        }
    }

    /// Its `kind`, such as `Workspace`.
    pub fn name(&self) -> &str {
        &self.resource.kind
    }

    /// Its name in a command, such as `workspace`.
    pub fn singular(&self) -> String {
        self.name().to_lowercase()
    }

    /// Whether its objects have runs, plans and policy decisions.
    pub fn has_runs(&self) -> bool {
        self.policy_kind.is_some()
    }

    /// Whether every installation that has its CRD serves it by default.
    pub fn is_always_served(&self) -> bool {
        self.is_stack() || self.policy_kind == Some(runwarden_sdk::Kind::Workspace)
    }

    /// Whether it is `Stack`, whose runs are kept in the cluster. A Workspace's are kept in HCP.
    pub fn is_stack(&self) -> bool {
        self.policy_kind == Some(runwarden_sdk::Kind::Stack)
    }
}
