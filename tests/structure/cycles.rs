//! Finds import cycles between files, and between folders.

use std::collections::{BTreeMap, BTreeSet};

use crate::imports::Import;

/// The imports that are part of a cycle, as lines of text.
///
/// An import counts between the two entries of the innermost folder that holds both of its files.
/// So two folders may not import each other, even through files that form no cycle themselves.
pub fn find(imports: &BTreeSet<Import<'_>>) -> Vec<String> {
    let mut graph = BTreeMap::<_, BTreeSet<_>>::new();
    for import in imports {
        let (from, to) = siblings(import);
        graph.entry(from).or_default().insert(to);
    }
    let mut names = BTreeMap::<_, Vec<_>>::new();
    for import in imports {
        let (from, to) = siblings(import);
        if reaches(&graph, to, from) {
            let files = (import.from, import.to);
            names.entry(files).or_default().push(import.name);
        }
    }
    (names.iter())
        .map(|((from, to), names)| format!("{from} -> {to}: {}", names.join(", ")))
        .collect()
}

fn siblings<'a>(import: &Import<'a>) -> (&'a str, &'a str) {
    let pairs = import.from.split('/').zip(import.to.split('/'));
    let shared: usize = (pairs.take_while(|(a, b)| a == b))
        .map(|(folder, _)| folder.len() + 1)
        .sum();
    let entry = |file: &'a str| match file[shared..].find('/') {
        Some(end) => &file[..shared + end],
        None => file,
    };
    (entry(import.from), entry(import.to))
}

fn reaches(graph: &BTreeMap<&str, BTreeSet<&str>>, from: &str, to: &str) -> bool {
    let (mut seen, mut next) = (BTreeSet::new(), vec![from]);
    while let Some(at) = next.pop() {
        if seen.insert(at) {
            next.extend(graph.get(at).into_iter().flatten());
        }
    }
    seen.contains(to)
}
