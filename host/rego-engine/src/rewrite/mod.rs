//! Rewrites what Regorus would evaluate otherwise than OPA does. Each rule stays on its lines.

mod edit;
mod names;
mod rules;
mod statements;

use regorus::unstable::{Module, Ref, Rule};

use self::edit::{Edit, Globals};
use crate::syntax::{alias, head, path};

/// Finds the edits for one rule of a module.
pub type Pass = fn(&Module, &Rule, &Globals) -> Vec<Edit>;

/// Each works on the text that the one before it left.
pub const PASSES: [Pass; 4] = [
    rules::edits,
    names::hidden,
    names::imported,
    statements::edits,
];

/// The text of each module after a pass.
pub fn apply(pass: Pass, modules: &[Ref<Module>]) -> Vec<String> {
    let rules = modules.iter().flat_map(|module| &module.policy);
    let imports = modules.iter().flat_map(|module| &module.imports);
    let rules = rules.filter_map(|rule| path(head(rule)).0.first().copied());
    let globals = Globals::from_iter(rules.chain(imports.filter_map(alias)));
    let rewritten = |module: &Ref<Module>| {
        let rules = module.policy.iter();
        let edits = rules.flat_map(|rule| pass(module, rule, &globals));
        edit::apply(module.package.span.source.contents(), edits.collect())
    };
    modules.iter().map(rewritten).collect()
}
