//! An entry of a test file's `chain`.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::lifecycle::Enforcement;
use crate::policy::Mode;

/// How `chain` names the policy under test.
pub const SELF: &str = "self";

/// A policy in a chain.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Link {
    /// `self`, `builtin:NAME`, or a path from this file to a project, module or manifest.
    pub policy: String,
    /// Its settings, in place of its own.
    pub settings: Option<Value>,
    /// Whether its answers count.
    pub mode: Option<Mode>,
    /// Whether it is a platform policy although it has no selector, and so sees `fleet.cluster`.
    #[serde(default)]
    pub platform: bool,
    /// How much its answers bind.
    pub enforcement: Option<Enforcement>,
}

impl From<String> for Link {
    fn from(policy: String) -> Self {
        Self {
            policy,
            settings: None,
            mode: None,
            platform: false,
            enforcement: None,
        }
    }
}
