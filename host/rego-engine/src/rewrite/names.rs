//! Makes each name mean what it means in OPA.

use std::collections::{BTreeMap, BTreeSet};

use regorus::unstable::{Expr, Literal, Module, Query, Rule, Span};

use super::edit::{Edit, Globals, range};
use crate::syntax::{Node, alias, path, walk, walk_rule};

/// Renames a variable that `some` declares with the name of a rule or an import. Regorus would read
/// the rule, or refuse the policy.
pub fn hidden(_: &Module, rule: &Rule, globals: &Globals) -> Vec<Edit> {
    let (names, mut renamed) = (variables(rule), BTreeMap::new());
    walk_rule(rule, &mut |node| {
        if let Node::Query(query) = node {
            let mut declared = declarations(query);
            declared.retain(|name| globals.contains(name.text()));
            let is_declared = |name: &&Span| declared.iter().any(|it| it.text() == name.text());
            let is_inside = |name: &&Span| range(&query.span).contains(&range(name).start);
            let uses = names.iter().filter(is_declared).filter(is_inside);
            renamed.extend(uses.map(|name| (name.start, name)));
        }
        true
    });
    let rename = |name: &Span| Edit::replace(name, format!("__{}", name.text()));
    renamed.into_values().map(rename).collect()
}

/// Writes an import's path in place of its name. Regorus would evaluate the whole imported package
/// first, and a rule that is under way in a package below it would come out empty.
pub fn imported(module: &Module, rule: &Rule, _: &Globals) -> Vec<Edit> {
    let mut roots = BTreeSet::new();
    walk_rule(rule, &mut |node| {
        if let Node::Expr(Expr::RefDot { refr, .. } | Expr::RefBrack { refr, .. }) = node {
            roots.extend(matches!(**refr, Expr::Var { .. }).then(|| refr.span().start));
        }
        true
    });
    let (roots, bare): (Vec<_>, Vec<_>) =
        (variables(rule).into_iter()).partition(|it| roots.contains(&it.start));
    let edit = |name: &Span| {
        let import = (module.imports.iter()).find(|it| alias(it) == Some(name.text()))?;
        // A name that also stands alone may be a local variable's.
        let is_local = bare.iter().any(|it| it.text() == name.text());
        let is_import = path(&import.refr).0[0] == "data" && !is_local;
        is_import.then(|| Edit::replace(name, import.refr.span().text().to_owned()))
    };
    roots.iter().filter_map(edit).collect()
}

/// Each place at which the rule names a variable, a rule or an import.
fn variables(rule: &Rule) -> Vec<Span> {
    let mut names = Vec::new();
    walk_rule(rule, &mut |node| {
        match node {
            Node::Expr(Expr::Var { span, .. }) => names.push(span.clone()),
            Node::Statement(statement) => match &statement.literal {
                Literal::SomeVars { vars, .. } => names.extend(vars.iter().cloned()),
                Literal::Every { key, value, .. } => {
                    names.extend(key.iter().chain([value]).cloned())
                }
                _ => {}
            },
            _ => {}
        }
        true
    });
    names
}

/// The variables that a query's own `some` statements declare.
fn declarations(query: &Query) -> Vec<Span> {
    let mut names = Vec::new();
    for statement in &query.stmts {
        match &statement.literal {
            Literal::SomeVars { vars, .. } => names.extend(vars.iter().cloned()),
            Literal::SomeIn { key, value, .. } => key.iter().chain([value]).for_each(|pattern| {
                walk(pattern, &mut |node| {
                    if let Node::Expr(Expr::Var { span, .. }) = node {
                        names.push(span.clone());
                    }
                    true
                });
            }),
            _ => {}
        }
    }
    names
}
