//! Seeded mutations, for the tests of every parser. Whatever the bytes, none may panic.
//!
//! `FUZZ_ROUNDS=100000 ./dev test --lib fuzz` searches for longer.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use fastrand::Rng;

const ROUNDS: u64 = 1000;

const MARKS: &str = "&s *s ! !!binary --- ... ? : - [ ] { } , \" ' | > # % \\ \\u0000 \\ud800 \n \r \t \0 \x07 \
    \x1b \x1b[ \x1b]0; \u{9b} \u{feff} \u{2028} \u{202e} é İ 🦀";
const VALUES: &str = "0 -1 0.5 1e999 4294967296 18446744073709551615 99999999999999999999 .nan ~ y \
    null true false [] {} [[]] \"\" 0s 1ns 584942417355y 18446744073709551615s";

/// Gives `check` the sample, and then variations of it with up to three edits each.
///
/// `check` returns whether the parser made anything of the bytes. It must of the sample, and of
/// some variations, or the search would never get past the first line of the parser.
pub fn fuzz(sample: impl AsRef<[u8]>, mut check: impl FnMut(&[u8]) -> bool) {
    let sample = sample.as_ref();
    assert!(check(sample), "the sample itself is refused");
    let rounds = std::env::var("FUZZ_ROUNDS").map_or(ROUNDS, |rounds| rounds.parse().unwrap());
    let mut taken = 0;
    for seed in 0..rounds {
        let bytes = mutate(sample, &mut Rng::with_seed(seed));
        let outcome = catch_unwind(AssertUnwindSafe(|| check(&bytes)));
        taken += u64::from(outcome.unwrap_or_else(|panic| {
            eprintln!("Round {seed} failed on b\"{}\"", bytes.escape_ascii());
            resume_unwind(panic)
        }));
    }
    let test = std::thread::current();
    let test = test.name().unwrap_or_default();
    println!("{test}: {rounds} rounds, {taken} taken");
    assert!(taken > 0, "every variation is refused");
}

/// [`fuzz`], for a parser of text.
pub fn fuzz_text(sample: &str, mut check: impl FnMut(&str) -> bool) {
    fuzz(sample, |bytes| check(&String::from_utf8_lossy(bytes)));
}

/// Edits whole words and values. That usually keeps the syntax valid, so the input reaches the code
/// behind the parser.
fn mutate(sample: &[u8], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = sample.to_vec();
    for _ in 0..rng.usize(1..=3) {
        let start = rng.usize(..=bytes.len());
        let few = start..(start + rng.usize(1..8)).min(bytes.len());
        let (range, replacement) = match rng.u8(..16) {
            0 => (start..bytes.len(), Vec::new()),
            1 | 2 => (start..few.end.min(start + 1), vec![rng.u8(..)]),
            3 | 4 => (few, Vec::new()),
            5 => (start..start, bytes[few].to_vec()),
            6 => (start..start, bytes[few].repeat(200)),
            7..=9 => (start..start, pick(MARKS, rng)),
            10 | 11 => (word(&bytes, start), pick(VALUES, rng)),
            12 => (value(&bytes, start), pick(VALUES, rng)),
            13 => {
                let other = value(sample, rng.usize(..sample.len()));
                (value(&bytes, start), sample[other].to_vec())
            }
            _ => {
                let other = word(sample, rng.usize(..sample.len()));
                (word(&bytes, start), sample[other].to_vec())
            }
        };
        bytes.splice(range, replacement);
    }
    bytes
}

fn pick(tokens: &str, rng: &mut Rng) -> Vec<u8> {
    let tokens: Vec<_> = tokens.split(' ').collect();
    tokens[rng.usize(..tokens.len())].into()
}

/// The word that `at` is in, or else the next.
fn word(bytes: &[u8], at: usize) -> Range<usize> {
    let within = |byte: &&u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte);
    let at = at + bytes[at..].iter().take_while(|byte| !within(byte)).count();
    let before = bytes[..at].iter().rev().take_while(within).count();
    at - before..at + bytes[at..].iter().take_while(within).count()
}

/// What follows the next colon, as far as its brackets reach.
fn value(bytes: &[u8], at: usize) -> Range<usize> {
    let colon = bytes[at..].iter().position(|byte| *byte == b':');
    let rest = colon.map_or(&[][..], |colon| &bytes[at + colon + 1..]);
    let rest = rest.trim_ascii_start();
    let mut depth = 0;
    let length = rest.iter().take_while(|byte| {
        depth += i32::from(b"[{".contains(byte)) - i32::from(b"]}".contains(byte));
        depth > 0 || (depth == 0 && !b",\n".contains(byte))
    });
    let start = bytes.len() - rest.len();
    start..start + length.count()
}
