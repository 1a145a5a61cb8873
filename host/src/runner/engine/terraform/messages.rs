//! Reads what OpenTofu and Terraform say only in words.

use crate::runner::engine::HeldLock;

/// Whether a line of a plan's output tells how far it has come, and shows no value.
pub fn is_progress(line: &str) -> bool {
    let steps = [
        ": Refreshing state...",
        ": Reading...",
        ": Still reading...",
    ];
    let results = ["Plan: ", "No changes.", "Warning: "];
    !line.starts_with(' ') && steps.iter().any(|step| line.contains(step))
        || results.iter().any(|result| line.starts_with(result))
}

/// Standard error from its first error on.
pub fn errors(stderr: &str) -> &str {
    let first = stderr
        .find("\nError: ")
        .filter(|_| !stderr.starts_with("Error"));
    &stderr[first.unwrap_or(0)..]
}

/// The lock that an error describes.
pub fn lock(stderr: &str) -> Option<HeldLock> {
    let (_, info) = stderr.rsplit_once("Lock Info:")?;
    let field = |name| {
        info.lines()
            .find_map(|line| line.trim().strip_prefix(name))
            .map(str::trim)
    };
    let since = field("Created:").and_then(|time| time.strip_suffix(" +0000 UTC"));
    Some(HeldLock {
        id: field("ID:").filter(|id| !id.is_empty())?.to_owned(),
        holder: field("Who:").unwrap_or_default().to_owned(),
        since: since.and_then(|time| format!("{time}Z").parse().ok()),
    })
}

/// Whether an unlock failed because the state has no lock, or by now another.
pub fn lock_is_gone(stderr: &str) -> bool {
    let phrases = [
        "already unlocked",
        "not locked",
        "does not match existing lock",
    ];
    phrases.iter().any(|phrase| stderr.contains(phrase))
}

pub fn state_is_unsaved(stderr: &str) -> bool {
    let phrases = [
        "Failed to save state",
        "Failed to persist state",
        "Failed to serialize state",
    ];
    phrases.iter().any(|phrase| stderr.contains(phrase))
}
