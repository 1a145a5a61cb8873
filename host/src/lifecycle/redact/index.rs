//! Finds many texts in one scan, wherever lines are wrapped.

use std::collections::BTreeMap;
use std::ops::Range;

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use super::forms::MIN_VALUE;
use crate::lifecycle::text::strip_escapes;

/// How many bytes of a text are indexed. The rest is compared once those are found, which bounds
/// memory and also finds a long text that is cut short.
const INDEXED: usize = 64;

#[derive(Clone)]
pub struct Index {
    beginnings: AhoCorasick,
    /// For each indexed beginning, the texts that start with it, sorted.
    texts: Vec<Vec<Vec<u8>>>,
}

impl Index {
    /// `None` if there is too much to index.
    pub fn new(texts: impl Iterator<Item = String>) -> Option<Self> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for text in texts {
            let text = unwrap(&strip_escapes(&text)).0.trim().as_bytes().to_vec();
            if text.len() >= MIN_VALUE {
                groups
                    .entry(text[..text.len().min(INDEXED)].to_vec())
                    .or_default()
                    .push(text);
            }
        }
        groups.values_mut().for_each(|group| group.sort());
        // The other kinds search faster, and take far longer to build than a log takes to scan.
        let kind = Some(AhoCorasickKind::NoncontiguousNFA);
        Some(Self {
            beginnings: AhoCorasick::builder()
                .kind(kind)
                .dense_depth(1)
                .build(groups.keys())
                .ok()?,
            texts: groups.into_values().collect(),
        })
    }

    /// The byte ranges of the matches, in order, in a text without escapes. Adjacent matches are
    /// merged.
    pub fn places(&self, text: &str) -> Vec<Range<usize>> {
        let (line, origins) = unwrap(text);
        let (mut places, mut compared) = (Vec::<Range<usize>>::new(), 0);
        for found in self.beginnings.find_overlapping_iter(&line) {
            let mut end = found.end();
            // Comparing again inside an earlier match would take quadratic time on a repetitive
            // text.
            if found.len() == INDEXED && end > compared {
                let rest = &line.as_bytes()[found.start()..];
                end = found.start() + longest_common(&self.texts[found.pattern().as_usize()], rest);
                compared = end;
            }
            let mut place = origins[found.start()]..text.ceil_char_boundary(origins[end - 1] + 1);
            while let Some(earlier) = places.pop_if(|earlier| earlier.end >= place.start) {
                place = place.start.min(earlier.start)..place.end.max(earlier.end);
            }
            places.push(place);
        }
        places
    }
}

/// The length of the longest prefix that `text` shares with one of the sorted texts.
fn longest_common(sorted: &[Vec<u8>], text: &[u8]) -> usize {
    let place = sorted.partition_point(|other| other.as_slice() < text);
    let neighbours = &sorted[place.saturating_sub(1)..sorted.len().min(place + 1)];
    let common = |other: &Vec<u8>| other.iter().zip(text).take_while(|(a, b)| a == b).count();
    neighbours.iter().map(common).max().unwrap_or_default()
}

/// The text with each run of white space and of the engines' `│` margin as one space, and the
/// original offset of each byte.
fn unwrap(text: &str) -> (String, Vec<usize>) {
    let (mut line, mut origins) = (
        String::with_capacity(text.len()),
        Vec::with_capacity(text.len()),
    );
    for (at, character) in text.char_indices() {
        if !(character.is_whitespace() || character == '│') {
            line.push(character);
            origins.extend(at..at + character.len_utf8());
        } else if !line.ends_with(' ') {
            line.push(' ');
            origins.push(at);
        }
    }
    (line, origins)
}
