//! Redacts a run's output, splits it into errors, and gives each a class.
//!
//! Only the class and one bounded text are stored, so there is one thing to redact and truncate.
//! The diagnostics that policies get are parsed from that text each time they are asked.

mod classify;
mod fit;
mod json;
mod message;
mod parse;
mod patterns;
#[cfg(test)]
mod tests;

use runwarden_sdk::{ErrorClass, Input, RunError};

pub use self::json::Diagnostic;
use self::parse::Entry;
use self::patterns::Cause;
use super::redact::Redactor;
pub use super::text::{printable, strip_escapes};

/// How many bytes of a run's errors are kept.
pub const MAX_TEXT: usize = 16 << 10;
/// How many bytes of errors a policy gets for a run other than the tracked one.
const MAX_TEXT_OF_OTHERS: usize = 2000;

/// The error fact for a failed run's output, with these secret values redacted.
pub fn describe(text: &str, secrets: &Redactor) -> RunError {
    let (class, text) = condense(&secrets.redact(text), MAX_TEXT);
    of_class(class, Some(text))
}

/// Whether an error of Terraform or OpenTofu says that the state could not be saved.
pub fn says_state_is_unsaved(text: &str) -> bool {
    let phrases = [
        "Failed to save state",
        "Failed to persist state",
        "Failed to serialize state",
    ];
    phrases.iter().any(|phrase| text.contains(phrase))
}

/// The error fact for a failure whose class is known. `text` must hold no secret.
pub fn of_class(class: ErrorClass, text: Option<String>) -> RunError {
    let mut error = RunError::default();
    error.class = class;
    error.text = text.map(|text| match text.len() {
        ..=MAX_TEXT => text,
        _ => fit::end_at(&text, MAX_TEXT),
    });
    error.truncated = error.text.as_deref().is_some_and(is_cut);
    error
}

/// The same error with a note in place of its text. It keeps its class, and whether a permission
/// was missing, because retries depend on both.
pub fn withhold(error: &RunError, note: Option<String>) -> RunError {
    let errors = diagnostics(error.text.as_deref().unwrap_or_default(), error.class);
    let note = match note {
        note if errors.iter().any(|it| it.forbidden) => {
            Some(format!("Permission denied. {}", note.unwrap_or_default()))
        }
        note => note,
    };
    of_class(error.class, note)
}

/// Gives each run's error the diagnostics that its text holds, unless it has some already.
pub fn add_diagnostics(input: &mut Input) {
    let runs = &mut input.runs;
    let tracked = runs.tracked.iter_mut().map(|run| (run, MAX_TEXT));
    let others = (runs.head.iter_mut().chain(&mut runs.newer)).map(|run| (run, MAX_TEXT_OF_OTHERS));
    for (run, room) in tracked.chain(others) {
        if let Some(error) = run.error.as_mut().filter(|it| it.diagnostics.is_empty())
            && let Some(text) = &mut error.text
        {
            if text.len() > room {
                *text = condense(text, room).1;
            }
            error.truncated |= is_cut(text);
            error.diagnostics = diagnostics(text, error.class);
        }
    }
}

/// Removes what [`add_diagnostics`] can restore.
pub fn remove_diagnostics(input: &mut Input) {
    let runs = &mut input.runs;
    let all = (runs.tracked.iter_mut().chain(&mut runs.head)).chain(&mut runs.newer);
    (all.filter_map(|run| run.error.as_mut())).for_each(|error| error.diagnostics.clear());
}

/// The overall class of the errors in a text, and the errors shortened to `room` bytes.
fn condense(text: &str, room: usize) -> (ErrorClass, String) {
    let entries = entries(text);
    let causes = entries.iter().map(cause).zip(0..);
    let (cause, foremost) = causes.min().unwrap_or((Cause::Unknown, 0));
    let fitted = fit::fit(entries, foremost, room);
    if text.ends_with(fit::CUT) && !is_cut(&fitted) {
        return (cause.class(), fit::end_at(&fitted, room));
    }
    (cause.class(), fitted)
}

fn diagnostics(text: &str, of_run: ErrorClass) -> Vec<runwarden_sdk::Diagnostic> {
    let errors = Vec::from_iter(entries(text).into_iter().filter(Entry::is_error));
    // The executor may know the class better than the text shows, as when the run was interrupted.
    let known = (errors.len() == 1).then_some(of_run);
    let diagnostic = |entry: Entry| {
        let mut diagnostic = runwarden_sdk::Diagnostic::default();
        diagnostic.class = known.unwrap_or_else(|| cause(&entry).class());
        diagnostic.forbidden =
            diagnostic.class == ErrorClass::Auth && cause(&entry) == Cause::Forbidden;
        diagnostic.address = entry.address().map(str::to_owned);
        (diagnostic.summary, diagnostic.detail) = (entry.summary, entry.detail);
        diagnostic
    };
    errors.into_iter().map(diagnostic).collect()
}

fn entries(text: &str) -> Vec<Entry> {
    parse::entries(text.strip_suffix(fit::CUT).unwrap_or(text))
}

fn cause(entry: &Entry) -> Cause {
    if entry.is_error() {
        classify::classify(&entry.summary, &entry.detail)
    } else {
        Cause::Unknown
    }
}

fn is_cut(text: &str) -> bool {
    text.ends_with('…')
}
