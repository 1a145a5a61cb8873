//! Gives each body of a rule its braces, its own value, and the terms of its head.
//!
//! In OPA, a body whose head has an undefined term gives nothing. Regorus would drop the rule's
//! earlier results too, or skip its `else`.

use regorus::unstable::{Expr, Module, Query, Rule, RuleHead};

use super::edit::{Edit, Globals, Part, hoist, new, range};

pub fn edits(module: &Module, rule: &Rule, globals: &Globals) -> Vec<Edit> {
    let Rule::Spec { head, bodies, .. } = rule else {
        return Vec::new();
    };
    let (RuleHead::Compr { span, .. } | RuleHead::Set { span, .. } | RuleHead::Func { span, .. }) =
        head;
    let whole = range(span);
    let (mut parts, mut of_head) = hoist(whole.clone(), &terms(head), globals);
    if bodies.is_empty() {
        if !matches!(head, RuleHead::Set { .. }) || of_head.pop().is_none() {
            return Vec::new();
        }
        parts.push(new(if module.rego_v1 { " if {" } else { " {" }));
        parts.extend(of_head.into_iter().chain([new("}")]));
        return vec![Edit {
            range: whole,
            parts,
        }];
    }

    let mut edits = Vec::new();
    for (index, body) in bodies
        .iter()
        .enumerate()
        .filter(|(_, it)| !it.query.stmts.is_empty())
    {
        let start = body.span.start as usize;
        let assignments = match &body.assign {
            Some(assign) => {
                let value = range(assign.value.span());
                let (parts, assignments) = hoist(value.clone(), &[&assign.value], globals);
                edits.push(Edit {
                    range: value,
                    parts,
                });
                assignments
            }
            None if body.is_else => {
                edits.push(Edit::insert(start + "else".len(), vec![new(" := true")]));
                Vec::new()
            }
            None => {
                edits.extend((index > 0).then(|| Edit::insert(start, parts.clone())));
                of_head.clone()
            }
        };
        edits.extend(ending_with(&body.query, assignments));
    }
    edits.push(Edit {
        range: whole,
        parts,
    });
    edits
}

/// The keys and the value, in the order of the text.
fn terms(head: &RuleHead) -> Vec<&Expr> {
    fn indexes(reference: &Expr) -> Vec<&Expr> {
        match reference {
            Expr::RefDot { refr, .. } => indexes(refr),
            Expr::RefBrack { refr, index, .. } => [indexes(refr), vec![index]].concat(),
            _ => Vec::new(),
        }
    }
    let (reference, last) = match head {
        RuleHead::Set { refr, key, .. } => (refr, key.as_deref()),
        RuleHead::Compr { refr, assign, .. } | RuleHead::Func { refr, assign, .. } => {
            (refr, assign.as_ref().map(|it| &*it.value))
        }
    };
    indexes(reference).into_iter().chain(last).collect()
}

fn ending_with(query: &Query, mut assignments: Vec<Part>) -> Vec<Edit> {
    let (first, last) = (
        &query.stmts[0].span,
        &query.stmts[query.stmts.len() - 1].span,
    );
    if let Some(separator) = assignments.pop() {
        assignments.insert(0, separator);
    }
    let has_braces = query.span.start < first.start;
    assignments.extend((!has_braces).then(|| new("}")));
    // In the place of a space, the brace moves no column of an error.
    let start = range(first).start;
    let space = usize::from(first.source.contents()[..start].ends_with(' '));
    let opening = (!has_braces).then(|| Edit {
        range: start - space..start,
        parts: vec![new("{")],
    });
    let closing = Edit::insert(range(last).end, assignments);
    opening.into_iter().chain([closing]).collect()
}
