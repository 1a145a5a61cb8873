//! The ways in which a call ends without an answer.

use std::time::Duration;

use crate::lifecycle::errors::printable;
use crate::size::Size;

/// Why a call gave no answer. Each message completes "the policy ...".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// It panicked or executed something illegal.
    #[error("trapped: {0}")]
    Trap(String),
    /// It exited with a status other than 0.
    #[error("exited with status {status}{}{last_words}", if last_words.is_empty() { "" } else { ": " })]
    Exit {
        /// The exit status.
        status: u32,
        /// The part of its log that says why.
        last_words: String,
    },
    /// It ran out of fuel.
    #[error("used up its {0} units of fuel; look for an endless loop, or raise --policy-fuel")]
    Fuel(u64),
    /// It ran into the wall-clock backstop.
    #[error("was still running after {0:?} (--policy-timeout)")]
    Timeout(Duration),
    /// It asked for too much memory.
    #[error("needed more than {0} of memory (--policy-max-memory)")]
    Memory(Size),
    /// It grew its table too far.
    #[error("needed more than {0} table entries (--policy-max-table)")]
    Table(usize),
    /// It recursed too deeply.
    #[error("overflowed its {0} of stack (--policy-max-stack)")]
    Stack(Size),
    /// It waited for time to pass.
    #[error("tried to sleep; answer `wait` instead")]
    Sleep,
    /// It wrote too much to standard output.
    #[error("wrote an answer of more than {0} (--policy-max-answer); logs go to standard error")]
    Flood(Size),
    /// What it wrote is not an answer.
    #[error("answered nonsense: {0}")]
    Nonsense(String),
    /// The host could not set up the call. This one is not the policy's doing.
    #[error("could not be started, through no fault of its own: {0}")]
    Host(String),
}

/// The longest text of a guest's that goes into a message.
const MAX_QUOTE: usize = 400;

/// A guest's text as one bounded line that is safe in a terminal, a log and a status field.
pub fn quote(text: &str) -> String {
    printable(text, MAX_QUOTE)
}

/// What a guest said as it died: its panic message if it wrote one, or else its last line.
pub(super) fn last_words(log: &str) -> String {
    let lines: Vec<&str> = log.trim_end().lines().collect();
    let is_panic = |line: &&str| line.contains("panicked at") || line.starts_with("panic:");
    let start = lines.iter().rposition(is_panic);
    let words = lines[start.unwrap_or(lines.len().saturating_sub(1))..]
        .iter()
        // Go follows the message with an empty line and a traceback.
        .take_while(|line| !line.is_empty());
    quote(&words.copied().collect::<Vec<_>>().join(" "))
}
