//! Refuses a call that cannot work. Regorus would report it only when the call is reached.

use std::collections::BTreeMap;

use anyhow::Result;
use regorus::unstable::{Expr, Module, Ref};

use crate::builtins;
use crate::syntax::{Node, alias, arity, head, package, path, walk_rule};

/// Built-ins of OPA whose result is not a function of the input.
const IMPURE: [&str; 6] = [
    "http.send",
    "io.jwt.decode_verify",
    "net.lookup_ip_addr",
    "opa.runtime",
    "rand.intn",
    "uuid.rfc4122",
];

/// The number of arguments of each function that the modules define, by its path from `data`.
type Functions = BTreeMap<String, usize>;

pub fn calls(modules: &[Ref<Module>]) -> Result<()> {
    let mut functions = Functions::new();
    for module in modules {
        for rule in &module.policy {
            let name = path(head(rule)).0.join(".");
            functions.extend(arity(rule).map(|n| (format!("data.{}.{name}", package(module)), n)));
        }
    }
    let mut first = Ok(());
    for module in modules {
        // Only `conftest verify` and `opa test` evaluate tests.
        let rules = module.policy.iter();
        for rule in rules.filter(|rule| !head(rule).span().text().starts_with("test_")) {
            walk_rule(rule, &mut |node| {
                if let (Ok(()), Node::Expr(Expr::Call { fcn, params, .. })) = (&first, node) {
                    let checked = call(&functions, module, &path(fcn).0, params.len());
                    first = checked.map_err(|why| start(fcn).span().error(&why));
                }
                true
            });
        }
    }
    first
}

fn call(functions: &Functions, module: &Module, path: &[&str], given: usize) -> Result<(), String> {
    let name = path.join(".");
    let local = format!("data.{}.{name}", package(module));
    let candidates = [imported(module, path), Some(local), Some(name.clone())];
    let defined = (candidates.iter().flatten()).find_map(|it| functions.get(it).copied());
    match defined.or_else(|| builtins::arity(&name)) {
        // One more argument takes the result.
        Some(takes) if given == takes || given == takes + 1 => Ok(()),
        Some(1) => Err(format!("`{name}` takes 1 argument, not {given}")),
        Some(takes) => Err(format!("`{name}` takes {takes} arguments, not {given}")),
        None if name == "print" => Ok(()),
        None if IMPURE.contains(&&*name) => Err(format!(
            "the built-in `{name}` is not supported, because an answer may depend only on its input"
        )),
        None => Err(format!(
            "`{name}` is neither a function of this policy nor a supported built-in"
        )),
    }
}

/// The path from `data` of a name that starts with an import.
fn imported(module: &Module, name: &[&str]) -> Option<String> {
    let (first, rest) = name.split_first()?;
    let import = module.imports.iter().find(|it| alias(it) == Some(first))?;
    Some([&path(&import.refr).0, rest].concat().join("."))
}

fn start(expr: &Expr) -> &Expr {
    match expr {
        Expr::RefDot { refr, .. } | Expr::RefBrack { refr, .. } => start(refr),
        _ => expr,
    }
}
