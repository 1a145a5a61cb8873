//! Rewrites what Regorus would evaluate otherwise than OPA does. Every line keeps its number.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;

use regorus::unstable::{BoolOp, Expr, Literal, LiteralStmt, Module, Ref, Rule, Span};

use self::Part::{New, Old};
use crate::syntax::{Node, alias, head, path, walk_rule};

/// What takes the place of a range of the text.
struct Edit {
    range: Range<usize>,
    parts: Vec<Part>,
}

enum Part {
    New(String),
    /// A range within the edited one, which may have edits of its own.
    Old(Range<usize>),
}

/// The names of all rules and imports.
type Globals<'a> = BTreeSet<&'a str>;

/// The text of each module.
pub fn all(modules: &[Ref<Module>]) -> Vec<String> {
    let rules = modules.iter().flat_map(|module| &module.policy);
    let imports = modules.iter().flat_map(|module| &module.imports);
    let rules = rules.filter_map(|rule| path(head(rule)).0.first().copied());
    let globals = Globals::from_iter(rules.chain(imports.filter_map(alias)));
    let rewritten = |module: &Ref<Module>| {
        let mut edits = Vec::new();
        for rule in &module.policy {
            edits.extend(uses_of_imports(module, rule));
            walk_rule(rule, &mut |node| {
                if let Node::Statement(statement) = node {
                    edits.extend(negation(statement, &globals));
                    edits.extend(hiding_iteration(statement, &globals));
                }
                true
            });
        }
        edits.sort_by_key(|edit| (edit.range.start, Reverse(edit.range.end)));
        let text = module.package.span.source.contents();
        render(text, 0..text.len(), &edits)
    };
    modules.iter().map(rewritten).collect()
}

/// OPA evaluates most terms outside their `not`, so that the statement fails if one is undefined. In
/// Regorus it would succeed. The result is one expression, so `with` still applies to all of it.
fn negation(statement: &LiteralStmt, globals: &Globals) -> Option<Edit> {
    let Literal::NotExpr { span, expr } = &statement.literal else {
        return None;
    };
    let mut terms = evaluated_first(expr);
    terms.retain(|term| match term {
        Expr::Var { span, .. } => globals.contains(span.text()),
        Expr::String { .. } | Expr::RawString { .. } | Expr::Number { .. } => false,
        _ => !matches!(term, Expr::Bool { .. } | Expr::Null { .. }),
    });
    terms.first()?;
    let (whole, mut parts) = (range(span), vec![New("set() != {true | ".into())]);
    let (mut negated, mut at) = (Vec::new(), whole.start);
    for term in terms.iter().map(|term| range(term.span())) {
        let name = format!("__term{}", term.start);
        parts.extend([
            New(format!("{name} := ")),
            Old(term.clone()),
            New("; ".into()),
        ]);
        negated.extend([Old(at..term.start), New(name)]);
        at = term.end;
    }
    parts.extend(negated);
    parts.extend([Old(at..whole.end), New("}".into())]);
    Some(Edit {
        range: whole,
        parts,
    })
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

/// Regorus lets only `:=` hide a rule or an import, and refuses `some x in` with such a name.
fn hiding_iteration(statement: &LiteralStmt, globals: &Globals) -> Option<Edit> {
    let Literal::SomeIn { key, value, .. } = &statement.literal else {
        return None;
    };
    let mut names = Vec::from_iter(key.iter().chain([value]).map(|it| it.span()));
    names.retain(|name| globals.contains(name.text()) && statement.with_mods.is_empty());
    names.first()?;
    let (whole, mut parts, mut assigned) = (range(&statement.span), Vec::new(), String::new());
    let mut at = whole.start;
    for name in names {
        parts.extend([
            Old(at..range(name).start),
            New(format!("__{}", name.text())),
        ]);
        assigned += &format!("; {0} := __{0}", name.text());
        at = range(name).end;
    }
    parts.extend([Old(at..whole.end), New(assigned)]);
    let before = &statement.span.source.contents()[..whole.start];
    if before.trim_end_matches([' ', '\t']).ends_with(" if") {
        parts.insert(0, New("{".into()));
        parts.push(New("}".into()));
    }
    Some(Edit {
        range: whole,
        parts,
    })
}

/// Writes an import's path in place of its name. Regorus would evaluate the whole imported package
/// first, and a rule that is under way in a package below it would come out empty.
fn uses_of_imports(module: &Module, rule: &Rule) -> Vec<Edit> {
    let (mut dotted, mut bare) = (Vec::new(), BTreeSet::new());
    walk_rule(rule, &mut |node| {
        match node {
            Node::Expr(Expr::RefDot { refr, .. }) if matches!(**refr, Expr::Var { .. }) => {
                dotted.push(refr.span().clone());
                return false;
            }
            Node::Expr(Expr::Var { span, .. }) => drop(bare.insert(span.text().to_owned())),
            Node::Statement(LiteralStmt {
                literal: Literal::Every { key, value, .. },
                ..
            }) => {
                bare.extend(key.iter().chain([value]).map(|it| it.text().to_owned()));
            }
            _ => {}
        }
        true
    });
    let edit = |name: Span| {
        let import = (module.imports.iter()).find(|it| alias(it) == Some(name.text()))?;
        // A name that also stands alone may be a local variable's.
        let is_import = path(&import.refr).0[0] == "data" && !bare.contains(name.text());
        is_import.then(|| Edit {
            range: range(&name),
            parts: vec![New(import.refr.span().text().to_owned())],
        })
    };
    dotted.into_iter().filter_map(edit).collect()
}

/// A span leaves out the quotes of a string at either end.
fn range(span: &Span) -> Range<usize> {
    let (text, start, end) = (
        span.source.contents(),
        span.start as usize,
        span.end as usize,
    );
    let quotes = ['"', '`'];
    let (opens, closes) = (
        text[..start].ends_with(quotes),
        text[end..].starts_with(quotes),
    );
    start - usize::from(opens)..end + usize::from(closes)
}

/// A part of the text, with the edits that lie within it.
fn render(text: &str, within: Range<usize>, mut edits: &[Edit]) -> String {
    let (mut rendered, mut at) = (String::new(), within.start);
    loop {
        edits = &edits[edits.partition_point(|edit| edit.range.start < at)..];
        let next = edits.split_first();
        let Some((edit, later)) = next.filter(|(edit, _)| edit.range.start < within.end) else {
            return rendered + &text[at..within.end];
        };
        rendered += &text[at..edit.range.start];
        rendered.extend(edit.parts.iter().map(|part| match part {
            New(new) => new.clone(),
            Old(old) => render(text, old.clone(), later),
        }));
        at = edit.range.end;
    }
}
