//! Why a policy cannot be loaded.

use super::sandbox::{self, Fault};
use crate::files::yaml;

/// Why a policy cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The `policy.yaml` is invalid.
    #[error(transparent)]
    Config(#[from] yaml::Error),
    /// The module is invalid.
    #[error(transparent)]
    Module(#[from] sandbox::Error),
    /// A ConfigMap key looks like a misspelling of a known key. Holds the key and the likely fix.
    #[error("unknown ConfigMap key `{0}`; {1}")]
    UnknownKey(String, String),
    /// `builtin:` names no built-in policy. Holds the name and the likely fix.
    #[error("there is no built-in policy `{0}`; {1}")]
    UnknownBuiltin(String, String),
    /// The Rego is invalid. Holds the file, the line and the mistake.
    #[error("{0}")]
    Rego(String),
    /// The Rego could not be parsed within the sandbox's limits.
    #[error("reading its Rego, it {0}")]
    RegoLoad(Fault),
    /// The policy has Rego, and also a module or `builtin:`.
    #[error("it has both Rego and a module or `builtin:`; remove one")]
    RegoAndOtherCode,
    /// One of conftest's policies lists a step other than `review`.
    #[error("`package main` is asked only at `review`; take `steps` out of policy.yaml")]
    ConftestSteps,
    /// The policy has no Rego, no module and no `builtin:`.
    #[error(
        "it has no module; put policy.rego in `data`, policy.wasm in `binaryData`, \
         or `builtin:` in policy.yaml"
    )]
    NoCode,
    /// The policy has both a module and `builtin:`.
    #[error("it has both a module and `builtin:`; remove one")]
    ModuleAndBuiltin,
    /// The ConfigMap has both a plain and a gzipped module.
    #[error("it has both policy.wasm and policy.wasm.gz; remove one")]
    TwoModules,
    /// The module is in the ConfigMap's `data`, which holds only text.
    #[error("its module is under `data`; move it to `binaryData`")]
    ModuleAsText,
    /// The policy has both `artifact:` and code of its own.
    #[error("it has both `artifact:` and code of its own; remove one")]
    ArtifactAndCode,
    /// The artifact with this reference cannot be pulled or trusted.
    #[error("its artifact is refused: {1} ({0})")]
    Artifact(String, crate::oci::Error),
    /// A signature is demanded, and the policy's code is in its ConfigMap.
    #[error(
        "the platform runs only signed code (--policy-key), and code in a ConfigMap has no \
         signature; publish it with `runwarden policy push`, sign it, and name it with `artifact:`"
    )]
    Unsigned,
    /// A policy outside the platform's namespace has a selector.
    #[error("selectors work only in the platform's policy namespace; remove them")]
    SelectorOutsidePlatform,
    /// A policy outside the platform's namespace is a fallback.
    #[error("a fallback works only in the platform's policy namespace; remove `mode`")]
    FallbackOutsidePlatform,
    /// The policy answered `reject` to `validate`.
    #[error("it rejects its settings: {0}")]
    Rejected(String),
    /// The policy failed when it was asked to `validate`.
    #[error("asked to validate its settings, it {0}")]
    Validate(Fault),
}

impl Error {
    /// Whether a change to a registry or a pull Secret can make the same policy valid.
    pub fn may_heal(&self) -> bool {
        matches!(self, Self::Artifact(_, error) if !error.is_final())
    }

    /// Whether the host caused the error, so that loading the same policy again may succeed.
    pub fn is_transient(&self) -> bool {
        let (Self::Validate(fault) | Self::RegoLoad(fault)) = self else {
            return false;
        };
        matches!(fault, Fault::Host(_) | Fault::Timeout(_))
    }
}
