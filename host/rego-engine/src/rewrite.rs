//! Rewrites what Regorus would evaluate otherwise than OPA does. Every line keeps its number.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;

use regorus::unstable::{BoolOp, Expr, Literal, Module, Ref, Rule, Span};

use crate::syntax::{Node, alias, head, path, walk_rule};

struct Edit {
    range: Range<usize>,
    change: Change,
}

enum Change {
    /// OPA evaluates these terms outside the `not`, so that the statement fails if one is
    /// undefined. In Regorus it would succeed.
    Negation(Vec<Range<usize>>),
    /// An import's name, by its path. Regorus would evaluate the whole imported package first, and
    /// a rule that is under way in a package below it would come out empty.
    Import(String),
}

/// The text of each module.
pub fn all(modules: &[Ref<Module>]) -> Vec<String> {
    let rules = modules.iter().flat_map(|module| &module.policy);
    let imports = modules.iter().flat_map(|module| &module.imports);
    let rules = rules.filter_map(|rule| path(head(rule)).0.first().copied());
    let globals = BTreeSet::from_iter(rules.chain(imports.filter_map(alias)));
    let rewritten = |module: &Ref<Module>| {
        let mut edits = Vec::new();
        for rule in &module.policy {
            edits.extend(negations(rule, &globals));
            edits.extend(uses_of_imports(module, rule));
        }
        edits.sort_by_key(|edit| (edit.range.start, Reverse(edit.range.end)));
        let text = module.package.span.source.contents();
        render(text, 0..text.len(), &edits)
    };
    modules.iter().map(rewritten).collect()
}

fn negations(rule: &Rule, globals: &BTreeSet<&str>) -> Vec<Edit> {
    let may_be_undefined = |term: &&Expr| match term {
        Expr::Var { span, .. } => globals.contains(span.text()),
        Expr::String { .. } | Expr::RawString { .. } | Expr::Number { .. } => false,
        _ => !matches!(term, Expr::Bool { .. } | Expr::Null { .. }),
    };
    let mut edits = Vec::new();
    walk_rule(rule, &mut |node| {
        if let Node::Literal(Literal::NotExpr { span, expr }) = node {
            let terms = evaluated_first(expr).into_iter().filter(may_be_undefined);
            let terms = Vec::from_iter(terms.map(|term| range(term.span())));
            edits.extend((!terms.is_empty()).then(|| Edit {
                range: range(span),
                change: Change::Negation(terms),
            }));
        }
        true
    });
    edits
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

/// Where the rule reads a member of a package that its module imports.
fn uses_of_imports(module: &Module, rule: &Rule) -> Vec<Edit> {
    let (mut dotted, mut bare) = (Vec::new(), BTreeSet::new());
    walk_rule(rule, &mut |node| {
        match node {
            Node::Expr(Expr::RefDot { refr, .. }) if matches!(**refr, Expr::Var { .. }) => {
                dotted.push(refr.span().clone());
                return false;
            }
            Node::Expr(Expr::Var { span, .. }) => drop(bare.insert(span.text().to_owned())),
            Node::Literal(Literal::Every { key, value, .. }) => {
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
            change: Change::Import(import.refr.span().text().to_owned()),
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
fn render(text: &str, within: Range<usize>, edits: &[Edit]) -> String {
    let (mut rendered, mut at) = (String::new(), within.start);
    let first = edits.partition_point(|edit| edit.range.start < at);
    let begin_within = |(_, edit): &(_, &Edit)| edit.range.start < within.end;
    for (index, Edit { range, change }) in
        (edits.iter().enumerate().skip(first)).take_while(begin_within)
    {
        if range.start < at {
            continue;
        }
        rendered += &text[at..range.start];
        rendered += &match change {
            Change::Import(path) => path.clone(),
            Change::Negation(terms) => negation(text, range, terms, &edits[index + 1..]),
        };
        at = range.end;
    }
    rendered + &text[at..within.end]
}

/// One expression, so that it needs no braces around it and `with` still applies to all of it.
fn negation(text: &str, whole: &Range<usize>, terms: &[Range<usize>], inner: &[Edit]) -> String {
    let (mut before, mut negated, mut at) = (String::new(), String::new(), whole.start);
    for term in terms {
        let name = format!("__term{}", term.start);
        before += &format!("{name} := {}; ", render(text, term.clone(), inner));
        negated += &(render(text, at..term.start, inner) + &name);
        at = term.end;
    }
    negated += &render(text, at..whole.end, inner);
    format!("set() != {{true | {before}{negated}}}")
}
