//! How much of the operator's memory the tenants' policies may take.

use std::collections::BTreeSet;

use super::{Code, Limits, Source, digest, manifest};
use crate::size::Size;

/// The memory limits for the policies that objects name. Platform policies are not counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::Args)]
#[command(next_help_heading = "Policy limits", about = None, long_about = None)]
pub struct Budget {
    /// Memory for the loaded policies of all tenants
    #[arg(id = "policy-budget", long, value_name = "SIZE", default_value_t = DEFAULT.total)]
    pub total: Size,

    /// Memory for the loaded policies of one namespace
    #[arg(id = "policy-namespace-budget", long, value_name = "SIZE")]
    #[arg(default_value_t = DEFAULT.namespace)]
    pub namespace: Size,
}

const DEFAULT: Budget = Budget {
    total: Size::mib(384),
    namespace: Size::mib(96),
};

/// The budget for policies that no object names. They are loaded so that an error in a new policy
/// is reported at once.
pub(super) const UNNAMED: Budget = Budget {
    total: Size::mib(32),
    namespace: Size::mib(8),
};

/// The last quarter of the total is reserved for namespaces that need no more than this.
const SMALL_NAMESPACE: Size = Size::mib(4);
/// Machine code is several times the size of its WebAssembly.
const CODE_FACTOR: usize = 4;
/// A small JSON value takes several times the size of its text once it is parsed.
const SETTINGS_FACTOR: usize = 8;

/// The memory that one loaded policy takes.
#[derive(Clone, Debug, Default)]
pub(super) struct Footprint {
    /// The policy's settings and its serialized copy.
    own: usize,
    /// The compiled code, which all policies with the same module share, or the parsed Rego.
    code: usize,
    module: Option<String>,
}

impl Default for Budget {
    fn default() -> Self {
        DEFAULT
    }
}

impl Budget {
    /// Checks that one namespace's policies fit, together with those of all other namespaces. The
    /// error names the limit and the fix.
    pub(super) fn admit(&self, own: &[&Footprint], others: &[&Footprint]) -> Result<(), String> {
        let needed = sum(own.iter().copied());
        if needed > self.namespace {
            return Err(format!(
                "the policies that objects in its namespace name would take more than {} \
                 (--policy-namespace-budget); name fewer or smaller modules",
                self.namespace
            ));
        }
        let reserve = if needed > SMALL_NAMESPACE {
            self.total.0 / 4
        } else {
            0
        };
        if sum(own.iter().chain(others).copied()).0 > self.total.0 - reserve {
            return Err(format!(
                "the operator has no room for it within {} (--policy-budget); use a smaller \
                 module, or ask an administrator to raise the budget",
                self.total
            ));
        }
        Ok(())
    }
}

impl Footprint {
    /// Estimates the footprint without unpacking or compiling anything.
    pub fn estimate(source: &Source, settings: &serde_json::Value, limits: &Limits) -> Self {
        let module = source.module().ok().flatten();
        let unpacked = match module.unwrap_or_default() {
            // A gzip file ends with its unpacked length. `measure` corrects a false one.
            [0x1f, 0x8b, .., a, b, c, d] => u32::from_le_bytes([*a, *b, *c, *d]) as usize,
            plain => plain.len(),
        };
        Self {
            own: manifest::contents(source).bytes() + SETTINGS_FACTOR * settings.to_string().len(),
            code: CODE_FACTOR * unpacked.min(limits.module.bytes()),
            module: module.map(digest),
        }
    }

    /// Replaces the estimate with the size of the compiled code, or zero if there is none.
    pub fn measure(&mut self, code: Option<&Code>) {
        self.code = match code {
            Some(Code::Wasm(module)) => module.footprint().bytes(),
            Some(Code::Rego(rego)) => rego.footprint().bytes(),
            _ => 0,
        };
    }
}

fn sum<'a>(footprints: impl Iterator<Item = &'a Footprint>) -> Size {
    let mut counted = BTreeSet::new();
    let each = footprints.map(|footprint| {
        let is_first = footprint.code > 0 && (footprint.module.iter()).all(|it| counted.insert(it));
        footprint.own + if is_first { footprint.code } else { 0 }
    });
    Size(each.sum())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn module(name: &str, mib: usize) -> Footprint {
        Footprint {
            own: 0,
            code: Size::mib(mib).bytes(),
            module: Some(name.to_owned()),
        }
    }

    #[test]
    fn one_module_counts_once_however_many_policies_have_it() {
        let (same, other) = (module("a", 90), module("b", 90));
        assert_eq!(DEFAULT.admit(&[&same, &same], &[&same; 99]), Ok(()));
        let refusal = DEFAULT.admit(&[&same, &other], &[]).unwrap_err();
        assert!(refusal.contains("--policy-namespace-budget"), "{refusal}");
    }

    #[test]
    fn greedy_namespaces_together_leave_room_for_modest_ones() {
        let greedy = ["a", "b", "c"].map(|name| module(name, 96));
        let refusal = DEFAULT.admit(&[&module("d", 5)], &greedy.each_ref());
        assert!(refusal.unwrap_err().contains("--policy-budget"));
        assert_eq!(
            DEFAULT.admit(&[&module("d", 4)], &greedy.each_ref()),
            Ok(())
        );
    }
}
