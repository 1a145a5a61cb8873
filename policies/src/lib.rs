//! Runwarden's stock policies.
//!
//! They are written against the SDK like anyone's. The host links them, so
//! `builtin: NAME` in a `policy.yaml` needs no module and no compiler.

mod standard;

use runwarden_sdk::{Answer, Input, evaluate};

pub use standard::Standard;

/// A stock policy, as `builtin:` names it.
#[derive(Clone, Copy, Debug)]
pub struct Builtin {
    /// The name in `policy.yaml`.
    pub name: &'static str,
    /// What it does, in a line.
    pub summary: &'static str,
    /// Answers one input, reading its settings from that input.
    pub evaluate: fn(&Input) -> Answer,
}

/// Every stock policy.
pub const BUILTINS: &[Builtin] = &[Builtin {
    name: Standard::NAME,
    summary: "does what a careful person would; answers when every other policy passes",
    evaluate: evaluate::<Standard>,
}];

/// The stock policy of this name.
pub fn find(name: &str) -> Option<&'static Builtin> {
    BUILTINS.iter().find(|builtin| builtin.name == name)
}
