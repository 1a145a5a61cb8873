//! Why a step of a Stack's reconcile could not be done.

use crate::cluster::Error;
use crate::lifecycle::{Condition, Failure, Health, Reason};
use crate::state;

/// Why a step cannot be done now.
pub enum StepError {
    /// Something is missing or must be waited for. Status reports this condition.
    Blocked(Condition),
    /// A request to the API server failed.
    Cluster(Error),
}

/// Lets `?` return a failed request, while the caller handles a blocking condition.
pub fn unless_blocked<T>(result: Result<T, StepError>) -> Result<Result<T, Condition>, Error> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(StepError::Blocked(why)) => Ok(Err(why)),
        Err(StepError::Cluster(error)) => Err(error),
    }
}

impl From<Error> for StepError {
    fn from(error: Error) -> Self {
        Self::Cluster(error)
    }
}

impl From<state::Error> for StepError {
    fn from(error: state::Error) -> Self {
        match error {
            state::Error::Cluster(error) => Self::Cluster(error),
            state::Error::Damaged(why) => Condition::stalled(Reason::StateLost, why).into(),
            state::Error::Refused(why) => Condition::reconciling(Reason::BackendBusy, why).into(),
        }
    }
}

impl From<Condition> for StepError {
    fn from(why: Condition) -> Self {
        Self::Blocked(why)
    }
}

impl From<StepError> for Failure {
    fn from(error: StepError) -> Self {
        let why = match error {
            StepError::Blocked(why) => why,
            StepError::Cluster(error) => error.condition(),
        };
        match why.health {
            Health::Stalled => Self::Refused(why.message),
            _ => Self::Busy(why.message),
        }
    }
}
