//! The one value from which an object's `Ready`, `Reconciling` and `Stalled` are derived.

use super::Reason;

/// An object's health, and the reason for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Condition {
    /// Which of the three Kubernetes conditions is true.
    pub health: Health,
    /// The condition's `reason`.
    pub reason: Reason,
    /// The condition's `message`. It must hold no secret, and not change just because time passes.
    pub message: String,
    /// The annotation value with which a person agrees to what the message describes.
    pub consent: Option<String>,
}

/// Which of the three Kubernetes conditions is true, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Health {
    /// Nothing is left to do.
    Ready,
    /// Work is under way, or is waiting as expected.
    Reconciling,
    /// Nothing will happen until someone acts.
    Stalled,
}

impl Condition {
    /// Nothing is left to do.
    pub fn ready(reason: Reason, message: impl Into<String>) -> Self {
        Self::new(Health::Ready, reason, message.into())
    }

    /// Work is under way, or is waiting as expected.
    pub fn reconciling(reason: Reason, message: impl Into<String>) -> Self {
        Self::new(Health::Reconciling, reason, message.into())
    }

    /// Nothing will happen until someone acts.
    pub fn stalled(reason: Reason, message: impl Into<String>) -> Self {
        Self::new(Health::Stalled, reason, message.into())
    }

    /// Appends the reason's remedy to the message.
    #[must_use]
    pub fn with_exit(mut self) -> Self {
        self.message = format!("{} {}", self.message, self.reason.exit());
        self
    }

    /// Sets the value that a person must put in the annotation that the message names.
    #[must_use]
    pub fn asking_for(self, consent: Option<String>) -> Self {
        Self { consent, ..self }
    }

    /// Puts a description of the situation before the message.
    pub(super) fn prefixed(mut self, situation: &str) -> Self {
        let message = format!("{situation} {}", self.message);
        self.message = message.trim_start().to_owned();
        self
    }

    fn new(health: Health, reason: Reason, message: String) -> Self {
        Self {
            health,
            reason,
            message,
            consent: None,
        }
    }
}
