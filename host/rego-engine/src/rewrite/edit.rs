//! Edits to a module's text.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;

use regorus::unstable::{Expr, Span};

/// The names of all rules and imports.
pub type Globals<'a> = BTreeSet<&'a str>;

/// What takes the place of a range of the text.
pub struct Edit {
    pub range: Range<usize>,
    pub parts: Vec<Part>,
}

#[derive(Clone)]
pub enum Part {
    New(String),
    /// A range of the text, with the edits that lie within it.
    Old(Range<usize>),
}

impl Edit {
    pub fn replace(span: &Span, text: String) -> Self {
        Self {
            range: range(span),
            parts: vec![Part::New(text)],
        }
    }

    pub fn insert(at: usize, parts: Vec<Part>) -> Self {
        Self {
            range: at..at,
            parts,
        }
    }
}

pub fn new(text: impl Into<String>) -> Part {
    Part::New(text.into())
}

/// A span leaves out the quotes of a string at either end.
pub fn range(span: &Span) -> Range<usize> {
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

pub fn is_scalar(term: &Expr) -> bool {
    use Expr::{Bool, Null, Number, RawString, String};
    matches!(
        term,
        String { .. } | RawString { .. } | Number { .. } | Bool { .. } | Null { .. }
    )
}

/// Takes the terms that may be undefined out of a range. Returns the range with a variable in the
/// place of each, and the statements that assign those, each followed by `; `.
pub fn hoist(whole: Range<usize>, terms: &[&Expr], globals: &Globals) -> (Vec<Part>, Vec<Part>) {
    let may_be_undefined = |term: &&&Expr| match term {
        Expr::Var { span, .. } => globals.contains(span.text()),
        _ => !is_scalar(term),
    };
    let (mut rest, mut assignments, mut at) = (Vec::new(), Vec::new(), whole.start);
    for term in terms.iter().filter(may_be_undefined) {
        let (line, column, term) = (term.span().line, term.span().col, range(term.span()));
        let name = format!("__term_{line}_{column}_{}", term.len());
        assignments.extend([
            new(format!("{name} := ")),
            Part::Old(term.clone()),
            new("; "),
        ]);
        rest.extend([Part::Old(at..term.start), new(name)]);
        at = term.end;
    }
    rest.push(Part::Old(at..whole.end));
    (rest, assignments)
}

pub fn apply(text: &str, mut edits: Vec<Edit>) -> String {
    edits.sort_by_key(|edit| {
        (
            edit.range.start,
            !edit.range.is_empty(),
            Reverse(edit.range.end),
        )
    });
    // An insertion can follow the last character.
    render(&format!("{text}\n"), 0..text.len() + 1, &edits)
}

fn render(text: &str, within: Range<usize>, mut edits: &[Edit]) -> String {
    let (mut rendered, mut at) = (String::new(), within.start);
    loop {
        let next = edits[edits.partition_point(|edit| edit.range.start < at)..].split_first();
        let Some((edit, later)) = next.filter(|(edit, _)| edit.range.start < within.end) else {
            return rendered + &text[at..within.end];
        };
        rendered += &text[at..edit.range.start];
        rendered.extend(edit.parts.iter().map(|part| match part {
            Part::New(new) => new.clone(),
            Part::Old(old) => render(text, old.clone(), later),
        }));
        (at, edits) = (edit.range.end, later);
    }
}
