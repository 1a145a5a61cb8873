//! Makes a statement fail where it fails in OPA, and succeed where it succeeds there.

use regorus::unstable::{BoolOp, Expr, Literal, LiteralStmt, Module, Rule};

use super::edit::{Edit, Globals, Part, hoist, is_scalar, new, range};
use crate::builtins::{DOMAIN, MEMBERS, OPERAND};
use crate::syntax::{Node, path, walk_rule};

pub fn edits(_: &Module, rule: &Rule, globals: &Globals) -> Vec<Edit> {
    let mut edits = Vec::new();
    walk_rule(rule, &mut |node| {
        match node {
            Node::Statement(statement) => edits.extend(of_statement(statement, globals)),
            Node::Expr(Expr::ArithExpr { lhs, rhs, .. } | Expr::BinExpr { lhs, rhs, .. }) => {
                edits.extend([lhs, rhs].into_iter().filter_map(|it| through(OPERAND, it)));
            }
            _ => {}
        }
        true
    });
    edits
}

fn of_statement(statement: &LiteralStmt, globals: &Globals) -> Option<Edit> {
    match &statement.literal {
        // OPA evaluates most terms outside their `not`, so that the statement fails if one is
        // undefined. The result is one expression, so `with` still applies to all of it.
        Literal::NotExpr { span, expr } => {
            let (negated, assignments) = hoist(range(span), &evaluated_first(expr), globals);
            assignments.first()?;
            let parts = [
                vec![new("set() != {true | ")],
                assignments,
                negated,
                vec![new("}")],
            ]
            .concat();
            Some(Edit {
                range: range(span),
                parts,
            })
        }
        Literal::SomeIn { collection, .. } => through(MEMBERS, collection),
        Literal::Every { domain, .. } => through(DOMAIN, domain),
        Literal::Expr { expr, .. } if statement.with_mods.is_empty() => {
            assigned_walk(expr, statement)
        }
        _ => None,
    }
}

/// Passes a term through a built-in that checks its type, where Regorus would raise an error. A plan
/// has `null` for every attribute that is not set.
fn through(check: &str, term: &Expr) -> Option<Edit> {
    let range = range(term.span());
    let parts = vec![new(format!("{check}(")), Part::Old(range.clone()), new(")")];
    (!is_scalar(term)).then_some(Edit { range, parts })
}

/// Regorus has only the form of `walk` that takes its result as a second argument.
fn assigned_walk(expr: &Expr, statement: &LiteralStmt) -> Option<Edit> {
    let Expr::AssignExpr { lhs, rhs, .. } = expr else {
        return None;
    };
    let (call, walked) = [lhs, rhs].into_iter().find_map(|side| match &**side {
        Expr::Call {
            span, fcn, params, ..
        } if path(fcn).0 == ["walk"] && params.len() == 1 => {
            Some((range(span), range(params[0].span())))
        }
        _ => None,
    })?;
    let (range, name) = (range(&statement.span), format!("__walk{}", call.start));
    let parts = vec![
        new("walk("),
        Part::Old(walked),
        new(format!(", {name}); ")),
        Part::Old(range.start..call.start),
        new(name),
        Part::Old(call.end..range.end),
    ];
    Some(Edit { range, parts })
}

/// The terms of a negated expression that OPA evaluates before it, in the order of the text.
fn evaluated_first(expr: &Expr) -> Vec<&Expr> {
    match expr {
        Expr::Call { params, .. } => params.iter().map(|it| &**it).collect(),
        Expr::AssignExpr { lhs, rhs, .. } => [lhs, rhs].map(|it| of_side(it, true)).concat(),
        Expr::BoolExpr { op, lhs, rhs, .. } => match op {
            BoolOp::Eq => [lhs, rhs].map(|it| of_side(it, false)).concat(),
            _ => vec![lhs, rhs],
        },
        Expr::Membership {
            key,
            value,
            collection,
            ..
        } => (key.iter().chain([value, collection]))
            .map(|it| &**it)
            .collect(),
        _ => of_side(expr, false),
    }
}

/// A reference that stands alone or in an equality stays under the `not`, but for its indexes.
fn of_side(side: &Expr, may_be_a_pattern: bool) -> Vec<&Expr> {
    match side {
        Expr::Var { .. } => Vec::new(),
        Expr::RefDot { refr, .. } => of_side(refr, false),
        Expr::RefBrack { refr, index, .. } => [of_side(refr, false), vec![index]].concat(),
        Expr::Array { .. } | Expr::Object { .. } if may_be_a_pattern => Vec::new(),
        _ => vec![side],
    }
}
