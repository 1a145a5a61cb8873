//! Redacts a run's output, splits it into errors, and gives each a class.
//!
//! Only the class and one bounded text are stored, so there is one thing to redact and truncate.
//! The diagnostics that policies get are parsed from that text each time they are asked.

mod classify;
mod fit;
mod hints;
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
/// How many bytes of an error's message, and of its address, the history keeps.
const MAX_ESSENCE: usize = 240;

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
    let (code, retry_after) = hints(&errors, error.class);
    let note = match note {
        note if errors.iter().any(|it| it.forbidden) => {
            Some(format!("Permission denied. {}", note.unwrap_or_default()))
        }
        note => note,
    };
    let mut withheld = of_class(error.class, note);
    // Any other word of the text might be the secret.
    withheld.code = code.filter(|code| classify::is_known_code(code));
    withheld.retry_after_seconds = retry_after;
    withheld
}

/// An error as the history keeps it: the diagnostic that decided its class, shortened, and no text.
pub fn essence(mut error: RunError) -> RunError {
    explain(&mut error, MAX_TEXT);
    let (class, mut all) = (error.class, std::mem::take(&mut error.diagnostics));
    all.sort_by_key(|it| (it.class != class, !it.forbidden));
    error.truncated |= error.text.take().is_some() && all.len() != 1;
    error.diagnostics.extend(all.into_iter().next());
    if let Some(it) = error.diagnostics.first_mut() {
        error.truncated |= it.summary.len() + it.detail.len() > MAX_ESSENCE;
        let for_summary = MAX_ESSENCE - it.detail.len().min(MAX_ESSENCE / 2);
        fit::shorten(&mut it.summary, for_summary);
        fit::shorten(&mut it.detail, MAX_ESSENCE - it.summary.len());
        (it.address.iter_mut()).for_each(|address| fit::shorten(address, MAX_ESSENCE));
    }
    error
}

/// Gives each run's error the diagnostics that its text holds, unless it has some already.
pub fn add_diagnostics(input: &mut Input) {
    let runs = &mut input.runs;
    let tracked = runs.tracked.iter_mut().map(|run| (run, MAX_TEXT));
    let others = (runs.head.iter_mut().chain(&mut runs.newer)).map(|run| (run, MAX_TEXT_OF_OTHERS));
    for (run, room) in tracked.chain(others) {
        run.error.iter_mut().for_each(|error| explain(error, room));
    }
    for error in runs.history.iter_mut().filter_map(|run| run.error.as_mut()) {
        explain(error, MAX_TEXT_OF_OTHERS);
        if error.text.is_none() {
            error.text = error.diagnostics.first().map(message);
        }
    }
}

/// Removes what [`add_diagnostics`] can restore.
pub fn remove_diagnostics(input: &mut Input) {
    let runs = &mut input.runs;
    let all = (runs.tracked.iter_mut().chain(&mut runs.head)).chain(&mut runs.newer);
    (all.filter_map(|run| run.error.as_mut())).for_each(|error| error.diagnostics.clear());
    for error in runs.history.iter_mut().filter_map(|run| run.error.as_mut()) {
        let restored = error.diagnostics.first().map(message);
        error.text.take_if(|text| restored.as_ref() == Some(text));
    }
}

/// Fills in what an error's text tells, and shortens that text to `room` bytes.
fn explain(error: &mut RunError, room: usize) {
    let (Some(text), []) = (&mut error.text, &error.diagnostics[..]) else {
        return;
    };
    if text.len() > room {
        *text = condense(text, room).1;
    }
    error.truncated |= is_cut(text);
    error.diagnostics = diagnostics(text, error.class);
    let (code, retry_after) = hints(&error.diagnostics, error.class);
    error.code = error.code.take().or(code);
    error.retry_after_seconds = error.retry_after_seconds.or(retry_after);
}

/// The code of the first error of the run's class that has one, and the longest wait in seconds.
fn hints(all: &[runwarden_sdk::Diagnostic], class: ErrorClass) -> (Option<String>, Option<u64>) {
    let mut decisive = all.iter().filter(|it| it.class == class);
    let waits = all.iter().filter_map(|it| hints::retry_after(&message(it)));
    (
        decisive.find_map(|it| hints::code(&message(it))),
        waits.max().map(|wait| wait.as_secs()),
    )
}

fn message(diagnostic: &runwarden_sdk::Diagnostic) -> String {
    match diagnostic.detail.as_str() {
        "" => diagnostic.summary.clone(),
        detail => format!("{}\n\n{detail}", diagnostic.summary),
    }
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
