//! Checks a parser's properties on variations of its seeds.
//!
//! A *target* is a test in a module called `fuzz` that calls [`fuzz`] once. `./dev test` gives it
//! the same few variations each time. `./dev fuzz` hands it to libFuzzer.

mod search;

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use mutatis::{Session, mutators};

const ROUNDS: usize = 1000;

/// What to put into an input, besides the words of its seeds.
const WORDS: &str = "&s *s ! !!binary --- ... .. ? : - [ ] { } , \" ' ` | > # % @ / = \\ \\u0000 \
    \\u001b \\ud800 \n \r \t \0 \x07 \x1b \x1b[ \x1b]0; \u{9b} \u{feff} \u{2028} \u{202e} é İ 🦀 \
    0 -1 0.5 1e999 4294967296 18446744073709551615 99999999999999999999 .nan ~ y null true false \
    [] {} [[]] \"\" 0s 1ns 584942417355y 18446744073709551615s";

/// Gives `check` each seed, and then variations of them. Add every input that fails to the seeds.
///
/// `check` panics if a property does not hold, and returns `None` if the parser refuses the bytes.
/// It must take the first seed and some variations, or the properties would never be reached.
pub fn fuzz(seeds: &[impl AsRef<[u8]>], check: impl Fn(&[u8]) -> Option<()> + 'static) {
    let seeds = Vec::from_iter(seeds.iter().map(AsRef::as_ref));
    let is_taken = move |bytes: &[u8]| {
        let outcome = catch_unwind(AssertUnwindSafe(|| check(bytes).is_some()));
        outcome.unwrap_or_else(|panic| {
            eprintln!("The input was b\"{}\"", bytes.escape_ascii());
            resume_unwind(panic)
        })
    };
    assert!(is_taken(seeds[0]), "the first seed is refused");
    let ours = WORDS.split(' ').map(str::as_bytes).chain([&b"\xff"[..]]);
    let vocabulary = Vec::from_iter(seeds.iter().flat_map(|it| words(it)).chain(ours));
    match std::env::var("RUNWARDEN_FUZZ") {
        // Only that build links libFuzzer.
        Ok(flags) if cfg!(fuzzing) => search::run(&flags, &seeds, &vocabulary, Box::new(is_taken)),
        _ => sample(&seeds, &vocabulary, &is_taken),
    }
}

/// [`fuzz`], for a parser of text.
pub fn fuzz_text(seeds: &[&str], check: impl Fn(&str) -> Option<()> + 'static) {
    fuzz(seeds, move |bytes| check(&String::from_utf8_lossy(bytes)));
}

/// Checks that a parser's error starts with the name `file` and is one line.
pub fn named<T>(result: Result<T, impl ToString>) -> Option<T> {
    let check = |message: String| {
        assert!(message.starts_with("file:"), "{message}");
        assert!(!message.contains(char::is_control), "{message:?}");
    };
    result.map_err(|error| check(error.to_string())).ok()
}

/// A seed is varied as a list of places in the vocabulary, which starts with the seeds' own words.
/// Unlike a change of single bytes, that often keeps the syntax valid.
fn sample(seeds: &[&[u8]], vocabulary: &[&[u8]], is_taken: &dyn Fn(&[u8]) -> bool) {
    let whole = seeds.iter().filter(|seed| is_taken(seed)).count();
    let mut mutator = mutators::vec(mutators::mrange(0..=vocabulary.len() - 1));
    let mut session = Session::new().seed(1);
    let (mut start, mut taken) = (0, 0);
    for seed in seeds {
        let end = start + words(seed).count();
        for round in 0..ROUNDS / seeds.len() {
            let mut places = Vec::from_iter(start..end);
            for _ in 0..=round % 3 {
                session.mutate_with(&mut mutator, &mut places).unwrap();
            }
            let varied = Vec::from_iter(places.into_iter().map(|place| vocabulary[place]));
            taken += usize::from(is_taken(&varied.concat()));
        }
        start = end;
    }
    println!(
        "took {whole} of {} seeds and {taken} variations",
        seeds.len()
    );
    assert!(taken > 0, "every variation is refused");
}

/// The words of a text, and each byte between them.
fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let is_in_word =
        |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | 0x80..);
    text.chunk_by(move |a, b| is_in_word(*a) && is_in_word(*b))
}

#[test]
#[should_panic(expected = "ParseIntError")]
fn a_fault_that_no_seed_shows_is_found() {
    fuzz_text(&["port=80"], |text| {
        text.strip_prefix("port=")?.parse::<u16>().unwrap();
        Some(())
    });
}
