//! The error that engines and git return.

use runwarden_sdk::{ErrorClass, Operation, RunError};

use super::HeldLock;
use crate::lifecycle::errors;
use crate::runner::folder;

/// Why an engine or git failed.
#[derive(thiserror::Error)]
#[error("{}", .fact.text.as_deref().unwrap_or("the engine failed"))]
pub struct Error {
    /// The class and the redacted text. After an interrupt, the class is `interrupted`.
    pub fact: Box<RunError>,
    /// The locks that blocked the work.
    pub locks: Vec<HeldLock>,
    /// Whether an apply was killed, or could not save its state.
    pub state_unsaved: bool,
    /// The state that could not be saved, if the engine left it behind. It holds secrets.
    pub rescued_state: Option<Vec<u8>>,
}

/// These constructors redact nothing, so their text must hold no secret. For any other text, use
/// [`super::Console::error`].
impl Error {
    pub(crate) fn new(class: ErrorClass, text: impl Into<String>) -> Self {
        errors::of_class(class, Some(text.into())).into()
    }

    /// An error in the user's spec or source.
    pub(crate) fn misconfigured(text: impl Into<String>) -> Self {
        Self::new(ErrorClass::Configuration, text)
    }

    /// An error in the runner itself.
    pub(crate) fn internal(text: impl Into<String>) -> Self {
        Self::new(ErrorClass::Unknown, text)
    }

    /// Puts `context` before the text, and keeps the class.
    pub(crate) fn context(self, context: &str) -> Self {
        Self::new(self.fact.class, format!("{context}: {self}"))
    }

    /// Converts a JSON error. It gives only the position, since the parser's message may quote a secret.
    pub(super) fn unreadable(what: &str) -> impl Fn(serde_json::Error) -> Self {
        move |error| {
            let (line, column) = (error.line(), error.column());
            Self::internal(format!(
                "cannot read {what}: unexpected content at line {line}, column {column}"
            ))
        }
    }

    pub(super) fn unknown_operation(operation: Operation) -> Self {
        Self::misconfigured(format!("unknown operation {operation}"))
    }

    pub(super) fn no_plan() -> Self {
        Self::internal("there is no saved plan to apply")
    }
}

impl From<folder::Error> for Error {
    fn from(error: folder::Error) -> Self {
        match error {
            folder::Error::Io { .. } => Self::internal(error.to_string()),
            _ => Self::misconfigured(error.to_string()),
        }
    }
}

impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Error")
            .field("fact", &self.fact)
            .field("locks", &self.locks)
            .field("state_unsaved", &self.state_unsaved)
            .finish_non_exhaustive()
    }
}

impl From<RunError> for Error {
    fn from(fact: RunError) -> Self {
        Self {
            fact: fact.into(),
            locks: Vec::new(),
            state_unsaved: false,
            rescued_state: None,
        }
    }
}
