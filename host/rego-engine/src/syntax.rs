//! Walks Regorus's syntax tree.

use regorus::unstable::{Expr, Import, Literal, LiteralStmt, Module, Query, Rule, RuleHead};

/// A place in the tree.
#[derive(Clone, Copy)]
pub enum Node<'a> {
    Expr(&'a Expr),
    Statement(&'a LiteralStmt),
    Query(&'a Query),
}

/// Called for each node. For an expression, it returns whether to go on into its parts.
pub type Visit<'a> = &'a mut dyn FnMut(Node) -> bool;

/// The names at the start of a reference, and whether they are all of it: `a.b["c"][x].d` starts
/// with `a`, `b` and `c`.
pub fn path(expr: &Expr) -> (Vec<&str>, bool) {
    let (base, name) = match expr {
        Expr::Var { span, .. } => return (vec![span.text()], true),
        Expr::RefDot { refr, field, .. } => (refr, Some(field.0.text())),
        Expr::RefBrack { refr, index, .. } => match &**index {
            Expr::String { value, .. } => (refr, value.as_string().ok().map(|it| &**it)),
            _ => (refr, None),
        },
        _ => return (Vec::new(), false),
    };
    let (mut names, is_whole) = path(base);
    names.extend(name.filter(|_| is_whole));
    (names, is_whole && name.is_some())
}

/// The name of a module's package, without `data.`.
pub fn package(module: &Module) -> String {
    path(&module.package.refr).0.join(".")
}

/// The name by which a module knows an import.
pub fn alias(import: &Import) -> Option<&str> {
    let given = import.r#as.as_ref().map(|it| it.text());
    given.or(path(&import.refr).0.last().copied())
}

/// The reference that a rule defines.
pub fn head(rule: &Rule) -> &Expr {
    match rule {
        Rule::Default { refr, .. } => refr,
        Rule::Spec { head, .. } => match head {
            RuleHead::Compr { refr, .. }
            | RuleHead::Set { refr, .. }
            | RuleHead::Func { refr, .. } => refr,
        },
    }
}

/// The number of arguments, if the rule is a function.
pub fn arity(rule: &Rule) -> Option<usize> {
    match rule {
        Rule::Default { args, .. } if !args.is_empty() => Some(args.len()),
        Rule::Spec {
            head: RuleHead::Func { args, .. },
            ..
        } => Some(args.len()),
        _ => None,
    }
}

pub fn walk_rule(rule: &Rule, visit: Visit) {
    walk(head(rule), visit);
    let (head, bodies) = match rule {
        Rule::Default { value, .. } => return walk(value, visit),
        Rule::Spec { head, bodies, .. } => (head, bodies),
    };
    match head {
        RuleHead::Compr { assign, .. } => assign.iter().for_each(|it| walk(&it.value, visit)),
        RuleHead::Set { key, .. } => key.iter().for_each(|it| walk(it, visit)),
        RuleHead::Func { args, assign, .. } => {
            let value = assign.iter().map(|it| &it.value);
            args.iter().chain(value).for_each(|it| walk(it, visit));
        }
    }
    for body in bodies {
        body.assign.iter().for_each(|it| walk(&it.value, visit));
        walk_query(&body.query, visit);
    }
}

fn walk_query(query: &Query, visit: Visit) {
    visit(Node::Query(query));
    for statement in &query.stmts {
        for with in &statement.with_mods {
            walk(&with.refr, visit);
            walk(&with.r#as, visit);
        }
        visit(Node::Statement(statement));
        match &statement.literal {
            Literal::SomeVars { .. } => {}
            Literal::SomeIn {
                key,
                value,
                collection,
                ..
            } => (key.iter().chain([value, collection])).for_each(|it| walk(it, visit)),
            Literal::Expr { expr, .. } | Literal::NotExpr { expr, .. } => walk(expr, visit),
            Literal::Every { domain, query, .. } => {
                walk(domain, visit);
                walk_query(query, visit);
            }
        }
    }
}

pub fn walk(expr: &Expr, visit: Visit) {
    if !visit(Node::Expr(expr)) {
        return;
    }
    let parts = match expr {
        Expr::String { .. }
        | Expr::RawString { .. }
        | Expr::Number { .. }
        | Expr::Bool { .. }
        | Expr::Null { .. }
        | Expr::Var { .. } => Vec::new(),
        Expr::Array { items, .. } | Expr::Set { items, .. } => items.iter().collect(),
        Expr::Call { params, .. } => params.iter().collect(),
        Expr::Object { fields, .. } => fields.iter().flat_map(|it| [&it.1, &it.2]).collect(),
        Expr::ArrayCompr { term, query, .. } | Expr::SetCompr { term, query, .. } => {
            walk_query(query, visit);
            vec![term]
        }
        Expr::ObjectCompr {
            key, value, query, ..
        } => {
            walk_query(query, visit);
            vec![key, value]
        }
        Expr::UnaryExpr { expr: part, .. } | Expr::RefDot { refr: part, .. } => vec![part],
        Expr::RefBrack { refr, index, .. } => vec![refr, index],
        Expr::BinExpr { lhs, rhs, .. }
        | Expr::BoolExpr { lhs, rhs, .. }
        | Expr::ArithExpr { lhs, rhs, .. }
        | Expr::AssignExpr { lhs, rhs, .. } => vec![lhs, rhs],
        Expr::Membership {
            key,
            value,
            collection,
            ..
        } => key.iter().chain([value, collection]).collect(),
    };
    parts.into_iter().for_each(|part| walk(part, visit));
}
