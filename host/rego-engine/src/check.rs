//! Refuses what cannot work. Regorus would report it only when it is reached, or never.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use regorus::Value;
use regorus::unstable::{Expr, Module, Ref, Rule, RuleHead};

use crate::builtins;
use crate::syntax::{Node, alias, arity, head, package, path, walk, walk_rule};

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
    each_expr(modules, |module, expr| match expr {
        Expr::Call { fcn, params, .. } => call(&functions, module, &path(fcn).0, params.len()),
        _ => Ok(()),
    })
}

/// A rule that reads a data file which was left behind would deny nothing.
pub fn data(modules: &[Ref<Module>], data: &Value) -> Result<()> {
    let mut known = Vec::from_iter(
        modules
            .iter()
            .map(|it| path(&it.package.refr).0[0].to_owned()),
    );
    for rule in modules.iter().flat_map(|module| &module.policy) {
        walk_rule(rule, &mut |node| {
            if let Node::Statement(statement) = node {
                let mocked = statement.with_mods.iter().map(|it| path(&it.refr).0);
                known.extend(mocked.filter_map(|it| Some(it.get(1)?.to_string())));
            }
            true
        });
    }
    each_expr(modules, |_, expr| match path(expr).0[..] {
        ["data", root, ..]
            if data[root] == Value::Undefined && !known.iter().any(|it| it == root) =>
        {
            Err(format!(
                "no package and no data file defines `data.{root}`; add it, or if it is optional, write \
             `object.get(data, \"{root}\", …)`"
            ))
        }
        _ => Ok(()),
    })
}

/// In OPA, `same(x, x)` takes two equal arguments. Regorus would take any two.
pub fn parameters(modules: &[Ref<Module>]) -> Result<()> {
    for rule in modules.iter().flat_map(|module| &module.policy) {
        let Rule::Spec {
            head: RuleHead::Func { args, .. },
            ..
        } = &**rule
        else {
            continue;
        };
        let mut seen = BTreeSet::new();
        let names = args.iter().filter(|it| matches!(&***it, Expr::Var { .. }));
        for name in names.map(|it| it.span()).filter(|it| it.text() != "_") {
            if !seen.insert(name.text()) {
                return Err(
                    name.error("give each parameter its own name, and compare them in the body")
                );
            }
        }
    }
    Ok(())
}

/// Regorus leaves undefined each call of `walk` that rewriting has left with one argument.
pub fn walks(modules: &[Ref<Module>]) -> Result<()> {
    each_expr(modules, |_, expr| match expr {
        Expr::Call { fcn, params, .. } if path(fcn).0 == ["walk"] && params.len() == 1 => {
            Err("write `walk(x, [path, value])` as a statement of its own".into())
        }
        _ => Ok(()),
    })
}

/// Returns the first complaint, with its place.
fn each_expr(
    modules: &[Ref<Module>],
    check: impl Fn(&Module, &Expr) -> Result<(), String>,
) -> Result<()> {
    let mut first = Ok(());
    for module in modules {
        let mut visit = |node: Node| {
            if let (Ok(()), Node::Expr(expr)) = (&first, node) {
                first = check(module, expr).map_err(|why| start(expr).span().error(&why));
            }
            true
        };
        (module.imports.iter()).for_each(|import| walk(&import.refr, &mut visit));
        // Only `conftest verify` and `opa test` evaluate tests.
        let rules = module.policy.iter();
        let rules = rules.filter(|rule| !head(rule).span().text().starts_with("test_"));
        rules.for_each(|rule| walk_rule(rule, &mut visit));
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
        Expr::Call { fcn, .. } => start(fcn),
        _ => expr,
    }
}
