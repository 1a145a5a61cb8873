//! The ways in which a call ends without an answer.

use std::time::Duration;

use crate::lifecycle::errors::printable;
use crate::size::Size;

/// Why a call gave no answer. Each message completes "the policy ...".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// The guest panicked or executed an illegal instruction.
    #[error("trapped: {0}")]
    Trap(String),
    /// The guest exited with a status other than 0.
    #[error("exited with status {status}{}{cause}", if cause.is_empty() { "" } else { ": " })]
    Exit {
        /// The exit status.
        status: u32,
        /// The part of the guest's log that explains the exit.
        cause: String,
    },
    /// The guest ran out of fuel.
    #[error("used up its {0} units of fuel; look for an endless loop, or raise --policy-fuel")]
    Fuel(u64),
    /// The guest exceeded the wall-clock timeout.
    #[error("was still running after {0:?} (--policy-timeout)")]
    Timeout(Duration),
    /// The guest exceeded the memory limit.
    #[error("needed more than {0} of memory (--policy-max-memory)")]
    Memory(Size),
    /// The guest exceeded the table limit.
    #[error("needed more than {0} table entries (--policy-max-table)")]
    Table(usize),
    /// The guest exceeded the stack limit.
    #[error("overflowed its {0} of stack (--policy-max-stack)")]
    Stack(Size),
    /// The guest tried to sleep.
    #[error("tried to sleep; answer `wait` instead")]
    Sleep,
    /// The guest wrote too much to standard output.
    #[error("wrote an answer of more than {0} (--policy-max-answer); logs go to standard error")]
    Flood(Size),
    /// The guest's output is not a valid answer.
    #[error("answered nonsense: {0}")]
    Nonsense(String),
    /// A rule could not be evaluated, as when two definitions of it disagree.
    #[error("failed at {0}")]
    Rego(String),
    /// A policy that reads a plan in Terraform's shape was asked without one.
    #[error("was not given the plan that it reads")]
    NoPlan,
    /// The host could not set up the call. The policy is not the cause.
    #[error("could not be started, through no fault of its own: {0}")]
    Host(String),
}

/// The most text from a guest that a message quotes.
const MAX_QUOTE: usize = 400;

/// A guest's text as one bounded line that is safe in a terminal, a log and a status field.
pub fn quote(text: &str) -> String {
    printable(text, MAX_QUOTE)
}

/// The cause of a failure, from the guest's log: the panic message, or else the last line.
pub(super) fn failure_message(log: &str) -> String {
    let lines: Vec<&str> = log.trim_end().lines().collect();
    let is_panic = |line: &&str| line.contains("panicked at") || line.starts_with("panic:");
    let start = lines.iter().rposition(is_panic);
    let message = lines[start.unwrap_or(lines.len().saturating_sub(1))..]
        .iter()
        // Go follows the message with an empty line and a traceback.
        .take_while(|line| !line.is_empty());
    quote(&message.copied().collect::<Vec<_>>().join(" "))
}
